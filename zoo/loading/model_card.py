"""The model card: a README.md with the hub's YAML front matter. It states only what the model or its source tells."""

import re
import unicodedata
import zlib
from pathlib import Path

import yaml
from attrs import frozen

from zoo import registry
from zoo.base import schema
from zoo.base.arrays import Weights
from zoo.graph.spec import ModelSpec
from zoo.loading.reference import Hub, Named, Published, Ref, published_weights
from zoo.tasks import lookup as tasks
from zoo.weights import catalog
from zoo.weights.download import HUB_PREFIX

_TEMPLATE = Path(__file__).with_name("model_card.md.jinja")
# The hub takes only the pipelines and licences on its own lists. It has no pipeline for regression on pictures.
_PIPELINES = {
    "classification": "image-classification",
    "multi_label": "image-classification",
    "embedding": "image-feature-extraction",
    "detection": "object-detection",
    "segmentation": "image-segmentation",
}
_HUB_LICENCES = ("apache-2.0", "bsd-2-clause", "bsd-3-clause", "mit")
_REPOSITORY = re.compile(rf"{HUB_PREFIX}([\w.-]+/[\w.-]+)")
_UNSHOWN = ("Cc", "Cs", "Zl", "Zp")  # Unicode's control characters, lone surrogates and line breaks
_SEAL = b"<!-- twinzoo rewrites this card with the model, unless it was edited. %08x -->\n"


@frozen
class _Provenance:
    """What is known of the weights. A file or a live model tells nothing, since it may have been trained on."""

    name: str | None = None
    repository: str | None = None  # on the hub
    release: catalog.Release | None = None
    is_adapted: bool = False  # whether the model differs from the release's, so that its top-1 does not hold


def render(spec: ModelSpec, weights: Weights, source: Ref) -> bytes:
    import jinja2

    environment = jinja2.Environment(
        undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True, keep_trailing_newline=True
    )
    environment.filters |= {"code": _format_code, "code_block": _format_code_block}
    task = tasks.name_of(spec) if tasks.has_task(spec) else None
    provenance = _find_provenance(source, spec)
    text = environment.from_string(_TEMPLATE.read_text(encoding="utf-8")).render(
        front_matter=yaml.safe_dump(_make_metadata(task, provenance), sort_keys=False),
        spec=spec,
        task=task,
        provenance=provenance,
        outputs=zip(spec.output_names, (value.shape_in("NCHW") for value in spec.graph.output_types), strict=True),
        dtypes=sorted({array.dtype.name for array in weights.values()}),
        preprocessing=schema.unstructure(spec.preprocessing),
        labels=[f"{index}: {label}" for index, label in enumerate(spec.labels)],
    )
    return _sealed(text.encode())


def is_unedited(card: bytes) -> bool:
    """Whether `render` gave this. Git may have changed its line ends."""
    card = card.replace(b"\r\n", b"\n")
    return card == _sealed(card[: -len(_SEAL % 0)])


def _sealed(text: bytes) -> bytes:
    return text + _SEAL % zlib.crc32(text)


def _find_provenance(source: Ref, spec: ModelSpec) -> _Provenance:
    if isinstance(source, Named):
        source = published_weights(source)
    if isinstance(source, Hub):
        return _Provenance(source.address, _find_repository(source.address))
    if not isinstance(source, Published):
        return _Provenance()
    release = catalog.releases(source.model)[source.tag]
    published = release.annotate(registry.find(source.model).describe(**release.cfg))
    return _Provenance(str(source), _find_repository(release.source), release, is_adapted=spec != published)


def _find_repository(address: str) -> str | None:
    found = _REPOSITORY.match(address)
    return found[1] if found else None


def _make_metadata(task: str | None, provenance: _Provenance) -> dict[str, object]:
    pipeline = _PIPELINES.get(task or "")
    licence = provenance.release.license if provenance.release else None
    metadata = {
        "library_name": "twinzoo",
        "pipeline_tag": pipeline,
        "tags": [tag for tag in ("twinzoo", "vision", pipeline, task) if tag],
        "license": licence if licence in _HUB_LICENCES else None,
        "base_model": provenance.repository,
    }
    return {key: value for key, value in metadata.items() if value}


def _format_code(text: str) -> str:
    """Markdown interprets nothing inside a code span."""
    if "`" not in text:
        return f"`{_on_one_line(text)}`"
    fence = _make_fence(text, least=1)
    return f"{fence} {_on_one_line(text)} {fence}"


def _format_code_block(lines: list[str]) -> str:
    text = "\n".join(map(_on_one_line, lines))
    fence = _make_fence(text, least=3)
    return f"{fence}text\n{text}\n{fence}"


def _make_fence(text: str, least: int) -> str:
    """More backticks than any run of them in the text, which therefore cannot close it."""
    longest = max(map(len, re.findall("`+", text)), default=0)
    return "`" * max(least, longest + 1)


def _on_one_line(text: str) -> str:
    return "".join(ascii(char)[1:-1] if unicodedata.category(char) in _UNSHOWN else char for char in text)
