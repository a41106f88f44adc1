"""Builds the integer graph, one stage at a time."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tosmith import ops
from tosmith.errors import ConversionError
from tosmith.ir import (
    Array,
    DType,
    Graph,
    Origin,
    TensorSpec,
    TensorType,
    Value,
    Variable,
    coming_from,
    placeholder,
    tosa,
)
from tosmith.passes.integer import to_integer
from tosmith.quantize.grids import Grid
from tosmith.quantize.stages import Stage
from tosmith.quantize.weights import has_weights, raised_constants, rounded_operands, rounded_weights


@dataclass(frozen=True)
class Built:
    graph: Graph
    inputs: Mapping[str, TensorSpec]
    outputs: Mapping[str, TensorSpec]
    stored: Mapping[Value, Value]  # the integer form of each float tensor that has one
    weights: Mapping[Stage, Mapping[Value, Value]]  # for each integer stage, what replaced its constants
    in_float: Mapping[Stage, str]  # and why


def build(
    graph: Graph,
    inputs: Mapping[str, TensorSpec],
    outputs: Mapping[str, TensorSpec],
    stages: Sequence[Stage],
    grids: Mapping[Value, Grid],
    means: Mapping[Value, Array],
    kept: Collection[Stage],
    float_edges: bool,
) -> Built:
    """`inputs` and `outputs` are the source's. With `float_edges` they stay as they are."""
    builder, specs_in, specs_out = _Builder(grids, means), dict(inputs), dict(outputs)
    arguments, results = {}, {}
    for name, x in graph.inputs.items():
        if x in grids and not float_edges:
            arguments[name] = builder.stored[x] = placeholder(TensorType(grids[x].dtype, x.shape))
            specs_in[name] = _quantized_spec(inputs[name], grids[x])
        else:
            dtype = DType.of(inputs[name].dtype) if x.dtype.is_float else x.dtype
            arguments[name] = placeholder(TensorType(dtype, x.shape))
            builder.plain[x] = ops.cast(arguments[name], x.dtype)
    for stage in stages:
        builder.add(stage, stage in kept)
    for name, y in graph.outputs.items():
        if y in grids and not float_edges:
            results[name], specs_out[name] = builder.integers(y), _quantized_spec(outputs[name], grids[y])
        else:
            results[name] = ops.cast(
                builder.real(y), DType.of(outputs[name].dtype) if y.dtype.is_float else y.dtype
            )
    variables = {
        name: Variable(v.initial, v.before, builder.real(v.after)) for name, v in graph.variables.items()
    }
    built = Graph(arguments, results, variables)
    return Built(built, specs_in, specs_out, builder.stored, builder.weights, builder.in_float)


def _quantized_spec(spec: TensorSpec, grid: Grid) -> TensorSpec:
    return replace(spec, dtype=grid.dtype.numpy, quantization=grid.quantization)


class _Builder:
    """A tensor is quantized or dequantized only when a reader asks for that form."""

    def __init__(self, grids: Mapping[Value, Grid], means: Mapping[Value, Array]) -> None:
        self.grids, self.means = grids, means
        self.stored: dict[Value, Value] = {}
        self.plain: dict[Value, Value] = {}
        self.weights: dict[Stage, dict[Value, Value]] = {}
        self.in_float: dict[Stage, str] = {}
        self._from_floats: set[Value] = set()

    def real(self, x: Value) -> Value:
        if x not in self.plain and x in self.stored:
            with coming_from(_origin(x)):
                self.plain[x] = self.grids[x].dequantize(self.stored[x])
        return self.plain.get(x, x)

    def integers(self, x: Value) -> Value:
        if x not in self.stored:
            with coming_from(_origin(x)):
                self.stored[x] = self.grids[x].quantize(self.plain.setdefault(x, x))
        return self.stored[x]

    def add(self, stage: Stage, is_kept: bool) -> None:
        only_moves_floats = (
            stage.keeps_grid and stage.head.op.moves_data and stage.head.input in self._from_floats
        )
        if stage.has_floats and not only_moves_floats:
            reason = "as asked" if is_kept else self._obstacle(stage) or self._add_in_integers(stage)
            if reason is None:
                return
            self.in_float[stage] = reason
        self.plain.update(
            zip(stage.outputs, stage.call({x: self.real(x) for x in stage.inputs}), strict=True)
        )
        self._from_floats.update(stage.outputs)

    def _obstacle(self, stage: Stage) -> str | None:
        if stage.head.subgraphs:
            return "loops and branches are not quantized"
        raised = raised_constants(stage, self.grids)
        operands = [raised.get(x, x) for node in stage.nodes for x in node.inputs]
        # A table holds only a function's results, whatever limits its steps compare with.
        constants = [] if stage.is_curve else [x.data for x in operands if x.data is not None]
        on_grids = all(x in self.grids for x in (*stage.inputs, *stage.outputs) if x.dtype.is_float)
        return (
            None if on_grids and all(np.isfinite(x).all() for x in constants) else "it meets NaN or infinity"
        )

    def _add_in_integers(self, stage: Stage) -> str | None:
        """Or says why not. Each stage is folded alone, so that nothing kept in float is folded with it."""
        grids, head = self.grids, stage.head
        if has_weights(stage):
            constants = rounded_weights(stage, grids[head.input], self.means[head.input])
        else:
            constants = rounded_operands(stage, grids)
        given = {
            x: placeholder(TensorType(grids[x].dtype, x.shape) if x in grids else x.type)
            for x in stage.inputs
        }
        with coming_from(head.origin):
            operands = {x: grids[x].dequantize(q) if x in grids else q for x, q in given.items()}
            if head.op is tosa.CAST and head.input.dtype.is_integer and head.input.dtype.bits <= 16:
                operands[head.output] = ops.dequantize(given[head.input], 1)  # such as pixels
        real = stage.call({**operands, **constants})
        with coming_from(stage.nodes[-1].origin):
            results = [
                grids[y].quantize(r) if y in grids else r for y, r in zip(stage.outputs, real, strict=True)
            ]
        try:
            folded = to_integer(Graph.of(given.values(), results))
        except ConversionError as error:
            return str(error)
        if any(y.dtype.is_float for node in folded.nodes for y in node.outputs):
            return "it has no integer form"
        arguments = [self.integers(x) if x in grids else self.real(x) for x in stage.inputs]
        for y, result in zip(stage.outputs, folded.call(*arguments), strict=True):
            (self.stored if y in grids else self.plain)[y] = result
        self.weights[stage] = constants
        return None


def _origin(value: Value) -> Origin:
    return value.node.origin if value.node else Origin()
