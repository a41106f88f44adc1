"""RNN, GRU and LSTM."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from tosmith import ops
from tosmith.errors import require
from tosmith.frontends.onnx.registry import converts
from tosmith.ir import Value, tosa

# Each activation, with the default of its alpha and then its beta. None has no default.
_ACTIVATIONS: dict[str, tuple[Callable[..., Value], tuple[float | None, ...]]] = {
    "relu": (ops.relu, ()),
    "tanh": (tosa.TANH, ()),
    "sigmoid": (tosa.SIGMOID, ()),
    "affine": (lambda x, alpha, beta: x * alpha + beta, (None, None)),
    "leakyrelu": (ops.prelu, (0.01,)),
    "thresholdedrelu": (lambda x, alpha: ops.where(ops.greater(x, alpha), x, 0), (1.0,)),
    "scaledtanh": (lambda x, alpha, beta: tosa.TANH(x * beta) * alpha, (None, None)),
    "hardsigmoid": (ops.hard_sigmoid, (0.2, 0.5)),
    "elu": (ops.elu, (1.0,)),
    "softsign": (ops.softsign, ()),
    "softplus": (ops.softplus, ()),
}
# For each direction of a layer, whether it runs backwards.
_DIRECTIONS = {"forward": (False,), "reverse": (True,), "bidirectional": (False, True)}


@dataclass(frozen=True)
class _Direction:
    """One direction's share of a layer, with time first."""

    index: int
    x: Value
    state: list[Value]
    gates: list[ops.Gate]  # with the input's biases only
    recurrent_biases: list[Value]
    activations: list[ops.Activation]
    clip: float
    timing: dict[str, Any]

    def gate(self, k: int) -> ops.Gate:
        gate = self.gates[k]
        return replace(gate, bias=gate.bias + self.recurrent_biases[k]) if gate.bias else gate

    def clipped(self, k: int) -> ops.Activation:
        return lambda x: self.activations[k](ops.clamp(x, -self.clip, self.clip))


def _activations(
    names: Sequence[str], alphas: Sequence[float], betas: Sequence[float]
) -> list[ops.Activation]:
    """Only the activations that have an alpha or a beta take the next one from its list."""
    supplies = iter(alphas), iter(betas)
    functions: list[ops.Activation] = []
    for name in names:
        require(name.lower() in _ACTIVATIONS, f"ONNX defines no activation {name!r}")
        function, defaults = _ACTIVATIONS[name.lower()]
        numbers = [next(supply, default) for supply, default in zip(supplies, defaults, strict=False)]
        require(None not in numbers, f"the activation {name} lacks its alpha or beta")
        functions.append(partial(lambda f, numbers, x: f(x, *numbers), function, numbers))
    return functions


def _layer(
    run: Callable[[_Direction], list[Value]],
    gate_count: int,
    default_activations: Sequence[str],
    x: Value,
    w: Value,
    r: Value,
    b: Value | None,
    lengths: Value | None,
    initial: Sequence[Value | None],
    /,
    *,
    activations: Sequence[str] = (),
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    clip: float = math.inf,
    direction: str = "forward",
    hidden_size: int | None = None,
    layout: int = 0,
    **unknown: Any,
) -> list[Value]:
    """What the three operators share: their attributes, their operands' layout, and their outputs."""
    require(not unknown, f"its attribute {next(iter(unknown), '')!r} is not supported")
    ops.check_choice("direction", direction, _DIRECTIONS)
    require(layout in (0, 1), f"layout must be 0 or 1, and is {layout}")
    require(clip > 0, f"clip must be positive, and is {clip}")
    require(x.rank == r.rank == 3, f"X and R must have rank 3, and are {x.type} and {r.type}")
    dtype, x = x.dtype, ops.wide_float(ops.move_axis(x, layout, 0))
    count, each = len(_DIRECTIONS[direction]), len(default_activations)
    batch, units = x.shape[1], r.shape[2] if hidden_size is None else hidden_size
    width = gate_count * units
    for name, operand, shape in (
        ("W", w, (count, width, x.shape[2])),
        ("R", r, (count, width, units)),
        ("B", b, (count, 2 * width)),
        *(
            ("an initial state", s, (batch, count, units) if layout else (count, batch, units))
            for s in initial
        ),
    ):
        if operand:
            require(operand.shape == shape, f"{name} must be {list(shape)}, and is {operand.type}")
    functions = _activations(activations or [*default_activations] * count, activation_alpha, activation_beta)
    require(
        len(functions) == each * count or (each, len(functions)) == (1, 2),  # RNN's default lists two
        f"it must have {each * count} activations, and has {len(functions)}",
    )

    def parts(operand: Value, index: int) -> list[Value]:
        return ops.unstack(
            ops.reshape(ops.wide_float(ops.narrow(operand, 0, index, 1)), (-1, units, *operand.shape[2:])), 0
        )

    results = []
    for index, backwards in enumerate(_DIRECTIONS[direction]):
        biases = parts(b, index) if b else []
        gates = [
            ops.Gate(weights, recurrent, biases[k] if b else None)
            for k, (weights, recurrent) in enumerate(zip(parts(w, index), parts(r, index), strict=True))
        ]
        state = [
            ops.wide_float(ops.unstack(s, layout)[index]) if s else ops.full((batch, units), 0, x.dtype)
            for s in initial
        ]
        own, timing = functions[index * each :][:each], {"backwards": backwards, "lengths": lengths}
        results.append(run(_Direction(index, x, state, gates, biases[gate_count:], own, clip, timing)))

    every, *last = zip(*results, strict=True)
    if lengths:  # ONNX leaves an empty sequence's last state open, and ONNX Runtime makes it 0
        empty = ops.equal(ops.reshape(lengths, (batch, 1)), 0)
        if empty.data is None or empty.data.any():
            last = [tuple(ops.where(empty, 0, s) for s in states) for states in last]
    outputs = [
        ops.move_axis(ops.stack(every, 1), 2, 0 if layout else 2),
        *(ops.stack(s, layout) for s in last),
    ]
    return [ops.cast(y, dtype) for y in outputs]


