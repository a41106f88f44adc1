"""Dense convolutions and matrix products: a tile of results stays in registers while the taps go by."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

import numpy as np

from tosmith.engines.cpu.code import Index, lanes_type, linear
from tosmith.engines.cpu.expressions import cost, finish
from tosmith.engines.cpu.function import Function, Position
from tosmith.engines.cpu.target import Target
from tosmith.engines.schedule.steps import Contraction, Kernel
from tosmith.engines.schedule.views import View, constant_view, merged_axes, regroup
from tosmith.ir import DType

# What we count on having of the caches.
_LEVEL_1 = 24 << 10
_LEVEL_2 = 256 << 10
# An epilogue of more instructions than this, over a whole tile, stays a loop.
_LONGEST_UNROLLED = 200


@dataclass(frozen=True)
class ContractionChoices:
    """The tile is `height` × `width` positions by `vectors` of channels.

    A last tile that would stick out moves back over its neighbour instead, so all tiles share one code.
    """

    height: int
    width: int
    vectors: int
    block: int  # how many tiles pass one panel of weights before the next panel comes


def _anchor(kernel: Kernel) -> Contraction:
    assert isinstance(kernel.anchor, Contraction)
    return kernel.anchor


def _arranged(kernel: Kernel) -> Kernel:
    """As [*outer, height, width, channels], with the same weights all along height and width."""
    last = len(kernel.shape) - 1
    groups = merged_axes([kernel.output, *kernel.reads], range(last))
    batched = [group for group in groups if _anchor(kernel).weight.strides[group[-1]]]
    plain = [group for group in groups if group not in batched]
    return kernel.regroup([*batched, *[[]] * (2 - len(plain)), *plain, [last]])


def _candidates(kernel: Kernel, target: Target) -> Iterator[tuple[int, int, int]]:
    rows, columns, channels = kernel.shape[-3:]
    registers = target.registers // (2 if _accumulator_dtype(kernel) is DType.INT48 else 1)
    for vectors in range(1, min(-(-channels // target.lanes), 8) + 1):
        most = min((registers - vectors - 1) // vectors, 16)
        for width in range(1, min(columns, most) + 1):
            yield from ((height, width, vectors) for height in range(1, min(rows, most // width) + 1))


def _cycles(kernel: Kernel, target: Target, height: int, width: int, vectors: int) -> float:
    """A model of a core that starts two multiply-adds and two loads a cycle."""
    rows, columns, channels = kernel.shape[-3:]
    positions, panel = height * width, vectors * target.lanes
    tiles = math.ceil(rows / height) * math.ceil(columns / width) * math.ceil(channels / panel)
    loads = (positions + vectors) / 2
    from_level_2 = panel * 4 / 32 if kernel.taps * channels * 4 > _LEVEL_1 else 0
    step = max(positions * vectors / 2, loads, 4.5, from_level_2) + 0.2 * (loads + from_level_2)
    if (
        positions > 8
        and _anchor(kernel).x.strides[-1] == 1
        and _anchor(kernel).x.strides[len(kernel.shape) - 2] % 512 == 0
    ):
        step *= 1.2  # so many rows at this distance evict each other from the cache
    return tiles * (kernel.taps * step + positions * vectors * cost(kernel) / 2 + 20)


def choose(kernel: Kernel, target: Target) -> ContractionChoices:
    height, width, vectors = min(_candidates(kernel, target), key=lambda tile: _cycles(kernel, target, *tile))
    weights_fit = kernel.taps * kernel.shape[-1] * 4 <= _LEVEL_2
    fresh_inputs = height * width * _anchor(kernel).x.shape[-1] * 4
    return ContractionChoices(height, width, vectors, 1 if weights_fit else max(1, _LEVEL_2 // fresh_inputs))


def _accumulator_dtype(kernel: Kernel) -> DType:
    (value,) = kernel.anchors
    return value.dtype


def _packed(weight: View, rank: int, panel: int) -> View:
    """[panel, *taps, channel]: each panel is read from start to end."""
    array = np.moveaxis(weight.array()[(0,) * (rank - 1)], 0, -1)
    dtype = DType.FP32 if weight.dtype.is_float else DType.INT32
    channels = array.shape[-1]
    packed = np.zeros((-(-channels // panel), *array.shape[:-1], panel), dtype.numpy)
    for k, part in enumerate(packed):
        start = max(0, min(k * panel, channels - panel))
        part[..., :channels] = array[..., start : start + panel]
    return constant_view(packed, dtype)


def _tile_start(function: Function, name: str, index: Index, size: int, tile: int) -> Index:
    if isinstance(index, int):
        return index * tile
    start = linear([(index, tile)])
    if size % tile:
        start = f"{start} < {size - tile} ? {start} : {size - tile}"
    function.line(f"const idx {name} = {start};")
    return name


def emit_contraction(function: Function, kernel: Kernel) -> None:
    """for each block of tiles → panel of channels → tile: start from the bias, add the taps, finish"""
    kernel = _arranged(kernel)
    choices, anchor, rank = choose(kernel, function.target), _anchor(kernel), len(kernel.shape)
    tile = (*(1,) * (rank - 3), choices.height, choices.width, choices.vectors * function.target.lanes)
    *counts, panels = (-(-size // part) for size, part in zip(kernel.shape, tile, strict=True))
    tiles = math.prod(counts)
    blocks = -(-tiles // choices.block)
    block_size = -(-tiles // blocks)

    is_packed = anchor.weight.is_constant and not any(anchor.weight.strides[: rank - 1])
    weight = anchor.weight
    if is_packed:
        weight = _packed(weight, rank, tile[-1])
        weight = weight.with_axes([*[(1, 0)] * (rank - 1), weight.axes[-1], *weight.axes[1:-1]])
    taps = merged_axes([anchor.x, weight], range(rank, len(anchor.x.shape))) or [[]]
    x, weight = (regroup(view, [*([k] for k in range(rank)), *taps]) for view in (anchor.x, weight))
    function.pointer(x, "x"), function.pointer(weight, "weight")

    with function.work_items({"block": blocks, "panel": panels, "step": block_size}) as (block, panel, step):
        function.line(f"const size_t tile = {linear([(block, block_size), (step, 1)])};")
        if blocks * block_size > tiles:
            function.line(f"if (tile >= {tiles}) continue;")
        indices: list[Index] = [
            f"(idx)(tile / {math.prod(counts[k + 1 :])} % {count})" if count > 1 else 0
            for k, count in enumerate(counts)
        ]
        corner = [
            _tile_start(function, f"i{k}", index, size, part)
            for k, (index, size, part) in enumerate(zip([*indices, panel], kernel.shape, tile, strict=True))
        ]
        views = [x, kernel.output, *kernel.loads.values(), *filter(None, [anchor.bias])]
        weight_corner = [*corner[:-1], f"{panel} * {tile[-1] * kernel.taps}"] if is_packed else corner
        with function.moved_to(views, corner), function.moved_to([weight], weight_corner):
            _Tile(function, kernel, choices, replace(anchor, x=x, weight=weight), is_packed).emit()


@dataclass(frozen=True)
class _Tile:
    function: Function
    kernel: Kernel
    choices: ContractionChoices
    anchor: Contraction
    is_packed: bool

    def emit(self) -> None:
        function, anchor, choices = self.function, self.anchor, self.choices
        lanes = lanes_type(_accumulator_dtype(self.kernel))
        function.line(f"{lanes} sum[{choices.height}][{choices.width}][{choices.vectors}];")
        for row, column in self._positions("UNROLLED"):
            for v in range(choices.vectors):
                start = function.load(anchor.bias, self._at(0, 0, v)) if anchor.bias else f"({lanes}){{0}}"
                function.line(f"sum[{row}][{column}][{v}] = {start};")
        with ExitStack() as nest:
            sizes = anchor.x.shape[len(self.kernel.shape) :]
            self._multiply(
                [nest.enter_context(function.loop(f"tap{k}", n)) for k, n in enumerate(sizes)], lanes
            )
        self._finish(lanes)

    def _positions(self, hint: str) -> Iterator[tuple[Index, Index]]:
        """Yields once, inside loops over the tile."""
        function, choices = self.function, self.choices
        with (
            function.loop("r", choices.height, hint=hint) as row,
            function.loop("c", choices.width, hint=hint) as column,
        ):
            yield row, column

    def _at(self, row: Index, column: Index, vector: int) -> Position:
        rank, width = len(self.kernel.shape), self.function.target.lanes
        used = min(width, self.kernel.shape[-1] - vector * width)
        return Position((*(0,) * (rank - 3), row, column, vector * width), rank - 1, used)

    def _multiply(self, taps: Sequence[Index], lanes: str) -> None:
        function, anchor = self.function, self.anchor

        def load(view: View, at: Position, stem: str) -> str:
            loaded = function.load(view, at.with_taps(taps))
            return function.let(f"const {lanes}", f"CONVERT({loaded}, vl)" if lanes == "vl" else loaded, stem)

        places = [self._at(0, 0, v) for v in range(self.choices.vectors)]
        whole = [replace(at, lanes=function.target.lanes) for at in places]
        weights = [load(anchor.weight, at, "w") for at in (whole if self.is_packed else places)]
        for row, column in self._positions("UNROLLED"):
            x = load(anchor.x, self._at(row, column, 0), "a")
            for v, weight in enumerate(weights):
                function.line(f"sum[{row}][{column}][{v}] += {x} * {weight};")

    def _finish(self, lanes: str) -> None:
        function, choices, sums = self.function, self.choices, "sum"
        unrolled = cost(self.kernel) * choices.height * choices.width * choices.vectors <= _LONGEST_UNROLLED
        if (
            not unrolled
        ):  # a loop indexes its sums at run time, which must not keep them out of registers above
            sums = "spilled"
            function.line(f"{lanes} spilled[{choices.height}][{choices.width}][{choices.vectors}];")
            for row, column in self._positions("UNROLLED"):
                for v in range(choices.vectors):
                    function.line(f"spilled[{row}][{column}][{v}] = sum[{row}][{column}][{v}];")
        (value,) = self.kernel.anchors
        for row, column in self._positions("UNROLLED" if unrolled else "ROLLED"):
            for v in range(choices.vectors):
                finish(
                    function, self.kernel, self._at(row, column, v), {value: f"{sums}[{row}][{column}][{v}]"}
                )
