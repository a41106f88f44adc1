"""The general kernel: one vector of results for each work item. It serves whatever has no tuned kernel."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tosmith.engines.opencl.function import Emission, Function
from tosmith.engines.rendering.body import Position
from tosmith.engines.rendering.code import Index, lanes_type, linear
from tosmith.engines.rendering.expressions import finish
from tosmith.engines.rendering.lookup import look_up
from tosmith.engines.rendering.reduction import reduce_in_lanes
from tosmith.engines.schedule.steps import Anchor, Contraction, Depthwise, Kernel, Lookup, Reduction, Winograd
from tosmith.engines.schedule.views import constant_view, merged_axes
from tosmith.ir import DType, tosa


def emit_loops(emission: Emission, kernel: Kernel) -> None:
    """Neighbouring work items write neighbouring vectors."""
    if not isinstance(kernel.anchor, Depthwise):
        kernel = in_memory_order(_with_plain_sums(kernel))
    function = emission.function(kernel.output)
    *outer, length = kernel.shape
    counts = {f"i{k}": size for k, size in enumerate(outer)}
    *indices, vector = function.grid({**counts, "v": -(-length // function.lanes)}, dimensions=1)

    def body(first: Index, lanes: int) -> None:
        at = Position((*indices, first), len(outer), lanes)
        values = {y: _anchor(function, anchor, at, y.dtype) for y, anchor in kernel.anchors.items()}
        finish(function, kernel, at, values)

    for_vector(function, vector, length, body)


def for_vector(function: Function, vector: Index, length: int, body: Callable[[Index, int], None]) -> None:
    """`body(first element, lanes)` for vector number `vector` of an axis, whose last may be partial."""
    whole, rest = divmod(length, function.lanes)
    first = vector * function.lanes if isinstance(vector, int) else f"{vector} * {function.lanes}"
    if not (whole and rest):
        body(first, rest or function.lanes)
        return
    with function.block(f"if ({vector} < {whole})"):
        body(first, function.lanes)
    with function.block("else"):
        body(length - rest, rest)


def in_memory_order(kernel: Kernel) -> Kernel:
    """Axes merged, with the output's densest last."""
    order = sorted(range(len(kernel.shape)), key=lambda axis: -abs(kernel.output.strides[axis]))
    return kernel.regroup(merged_axes([kernel.output, *kernel.reads], order) or [[]])


def _with_plain_sums(kernel: Kernel) -> Kernel:
    """A convolution or a matrix product as the reduction that it stands for."""
    anchor = kernel.anchor
    if isinstance(anchor, Winograd):
        batch, (_, down), (_, across), channels = anchor.x.axes
        _, height, width, outputs = kernel.shape
        positions = [batch, (height, down), (width, across), (outputs, 0)]
        windows = anchor.x.with_axes([*positions, (3, down), (3, across), channels])
        anchor = Contraction(windows, anchor.weight.broadcast(windows.shape), anchor.bias)
    if not isinstance(anchor, Contraction):
        return kernel
    (value,) = kernel.anchors
    zero = constant_view(np.zeros((), value.dtype.numpy), value.dtype).broadcast(kernel.shape)
    return replace(kernel, anchors={value: Reduction(tosa.ADD, anchor.x, anchor.weight, anchor.bias or zero)})


def _anchor(function: Function, anchor: Anchor, at: Position, dtype: DType) -> str:
    if isinstance(anchor, Lookup):
        return look_up(function, anchor, at)
    if isinstance(anchor, Depthwise):
        return _depthwise(function, anchor, at, dtype)
    assert isinstance(anchor, Reduction)
    return reduce_in_lanes(function, anchor, at)


def _depthwise(function: Function, anchor: Depthwise, at: Position, dtype: DType) -> str:
    n, *position, c = at.indices
    total = function.let(lanes_type(dtype), function.load(anchor.bias, at), "total")
    rows, columns = anchor.weight.shape[:2]
    with function.loop("ky", rows) as ky, function.loop("kx", columns) as kx:
        y, x = (
            function.let("const idx", linear([(index, stride), (tap, gap), (-before, 1)]))
            for index, tap, stride, gap, before in zip(
                position, (ky, kx), anchor.stride, anchor.dilation, anchor.pad[::2], strict=True
            )
        )
        with function.block(f"if ((uint){y} < {anchor.x.shape[1]} && (uint){x} < {anchor.x.shape[2]})"):
            pixel = function.load(anchor.x, Position((n, y, x, c), 3, at.lanes))
            factors = [
                f"({pixel} - ({anchor.input_zp}))" if anchor.input_zp else pixel,
                function.load(anchor.weight, Position((ky, kx, c), 2, at.lanes)),
            ]
            wide = [f"CONVERT({factor}, vl)" if dtype is DType.INT48 else factor for factor in factors]
            function.line(f"{total} += {' * '.join(wide)};")
    return total
