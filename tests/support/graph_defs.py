"""GraphDefs built without TensorFlow."""

from dataclasses import dataclass

import numpy as np

from tosmith.frontends.tensorflow import schema

_NAMES = {"float32": "float", "float64": "double", "float16": "half"}
_SCALAR_FIELDS = {bool: "b", int: "i", float: "f", bytes: "s"}


@dataclass(frozen=True)
class Type:
    name: str

    @property
    def code(self):
        return schema.DATA_TYPES.index(_NAMES.get(self.name, self.name))


@dataclass(frozen=True)
class Function:
    name: str


FLOAT, INT, BOOL = Type("float32"), Type("int32"), Type("bool")


def _shape(dims):
    return {"dim": [{"size": dim} for dim in dims]}


def _field(value):
    """A tuple is a shape, and a dict the fields of a tensor."""
    match value:
        case Type():
            return "type", value.code
        case Function(name):
            return "func", {"name": name}
        case tuple():
            return "shape", _shape(value)
        case dict():
            return "tensor", value
        case str():
            return "s", value.encode()
    return _SCALAR_FIELDS[type(value)], value


def _attribute(value):
    if isinstance(value, list):
        fields = [_field(item) for item in value]
        return schema.new("AttrValue", list={fields[0][0]: [item for _, item in fields]})
    return schema.new("AttrValue", **dict([_field(value)]))


def node(name, op, /, *inputs, **attrs):
    return schema.new(
        "NodeDef", name=name, op=op, input=inputs, attr={key: _attribute(x) for key, x in attrs.items()}
    )


def placeholder(name, *dims, dtype=FLOAT):
    return node(name, "Placeholder", dtype=dtype, shape=dims)


def listed(name, dims, *controls, dtype=FLOAT, **values):
    """A constant with these fields, such as `float_val`."""
    tensor = {"dtype": dtype.code, "tensor_shape": _shape(dims), **values}
    return node(name, "Const", *controls, dtype=dtype, value=tensor)


def const(name, values, *controls):
    """Python's numbers become 32 bits wide."""
    array = np.asarray(values)
    if not isinstance(values, np.ndarray):
        array = array.astype({"f": np.float32, "i": np.int32}.get(array.dtype.kind, array.dtype))
    if array.dtype == np.int32:
        return listed(name, array.shape, *controls, dtype=INT, int_val=array.ravel().tolist())
    return listed(name, array.shape, *controls, dtype=Type(array.dtype.name), tensor_content=array.tobytes())


def strings(name, *texts):
    return listed(name, [len(texts)], dtype=Type("string"), string_val=[text.encode() for text in texts])


def function(name, arguments, nodes, results, effects=()):
    """`arguments` are names with spaces between. `results` are references, such as "sum:z:0"."""
    returned = {f"result_{k}": result for k, result in enumerate(results)}
    signature = {
        "name": name,
        "input_arg": [{"name": argument} for argument in arguments.split()],
        "output_arg": [{"name": result} for result in returned],
    }
    awaited = {effect: effect for effect in effects}
    return schema.new("FunctionDef", signature=signature, node_def=nodes, ret=returned, control_ret=awaited)


def graph_def(*nodes, functions=()):
    return schema.new("GraphDef", node=nodes, library={"function": functions}, versions={"producer": 1000})


def saved_model(graph, inputs, outputs):
    """`inputs` and `outputs` are tensors by their keys in the signature."""
    sides = {"inputs": inputs, "outputs": outputs}
    signature = {side: {key: {"name": name} for key, name in names.items()} for side, names in sides.items()}
    meta = {"graph_def": graph, "signature_def": {"serving_default": signature}}
    return schema.new("SavedModel", meta_graphs=[{"meta_info_def": {"tags": ["serve"]}, **meta}])


def save(message, path):
    path.parent.mkdir(exist_ok=True)
    is_text = path.suffix.lower() == ".pbtxt"
    path.write_bytes(str(message).encode() if is_text else message.SerializeToString(deterministic=True))
    return path
