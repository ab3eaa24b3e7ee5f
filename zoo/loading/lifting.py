"""Lifting a foreign model as the user asked, and completing it with what an export of ours says of itself."""

from functools import cache

from attrs import evolve

from zoo.backends.precision import CALIBRATED
from zoo.base.errors import ZooError
from zoo.graph import marks, ops
from zoo.graph.builder import pair
from zoo.graph.graph import Graph
from zoo.graph.spec import Default, ModelSpec
from zoo.graph.task_records import DecodedDetection
from zoo.loading.export_notes import RUN_AS_IT_IS, Notes, find_notes
from zoo.loading.request import Request
from zoo.weights.checkpoint import Checkpoint
from zoo.weights.foreign import Lifted, Lifting


def lift(checkpoint: Checkpoint, request: Request) -> tuple[Lifted, Request]:
    """The lifted model, and the request for what is still to be done to it."""
    foreign = checkpoint.foreign
    assert foreign is not None
    wanted_size = request.variation.input_size if request.variation else None
    outputs = request.statement.outputs
    of_source = [name for name in outputs if foreign.has_value(name)]
    cut = outputs if len(of_source) == len(outputs) else ()

    lifted = _lift_with_notes(checkpoint, Lifting(pair(wanted_size) if wanted_size else None, cut))
    if cut:
        request = evolve(request, statement=evolve(request.statement, outputs=()))
    else:
        _check_not_mixed(checkpoint.origin, lifted, outputs, of_source)
    defaults: dict[Default, None] = dict.fromkeys((*lifted.defaults, "labels"))  # a spec that has labels drops that
    return evolve(lifted, spec=evolve(lifted.spec, defaults=tuple(defaults))), request


def _check_not_mixed(origin: str, lifted: Lifted, outputs: tuple[str, ...], of_source: list[str]) -> None:
    ours = {*lifted.spec.graph.types, *lifted.spec.output_names}
    only_ours = [name for name in outputs if name in ours and name not in of_source]
    only_theirs = [name for name in of_source if name not in ours]
    if only_ours and only_theirs:
        raise ZooError(
            f"of these outputs, {only_theirs[0]!r} is a name in {origin}, and {only_ours[0]!r} is one that `zoo show` "
            "lists. Take them all from one of the two."
        )


def _lift_with_notes(checkpoint: Checkpoint, how: Lifting) -> Lifted:
    """The foreign model, with the first notes that fit it. If the user cuts it, only those on its input count."""
    assert checkpoint.foreign is not None
    lift_once = cache(checkpoint.foreign.lift)
    found, complaints = find_notes(checkpoint.path, checkpoint.metadata)
    if found and not how.outputs and all(notes.nms for notes in found.values()):
        raise ZooError(
            f"{checkpoint.origin} was exported with --nms, so it is for a runtime and cannot be opened again. "
            f"{RUN_AS_IT_IS}. Or use the model that it was made from, or export that with --decode."
        )
    if found and all(notes.precision == CALIBRATED for notes in found.values()):
        raise ZooError(
            f"{checkpoint.origin} was exported in int8, so it is for a runtime and cannot be opened again. "
            f"{RUN_AS_IT_IS}. Or use the model that it was made from."
        )
    for place, notes in found.items():
        try:
            size = how.input_size or notes.input_size  # an export may leave it free
            lifted = lift_once(evolve(how, input_size=size))
            notes.check_input(lifted.spec.graph)
            if how.outputs:
                spec = evolve(lifted.spec, preprocessing=notes.preprocessing, name=notes.model)
            else:
                spec = _describe_as_noted(lifted.spec.graph, notes)
        except ZooError as error:
            complaints.append(f"{place} does not fit the model, so it is not taken: {error}")
            continue
        if spec.preprocessing.resize != notes.preprocessing.resize:
            height, width = spec.input_size
            complaints.append(f"it opens at one size, so pictures are stretched to {height}x{width}.")
        weights = {name: lifted.weights[name] for name in spec.graph.params}
        lifted = evolve(lifted, spec=spec, weights=weights, defaults=notes.defaults)
        break
    else:
        lifted = lift_once(how)
    return evolve(lifted, notes=(*lifted.notes, *complaints))


def _describe_as_noted(graph: Graph, notes: Notes) -> ModelSpec:
    if notes.data_format == "NHWC":
        graph = _without_relayout(graph)
    notes.check_shapes([value.shape_in(notes.data_format) for value in graph.output_types])
    if notes.last_activation in ("softmax", "sigmoid") and graph.link_function() != notes.last_activation:
        raise ZooError(f"it says that the model ends in a {notes.last_activation}, which it does not.")
    task = notes.decoded_task(graph.output_types[1].channels) if notes.is_decoded else notes.task
    ends_in_heads = task.HAS_HEAD and not isinstance(task, DecodedDetection)
    graph = evolve(graph, heads=marks.find_heads(graph) if ends_in_heads else (), output_names=())
    spec = ModelSpec(graph, task, notes.preprocessing, notes.labels, notes.label_ids, notes.model)
    names = tuple(notes.outputs)  # which a Paddle program does not keep
    return spec if names == spec.output_names else evolve(spec, graph=evolve(graph, output_names=names))


def _without_relayout(graph: Graph) -> Graph:
    """An output that only lays a map out with its channels last is that map."""
    nodes = [graph[name] for name in graph.outputs]
    outputs = [node.inputs[0] if node.op == ops.ToTensor(channels_last=True) else node.name for node in nodes]
    return graph.ending_at(outputs)
