"""From a stream of pictures to their Results, in order: whole and in batches, or each in tiles."""

import os
from collections.abc import Iterable, Iterator

from attrs import frozen

from zoo.base.arrays import Array
from zoo.data.images import Picture, UnreadableImage
from zoo.data.prefetch import batched, prefetched
from zoo.data.preprocessing import Frame, preprocess_with_frame
from zoo.inference import decoders, tiles
from zoo.inference.compiled import ReadyModel
from zoo.inference.result import Result
from zoo.tasks.results import Answer, Selection
from zoo.tasks.task import Task


@frozen(eq=False)
class _Input:
    path: str | None
    values: Array  # (height, width, channels)
    frame: Frame


def answer_whole(
    model: ReadyModel, pictures: Iterable[Picture], task: Task, keep: Selection, batch_size: int, skip_unreadable: bool
) -> Iterator[Result]:
    def read(picture: Picture) -> _Input | Result:
        try:
            values, frame = decoders.call(lambda: preprocess_with_frame(picture, model.spec))
            return _Input(path_of(picture), values, frame)
        except UnreadableImage as error:
            if not skip_unreadable:
                raise
            return Result(path_of(picture), (), str(error))

    usual_count = 0
    for batch in batched(prefetched(read, pictures, 2 * batch_size), batch_size):
        inputs = [item.values for item in batch if isinstance(item, _Input)]
        usual_count = max(usual_count, len(inputs))
        outputs = model.run_for_task(inputs, usual_count) if inputs else []
        by_picture = zip(*outputs, strict=True)
        for item in batch:
            if isinstance(item, _Input):
                answer = task.answer(list(next(by_picture)), item.frame, keep)
                yield _make_result(item.path, answer, item.frame.picture_size)
            else:
                yield item


def answer_in_tiles(
    model: ReadyModel, pictures: Iterable[Picture], side: int, batch_size: int, skip_unreadable: bool
) -> Iterator[Result]:
    """Such pictures are large, so none is read ahead."""
    for picture in pictures:
        try:
            answer, size = tiles.segment(model, picture, side, batch_size)
        except UnreadableImage as error:
            if not skip_unreadable:
                raise
            yield Result(path_of(picture), (), str(error))
        else:
            yield _make_result(path_of(picture), answer, size)


def _make_result(path: str | None, answer: Answer, size: tuple[int, int]) -> Result:
    return Result(path, answer.predictions, size=size, mask=answer.mask, embedding=answer.embedding)


def path_of(picture: object) -> str | None:
    return os.fspath(picture) if isinstance(picture, str | os.PathLike) else None
