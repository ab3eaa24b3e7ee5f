"""Train to a target accuracy, save, reload, convert to float16 and compare; several times over.

python examples/float16.py photos/ --backend tf --model resnet18 --pretrained --target 0.85 --repeats 3
"""

import argparse
import statistics
import tempfile
from pathlib import Path

import zoo

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("data", help="a data set with a train split, and a val or test split")
parser.add_argument("--backend")
parser.add_argument("--model", default="resnet_cifar20", help="a name or a recipe")
parser.add_argument("--pretrained", action="store_true")
parser.add_argument("--target", type=float, default=0.6, help="the validation accuracy at which training stops")
parser.add_argument("--repeats", type=int, default=3)
arguments = parser.parse_args()
zoo.tune_cpu()

losses = []
for seed in range(arguments.repeats):
    with tempfile.TemporaryDirectory() as folder:
        how = {"data": arguments.data, "backend": arguments.backend}
        run = zoo.train(
            arguments.model,
            out=folder,
            pretrained=arguments.pretrained,
            target_accuracy=arguments.target,
            seed=seed,
            **how,
        )
        half = Path(folder, "half.safetensors")
        zoo.save(zoo.load(run.best, arguments.backend), half, dtype="float16")
        exact, rough = zoo.evaluate(run.best, **how), zoo.evaluate(half, precision="float16", **how)
        losses.append(exact.top1 - rough.top1)
        print(
            f"seed {seed}, {run.steps} steps: float32 {exact.top1:.2%} in {run.best.stat().st_size:,} bytes, "
            f"float16 {rough.top1:.2%} in {half.stat().st_size:,} bytes"
        )
print(f"float16 loses {100 * statistics.fmean(losses):.2f} points on average, and {100 * max(losses):.2f} at most")
