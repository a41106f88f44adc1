"""A transposed convolution as ordinary ones, so that no multiply is spent on the zeros between its inputs."""

from dataclasses import dataclass

from tosmith import ops
from tosmith.ir import Node, Value, tosa
from tosmith.passes.engine import rewrite

_FEW_OUTPUTS = 8


@dataclass(frozen=True)
class _Axis:
    """Output `step × stride + phase − before` is Σⱼ input[step − j] × weight[phase + j × stride]."""

    size: int
    kernel: int
    stride: int
    before: int
    outputs: int

    def taps(self, phase: int) -> int:
        return len(range(phase, self.kernel, self.stride))

    @property
    def steps(self) -> range:
        return range(-self.before // self.stride, -((self.before - self.outputs) // self.stride))

    @property
    def padding(self) -> tuple[int, int]:
        return self.taps(0) - 1 - self.steps.start, self.steps.stop - self.size

    def inputs(self, phase: int) -> slice:
        return slice(self.taps(0) - self.taps(phase), None)

    def weights(self, phase: int) -> slice:
        return slice(phase + (self.taps(phase) - 1) * self.stride, None, -self.stride)

    @property
    def kept(self) -> slice:
        start = -self.before - self.steps.start * self.stride
        return slice(start, start + self.outputs)


@rewrite(tosa.TRANSPOSE_CONV2D)
def transposed_as_phases(node: Node) -> Value:
    """transpose_conv(x) → one convolution for each position within a stride, interleaved"""
    x, weight, bias = node.inputs
    attrs = dict(node.attrs)
    stride, out_pad = attrs.pop("stride"), attrs.pop("out_pad")
    rows, columns = (
        _Axis(x.shape[k + 1], weight.shape[k + 1], stride[k], out_pad[2 * k], node.output.shape[k + 1])
        for k in (0, 1)
    )
    padded = ops.pad(x, [(0, 0), rows.padding, columns.padding, (0, 0)], attrs["input_zp"])
    everything = slice(None)

    attrs |= {"pad": (0,) * 4, "stride": (1, 1), "dilation": (1, 1)}

    def taps(row: int, column: int) -> Value:
        return ops.strided_slice(weight, [everything, rows.weights(row), columns.weights(column)])

    def phase(row: int, column: int) -> Value:
        window = ops.strided_slice(padded, [everything, rows.inputs(row), columns.inputs(column)])
        return ops.unsqueeze(tosa.CONV2D(window, taps(row, column), bias, **attrs), [2, 4])

    def all_phases() -> Value:
        """As the channels of one convolution, for outputs too few to fill a vector by themselves."""
        weights = [taps(row, column) for row in range(rows.stride) for column in range(columns.stride)]
        biases = ops.tile(ops.broadcast_to(bias, weight.shape[:1]), [len(weights)])
        result = tosa.CONV2D(padded, ops.concat(weights, 0), biases, **attrs)
        return ops.move_axis(ops.reshape(result, (*result.shape[:3], *stride, -1)), 3, 2)

    def interleaved(parts: list[Value], axis: int, along: _Axis) -> Value:
        """Phases past the end of the kernel meet no input, and hold the bias alone."""
        shape = list(parts[0].shape)
        shape[axis] = along.stride - len(parts)
        return ops.concat([*parts, ops.broadcast_to(bias, shape)], axis)

    def line(row: int) -> Value:
        return interleaved([phase(row, k) for k in range(min(columns.stride, columns.kernel))], 4, columns)

    if weight.shape[0] < _FEW_OUTPUTS and not any(axis.kernel % axis.stride for axis in (rows, columns)):
        phases = all_phases()
    else:
        phases = interleaved([line(row) for row in range(min(rows.stride, rows.kernel))], 2, rows)
    sizes = [len(axis.steps) * axis.stride for axis in (rows, columns)]
    full = ops.reshape(phases, (x.shape[0], *sizes, weight.shape[0]))
    return ops.strided_slice(full, [everything, rows.kept, columns.kept])
