"""Writing C: lines, blocks and literals."""

import math
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from tosmith.ir import DType

Index = int | str  # a number, or a C expression that needs no brackets around it

# exponent and mantissa bits
NARROW_FLOATS = {DType.FP16: (5, 10), DType.BF16: (8, 7), DType.FP8E4M3: (4, 3), DType.FP8E5M2: (5, 2)}
_C_FLOATS = {DType.FP32: "float", DType.FP64: "double"}
_LONGEST_COMMENT = 200


class Code:
    def __init__(self, depth: int = 0) -> None:
        self.lines: list[str] = []
        self._depth = depth

    def line(self, text: str) -> None:
        self.lines.append("    " * self._depth + text)

    @contextmanager
    def block(self, head: str = "") -> Iterator[None]:
        self.line(f"{head} {{".lstrip())
        self._depth += 1
        yield
        self._depth -= 1
        self.line("}")

    @contextmanager
    def loop(
        self, name: str, stop: Index, start: Index = 0, step: int = 1, hint: str = "ROLLED"
    ) -> Iterator[Index]:
        """A loop of one round is no loop, and gives its index as a number."""
        if isinstance(start, int) and isinstance(stop, int) and start < stop <= start + step:
            yield start
            return
        advance = f"{name}++" if step == 1 else f"{name} += {step}"
        with self.block(f"{hint} for (idx {name} = {start}; {name} < {stop}; {advance})"):
            yield name


def linear(terms: Iterable[tuple[Index, int]], base: str = "") -> str:
    """base + Σ index × factor, with the numbers worked out."""
    pairs = list(terms)
    number = sum(index * factor for index, factor in pairs if isinstance(index, int))
    parts = [base] if base else []
    parts += [
        index if factor == 1 else f"{index} * {factor}"
        for index, factor in pairs
        if isinstance(index, str) and factor
    ]
    return " + ".join([*parts, str(number)] if number or not parts else parts).replace("+ -", "- ")


def comment(text: str) -> str:
    """Layer names are the user's text: nothing in one may end the comment or continue its line."""
    harmless = re.sub(r"[^ -~]|[*?\\]", "_", text[:_LONGEST_COMMENT])
    return f"/* {harmless} */"


def lanes_type(dtype: DType) -> str:
    """The vector type in which a dtype is computed."""
    if dtype.bits > 32:
        return "vd" if dtype.is_float else "vl"
    return "vf" if dtype.is_float else "vi"


def storage_name(dtype: DType) -> str:
    """The suffix of its loads and stores. Narrow floats move as the integers that hold their bits."""
    return f"{'f' if dtype in _C_FLOATS else 'i'}{8 * dtype.numpy.itemsize}"


def element_type(dtype: DType) -> str:
    return _C_FLOATS.get(dtype, f"int{8 * dtype.numpy.itemsize}_t")


def splat(number: float, dtype: DType) -> str:
    if dtype is DType.INT64 and number == dtype.lowest:
        text = f"{dtype.lowest + 1} - 1"  # C has no literal for it
    elif not dtype.is_float:
        text = str(-int(number) if dtype is DType.BOOL else int(number))
    elif math.isfinite(number):
        text = repr(float(number)) if dtype is DType.FP64 else f"{float(number):#.9g}f"
    else:
        text = "F32_NAN" if math.isnan(number) else "-" * (number < 0) + "F32_INFINITY"
    return f"splat_{lanes_type(dtype)}({text})"
