"""int64 arithmetic on two int32 words.

TOSA leaves an int32 sum that overflows undefined, so sums and products are worked out in four digits of
16 bits, with room for the carries.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tosmith import ops
from tosmith.ir import DType, Node, Op, Operand, Value, constant, tosa
from tosmith.passes.axes import around
from tosmith.passes.casts import convert
from tosmith.passes.ranges import INT32, Range
from tosmith.passes.simplification import scalar

_I32, _F32 = DType.INT32, DType.FP32
_MOST_DIGITS_SUMMED = 1 << 14


class Words(NamedTuple):
    """high × 2³² + the bits of low, read without a sign"""

    high: Value
    low: Value

    @staticmethod
    def of(x: Value) -> Words:
        """From an int32, or from an int64 constant."""
        if x.data is None:
            return Words(_right(x, 31), x)
        data = x.data.astype(np.int64)
        return Words(constant((data >> 32).astype(np.int32)), constant(data.astype(np.int32)))

    def each(self, function: Callable[[Value], Value]) -> Words:
        return Words(function(self.high), function(self.low))


_ZERO = Words.of(constant(0, _I32))


def _left(x: Operand, count: Operand) -> Value:
    return ops.binary(tosa.LOGICAL_LEFT_SHIFT, x, count)


def _right(x: Value, count: Operand) -> Value:
    return ops.binary(tosa.ARITHMETIC_RIGHT_SHIFT, x, count)


def _right_unsigned(x: Value, count: Operand) -> Value:
    return ops.binary(tosa.LOGICAL_RIGHT_SHIFT, x, count)


def _and(x: Value, mask: Operand) -> Value:
    return ops.binary(tosa.BITWISE_AND, x, mask)


def _or(a: Value, b: Value) -> Value:
    return ops.binary(tosa.BITWISE_OR, a, b)


def _ordered(low: Value) -> Value:
    """With its top bit flipped, an unsigned word compares as a signed one."""
    return ops.binary(tosa.BITWISE_XOR, low, _I32.lowest)


def _where(condition: Value, a: Words, b: Words) -> Words:
    return Words(ops.where(condition, a.high, b.high), ops.where(condition, a.low, b.low))


def _halves(word: Value) -> list[Value]:
    return [_and(word, 0xFFFF), _right_unsigned(word, 16)]


def _digits(x: Words) -> list[Value]:
    """The lowest first."""
    return [*_halves(x.low), *_halves(x.high)]


def _carried(columns: Sequence[Value]) -> Words:
    """Σ columns[k] × 2¹⁶ᵏ, wrapped to 64 bits."""
    sums = [columns[0]]
    for column in columns[1:]:
        sums.append(column + _right(sums[-1], 16))
    low, high = (_or(_and(sums[k], 0xFFFF), _left(sums[k + 1], 16)) for k in (0, 2))
    return Words(high, low)


def _add(a: Words, b: Words) -> Words:
    return _carried([x + y for x, y in zip(_digits(a), _digits(b), strict=True)])


def _subtract(a: Words, b: Words) -> Words:
    return _carried([x - y for x, y in zip(_digits(a), _digits(b), strict=True)])


def _negated_where(condition: Value, x: Words) -> Words:
    return _where(condition, _subtract(_ZERO, x), x)


def _is_negative(x: Words) -> Value:
    return ops.less(x.high, 0)


def _absolute(x: Words) -> Words:
    return _negated_where(_is_negative(x), x)


def _multiply(a: Words, b: Words) -> Words:
    """A product of two digits fills 32 bits, and TOSA's MUL keeps them all."""
    low = a.low * b.low
    columns = [ops.full(low.shape, 0, _I32)] * 5
    for i, x in enumerate(_digits(a)):
        for j, y in enumerate(_digits(b)[: 4 - i]):
            if 0 not in (scalar(x), scalar(y)):
                for k, half in enumerate(_halves(x * y), i + j):
                    columns[k] = columns[k] + half
    return Words(_carried(columns[:4]).high, low)


def _equal(a: Words, b: Words) -> Value:
    return tosa.LOGICAL_AND(ops.equal(a.high, b.high), ops.equal(a.low, b.low))


