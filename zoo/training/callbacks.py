"""What a user's callback is told after each validation."""

from collections.abc import Callable, Mapping
from functools import cached_property

from zoo.backends.protocol import Backend, Model
from zoo.graph.spec import BuiltSpec
from zoo.loading.reference import Loaded


class Event:
    """The state of a run after a validation. Its files are saved by then.

    Attributes:
        step: The steps taken.
        epoch: The epochs done.
        loss: The mean training loss since the last validation.
        scores: The validation's scores by name. It is empty for a run without validation data.
        model: A native copy of the model that was validated, ready for inference. Changing it does not change the run.
    """

    def __init__(
        self,
        step: int,
        epoch: float,
        loss: float,
        scores: Mapping[str, float],
        build_model: Callable[[], Model],
        stop: Callable[[], None],
    ) -> None:
        self.step = step
        self.epoch = epoch
        self.loss = loss
        self.scores = dict(scores)
        self._build_model = build_model
        self._stop = stop

    @cached_property
    def model(self) -> Model:
        return self._build_model()

    def stop(self) -> None:
        """End the run here. It can be resumed."""
        self._stop()

    def __repr__(self) -> str:
        return f"Event(step={self.step}, epoch={self.epoch:g}, loss={self.loss:.4g}, scores={self.scores})"


Callback = Callable[[Event], object]


def build_for_inference(backend: Backend, loaded: Loaded) -> Model:
    model = backend.build(BuiltSpec(loaded.spec, backend.DATA_FORMAT), loaded.weights)
    backend.set_inference_mode(model)
    return model
