"""Which of a model's input size and preprocessing nobody has stated, so that `zoo show` does not give them as facts."""

from zoo import registry
from zoo.graph.spec import UNSCALED, ModelSpec
from zoo.importers.keras.model import DEFAULT_SIZE
from zoo.loading.reference import Named
from zoo.loading.request import Request
from zoo.loading.sources import Contents
from zoo.weights.checkpoint import Checkpoint, Default

Notes = dict[Default, str]  # each completes "the input size" or "the preprocessing"


def find_defaults(request: Request, contents: Contents, spec: ModelSpec) -> Notes:
    if contents.model:
        notes = _of_checkpoint(contents.model, spec)
    elif isinstance(request.model, Named) and request.model.entry.module:
        usual = "is only the default of this model. Weights may need another; a tag or a model file brings its own"
        notes = {"input_size": usual, "preprocessing": usual}
    else:
        notes = {}
    if request.user_options().get("input_size"):
        notes.pop("input_size", None)
    return notes


def _of_checkpoint(checkpoint: Checkpoint, spec: ModelSpec) -> Notes:
    """A model file does not record where its size came from, so that of an imported model is judged by its value."""
    notes: Notes = dict.fromkeys(checkpoint.defaults, f"is only a default: {checkpoint.origin} does not state it")
    is_imported = not (registry.own_name(spec.name) or registry.is_description(spec.name))
    if is_imported and spec.input_size == (DEFAULT_SIZE, DEFAULT_SIZE) and not spec.graph.fixed_size:
        notes["input_size"] = "may be only a default: an imported model of free height and width gets this one"
    if spec.preprocessing == UNSCALED:
        notes["preprocessing"] = (
            "is only a default, for an imported model that states none. `zoo convert` sets another, with --scale, "
            "--mean and --std"
        )
    return notes
