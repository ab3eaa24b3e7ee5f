"""Lifting a foreign model as the user asked, and completing it with what an export of ours says of itself."""

from attrs import evolve

from zoo.base.errors import ZooError
from zoo.graph.builder import pair
from zoo.graph.spec import Default
from zoo.loading.export_notes import lift_with_notes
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

    lifted = lift_with_notes(checkpoint, Lifting(pair(wanted_size) if wanted_size else None, cut))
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
