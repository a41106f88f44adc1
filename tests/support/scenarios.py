"""Builds scenario files and the small models that they run."""

import json

import onnx
import pytest

import tosmith
from support.onnx_graphs import parse
from tosmith import scenario

FLOAT = "VK_FORMAT_R32_SFLOAT"
RGBA32F = "VK_FORMAT_R32G32B32A32_SFLOAT"


def tensor(uid, dims, format=FLOAT, **more):
    return {"tensor": {"uid": uid, "dims": dims, "format": format, "shader_access": "readwrite", **more}}


def image(uid, width, height, format=RGBA32F, **more):
    dims = [1, width, height, 1]
    return {"image": {"uid": uid, "dims": dims, "format": format, "shader_access": "readwrite", **more}}


def buffer(uid, size, **more):
    return {"buffer": {"uid": uid, "size": size, "shader_access": "readwrite", **more}}


def graph(src, uid="g", **more):
    return {"graph": {"uid": uid, "src": src, **more}}


def group(offset=0, id="shared"):
    return {"memory_group": {"id": id, "offset": offset}}


def bindings(*uids):
    return [{"set": 0, "id": k, "resource_ref": uid} for k, uid in enumerate(uids)]


def dispatch(*uids, name="dispatch_graph", graph_ref="g", **more):
    return {name: {"graph_ref": graph_ref, "bindings": bindings(*uids), **more}}


def write(folder, resources, commands=()):
    path = folder / "scenario.json"
    path.write_text(json.dumps({"resources": resources, "commands": commands}))
    return path


def run(folder, resources, commands=(), engine="reference", **options):
    return scenario.run(write(folder, resources, commands), engine=engine, **options)


def faults(folder, resources, commands=()):
    """The reasons by JSON path, of a scenario that must be refused without writing anything."""
    path = write(folder, resources, commands)
    before = set(folder.iterdir())
    with pytest.raises(tosmith.InputError) as refusal:
        scenario.run(path)
    assert set(folder.iterdir()) == before
    return dict(line.strip().split(": ", 1) for line in str(refusal.value).splitlines()[1:])


def save_doubler(path, shape=(1, 2, 3, 4)):
    """y = 2x + 1, as the format that the suffix names."""
    dims = ",".join(map(str, shape))
    model = parse(f"""doubler (float[{dims}] x) => (float[{dims}] y) <float two = {{2}}, float one = {{1}}> {{
        twice = Mul(x, two)
        y = Add(twice, one)
    }}""")
    if path.suffix == ".onnx":
        onnx.save(model, path)
    else:
        tosmith.load(model).save(path)
    return path
