"""The list of formats, and choosing one by the path's suffix and the model's task."""

from collections.abc import Callable, Generator, Iterable
from contextlib import AbstractContextManager
from pathlib import Path

from attrs import frozen

from zoo.base.errors import ZooError, abridge
from zoo.files.new_files import FOLDER, check_new_file, check_new_folder, suffix_of
from zoo.files.paths import as_path
from zoo.graph.spec import ModelSpec
from zoo.inference.album import is_among
from zoo.inference.result import Result
from zoo.inference.writers import coco_results, embeddings, masks, tables, yolo_text
from zoo.inference.writers.job import Add, Job
from zoo.tasks import lookup as tasks


@frozen
class Format:
    """What `open` writes takes its place only if the block succeeds."""

    suffix: str
    title: str
    task: str | None  # None for any
    open: Callable[[Job], AbstractContextManager[Add]]


# The first that fits is taken.
FORMATS = (
    Format(".csv", "a table", "detection", tables.of_boxes),
    Format(".csv", "a table", "multi_label", tables.of_label_lists),
    Format(".csv", "a table", "regression", tables.of_numbers),
    Format(".npz", "embeddings (of --task embedding)", "embedding", embeddings.of_predictions),
    Format(".csv", "a table", "embedding", tables.of_embeddings),
    Format(".csv", "a table", "segmentation", tables.of_shares),
    Format(".csv", "a table", None, tables.of_classes),
    Format(".json", "COCO results", "detection", coco_results.of_predictions),
    Format(FOLDER, "YOLO text", "detection", yolo_text.of_predictions),
    Format(FOLDER, "masks", "segmentation", masks.of_predictions),
)


class Destination:
    """Where predictions go. All that needs no model is checked when it is made."""

    def __init__(self, text: str, originals: Iterable[str]) -> None:
        if text == "-":
            raise ZooError("--out cannot write to standard output. Give a path, or use --json.")
        self.path = as_path(text, "--out")
        self._originals = tuple(as_path(original, "an image") for original in originals)
        suffix = suffix_of(text)
        self._formats = [each for each in FORMATS if each.suffix == suffix]
        if not self._formats:
            raise ZooError(
                f"--out {text}: no format ends in {suffix}. Give {_list_formats(FORMATS)}. If it is a folder, end it "
                "in a slash."
            )
        if suffix != FOLDER:
            check_new_file(self.path)
            return
        check_new_folder(self.path)
        for original in self._originals:
            if is_among(self.path, original):
                raise ZooError(f"--out {text} is among the pictures of {original}. Choose a folder outside them.")

    def check_apart_from(self, drawings: Path) -> None:
        if drawings.resolve().is_relative_to(self.path.resolve()):
            raise ZooError(f"--draw {drawings} lies in --out {self.path}. Give each a place of its own.")

    def _choose_format(self, spec: ModelSpec) -> Format:
        task = tasks.name_of(spec)
        fitting = [each for each in FORMATS if each.task in (task, None)]
        chosen = next((each for each in self._formats if each in fitting), None)
        if chosen is None:
            raise ZooError(
                f"--out {self.path} would hold {self._formats[0].title}, and {spec.name} is for {task}. "
                f"Give {_list_formats(fitting)}."
            )
        return chosen

    def write(self, spec: ModelSpec, results: Iterable[Result]) -> Generator[Result, None, None]:
        """Pass the results on, and write those of readable pictures. Nothing is in place before the last."""
        is_empty = True
        with self._choose_format(spec).open(Job(self.path, spec, self._originals)) as add:
            for result in results:
                if result.image and not result.error:
                    add(result.image, result)
                    is_empty = False
                yield result
            if is_empty:
                originals = abridge(self._originals, 2)
                raise ZooError(f"no picture of {originals} can be read, so {self.path} is not written. Check them.")


def _list_formats(formats: Iterable[Format]) -> str:
    names = (f"{'a folder' if each.suffix == FOLDER else each.suffix} for {each.title}" for each in formats)
    return ", or ".join(dict.fromkeys(names))
