"""The scales of integer inputs and outputs, for formats that tell them only through their operators."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from tosmith import ops
from tosmith.ir import Graph, Node, Quantization, TensorSpec, Value, tosa
from tosmith.passes.integer.grid import array_of
from tosmith.passes.integer.weights import compact


def with_known_scales(graph: Graph, specs: Mapping[str, TensorSpec]) -> dict[str, TensorSpec]:
    """`specs` of inputs or outputs, with the one quantization that the nodes beside each agree on."""
    found: dict[Value, set[Quantization | None]] = defaultdict(set)
    for node in graph.nodes:
        if node.op is ops.dequantized:
            source = _before_moves(node.input)
            found[source].add(_quantization(node, moved=source is not node.input))
    for value in graph.outputs.values():
        if maker := _before_moves(value).made_by(ops.quantized):
            found[value] = {_quantization(maker, moved=maker.output is not value)}
    values = {**graph.inputs, **graph.outputs}
    known = {name: next(iter(found[x])) for name, x in values.items() if len(found[x]) == 1}
    return {
        name: replace(spec, quantization=spec.quantization or known.get(name)) for name, spec in specs.items()
    }


def _before_moves(value: Value) -> Value:
    while node := value.made_by(
        tosa.CLAMP, tosa.IDENTITY, tosa.MAX_POOL2D, tosa.RESHAPE, tosa.SLICE, tosa.TRANSPOSE
    ):
        value = node.input
    return value


def _quantization(node: Node, moved: bool) -> Quantization | None:
    if any(x.data is None for x in node.inputs[1:]):
        return None
    scale, zero_point = (compact(array_of(x)) for x in node.inputs[1:])
    shape = ops.broadcast_shapes(scale.shape, zero_point.shape)
    axes = [axis for axis, dim in enumerate(shape) if dim > 1]
    if len(axes) > (0 if moved else 1) or not (np.isfinite(scale) & (scale > 0)).all():
        return None
    scales, zero_points = (tuple(np.broadcast_to(x, shape).ravel().tolist()) for x in (scale, zero_point))
    return Quantization(scales, zero_points, *axes)