def _compare(op: Op, a: Words, b: Words) -> Value:
    by_low = ops.binary(op, _ordered(a.low), _ordered(b.low))
    return ops.where(ops.equal(a.high, b.high), by_low, ops.greater(a.high, b.high))


def _shift_left(x: Words, count: Words) -> Words:
    within, is_far = _and(count.low, 31), ops.greater(count.low, 31)
    # Two shifts, because one may not be by 32.
    crossing = _right_unsigned(_right_unsigned(x.low, 1), 31 - within)
    low = _left(x.low, within)
    return _where(is_far, Words(low, _ZERO.low), Words(_or(_left(x.high, within), crossing), low))


def _shift_right(x: Words, count: Words, signed: bool) -> Words:
    within, is_far = _and(count.low, 31), ops.greater(count.low, 31)
    high = (_right if signed else _right_unsigned)(x.high, within)
    low = _or(_right_unsigned(x.low, within), _left(_left(x.high, 1), 31 - within))
    return _where(is_far, Words(_right(x.high, 31) if signed else _ZERO.high, high), Words(high, low))


def _divide(a: Words, b: Words, dividends: Range, divisors: Range) -> Words:
    if dividends.within(INT32) and divisors.within(INT32):  # only −2³¹ ÷ −1 needs a second word
        flips = ops.equal(b.low, -1)
        return _negated_where(flips, Words.of(ops.divide(a.low, ops.where(flips, 1, b.low))))
    x, y = (z if known.low >= 0 else _absolute(z) for z, known in ((a, dividends), (b, divisors)))
    bits, room = dividends.size.bit_length(), 31 - divisors.size.bit_length()
    whole = _short_division(x, y.low, bits, room) if room > 0 else _long_division(x, y, bits)
    if min(dividends.low, divisors.low) >= 0:
        return whole
    return _negated_where(ops.binary(tosa.LOGICAL_XOR, _is_negative(a), _is_negative(b)), whole)


def _short_division(x: Words, divisor: Value, bits: int, room: int) -> Words:
    """As on paper, `room` bits at a time: that many fit into int32 beside a remainder."""
    rest, quotient = _ZERO.low, []
    for word, count in ((x.high, bits - 32), (x.low, min(bits, 32))):
        whole = ops.full(ops.broadcast_shapes(word.shape, divisor.shape), 0, _I32)
        for stop in range(count, 0, -room):
            width = min(room, stop)
            rest = _or(_left(rest, width), _and(_right_unsigned(word, stop - width), (1 << width) - 1))
            digit = ops.divide(rest, divisor)
            rest, whole = rest - digit * divisor, _or(_left(whole, width), digit)
        quotient.append(whole)
    return Words(*quotient)


def _long_division(x: Words, divisor: Words, bits: int) -> Words:
    """One bit at a time. Neither operand has a sign, and each is 2⁶³ at most."""

    def doubled(z: Words, bit: Value) -> Words:
        return Words(_or(_left(z.high, 1), _right_unsigned(z.low, 31)), _or(_left(z.low, 1), bit))

    rest = whole = _ZERO
    for place in reversed(range(max(bits, 1))):
        rest = doubled(rest, _and(_right_unsigned(x.high if place > 31 else x.low, place % 32), 1))
        less = _subtract(rest, divisor)
        fits = ops.greater_equal(less.high, 0)
        rest, whole = _where(fits, less, rest), doubled(whole, convert(fits, _I32))
    return whole


def _sum(x: Words, axis: int) -> Words:
    shape = x.low.shape
    if shape[axis] <= _MOST_DIGITS_SUMMED:
        return _carried([tosa.REDUCE_SUM(digit, axis=axis) for digit in _digits(x)])
    before, count, after = around(shape, axis)

    def in_blocks(word: Value) -> Value:
        widths = [(0, 0), (0, -count % _MOST_DIGITS_SUMMED), (0, 0)]
        padded = ops.pad(ops.reshape(word, (before, count, after)), widths)
        return ops.reshape(padded, (before, -1, _MOST_DIGITS_SUMMED, after))

    total = _sum(_sum(x.each(in_blocks), 2), 1)
    return total.each(lambda word: ops.reshape(word, (*shape[:axis], 1, *shape[axis + 1 :])))


