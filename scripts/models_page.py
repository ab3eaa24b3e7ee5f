"""Write the tables of docs/models.md from the registry and the catalog: make docs"""

import json
from pathlib import Path

from attrs import NOTHING

from zoo import registry
from zoo.base import schema
from zoo.weights import catalog

PAGE = Path(__file__).parents[1] / "docs/models.md"
MARK = "<!-- `make docs` writes all that follows. -->\n"


def row(name: str) -> str:
    entry, spec = registry.find(name), registry.find(name).describe()
    weights = [
        f"`{tag}` ({', '.join([each.license, *[f'{each.top1}%'] * bool(each.top1), each.checked])})"
        for tag, each in catalog.releases(name).items()
    ]
    names = ", ".join(f"`{each}`" for each in (name, *entry.aliases))
    return f"| {names} | {spec.input_size[0]} | {spec.num_params:,} | {spec.macs / 1e9:.2f} | {'; '.join(weights)} |"


def family(module: str, names: list[str]) -> list[str]:
    fields = [
        f"`{key}`" if field.default is NOTHING else f"`{key}={json.dumps(schema.unstructure(field.default))}`"
        for key, field in registry.find(names[0]).cfg_fields().items()
    ]
    header = ["| Model | Input | Parameters | GMACs | Weights |", "|---|---|---|---|---|"]
    return ["", f"### {module}", "", f"Fields: {', '.join(fields)}.", "", *header, *map(row, names)]


def page() -> str:
    families: dict[str, list[str]] = {}
    for name in registry.names():
        families.setdefault(str(registry.find(name).module), []).append(name)
    lines = [line for module in sorted(families) for line in family(module, families[module])]
    return PAGE.read_text(encoding="utf-8").partition(MARK)[0] + MARK + "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
