"""The ending that onnxmltools gives a Core ML classifier: a ZipMap from labels to scores, and the top label."""

from attrs import evolve

from zoo.importers.tracing.program import Program

_ZIP_MAP = "ai.onnx.ml.ZipMap"
_LABEL_PICKER = "ai.onnx.ml.ArrayFeatureExtractor"


def cut_off(program: Program) -> tuple[Program, tuple[str, ...]]:
    """The program with the scores as its output in place of those two, and the labels."""
    makers = {name: step for step in program.steps for name in step.outputs}
    endings = {name: makers[name] for name in program.outputs if name in makers}
    maps = [step for step in endings.values() if step.type == _ZIP_MAP and step.inputs]
    if len(maps) != 1:
        return program, ()
    others = [name for name, step in endings.items() if step.type not in (_ZIP_MAP, _LABEL_PICKER)]
    labels = maps[0].attributes.get("classlabels_strings") or maps[0].attributes.get("classlabels_int64s", [])
    return evolve(program, outputs=(maps[0].inputs[0], *others)), tuple(map(str, labels))
