"""Write the tables of docs/models.md from the registry and the catalog: make docs"""

import json
from pathlib import Path

from attrs import NOTHING

from zoo import registry
from zoo.base import schema
from zoo.weights import catalog

PAGE = Path(__file__).parents[1] / "docs/models.md"
MARK = "<!-- `make docs` writes all that follows. -->\n"


def format_release(tag: str, release: catalog.Release) -> str:
    facts = [release.license]
    if release.top1:
        facts.append(f"{release.top1}% on {release.data_set.name}")
    facts.append(release.checked)
    return f"`{tag}` ({', '.join(facts)})"


def format_row(name: str) -> str:
    entry = registry.find(name)
    spec = entry.describe()
    names = ", ".join(f"`{spelling}`" for spelling in (name, *entry.aliases))
    height, _ = spec.input_size
    weights = "; ".join(format_release(tag, release) for tag, release in catalog.releases(name).items())
    return f"| {names} | {height} | {spec.num_params:,} | {spec.macs / 1e9:.2f} | {weights} |"


def format_field(name: str, default: object) -> str:
    if default is NOTHING:
        return f"`{name}`"
    return f"`{name}={json.dumps(schema.unstructure(default))}`"


def format_family(module: str, names: list[str]) -> list[str]:
    cfg_fields = registry.find(names[0]).cfg_fields()
    fields = ", ".join(format_field(name, field.default) for name, field in cfg_fields.items())
    header = ["| Model | Input | Parameters | GMACs | Weights |", "|---|---|---|---|---|"]
    return ["", f"### {module}", "", f"Fields: {fields}.", "", *header, *map(format_row, names)]


def page() -> str:
    families: dict[str, list[str]] = {}
    for name in registry.names():
        families.setdefault(str(registry.find(name).module), []).append(name)
    lines = [line for module in sorted(families) for line in format_family(module, families[module])]
    introduction, _, _ = PAGE.read_text(encoding="utf-8").partition(MARK)
    return introduction + MARK + "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
