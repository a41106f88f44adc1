"""Writes a listing as MLIR. The generic form is the one that every release of the TOSA dialect parses."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from tosmith.formats.listing import Block, Listing, Operator, attribute_params
from tosmith.formats.packing import pack
from tosmith.ir import Array, DType, Kind, Origin, Param, Shape, TensorType, constant, tosa

_FLOATS = {
    DType.FP32: "f32", DType.FP16: "f16", DType.BF16: "bf16",
    DType.FP8E4M3: "f8E4M3FN", DType.FP8E5M2: "f8E5M2",
}  # fmt: skip
# Larger constants are hex blobs.
_MOST_LITERALS = 16
_NEEDS_ESCAPE = re.compile(rb'[^ -~]|["\\]')


def write_mlir(listing: Listing, inputs: Iterable[str], outputs: Iterable[str]) -> bytearray:
    """`inputs` and `outputs` are the names of the interface."""
    text = bytearray()
    for line in _Printer(listing).module(inputs, outputs):
        text += line.encode("ascii")
        text += b"\n"
    return text


class _Printer:
    def __init__(self, listing: Listing) -> None:
        self.listing = listing
        self.ids: dict[str, str] = {}
        self.types: dict[str, str] = {}
        for block in (listing.main, *listing.nested.values()):
            self.types |= {name: _tensor_type(tensor.type) for name, tensor in block.tensors.items()}
            self.types |= {name: f"!tosa.shape<{len(dims)}>" for name, dims in block.shapes.items()}

    def module(self, inputs: Iterable[str], outputs: Iterable[str]) -> Iterator[str]:
        main = self.listing.main
        yield "module {"
        for tensor in main.tensors.values():
            if tensor.variable is not None and tensor.data is not None:
                properties = _properties(
                    initial_value=_dense(tensor.data, tensor.type),
                    sym_name=_quoted(tensor.variable),
                    type=_element_type(tensor.type.dtype),
                    var_shape=_indices(tensor.type.shape),
                )
                yield f'  "tosa.variable"(){properties} : () -> ()'
        properties = _properties(
            arg_attrs=_interface(inputs),
            function_type=self._signature(main.inputs, main.outputs),
            res_attrs=_interface(outputs),
            sym_name='"main"',
        )
        yield f'  "func.func"(){properties} ({{'
        yield from self._block(main, "func.return", "  ")
        yield "  }) : () -> ()"
        yield "}"

    def _block(self, block: Block, terminator: str, indent: str) -> Iterator[str]:
        arguments = ", ".join(f"{self._ids([name])}: {self.types[name]}" for name in block.inputs)
        yield f"{indent}^bb0({arguments}):"
        for operator in block.operators:
            yield from self._operator(operator, block, indent + "  ")
        yield f'{indent}  "{terminator}"({self._ids(block.outputs)}) : {self._signature(block.outputs, [])}'

    def _operator(self, operator: Operator, block: Block, indent: str) -> Iterator[str]:
        inputs, outputs = operator.inputs, operator.outputs
        regions, attrs = [], {}
        op = tosa.BY_CODE.get(operator.code) or tosa.Structural(operator.code)
        match op:
            case tosa.Structural.CONST:
                tensor = block.tensors[outputs[0]]
                attrs["values"] = _dense(np.asarray(tensor.data), tensor.type)
            case tosa.Structural.CONST_SHAPE:
                attrs["values"] = _indices(block.shapes[outputs[0]])
            case tosa.Structural.VARIABLE_READ:
                attrs["name"], inputs = _quoted(str(block.tensors[inputs[0]].variable)), ()
            case tosa.Structural.VARIABLE_WRITE:
                attrs["name"], outputs = _quoted(str(block.tensors[outputs[0]].variable)), ()
            case _:
                for param in attribute_params(tosa.BY_CODE[operator.code]):
                    value = operator.attrs[param.name]
                    if param.kind is Kind.GRAPH:
                        regions.append(self.listing.nested[value])
                    else:
                        attrs[param.name] = _attribute(param, value, block.tensors[inputs[0]].type.dtype)
        results = f"{self._ids(outputs)} = " if outputs else ""
        head = f'{indent}{results}"tosa.{op.name.lower()}"({self._ids(inputs)}){_properties(**attrs)}'
        for k, region in enumerate(regions):
            yield f"{indent}}}, {{" if k else f"{head} ({{"
            yield from self._block(region, "tosa.yield", indent)
        tail = f" : {self._signature(inputs, outputs)}{_location(operator.origin)}"
        yield f"{indent}}}){tail}" if regions else head + tail

    def _ids(self, names: Iterable[str]) -> str:
        return ", ".join(self.ids.setdefault(name, f"%{len(self.ids)}") for name in names)

    def _signature(self, inputs: Sequence[str], outputs: Sequence[str]) -> str:
        takes, gives = (", ".join(self.types[name] for name in side) for side in (inputs, outputs))
        return f"({takes}) -> {gives if len(outputs) == 1 else f'({gives})'}"


def _properties(**values: str) -> str:
    return " <{" + ", ".join(f"{name} = {value}" for name, value in values.items()) + "}>" if values else ""


def _attribute(param: Param, value: Any, dtype: DType) -> str:
    match param.kind:
        case Kind.INT:
            return f"{value} : i32"
        case Kind.INTS:
            return f"array<{'i32' if param.name == 'perms' else 'i64'}: {', '.join(map(str, value))}>"
        case Kind.BOOL:
            return "true" if value else "false"
        case Kind.DTYPE:
            return _element_type(value)
        case Kind.NUMBER:
            return f"{_literal(np.asarray(constant(value, dtype).data), dtype)} : {_element_type(dtype)}"
        case _:
            return f"#tosa.{'resize_mode' if param.name == 'mode' else param.name}<{value}>"


def _element_type(dtype: DType) -> str:
    return _FLOATS.get(dtype) or ("i1" if dtype is DType.BOOL else f"i{dtype.bits}")


def _tensor_type(type: TensorType) -> str:
    return f"tensor<{''.join(f'{dim}x' for dim in type.shape)}{_element_type(type.dtype)}>"


def _indices(dims: Shape) -> str:
    return f"dense<{list(dims) if dims else ''}> : tensor<{len(dims)}xindex>"


def _dense(array: Array, type: TensorType) -> str:
    if type.dtype is DType.BOOL:  # releases of MLIR disagree on how a blob holds these
        values = str(array.tolist()).lower()
    elif type.size <= _MOST_LITERALS:
        values = _literal(array, type.dtype)
    elif type.dtype is DType.INT4:  # a byte for each
        values = f'"0x{(array.astype(np.int8) & 15).tobytes().hex()}"'
    else:
        values = f'"0x{pack(array, type.dtype).hex()}"'
    return f"dense<{values}> : {_tensor_type(type)}"


def _literal(array: Array, dtype: DType) -> str:
    """Nine digits tell all float32 values apart. NaN and infinity can only be given by their bits."""
    if array.ndim:
        return f"[{', '.join(_literal(array[k, ...], dtype) for k in range(len(array)))}]"
    number = array.item()
    if not dtype.is_float:
        return str(number)
    return f"{number:.8e}" if math.isfinite(number) else f"0x{pack(array, dtype)[::-1].hex().upper()}"


def _quoted(text: str) -> str:
    escaped = _NEEDS_ESCAPE.sub(lambda byte: b"\\%02X" % byte[0][0], text.encode(errors="backslashreplace"))
    return f'"{escaped.decode("ascii")}"'


def _interface(names: Iterable[str]) -> str:
    return "[" + ", ".join(f"{{tosa.tensor_name = {_quoted(name)}}}" for name in names) + "]"


def _location(origin: Origin) -> str:
    names = [_quoted(layer.name) for layer in origin.layers]
    if len(names) > 1:
        return f" loc(fused[{', '.join(names)}])"
    return f" loc({names[0]})" if names else ""
