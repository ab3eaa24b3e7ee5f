"""The peak memory of converting vgg16_bn between the formats that need no framework, as a multiple of the file's size.

Extra arguments are more sources to try, such as a .pth file of vgg16_bn.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

FORMATS = [".safetensors", ".pdparams", ".npz", ".tar", ".weights"]
MAKE = """
import sys, zoo
from zoo.graph.initializers import lively_weights
zoo.convert(lively_weights(zoo.describe("vgg16_bn").graph), sys.argv[1], "vgg16_bn")
"""


def peak(source: Path, target: Path) -> float:
    command = [sys.executable, "-m", "zoo", "convert", str(source), str(target), "--model", "vgg16_bn"]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {command}")
    return usage.ru_maxrss * 1024 / source.stat().st_size


with tempfile.TemporaryDirectory() as folder:
    files = [Path(folder, f"vgg{extension}") for extension in FORMATS]
    subprocess.check_call([sys.executable, "-c", MAKE, files[0]])
    # Each format is written from ours, read back to ours, and rewritten as itself.
    for file in files[1:]:
        print(f"{files[0].suffix} to {file.suffix}: {peak(files[0], file):.2f}x", flush=True)
    for file in [*files, *map(Path, sys.argv[1:])]:
        for extension in dict.fromkeys([".safetensors", file.suffix if file in files else ".tar"]):
            print(f"{file.suffix} to {extension}: {peak(file, Path(folder, f'out{extension}')):.2f}x", flush=True)
