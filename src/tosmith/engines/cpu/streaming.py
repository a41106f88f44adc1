"""The loop that runs joined kernels strip by strip, for the rows `begin` to `end` of the last."""

from collections.abc import Callable, Mapping
from functools import reduce

from tosmith.engines.rendering.code import Code, linear
from tosmith.engines.schedule.memory import aligned
from tosmith.engines.schedule.steps import Strips
from tosmith.engines.schedule.strips import row_bytes
from tosmith.engines.schedule.views import Buffer

# Writes the call of one kernel for its rows `from` to `to`, given where row 0 of each inner result would lie.
Call = Callable[[int, str, str, Mapping[Buffer, str]], None]


def emit_strips(code: Code, strips: Strips, call: Call) -> int:
    """Kernels count rows as if the tensors were whole, and get pointers moved back to match.

    Rows that the next strip needs again slide to the top of their buffer. Returns the scratch bytes used.
    """
    inner = strips.kernels[:-1]
    final = len(inner)
    pitches = [row_bytes(kernel.output) for kernel in inner]
    sizes = [aligned(rows * pitch) for rows, pitch in zip(strips.rows_held, pitches, strict=True)]
    starts = [f"scratch + {sum(sizes[:k])}" for k in range(final)]
    origins = {kernel.output.buffer: f"{starts[k]} - top{k} * {pitches[k]}" for k, kernel in enumerate(inner)}
    code.line(f"idx {', '.join(f'top{k} = 0, done{k} = 0' for k in range(final))};")
    with code.loop(f"from{final}", "end", "begin", strips.rows):
        code.line(f"const idx to{final} = least(from{final} + {strips.rows}, end);")
        for k in reversed(range(final)):
            readers = [link for link in strips.links if link.producer == k]
            firsts = [linear([(f"from{r.consumer}", r.stride), (r.offset, 1)]) for r in readers]
            stops = [linear([(f"to{r.consumer}", r.stride), (r.first_row(-1) + r.reach, 1)]) for r in readers]
            code.line(f"const idx keep{k} = most(0, {_folded('least', firsts)});")
            code.line(f"const idx from{k} = most(keep{k}, done{k});")
            code.line(f"const idx to{k} = least({inner[k].shape[1]}, {_folded('most', stops)});")
        for k in range(final):
            passed, kept = f"(keep{k} - top{k}) * {pitches[k]}", f"(done{k} - keep{k}) * {pitches[k]}"
            code.line(f"slide({starts[k]}, {passed}, {kept});")
            code.line(f"top{k} = keep{k}, done{k} = to{k};")
        for k in range(final + 1):
            call(k, f"from{k}", f"to{k}", origins)
    return sum(sizes)


def _folded(function: str, terms: list[str]) -> str:
    return reduce(lambda a, b: f"{function}({a}, {b})", terms)
