"""Classify a real photo with a pretrained ResNet-18, and find the objects in it with DETR.

python examples/demo.py FOLDER --backend paddle
"""

import argparse
import subprocess
import sys
from pathlib import Path

from PIL import Image
from skimage import data

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("folder", type=Path, help="for the photo, and for its copy with boxes")
parser.add_argument("--backend", default="paddle", help="tf or paddle")
arguments = parser.parse_args()


def predict(model: str, *options: str) -> None:
    command = ["zoo", "predict", model, "coffee.png", *options, "--backend", arguments.backend]
    print("\n$", *command, flush=True)
    if code := subprocess.call([sys.executable, "-m", *command], cwd=arguments.folder):
        sys.exit(code)


arguments.folder.mkdir(parents=True, exist_ok=True)
Image.fromarray(data.coffee()).save(arguments.folder / "coffee.png")  # by Rachel Michetti, CC0
predict("resnet18", "--top-k", "3")
predict("detr_resnet50", "--input-size", "480", "--score-threshold", "0.8", "--draw", "drawn")
print(f"\nThe photo with its boxes is in {arguments.folder / 'drawn'}.")
