"""The public surface as facts, one a line, each of them something on which a caller can rely.

A line is a subject, a colon and the fact. The facts are small, so that a harmless addition takes none away.
"""

import attrs

from scripts.reference import public
from zoo import registry
from zoo.cli.main import cli
from zoo.training.recipe import from_flat, recipe_keys
from zoo.weights import catalog


def default_facts(subject, name, value):
    """A record goes field by field, so that it can gain one."""
    if not attrs.has(type(value)):
        yield f"{subject}: default {name} = {value!r}"
        return
    yield f"{subject}: default {name} is a {type(value).__name__}"
    for field, item in attrs.asdict(value, recurse=False).items():
        yield from default_facts(subject, f"{name}.{field}", item)


def python_facts(title, value):
    yield f"{title}: {'callable' if callable(value) else 'attribute'}"
    for position, parameter in enumerate(public.list_parameters(title, value)):
        if parameter.kind is parameter.VAR_POSITIONAL:
            yield f"{title}: any number of arguments from position {position}"
            continue
        if parameter.kind is parameter.VAR_KEYWORD:
            yield f"{title}: further keywords"
            continue
        if parameter.kind is not parameter.KEYWORD_ONLY:
            yield f"{title}: position {position} is {parameter.name}"
        if parameter.kind is not parameter.POSITIONAL_ONLY:
            yield f"{title}: keyword {parameter.name}"
        if parameter.default is parameter.empty:
            yield f"{title}: requires {parameter.name}"
        else:
            yield from default_facts(title, parameter.name, parameter.default)


def recipe_facts():
    """The defaults are a classifier's, before any preset."""
    required = {"model": "", "data": ""}
    defaults = from_flat(required).flat()
    for key in recipe_keys():
        yield f"recipe: key {key}"
        if key in defaults and key not in (*required, "version"):
            yield from default_facts("recipe", key, defaults[key])


def command_facts(title, command):
    yield f"{title}: command"
    described = [parameter.to_info_dict() for parameter in command.params]
    arguments = [parameter for parameter in described if parameter["param_type_name"] == "argument"]
    for parameter in described:
        name = parameter["opts"][0]
        if parameter in arguments:
            yield f"{title}: position {arguments.index(parameter)} is {name}"
        else:
            for flag in (*parameter["opts"], *parameter["secondary_opts"]):
                yield f"{title}: {'switch' if parameter['is_flag'] else 'flag'} {flag}"
        if parameter["multiple"] or parameter["nargs"] == -1:
            yield f"{title}: {name} repeats"
        for choice in parameter["type"].get("choices", ()):
            yield f"{title}: {name} can be {choice}"
        if parameter["required"]:
            yield f"{title}: requires {name}"
        else:
            yield from default_facts(title, name, parameter["default"])


def family_facts(family, fields):
    subject = f"family {family}"
    for name, field in fields.items():
        yield f"{subject}: field {name}"
        if field.default is attrs.NOTHING:
            yield f"{subject}: requires {name}"
        else:
            yield from default_facts(subject, name, field.default)


def model_facts(entry):
    subject = f"model {entry.name}"
    tags = list(catalog.releases(entry.name))
    yield f"{subject}: family {entry.module}"
    yield from (f"{subject}: alias {alias}" for alias in entry.aliases)
    yield from (f"{subject}: tag {tag}" for tag in tags)
    if tags:
        yield f"{subject}: default tag {tags[0]}"


def facts():
    lines = []
    for title, value in sorted((public.find_exports() | public.find_all_members()).items()):
        lines += python_facts(title, value)
    for record in public.RECORDS:
        lines += [f"record {record.__name__}: field {name}" for name in attrs.fields_dict(record)]
    lines += recipe_facts()
    for name, command in cli.commands.items():
        lines += command_facts(f"zoo {name}", command)
    entries = [registry.find(name) for name in registry.names()]
    for family, fields in {entry.module: entry.cfg_fields() for entry in entries}.items():
        lines += family_facts(family, fields)
    for entry in entries:
        lines += model_facts(entry)
    return lines


def breaks(released, today):
    """What would stop a caller of the release: a fact that is gone, or a new demand by something that it knew."""
    subjects = {line.partition(": ")[0] for line in released}
    gone = [line for line in released if line not in today and not is_demand(line)]
    demands = [line for line in today if is_demand(line) and line not in released]
    demands_on_callers = [line for line in demands if line.partition(": ")[0] in subjects]
    return [f"gone: {line}" for line in gone] + [f"new: {line}" for line in demands_on_callers]


def is_demand(line):
    return line.partition(": ")[2].startswith("requires ")
