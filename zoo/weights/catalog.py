"""The catalog of published weights, read from the YAML files that are installed beside the package."""

from functools import cache
from pathlib import Path
from typing import Any, Literal

import twinzoo_weights
from attrs import evolve, field, frozen

from zoo.base.schema import structure
from zoo.files.text import read_packaged_yaml
from zoo.graph.spec import ModelSpec, Preprocessing
from zoo.weights import download

FOLDER = Path(twinzoo_weights.__file__).parent
_MOVED_FROM = {"https://data.pjreddie.com/files": "https://pjreddie.com/media/files"}


@frozen
class DataSet:
    """What a release was trained on last, and where its top-1 was measured."""

    name: str
    terms: str | None = None  # those that may bind its weights, whatever their own licence
    has_labels: bool = True


# By the name of their labels file. Figures on different data sets do not compare, and are listed in this order.
DATA_SETS = {
    "imagenet": DataSet("ImageNet-1k", "non-commercial research only"),
    "cifar10": DataSet("CIFAR-10"),
    "coco": DataSet("COCO"),
    "voc": DataSet("COCO, with Pascal VOC's classes"),
    "coco_91": DataSet("COCO"),  # by its ids, with gaps
    "lvd142m": DataSet("LVD-142M", has_labels=False),
}


@frozen
class Release:
    """One set of weights. `checked` says whether we have run this file, or only its mapping on random weights."""

    source: str  # hf:owner/repo, a URL, or the name of a file beside the catalog
    license: str
    labels: str  # a key of DATA_SETS, and a file in labels/ if that data set has any
    preprocessing: Preprocessing
    checked: Literal["file", "mapping"]
    revision: str | None = None
    sha256: str | None = None  # or as much of its beginning as the publisher gives
    top1: float | None = None  # as published, in percent, at this release's input size
    top1_source: str | None = None  # the table that gives it
    cfg: dict[str, Any] = field(factory=dict)  # the fields that the weights fix

    @property
    def data_set(self) -> DataSet:
        return DATA_SETS[self.labels]

    @property
    def former_source(self) -> str | None:
        """The URL that it has moved from, which users' scripts and caches still know."""
        folder, _, name = self.source.rpartition("/")
        return f"{_MOVED_FROM[folder]}/{name}" if folder in _MOVED_FROM else None

    def fetch(self) -> Path:
        if ":" not in self.source:
            return FOLDER / self.source
        if self.former_source and (cached := download.find_cached(self.former_source, self.sha256)):
            return cached
        return download.fetch(self.source, self.revision, self.sha256)

    def annotate(self, spec: ModelSpec) -> ModelSpec:
        """The spec with this release's preprocessing and labels."""
        if self.data_set.has_labels:
            spec = labelled(spec, self.labels)
        return evolve(spec, preprocessing=self.preprocessing)


def labelled(spec: ModelSpec, labels: str) -> ModelSpec:
    """A line of a labels file is a name, or an id, a tab and a name."""
    lines = [line.split("\t") for line in (FOLDER / "labels" / f"{labels}.txt").read_text("utf-8").splitlines()]
    names = tuple(name for *_, name in lines)
    ids = tuple(label_id for label_id, *name in lines if name)
    return evolve(spec, labels=names, label_ids=ids)


@cache
def everything() -> dict[str, dict[str, Release]]:
    """Releases by model and tag. A model's first tag is its default."""
    by_model: dict[str, dict[str, Release]] = {}
    for table in sorted(FOLDER.glob("*.yaml")):
        for model, tags in structure(read_packaged_yaml(table), dict[str, dict[str, Release]], str(table)).items():
            by_model.setdefault(model, {}).update(tags)
    return by_model


def find_address(address: str) -> tuple[str, str] | None:
    """The model and the tag of the release that has this URL or hub address, if one has."""
    for model, by_tag in everything().items():
        for tag, release in by_tag.items():
            addresses = release.source, f"{release.source}@{release.revision}", release.former_source
            if ":" in release.source and address in addresses:
                return model, tag
    return None


def releases(model: str) -> dict[str, Release]:
    return everything().get(model, {})
