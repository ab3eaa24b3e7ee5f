from collections.abc import Iterator

import click
from attrs import asdict

from zoo.cli import options
from zoo.cli.output import complain, print_json_list, say
from zoo.inference.predictor import Predictor, Result


@click.command("predict")
@click.argument("model")
@click.argument("images", nargs=-1, required=True, metavar="IMAGE|DIR...")
@options.backend
@click.option("--top-k", default=5, show_default=True, type=click.IntRange(1), help="Classes to give for each image.")
@click.option("--batch-size", default=8, show_default=True, type=click.IntRange(1))
@options.as_json
def command(
    model: str, images: tuple[str, ...], backend: str | None, top_k: int, batch_size: int, as_json: bool
) -> None:
    """Classify images. An unreadable one is named, the others get answers, and the exit code is 2."""
    predictor = Predictor(model, backend=backend, batch_size=batch_size)
    unreadable = 0

    def results() -> Iterator[Result]:
        nonlocal unreadable
        for result in predictor.stream(images, top_k=top_k, skip_unreadable=True):
            if result.error:
                unreadable += 1
                complain(result.error)
            yield result

    if as_json:
        print_json_list(asdict(result, filter=lambda _, value: value is not None) for result in results())
    else:
        for result in results():
            if not result.error:
                say(result.image)
            for prediction in result.predictions:
                say(f"  {prediction.score:6.1%}  {prediction.label}")
    if unreadable:
        raise click.exceptions.Exit(2)
