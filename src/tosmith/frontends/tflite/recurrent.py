"""RNNs, LSTMs and SVDF. As in LiteRT, their state starts at zero and lasts from one run to the next.

The option `asymmetric_quantize_inputs` concerns only quantized weights. `before_product` is no option of
the file: with it, the converter for such weights rounds what they multiply.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from tosmith import ops
from tosmith.errors import require
from tosmith.frontends.common.indexing import matrix_diag
from tosmith.frontends.common.operands import floats
from tosmith.frontends.context import Context
from tosmith.frontends.tflite.effects import state_name
from tosmith.frontends.tflite.operands import activated
from tosmith.frontends.tflite.registry import converts
from tosmith.frontends.tflite.source import TfliteNode
from tosmith.ir import Value, reserve, tosa

Optionals = Sequence[Value | None]

_GATES = 4  # input, forget, cell and output, in the order of a full LSTM's operands
_ABSENT = (None,) * _GATES


def _activation(name: str) -> ops.Activation:
    return tosa.TANH if name == "TANH" else partial(activated, function=name)


def _clip(bound: float) -> float:
    return bound if bound > 0 else math.inf


class _Layer:
    """A layer's operands by position. One that holds state is read and written through this."""

    def __init__(
        self, given: Optionals, most: int, context: Context, before_product: ops.Activation | None
    ) -> None:
        require(len(given) <= most, f"it has {len(given)} inputs, and takes at most {most}")
        assert isinstance(context.node, TfliteNode)
        self.operands = [*(x and floats(x, "every input") for x in given), *[None] * (most - len(given))]
        self.before_product = before_product
        self._context, self._kept = context, context.node.state_inputs
        require(
            not (self._kept and context.scope.depth),
            "it keeps state inside a subgraph, where LiteRT resets it at times of its own choosing",
        )

    def needed(self, position: int, rank: int | None = None) -> Value:
        operand = self.operands[position]
        require(operand, f"it lacks input {position}")
        assert operand is not None
        return floats(operand, f"input {position}", rank)

    def state(self, position: int, batch: int, size: int) -> Value:
        if position in self._kept:
            dtype = self.needed(0).dtype.numpy
            reserve("its state", batch * size * dtype.itemsize)
            zeros = np.zeros((batch, size), dtype)
            return self._context.read_state(state_name(self._kept[position]), zeros)
        given, node, graph = self.needed(position), self._context.node, self._context.scope.graph
        name = node.inputs[position]
        shared = name in graph.outputs or any(name in n.reads for n in graph.nodes if n is not node)
        require(given.data is not None or not shared, f"it overwrites {name!r}, which the model also reads")
        return ops.reshape(given, (batch, size))

    def keep(self, position: int, value: Value) -> None:
        if position in self._kept:
            self._context.write_state(state_name(self._kept[position]), value)


@dataclass(frozen=True)
class _Sequences:
    """What each direction reads, as [time, batch, features]."""

    forward: Value
    backward: Value
    time_major: bool

    @staticmethod
    def of(x: Value, time_major: bool, extra: Value | None = None, weighted: bool = False) -> "_Sequences":
        """An `extra` input joins `x` if it has weights of its own, and is else the backward input."""
        forward = ops.concat([x, extra], -1) if extra and weighted else x
        backward = extra if extra and not weighted else forward
        order = (0, 1, 2) if time_major else (1, 0, 2)
        both = (ops.transpose(floats(side, rank=3), order) for side in (forward, backward))
        return _Sequences(next(both), next(both), time_major)

    def outputs(self, *directions: Value, merged: bool = False) -> list[Value]:
        results = [ops.concat(directions, -1)] if merged else directions
        return [y if self.time_major else ops.transpose(y, (1, 0, 2)) for y in results]


def _joined(weights: Value, extra: Value | None) -> Value:
    return ops.concat([weights, extra], 1) if extra else weights


def _rnn(
    layer: _Layer, x: Value, first: int, function: str, extra: Value | None = None, backwards: bool = False
) -> Value:
    """The weights, recurrent weights, bias and state are the operands from `first` on."""
    weights = _joined(layer.needed(first, rank=2), extra)
    gate = ops.Gate(weights, layer.needed(first + 1), layer.needed(first + 2))
    hidden = layer.state(first + 3, x.shape[1], weights.shape[0])
    outputs, hidden = ops.rnn(
        x, hidden, gate, _activation(function), backwards=backwards, before_product=layer.before_product
    )
    layer.keep(first + 3, hidden)
    return outputs


