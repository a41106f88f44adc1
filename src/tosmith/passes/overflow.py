"""64-bit results that their int32 carrier would change without a word.

TOSA leaves an int32 sum that overflows undefined, so the reference engine raises there anyway. A product
and a left shift are defined to wrap, and a cast to saturate or wrap.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from tosmith.errors import Caution
from tosmith.ir import Array, DType, Graph, Node, Op, Value, tosa
from tosmith.ir.operators.rules import expect

_WIDE = (DType.INT64, DType.UINT64)
_SILENT = (tosa.CAST, tosa.LOGICAL_LEFT_SHIFT, tosa.MUL)
# Nothing says how large an unknown integer gets, but a token or an index is often this large.
_USUAL_SIZE = 2.0**15
_KEEPING = (tosa.ADD, tosa.BITWISE_OR, tosa.BITWISE_XOR, tosa.SUB)


def checked_operator(node: Node) -> Op:
    """The node's operator on carriers, which raises where the true result does not fit its own."""
    dtype = node.output.dtype
    if node.op not in _SILENT or dtype not in _WIDE:
        return node.op

    def evaluate(*arrays: Array, **_: Any) -> Array:
        operands = [array.astype(x.dtype.numpy) for array, x in zip(arrays, node.inputs, strict=True)]
        (exact,) = node.op.run(node, operands)
        carried = np.clip(exact, max(dtype.lowest, DType.INT32.lowest), DType.INT32.highest)
        is_sound = carried == exact
        if node.input.dtype.is_float:  # models cast infinities too, and then discard the result
            is_sound |= (exact == dtype.lowest) | (exact == dtype.highest)
        expect(is_sound, f"{dtype} is narrowed to int32, so results must fit that", exact)
        return np.asarray(carried)

    return replace(node.op, evaluate=evaluate)


def overflow_cautions(graph: Graph) -> list[Caution]:
    """About the first layer whose constant factors take ordinary values beyond int32, as a hash's do."""
    for node, size in _growth(graph):
        if size > DType.INT32.highest:
            return [
                Caution(
                    f"{node.origin}: constant factors take its {node.output.dtype} values far enough to "
                    "overflow the int32 that carries them; --engine reference stops where that happens, "
                    "and others give a wrong answer"
                )
            ]
    return []


def _growth(graph: Graph) -> Iterator[tuple[Node, float]]:
    """Each 64-bit product or left shift, and how large it gets from operands of the usual size."""
    sizes: dict[Value, float] = {}
    for node in graph.walk():
        if node.op is tosa.ARGMAX:
            sizes[node.output] = node.input.shape[node.attrs["axis"]]
        elif node.op.relabels and node.input in sizes:
            sizes[node.output] = sizes[node.input]
        elif node.outputs and node.output.dtype in _WIDE:
            sizes[node.output] = _size(
                node, [sizes.get(x, _USUAL_SIZE) for x in node.inputs if x.data is None]
            )
            if node.op in (tosa.MUL, tosa.LOGICAL_LEFT_SHIFT):
                yield node, sizes[node.output]


def _size(node: Node, unknown: list[float]) -> float:
    op, size, last = node.op, max(unknown, default=1), node.inputs[-1].data
    if op is tosa.CAST and node.input.dtype.bits <= 8:
        return min(size, float(node.input.dtype.highest))
    if op is tosa.MUL:
        return size * max((_largest(x.data) for x in node.inputs if x.data is not None), default=1)
    if op is tosa.LOGICAL_LEFT_SHIFT and last is not None:
        return size * (1 << min(int(_largest(last)), 64))
    if op is tosa.INTDIV and last is not None:
        return size / max(_largest(last), 1)
    if (
        op is tosa.SUB
        and (multiple := node.inputs[1].made_by(tosa.MUL))
        and multiple.input.made_by(tosa.INTDIV)
    ):
        divisor = multiple.inputs[1].data  # of a remainder
        return size if divisor is None else min(size, _largest(divisor))
    if op is tosa.SELECT:
        return max(unknown[node.input.data is None :], default=1)
    if op.moves_data or op in _KEEPING:
        return size
    return min(size, _USUAL_SIZE)


def _largest(data: Array) -> float:
    return float(np.abs(data.astype(np.float64)).max(initial=0))
