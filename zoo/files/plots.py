"""Pictures of a run's curves and of scores. They leave matplotlib's global state alone."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from zoo.base.errors import ZooError
from zoo.files.paths import PathLike, as_path, atomic

_FORMATS = (".png", ".jpg", ".svg", ".pdf")
_MOST_CLASSES = 100
_MOST_CLASSES_WITH_COUNTS = 20
_LABEL_LENGTH = 24


def check_name(path: PathLike) -> None:
    if as_path(path).suffix.lower() not in _FORMATS:
        raise ZooError(f"cannot tell which picture to write from the name {path}. End it in {' or '.join(_FORMATS)}.")


def curves(path: PathLike, history: Sequence[Mapping[str, float]]) -> None:
    titles = {key: f"validation {key}" for key in history[0] if key not in ("epoch", "step", "seconds")}
    titles |= {"loss": "training loss", "learning_rate": "learning rate"}
    steps = [row["step"] for row in history]
    figure = _new_figure(4 * len(titles), 3)
    for key, axes in zip(titles, figure.subplots(1, len(titles)), strict=True):
        axes.plot(steps, [row[key] for row in history], marker=".")
        axes.set(title=titles[key], xlabel="step")
        axes.grid(alpha=0.3)
    _save(figure, path)


def confusion(path: PathLike, pairs: Counter[tuple[str, str]]) -> None:
    """Rows are the true classes, each shaded by its own shares. Beyond 100 classes, the most confused are shown."""
    names = list(dict.fromkeys([true for true, _ in pairs] + [guess for _, guess in pairs]))
    shown = _most_confused(names, pairs)
    counts = np.array([[pairs[true, guess] for guess in shown] for true in shown])  # [true, predicted]
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    side = 4 + len(shown) * 0.16
    figure = _new_figure(side, side)
    axes = figure.subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    texts = [_printable(name)[:_LABEL_LENGTH] for name in shown]
    axes.set_xticks(range(len(shown)), texts, rotation=90, parse_math=False)
    axes.set_yticks(range(len(shown)), texts, parse_math=False)
    axes.set(xlabel="predicted", ylabel="true")
    if len(shown) < len(names):
        axes.set_title(f"the {len(shown)} most confused of {len(names)} classes")
    if len(shown) <= _MOST_CLASSES_WITH_COUNTS:
        for row, column in np.argwhere(counts):
            colour = "white" if shares[row, column] > 0.5 else "black"
            axes.text(column, row, counts[row, column], ha="center", va="center", color=colour, size=8)
    _save(figure, path)


def _most_confused(names: list[str], pairs: Counter[tuple[str, str]]) -> list[str]:
    """The classes that take part in the most mistakes, in the order of `names`."""
    mistakes = Counter(dict.fromkeys(names, 0))
    for (true, guess), count in pairs.items():
        if true != guess:
            mistakes[true] += count
            mistakes[guess] += count
    worst = {name for name, _ in mistakes.most_common(_MOST_CLASSES)}
    return [name for name in names if name in worst]


def comparison(path: PathLike, metric: str, by_split: Mapping[str, list[tuple[str, float]]]) -> None:
    """A line for each split, over the models in their order."""
    models = list(dict.fromkeys(model for points in by_split.values() for model, _ in points))
    figure = _new_figure(min(4 + 0.3 * len(models), 30), 4)
    axes = figure.subplots()
    for split, points in by_split.items():
        axes.plot([models.index(model) for model, _ in points], [score for _, score in points], "o-", label=split)
    texts = [_printable(model)[-_LABEL_LENGTH:] for model in models]  # paths differ at their ends
    axes.set_xticks(range(len(models)), texts, rotation=90, parse_math=False)
    axes.set_title(metric)
    axes.grid(alpha=0.3)
    for text in axes.legend().get_texts():
        text.set_parse_math(False)
    _save(figure, path)


def _printable(text: str) -> str:
    return "".join(filter(str.isprintable, text))


def _new_figure(width: float, height: float) -> Any:
    from matplotlib.figure import Figure

    return Figure((width, height), dpi=110, layout="constrained")


def _save(figure: Any, path: PathLike) -> None:
    with atomic(path) as partial:
        figure.savefig(partial)