@converts("RNN")
def rnn(
    x: Value,
    w: Value,
    r: Value,
    b: Value | None = None,
    sequence_lens: Value | None = None,
    initial_h: Value | None = None,
    /,
    **shared: Any,
) -> list[Value]:
    def run(d: _Direction) -> list[Value]:
        return ops.rnn(d.x, d.state[0], d.gate(0), d.clipped(0), **d.timing)

    return _layer(run, 1, ["Tanh"], x, w, r, b, sequence_lens, [initial_h], **shared)


@converts("GRU")
def gru(
    x: Value,
    w: Value,
    r: Value,
    b: Value | None = None,
    sequence_lens: Value | None = None,
    initial_h: Value | None = None,
    /,
    *,
    linear_before_reset: int = 0,
    **shared: Any,
) -> list[Value]:
    def run(d: _Direction) -> list[Value]:
        candidate = d.gates[2] if linear_before_reset else d.gate(2)
        return ops.gru(
            d.x, d.state[0], d.gate(0), d.gate(1), candidate, d.clipped(0), d.clipped(1),
            reset_last=bool(linear_before_reset), reset_bias=d.recurrent_biases[2] if b else None, **d.timing,
        )  # fmt: skip

    return _layer(run, 3, ["Sigmoid", "Tanh"], x, w, r, b, sequence_lens, [initial_h], **shared)


@converts("LSTM")
def lstm(
    x: Value,
    w: Value,
    r: Value,
    b: Value | None = None,
    sequence_lens: Value | None = None,
    initial_h: Value | None = None,
    initial_c: Value | None = None,
    p: Value | None = None,
    /,
    *,
    input_forget: int = 0,
    **shared: Any,
) -> list[Value]:
    def run(d: _Direction) -> list[Value]:
        gates = [d.gate(k) for k in range(4)]
        if p:
            shape = (w.shape[0], 3 * r.shape[2])
            require(p.shape == shape, f"P must be {list(shape)}, and is {p.type}")
            peepholes = ops.unstack(ops.reshape(ops.wide_float(ops.narrow(p, 0, d.index, 1)), (3, -1)), 0)
            gates[:3] = [replace(gate, peephole=row) for gate, row in zip(gates, peepholes, strict=False)]
        admit, output, forget, candidate = gates
        # As in ONNX Runtime, `clip` bounds the gates' sums, and not the cell.
        activations = d.clipped(0), d.clipped(1), d.activations[2]
        cell = ops.LstmCell(admit, None if input_forget else forget, candidate, output, *activations)
        return ops.lstm(d.x, d.state[0], d.state[1], cell, **d.timing)

    initial = [initial_h, initial_c]
    return _layer(run, 4, ["Sigmoid", "Tanh", "Tanh"], x, w, r, b, sequence_lens, initial, **shared)
