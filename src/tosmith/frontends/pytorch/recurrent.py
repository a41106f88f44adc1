"""RNN, GRU and LSTM, of any depth and in one direction or both."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tosmith import ops
from tosmith.errors import require
from tosmith.frontends.pytorch.refusals import DROPOUT
from tosmith.frontends.pytorch.registry import aten
from tosmith.ir import Value, tosa


@dataclass(frozen=True)
class _Weights:
    """Of one layer in one direction, with the gates one below the other."""

    input: Value
    recurrent: Value
    input_bias: Value | None
    recurrent_bias: Value | None
    projection: Value | None

    def gates(self, count: int, bias: Value | None) -> list[ops.Gate]:
        def parts(x: Value) -> list[Value]:
            return ops.split(x, 0, [x.shape[0] // count] * count)

        biases = parts(bias) if bias else [None] * count
        return list(map(ops.Gate, parts(self.input), parts(self.recurrent), biases))

    @property
    def bias(self) -> Value | None:
        return self.input_bias and self.recurrent_bias and self.input_bias + self.recurrent_bias


# (sequence, weights, initial states, backwards) → the outputs and the last states
_Direction = Callable[[Value, _Weights, Sequence[Value], bool], list[Value]]


def _lstm(x: Value, weights: _Weights, state: Sequence[Value], backwards: bool) -> list[Value]:
    admit, forget, candidate, output = weights.gates(4, weights.bias)
    cell = ops.LstmCell(admit, forget, candidate, output, projection=weights.projection)
    return ops.lstm(x, state[0], state[1], cell, backwards=backwards)


def _gru(x: Value, weights: _Weights, state: Sequence[Value], backwards: bool) -> list[Value]:
    reset, update, _ = weights.gates(3, weights.bias)
    candidate, reset_bias = (
        weights.gates(3, weights.input_bias)[2],
        weights.gates(3, weights.recurrent_bias)[2].bias,
    )
    return ops.gru(
        x, state[0], update, reset, candidate, reset_last=True, reset_bias=reset_bias, backwards=backwards
    )


def _rnn(activation: ops.Activation) -> _Direction:
    def direction(x: Value, weights: _Weights, state: Sequence[Value], backwards: bool) -> list[Value]:
        return ops.rnn(x, state[0], weights.gates(1, weights.bias)[0], activation, backwards=backwards)

    return direction


def _register(name: str, direction: _Direction) -> None:
    @aten(f"{name}.input")
    def convert(
        x: Value,
        initial: Value | Sequence[Value],
        parameters: Sequence[Value],
        has_biases: bool,
        layers: int,
        dropout: float,
        train: bool,
        bidirectional: bool,
        batch_first: bool,
    ) -> list[Value]:
        require(not (train and dropout and layers > 1), DROPOUT)
        states = [ops.unstack(state, 0) for state in ([initial] if isinstance(initial, Value) else initial)]
        ways = [False, True][: 1 + bidirectional]
        each = len(parameters) // (layers * len(ways))
        x, finals = ops.move_axis(x, int(batch_first), 0), []
        for layer in range(layers):
            outputs = []
            for k, backwards in enumerate(ways, layer * len(ways)):
                own = parameters[k * each : (k + 1) * each]
                input_bias, recurrent_bias = own[2:4] if has_biases else (None, None)
                weights = _Weights(own[0], own[1], input_bias, recurrent_bias, own[-1] if each % 2 else None)
                output, *final = direction(x, weights, [state[k] for state in states], backwards)
                outputs.append(output)
                finals.append(final)
            x = ops.concat(outputs, -1)
        return [
            ops.move_axis(x, 0, int(batch_first)),
            *(ops.stack(last, 0) for last in zip(*finals, strict=True)),
        ]


_register("lstm", _lstm)
_register("gru", _gru)
_register("rnn_tanh", _rnn(tosa.TANH))
_register("rnn_relu", _rnn(ops.relu))
