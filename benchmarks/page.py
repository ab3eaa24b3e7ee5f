"""Measure the tables of docs/performance.md again, one after another, and write each into the page when it is done.

    python benchmarks/page.py DATA --timm-python PYTHON [--only NAME...]

DATA is the tests' folder of real data. On two cores, all tables take about an hour and three quarters.
"""

import argparse
import re
import subprocess
import sys
from pathlib import Path

from zoo.files.paths import atomic

HERE = Path(__file__).parent
PAGE = HERE.parent / "docs/performance.md"


def list_commands(data: Path, timm_python: str) -> dict[str, list[object]]:
    """By the name that marks each table's place in the page."""
    timm = ["--timm-python", timm_python]
    training = ["training.py", "--flowers", data / "flowers", *timm, "--part"]
    return {
        "winograd": ["inference.py", "winograd"],
        "resnet50": ["inference.py", "resnet50", *timm, "--chart", PAGE.with_suffix(".png")],
        "families": ["inference.py", "families"],
        "imported": ["imported.py", data / "models/onnx"],
        "detectors": ["detectors.py", data / "models/onnx/yolox_nano/yolox_nano.onnx"],
        "files": ["files_to_labels.py", data / "flowers"],
        "one_photo": ["one_photo.py", data / "photos/dog.jpg"],
        "int8": ["int8.py", data],
        "steps": [*training, "steps"],
        "fine_tuning": [*training, "fine_tuning"],
        "photos": [*training, "photos"],
        "loader": [*training, "loader"],
    }


def replace_table(name: str, table: str) -> None:
    between_marks = rf"(<!-- {name} -->\n).*?(<!-- end -->)"
    text, count = re.subn(between_marks, lambda mark: f"{mark[1]}\n{table}\n\n{mark[2]}", PAGE.read_text(), flags=re.S)
    if count != 1:
        sys.exit(f"{PAGE} has no place for {name}:\n{table}")
    with atomic(PAGE) as partial:
        partial.write_text(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--timm-python", default=sys.executable, help="an interpreter that has timm, if not this one")
    parser.add_argument("--only", nargs="+", choices=list_commands(Path(), ""))
    arguments = parser.parse_args()
    commands = list_commands(arguments.data, arguments.timm_python)
    for name in arguments.only or commands:
        script, *options = commands[name]
        table = subprocess.check_output([sys.executable, HERE / str(script), *map(str, options)], text=True).strip()
        print(table, end="\n\n", flush=True)
        replace_table(name, table)


if __name__ == "__main__":
    main()
