"""Reading the generated classes of the `tflite` package, which trust the file and lag behind LiteRT."""

import re
import struct
from functools import cache
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import numpy as np
from flatbuffers.number_types import Int32Flags

from tosmith.ir import Array

_NEWER_NAMES = {
    "TensorType": {19: "INT2", 20: "UINT4", 21: "FLOAT8_E4M3FN", 22: "FLOAT8_E5M2"},
    "BuiltinOperator": {209: "STABLEHLO_CASE"},
}
_CASE_OPTIONS = ("BuiltinOptions2", 23)  # newer too: one vector of subgraph indices
# The generated classes give an enum as a bare number, so its type is told by the option's name.
_OPTION_ENUMS = {
    "algorithm": "RngAlgorithm",
    "combiner": "CombinerType",
    "compare_type": "StablehloComparisonType",
    "comparison_direction": "StablehloComparisonDirection",
    "composite_attributes_format": "CustomOptionsFormat",
    "fused_activation_function": "ActivationFunctionType",
    "kernel_type": "LSTMKernelType",
    "mode": "MirrorPadMode",
    "padding": "Padding",
    "reduce_function": "ReduceWindowFunction",
    "type": "LSHProjectionType",
    "weights_format": "FullyConnectedOptionsWeightsFormat",
    **dict.fromkeys(("idx_out_type", "in_data_type", "out_data_type", "out_type"), "TensorType"),
    **dict.fromkeys(("key_dtype", "output_type", "quantized_bias_type", "value_dtype"), "TensorType"),
}

# Tables may share their contents, so a small file could describe endless work. Each table, number and
# character that is read is charged to an allowance that grows with the size of the file.
_ALLOWANCE_PER_BYTE = 4
_TABLE_COST = 64
# What the `flatbuffers` package raises when an offset or a count leads outside the file.
OUT_OF_BOUNDS = (struct.error, AttributeError, LookupError, OverflowError, TypeError, ValueError)


class Damaged(Exception):
    """The file contradicts itself."""


def expect(condition: object, reason: str) -> None:
    if not condition:
        raise Damaged(reason)


def schema_class(name: str) -> Any:
    return getattr(import_module(f"tflite.{name}"), name)


@cache
def enum_names(enum: str) -> dict[int, str]:
    members = vars(schema_class(enum)).items()
    return _NEWER_NAMES.get(enum, {}) | {value: name for name, value in members if name[0] != "_"}


def enum_name(enum: str, value: int) -> str:
    return enum_names(enum).get(value, f"{enum} {value}")


def raw_field(table: Any, index: int, flags: Any) -> Any:
    """A number by its position in the table, and 0 if it is absent."""
    return table._tab.GetSlot(4 + 2 * index, 0, flags)


def union(enum: str, tag: int, content: Any) -> Any:
    """The table in a union, as its own class."""
    table = schema_class(enum_names(enum)[tag])()
    table.Init(content.Bytes, content.Pos)
    return table


@cache
def _option_fields(options: type) -> tuple[dict[str, str], int]:
    """The accessor of each option, by the option's name, and how many fields the table has."""
    module = import_module(options.__module__)
    accessors = [name for name in vars(options) if hasattr(module, f"{options.__name__}Add{name}")]
    counts: list[int] = []
    module.Start(SimpleNamespace(StartObject=counts.append))
    return {re.sub("(?<!^)(?=[A-Z])", "_", name).lower(): name for name in accessors}, counts[0]


@cache
def option_names() -> frozenset[str]:
    """The options of all builtin operators together."""
    unions = (enum_names(enum) for enum in ("BuiltinOptions", "BuiltinOptions2"))
    tables = [table for union in unions for tag, table in union.items() if tag]
    return frozenset(name for table in tables for name in _option_fields(schema_class(table))[0])


class Fields:
    """Reads the vectors, strings and options of one file, in time and memory that its size bounds."""

    def __init__(self, file_size: int) -> None:
        self._allowance = _ALLOWANCE_PER_BYTE * file_size + (1 << 20)

    def charge(self, cost: int) -> None:
        self._allowance -= cost
        expect(self._allowance >= 0, "it lists more than a file of its size can hold")

    def tables(self, table: Any, field: str) -> list[Any]:
        count = getattr(table, f"{field}Length")()
        self.charge(count * _TABLE_COST)
        return [getattr(table, field)(k) for k in range(count)]

    def view(self, table: Any, field: str) -> Array:
        """A vector of numbers, not copied."""
        vector = getattr(table, f"{field}AsNumpy")()
        return vector if isinstance(vector, np.ndarray) else np.zeros(0, np.uint8)

    def numbers(self, table: Any, field: str) -> tuple[Any, ...]:
        vector = self.view(table, field)
        self.charge(vector.size)
        return tuple(vector.tolist())

    def text(self, raw: bytes | None) -> str:
        self.charge(len(raw or b""))
        return (raw or b"").decode(errors="backslashreplace")

    def options(self, enum: str, tag: int, content: Any) -> dict[str, Any]:
        """Every option by its name in the schema. Those of a newer schema get names that nothing accepts."""
        if not tag or content is None:
            return {}
        if (enum, tag) == _CASE_OPTIONS:
            place = content.Offset(4)
            branches = content.GetVectorAsNumpy(Int32Flags, place) if place else np.zeros(0, np.int32)
            self.charge(branches.size)
            return {"branch_subgraph_indices": tuple(branches.tolist())}
        if tag not in enum_names(enum):
            return {enum_name(enum, tag): None}
        table = union(enum, tag, content)
        accessors, known = _option_fields(table.__class__)
        options = {name: self._option(table, name, accessor) for name, accessor in accessors.items()}
        vtable = content.Pos - int.from_bytes(
            content.Bytes[content.Pos : content.Pos + 4], "little", signed=True
        )
        present = int.from_bytes(content.Bytes[vtable : vtable + 2], "little") // 2 - 2
        self.charge(max(present, 0))
        return options | {f"field {k}": None for k in range(known, present) if content.Offset(4 + 2 * k)}

    def _option(self, table: Any, name: str, accessor: str) -> Any:
        if hasattr(table, f"{accessor}AsNumpy"):
            return self.numbers(table, accessor)
        value = getattr(table, accessor)()
        if value is None or isinstance(value, bytes):
            return self.text(value)
        return enum_name(_OPTION_ENUMS[name], value) if name in _OPTION_ENUMS else value
