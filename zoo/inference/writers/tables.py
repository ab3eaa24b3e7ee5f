"""Predictions as CSV, each task's in a form that its reader takes for a data set."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from zoo.files.tables import Cell, Row, join_list, write_table
from zoo.inference.result import Result
from zoo.inference.writers.job import Add, Job

CORNERS = ("xmin", "ymin", "xmax", "ymax")


def of_classes(job: Job) -> AbstractContextManager[Add]:
    """A row for each picture. The best class is its `label`."""

    def make_rows(result: Result) -> list[Row]:
        row: Row = []
        for rank, prediction in enumerate(result.predictions, 1):
            prefix = f"top{rank}_" if rank > 1 else ""
            row += [(f"{prefix}label", prediction.label), (f"{prefix}score", prediction.score)]
        return [row + _size_cells(result)]

    return _writing(job, make_rows)


def of_label_lists(job: Job) -> AbstractContextManager[Add]:
    def make_rows(result: Result) -> list[Row]:
        labels = join_list(prediction.label for prediction in result.predictions)
        scores = join_list(prediction.score for prediction in result.predictions)
        return [[("labels", labels), ("scores", scores), *_size_cells(result)]]

    return _writing(job, make_rows)


def of_numbers(job: Job) -> AbstractContextManager[Add]:
    """Without the picture's size, since the reader takes every column of numbers for a target."""
    return _writing(job, lambda result: [[(each.label, each.score) for each in result.predictions]])


def of_embeddings(job: Job) -> AbstractContextManager[Add]:
    def make_rows(result: Result) -> list[Row]:
        assert result.embedding is not None
        return [[(f"embedding_{index}", value) for index, value in enumerate(result.embedding.tolist())]]

    return _writing(job, make_rows)


def of_boxes(job: Job) -> AbstractContextManager[Add]:
    """A row for each box, and one with empty cells for a picture that has none."""
    titles = ("label", "score", *CORNERS)

    def make_rows(result: Result) -> list[Row]:
        boxes: list[tuple[Cell, ...]] = [(each.label, each.score, *(each.box or ())) for each in result.predictions]
        empty: list[tuple[Cell, ...]] = [(None,) * len(titles)]
        return [[*zip(titles, cells, strict=True), *_size_cells(result)] for cells in boxes or empty]

    return _writing(job, make_rows)


def of_shares(job: Job) -> AbstractContextManager[Add]:
    """Each class's share of a mask."""
    titles = [f"share_{label}" for label in job.labels]

    def make_rows(result: Result) -> list[Row]:
        shares = {each.index: each.score for each in result.predictions}
        return [[*((title, shares.get(index, 0.0)) for index, title in enumerate(titles)), *_size_cells(result)]]

    return _writing(job, make_rows)


def _size_cells(result: Result) -> Row:
    return list(zip(("width", "height"), result.size or (None, None), strict=True))


@contextmanager
def _writing(job: Job, make_rows: Callable[[Result], list[Row]]) -> Iterator[Add]:
    with write_table(job.path) as table:
        yield lambda image, result: table.add(image, make_rows(result))
