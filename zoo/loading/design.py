"""Which model a Request means. This is the one place that says whose word counts; it does no I/O.

A field comes from the last of these that sets it:

1. the row of the family's table;
2. the naming of the checkpoint's tensors, which tells the library that trained them;
3. the checkpoint itself, or its entry in the catalog;
4. a YAML model, or a call of `register`;
5. the user's options.

Preprocessing goes with the weights, and labels go with the head, unless the user's options say otherwise.
"""

from typing import Any

from attrs import evolve, field, fields_dict, frozen

from zoo.base.errors import ZooError
from zoo.graph.adapt import Variation, cut_at
from zoo.graph.spec import ModelSpec, as_stated
from zoo.loading.hub import cannot_open
from zoo.loading.position_grid import find_learnt_grid
from zoo.loading.reference import Named
from zoo.loading.request import Request
from zoo.loading.sources import Contents
from zoo.registry import Entry
from zoo.weights.checkpoint import Checkpoint
from zoo.weights.matching.by_wiring import find_folded_model

_UNCUT = {"features_only": False, "out_indices": None, "num_classes": None, "input_size": None}


@frozen(eq=False)
class Design:
    spec: ModelSpec
    full_spec: ModelSpec  # before any head was cut off, since the checkpoint may hold that head's tensors
    variation: Variation | None
    fields: dict[str, Any] = field(factory=dict)  # those that took the place of a named model's row


def describe(request: Request, contents: Contents, backbone: ModelSpec | None) -> Design:
    if isinstance(request.model, Named):
        return _describe_named(request, request.model.entry, contents, backbone)
    assert contents.model is not None
    own = _own_spec(contents.model)
    if request.variation is not None:
        cut = cut_at(own, request.statement.outputs) if request.statement.outputs else own
        return Design(request.variation.apply(cut), own, request.variation)
    # A built model may have lost its head already. Then only the weights can know of it.
    source = contents.weights.spec if contents.weights else None
    return Design(own, source if source and not own.num_classes else own, None)


def _describe_named(request: Request, entry: Entry, contents: Contents, backbone: ModelSpec | None) -> Design:
    fields: dict[str, Any] = {}
    if checkpoint := contents.weights or contents.model:
        fields |= entry.own_fields(checkpoint.implied_fields)
        if checkpoint.spec:
            fields["input_size"] = checkpoint.spec.input_size
        fields |= entry.own_fields(checkpoint.cfg)
    fields |= request.user_options(backbone)
    if checkpoint:
        fields |= find_learnt_grid(checkpoint, entry, fields)
    spec = entry.describe(**fields)
    leaves_size_open = entry.module and "input_size" not in fields
    if checkpoint and leaves_size_open and (size := _size_of_folded_model(checkpoint, spec)):
        fields["input_size"] = size
        spec = Variation(input_size=size).apply(spec)
    full_spec = entry.describe(**fields | _UNCUT) if contents.weights and not spec.num_classes else spec
    return Design(spec, full_spec, request.variation, fields)


def _size_of_folded_model(checkpoint: Checkpoint, spec: ModelSpec) -> tuple[int, int] | None:
    """An export was made for one size. Any other foreign file gives only its weights."""
    folded = find_folded_model(checkpoint, spec.graph)
    return folded.spec.input_size if folded and "input_size" not in folded.defaults else None


def _own_spec(checkpoint: Checkpoint) -> ModelSpec:
    if checkpoint.spec:
        return checkpoint.spec
    if checkpoint.obstacle:
        raise cannot_open(checkpoint.origin, checkpoint.obstacle)
    raise ZooError(
        f"{checkpoint.origin} holds weights but no model. "
        "Use zoo.build(NAME, weights=...) or `zoo convert --model NAME`."
    )


def annotate(design: Design, checkpoint: Checkpoint) -> ModelSpec:
    """The spec with what goes with the checkpoint's weights, once those are known to fit."""
    spec, source = design.spec, checkpoint.spec
    if preprocessing := checkpoint.known_preprocessing:
        spec = evolve(spec, preprocessing=preprocessing.for_channels(spec.in_channels))
    if source:
        is_size_given = design.variation and design.variation.input_size
        spec = evolve(spec, defaults=(as_stated(source, "input_size") if is_size_given else source).defaults)
    if source and spec.num_classes and spec.num_classes == source.num_classes:
        sets_task_field = design.fields.keys() & fields_dict(type(spec.task)).keys()  # such as a detector's anchors
        task = spec.task if sets_task_field else source.task
        spec = evolve(spec, task=task, labels=source.labels, label_ids=source.label_ids)
    return design.variation.apply_resize(spec) if design.variation else spec
