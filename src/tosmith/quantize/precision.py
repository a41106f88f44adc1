"""Makes every float of a graph float32, the one type that calibration and quantization work in."""

from dataclasses import replace

import numpy as np

from tosmith import ops
from tosmith.ir import DType, Graph, Node, TensorType, Value, Variable, coming_from, placeholder, tosa


def in_float32(graph: Graph) -> Graph:
    """Loops and branches keep their types inside."""
    if not any(_is_other_float(x.dtype) for x in (*graph.arguments, *graph.uses)):
        return graph
    values = {x: placeholder(TensorType(_float32(x.dtype), x.shape)) for x in graph.arguments}

    def new(x: Value) -> Value:
        return ops.cast(values.get(x, x), _float32(x.dtype))

    for node in graph.nodes:
        with coming_from(node.origin):
            results = _remade(node, [new(x) for x in node.inputs])
            values.update(
                (y, ops.cast(result, _float32(y.dtype)))
                for y, result in zip(node.outputs, results, strict=True)
            )
    result = graph.substitute(new)
    variables = {
        name: Variable(np.asarray(v.initial, v.before.dtype.numpy), v.before, v.after)
        for name, v in result.variables.items()
    }
    return replace(result, variables=variables)


def _remade(node: Node, inputs: list[Value]) -> tuple[Value, ...]:
    if node.subgraphs:
        return node.remake(*(ops.cast(x, old.dtype) for x, old in zip(inputs, node.inputs, strict=True)))
    if node.op is tosa.CAST:
        return (ops.cast(inputs[0], _float32(node.output.dtype)),)
    return node.remake(*inputs, **{key: _float32(x) for key, x in node.attrs.items() if isinstance(x, DType)})


def _is_other_float(dtype: DType) -> bool:
    return dtype.is_float and dtype is not DType.FP32


def _float32(dtype: DType) -> DType:
    return DType.FP32 if dtype.is_float else dtype
