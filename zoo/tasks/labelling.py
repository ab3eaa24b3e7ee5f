"""What classification and multi-label classification share: a model that gives one score for each class."""

from pathlib import Path
from typing import Any

from attrs import evolve

from zoo.base.errors import ZooError
from zoo.data.labels import numbered
from zoo.files.text import read_packaged_yaml
from zoo.graph.agreement import stepped_layers
from zoo.graph.normalizing import has_layer_norm
from zoo.graph.spec import ModelSpec
from zoo.graph.task_records import Regression
from zoo.tasks.task import Start, Task, check_one_place, ending_in_one_place, trunk_presets


class LabellingTask(Task):
    def check_model(self) -> None:
        check_one_place(self.spec, self.NAME)

    @classmethod
    def ending_in_scores(cls, spec: ModelSpec) -> ModelSpec:
        """For `claim_outputs`, of a model with one output. Raises ZooError if that is no score for each class."""
        spec = ending_in_one_place(spec, cls.NAME)
        if spec.graph.outputs[0] in stepped_layers(spec.graph):
            raise ZooError(
                f"{spec.name} ends in a choice, such as an argmax, and {cls.NAME} needs the scores before it. "
                "Cut it there with --outputs, at a layer that `zoo show` lists."
            )
        if isinstance(spec.task, Regression) and spec.labels == numbered(spec.num_classes):
            return evolve(spec, labels=())  # they name no classes
        return spec

    @classmethod
    def presets(cls) -> dict[str, dict[str, Any]]:
        return dict(read_packaged_yaml(Path(__file__).with_name("classification.yaml"))) | trunk_presets()

    @classmethod
    def usual_preset(cls, spec: ModelSpec, start: Start) -> str:
        """Models with layer norm lose what they know at the usual rate, and train badly under SGD."""
        is_delicate = has_layer_norm(spec.graph)
        if start == "from_weights":
            return "fine_tune_gently" if is_delicate else "fine_tune"
        return "from_scratch_adamw" if is_delicate else "from_scratch"

    def training_spec(self) -> ModelSpec:
        """An imported model may end in a softmax or a sigmoid, which the loss applies itself."""
        graph = self.spec.graph
        if not graph.link_function():
            return self.spec
        return evolve(self.spec, graph=graph.ending_at([graph.logits()]))
