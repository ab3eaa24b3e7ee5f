"""A Paddle layer of your own, a zoo trunk with two heads, as a .tflite file that agrees with it."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import paddle
import tensorflow as tf
from paddle import nn

import zoo

SIZE = 64


class KindAndAge(nn.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.trunk = zoo.build("resnet_cifar20", backend="paddle", num_classes=0, input_size=SIZE)  # 64 features
        self.kind = nn.Sequential(nn.Dropout(0.2), nn.Linear(64, 5))
        self.age = nn.Sequential(nn.Linear(64, 16), nn.ReLU(), nn.Linear(16, 1))

    def forward(self, x: paddle.Tensor) -> dict[str, paddle.Tensor]:
        features = self.trunk(x)
        return {"kind": self.kind(features), "age": self.age(features)}


layer = KindAndAge()  # train it here, in your own loop
layer.eval()
batch = np.random.default_rng(0).normal(size=(1, 3, SIZE, SIZE)).astype(np.float32)
expected = {name: output.numpy() for name, output in layer(paddle.to_tensor(batch)).items()}

with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "kind_and_age.tflite")
    zoo.export(layer, path, input_size=SIZE, preprocessing=zoo.Preprocessing())
    run = tf.lite.Interpreter(str(path)).get_signature_runner()
    actual = run(input=batch.transpose(0, 2, 3, 1))  # LiteRT takes the channels last

differences = {name: np.abs(actual[name] - value).max() / np.abs(value).max() for name, value in expected.items()}
for name, difference in differences.items():
    print(f"{name} {actual[name].shape}: off by {difference:.1e} of its largest value")
if max(differences.values()) > 1e-4:
    sys.exit("The file does not agree with the layer.")
