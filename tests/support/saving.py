"""Writing and reading graphs as they are, with no pass in between."""

import json

from support import arm
from tosmith import formats
from tosmith.ir import TensorSpec, tosa


def save(graph, path):
    inputs, outputs = (
        {name: TensorSpec(value.dtype.numpy, value.shape) for name, value in side.items()}
        for side in (graph.inputs, graph.outputs)
    )
    formats.save(path, graph, inputs, outputs)
    return path


def read(path):
    return formats.load(path, {}, [], [])[0]


def structure(graph):
    """Equal for graphs of the same operators, attributes, constants and origins. IDENTITY does not count."""
    numbers = {x: k for k, x in enumerate(graph.arguments)}

    def known(value):
        while value.made_by(tosa.IDENTITY):
            value = value.node.input
        return value.type, numbers[value] if value.data is None else value.data.tobytes()

    nodes = []
    for node in graph.nodes:
        if node.op is not tosa.IDENTITY:
            attrs = {**node.attrs, **{name: structure(body) for name, body in node.subgraphs.items()}}
            nodes.append((node.op, [known(x) for x in node.inputs], attrs, node.origin.layers[:1]))
            for y in node.outputs:
                numbers[y] = len(numbers)
    state = {name: variable.initial.tobytes() for name, variable in graph.variables.items()}
    return [x.type for x in graph.arguments], nodes, [known(y) for y in graph.results], state


def edit(path, change):
    """Apply `change` to a .tosa file's JSON form, through the FlatBuffers compiler and Arm's schema."""
    schema, text = arm.tool("tosa.fbs"), path.with_suffix(".json")
    arm.call(arm.tool("flatc"), "--json", "--strict-json", "-o", path.parent, schema, "--", path)
    document = json.loads(text.read_text())
    change(document, document["regions"][0]["blocks"][0])
    text.write_text(json.dumps(document))
    arm.call(arm.tool("flatc"), "--binary", "-o", path.parent, schema, text)
    return path
