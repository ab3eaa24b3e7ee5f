"""The time and the peak memory of one photo through ResNet-50, beside a plain keras.applications script.

    python benchmarks/one_photo.py PHOTO

The script loads a file of random weights, which take as long as the published ones.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time

import numpy as np
from turns import print_table

ROUNDS = 5
SAVE = "import sys, keras; keras.applications.ResNet50(weights=None).save_weights(sys.argv[1])"
KERAS = """
import sys, keras
from keras.applications import resnet50
model = resnet50.ResNet50(weights=sys.argv[1])
pixels = keras.utils.img_to_array(keras.utils.load_img(sys.argv[2], target_size=(224, 224)))
print(model.predict(resnet50.preprocess_input(pixels[None]), verbose=0).argmax())
"""


def measure(*arguments: str) -> tuple[float, float]:
    """The seconds, and the peak in MB."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {arguments}")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo")
    photo = parser.parse_args().photo
    predict = ("-m", "zoo", "predict", "resnet50", photo)
    with tempfile.TemporaryDirectory() as folder:
        weights = os.path.join(folder, "resnet50.weights.h5")
        measure("-c", SAVE, weights)
        commands = {
            "keras.applications": ("-c", KERAS, weights, photo),
            "**`--backend tf`**": (*predict, "--backend=tf"),
            "**`--backend paddle`**": (*predict, "--backend=paddle"),
            "**`--engine openvino`**": (*predict, "--engine=openvino"),
        }
        medians = np.median([[measure(*command) for command in commands.values()] for _ in range(ROUNDS)], 0)
    rows = [
        (title, f"{seconds:.1f}", f"{peak:,.0f}", f"{seconds / medians[0, 0]:.2f} / {peak / medians[0, 1]:.2f}")
        for title, (seconds, peak) in zip(commands, medians, strict=True)
    ]
    print_table(("One photo", "Seconds", "Peak MB", "Time / memory, over Keras's"), rows)


if __name__ == "__main__":
    main()
