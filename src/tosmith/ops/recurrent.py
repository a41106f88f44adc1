"""RNN, GRU and LSTM over [time, batch, features]. The input is projected once for all time steps."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from tosmith.errors import require
from tosmith.ir import Shape, Value, tosa
from tosmith.ops.elementwise import clamp, less, where
from tosmith.ops.indexing import checked_lengths, positions
from tosmith.ops.linalg import matmul
from tosmith.ops.normalization import normalize
from tosmith.ops.scanning import scan
from tosmith.ops.shaping import concat, full, reshape, reverse, split, transpose

__all__ = ["Activation", "Gate", "LstmCell", "gru", "lstm", "rnn"]

Activation: TypeAlias = Callable[[Value], Value]

_NORM_EPSILON = 1e-8


@dataclass(frozen=True)
class Gate:
    weights: Value  # [units, features]
    recurrent: Value  # [units, size of the hidden state]
    bias: Value | None = None  # [units], as are the rest
    peephole: Value | None = None  # an LSTM's weights on its cell
    norm_scale: Value | None = None  # an LSTM then normalizes the gate, scales it, and adds the bias last


@dataclass(frozen=True)
class LstmCell:
    """Either `input` or `forget` may be None, and is then one minus the other."""

    input: Gate | None
    forget: Gate | None
    candidate: Gate
    output: Gate
    gate_activation: Activation = tosa.SIGMOID
    candidate_activation: Activation = tosa.TANH
    cell_activation: Activation = tosa.TANH
    cell_clip: float = math.inf
    projection: Value | None = None  # [size of the hidden state, units]
    projection_bias: Value | None = None
    projection_clip: float = math.inf
    before_product: Activation | None = None  # applied to what each matrix multiplies


def _projected(x: Value, gates: Sequence[Gate], hidden: Value) -> Value:
    """The input's share of every gate, side by side, with the biases that come before any normalization."""
    require(x.rank == 3, f"the input must be [time, batch, features], and is {x.type}")
    require(hidden.shape[:-1] == x.shape[1:2], f"the state {hidden.type} does not fit the input {x.type}")
    units = gates[0].weights.shape[0]
    for gate in gates:
        shapes: list[tuple[Value, Shape]] = [(gate.weights, (units, x.shape[2]))]
        shapes += [(gate.recurrent, (units, hidden.shape[1]))]
        shapes += [(vector, (units,)) for vector in (gate.bias, gate.peephole, gate.norm_scale) if vector]
        for value, shape in shapes:
            require(value.shape == shape, f"a gate's weights must be {list(shape)}, and are {value.type}")
    product = matmul(x, _side_by_side([gate.weights for gate in gates]))
    biases = [None if gate.norm_scale else gate.bias for gate in gates]
    if not any(biases):
        return product
    return product + concat([bias or full([units], 0, x.dtype) for bias in biases], 0)


def _side_by_side(weights: Sequence[Value]) -> Value:
    return transpose(concat(weights, 0), (1, 0))


