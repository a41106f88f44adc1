"""int64 and float64 at the ends of their ranges, each beside what plain NumPy or `math` makes of it."""

import math

import numpy as np

from support.engines import Case
from tosmith import ops
from tosmith.ir import DType, constant, tosa

I64, U64, F64 = DType.INT64, DType.UINT64, DType.FP64
_EDGES = [0, 1, -1, 7, -1000, 2**16, 2**31 - 1, 2**31, -(2**31), 2**32 - 1, 2**32, -(2**32), 2**53 + 1]
EDGES = np.int64([*_EDGES, 1_700_000_000_123_456_789, 2**63 - 1, -(2**63)])


def pairs_of_integers(rng):
    """Two matrices with every pair of edges, and as many random numbers of every size."""
    a, b = np.meshgrid(EDGES, EDGES)
    bits = rng.integers(-(2**63), 2**63 - 1, (2, *a.shape)) >> rng.integers(0, 64, (2, *a.shape))
    return np.r_[a, bits[0]], np.r_[b, bits[1]]


def _quotient(a, b):
    with np.errstate(all="ignore"):
        return (a - np.fmod(a, b)) // b


def _odd(b):
    return ops.binary(tosa.BITWISE_OR, b, 1)


def _count(b):
    return ops.binary(tosa.BITWISE_AND, b, 63)


def _unsigned(function):
    return lambda a, b: ops.cast(function(ops.cast(a, U64), ops.cast(b, U64)), I64)


def _on_unsigned(function):
    return lambda a, b: function(a.astype(np.uint64), b.astype(np.uint64)).astype(np.int64)


def _doubling_loop(a, b):
    def step(state):
        return [state[0] + 1, state[1] * 3 + b]

    return ops.rolled_loop(lambda state: [ops.less(state[0], 2)], step, [constant(0, I64), a])[1]


def _branches(a, b):
    is_large = ops.greater(ops.reduce_max(a, None), 2**40)
    return ops.cond(is_large, lambda _: [a - b], lambda _: [ops.cast(ops.equal(a, b), I64)])[0]


