"""Computations at the edges of each kernel's tiles, shared by the tests of every way to build the C."""

import itertools

import numpy as np

from support.engines import Case
from support.random_graphs import random_graph
from tosmith import ops
from tosmith.ir import DType, Graph, TensorType, constant, placeholder, tosa

F32, F16, BF16, E4M3, E5M2 = DType.FP32, DType.FP16, DType.BF16, DType.FP8E4M3, DType.FP8E5M2
BOOL, I4, I8, I16, I32, I48 = DType.BOOL, DType.INT4, DType.INT8, DType.INT16, DType.INT32, DType.INT48
# below, at and above one, two and four vectors of 4, 8 and 16 lanes
EDGES = (1, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 130)


def random_graphs(seeds=range(6)):
    case = Case()
    for seed in seeds:
        case.include(*random_graph(seed))
    return case


def products():
    case = Case(1)
    for columns, rows in zip(EDGES, itertools.cycle((1, 2, 5, 6, 7, 13, 29))):
        a = case.input(1, rows, 9)
        case.expect(ops.relu(ops.matmul(a, case.weights(9, columns)) + case.weights(columns)))
        case.expect(ops.matmul(case.input(2, rows, 3), case.input(2, 3, columns)))
    case.expect(ops.matmul(case.input(70, 300), case.weights(300, 260)), "weights beyond the cache")
    case.expect(ops.matmul(case.input(3, 1, 6), case.weights(3, 6, 20)), "a batch of weights")
    case.expect(ops.matmul(*(ops.transpose(case.input(*shape), (1, 0)) for shape in ((6, 11), (19, 6)))))
    rows = case.input(5, 1, 9)
    case.expect(ops.matmul(rows, ops.reshape(rows, (5, 9, 1))), "rows with themselves")
    return case