def _equal_parts(x: Value, count: int) -> list[Value]:
    return split(x, 1, [x.shape[1] // count] * count)


def _over_time(
    step: Callable[[Value, list[Value]], list[Value]],
    projected: Value,
    state: list[Value],
    backwards: bool,
    lengths: Value | None,
) -> list[Value]:
    """The first of `state` at every time, then the last `state`."""
    time, batch = projected.shape[:2]
    sequences = [projected]
    if lengths is not None:
        require(lengths.shape == (batch,), f"there are {batch} sequences, and the lengths are {lengths.type}")
        lengths = checked_lengths(lengths, time)
        times = reshape(positions(time), (time, 1, 1))
        running = less(times, reshape(lengths, (batch, 1)))
        if running.data is None or not running.data.all():
            sequences.append(running)

    def masked(_: Value, before: list[Value], rows: list[Value]) -> tuple[list[Value], list[Value]]:
        after = step(rows[0], before)
        if len(rows) == 1:
            return after, after[:1]
        kept = [where(rows[1], new, old) for new, old in zip(after, before, strict=True)]
        return kept, [where(rows[1], after[0], 0)]

    state, (outputs,) = scan(masked, state, [reverse(x, 0) if backwards else x for x in sequences], time)
    return [reverse(outputs, 0) if backwards else outputs, *state]


def rnn(
    x: Value,
    hidden: Value,
    gate: Gate,
    activation: Activation = tosa.TANH,
    *,
    backwards: bool = False,
    lengths: Value | None = None,
    before_product: Activation | None = None,
) -> list[Value]:
    """The hidden state at every time, and the last one. `before_product` is as in `LstmCell`.

    Past its entry in `lengths`, a sequence keeps its state and its outputs are 0.
    """
    prepared = before_product or (lambda operand: operand)
    projected, recurrent = _projected(prepared(x), [gate], hidden), _side_by_side([gate.recurrent])

    def step(row: Value, state: list[Value]) -> list[Value]:
        return [activation(row + matmul(prepared(state[0]), recurrent))]

    return _over_time(step, projected, [hidden], backwards, lengths)


def gru(
    x: Value,
    hidden: Value,
    update: Gate,
    reset: Gate,
    candidate: Gate,
    gate_activation: Activation = tosa.SIGMOID,
    candidate_activation: Activation = tosa.TANH,
    *,
    reset_last: bool = False,
    reset_bias: Value | None = None,
    backwards: bool = False,
    lengths: Value | None = None,
) -> list[Value]:
    """As `rnn`. With `reset_last`, the reset gate scales the recurrent product plus `reset_bias`."""
    projected, units = _projected(x, [update, reset, candidate], hidden), hidden.shape[1]
    together = [update, reset, candidate] if reset_last else [update, reset]
    recurrent = _side_by_side([gate.recurrent for gate in together])
    after_reset = _side_by_side([candidate.recurrent])

    def step(row: Value, state: list[Value]) -> list[Value]:
        (hidden,) = state
        gates, proposal = split(row, 1, [2 * units, units])
        fed_back = matmul(hidden, recurrent)
        shared, own = split(fed_back, 1, [2 * units, fed_back.shape[1] - 2 * units])
        keep, admit = _equal_parts(gate_activation(gates + shared), 2)
        if reset_last:
            proposal += admit * (own + reset_bias if reset_bias else own)
        else:
            proposal += matmul(admit * hidden, after_reset)
        return [(1 - keep) * candidate_activation(proposal) + keep * hidden]

    return _over_time(step, projected, [hidden], backwards, lengths)


def lstm(
    x: Value,
    hidden: Value,
    cell: Value,
    weights: LstmCell,
    *,
    backwards: bool = False,
    lengths: Value | None = None,
) -> list[Value]:
    """As `rnn`, with the last cell state as a third result. A single step is a sequence of one."""
    require(weights.input or weights.forget, "it has neither an input gate nor a forget gate")
    coupled = [gate for gate in (weights.input, weights.forget) if gate]
    gates = [*coupled, weights.candidate, weights.output]
    prepared = weights.before_product or (lambda operand: operand)
    projected = _projected(prepared(x), gates, hidden)
    recurrent = _side_by_side([gate.recurrent for gate in gates])
    wanted = (x.shape[1], weights.output.weights.shape[0])
    require(cell.shape == wanted, f"the cell state must be {list(wanted)}, and is {cell.type}")
    projection = weights.projection and _side_by_side([weights.projection])

    def step(row: Value, state: list[Value]) -> list[Value]:
        hidden, cell = state
        *sums, candidate, output = _equal_parts(row + matmul(prepared(hidden), recurrent), len(gates))
        opened = [weights.gate_activation(_finish(*pair, cell)) for pair in zip(coupled, sums, strict=True)]
        admit = opened[0] if weights.input else 1 - opened[0]
        keep = opened[-1] if weights.forget else 1 - opened[0]
        candidate = weights.candidate_activation(_finish(weights.candidate, candidate, cell))
        cell = clamp(keep * cell + admit * candidate, -weights.cell_clip, weights.cell_clip)
        output = weights.gate_activation(_finish(weights.output, output, cell))
        hidden = output * weights.cell_activation(cell)
        if projection:
            hidden = matmul(prepared(hidden), projection)
            hidden = hidden + weights.projection_bias if weights.projection_bias else hidden
            hidden = clamp(hidden, -weights.projection_clip, weights.projection_clip)
        return [hidden, cell]

    return _over_time(step, projected, [hidden, cell], backwards, lengths)


def _finish(gate: Gate, total: Value, cell: Value) -> Value:
    """What an LSTM's gate hands to its activation."""
    total = total + gate.peephole * cell if gate.peephole else total
    if gate.norm_scale:
        total = normalize(total, [-1], _NORM_EPSILON) * gate.norm_scale
        total = total + gate.bias if gate.bias else total
    return total