# Ours, and NumPy's.
INTEGER_FUNCTIONS = {
    "add": (ops.add, np.add),
    "subtract": (ops.subtract, np.subtract),
    "multiply": (ops.multiply, np.multiply),
    "negate": (lambda a, _: tosa.NEGATE(a), lambda a, _: -a),
    "absolute": (lambda a, _: ops.absolute(a), lambda a, _: np.abs(a)),
    "divide": (lambda a, b: ops.divide(a, _odd(b)), lambda a, b: _quotient(a, b | 1)),
    "divide by 1000": (lambda a, _: ops.divide(a, 1000), lambda a, _: _quotient(a, 1000)),
    "hash": (lambda a, _: ops.remainder(a, 10**9 + 7, floored=True), lambda a, _: a % (10**9 + 7)),
    "maximum": (ops.maximum, np.maximum),
    "minimum": (ops.minimum, np.minimum),
    "clamp": (lambda a, _: ops.clamp(a, -(2**40), 2**33), lambda a, _: a.clip(-(2**40), 2**33)),
    "greater": (ops.greater, np.greater),
    "at least": (ops.greater_equal, np.greater_equal),
    "equal": (ops.equal, np.equal),
    "bits": (lambda a, b: tosa.BITWISE_XOR(tosa.BITWISE_NOT(a), b), lambda a, b: ~a ^ b),
    "left": (lambda a, b: tosa.LOGICAL_LEFT_SHIFT(a, _count(b)), lambda a, b: a << (b & 63)),
    "right": (lambda a, b: tosa.ARITHMETIC_RIGHT_SHIFT(a, _count(b)), lambda a, b: a >> (b & 63)),
    "sum": (lambda a, _: ops.reduce_sum(a, [0]), lambda a, _: a.sum(0)),
    "sum of rows": (lambda a, _: ops.reduce_sum(a, [1]), lambda a, _: a.sum(1)),
    "running sum": (lambda a, _: ops.cumulative(tosa.ADD, a, 1), lambda a, _: a.cumsum(1)),
    "product": (lambda a, _: ops.reduce(tosa.REDUCE_PRODUCT, _odd(a), [1]), lambda a, _: (a | 1).prod(1)),
    "largest": (lambda a, _: ops.reduce_max(a, [1]), lambda a, _: a.max(1)),
    "smallest": (lambda _, b: ops.reduce_min(b, [0]), lambda _, b: b.min(0)),
    "argmax": (lambda a, _: ops.arg_max(a, 1), lambda a, _: a.argmax(1).astype(np.int32)),
    "matmul": (lambda a, b: ops.matmul(ops.transpose(a, (1, 0)), b), lambda a, b: a.T @ b),
    "pad": (
        lambda a, _: ops.pad(a, [(1, 0), (0, 2)], -(2**40) - 3),
        lambda a, _: np.pad(a, [(1, 0), (0, 2)], constant_values=-(2**40) - 3),
    ),
    "gather": (
        lambda a, b: ops.gather_elements(a, ops.binary(tosa.BITWISE_AND, b, 15), 1),
        lambda a, b: np.take_along_axis(a, b & 15, 1),
    ),
    "to bool": (lambda a, _: ops.cast(a, DType.BOOL), lambda a, _: a != 0),
    "to int8": (lambda a, _: ops.cast(a, DType.INT8), lambda a, _: a.astype(np.int8)),
    "from uint32": (lambda a, _: ops.cast(ops.cast(a, DType.UINT32), I64), lambda a, _: a & 0xFFFFFFFF),
    "unsigned order": (_unsigned(ops.maximum), _on_unsigned(np.maximum)),
    "unsigned shift": (
        _unsigned(lambda a, b: tosa.LOGICAL_RIGHT_SHIFT(a, _count(b))),
        _on_unsigned(lambda a, b: a >> (b & 63)),
    ),
    "unsigned quotient": (_unsigned(lambda a, _: ops.divide(a, 10)), _on_unsigned(lambda a, _: a // 10)),
    "loop": (_doubling_loop, lambda a, b: (a * 3 + b) * 3 + b),
    "branches": (_branches, np.subtract),
}


class WideCase(Case):
    """Each output has an answer from outside tosmith, and the units in the last place that it may miss."""

    def __init__(self):
        super().__init__()
        self.answers = []

    def answer(self, value, array, label="", ulps=0):
        self.expect(value, label)
        self.answers.append((np.asarray(array), ulps))

    def compare(self, results, tolerance=None):
        for name, got, (want, ulps) in zip(self.outputs, results, self.answers, strict=True):
            if not ulps:
                np.testing.assert_array_equal(got, want, err_msg=name, strict=True)
                continue
            finite = np.isfinite(want)
            np.testing.assert_array_equal(got[~finite], want[~finite], err_msg=name, strict=True)
            missed = np.abs(got[finite] - want[finite]) / np.spacing(np.abs(want[finite]))
            assert missed.max() <= ulps, (name, missed.max(), want[finite][missed.argmax()])


def long_integers():
    case = WideCase()
    arrays = pairs_of_integers(case.rng)
    a, b = map(case.given, arrays)
    for name, (ours, theirs) in INTEGER_FUNCTIONS.items():
        case.answer(ours(a, b), theirs(*arrays), name)
    for dtype in (DType.FP32, F64):
        case.answer(ops.cast(a, dtype), arrays[0].astype(dtype.numpy))
        case.answer(
            ops.cast(ops.cast(a, U64), dtype), arrays[0].astype(np.uint64).astype(dtype.numpy), ulps=1
        )
        x = np.array([np.nan, np.inf, -np.inf, 2.0**63, -(2.0**63), 3e9, -2.7, 2.0**62], dtype.numpy)
        whole = np.int64([0, 2**63 - 1, -(2**63), 2**63 - 1, -(2**63), 3e9, -2, 2**62])
        case.answer(ops.cast(case.given(x), I64), whole)
        case.answer(ops.cast(case.given(x), DType.INT16), whole.clip(-(2**15), 2**15 - 1).astype(np.int16))
        bits = ops.cast(ops.cast(case.given(x[[3, 5, 7]]), U64), I64)
        case.answer(bits, np.int64([-(2**63), 3e9, 2**62]))
    return case


def double_functions():
    """The limits are OpenCL's, which are the widest of our engines."""
    case = WideCase()
    special = [0, -0.0, np.inf, -np.inf, np.nan, 1, 709.7, 709.8, -708, -745, -746, 2**52 + 1, 5e-324, np.pi]
    any_bits = case.rng.integers(0, 2**64, 2000, np.uint64).view(np.float64)
    x = np.r_[np.where(np.isnan(any_bits), 1, any_bits), case.rng.normal(0, 3, 2000), special]
    y, given = case.rng.permutation(x), case.given(x)
    with np.errstate(all="ignore"):
        for op, function, ulps in [
            (tosa.EXP, np.exp, 3),
            (tosa.LOG, np.log, 3),
            (tosa.TANH, np.tanh, 5),
            (tosa.ERF, np.vectorize(math.erf), 16),
            (tosa.SIGMOID, lambda x: 1 / (1 + np.exp(-x)), 5),
            (tosa.SIN, np.sin, 4),
            (tosa.COS, np.cos, 4),
            (tosa.RECIPROCAL, np.reciprocal, 0),
            (tosa.FLOOR, np.floor, 0),
            (tosa.CEIL, np.ceil, 0),
            (ops.sqrt, np.sqrt, 0),
        ]:
            case.answer(op(given), function(x), ulps=ulps)
        for ours, theirs, ulps in [
            (ops.subtract, np.subtract, 0),
            (ops.divide, np.divide, 0),
            (ops.maximum, np.maximum, 0),
            (ops.greater, np.greater, 0),
            (ops.power, np.power, 1),
            (lambda a, b: ops.remainder(a, b, floored=False), np.fmod, 0),
            (lambda a, b: ops.remainder(a, b, floored=True), np.mod, 0),
        ]:
            case.answer(ours(given, case.given(y)), theirs(x, y), ulps=ulps)
        case.answer(ops.cast(given, DType.FP32), x.astype(np.float32))
    seconds = 1.7e9 + case.rng.integers(0, 10**8, 50) / 8
    case.answer(ops.floor_divide(case.given(seconds), 86400), seconds // 86400)
    case.answer(ops.floor_divide(case.given(-seconds), 0.1), -seconds // 0.1)
    return case


def double_layers():
    """Whole numbers beyond float32, so that every sum is exact."""
    case = WideCase()
    x, w = (
        case.rng.integers(-(2**bits), 2**bits, shape)
        for bits, shape in [(35, (1, 6, 7, 9)), (9, (4, 3, 3, 9))]
    )
    given, weight, bias = case.given(x.astype(float)), constant(w, F64), constant(np.full(4, 2.0**40 + 1))
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)]), (3, 3), (1, 2)
    )
    same = {"strides": (1, 1), "pads": [(1, 1), (1, 1)]}
    dense = np.einsum("nhwcij,oijc->nhwo", windows, w) + 2**40 + 1
    case.answer(ops.conv(given, weight, bias, **same), dense.astype(float))
    each = ops.conv(given, constant(w[0].transpose(2, 0, 1)[..., None], F64), groups=9, **same)
    case.answer(each, np.einsum("nhwcij,ijc->nhwc", windows, w[0]).astype(float))
    rows = ops.reshape(given, (42, 9))
    case.answer(
        ops.matmul(rows, constant(w.reshape(9, 36), F64)), (x.reshape(42, 9) @ w.reshape(9, 36)) * 1.0
    )
    halves = x[:, :, :6].reshape(1, 3, 2, 3, 2, 9)
    pool = {"kernel": (2, 2), "stride": (2, 2), "pad": (0,) * 4}
    even = ops.narrow(given, 2, 0, 6)
    case.answer(tosa.AVG_POOL2D(even, acc_type=DType.FP32, **pool), halves.mean((2, 4)))
    case.answer(tosa.MAX_POOL2D(even, **pool), halves.max((2, 4)).astype(float))
    for axis in (1, 3):
        case.answer(ops.reduce_sum(given, [axis]), x.sum(axis).astype(float))
        case.answer(ops.reduce_min(given, [axis]), x.min(axis).astype(float))
        case.answer(ops.arg_max(given + 2.0**50, axis), x.argmax(axis).astype(np.int32))
    case.answer(ops.transpose(rows, (1, 0)) * 3, x.reshape(42, 9).T * 3.0)
    case.answer(
        ops.pad(rows, [(1, 1), (0, 1)], 1e300),
        np.pad(x.reshape(42, 9) * 1.0, [(1, 1), (0, 1)], constant_values=1e300),
    )
    scores = case.rng.normal(0, 1, (3, 20))
    case.answer(
        ops.softmax(case.given(scores)), np.exp(scores) / np.exp(scores).sum(1, keepdims=True), ulps=16
    )
    return case


def exact_powers():
    """Every whole power of these that the type holds."""
    case = WideCase()
    for dtype, digits in ((np.float32, 24), (np.float64, 53)):
        known = [(b, n, b**n) for b in range(2, 300) for n in range(60) if b**n <= 2**digits]
        known += [(2, n, 2.0**n) for n in range(-149, 128)] + [(b**4, 0.75, b**3) for b in range(1, 60)]
        bases, exponents, powers = np.array(known, dtype).T
        case.answer(ops.power(case.given(bases), case.given(exponents)), powers)
    return case


WIDE_CASES = (long_integers, double_functions, double_layers, exact_powers)
