"""What ONNX's own definition of an operator says of a layer."""

import functools
from typing import Any

import numpy as np
from onnx import defs

from tosmith.errors import ConversionError, require
from tosmith.frontends.malformed import shown
from tosmith.frontends.source import SourceGraph, SourceNode

OLDEST_OPSET = 7

# Hand-made models often have an integer for a float, which means the same.
_KINDS: dict[str, tuple[Any, str]] = {
    "INT": (int, "integer"),
    "FLOAT": (int | float, "number"),
    "STRING": (str, "string"),
    "TENSOR": (np.ndarray, "tensor"),
    "SPARSE_TENSOR": (np.ndarray, "tensor"),
    "GRAPH": (SourceGraph, "graph"),
}
# ONNX defines only 0 and 1 for these, and runtimes read other numbers in different ways.
_FLAGS = frozenset({
    "align_corners", "allowzero", "antialias", "ceil_mode", "exclude_outside", "exclusive", "input_forget",
    "keepdims", "largest", "new_axis", "noop_with_empty_axes", "periodic", "reverse", "training_mode",
})  # fmt: skip


def schema_of(node: SourceNode) -> defs.OpSchema | None:
    return _schema(node.op, node.version)


@functools.lru_cache(1024)
def _schema(op: str, version: int) -> defs.OpSchema | None:
    domain, _, name = op.rpartition(".")
    try:
        return defs.get_schema(name, version, domain)
    except (defs.SchemaError, TypeError):  # the second for a version outside C's int
        return None


def check_opset(node: SourceNode) -> None:
    """An older model still converts where its operators did not change on the way to opset 7."""
    if node.version < OLDEST_OPSET and defs.has(node.op, OLDEST_OPSET):
        require(
            defs.get_schema(node.op, OLDEST_OPSET).since_version <= node.version,
            f"it is of opset {node.version}, and tosmith converts {OLDEST_OPSET} and later; "
            "onnx.version_converter can upgrade the model",
        )


def check_attributes(node: SourceNode) -> None:
    """A converter could mistake a value of another kind, as it would `axes=0` for no axes."""
    schema = schema_of(node)
    defined: dict[str, Any] = schema.attributes if schema and node.attrs else {}
    for name in filter(defined.__contains__, node.attrs):
        value, kind = node.attrs[name], defined[name].type.name
        if kind.removesuffix("S") not in _KINDS:
            continue
        type, word = _KINDS[kind.removesuffix("S")]
        items = value if isinstance(value, tuple) else [value]
        if kind.endswith("S") != isinstance(value, tuple) or not all(isinstance(x, type) for x in items):
            wanted = f"a list of {word}s" if kind.endswith("S") else f"one {word}"
            raise ConversionError(f"its attribute {name!r} must be {wanted}, and is {shown(value)}")
        if name in _FLAGS:
            require(value in (0, 1), f"its attribute {name!r} must be 0 or 1, and is {value}")
