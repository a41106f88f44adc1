"""A transposed convolution as ordinary ones, so that no multiply is spent on the zeros between its inputs."""

import itertools
from dataclasses import dataclass

from tosmith import ops
from tosmith.ir import Node, Value, tosa
from tosmith.passes.engine import rewrite

_FEW_OUTPUTS = 8
_MOST_SEPARATE_PHASES = 64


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

    @property
    def phases(self) -> int:
        """How many of them meet the kernel."""
        return min(self.stride, self.kernel)

    def runs(self, merged: bool) -> list[range]:
        """Phases that one convolution computes. They have equally many taps."""
        cuts = sorted({0, self.kernel % self.phases, self.phases}) if merged else range(self.phases + 1)
        return list(itertools.starmap(range, itertools.pairwise(cuts)))

    def weights(self, run: range) -> tuple[slice, slice]:
        """Of a kernel axis split into [tap, phase]."""
        return slice(self.taps(run[0]) - 1, None, -1), slice(run.start, run.stop)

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
    # A single input has no neighbour, so its stride would only add phases that are cut off again.
    stride = [min(stride[k], weight.shape[k + 1]) if x.shape[k + 1] == 1 else stride[k] for k in (0, 1)]
    rows, columns = (
        _Axis(x.shape[k + 1], weight.shape[k + 1], stride[k], out_pad[2 * k], node.output.shape[k + 1])
        for k in (0, 1)
    )
    padded = ops.pad(x, [(0, 0), rows.padding, columns.padding, (0, 0)], attrs["input_zp"])
    everything, outputs, channels = slice(None), weight.shape[0], weight.shape[3]
    whole = ops.pad(weight, [(0, 0), *((0, -axis.kernel % axis.phases) for axis in (rows, columns)), (0, 0)])
    split = ops.reshape(
        whole, (outputs, rows.taps(0), rows.phases, columns.taps(0), columns.phases, channels)
    )
    attrs |= {"pad": (0,) * 4, "stride": (1, 1), "dilation": (1, 1)}

    # Phases become the channels of one convolution if each would not fill a vector, or if they are many.
    is_narrow = outputs < _FEW_OUTPUTS and not any(axis.kernel % axis.stride for axis in (rows, columns))
    merged = is_narrow or rows.phases * columns.phases > _MOST_SEPARATE_PHASES

    def block(down: range, across: range) -> Value:
        """[N, row steps, down, column steps, across, outputs]"""
        window = ops.strided_slice(padded, [everything, rows.inputs(down[0]), columns.inputs(across[0])])
        taps = ops.strided_slice(split, [everything, *rows.weights(down), *columns.weights(across)])
        taps = ops.transpose(taps, (2, 4, 0, 1, 3, 5))
        taps = ops.reshape(taps, (-1, *taps.shape[3:]))
        biases = ops.tile(ops.broadcast_to(bias, [outputs]), [len(down) * len(across)])
        result = tosa.CONV2D(window, taps, biases, **attrs)
        if len(down) == 1:
            return ops.reshape(result, (*result.shape[:2], 1, result.shape[2], len(across), outputs))
        return ops.move_axis(ops.reshape(result, (*result.shape[:3], len(down), len(across), outputs)), 3, 2)

    def interleaved(parts: list[Value], axis: int, along: _Axis) -> Value:
        """Phases past the end of the kernel meet no input, and hold the bias alone."""
        shape = list(parts[0].shape)
        shape[axis] = along.stride - along.phases
        return ops.concat([*parts, ops.broadcast_to(bias, shape)], axis)

    def line(down: range) -> Value:
        return interleaved([block(down, across) for across in columns.runs(merged)], 4, columns)

    phases = interleaved([line(down) for down in rows.runs(merged)], 2, rows)
    sizes = [len(axis.steps) * axis.stride for axis in (rows, columns)]
    full = ops.reshape(phases, (x.shape[0], *sizes, outputs))
    return ops.strided_slice(full, [everything, rows.kept, columns.kept])
