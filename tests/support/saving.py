"""Writing and reading graphs as they are, with no pass in between."""

import json

from support import arm
from tosmith import formats
from tosmith.ir import TensorSpec


def save(graph, path):
    inputs, outputs = (
        {name: TensorSpec(value.dtype.numpy, value.shape) for name, value in side.items()}
        for side in (graph.inputs, graph.outputs)
    )
    formats.save(path, graph, inputs, outputs)
    return path


def read(path):
    return formats.load(path, {}, [], [])[0]


def edit(path, change):
    """Apply `change` to a .tosa file's JSON form, through the FlatBuffers compiler and Arm's schema."""
    schema, text = arm.tool("tosa.fbs"), path.with_suffix(".json")
    arm.call(arm.tool("flatc"), "--json", "--strict-json", "-o", path.parent, schema, "--", path)
    document = json.loads(text.read_text())
    change(document, document["regions"][0]["blocks"][0])
    text.write_text(json.dumps(document))
    arm.call(arm.tool("flatc"), "--binary", "-o", path.parent, schema, text)
    return path
