"""The contenders of `training.py`, each in a process of its own: trainees.py FUNCTION ARGUMENT...

Only ours import twinzoo, so timm may live in another environment.
"""

import itertools
import os
import sys
import time

import numpy as np
from turns import serve

MODEL, SIDE, BATCH = "resnet18", 224, 16
RATE = 1e-6  # so that the numbers stay finite


def our_step(backend_name: str, precision: str) -> None:
    """That of `zoo train`, on a batch that is in memory."""
    import zoo
    from zoo.backends import lookup as backends
    from zoo.base.arrays import in_layout
    from zoo.graph.initializers import lively_weights
    from zoo.graph.spec import BuiltSpec
    from zoo.tasks import lookup as tasks
    from zoo.training.batches import Batch, stack_targets
    from zoo.training.learner import Learner
    from zoo.training.recipe import from_flat
    from zoo.training.state import Progress, State
    from zoo.training.trained_tensors import select_tensors

    zoo.tune_cpu(onednn=True)
    backend, spec = backends.load(backend_name), zoo.describe(MODEL)
    task, weights, layout = tasks.of(spec), lively_weights(spec.graph), backend.DATA_FORMAT
    recipe = from_flat({"model": MODEL, "data": "", "optimizer": "adamw"})
    trainer = backend.Trainer(BuiltSpec(spec, layout), weights, task.loss(task.SETTINGS(), layout), (), precision, True)
    state = State(spec, Progress(recipe, data=0, examples_a_step=BATCH, skipped={}), weights)
    learner = Learner(trainer, backend.WorkerGroup(), state, select_tensors(recipe, spec.graph))
    images = np.random.default_rng(0).standard_normal((BATCH, *in_layout(layout, 3, SIDE, SIDE)), np.float32)
    batch = Batch(images, stack_targets([task.sample_targets()] * BATCH), dropout_seed=1)
    steps = itertools.count()
    serve([lambda: learner.step([batch], RATE, next(steps))])


def torch_step(precision: str, memory_format: str) -> None:
    import timm
    import torch

    layout = getattr(torch, memory_format)
    model = timm.create_model(MODEL, zero_init_last=False).to(memory_format=layout)
    optimizer = torch.optim.AdamW(model.parameters(), RATE)
    images, labels = torch.randn(BATCH, 3, SIDE, SIDE).to(memory_format=layout), torch.arange(BATCH)

    def step() -> None:
        with torch.autocast("cpu", torch.bfloat16, enabled=precision == "bfloat16"):
            loss = torch.nn.functional.cross_entropy(model(images), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    serve([step])


def timm_loop(data: str) -> None:
    """Five epochs of AdamW on one cycle up to 0.001, with timm's own transforms. It reports as `zoo train` does."""
    import timm
    import torch
    from torch.utils.data import DataLoader
    from torchvision.datasets import ImageFolder

    epochs = 5
    torch.manual_seed(0)
    model = timm.create_model(f"{MODEL}.a1_in1k", pretrained=True, num_classes=len(os.listdir(f"{data}/train")))
    config = timm.data.resolve_model_data_config(model)
    train_set = ImageFolder(f"{data}/train", timm.data.create_transform(**config, is_training=True))
    train = DataLoader(train_set, 32, shuffle=True)
    val = DataLoader(ImageFolder(f"{data}/val", timm.data.create_transform(**config)), 32)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-3, total_steps=epochs * len(train))
    for epoch in range(1, epochs + 1):
        model.train()
        for images, labels in train:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()
            schedule.step()
        model.eval()
        with torch.inference_mode():
            right = sum(int((model(images).argmax(1) == labels).sum()) for images, labels in val)
        print(f"epoch {epoch}/{epochs}: top1 {right / len(val.dataset):.2%}", file=sys.stderr, flush=True)


def our_loader(data: str, cores: str) -> None:
    """Prints the images a second of the batches of `zoo train` on so many cores, with no model to wait for."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(cores)])
    from zoo.training.batches import Batches
    from zoo.training.defaults import complete_recipe
    from zoo.training.loader import read_ahead
    from zoo.training.preparation import start

    plan = start(complete_recipe({"model": MODEL, "data": data, "batch_size": 32}), 1)
    batches = Batches(plan.train, plan.task, plan.state.progress.recipe, plan.sizes, "NHWC")
    reads = read_ahead(batches, plan, range(10**6), frozenset)

    def read_for(seconds: float) -> float:
        began, count = time.perf_counter(), 0
        while (spent := time.perf_counter() - began) < seconds:
            count += len(next(reads).batches[0].images)
        return count / spent

    read_for(1 if int(cores) < 4 else 8)  # until the processes have taken over
    print(read_for(3))
    reads.close()


def our_epochs(data: str, kept_bytes: str) -> None:
    """Prints the seconds of a run of two epochs: before the first, and of each with its validation and its files."""
    import tempfile

    import zoo
    from zoo.data import reduction

    zoo.tune_cpu(onednn=True)
    if kept_bytes:
        reduction._MOST_BYTES = int(kept_bytes)
    began = time.perf_counter()
    ends = []
    with tempfile.TemporaryDirectory() as out:
        fields = {"pretrained": True, "data": data, "epochs": 2, "validate_every": 1}
        run = zoo.train(MODEL, out=out, backend="tf", callbacks=[lambda _: ends.append(time.perf_counter())], **fields)
    first = run.history[0]["seconds"]
    print(ends[0] - began - first, first, ends[1] - ends[0])


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
