"""The YAML that a Paddle toolkit writes beside a program: its preprocessing, labels and task.

A fault in it gives a note, and never refuses the model.
"""

import inspect
from collections.abc import Callable, Mapping
from pathlib import Path, PureWindowsPath
from typing import Any

from attrs import evolve

from zoo.base.errors import ZooError, abridge
from zoo.base.schema import structure
from zoo.files.text import read_text, read_yaml
from zoo.graph.task_records import Classification, Embedding, MultiLabel, TaskRecord
from zoo.importers.paddle import transforms
from zoo.importers.paddle.pipeline import Pipeline
from zoo.importers.paddle.transforms import Transform
from zoo.importers.tracing.foreign import Description

Config = dict[str, Any]

_EXPORTED_NAMES = ("inference", "infer_cfg", "deploy", "model")
_MOST_FILES = 20
_GIVE_PREPROCESSING = "Give preprocessing= to state your own."

# PaddleClas's post-processing. Its attribute models have one sigmoid for each attribute.
_TASKS: dict[str, TaskRecord] = {
    "Topk": Classification(),
    "ThreshOutput": Classification(),
    "MultiLabelThreshOutput": MultiLabel(),
    "MultiLabelTopk": MultiLabel(),
    "NormalizeFeatures": Embedding(),
    **{f"{kind}Attribute": MultiLabel() for kind in ("Person", "Vehicle", "Face", "Table")},
}
_SAME_AS_OURS = ("Topk", "MultiLabelTopk", "SavePreLabel", "ScoreOutput")
_OUR_THRESHOLD = 0.5


def describe(folder: Path) -> Description:
    """A file with the name that a toolkit exports counts before any other."""
    paths = sorted(path for path in folder.glob("*.[yY]*") if path.suffix.lower() in (".yml", ".yaml"))
    exported = [path for path in paths if path.stem.lower() in _EXPORTED_NAMES]
    found, complaints = _read_all(exported)
    if not found and not complaints:
        found, complaints = _read_all([path for path in paths if path not in exported][:_MOST_FILES])
    if not found:
        return Description(notes=tuple(complaints))
    if len({evolve(description, notes=()) for description in found.values()}) > 1:
        names = abridge(path.name for path in found)
        return Description(notes=(f"{names} in {folder} describe different models, so none is taken. Keep one.",))
    return next(iter(found.values()))


def _read_all(paths: list[Path]) -> tuple[dict[Path, Description], list[str]]:
    found = {}
    complaints = []
    for path in paths:
        try:
            config = read_yaml(path, drops_python_tags=True)
            if config is None:
                raise ZooError("it is empty. Export or copy it again.")
            if isinstance(config, dict) and (key := next((key for key in _READERS if key in config), None)):
                description = _READERS[key](config, path)
                found[path] = evolve(description, notes=tuple(f"{path.name}: {note}" for note in description.notes))
        except (ZooError, OSError) as error:
            complaints.append(f"no preprocessing or labels are taken from {path.name}: {error}")
    return found, complaints


def _read_paddle_clas(config: Config, path: Path) -> Description:
    """Also PaddleOCR's, and those of PaddleX 3 for the same tasks."""
    steps = _section(config, "PreProcess").get("transform_ops")
    description = _follow(_named_by_key(steps), transforms.PADDLE_CLAS)
    after = _section(config, "PostProcess")
    if isinstance(after.get("name"), str):  # as PaddleOCR and PaddleClas's training write it
        after = {after["name"]: after}
    names = [str(name) for name in after if name != "main_indicator"]
    main = next((name for name in (str(after.get("main_indicator")), *names) if name in _TASKS and name in after), None)
    arguments = _section(after, main) if main else {}

    untaken = [name for name in names if name not in _SAME_AS_OURS]
    if main == "MultiLabelThreshOutput" and arguments.get("threshold", _OUR_THRESHOLD) == _OUR_THRESHOLD:
        untaken.remove(main)
    notes = [f"its post-processing {abridge(untaken):.200} is not taken."] if untaken else []
    description = evolve(description, task=_TASKS[main] if main else None, notes=(*description.notes, *notes))
    return _with_labels(description, lambda: _read_class_names(arguments, path.parent))


def _read_paddle_detection(config: Config, path: Path) -> Description:
    """Also those of PaddleX 3's detectors. The task comes from the program's NMS."""
    description = _follow(_named_by_type(config["Preprocess"]), transforms.PADDLE_DETECTION)
    return _with_labels(description, lambda: _as_labels(config.get("label_list")))


def _read_paddle_seg(config: Config, path: Path) -> Description:
    known = transforms.PADDLEX_3_SEG if "Global" in config else transforms.PADDLE_SEG
    return _follow(_named_by_type(_section(config, "Deploy").get("transforms")), known)


