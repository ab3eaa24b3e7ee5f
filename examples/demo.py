"""Classify one real photo with the same pretrained ResNet-50 on both backends."""

import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image
from skimage import data

with tempfile.TemporaryDirectory() as folder:
    photo = Path(folder, "coffee.png")
    Image.fromarray(data.coffee()).save(photo)  # by Rachel Michetti, CC0
    for backend in ("tf", "paddle"):
        command = ["zoo", "predict", "resnet50", photo.name, "--backend", backend]
        print("\n$", *command, flush=True)
        if code := subprocess.call([sys.executable, "-m", *command], cwd=folder):
            sys.exit(code)
