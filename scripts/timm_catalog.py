"""Write weights/timm.yaml from timm's own records of its pretrained weights.

Run it with twinzoo's Python, and name one that has timm: python scripts/timm_catalog.py TIMM_PYTHON
A model whose timm weights stand in another file of the catalog is left to that file, where they can be pinned and
marked as run.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import yaml

from zoo import registry
from zoo.base import schema
from zoo.files.text import read_yaml
from zoo.graph.spec import Preprocessing
from zoo.importers import timm_config

TARGET = Path(__file__).parents[1] / "weights/timm.yaml"
OPEN_LICENCES = ("apache-2.0", "bsd-3-clause", "mit")
# timm's default is its first tag. These later or longer-trained ones are more accurate, at an input of 256 or less.
BETTER = {
    "convnext_base": "clip_laion2b_augreg_ft_in12k_in1k",
    "efficientnet_b0": "ra4_e3600_r224_in1k",
    "mobilenet_v3_large": "miil_in21k_ft_in1k",
    "resnet18d": "ra4_e3600_r224_in1k",
    "resnet50d": "ra4_e3600_r224_in1k",
    "resnext101_32x8d": "tv2_in1k",
    "seresnet50": "ra2_in1k",
    "wide_resnet101_2": "tv2_in1k",
}
ASK = """
import json, sys, timm
names = [name for name in sys.argv[1:] if timm.is_model(name)]
tags = {name: [name, *timm.list_pretrained(f"{name}.*")] for name in names}
print(json.dumps([timm.__version__, {n: [timm.get_pretrained_cfg(t).to_dict() for t in tags[n]] for n in names}]))
"""


def release(name: str, record: dict[str, Any]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, timm_config.NAME).write_text(json.dumps(record))
        config = timm_config.read(Path(folder, timm_config.NAME), name)
    assert config is not None
    usual, own = (json.loads(json.dumps(schema.unstructure(x))) for x in (Preprocessing(), config.preprocessing()))
    size = config.input_size[1:]
    return {
        "source": f"hf:{record['hf_hub_id']}",
        "license": record["license"],
        "labels": "imagenet",
        "preprocessing": {key: value for key, value in own.items() if value != usual[key]},
        "checked": "mapping",
    } | ({} if size == registry.find(name).describe().input_size else {"cfg": {"input_size": list(size)}})


def main(timm_python: str) -> None:
    others = [read_yaml(table) for table in TARGET.parent.glob("*.yaml") if table != TARGET]
    taken = {
        name
        for table in others
        for name, tags in table.items()
        if any(each["source"].startswith("hf:timm/") for each in tags.values())
    }
    version, records = json.loads(subprocess.check_output([timm_python, "-c", ASK, *registry.spellings()]))
    table = {}
    for spelling, found in records.items():
        name = registry.find(spelling).name
        usable = [each for each in found if each.get("license") in OPEN_LICENCES and each["num_classes"] == 1000]
        if name not in taken:
            best = next(each for each in usable if BETTER.get(name) in (None, each["tag"]))
            table[name] = {best["tag"]: release(name, best)}
    heading = f"# Written by scripts/timm_catalog.py from timm {version}. Do not edit it.\n"
    TARGET.write_text(heading + yaml.safe_dump(table, sort_keys=False, default_flow_style=None, width=120))


if __name__ == "__main__":
    main(*sys.argv[1:])
