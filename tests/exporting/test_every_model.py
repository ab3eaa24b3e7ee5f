"""Every model against its eager self, in each engine and format. A crash of the process fails the run."""

import gc
import shutil

import pytest

import zoo
from tests import support
from tests.exporting.test_export import TARGETS
from tests.models.test_registry_wide import SMALL
from zoo.base.arrays import difference
from zoo.base.process import cpu_has_bfloat16
from zoo.exporting.check import TOLERANCES
from zoo.loading.reference import parse_model
from zoo.loading.resolve import load_to_run

PRECISIONS = ["float32", "bfloat16"][: 1 + cpu_has_bfloat16()]


def lighter(name):
    """Every layer is kept. A smaller input shrinks VGG's 100 million dense weights, and YOLO's work."""
    return (
        {"input_size": 64} if name.startswith("vgg") else {"input_size": (96, 160)} if name.startswith("yolo") else {}
    )


CASES = [
    pytest.param(name, SMALL[name], id=f"{name}-small") for name in ("alexnet", "yolov3_tiny", "vit_tiny_patch16_224")
]
CASES += [pytest.param(name, lighter(name), id=name, marks=pytest.mark.exhaustive) for name in zoo.list_models()]


@pytest.mark.parametrize(("name", "options"), CASES)
def test_engines_and_formats(name, options, tmp_path):
    found = load_to_run(parse_model(name), "random", options)
    batch, gaps = support.noise(found.spec), {}
    expected = support.outputs(zoo.build(name, "paddle", weights=found.weights, **options), batch)
    for precision in PRECISIONS:
        for how in ({"backend": "tf"}, {"backend": "paddle"}, {"engine": "openvino"}):
            actual = zoo.Predictor(found, precision=precision, data_format="NCHW", **how).run(batch)
            gaps[(precision, *how.values())] = max(
                map(difference, actual if found.spec.returns_list else [actual], expected)
            )
        for kind, target in TARGETS.items():
            if (kind, precision) != ("litert", "bfloat16"):
                done = zoo.export(found, tmp_path / target, kind, precision=precision, backend="paddle")
                gaps[precision, f"{kind} export"] = done.difference
        gc.collect()
    print({precision: f"{max(gap for key, gap in gaps.items() if precision in key):.1e}" for precision in PRECISIONS})
    assert not {key: gap for key, gap in gaps.items() if not gap <= TOLERANCES[key[0]]}
    shutil.rmtree(tmp_path)