@converts("RNN")
def rnn(
    *operands: Value | None,
    fused_activation_function: str,
    asymmetric_quantize_inputs: bool,
    before_product: ops.Activation | None = None,
    context: Context,
) -> Value:
    layer = _Layer(operands, 5, context, before_product)
    x = ops.unsqueeze(layer.needed(0, rank=2), [0])
    return ops.squeeze(_rnn(layer, x, 1, fused_activation_function), [0])


@converts("UNIDIRECTIONAL_SEQUENCE_RNN")
def sequence_rnn(
    *operands: Value | None,
    time_major: bool,
    fused_activation_function: str,
    asymmetric_quantize_inputs: bool,
    before_product: ops.Activation | None = None,
    context: Context,
) -> list[Value]:
    layer = _Layer(operands, 5, context, before_product)
    sequences = _Sequences.of(layer.needed(0), time_major)
    return sequences.outputs(_rnn(layer, sequences.forward, 1, fused_activation_function))


@converts("BIDIRECTIONAL_SEQUENCE_RNN")
def bidirectional_rnn(
    *operands: Value | None,
    time_major: bool,
    fused_activation_function: str,
    merge_outputs: bool,
    asymmetric_quantize_inputs: bool,
    before_product: ops.Activation | None = None,
    context: Context,
) -> list[Value]:
    layer = _Layer(operands, 12, context, before_product)
    extra, forward_extra, backward_extra = layer.operands[9:]
    sequences = _Sequences.of(layer.needed(0), time_major, extra, bool(forward_extra))
    return sequences.outputs(
        _rnn(layer, sequences.forward, 1, fused_activation_function, forward_extra),
        _rnn(layer, sequences.backward, 5, fused_activation_function, backward_extra, backwards=True),
        merged=merge_outputs,
    )


def _cell(
    layer: _Layer,
    first: int,
    function: str,
    cell_clip: float,
    proj_clip: float,
    scales: Optionals = _ABSENT,
    extras: Optionals = _ABSENT,
) -> ops.LstmCell:
    """From `first` on: 4 input weights, 4 recurrent ones, 3 peepholes, 4 biases, a projection, its bias."""
    require(function != "NONE", "its activation is NONE, for which LiteRT's kernel reads stale memory")
    to_input, to_forget, to_output = layer.operands[first + 8 : first + 11]
    peepholes = (to_input, to_forget, None, to_output)

    def gate(k: int) -> ops.Gate:
        weights, recurrent = layer.needed(first + k, rank=2), layer.needed(first + _GATES + k)
        if recurrent.rank == 1:
            recurrent = matrix_diag(recurrent)
        floats(recurrent, f"input {first + _GATES + k}", rank=2)
        bias = layer.needed(first + 11 + k)
        return ops.Gate(_joined(weights, extras[k]), recurrent, bias, peepholes[k], scales[k])

    return ops.LstmCell(
        gate(0) if layer.operands[first] else None,
        gate(1),
        gate(2),
        gate(3),
        candidate_activation=_activation(function),
        cell_activation=_activation(function),
        cell_clip=_clip(cell_clip),
        projection=layer.operands[first + 15],
        projection_bias=layer.operands[first + 16],
        projection_clip=_clip(proj_clip),
        before_product=layer.before_product,
    )


def _lstm(layer: _Layer, x: Value, weights: ops.LstmCell, state: int, backwards: bool = False) -> Value:
    """The output state is operand `state`, and the cell state is the next."""
    units, size = weights.output.recurrent.shape
    hidden, cell = layer.state(state, x.shape[1], size), layer.state(state + 1, x.shape[1], units)
    outputs, hidden, cell = ops.lstm(x, hidden, cell, weights, backwards=backwards)
    layer.keep(state, hidden)
    layer.keep(state + 1, cell)
    return outputs


@converts("UNIDIRECTIONAL_SEQUENCE_LSTM")
def sequence_lstm(
    *operands: Value | None,
    fused_activation_function: str,
    cell_clip: float,
    proj_clip: float,
    time_major: bool,
    asymmetric_quantize_inputs: bool,
    before_product: ops.Activation | None = None,
    diagonal_recurrent_tensors: bool,
    context: Context,
) -> list[Value]:
    """LiteRT tells diagonal recurrent weights by their rank."""
    layer = _Layer(operands, 24, context, before_product)
    sequences = _Sequences.of(layer.needed(0), time_major)
    weights = _cell(layer, 1, fused_activation_function, cell_clip, proj_clip, layer.operands[20:])
    return sequences.outputs(_lstm(layer, sequences.forward, weights, 18))


