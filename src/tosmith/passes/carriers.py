"""The last step of legalizing: every tensor takes the type that carries it in TOSA."""

from typing import Any

import numpy as np

from tosmith.errors import ConversionError
from tosmith.ir import (
    Array,
    DType,
    Graph,
    Kind,
    Level,
    Node,
    TensorType,
    Value,
    Variable,
    coming_from,
    constant,
    placeholder,
    tosa,
)  # fmt: skip
from tosmith.passes.engine import with_live_witnesses
from tosmith.passes.overflow import checked_operator

# These keep their values, which must then fit.
NARROWED = {DType.INT64: DType.INT32, DType.UINT64: DType.INT32, DType.FP64: DType.FP32}
# These keep their bits.
SIGNED = {DType.UINT8: DType.INT8, DType.UINT16: DType.INT16, DType.UINT32: DType.INT32}
_CARRIERS = NARROWED | SIGNED

# Operators that look only at the order of their operands.
ORDERING = (
    tosa.ARGMAX, tosa.CLAMP, tosa.GREATER, tosa.GREATER_EQUAL, tosa.MAXIMUM, tosa.MAX_POOL2D, tosa.MINIMUM,
    tosa.REDUCE_MAX, tosa.REDUCE_MIN,
)  # fmt: skip


def carrier(dtype: DType) -> DType:
    return _CARRIERS.get(dtype, dtype)


def needs_carrier(value: Value) -> bool:
    return value.dtype in _CARRIERS or value.rank > Level.RANK


def outside_carrier(data: Array, dtype: DType) -> Array:
    """Which elements of a 64-bit array have no 32-bit form."""
    if dtype.is_float:
        return np.asarray(np.isfinite(data) & (np.abs(data) > np.finfo(np.float32).max))
    return np.asarray((data < DType.INT32.lowest) | (data > DType.INT32.highest))


def saturated(data: Array, dtype: DType) -> Array:
    """The nearest values that the carrier of a 64-bit type holds."""
    if dtype.is_float:
        return np.where(outside_carrier(data, dtype), np.copysign(np.inf, data), data)
    return np.asarray(np.clip(data, max(dtype.lowest, DType.INT32.lowest), DType.INT32.highest))


def carry(graph: Graph, checked: bool = False) -> Graph:
    """Each node must mean the same on carriers, and only reshapes and control flow may exceed rank 6."""
    return _Carrying(checked).graph(graph)


def _carrier_type(type: TensorType) -> TensorType:
    return TensorType(carrier(type.dtype), type.shape if type.rank <= Level.RANK else (type.size,))


def _unfit(data: Array, dtype: DType) -> Array:
    return data[outside_carrier(data, dtype)] if dtype in NARROWED else np.zeros(0)


def _carried_data(data: Array, dtype: DType) -> Array:
    shape = _carrier_type(TensorType(dtype, data.shape)).shape
    data = saturated(data, dtype) if dtype in NARROWED else data
    return data.astype(carrier(dtype).numpy, copy=False).reshape(shape)


def _check_fit(unfit: Array, dtype: DType) -> None:
    if unfit.size:
        raise ConversionError(f"TOSA carries {dtype} as {carrier(dtype)}, which cannot hold {unfit[0]}")


class _Carrying:
    def __init__(self, checked: bool) -> None:
        self.checked = checked
        self.new: dict[Value, Value] = {}
        # Lowerings pad and mask with a type's lowest or highest value. Saturating that is harmless as long
        # as it is only moved and then ordered, so these are the values that may hold one.
        self.extremes: dict[Value, Array] = {}

    def graph(self, graph: Graph) -> Graph:
        self.new.update((x, placeholder(_carrier_type(x.type))) for x in graph.arguments)
        for node in graph.nodes:
            try:
                self.new.update(zip(node.outputs, self._node(node), strict=True))
            except ConversionError as error:
                raise ConversionError(f"{node.origin}: {error}") from None
        names = [*graph.outputs, *graph.variables]
        for name, result in zip(names, graph.results, strict=True):
            try:
                _check_fit(self._unfit(result), result.dtype)
            except ConversionError as error:
                raise ConversionError(f"output {name!r}: {error}") from None
        witnesses = {name: w for name, w in graph.witnesses.items() if w.value not in self.extremes}
        variables = {
            name: Variable(_carried_data(v.initial, v.before.dtype), v.before, v.after)
            for name, v in graph.variables.items()
        }
        return with_live_witnesses(Graph(graph.inputs, graph.outputs, variables, witnesses), self._value)

    def _value(self, x: Value) -> Value:
        if x not in self.new and x.data is not None and needs_carrier(x):
            self.new[x] = constant(_carried_data(x.data, x.dtype))
        return self.new.get(x, x)

    def _unfit(self, x: Value) -> Array:
        return self.extremes.get(x, np.zeros(0)) if x.data is None else _unfit(x.data, x.dtype)

    def _node(self, node: Node) -> tuple[Value, ...]:
        for x in node.inputs:
            self._admit(node, self._unfit(x), x.dtype)
        inputs = [self._value(x) for x in node.inputs]
        result = _carrier_type(node.output.type)
        if node.op is tosa.RESHAPE:
            return node.remake(*inputs, shape=result.shape)
        if self.checked and (op := checked_operator(node)) is not node.op:
            with coming_from(node.origin):
                return op.node(inputs, self._attrs(node)).outputs
        if node.op is tosa.CAST and inputs[0].type == result:
            return (inputs[0],)
        return node.remake(*inputs, **self._attrs(node))

    def _attrs(self, node: Node) -> dict[str, Any]:
        attrs: dict[str, Any] = {}
        for param in node.op.params:
            value = node.attrs[param.name]
            if param.kind is Kind.GRAPH:
                attrs[param.name] = carry(value, self.checked)
            elif param.kind in (Kind.DTYPE, Kind.RESULT_DTYPE):
                attrs[param.name] = carrier(value)
            elif param.kind in (Kind.SCALAR, Kind.NUMBER) and (dtype := param.dtype(node)) in _CARRIERS:
                number = np.array(value, dtype.numpy)
                if node.op is not tosa.CLAMP:  # a bound beyond float32 is as good as infinite
                    self._admit(node, _unfit(number, dtype), dtype)
                attrs[param.name] = _carried_data(number, dtype)
        return attrs

    def _admit(self, node: Node, unfit: Array, dtype: DType) -> None:
        if not unfit.size:
            return
        _check_fit(unfit[(unfit != dtype.lowest) & (unfit != dtype.highest)], dtype)
        if node.op.moves_data or node.op is tosa.SELECT:
            self.extremes[node.output] = unfit[:1]
        elif node.op not in (*ORDERING, tosa.EQUAL):
            _check_fit(unfit, dtype)
