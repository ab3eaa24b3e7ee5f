"""`zoo predict`: a model's answers for pictures."""

import logging
import os
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Any

import click
from attrs import Attribute, asdict

from zoo.backends import lookup as backends
from zoo.base.errors import abridge
from zoo.base.progress import progress
from zoo.cli import options
from zoo.cli.output import complain, print_json_list, say
from zoo.data.images import read_image
from zoo.files.paths import as_path
from zoo.inference.album import Album
from zoo.inference.engines import NATIVE
from zoo.inference.predictor import OneTimePredictor, Predictor
from zoo.inference.result import Result, mean_of
from zoo.inference.writers.formats import Destination
from zoo.tasks import lookup as tasks
from zoo.tasks.results import Answer

log = logging.getLogger(__name__)

_FEW_PICTURES = 2


@click.command("predict")
@click.argument("model")
@click.argument("images", nargs=-1, required=True, metavar="IMAGE|DIR...")
@options.backend
@click.option("--top-k", type=click.IntRange(1), help="The most answers for an image.  [default: 5 classes, 100 boxes]")
@click.option(
    "--score-threshold",
    type=click.FloatRange(0, 1),
    help="The least score of a box, or of one of several labels.  [default: 0.25 for a box, 0.5 for a label]",
)
@options.nms_threshold
@click.option("--draw", metavar="DIR", help="Write each picture there with its boxes, its mask, or its several labels.")
@click.option(
    "--out",
    metavar="PATH",
    help="Write the answers: .csv, .json for COCO results, .npz for embeddings, or a folder for masks or YOLO text.",
)
@click.option("--average", is_flag=True, help="Average a regressor over each folder, and over the files, as one clip.")
@click.option("--tile", metavar="PIXELS", type=int, help="Run a segmenter over a large picture in tiles of this side.")
@options.precision
@options.engine
@options.calibrate
@options.stated
@options.batch_size(default=8)
@options.as_json
def command(
    model: str,
    images: tuple[str, ...],
    backend: str | None,
    draw: str | None,
    out: str | None,
    average: bool,
    stated: dict[str, Any],
    precision: str,
    engine: str | None,
    calibrate: str | None,
    batch_size: int,
    as_json: bool,
    **selection: Any,
) -> None:
    """Give each image's classes, labels, boxes or scores, or the classes of its mask.

    An unreadable image is named and skipped, and the exit code is 2.
    """
    album = Album(draw, images) if draw else None
    destination = None if out is None else Destination(out, images)
    if destination and draw:
        destination.check_apart_from(as_path(draw))
    runs_once = len(images) <= _FEW_PICTURES and not any(map(os.path.isdir, images)) and not selection["tile"]
    predictor = (OneTimePredictor if runs_once else Predictor)(
        model,
        backend=backend,
        precision=precision,
        engine=engine,
        calibrate=calibrate,
        batch_size=batch_size,
        **stated,
    )
    if predictor.engine == NATIVE and backends.load(backend).count_cards():
        backends.announce_device(backend)
    task = tasks.of(predictor.spec)
    task.check_options({"draw": draw, "average": average})
    unreadable = 0

    def answer(pictures: Iterable[str]) -> Iterator[Result]:
        nonlocal unreadable
        for result in predictor.stream(pictures, skip_unreadable=True, **selection):
            if result.error:
                unreadable += 1
                complain(result.error)
            elif album and result.image:
                album.add(result.image, task.draw(read_image(result.image), Answer(result.predictions, result.mask)))
            yield result

    if average:
        results: Iterable[Result] = (mean_of(answer(clip), abridge(clip, 1)) for clip in _group_clips(images))
    else:
        results = answer(images)
    if destination:
        with closing(destination.write(predictor.spec, results)) as written:
            if as_json:
                _print_results(written, as_json)
            else:
                _count_off(written)
        log.info("the answers are in %s.", out)
    else:
        _print_results(results, as_json)
    if draw:
        log.info("the drawings are in %s.", draw)
    if unreadable:
        raise click.exceptions.Exit(2)


def _group_clips(paths: tuple[str, ...]) -> list[list[str]]:
    """Each folder is a clip, and the loose files together are one more."""
    clips = [[path] for path in paths if os.path.isdir(path)]
    files = [path for path in paths if not os.path.isdir(path)]
    if files:
        clips.append(files)
    return clips


def _count_off(results: Iterable[Result]) -> None:
    for _ in progress(results, "predicting", None):
        pass


def _print_results(results: Iterable[Result], as_json: bool) -> None:
    if as_json:
        print_json_list(map(_to_json, results))
        return
    for result in results:
        if not result.error:
            _print_result(result)


def _is_printed(field: "Attribute[Any]", value: object) -> bool:
    return value is not None and field.name != "mask"


def _to_json(result: Result) -> dict[str, Any]:
    document = asdict(result, filter=_is_printed)
    return document if result.embedding is None else document | {"embedding": result.embedding.tolist()}


def _print_result(result: Result) -> None:
    say(result.image)
    if result.embedding is not None:
        say(f"  an embedding of {len(result.embedding)} numbers: {abridge((f'{x:.3f}' for x in result.embedding), 5)}")
    elif not result.predictions:
        say("  nothing reaches the score threshold")
    for prediction in result.predictions:
        score = f"{prediction.score:6.3f}" if result.mask is None else f"{prediction.score:6.1%} of pixels"
        line = f"  {score}  {prediction.label}"
        if prediction.box is not None:
            corners = ", ".join(f"{coordinate:.0f}" for coordinate in prediction.box)
            line += f"  ({corners})"
        say(line)
