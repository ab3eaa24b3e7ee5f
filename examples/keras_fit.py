"""Train with `keras.Model.fit` on a `tf.data` pipeline, under mixed_bfloat16, and save a model for the Predictor.

python examples/keras_fit.py photos/ tuned.safetensors --model resnet18 --pretrained
"""

import argparse
from pathlib import Path

import keras
import tensorflow as tf

import zoo

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("data", type=Path, help="a folder of pictures for each class")
parser.add_argument("out", type=Path, help="the model file to write")
parser.add_argument("--model", default="resnet_cifar20")
parser.add_argument("--pretrained", action="store_true")
parser.add_argument("--epochs", type=int, default=5)
parser.add_argument("--batch-size", type=int, default=32)
parser.add_argument("--rate", type=float, default=1e-3)
arguments = parser.parse_args()

classes = sorted(folder.name for folder in arguments.data.iterdir() if folder.is_dir())
files = sorted(file for file in arguments.data.glob("*/*") if file.suffix.lower() in (".jpg", ".jpeg", ".png"))
labels = [classes.index(file.parent.name) for file in files]

keras.config.set_dtype_policy("mixed_bfloat16")
model = zoo.build(arguments.model, "tf", pretrained=arguments.pretrained, num_classes=len(classes), dtype="policy")

examples = tf.data.Dataset.from_tensor_slices((list(map(str, files)), labels))
examples = examples.shuffle(len(files), seed=0, reshuffle_each_iteration=False)  # the same split in every epoch
held_out = len(files) // 5
preprocess = zoo.tf.preprocess(model)  # from (path, label) to (input, label)
val = examples.take(held_out).map(preprocess, tf.data.AUTOTUNE).batch(arguments.batch_size)
train = (
    examples.skip(held_out)
    .shuffle(len(files), seed=0)
    .map(preprocess, tf.data.AUTOTUNE)
    .map(lambda image, label: (tf.image.random_flip_left_right(image, seed=0), label))
    .batch(arguments.batch_size)
    .prefetch(tf.data.AUTOTUNE)
)

loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
model.compile(keras.optimizers.Adam(arguments.rate), loss, metrics=["accuracy"])
history = model.fit(train, validation_data=val, epochs=arguments.epochs, shuffle=False, verbose=2).history

zoo.save(model, arguments.out, labels=classes)
print(f"{history['val_accuracy'][-1]:.1%} of {held_out} held-out pictures are right. Saved {arguments.out}")
