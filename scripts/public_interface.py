"""Records the public names, arguments and flags in tests/fixtures, unless one that is there would break."""

import dataclasses
import enum
import inspect
import json
import re
import sys
from importlib import import_module
from pathlib import Path

import typer.main

from tosmith.cli import application

RECORD = Path(__file__).parents[1] / "tests" / "fixtures" / "public_interface.json"
PACKAGES = "custom quantize verify scenario targets repair author zoo bench evaluate deploy sweep"
MODULES = ["tosmith", *(f"tosmith.{name}" for name in PACKAGES.split())]


def parameters(function):
    """As `name`, `name=default`, or with a `*` before one that is only a keyword."""
    try:
        found = inspect.signature(function).parameters.values()
    except ValueError:
        return []
    marks = {"KEYWORD_ONLY": "*", "VAR_POSITIONAL": "*...", "VAR_KEYWORD": "*...."}
    return [
        marks.get(each.kind.name, "")
        + each.name
        + ("" if each.default is each.empty else "=" + re.sub(r"<.*>|\(.+\)", "…", repr(each.default)))
        for each in found
        if each.name != "self"
    ]


def members(name, value):
    # An enumeration's signature is Python's own, and changes with its releases.
    yield name, parameters(value) if callable(value) and not isinstance(value, enum.EnumType) else []
    if inspect.isclass(value):
        ours = [each for each in value.__mro__ if each.__module__.startswith("tosmith")]
        fields = [each.name for each in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else []
        for member in {*fields, *(key for each in ours for key in vars(each))}:
            if not member.startswith("_"):
                found = getattr(value, member, None)
                yield (
                    f"{name}.{member}",
                    parameters(found) if inspect.isroutine(found) and callable(found) else [],
                )


def commands(name, command):
    def spelled(each, flag):
        default = getattr(each.default, "value", each.default)
        return ("*" + flag if flag.startswith("-") else "ARGUMENT") + ("" if each.required else f"={default}")

    yield (
        name,
        [spelled(each, flag) for each in command.params for flag in (*each.opts, *each.secondary_opts)],
    )
    for word, each in getattr(command, "commands", {}).items():
        yield from commands(f"{name} {word}", each)


def interface():
    entries = dict(commands("tosmith", typer.main.get_command(application())))
    entries["tosmith --"] = entries.pop("tosmith")
    for module in map(import_module, MODULES):
        for name in module.__all__:
            entries.update(members(f"{module.__name__}.{name}", getattr(module, name)))
    return dict(sorted(entries.items()))


def breaks(released, now):
    def still_works(old, new):
        old_order, new_order = ([each for each in side if each[0] != "*"] for side in (old, new))
        optional = all("=" in each or each.startswith("*...") for each in new if each not in old)
        return set(old) <= set(new) and new_order[: len(old_order)] == old_order and optional

    return [
        f"{name}: {old} is now {now.get(name, 'gone')}"
        for name, old in released.items()
        if name not in now or not still_works(old, now[name])
    ]


if __name__ == "__main__":
    now = interface()
    if broken := breaks(json.loads(RECORD.read_text()) if RECORD.exists() else {}, now):
        sys.exit("\n".join(broken))
    lines = (f"{json.dumps(name)}: {json.dumps(entry)}" for name, entry in now.items())
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")
