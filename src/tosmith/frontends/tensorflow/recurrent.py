"""The fused recurrent cells. Every gate is an output of theirs."""

from dataclasses import dataclass

from tosmith import ops
from tosmith.errors import require
from tosmith.frontends.common.operands import floats
from tosmith.frontends.context import Context
from tosmith.frontends.tensorflow.registry import REGISTRY, converts
from tosmith.ir import DType, Value, tosa

REGISTRY.refuses(
    "CudnnRNN", "CudnnRNNV2", "CudnnRNNV3",
    because="its weights are in a layout that only cuDNN knows; export the model again with no GPU "
    "visible (CUDA_VISIBLE_DEVICES=-1), or from Keras's LSTM and GRU layers with use_cudnn=False",
)  # fmt: skip

_LSTM_OUTPUTS = 7


@dataclass(frozen=True)
class _Lstm:
    weights: Value  # [features + units, 4 × units]
    bias: Value
    peepholes: tuple[Value, Value, Value] | None  # of the input, forget and output gates
    forget_bias: float
    cell_clip: float
    forget_second: bool = False  # else the candidate is second, and the forget gate third

    def projected(self, x: Value, cell: Value, hidden: Value) -> Value:
        """The input's share of the gates."""
        features, units = x.shape[-1], cell.shape[-1]
        require(
            cell.shape == hidden.shape == (x.shape[-2], units),
            f"the states {cell.type} and {hidden.type} do not fit the input {x.type}",
        )
        require(
            (self.weights.shape, self.bias.shape) == ((features + units, 4 * units), (4 * units,)),
            f"weights {self.weights.type} and bias {self.bias.type} are not those of {units} units",
        )
        return ops.matmul(x, ops.narrow(self.weights, 0, 0, features)) + self.bias

    def recurrent(self) -> Value:
        units = self.bias.size // 4
        return ops.narrow(self.weights, 0, self.weights.shape[0] - units, units)

    def step(self, sums: Value, cell: Value) -> list[Value]:
        """i, cs, f, o, ci, co and h."""
        admit, second, third, output = ops.split(sums, 1, [cell.shape[1]] * 4)
        keep, candidate = (second, third) if self.forget_second else (third, second)
        if self.peepholes:
            admit, keep = admit + cell * self.peepholes[0], keep + cell * self.peepholes[1]
        admit, keep = tosa.SIGMOID(admit), tosa.SIGMOID(keep + self.forget_bias)
        candidate = tosa.TANH(candidate)
        cell = candidate * admit + cell * keep
        if self.cell_clip > 0:
            cell = ops.clamp(cell, -self.cell_clip, self.cell_clip)
        output = tosa.SIGMOID(output + cell * self.peepholes[2] if self.peepholes else output)
        shown = tosa.TANH(cell)
        return [admit, cell, keep, output, candidate, shown, shown * output]


@converts("LSTMBlockCell")
def lstm_cell(
    x: Value, cell: Value, hidden: Value, w: Value, wci: Value, wcf: Value, wco: Value, b: Value, *,
    forget_bias: float = 1.0, cell_clip: float = 3.0, use_peephole: bool = False,
) -> list[Value]:  # fmt: skip
    lstm = _Lstm(w, b, (wci, wcf, wco) if use_peephole else None, forget_bias, cell_clip)
    projected = lstm.projected(floats(x, rank=2), cell, hidden)
    return lstm.step(projected + ops.matmul(hidden, lstm.recurrent()), cell)


@converts("BlockLSTM")
def block_lstm(
    length: Value, x: Value, cell: Value, hidden: Value, w: Value, wci: Value, wcf: Value, wco: Value,
    b: Value, *, forget_bias: float = 1.0, cell_clip: float = 3.0, use_peephole: bool = False,
    context: Context,
) -> list[Value | None]:  # fmt: skip
    lstm = _Lstm(w, b, (wci, wcf, wco) if use_peephole else None, forget_bias, cell_clip)
    return _over_time(lstm, length, x, [cell, hidden], context)


@converts("BlockLSTMV2")
def block_lstm_v2(
    length: Value, x: Value, cell: Value, hidden: Value, w: Value, wci: Value, wcf: Value, wco: Value,
    b: Value, *, cell_clip: float = 0.0, use_peephole: bool = False, context: Context,
) -> list[Value | None]:  # fmt: skip
    lstm = _Lstm(w, b, (wci, wcf, wco) if use_peephole else None, 0.0, cell_clip, forget_second=True)
    return _over_time(lstm, length, x, [cell, hidden], context)


def _over_time(
    lstm: _Lstm, length: Value, x: Value, state: list[Value], context: Context
) -> list[Value | None]:
    """From `length` on, the outputs are 0."""
    time, wanted = floats(x, rank=3).shape[0], [k for k in range(_LSTM_OUTPUTS) if context.wants(k)]
    require(length.size == 1, f"seq_len_max must be one number, and is {length.type}")
    length = ops.from_start(length, time + 1, False, f"seq_len_max must be from 0 to {time}, and is {{}}")
    projected, recurrent = lstm.projected(x, *state), lstm.recurrent()

    def step(_: Value, before: list[Value], rows: list[Value]) -> tuple[list[Value], list[Value]]:
        results = lstm.step(rows[0] + ops.matmul(before[1], recurrent), before[0])
        return [results[1], results[-1]], [results[k] for k in wanted]

    outputs = ops.scan(step, state, [projected], time)[1]
    times = ops.reshape(ops.positions(time), (time, 1, 1))
    running = ops.less(times, ops.reshape(ops.cast(length, DType.INT32), ()))
    if running.data is None or not running.data.all():
        outputs = [ops.where(running, y, 0) for y in outputs]
    return list(map(dict(zip(wanted, outputs, strict=True)).get, range(_LSTM_OUTPUTS)))


@converts("GRUBlockCell")
def gru_cell(x: Value, hidden: Value, w_ru: Value, w_c: Value, b_ru: Value, b_c: Value) -> list[Value]:
    units = floats(hidden, "the state", rank=2).shape[1]
    gates = tosa.SIGMOID(ops.matmul(ops.concat([x, hidden], 1), w_ru) + b_ru)
    reset, update = ops.split(gates, 1, [units, units])
    candidate = tosa.TANH(ops.matmul(ops.concat([x, hidden * reset], 1), w_c) + b_c)
    return [reset, update, candidate, update * (hidden - candidate) + candidate]
