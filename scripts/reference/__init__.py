"""The manual's reference, written from the code."""

from pathlib import Path

from scripts.reference import api, catalog, commands, recipe

FOLDER = Path(__file__).parents[2] / "docs/reference"
_NOTICE = "<!-- `make docs` writes this page from the code. Do not edit it. -->"
_PAGES = {"api.md": api, "commands.md": commands, "recipe.md": recipe, "catalog.md": catalog}


def format_pages() -> dict[Path, str]:
    return {FOLDER / name: "\n\n".join([*page.list_blocks(), _NOTICE]) + "\n" for name, page in _PAGES.items()}
