"""Command lines for new Python processes that import what this one does.

`python -m zoo` would look in the working folder first, and run any `zoo.py` or `zoo/` of the user's that lies there.
"""

import sys


def python_command(code: str) -> list[str]:
    search_path = [str(folder) for folder in sys.path]
    return [sys.executable, "-c", f"import sys; sys.path[:] = {search_path!a}\n{code}"]


def zoo_command(*arguments: str) -> list[str]:
    return [*python_command("from zoo.cli.main import main; main()"), *arguments]
