"""The time and memory of refusing a file past each limit, in a process that is capped at 2 GB.

Run it from the repository's root: python -m benchmarks.limits
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.importers.onnx.oversized import CASES as ONNX_CASES
from tests.importers.paddle.oversized import CASES as PADDLE_CASES
from tests.oversized import CASES

CAPPED = """
import atexit, resource
resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
from zoo.base import process
from zoo.cli.main import main
atexit.register(lambda: print(process.peak_memory_mb()))
main()
"""

if __name__ == "__main__":
    print("| Refused | Command | Seconds | Peak MB |\n|---|---|---|---|")
    for title, (write, words, command) in (CASES | ONNX_CASES | PADDLE_CASES).items():
        with tempfile.TemporaryDirectory() as folder:
            file, start = write(Path(folder)), time.perf_counter()
            arguments = [each.format(file) for each in command]
            done = subprocess.run([sys.executable, "-c", CAPPED, *arguments], capture_output=True, text=True)
        if done.returncode != 2 or words not in done.stderr:
            sys.exit(f"{title} was not refused:\n{done.stderr}")
        print(f"| {title} | `{command[0]}` | {time.perf_counter() - start:.1f} | {float(done.stdout):.0f} |")
