"""Pictures of a run's curves and of a confusion matrix. They leave matplotlib's global state alone."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from zoo.errors import ZooError
from zoo.files import PathLike, as_path, atomic

_FORMATS = (".png", ".jpg", ".svg", ".pdf")
_MOST_CLASSES = 100


def check_name(path: PathLike) -> None:
    if as_path(path).suffix.lower() not in _FORMATS:
        raise ZooError(f"cannot tell which picture to write from the name {path}. End it in {' or '.join(_FORMATS)}.")


def curves(path: PathLike, history: Sequence[Mapping[str, float]]) -> None:
    titles = {"loss": "training loss", "top1": "validation top-1", "learning_rate": "learning rate"}
    keys = [key for key in titles if key in history[0]]
    figure = _figure(4 * len(keys), 3)
    for key, axes in zip(keys, figure.subplots(1, len(keys)), strict=True):
        axes.plot([row["step"] for row in history], [row[key] for row in history], marker=".")
        axes.set(title=titles[key], xlabel="step")
        axes.grid(alpha=0.3)
    _save(figure, path)


def confusion(path: PathLike, pairs: Counter[tuple[int, int]], names: Mapping[int, str]) -> None:
    """Rows are the true classes, each shaded by its own shares. Beyond 100 classes, the most confused are shown."""
    mistakes = Counter(dict.fromkeys(names, 0))
    for (target, guess), number in pairs.items():
        mistakes.update(dict.fromkeys((target, guess), number * (target != guess)))
    shown = sorted(index for index, _ in mistakes.most_common(_MOST_CLASSES))
    counts = np.array([[pairs[target, guess] for guess in shown] for target in shown])
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    side = 4 + len(shown) * 0.16
    figure = _figure(side, side)
    axes = figure.subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    texts = ["".join(filter(str.isprintable, names[index]))[:24] for index in shown]
    axes.set_xticks(range(len(shown)), texts, rotation=90, parse_math=False)
    axes.set_yticks(range(len(shown)), texts, parse_math=False)
    axes.set(xlabel="predicted", ylabel="true")
    if len(shown) < len(names):
        axes.set_title(f"the {len(shown)} most confused of {len(names)} classes")
    for row, column in zip(*np.nonzero(counts if len(shown) <= 20 else counts * 0), strict=True):
        colour = "white" if shares[row, column] > 0.5 else "black"
        axes.text(column, row, counts[row, column], ha="center", va="center", color=colour, size=8)
    _save(figure, path)


def _figure(width: float, height: float) -> Any:
    from matplotlib.figure import Figure

    return Figure((width, height), dpi=110, layout="constrained")


def _save(figure: Any, path: PathLike) -> None:
    with atomic(path) as partial:
        figure.savefig(partial)
