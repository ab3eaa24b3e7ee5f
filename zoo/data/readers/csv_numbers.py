"""Numbers in the cells of a table, as spreadsheets write them."""

import re
from functools import lru_cache
from pathlib import Path

from zoo.base.errors import ZooError

NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?", re.ASCII)
TRUTHS = {"true": True, "1": True, "false": False, "0": False}
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def respell(cell: str) -> str:
    """With the minus sign and the decimal mark that `float` reads."""
    return cell.replace("\u2212", "-").replace(",", ".")


@lru_cache(maxsize=256)  # a table may have millions of cells, and they are nearly all alike
def as_mark(cell: str) -> str:
    """A cell that may say yes or no: in lower case, and a number such as 1.0 or 1e+00 in its shortest form."""
    return f"{float(respell(cell)):g}" if NUMBER.fullmatch(cell) else cell.lower()


def refuse_thousands_marks(cells: list[str], path: Path) -> None:
    """A comma is a decimal mark, unless the cells have points too, or every comma could as well mark thousands."""
    with_commas = [cell for cell in cells if "," in cell]
    if not with_commas:
        return
    has_points = any("." in cell for cell in cells)
    if has_points or all(map(_THOUSANDS.fullmatch, with_commas)):
        example = next((cell for cell in with_commas if "." in cell), with_commas[0])
        raise ZooError(f"{path}: a comma or point in {example!r:.40} may mark thousands. Write numbers such as 1234.5")