def convolutions():
    case = Case(2)
    geometry = itertools.cycle(
        [
            ((3, 3), 1, 1, 1),
            ((1, 1), 1, 1, 0),
            ((3, 3), 2, 1, 1),
            ((5, 2), 1, 2, 3),
            ((1, 1), 2, 1, 0),
            ((1, 7), 3, 1, 2),
        ]
    )
    for channels, size, (kernel, stride, gap, pad) in zip(EDGES, itertools.cycle((7, 5, 14, 3, 9)), geometry):
        x = case.input(1 + channels % 2, size, size + 2, 3)
        window = {"strides": (stride,) * 2, "pads": [(pad, pad)] * 2, "dilations": (gap,) * 2}
        y = ops.conv(x, case.weights(channels, *kernel, 3), case.weights(channels), **window)
        case.expect(
            y * tosa.SIGMOID(y)
            if channels % 3
            else ops.prelu(y + case.input(*y.shape), case.weights(channels))
        )
    window = {"strides": (1, 2), "pads": [(1, 0), (1, 1)]}
    case.expect(
        ops.conv(case.input(1, 6, 7, 5), case.input(18, 2, 3, 5), case.input(18), **window), "varying weights"
    )
    planes = ops.transpose(case.input(1, 3, 9, 10), (0, 2, 3, 1))
    case.expect(ops.transpose(ops.conv(planes, case.weights(8, 3, 3, 3), **window), (0, 3, 1, 2)), "planes")
    case.expect(
        ops.conv(case.input(1, 4, 5, 6, 3), case.weights(9, 2, 3, 2, 3), strides=(1, 2, 1), pads=[(1, 1)] * 3)
    )
    for kernel, stride, crop in [(2, 2, 0), (3, 2, 1), (4, 2, 1), (1, 3, -2), (3, 1, -1), (5, 3, 4)]:
        weight, bias = case.weights(5, kernel, kernel + 1, 3), case.weights(5)
        case.expect(
            ops.conv_transpose(
                case.input(2, 4, 5, 3), weight, bias, strides=(stride, stride), crops=[(crop, 0), (0, crop)]
            )
        )
    for outputs, kernel in [(1, 2), (3, 4), (9, 2)]:
        x, weight = case.input(2, 4, 5, 3), case.weights(outputs, kernel, kernel, 3)
        case.expect(
            ops.conv_transpose(x, weight, case.weights(outputs), strides=(2, 2), crops=[(1, 0), (0, -1)])
        )
    for size, kernel, stride in [((1, 1), (2, 3), (8192, 8192)), ((2, 2), (130, 120), (100, 128))]:
        x, weight = case.input(1, *size, 2), case.weights(1, *kernel, 2)
        case.expect(ops.conv_transpose(x, weight, strides=stride, crops=[(1, 0), (0, -1)]), "many phases")
    for groups, pads in [(1, [(9, 9), (0, 20)]), (3, [(2, 17), (19, 0)]), (1, [(30, 0), (9, 9)])]:
        weight = case.weights(3, 3, 3, 3 // groups)
        window = {"strides": (1, 2), "pads": pads, "dilations": (9, 9), "groups": groups}
        case.expect(ops.conv(case.input(1, 4, 5, 3), weight, **window), "taps on padding alone")
    return case


def depthwise():
    case = Case(3)
    geometry = itertools.cycle(
        [((3, 3), 1, 1, 1), ((3, 3), 2, 1, 1), ((5, 5), 1, 1, 2), ((2, 3), 1, 3, 7), ((1, 17), 2, 1, 8)]
    )
    for channels, width, (kernel, stride, gap, pad) in zip(
        EDGES[1:], itertools.cycle((1, 7, 8, 9, 17, 30)), geometry
    ):
        window = {
            "strides": (stride,) * 2,
            "pads": [(pad, pad)] * 2,
            "dilations": (gap,) * 2,
            "groups": channels,
        }
        y = ops.conv(
            case.input(2, 5, width, channels),
            case.weights(channels, *kernel, 1),
            case.weights(channels),
            **window,
        )
        case.expect(ops.clamp(y, 0, 1) if channels % 2 else tosa.TANH(y))
    for channels in (1, 3):
        attrs = {"pad": (1,) * 4, "stride": (1, 1), "dilation": (1, 1), "acc_type": F32}
        operands = case.input(1, 5, 6, channels), case.input(3, 3, channels, 6), case.weights(1)
        case.expect(tosa.DEPTHWISE_CONV2D(*operands, **attrs), "multiplier")
    return case


def winograd():
    case = Case(11)
    sizes = itertools.cycle([(12, 12), (13, 11), (4, 37), (18, 23)])
    for outputs, channels, size in zip(EDGES[::2], itertools.cycle((12, 16, 17, 35)), sizes):
        x = case.input(1 + outputs % 2, *size, channels)
        y = ops.conv(
            x, case.weights(outputs, 3, 3, channels), case.weights(outputs), strides=(1, 1), pads=[(1, 1)] * 2
        )
        case.expect(ops.relu(y + case.input(*y.shape)) if outputs % 3 else y)
    x, weight = case.input(1, 90, 91, 20), case.weights(40, 3, 3, 20)
    case.expect(ops.conv(x, weight, strides=(1, 1), pads=[(1, 1)] * 2), "beyond the cache")
    wild = case.noise((1, 14, 14, 16))
    wild[0, 0, 0, 3], wild[0, 6, 7, 15], wild[0, 13, 9, 0] = np.nan, np.inf, -np.inf
    case.expect(
        ops.conv(case.given(wild), case.weights(20, 3, 3, 16), strides=(1, 1), pads=[(0, 0)] * 2),
        "not finite",
    )
    return case


def strips():
    case = Case(12)

    def pointwise(x, channels, stride=1):
        weight = case.weights(channels, 1, 1, x.shape[-1], span=(-0.3, 0.3))
        return ops.conv(x, weight, case.weights(channels), strides=(stride, stride), pads=[(0, 0)] * 2)

    def spatial(x, kernel, stride=1, pad=(1, 1), gap=1):
        window = {"strides": (stride,) * 2, "pads": [pad] * 2, "dilations": (gap,) * 2, "groups": x.shape[-1]}
        return ops.relu(ops.conv(x, case.weights(x.shape[-1], kernel, kernel, 1), **window))

    x = case.input(1, 67, 61, 5)
    case.expect(pointwise(spatial(ops.relu(pointwise(x, 40)), 3), 5) + x, "inverted residual")
    case.expect(pointwise(spatial(pointwise(x, 37), 3, 2, (0, 1)), 9), "stride 2")
    case.expect(
        spatial(spatial(pointwise(x, 36), 5, pad=(2, 2)), 3, pad=(7, 9), gap=3), "rows of padding alone"
    )
    wide = pointwise(x, 34)
    case.expect(pointwise(spatial(wide, 3), 34) + wide, "a residual inside")
    wide = pointwise(case.input(1, 66, 60, 3), 35)
    pooled = ops.max_pool(wide, kernel=(2, 2), strides=(2, 2), pads=[(0, 0)] * 2)
    case.expect(pointwise(spatial(wide, 3, 2, (0, 1)), 35) + pooled, "two readers")
    case.expect(pointwise(ops.narrow(pointwise(x, 33), 1, 3, 61), 8, stride=3), "rows that nobody reads")
    return case


def rows_and_planes():
    """Kernels that put another axis than the channels in the lanes."""
    case = Case(13)
    for k, length in enumerate((*EDGES[5:], 2100)):
        x = case.input(2, 3, length, span=(-9, 9))
        case.expect((ops.softmax, ops.log_softmax)[k % 3 == 0](x) * case.weights(length))
        case.expect(ops.normalize(x + 5, [2], 1e-3, center=k % 4 > 0) + case.input(2, 3, 1))
    odd = case.noise((4, 21))
    odd[0, 3], odd[1, :20], odd[2, 20] = np.nan, -np.inf, np.inf
    case.expect(ops.softmax(case.given(odd)), "not finite")
    for dtype, (height, width) in zip(itertools.cycle((F32, I8, F16, BOOL)), itertools.pairwise(EDGES[2:-3])):
        turned = ops.transpose(case.input(2, height, width, dtype=dtype), (0, 2, 1))
        case.expect(turned + case.input(2, width, height) if dtype is F32 else turned)
    for step, dtype in [(2, F32), (3, F32), (4, I8)]:
        case.expect(
            ops.strided_slice(
                case.input(2, 32 * step, dtype=dtype), [slice(None), slice(step - 1, None, step)]
            )
        )
    for outputs, width in [(1, 70), (2, 33), (3, 131)]:
        planes = ops.transpose(case.input(1, 3, 7, width), (0, 2, 3, 1))
        y = ops.conv(
            planes, case.weights(outputs, 5, 5, 3), case.weights(outputs), strides=(1, 1), pads=[(2, 2)] * 2
        )
        case.expect(tosa.TANH(y), "few outputs")
    return case


def reductions():
    case = Case(4)
    kinds = itertools.cycle(
        (tosa.REDUCE_SUM, tosa.REDUCE_MAX, tosa.REDUCE_MIN, tosa.REDUCE_PRODUCT, tosa.ARGMAX)
    )
    for size, op in zip((*EDGES, 2100), kinds, strict=False):
        x = case.input(3, size, span=(0.9, 1.1))
        case.expect(op(x, axis=1))
        case.expect(op(case.input(5, size), axis=0))
    case.expect(ops.softmax(case.input(4, 37)))
    case.expect(tosa.REDUCE_SUM(case.input(300, 2), axis=0))
    odd = case.noise((6, 21))
    odd[0, 3], odd[1], odd[2], odd[3, 20], odd[4, 0], odd[2, 0] = (
        np.nan,
        np.nan,
        -np.inf,
        np.inf,
        np.nan,
        np.nan,
    )
    for nan_mode, op, axis in itertools.product(
        ("PROPAGATE", "IGNORE"), (tosa.REDUCE_MAX, tosa.REDUCE_MIN, tosa.ARGMAX), (0, 1)
    ):
        case.expect(op(case.given(odd), axis=axis, nan_mode=nan_mode), nan_mode)
    case.expect(tosa.MAX_POOL2D(case.input(1, 7, 9, 20), kernel=(9, 5), stride=(1, 2), pad=(4, 4, 2, 2)))
    vast = {"kernel": (21, 12), "stride": (1, 2), "pad": (10, 10, 11, 2)}
    case.expect(tosa.MAX_POOL2D(case.input(1, 4, 5, 3), **vast))
    case.expect(tosa.AVG_POOL2D(case.input(1, 4, 5, 3, dtype=I8), acc_type=I32, input_zp=7, **vast))
    window = {"kernel": (3, 2), "stride": (2, 1), "pad": (1, 1, 1, 0)}
    for nan_mode in ("PROPAGATE", "IGNORE"):
        case.expect(tosa.MAX_POOL2D(case.given(odd.reshape(1, 7, 6, 3)), nan_mode=nan_mode, **window))
    for dtype, channels in [(F32, 1), (F32, 17), (F16, 8), (I8, 5), (I16, 33)]:
        x, zero_points = (
            case.input(2, 5, 6, channels, dtype=dtype),
            {"input_zp": -3, "output_zp": 9} if dtype is I8 else {},
        )
        case.expect(tosa.MAX_POOL2D(x, **window))
        case.expect(tosa.AVG_POOL2D(x, acc_type=F32 if dtype.is_float else I32, **window, **zero_points))
    for op, dtype in [
        (tosa.REDUCE_ALL, BOOL),
        (tosa.REDUCE_ANY, BOOL),
        (tosa.REDUCE_MIN, I8),
        (tosa.REDUCE_SUM, I32),
        (tosa.ARGMAX, I16),
    ]:
        x = case.input(2, 19, dtype=dtype, span=(-100, 100))
        case.expect(op(x, axis=0)), case.expect(op(x, axis=1))
    return case


def movement():
    case = Case(5)
    for dtype in (F32, I8, F16, BOOL):
        x, y = case.input(2, 5, 7, dtype=dtype), case.input(2, 5, 18, dtype=dtype)
        joined = ops.concat([x, ops.reverse(y, 2), x, case.weights(2, 5, 1, dtype=dtype)], 2)
        case.expect(ops.pad(ops.transpose(joined, (2, 0, 1)), [(1, 2), (0, 1), (3, 0)], 1))
        case.expect(ops.tile(ops.strided_slice(y, [slice(1), slice(None), slice(1, None, 3)]), (2, 1, 3)))
        case.expect(x, "an input as it is")
    for dtype, channels in [(F32, 1), (F32, 20), (I8, 3), (BF16, 16)]:
        values = case.input(2, 9, channels, dtype=dtype)
        case.expect(tosa.GATHER(values, case.input(2, 19, dtype=I32, span=(0, 8))))
        places = case.given(np.array([[8, 0, 3], [1, 2, 7]], np.int32))
        case.expect(tosa.SCATTER(values, places, case.input(2, 3, channels, dtype=dtype)))
    for dtype, channels, mode in itertools.product((F32, I8, I16), (1, 9), ("NEAREST_NEIGHBOR", "BILINEAR")):
        x = case.input(1, 4, 7, channels, dtype=dtype)
        case.expect(tosa.RESIZE(x, scale=(4, 2, 3, 1), offset=(-1, 0), border=(1, 2), mode=mode))
    return case


def elementwise():
    case = Case(6)
    special = np.array(
        [np.nan, np.inf, -np.inf, 0, -0.0, 0.5, 1.5, 2.5, -0.5, -2.5, 300.7, -7e4, 3e9], np.float32
    )
    for dtype in (F32, F16, BF16):
        with np.errstate(over="ignore"):
            x, y = (
                case.given(special.astype(dtype.numpy)[:, None]),
                case.given(special.astype(dtype.numpy)[None]),
            )
        for op in (tosa.ADD, tosa.MUL, tosa.EQUAL, tosa.GREATER, tosa.GREATER_EQUAL):
            case.expect(op(x, y))
        for nan_mode in ("PROPAGATE", "IGNORE"):
            (
                case.expect(tosa.MAXIMUM(x, y, nan_mode=nan_mode)),
                case.expect(tosa.MINIMUM(x, y, nan_mode=nan_mode)),
            )
            case.expect(tosa.CLAMP(x, min_val=-1, max_val=2, nan_mode=nan_mode))
        for target in (I8, I32):
            case.expect(tosa.CAST(x, dtype=target))
    for dtype in (I8, I16, I32):
        x, y = case.input(21, dtype=dtype), case.input(21, dtype=dtype)
        counts = case.input(21, dtype=dtype, span=(0, dtype.bits - 1))
        case.expect(tosa.BITWISE_XOR(tosa.BITWISE_AND(x, y), tosa.BITWISE_OR(tosa.BITWISE_NOT(x), counts)))
        case.expect(tosa.LOGICAL_LEFT_SHIFT(x, counts)), case.expect(tosa.LOGICAL_RIGHT_SHIFT(x, counts))
        case.expect(tosa.ARITHMETIC_RIGHT_SHIFT(x, counts, round=dtype is not I16))
        case.expect(tosa.MUL(x, y, shift=31 if dtype is I32 else 0))
        case.expect(tosa.NEGATE(x, input1_zp=100 * (dtype is I8), output_zp=-5 * (dtype is I8)))
        case.expect(tosa.SELECT(tosa.LOGICAL_NOT(tosa.CAST(counts, dtype=BOOL)), x, y))
        for target in (each for each in (I8, I16, I32, F32) if each is not dtype):
            case.expect(tosa.CAST(x, dtype=target))
    x = case.input(40, dtype=I32)
    case.expect(tosa.INTDIV(x, case.given(np.r_[-20:0, 1:21].astype(np.int32) ** 3)))
    case.expect(tosa.CLZ(tosa.LOGICAL_RIGHT_SHIFT(x, case.input(40, dtype=I32, span=(0, 31)))))
    case.expect(tosa.TABLE(case.input(37, dtype=I8), table=case.noise(256, I8)))
    case.expect(tosa.TABLE(case.input(37, dtype=I16), table=case.noise(513, I16, (-16000, 16000))))
    large, counts = case.input(1, dtype=I32, span=(2**30, 2**31 - 1)), constant(np.int32([25, 26, 27]))
    for dtype, entries in [(I8, 256), (I16, 513)]:
        small = tosa.CAST(tosa.ARITHMETIC_RIGHT_SHIFT(large, counts), dtype=dtype)
        case.expect(tosa.TABLE(small, table=case.noise(entries, dtype, (-99, 99))), "wild idle lanes")
    return case


def _rescaled(case, x, dtype, shift, **attrs):
    channels = x.shape[-1]
    multiplier = case.noise(
        channels, I32, (1 << 30, 2**31 - 1) if attrs.get("scale32", True) else (1 << 14, 2**15 - 1)
    )
    shifts = case.noise(channels, I8, (shift, shift + 2))
    return tosa.RESCALE(x, multiplier=multiplier, shift=shifts, per_channel=True, dtype=dtype, **attrs)


def other_types():
    case = Case(7)
    for op, kinds, varying in itertools.product(
        (tosa.CONV2D, tosa.DEPTHWISE_CONV2D, tosa.TRANSPOSE_CONV2D),
        [(I8, I8, I32), (I8, I4, I32), (I16, I8, I48), (F16, F16, F16), (E4M3, E4M3, F16)],
        (False, True),
    ):
        if varying and kinds[1].is_float:
            continue
        shape = (3, 3, 18, 1) if op is tosa.DEPTHWISE_CONV2D else (18, 3, 3, 18)
        attrs = (
            {"out_pad": (0, 1, -1, 0)}
            if op is tosa.TRANSPOSE_CONV2D
            else {"pad": (1,) * 4, "dilation": (1, 1)}
        )
        attrs |= {"input_zp": -7 * (kinds[0] is I8), "weight_zp": 3 * (kinds[1] is I8), "stride": (2, 1)}
        weight = (case.input if varying else case.weights)(*shape, dtype=kinds[1])
        bias = case.weights(18, dtype=kinds[2], span=(-9, 9))
        y = op(case.input(1, 5, 4, 18, dtype=kinds[0]), weight, bias, acc_type=kinds[2], **attrs)
        case.expect(
            y
            if varying or kinds[2] is F16
            else _rescaled(case, y, kinds[0], 25 if kinds[2] is I48 else 40, scale32=kinds[2] is I32)
        )
    for dtype, result in [(I8, I32), (I16, I48), (BF16, F32)]:
        zero_points = {"a_zp": 5, "b_zp": -128} if dtype is I8 else {}
        case.expect(
            tosa.MATMUL(
                case.input(2, 5, 7, dtype=dtype),
                case.input(2, 7, 19, dtype=dtype),
                dtype=result,
                **zero_points,
            )
        )
    x = case.input(9, 21, dtype=I32, span=(-(1 << 12), 1 << 12))
    case.expect(_rescaled(case, x, I8, 34, rounding_mode="DOUBLE_ROUND", output_zp=-20))
    case.expect(_rescaled(case, x, I32, 30, rounding_mode="DOUBLE_ROUND"))
    case.expect(_rescaled(case, case.input(9, 5, dtype=I8), I16, 26, input_unsigned=True, input_zp=-128))
    case.expect(_rescaled(case, case.input(9, 5, dtype=I16), I8, 36, output_unsigned=True, output_zp=-100))
    for shape in [(2, 4, 8), (1, 1, 256)]:
        for y in tosa.FFT2D.apply([case.input(*shape), case.input(*shape)], {"inverse": shape[0] == 1}):
            case.expect(y)
        for y in tosa.RFFT2D.apply([case.input(*shape)], {}):
            case.expect(y)
    return case


def integer_products():
    """Runs of taps around each group size, with weights at both ends of their range."""
    case = Case(9)
    geometry = itertools.cycle([((1, 1), 0), ((3, 3), 1), ((2, 1), 0)])
    for k, (channels, inner, (kernel, pad)) in enumerate(
        zip(EDGES, itertools.cycle((1, 2, 3, 4, 5, 7, 8, 19)), geometry)
    ):
        x = case.input(1, 4, 5 + k % 3, inner, dtype=I8)
        weight, bias = (
            case.weights(channels, *kernel, inner, dtype=I8),
            case.weights(channels, dtype=I32, span=(-999, 999)),
        )
        zero_points = {"input_zp": (-128, 0, 37)[k % 3], "weight_zp": (0, 0, 0, -20)[k % 4]}
        y = ops.conv(x, weight, bias, strides=(1, 1 + k % 2), pads=[(pad, pad)] * 2, **zero_points)
        rounding = ("DOUBLE_ROUND", "SINGLE_ROUND")[k % 5 == 0]
        case.expect(_rescaled(case, y, I8, 38, rounding_mode=rounding, output_zp=(-128, 5)[k % 2]))
        a, b = case.input(1, 1 + k % 4, inner + 30, dtype=I8), case.weights(1, inner + 30, channels, dtype=I8)
        case.expect(tosa.MATMUL(a, b, dtype=I32, a_zp=zero_points["input_zp"], b_zp=zero_points["weight_zp"]))
    worst = case.given(np.full((1, 3, 64), -128, np.int8))
    case.expect(
        tosa.MATMUL(worst, constant(np.tile(np.int8([-128, 127]), (1, 64, 9))), dtype=I32), "saturation"
    )
    planes = ops.transpose(case.input(1, 3, 6, 7, dtype=I8), (0, 2, 3, 1))
    window = {"strides": (1, 1), "pads": [(1, 1)] * 2}
    case.expect(ops.conv(planes, case.weights(8, 3, 3, 3, dtype=I8), input_zp=9, **window), "planes")
    wide = ops.conv(case.input(1, 3, 3, 200, dtype=I16), case.weights(17, 3, 3, 200, dtype=I8), **window)
    case.expect(wide, "needs 48 bits")
    return case


def rescales():
    """Every shift, on small values so that ties are common, and on values as large as TOSA allows."""
    case = Case(10)
    multipliers = [1 << 30, 2**31 - 1, 3 << 29, 1, 0, *case.noise(12, I32, (1 << 30, 2**31 - 1))]
    spans = [(9, 20), (17, 31), (24, 40), (31, 33), (32, 34), (33, 45), (45, 62)]
    for k, (span, rounding) in enumerate(itertools.product(spans, ("SINGLE_ROUND", "DOUBLE_ROUND"))):
        attrs = {
            "multiplier": multipliers,
            "shift": case.noise(17, I8, span),
            "per_channel": True,
            "rounding_mode": rounding,
        }
        small = tosa.CAST(case.input(64, 17, dtype=I8 if span[0] < 17 else I16), dtype=I32)
        case.expect(tosa.RESCALE(small, dtype=I32, **attrs))
        case.expect(tosa.RESCALE(small, dtype=I8, output_zp=(-128, 127, 0)[k % 3], **attrs))
        if span[0] >= 31:
            limit = 2**30 - 1 if span[0] < 33 else 2**31 - 1
            case.expect(tosa.RESCALE(case.input(64, 17, dtype=I32, span=(-limit, limit)), dtype=I32, **attrs))
            case.expect(tosa.RESCALE(small * 30_000, dtype=I32, **attrs))
    for multiplier, shift in [(1 << 30, 11), (1 << 30, 31), (1 << 30, 32), (5 << 28, 33)]:
        attrs = {"multiplier": [multiplier], "shift": [shift], "rounding_mode": "DOUBLE_ROUND", "input_zp": 3}
        case.expect(tosa.RESCALE(case.given(np.arange(-128, 128).astype(np.int8)), dtype=I32, **attrs))
    return case


def control_flow():
    case = Case(8)
    matrix, counter = TensorType(F32, (64, 64)), TensorType(I32, ())

    def graph(function, *types):
        inputs = [placeholder(type) for type in types]
        return Graph.of(inputs, function(*inputs))

    def step(count, a, b, fixed):
        odd = ops.equal(ops.binary(tosa.BITWISE_AND, count, 1), 1)
        branches = {
            "then_graph": graph(lambda x, w: [tosa.TANH(ops.matmul(x, w) * 0.2)], matrix, matrix),
            "else_graph": graph(lambda x, w: [x], matrix, matrix),
        }
        return [count + 1, tosa.COND_IF(odd, b, fixed, **branches), ops.transpose(a, (1, 0)), fixed]

    types = (counter, matrix, matrix, matrix)
    for rounds in (0, 5):
        loop = {
            "cond_graph": graph(lambda count, *_: [ops.less(count, 5)], *types),
            "body_graph": graph(step, *types),
        }
        start = [
            case.given(np.int32(5 - rounds)),
            case.input(64, 64),
            case.weights(64, 64),
            -case.input(64, 64),
        ]
        for y in tosa.WHILE_LOOP.apply(start, loop):
            case.expect(y)
    case.expect(constant(np.arange(3, dtype=np.int32)))
    return case


CASES = (
    random_graphs,
    products,
    convolutions,
    depthwise,
    winograd,
    strips,
    rows_and_planes,
    reductions,
    movement,
    elementwise,
    other_types,
    integer_products,
    rescales,
    control_flow,
)