@converts("BIDIRECTIONAL_SEQUENCE_LSTM")
def bidirectional_lstm(
    *operands: Value | None,
    fused_activation_function: str,
    cell_clip: float,
    proj_clip: float,
    merge_outputs: bool,
    time_major: bool,
    asymmetric_quantize_inputs: bool,
    before_product: ops.Activation | None = None,
    context: Context,
) -> list[Value]:
    layer = _Layer(operands, 48, context, before_product)
    extra, forward_extras, backward_extras = layer.operands[39], layer.operands[40:44], layer.operands[44:]
    sequences = _Sequences.of(layer.needed(0), time_major, extra, any(forward_extras))
    settings = (fused_activation_function, cell_clip, proj_clip)
    return sequences.outputs(
        _lstm(layer, sequences.forward, _cell(layer, 1, *settings, extras=forward_extras), 35),
        _lstm(
            layer, sequences.backward, _cell(layer, 18, *settings, extras=backward_extras), 37, backwards=True
        ),
        merged=merge_outputs,
    )


@converts("LSTM")
def lstm(
    *operands: Value | None,
    fused_activation_function: str,
    cell_clip: float,
    proj_clip: float,
    kernel_type: str,
    asymmetric_quantize_inputs: bool,
    before_product: ops.Activation | None = None,
    context: Context,
) -> list[Value]:
    if kernel_type == "BASIC":
        return _basic_lstm(_Layer(operands, 5, context, before_product))
    require(kernel_type == "FULL", f"the kernel must be FULL or BASIC, and is {kernel_type}")
    layer = _Layer(operands, 24, context, before_product)
    weights = _cell(layer, 1, fused_activation_function, cell_clip, proj_clip, layer.operands[20:])
    return [ops.squeeze(_lstm(layer, ops.unsqueeze(layer.needed(0, rank=2), [0]), weights, 18), [0])]


def _basic_lstm(layer: _Layer) -> list[Value]:
    """One matrix for all gates. LiteRT ignores the options, and also returns its two scratch tensors."""
    x, weights = layer.needed(0, rank=2), layer.needed(2, rank=2)
    batch, units = x.shape[0], weights.shape[0] // _GATES
    joined = ops.concat([x, layer.state(1, batch, units)], 1)
    sums = ops.dense(joined, weights, layer.needed(3, rank=1))
    admit, candidate, keep, output = ops.split(sums, 1, [units] * _GATES)
    cell = tosa.SIGMOID(admit) * tosa.TANH(candidate) + tosa.SIGMOID(keep) * layer.state(4, batch, units)
    hidden = tosa.SIGMOID(output) * tosa.TANH(cell)
    layer.keep(1, hidden)
    layer.keep(4, cell)
    return [hidden, cell, joined, sums]


@converts("SVDF")
def svdf(
    *operands: Value | None,
    rank: int,
    fused_activation_function: str,
    asymmetric_quantize_inputs: bool,
    before_product: ops.Activation | None = None,
    context: Context,
) -> Value:
    """Each filter weighs its own last few responses, and `rank` filters add up to one unit."""
    layer = _Layer(operands, 5, context, before_product)
    x, over_features, over_time = (layer.needed(k, rank=2) for k in range(3))
    batch, (filters, memory) = x.shape[0], over_time.shape
    require(rank > 0 and filters % rank == 0, f"{filters} filters do not make units of rank {rank}")
    past = ops.reshape(layer.state(4, batch, filters * memory), (batch, filters, memory))
    newest = ops.unsqueeze(ops.dense(before_product(x) if before_product else x, over_features), [2])
    responses = ops.concat([ops.narrow(past, 2, 1, memory - 1), newest], 2)
    layer.keep(4, ops.reshape(responses, (batch, filters * memory)))
    y = ops.reduce_sum(ops.reshape(responses * over_time, (batch, filters // rank, rank * memory)), [2])
    bias = layer.operands[3]
    return _activation(fused_activation_function)(y + bias if bias else y)
