"""Holds docs/python.md to the public names, and to their real signatures."""

import inspect
import json
import re
from functools import reduce
from importlib import import_module

import pytest
from support import manual

RECORDED = json.loads((manual.ROOT / "tests/fixtures/public_interface.json").read_text())
MODULES = re.findall("^## (.*)", manual.text_of("python.md"), re.M)
# Classes whose members are described on another page, or under another module.
DESCRIBED_IN = {
    "tosmith.sweep.Result": ("formats.md", "Sweep results"),
    "tosmith.evaluate.PictureOptions": ("python.md", "tosmith.quantize"),
}


def entries(module):
    """By name: the parameters that the page gives, if any, and its whole row."""
    return {
        name: (parameters, row)
        for row in re.findall(r"^\| `.*", manual.section("python.md", module), re.M)
        for name, parameters in re.findall(r"`([\w.]+)(\(.*?\))?`", row.split(" | ")[0])
    }


def spelled(function):
    """Without annotations, and with … for a default that has no literal."""
    found = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    bare = str(inspect.Signature([each.replace(annotation=each.empty) for each in found]))
    return re.sub(r"=(<.*>|PictureOptions\(.*?False\))", "=…", bare).replace("'", '"')


def test_the_page_has_every_public_module():
    names = [name.rpartition(".")[0] for name in RECORDED if name.startswith("tosmith.")]
    assert sorted(MODULES) == sorted({name for name in names if name.islower()})


@pytest.mark.parametrize("module", MODULES)
def test_each_public_name_has_a_row_with_its_real_signature(module):
    imported, listed = import_module(module), entries(module)
    assert {name.partition(".")[0] for name in listed} == set(imported.__all__)
    for name, (parameters, _) in listed.items():
        value = reduce(getattr, name.split("."), imported)
        if parameters or inspect.isroutine(value):
            assert name + parameters == name + spelled(value)


@pytest.mark.parametrize("module", MODULES)
def test_each_member_of_a_public_class_is_named(module):
    listed, missing = entries(module), []
    for name, (parameters, row) in listed.items():
        path = f"{module}.{name}"
        text = row + (manual.section(*DESCRIBED_IN[path]) if path in DESCRIBED_IN else "")
        named = set(re.findall(r"\w+", parameters + " ".join(re.findall("`[^`\n]+`", text))))
        members = [key.removeprefix(f"{path}.") for key in RECORDED if key.startswith(f"{path}.")]
        missing += [f"{name}.{x}" for x in members if x not in named and f"{name}.{x}" not in listed]
    assert missing == []
