"""What the loss that a Keras model was compiled with says of its output. It is read as data, and never looked up."""

import re
from typing import Any

from zoo.graph.evidence import LossKind, StoredLoss
from zoo.importers.keras.config import LayerJson, plain
from zoo.weights.formats.keras import COMPILE_CONFIG, snake_case

# Words of a loss's name, so that a user's `weighted_mse` is known too. The first that fits decides.
_WORDS: dict[LossKind, str] = {
    "classes": "categorical|kl_divergence|kld|kullback_leibler",
    "binary": "binary_(focal_)?cross_?entropy|bce|sigmoid_focal",
    "margin": "hinge",
    "numbers": "squared?_(logarithmic_)?error|absolute_(percentage_)?error|r?msl?e|map?e|huber|log_?cosh|poisson",
}


def stored_loss(model: LayerJson) -> StoredLoss | None:
    """That of a model with one output. None if it was not compiled, or with a loss whose name tells nothing."""
    settings = model.get(COMPILE_CONFIG)
    loss = _unwrap(settings.get("loss")) if isinstance(settings, dict) else None
    options: dict[str, Any] = {}
    if isinstance(loss, dict):
        config = loss.get("config")  # an object's options, or a function's name
        loss, options = (loss.get("class_name"), config) if isinstance(config, dict) else (config, {})
    if not isinstance(loss, str):
        return None
    for kind, words in _WORDS.items():
        if re.search(rf"(?<![a-z])({words})(?![a-z])", snake_case(loss)):
            return StoredLoss(f"{loss:.60}", kind, from_logits=options.get("from_logits") is True)
    return None


def _unwrap(loss: Any) -> Any:
    """A loss may be given for each output, in a list or under the output's name."""
    loss = plain(loss)
    if isinstance(loss, dict) and "class_name" not in loss:
        loss = list(loss.values())
    if isinstance(loss, list):
        return _unwrap(loss[0]) if len(loss) == 1 else None
    return loss
