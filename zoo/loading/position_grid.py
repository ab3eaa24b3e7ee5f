"""The field `grid`: the patches for which a checkpoint's positions were learnt, in a family that resamples them."""

import re
from typing import Any

from zoo.graph import ops
from zoo.graph.graph import Graph
from zoo.graph.values import Shape
from zoo.registry import Entry, Fields
from zoo.weights.checkpoint import Checkpoint
from zoo.weights.fitting import trained_grid

_TABLE = re.compile(r"pos_embed|position_embeddings")


def find_learnt_grid(checkpoint: Checkpoint, entry: Entry, fields: Fields) -> dict[str, Any]:
    """That field, unless the family lacks it, `fields` have it, or the checkpoint does not show it."""
    if "grid" not in entry.cfg_fields() or "grid" in fields:
        return {}
    if checkpoint.spec:
        grid, _ = _grids_of(checkpoint.spec.graph)
    else:
        _, patches = _grids_of(entry.describe(**fields).graph)
        table = next((array for name, array in checkpoint.tensors.items() if _TABLE.search(name)), None)
        grid = trained_grid(table, None, patches)
    return {"grid": grid} if grid else {}


def _grids_of(graph: Graph) -> tuple[Shape | None, Shape]:
    """The learnt one, and that of the input's patches."""
    for node in graph.nodes:
        if isinstance(node.op, ops.GridPosition):
            return node.op.grid, graph.input_type(node.name).shape[1:]
    return None, ()
