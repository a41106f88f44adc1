"""Reductions and pools, for one position of the general loop nest."""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack

from tosmith.engines.rendering.body import Body, Position
from tosmith.engines.rendering.code import NARROW_FLOATS, Index, lanes_type, splat
from tosmith.engines.rendering.expressions import as_mask, combine
from tosmith.engines.schedule.steps import Kernel, Reduction
from tosmith.ir import DType, tosa

# Long sums are added up in blocks, which keeps the rounding error down and lets the blocks overlap in time.
_BLOCK = 128
_MOST_UNROLLED = 9


def runs_across_lanes(kernel: Kernel, anchor: Reduction, lanes: int) -> bool:
    """Whether to fill a vector with the taps of one result, rather than with one tap of several results."""
    x, rank = anchor.x, len(kernel.shape)
    dense_taps = len(x.shape) == rank + 1 and x.strides[-1] == 1
    return dense_taps and anchor.op is not tosa.ARGMAX and not anchor.weight and x.shape[-1] >= min(lanes, 8)


def _accumulator_dtype(anchor: Reduction) -> DType:
    dtype = (anchor.bias or anchor.x).dtype
    return DType.FP32 if dtype in NARROW_FLOATS else dtype


def neutral(anchor: Reduction) -> str:
    dtype = _accumulator_dtype(anchor)
    if anchor.op in (tosa.MAXIMUM, tosa.MINIMUM, tosa.ARGMAX):
        if dtype.is_float and anchor.nan_mode == "IGNORE":
            return splat(math.nan, dtype)
        return splat(dtype.highest if anchor.op is tosa.MINIMUM else dtype.lowest, dtype)
    return splat(int(anchor.op in (tosa.MUL, tosa.LOGICAL_AND)), dtype)


def accumulate(function: Body, anchor: Reduction, total: str, term: str) -> None:
    dtype = _accumulator_dtype(anchor)
    function.line(f"{total} = {combine(anchor.op, total, term, dtype, anchor.nan_mode)};")


def _fold(
    function: Body, anchor: Reduction, total: str, stop: int, step: int, term: Callable[[Index], str]
) -> None:
    """Combine `term(tap)` into `total` for tap = 0, step, 2 × step… below `stop`."""
    span = _BLOCK * step
    if stop <= span:
        with function.loop(
            "tap", stop, 0, step, "UNROLLED" if stop <= _MOST_UNROLLED * step else "ROLLED"
        ) as tap:
            accumulate(function, anchor, total, term(tap))
        return
    with function.loop("block", stop, 0, span):
        part = function.let(lanes_type(_accumulator_dtype(anchor)), neutral(anchor), "part")
        last = function.let("const idx", f"least(block + {span}, {stop})", "stop")
        with function.loop("tap", last, "block", step) as tap:
            accumulate(function, anchor, part, term(tap))
        accumulate(function, anchor, total, part)


def reduce_in_lanes(function: Body, anchor: Reduction, at: Position) -> str:
    """Each lane works on a result of its own."""
    if anchor.op is tosa.ARGMAX:
        return _arg_max(function, anchor, at)
    lanes = lanes_type(_accumulator_dtype(anchor))
    total = function.let(lanes, function.load(anchor.bias, at) if anchor.bias else neutral(anchor), "total")
    *outer, inner = anchor.x.shape[len(at.indices) :]

    def term(taps: Sequence[Index]) -> str:
        loads = [function.load(view, at.with_taps(taps)) for view in (anchor.x, anchor.weight) if view]
        return " * ".join(f"CONVERT({load}, vl)" if lanes == "vl" else load for load in loads)

    with ExitStack() as nest:
        hint = "UNROLLED" if math.prod(outer) * inner <= _MOST_UNROLLED else "ROLLED"
        taps = [nest.enter_context(function.loop(f"tap{k}", size, hint=hint)) for k, size in enumerate(outer)]
        _fold(function, anchor, total, inner, 1, lambda tap: term([*taps, tap]))
    return total


def reduce_across_lanes(function: Body, anchor: Reduction, at: Position) -> str:
    """All lanes work on one result, and are combined at the end."""

    def term(tap: Index, used: int) -> str:
        return function.load(anchor.x, Position((*at.indices, tap), len(at.indices), used))

    return fold_lanes(function, anchor, anchor.x.shape[-1], term)


def fold_lanes(function: Body, anchor: Reduction, count: int, term: Callable[[Index, int], str]) -> str:
    """Combine `count` elements, of which `term(first, lanes)` gives a vector. Every lane gets the result."""
    width, lanes = function.lanes, lanes_type(_accumulator_dtype(anchor))
    total = function.let(lanes, neutral(anchor), "total")
    rest = count % width
    if count >= width:
        _fold(function, anchor, total, count - rest, width, lambda tap: term(tap, width))
    if rest:
        padded = f"select_{lanes}(lane_numbers() < {rest}, {term(count - rest, rest)}, {neutral(anchor)})"
        accumulate(function, anchor, total, padded)
    for power in reversed(range(width.bit_length() - 1)):
        accumulate(function, anchor, total, f"exchange_{lanes}({total}, {1 << power})")
    return total


def _arg_max(function: Body, anchor: Reduction, at: Position) -> str:
    lanes = lanes_type(anchor.x.dtype)
    best, index = function.let(lanes, neutral(anchor), "best"), function.let("vi", "splat_vi(0)", "index")
    with function.loop("tap", anchor.x.shape[-1]) as tap:
        x = function.let(f"const {lanes}", function.load(anchor.x, at.with_taps([tap])))
        wins = f"{x} > {best}"
        if anchor.x.dtype.is_float:  # the first NaN wins for good, or under IGNORE never
            number = x if anchor.nan_mode == "IGNORE" else best
            wins = f"~({x} <= {best}) & ({number} == {number})"
        wins = function.let("const vi", as_mask(wins, anchor.x.dtype), "wins")
        function.line(f"{best} = select_{lanes}({wins}, {x}, {best});")
        function.line(f"{index} = select_vi({wins}, splat_vi((int32_t){tap}), {index});")
    return index
