"""Write weights/timm.yaml from timm's own records of its pretrained weights.

Run it with twinzoo's Python, and name one that has timm: python scripts/timm_catalog.py TIMM_PYTHON
A model whose timm weights stand in another file of the catalog is left to that file, where they can be pinned and
marked as run.

timm's package does not hold its table of accuracies. timm_results.csv has the rows that we use, from RESULTS_SOURCE.
"""

import csv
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
RESULTS = Path(__file__).with_name("timm_results.csv")
RESULTS_SOURCE = (
    "https://github.com/huggingface/pytorch-image-models"
    "/blob/7479d451a6dfd8af27f941b8e82a7402461fae80/results/results-imagenet.csv"
)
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
# Run by timm's Python. It prints timm's version, and each model's records with the default first.
QUERY = """
import json, sys, timm
names = [name for name in sys.argv[1:] if timm.is_model(name)]
tags = {name: [name, *timm.list_pretrained(f"{name}.*")] for name in names}
print(json.dumps([timm.__version__, {n: [timm.get_pretrained_cfg(t).to_dict() for t in tags[n]] for n in names}]))
"""


def as_plain_data(preprocessing: Preprocessing) -> dict[str, Any]:
    """By way of JSON, which turns tuples into the lists that YAML can write."""
    return json.loads(json.dumps(schema.unstructure(preprocessing)))


def find_top1(source: str, size: int, preprocessing: Preprocessing) -> float | None:
    """timm lists many weights at a larger size too. Only the row with our size and preprocessing counts."""
    ours = (source, size, preprocessing.crop_fraction, preprocessing.interpolation)
    for row in csv.DictReader(RESULTS.read_text(encoding="utf-8").splitlines()):
        if (f"hf:timm/{row['model']}", int(row["img_size"]), float(row["crop_pct"]), row["interpolation"]) == ours:
            return float(row["top1"])
    return None


def make_release(name: str, record: dict[str, Any]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, timm_config.NAME).write_text(json.dumps(record))
        config = timm_config.read(Path(folder, timm_config.NAME), name)
    assert config is not None
    defaults = as_plain_data(Preprocessing())
    preprocessing = as_plain_data(config.preprocessing())
    release = {
        "source": f"hf:{record['hf_hub_id']}",
        "license": record["license"],
        "labels": "imagenet",
        "preprocessing": {key: value for key, value in preprocessing.items() if value != defaults[key]},
        "checked": "mapping",
    }
    size = config.input_size[1:]
    if top1 := find_top1(release["source"], size[0], config.preprocessing()):
        release |= {"top1": top1, "top1_source": RESULTS_SOURCE}
    else:
        print(f"{RESULTS.name} has no row for {record['hf_hub_id']} at {size[0]}.", file=sys.stderr)
    if size != registry.find(name).describe().input_size:
        release["cfg"] = {"input_size": list(size)}
    return release


def list_models_in_other_files() -> set[str]:
    """The models whose timm weights stand in another file of the catalog."""
    names = set()
    for path in TARGET.parent.glob("*.yaml"):
        if path == TARGET:
            continue
        for name, releases in read_yaml(path).items():
            if any(release["source"].startswith("hf:timm/") for release in releases.values()):
                names.add(name)
    return names


def pick_record(name: str, records: list[dict[str, Any]]) -> dict[str, Any]:
    usable = [record for record in records if record.get("license") in OPEN_LICENCES and record["num_classes"] == 1000]
    if name in BETTER:
        return next(record for record in usable if record["tag"] == BETTER[name])
    return usable[0]


def main(timm_python: str) -> None:
    listed_elsewhere = list_models_in_other_files()
    answer = subprocess.check_output([timm_python, "-c", QUERY, *registry.spellings()])
    version, records_by_spelling = json.loads(answer)
    table = {}
    for spelling, records in records_by_spelling.items():
        name = registry.find(spelling).name
        has_weights = any(record.get("hf_hub_id") for record in records)
        if has_weights and name not in listed_elsewhere:
            record = pick_record(name, records)
            table[name] = {record["tag"]: make_release(name, record)}
    heading = f"# Written by scripts/timm_catalog.py from timm {version}. Do not edit it.\n"
    TARGET.write_text(heading + yaml.safe_dump(table, sort_keys=False, default_flow_style=None, width=120))


if __name__ == "__main__":
    main(*sys.argv[1:])
