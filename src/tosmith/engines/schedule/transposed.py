"""A transposed convolution as ordinary ones, so that no multiply is spent on the zeros between its inputs."""

from dataclasses import dataclass

from tosmith import ops
from tosmith.ir import Node, Value, tosa
from tosmith.passes.engine import rewrite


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

    def phase(row: int, column: int) -> Value:
        window = ops.strided_slice(padded, [everything, rows.inputs(row), columns.inputs(column)])
        taps = ops.strided_slice(weight, [everything, rows.weights(row), columns.weights(column)])
        result = tosa.CONV2D(window, taps, bias, pad=(0,) * 4, stride=(1, 1), dilation=(1, 1), **attrs)
        return ops.unsqueeze(result, [2, 4])

    def interleaved(parts: list[Value], axis: int, along: _Axis) -> Value:
        """Phases past the end of the kernel meet no input, and hold the bias alone."""
        shape = list(parts[0].shape)
        shape[axis] = along.stride - len(parts)
        return ops.concat([*parts, ops.broadcast_to(bias, shape)], axis)

    lines = [
        interleaved([phase(row, column) for column in range(min(columns.stride, columns.kernel))], 4, columns)
        for row in range(min(rows.stride, rows.kernel))
    ]
    sizes = [len(axis.steps) * axis.stride for axis in (rows, columns)]
    full = ops.reshape(interleaved(lines, 2, rows), (x.shape[0], *sizes, weight.shape[0]))
    return ops.strided_slice(full, [everything, rows.kept, columns.kept])
