"""What is known of the graphics cards and the installed builds without asking a framework."""

import os
import shutil
import subprocess
import sys

from zoo.backends.extras import install_command, is_installed

_PADDLE_BUILDS = ("paddlepaddle", "paddlepaddle-gpu")
_PADDLE_FOR_GPU = (
    "pip uninstall -y paddlepaddle paddlepaddle-gpu, and then pip install "
    '"paddlepaddle-gpu>=3.3,<3.4" -i https://www.paddlepaddle.org.cn/packages/stable/cu126/'
)
_SECONDS_FOR_THE_DRIVER = 10


def present_cards() -> list[str]:
    """The names of the cards that NVIDIA's driver lists, unless the user has hidden them all from CUDA."""
    program = shutil.which("nvidia-smi")
    if program is None or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return []
    query = [program, "--query-gpu=name", "--format=csv,noheader"]
    try:
        answer = subprocess.run(query, capture_output=True, check=True, timeout=_SECONDS_FOR_THE_DRIVER)
    except (OSError, subprocess.SubprocessError):  # the tool is there, and no driver or card
        return []
    return answer.stdout.decode(errors="replace").strip().splitlines()


def tensorflow_for_gpu() -> str:
    if sys.platform == "win32":
        return "It has no GPU build for Windows. Install twinzoo inside WSL2, with its extra tf-gpu."
    return f"Install its CUDA libraries: {install_command('tf-gpu')}"


def paddle_for_gpu() -> str:
    return f"Install its GPU build for a CUDA version that the driver has: {_PADDLE_FOR_GPU}"


def paddle_conflict() -> str | None:
    """Both builds install the package `paddle`, so the later overwrites the earlier's files."""
    if not all(map(is_installed, _PADDLE_BUILDS)):
        return None
    return f"paddlepaddle and paddlepaddle-gpu are both installed, over each other. Keep one: {_PADDLE_FOR_GPU}"
