"""The time of `zoo data` on many files, against what the first release takes to list them for training.

python -m benchmarks.data_listing CHECKOUT_OF_28f5653
"""

import io
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image

ROUNDS = 5
CLASSES = 100
LIST_FOR_TRAINING = """
import sys, zoo.cli.main
from zoo.tasks.classification import open_splits
print({name: len(split) for name, split in open_splits(sys.argv[1]).items()})
"""


def write_data(folder, count, spread):
    """Class folders with a tenth in val. Each file has bytes of its own, and one of `spread` sizes."""
    rng = random.Random(0)
    picture = io.BytesIO()
    Image.new("RGB", (8, 8)).save(picture, "JPEG")
    for number in range(count):
        split = "val" if number // CLASSES % 10 == 0 else "train"
        file = folder / split / f"class{number % CLASSES}" / f"{number}.jpg"
        file.parent.mkdir(parents=True, exist_ok=True)
        size = 2000 + rng.randrange(spread)
        with file.open("wb") as stream:  # with holes, to spare the disk
            stream.write(picture.getvalue())
            stream.seek(size // 2)
            stream.write(rng.randbytes(8))
            stream.truncate(size)


def seconds(arguments, checkout):
    began = time.perf_counter()
    subprocess.run([sys.executable, *arguments], cwd=checkout, check=True, capture_output=True)
    return time.perf_counter() - began


def main(other):
    print("| Files | Sizes | `zoo data`, seconds | The first release, seconds | Ratio |\n|---|---|---|---|---|")
    for count, spread in ((25_000, 200_000), (50_000, 200_000), (100_000, 200_000), (100_000, 1)):
        with tempfile.TemporaryDirectory() as folder:
            write_data(Path(folder), count, spread)
            ours, theirs = [], []
            for _ in range(ROUNDS):
                ours.append(seconds(["-m", "zoo", "data", folder], Path(__file__).parents[1]))
                theirs.append(seconds(["-c", LIST_FOR_TRAINING, folder], other))
        ratio = statistics.median(ours) / statistics.median(theirs)
        sizes = "all one" if spread == 1 else "2 to 200 kB"
        print(
            f"| {count:,} | {sizes} | {statistics.median(ours):.2f} | {statistics.median(theirs):.2f} | {ratio:.2f} |"
        )


if __name__ == "__main__":
    main(sys.argv[1])
