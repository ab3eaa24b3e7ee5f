"""`zoo.train`."""

import logging
import os
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from attrs import field, frozen

from zoo.backends import lookup as backends
from zoo.base.errors import ZooError, abridge
from zoo.base.schema import count
from zoo.files.paths import PathLike, as_path
from zoo.training import preparation
from zoo.training import recipe as recipes
from zoo.training import state as states
from zoo.training import workers as local
from zoo.training.folder import BEST, LAST, RunFolder
from zoo.training.loop import Loop, precision_for
from zoo.training.stopping import TERMINATED, deferred_signals

log = logging.getLogger(__name__)


@frozen
class Run:
    """`best_score` is the best validation `metric`, such as top1. `history` has a row for each validation.

    `losses` has the loss of each step that this process took.
    """

    best: Path
    last: Path
    steps: int
    metric: str
    best_score: float | None
    history: tuple[dict[str, float], ...] = field(repr=False)
    losses: tuple[float, ...] = field(repr=False)


def train(
    recipe: PathLike | Mapping[str, Any] | None = None,
    /,
    *,
    out: PathLike,
    backend: str | None = None,
    resume: bool = False,
    overwrite: bool = False,
    workers: int = 1,
    **fields: Any,
) -> Run:
    """Train a model in the folder `out`. `recipe` is a YAML file, a mapping, or a model's name or saved file.

    `fields` override those of the recipe or of the model's cfg. Raises ZooError for a bad recipe or data, for a folder
    that holds a run already, and for a loss that is not finite. Ctrl-C and SIGTERM save a checkpoint first.
    """
    folder, stated = RunFolder(as_path(out, "out")), recipes.stated(recipe, fields)
    workers, name = count(workers, "workers"), backends.choose(backend)
    if resume and overwrite:
        raise ZooError("resume goes on with a run, and overwrite replaces it. Give only one.")
    resuming = resume and folder.checkpoint.exists()
    if resume and not resuming and recipe is None:
        raise ZooError(f"{folder.path} holds no run to resume. Check the path, or give a model to start one.")
    if not resuming and not overwrite and (existing := folder.existing()):
        raise ZooError(f"{existing[0]} exists. Give --resume to go on, --overwrite to start again, or another --out.")
    fresh = None if resuming else recipes.complete(stated)
    framework = backends.load(name)
    worker_group = framework.WorkerGroup()
    if worker_group.size > 1 and workers > 1:
        raise ZooError("the environment describes a cluster already. Leave out workers.")
    if worker_group.size > 1:
        worker_group.join()
    leads = worker_group.rank == 0 and local.PARENT not in os.environ
    with folder.locked() if leads else nullcontext():
        if fresh is None:
            plan = preparation.resume(states.load(folder.checkpoint), stated, workers * worker_group.size)
        else:
            plan = preparation.start(fresh, workers * worker_group.size)
        precision_for(framework, plan.state.progress.recipe.precision)
        if leads:
            folder.begin(plan.state)
            _announce(plan, name)
        losses, progress = [], plan.state.progress
        if workers > 1:
            local.launch(worker_group, workers, folder.path, name)
            progress = states.load(folder.checkpoint).progress
        else:
            loop = Loop(plan, framework, name, worker_group, folder)
            with deferred_signals() as signals:
                losses = loop.run(lambda: bool(signals) or local.orphaned())
            if loop.interrupted:
                raise SystemExit(TERMINATED)
    metric = progress.recipe.task_module.METRIC
    return Run(
        folder.path / BEST, folder.path / LAST, progress.step, metric, progress.best, progress.history, tuple(losses)
    )


def _announce(plan: preparation.Plan, backend: str) -> None:
    spec, step = plan.state.spec, plan.state.progress.step
    task = f"{plan.state.progress.recipe.task} of {abridge(spec.labels, 5)}"
    sizes = f"{task}; {len(plan.train)} images to train on and {len(plan.val or ())} to validate"
    log.info("%s on %s: %s%s", spec.name, backend, sizes, f", from step {step}" if step else "")