def _read_paddlex(config: Config, path: Path) -> Description:
    """Versions 1 and 2."""
    attributes = _section(config, "_Attributes")
    is_first_version = str(config.get("version", "1")).startswith(("0", "1"))
    pipeline = Pipeline()
    if config.get("TransformsMode", "RGB") != "RGB":
        pipeline.reverse_channels()
    known = transforms.PADDLEX_1 if is_first_version else transforms.PADDLEX_2
    description = _follow(_named_by_key(config["Transforms"]), known, pipeline)
    task = Classification() if attributes.get("model_type") == "classifier" else None
    return _with_labels(evolve(description, task=task), lambda: _as_labels(attributes.get("labels")))


# By a key at the top of the file that only that toolkit writes.
_READERS: dict[str, Callable[[Config, Path], Description]] = {
    "PreProcess": _read_paddle_clas,
    "Preprocess": _read_paddle_detection,
    "Deploy": _read_paddle_seg,
    "Transforms": _read_paddlex,
}


def _section(config: Config, key: str) -> Config:
    return structure(config.get(key) or {}, Config, key)


def _named_by_key(steps: object) -> list[tuple[str, Config]]:
    """From `- Resize: {size: 224}`."""
    return [(name, _section(step, name)) for step in structure(steps, list[Config], "its steps") for name in step]


def _named_by_type(steps: object) -> list[tuple[str, Config]]:
    """From `- {type: Resize, size: 224}`."""
    return [
        (str(step.get("type")), {key: value for key, value in step.items() if key != "type"})
        for step in structure(steps, list[Config], "its steps")
    ]


def _follow(
    steps: list[tuple[str, Config]], known: Mapping[str, Transform], pipeline: Pipeline | None = None
) -> Description:
    pipeline = pipeline or Pipeline()
    for name, arguments in steps:
        if name in known:
            try:
                _take_step(pipeline, name, known[name], arguments)
            except ZooError as error:
                note = f"its preprocessing is not taken, because of the step {name}: {error} {_GIVE_PREPROCESSING}"
                return Description(notes=(note,))
    pipeline.finish()
    notes = []
    if unknown := [f"{name:.60}" for name, _ in steps if name not in known]:
        notes.append(f"its preprocessing is taken without {abridge(unknown)}, which we lack. {_GIVE_PREPROCESSING}")
    if pipeline.differences:
        notes.append(f"its preprocessing is taken only nearly: {'; '.join(dict.fromkeys(pipeline.differences))}.")
    return Description(pipeline.size, pipeline.preprocessing, notes=tuple(notes))


def _take_step(pipeline: Pipeline, name: str, transform: Transform, arguments: Config) -> None:
    """Each argument is checked against the type that the transform declares for it."""
    _, *parameters = inspect.signature(transform).parameters.values()
    declared = {each.name: each for each in parameters if each.kind != each.VAR_KEYWORD}
    given = {key: value for key, value in arguments.items() if value is not None}
    if missing := [key for key, each in declared.items() if each.default is each.empty and key not in given]:
        raise ZooError(f"it lacks {abridge(missing)}.")
    takes_any = len(declared) < len(parameters)
    if not takes_any and (unknown := [key for key in given if key not in declared]):
        pipeline.differences.append(f"its {name} has {abridge(unknown):.200}, which we leave out")
    transform(
        pipeline, **{key: structure(given[key], declared[key].annotation, key) for key in given if key in declared}
    )


def _with_labels(description: Description, read: Callable[[], tuple[str, ...]]) -> Description:
    try:
        return evolve(description, labels=read())
    except (ZooError, OSError) as error:
        return evolve(description, notes=(*description.notes, f"its labels are not taken: {error}"))


def _as_labels(names: object) -> tuple[str, ...]:
    if not isinstance(names, list | None) or not all(type(name) in (str, int) for name in names or ()):
        raise ZooError("they are not a list of names. Quote any such as no, on or 1.5, or give labels= to state them.")
    return tuple(map(str, names or ()))


def _read_class_names(arguments: Config, folder: Path) -> tuple[str, ...]:
    if arguments.get("label_list"):
        return _as_labels(arguments["label_list"])
    if file := arguments.get("class_id_map_file"):
        return _read_class_id_map(_find_inside(folder, str(file)), str(arguments.get("delimiter") or " "))
    if "label_0" in arguments and "label_1" in arguments:
        return _as_labels([arguments["label_0"], arguments["label_1"]])
    return ()


def _find_inside(folder: Path, written: str) -> Path:
    """The toolkit's path starts where its script ran, so a file of that name in the folder counts too."""
    parts = PureWindowsPath(written.replace("\0", "")).parts  # which splits at either slash
    for candidate in (folder.joinpath(*parts), folder.joinpath(*parts[-1:])):
        path = candidate.resolve()
        if path.is_relative_to(folder.resolve()) and path.is_file():
            return path
    raise ZooError(f"{written:.200} is not in the model's folder. Copy it there, or give labels=.")


def _read_class_id_map(path: Path, delimiter: str) -> tuple[str, ...]:
    lines = [line.strip().partition(delimiter) for line in read_text(path).split("\n") if line.strip()]
    by_number = {number.strip(): name.strip() for number, _, name in lines}
    labels = tuple(by_number.get(str(number), "") for number in range(len(lines)))
    if "" in labels:
        raise ZooError(f"{path} has no name for class {labels.index('')}. Give each line a number and then a name.")
    return labels