def _extreme(node: Node, x: Words) -> Words:
    (high,) = node.remake(x.high)
    loser = _I32.lowest if node.op is tosa.REDUCE_MAX else _I32.highest
    (low,) = node.remake(ops.where(ops.equal(x.high, high), _ordered(x.low), loser))
    return Words(high, _ordered(low))


def _from_float(x: Value) -> Words:
    """Rounded and saturated, as by TOSA's CAST. A float beyond int32 is a whole number already."""
    x = convert(x, _F32)
    size = tosa.ABS(x)
    high = tosa.FLOOR(size * 2.0**-32)
    rest = size - high * 2.0**32
    low = convert(ops.where(ops.less(rest, 2.0**31), rest, rest - 2.0**32), _I32)
    whole = _negated_where(ops.less(x, 0), Words(convert(high, _I32), low))
    lowest, highest = (Words.of(constant(end, DType.INT64)) for end in Range.of(DType.INT64).ends)
    return _where(ops.greater_equal(size, 2.0**63), _where(ops.less(x, 0), lowest, highest), whole)


def _cast(x: Words, dtype: DType) -> Value:
    if dtype is DType.BOOL:
        return convert(_or(x.high, x.low), dtype)
    if not dtype.is_float:
        return convert(x.low, dtype)
    # With its sign, the low word is the whole of a small negative number, and nothing cancels.
    high = convert(x.high, _F32) + ops.where(ops.less(x.low, 0), constant(1, _F32), 0)
    return convert(high * 2.0**32 + convert(x.low, _F32), dtype)


def _moved(node: Node, operands: Sequence[Words | Value]) -> Words:
    """The same operator on each word."""

    def on(word: int) -> Value:
        fill = node.attrs.get("pad_const")
        changes = {} if fill is None else {"pad_const": Words.of(constant(fill, DType.INT64))[word].data}
        return node.remake(*(x[word] if isinstance(x, Words) else x for x in operands), **changes)[0]

    return Words(on(0), on(1))


_BITWISE = (tosa.BITWISE_AND, tosa.BITWISE_NOT, tosa.BITWISE_OR, tosa.BITWISE_XOR)
_ARITHMETIC: dict[Op, Callable[..., Words | Value]] = {
    tosa.ABS: _absolute,
    tosa.ADD: _add,
    tosa.SUB: _subtract,
    tosa.MUL: _multiply,
    tosa.NEGATE: functools.partial(_subtract, _ZERO),
    tosa.EQUAL: _equal,
    tosa.GREATER: functools.partial(_compare, tosa.GREATER),
    tosa.GREATER_EQUAL: functools.partial(_compare, tosa.GREATER_EQUAL),
    tosa.MAXIMUM: lambda a, b: _where(_compare(tosa.GREATER, a, b), a, b),
    tosa.MINIMUM: lambda a, b: _where(_compare(tosa.GREATER, a, b), b, a),
    tosa.LOGICAL_LEFT_SHIFT: _shift_left,
    tosa.LOGICAL_RIGHT_SHIFT: functools.partial(_shift_right, signed=False),
    tosa.ARITHMETIC_RIGHT_SHIFT: functools.partial(_shift_right, signed=True),
}


def in_words(node: Node, operands: Sequence[Words | Value], ranges: Sequence[Range]) -> Words | Value:
    """The result of a node that would be legal on int32. Each int64 comes and goes as `Words`."""
    op, wide = node.op, [x for x in operands if isinstance(x, Words)]
    if op.moves_data or op in (tosa.SELECT, *_BITWISE):
        return _moved(node, operands)
    if op is tosa.CAST:
        x = operands[0]
        return _cast(x, node.output.dtype) if isinstance(x, Words) else _from_float(x)
    if op is tosa.INTDIV:
        return _divide(wide[0], wide[1], ranges[0], ranges[1])
    if op is tosa.REDUCE_SUM:
        return _sum(wide[0], node.attrs["axis"])
    if op in (tosa.REDUCE_MAX, tosa.REDUCE_MIN):
        return _extreme(node, wide[0])
    return _ARITHMETIC[op](*wide)
