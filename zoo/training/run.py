"""`zoo.train`."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from attrs import field, frozen

from zoo.backends import lookup as backends
from zoo.base.errors import ZooError, abridge
from zoo.base.schema import count
from zoo.files.paths import PathLike, as_path
from zoo.inference.skipping import name_examples
from zoo.loading.reference import ModelArgument
from zoo.loading.request import given
from zoo.training import preparation
from zoo.training import state as states
from zoo.training import workers as worker_processes
from zoo.training.callbacks import Callback
from zoo.training.conditioning import condition
from zoo.training.defaults import complete_recipe
from zoo.training.folder import BEST, LAST, RunFolder
from zoo.training.loop import Loop
from zoo.training.origin import Origin
from zoo.training.stopping import TERMINATED, deferred_signals
from zoo.training.user_fields import gather_fields
from zoo.training.user_objects import check_given_again, split_objects

log = logging.getLogger(__name__)


@frozen
class Run:
    """What `train` did.

    Attributes:
        best: The model file with the best validation score; without validation, the last.
        last: The model file after the last step.
        steps: The steps of the whole run.
        metric: The score that decides which is best, such as top1.
        best_score: That score of `best`; None without validation.
        history: A row for each validation, with the epoch, step, learning rate, loss, scores and seconds.
        losses: The loss of each step that this process took.
        skipped_images: The pictures that became unreadable during the run, which went on without them.
    """

    best: Path
    last: Path
    steps: int
    metric: str
    best_score: float | None
    history: tuple[dict[str, float], ...] = field(repr=False)
    losses: tuple[float, ...] = field(repr=False)
    skipped_images: tuple[str, ...] = ()


def train(
    recipe: ModelArgument | Mapping[str, Any] | None = None,
    /,
    *,
    out: PathLike,
    backend: str | None = None,
    resume: bool = False,
    overwrite: bool = False,
    workers: int = 1,
    transform: Callable[..., Any] | None = None,
    loss: Callable[[Any, Any], Any] | None = None,
    callbacks: Sequence[Callback] | None = None,
    **fields: Any,
) -> Run:
    """Train or fine-tune a model. Ctrl-C and SIGTERM save a checkpoint before they take effect.

    Args:
        recipe: A YAML file or a mapping of the recipe's fields; or just the model: a name, a file, a Paddle
            folder or a live model, which stays as it is.
        out: The run's folder, for its models, checkpoint, recipe and history.
        backend: "tf" or "paddle". The default is a live model's own, or the only one installed.
        resume: Whether to go on from the folder's checkpoint, which either backend can.
        overwrite: Whether to replace a run in the folder.
        workers: The data-parallel processes to start on this machine.
        transform: In place of our augmentation: `transform(image=...)`, for a detector with `bboxes` and `labels`
            too, to a mapping of the same. An albumentations pipeline is one.
        loss: In place of the task's: `loss(outputs, targets)`, from the backend's tensors to a scalar. A classifier's
            are logits and probabilities, both (batch, classes).
        callbacks: Each is called after each validation with an event, which has `step`, `epoch`, `loss`, `scores`,
            `model` and `stop()`.
        **fields: Fields of the recipe, such as `data`, `epochs`, `patience`, `metric` and `class_weights`, or of the
            model, such as `input_size`, `outputs` and `preprocessing`. They override the recipe's. `data` is a path,
            a sequence of (picture, target), or a mapping of splits. To resume, a run needs its sequences, transform
            and loss again.

    Returns:
        The Run.

    Raises:
        ZooError: For a bad recipe or bad data, a folder that holds a run already, or a loss that is not finite.

    Example:
        >>> run = zoo.train("resnet_cifar32", pretrained=True, data="photos", epochs=1, out="run", backend="paddle")
        >>> run.best.name, run.metric
        ('best.safetensors', 'top1')
    """
    folder = RunFolder(as_path(out, "out"))
    overrides = fields | given(transform=transform, loss=loss, callbacks=callbacks)
    objects, user_fields = split_objects(gather_fields(recipe, overrides))
    workers = count(workers, "workers")
    if workers > 1 and objects.names:
        raise ZooError(
            f"workers starts new processes, which cannot be handed your {' and '.join(objects.names)}. Leave out "
            "workers, or start your script once for each worker, as for several machines."
        )
    origin = Origin(user_fields.get("model"))
    backend = backends.choose(backend or origin.backend)
    resumes = _check_folder(folder, resume, overwrite, has_recipe=recipe is not None)
    new_recipe = None
    if not resumes:
        check_given_again(user_fields.get("objects"), objects, user_fields)
        new_recipe = complete_recipe(user_fields, origin, objects)
    group = backends.load(backend).WorkerGroup()
    if workers > 1:
        worker_processes.check_can_launch(backends.load(backend), group, workers)
    owns_folder = group.rank == 0 and worker_processes.PARENT not in os.environ
    with ExitStack() as stack:
        if group.size > 1:
            stack.enter_context(worker_processes.joined(group))
        if owns_folder:
            stack.enter_context(folder.locked())
        if new_recipe is None:
            plan = preparation.resume(_load_state(folder), user_fields, workers * group.size, objects)
        else:
            plan = preparation.start(new_recipe, workers * group.size, origin, objects)
            plan = condition(plan, backend, group, origin.is_foreign(plan.state.spec))
        loop = Loop(plan, backend, group, folder)
        if owns_folder:
            folder.begin(plan.state)
            _announce(plan, backend)
        if workers > 1:
            worker_processes.launch(group, workers, folder.path, backend)
            losses, progress = [], states.load(folder.checkpoint).progress
        else:
            backends.announce_device(backend)
            losses, progress = _run_here(loop), plan.state.progress
    return Run(
        best=folder.path / BEST,
        last=folder.path / LAST,
        steps=progress.step,
        metric=plan.goal.metric,
        best_score=progress.best,
        history=progress.history,
        losses=tuple(losses),
        skipped_images=_name_lost_pictures(plan, progress),
    )


def _name_lost_pictures(plan: preparation.Plan, progress: states.Progress) -> tuple[str, ...]:
    names = name_examples(plan.train, progress.lost_train)
    return names + name_examples(plan.val, progress.lost_val) if plan.val else names


def _check_folder(folder: RunFolder, resume: bool, overwrite: bool, has_recipe: bool) -> bool:
    """Whether there is a run to go on with. A recipe with `resume` starts one where there is none yet."""
    if resume and overwrite:
        raise ZooError("resume goes on with a run, and overwrite replaces it. Give only one.")
    if resume and folder.checkpoint.exists():
        return True
    if resume and not has_recipe:
        raise ZooError(f"{folder.path} holds no run to resume. Check the path, or give a model to start one.")
    if not overwrite and (existing := folder.existing()):
        raise ZooError(f"{existing[0]} exists. Give --resume to go on, --overwrite to start again, or another --out.")
    return False


def _load_state(folder: RunFolder) -> states.State:
    state = states.load(folder.checkpoint)
    if lost := len(state.progress.lost_train + state.progress.lost_val):
        log.info("this run skips %d unreadable images. To resume, their files must still be there.", lost)
    return state


def _run_here(loop: Loop) -> list[float]:
    with deferred_signals() as signals:
        losses = loop.run(lambda: bool(signals) or worker_processes.is_orphaned())
    if loop.interrupted:  # by another worker's signal, or the parent's end
        raise SystemExit(TERMINATED)
    return losses


def _announce(plan: preparation.Plan, backend: str) -> None:
    spec, step = plan.state.spec, plan.state.progress.step
    log.info(
        "%s on %s: %s of %s; %d images to train on and %d to validate%s",
        spec.name,
        backend,
        plan.task.NAME,
        abridge(spec.labels, 5),
        len(plan.train),
        len(plan.val or ()),
        f", from step {step}" if step else "",
    )
    if needed := plan.objects.needed_again:
        log.info("this run has your own %s. To resume it, give zoo.train the same again.", " and ".join(needed))
