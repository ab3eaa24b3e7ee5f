"""transformers' config.json: which architecture it is, and what its head answers."""

from typing import Any

from attrs import evolve, field, frozen

from zoo.base.errors import ZooError, abridge
from zoo.base.schema import structure, within
from zoo.graph.spec import ModelSpec
from zoo.graph.task_records import Classification, MultiLabel, Regression, TaskRecord
from zoo.importers.transformers.architectures import BARE, BY_MODEL_TYPE, Architecture, Inexact, keys_of
from zoo.weights import catalog
from zoo.weights.checkpoint import Checkpoint

_MULTI_LABEL = "multi_label_classification"
_PROBLEM_TYPES = (None, "single_label_classification", _MULTI_LABEL, "regression")
_NOT_IN_EMBEDDING = ("pooler.dense.weight", "pooler.dense.bias", "embeddings.mask_token")  # of a ViTModel


@frozen
class Head:
    architectures: tuple[str, ...] = ()
    id2label: dict[str, str] | None = None
    num_labels: int = field(default=2, validator=within(0))  # where id2label is left out
    problem_type: str | None = None

    @property
    def num_classes(self) -> int:
        """0 for a model that was saved without a head."""
        if self.architectures and self.architectures[0].endswith(BARE):
            return 0
        return self.num_labels if self.id2label is None else len(self.id2label)

    def check(self, architecture: type[Architecture]) -> None:
        """Raise Inexact unless we have this head for the architecture, and its task."""
        endings = (architecture.HEAD, BARE) if architecture.OPENS_BARE else (architecture.HEAD,)
        if self.architectures and not self.architectures[0].endswith(endings):
            bare = " and its bare model" if architecture.OPENS_BARE else ""
            raise Inexact(f"it is a {self.architectures[0]!r:.80}, and we have only its {architecture.HEAD}{bare}.")
        if self.num_classes and self.problem_type not in _PROBLEM_TYPES:
            raise Inexact(f"its problem_type is {self.problem_type!r:.60}, and we have no such task.")

    def annotate(self, spec: ModelSpec) -> ModelSpec:
        if not spec.num_classes:
            return spec
        if isinstance(spec.task, Classification):
            spec = evolve(spec, task=self._pick_task(spec.num_classes))
        if not self.id2label:
            return spec
        indices = [str(index) for index in range(spec.num_classes)]
        if missing := [index for index in indices if index not in self.id2label]:
            raise ZooError(f"id2label lacks {abridge(missing)}. Number the classes from 0.")
        spec = evolve(spec, labels=tuple(self.id2label[index] for index in indices))
        return evolve(spec, label_ids=_synsets(spec))

    def _pick_task(self, num_outputs: int) -> TaskRecord:
        """As in transformers' loss, one output is a regressor's."""
        if self.problem_type == _MULTI_LABEL:
            return MultiLabel()
        return Regression() if self.problem_type == "regression" or num_outputs == 1 else Classification()


def _synsets(spec: ModelSpec) -> tuple[str, ...]:
    """ImageNet's ids, if the labels are its classes. Publishers spell a few of those in their own way."""
    if spec.num_classes != 1000:
        return ()
    imagenet = catalog.labelled(spec, "imagenet")
    alike = [ours for ours, theirs in zip(imagenet.labels, spec.labels, strict=True) if ours == theirs]
    return imagenet.label_ids if len(alike) >= 990 else ()


def is_config(data: object) -> bool:
    return isinstance(data, dict) and isinstance(data.get("model_type"), str)


def read(data: dict[str, Any], where: str) -> tuple[Architecture, Head]:
    """From the file's JSON. Raises Inexact for a model that we lack."""
    if data["model_type"] not in BY_MODEL_TYPE:
        raise Inexact(f"its model_type is {data['model_type']!r:.80}, and we have {', '.join(BY_MODEL_TYPE)}.")
    if data.get("auto_map") or data.get("quantization_config"):
        raise Inexact("it has an auto_map or a quantization_config, so its layers are not transformers' usual ones.")
    cls = BY_MODEL_TYPE[data["model_type"]]
    head = structure(keys_of(Head, data), Head, where)
    head.check(cls)
    return structure(keys_of(cls, data), cls, where), head


def without_pooler(checkpoint: Checkpoint) -> Checkpoint:
    """A ViT's embedding is its class token, which is what its classifier reads."""
    unused = [name for name in checkpoint.tensors if name.endswith(_NOT_IN_EMBEDDING)]
    tensors = {name: array for name, array in checkpoint.tensors.items() if name not in unused}
    left_out = checkpoint.left_out | dict.fromkeys(unused, "not used by a classifier")
    return evolve(checkpoint, tensors=tensors, left_out=left_out)
