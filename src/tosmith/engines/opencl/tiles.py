"""What the kernels that keep a tile of results in registers have in common."""

from collections.abc import Callable, Sequence

from tosmith.engines.opencl.function import Function
from tosmith.engines.rendering.code import Index, lanes_type, linear
from tosmith.engines.rendering.expressions import cost
from tosmith.engines.schedule.steps import Kernel

_LONGEST_UNROLLED = 200  # an epilogue of more instructions than these, over a whole tile, stays a loop


def tile_count(size: int, tile: int) -> int:
    return -(-size // tile)


def evened(size: int, most: int) -> int:
    """The smallest tile that covers `size` in as few steps as one of `most` does."""
    return tile_count(size, tile_count(size, most))


def tile_start(function: Function, index: Index, size: int, tile: int) -> Index:
    """A last tile that would stick out moves back, and stores some of its neighbour's results again."""
    if isinstance(index, int):
        return index * tile
    start = linear([(index, tile)])
    return function.let("const idx", f"least({start}, {size - tile})" if size % tile else start, "first")


def sums_type(kernel: Kernel) -> str:
    (sums,) = kernel.anchors
    return lanes_type(sums.dtype)


def for_each_sum(
    function: Function,
    kernel: Kernel,
    sums: Sequence[Sequence[str]],
    epilogue: Callable[[Index, Index, str], None],
) -> None:
    """`epilogue(row, column, sum)` over a tile. A long one is written once, over a copy in an array."""
    rows, columns = len(sums), len(sums[0])
    if rows * columns * cost(kernel) <= _LONGEST_UNROLLED:
        for row in range(rows):
            for column in range(columns):
                epilogue(row, column, sums[row][column])
        return
    listed = ", ".join(name for names in sums for name in names)
    function.line(f"const {sums_type(kernel)} spilled[] = {{{listed}}};")
    with function.loop("r", rows) as r, function.loop("c", columns) as c:
        epilogue(r, c, f"spilled[{linear([(r, columns), (c, 1)])}]")
