"""Variables of other types than the three that TOSA can keep between runs."""

import functools
from dataclasses import replace

import numpy as np

from tosmith import ops
from tosmith.errors import require
from tosmith.ir import (
    DType,
    Graph,
    Layer,
    Origin,
    TensorType,
    Value,
    Variable,
    coming_from,
    constant,
    placeholder,
    tosa,
)
from tosmith.ir.verifier import VARIABLE_TYPES
from tosmith.passes.carriers import NARROWED, carrier, outside_carrier
from tosmith.passes.casts import convert
from tosmith.passes.engine import with_live_witnesses


def with_storable_variables(graph: Graph) -> Graph:
    """Floats are kept as float32, and bools and integers as their bytes along a new first axis."""
    unfit = {name: v for name, v in graph.variables.items() if carrier(v.before.dtype) not in VARIABLE_TYPES}
    if not unfit:
        return graph
    stores: dict[str, Variable] = {}
    new: dict[Value, Value] = {}
    for name, variable in unfit.items():
        dtype = variable.before.dtype
        fits = dtype not in NARROWED or not outside_carrier(variable.initial, dtype).any()
        require(fits, f"variable {name!r} starts with a value that {carrier(dtype)} cannot hold")
        with coming_from(Origin((Layer(name, "variable"),))):
            initial = _stored(constant(variable.initial, dtype))
            assert initial.data is not None
            before = placeholder(initial.type)
            stores[name] = Variable(initial.data, before, _stored(variable.after))
            new[variable.before] = _loaded(before, variable.before.type)
    graph = replace(graph, variables={**graph.variables, **stores})
    for node in graph.nodes:
        new.update(zip(node.outputs, node.remake(*(new.get(x, x) for x in node.inputs)), strict=True))
    return with_live_witnesses(graph, lambda x: new.get(x, x))


def _byte_shifts(dtype: DType) -> Value:
    return constant(np.arange(0, carrier(dtype).bits, 8)[:, None], DType.INT32)


def _stored(x: Value) -> Value:
    if x.dtype.is_float:
        return convert(x, DType.FP32)
    row = ops.reshape(convert(x, DType.INT32), (1, -1))
    rows = [tosa.LOGICAL_RIGHT_SHIFT(row, shift) for shift in _rows(_byte_shifts(x.dtype))]
    return convert(ops.concat(rows, 0), DType.INT8)


def _loaded(stored: Value, type: TensorType) -> Value:
    if type.dtype.is_float:
        return convert(stored, type.dtype)
    unsigned = convert(convert(stored, DType.UINT8), DType.INT32)
    rows = _rows(tosa.LOGICAL_LEFT_SHIFT(unsigned, _byte_shifts(type.dtype)))
    return ops.reshape(convert(functools.reduce(tosa.BITWISE_OR, rows), type.dtype), type.shape)


def _rows(x: Value) -> list[Value]:
    return ops.split(x, 0, [1] * x.shape[0])
