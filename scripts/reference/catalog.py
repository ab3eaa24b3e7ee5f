"""The page of the models, from the registry and the catalog of weights."""

from collections.abc import Iterator

from attrs import NOTHING

from scripts.reference.markdown import format_table, format_value
from zoo import registry
from zoo.weights import catalog

_INTRODUCTION = """\
These are the models that `zoo list` prints, by [family](../topics/models.md#the-families). A model's further names are
aliases. Its first weights are the default. Each has its licence, its
[published top-1](../topics/weights.md#accuracy-and-licences) where we list one, and
[how we checked it](../topics/weights.md#what-we-checked).
A family's fields are keywords of `zoo.build`, or given with `--set`."""


def list_blocks() -> Iterator[str]:
    yield "# Models and weights"
    yield _INTRODUCTION
    families: dict[str, list[str]] = {}
    for name in registry.names():
        families.setdefault(str(registry.find(name).module), []).append(name)
    for family, names in sorted(families.items()):
        yield f"## {family}"
        yield format_table(("Model", "Input", "Parameters", "GMACs", "Weights"), map(_format_model, names))
        fields = registry.find(names[0]).cfg_fields()
        yield f"Fields: {', '.join(_format_field(name, field.default) for name, field in fields.items())}."


def _format_model(name: str) -> tuple[str, ...]:
    entry = registry.find(name)
    spec = entry.describe()
    names = ", ".join(f"`{spelling}`" for spelling in (name, *entry.aliases))
    height, _ = spec.input_size
    weights = "; ".join(_format_release(tag, release) for tag, release in catalog.releases(name).items())
    return names, str(height), f"{spec.num_params:,}", f"{spec.macs / 1e9:.2f}", weights


def _format_release(tag: str, release: catalog.Release) -> str:
    facts = [release.license]
    if release.top1:
        facts.append(f"{release.top1}% on {release.data_set.name}")
    facts.append(release.checked)
    return f"`{tag}` ({', '.join(facts)})"


def _format_field(name: str, default: object) -> str:
    return f"`{name}`" if default is NOTHING else f"`{name}={format_value(default)}`"
