"""One use of each TOSA operator for each of its legal types, on inputs where TOSA defines the result."""

import numpy as np

from tosmith.ir import (
    DType,
    Graph,
    Layer,
    Origin,
    TensorType,
    Variable,
    coming_from,
    constant,
    placeholder,
    tosa,
)

BOOL, I8, I16, I32, I48, F32 = DType.BOOL, DType.INT8, DType.INT16, DType.INT32, DType.INT48, DType.FP32
_SHAPE = (2, 3, 5)


def every_operator(wanted=lambda op, signature: True):
    """A graph with outputs named `OPERATOR/types/k`, and an array for each of its inputs."""
    inputs, outputs = _Inputs(), {}
    for op in tosa.BY_CODE.values():
        for signature in op.types:
            if wanted(op, signature):
                name = f"{op.name}/{','.join(map(str, signature))}"
                with coming_from(Origin((Layer(name, op.name),))):
                    nodes = [op.node(*use) for use in _uses(op, signature, inputs)]
                assert all(op.signature(node) == signature for node in nodes)
                results = [y for node in nodes for y in node.outputs]
                outputs |= {f"{name}/{k}": y for k, y in enumerate(results)}
    return Graph({f"x{k}": x for k, x in enumerate(inputs.arrays)}, outputs), list(inputs.arrays.values())


class _Inputs:
    def __init__(self):
        self.rng = np.random.default_rng(0)
        self.arrays = {}

    def numbers(self, dtype, shape, low=None, high=None):
        if dtype.is_float:
            return self.rng.uniform(-2 if low is None else low, high or 2, shape).astype(dtype.numpy)
        low = max(-7 if dtype is DType.INT4 else dtype.lowest, -30_000) if low is None else low
        return self.rng.integers(low, (high or min(dtype.highest, 30_000)) + 1, shape).astype(dtype.numpy)

    def __call__(self, dtype, shape=_SHAPE, low=None, high=None):
        value = placeholder(TensorType(dtype, shape))
        self.arrays[value] = self.numbers(dtype, shape, low, high)
        return value

    def fixed(self, dtype, shape):
        return constant(self.numbers(dtype, shape), dtype)


def _uses(op, signature, new):
    """(inputs, attributes) for each node."""
    first, last = signature[0], signature[-1]
    zero_point = 3 if first is I8 else 0
    match op:
        case tosa.CONV2D | tosa.CONV3D | tosa.DEPTHWISE_CONV2D | tosa.TRANSPOSE_CONV2D:
            return [_convolution(op, signature, new)]
        case tosa.MAX_POOL2D | tosa.AVG_POOL2D:
            attrs = {"kernel": (3, 2), "stride": (2, 1), "pad": (1, 1, 0, 1)}
            if op is tosa.AVG_POOL2D:
                attrs |= {"input_zp": zero_point, "output_zp": -zero_point, "acc_type": last}
            return [([new(first, (1, 5, 4, 2))], attrs)]
        case tosa.MATMUL:
            attrs = {"a_zp": zero_point, "b_zp": -2 * zero_point, "dtype": last}
            return [([new(first), new(first, (2, 5, 4))], attrs)]
        case tosa.FFT2D:
            return [
                ([new(first, (2, 4, 8)), new(first, (2, 4, 8))], {"inverse": way}) for way in (False, True)
            ]
        case tosa.RFFT2D:
            return [([new(first, (2, 4, 8))], {"local_bound": True})]
        case tosa.CLAMP:
            bounds = [(-1.5, 0.25), (0.0, np.inf)] if first.is_float else [(-100, 17)]
            return [([new(first)], {"min_val": low, "max_val": high}) for low, high in bounds]
        case tosa.ARITHMETIC_RIGHT_SHIFT | tosa.LOGICAL_LEFT_SHIFT | tosa.LOGICAL_RIGHT_SHIFT:
            variants = [{}, {"round": True}] if op.params else [{}]
            return [([new(first), new(first, _SHAPE, 0, first.bits - 1)], attrs) for attrs in variants]
        case tosa.INTDIV:
            return [([new(first), new(first, _SHAPE, low, high)], {}) for low, high in ((1, 99), (-99, -1))]
        case tosa.MUL:
            shifts = (0, 7) if first is I32 else (0,)
            return [([new(first), new(first, (2, 1, 5))], {"shift": shift}) for shift in shifts]
        case tosa.POW:
            return [([new(first, low=0.5), new(first)], {})]
        case tosa.LOG | tosa.RSQRT | tosa.RECIPROCAL:
            return [([new(first, low=0.25)], {})]
        case tosa.NEGATE:
            return [([new(first)], {"input1_zp": zero_point, "output_zp": -5 * zero_point})]
        case tosa.TABLE:
            table = new.numbers(I8, 256) if first is I8 else new.numbers(I16, 513, -16_000, 16_000)
            return [([new(first)], {"table": table})]
        case tosa.CONCAT:
            return [([new(first), new.fixed(first, (2, 4, 5)), new(first, (2, 1, 5))], {"axis": 1})]
        case tosa.GATHER:
            return [([new(first), new(I32, (2, 4), 0, 2)], {})]
        case tosa.SCATTER:
            return [([new(first), constant([[2, 0], [1, 2]], I32), new(first, (2, 2, 5))], {})]
        case tosa.RESIZE:
            modes = [] if first.is_integer and first is last else ["BILINEAR"]
            modes += ["NEAREST_NEIGHBOR"] if first is last else []
            attrs = {"scale": (4, 2, 3, 2), "offset": (-1, 0), "border": (1, 1)}
            return [([new(first, (1, 3, 4, 2))], {**attrs, "mode": mode}) for mode in modes]
        case tosa.CAST:
            reach = 200 if first.is_float or last.is_float else None
            wide = new(first, _SHAPE, *((-reach, reach) if reach and first is not I8 else ()))
            return [([wide], {"dtype": last})]
        case tosa.RESCALE:
            x = new.fixed(first, _SHAPE) if first is I48 else new(first)  # Arm's model takes no int48 input
            return [([x], {**attrs, "dtype": last}) for attrs in _rescalings(first, last)]
        case tosa.IDENTITY:
            return [([new.fixed(first, shape)], {}) for shape in ((), (3,), (5, 7))]
    attrs = _ATTRIBUTES.get(op, {"axis": 1} if any(param.name == "axis" for param in op.params) else {})
    shapes = (_SHAPE, (2, 1, 5), (1, 3, 5))
    inputs = [new(dtype, shape) for dtype, shape, _ in zip(signature, shapes, op.operands, strict=False)]
    ignores = first.is_float and any(param.name == "nan_mode" for param in op.params)
    return [(inputs, attrs), *([(inputs, {**attrs, "nan_mode": "IGNORE"})] if ignores else [])]


_ATTRIBUTES = {
    tosa.PAD: {"padding": (0, 1, 2, 0, 1, 1), "pad_const": 1},
    tosa.RESHAPE: {"shape": (5, 1, 6)},
    tosa.SLICE: {"start": (1, 0, 2), "size": (1, 2, 3)},
    tosa.TILE: {"multiples": (1, 2, 3)},
    tosa.TRANSPOSE: {"perms": (2, 0, 1)},
}


def _convolution(op, signature, new):
    source, weight, bias, _, accumulator = signature
    planar = {"pad": (1, 1, 0, 1), "stride": (2, 1), "dilation": (1, 2)}
    sizes, kernel, attrs = {
        tosa.CONV2D: ((1, 5, 6, 2), (4, 3, 2, 2), planar),
        tosa.DEPTHWISE_CONV2D: ((1, 5, 6, 2), (3, 2, 2, 2), planar),
        tosa.CONV3D: (
            (1, 3, 4, 3, 2), (4, 2, 1, 2, 2),
            {"pad": (1, 0, 0, 0, 0, 1), "stride": (2, 1, 1), "dilation": (1, 1, 2)},
        ),
        tosa.TRANSPOSE_CONV2D: ((1, 3, 4, 2), (4, 3, 2, 2), {"out_pad": (-1, 1, 0, -1), "stride": (2, 3)}),
    }[op]  # fmt: skip
    attrs |= {"input_zp": 3 * (source is I8), "weight_zp": -7 * (weight is I8), "acc_type": accumulator}
    attrs["local_bound"] = source is DType.FP16
    return [new(source, sizes), new.fixed(weight, kernel), new.fixed(bias, (4,))], attrs


def _rescalings(source, result):
    yield {"multiplier": [20_000], "shift": [18], "scale32": False}
    if source is I48:
        return
    multipliers, shifts = [(1 << 30) + 99_999 * k for k in range(5)], [30, 31, 33, 36, 40]
    zero_points = {"input_zp": 9 * (source is I8), "output_zp": -4 * (result is I8)}
    for mode in ("SINGLE_ROUND", "DOUBLE_ROUND"):
        yield {
            "multiplier": multipliers,
            "shift": shifts,
            "per_channel": True,
            "rounding_mode": mode,
            **zero_points,
        }
    if I32 not in (source, result):
        for side, dtype in (("input", source), ("output", result)):
            yield {
                "multiplier": [1 << 30],
                "shift": [31],
                f"{side}_unsigned": True,
                f"{side}_zp": dtype.lowest,
            }


def control_flow():
    """A loop that holds a branch. Each returns one of its own inputs, and a constant."""
    x, limit = placeholder(TensorType(F32, (2, 3))), placeholder(TensorType(I32, ()))

    def graph(function, *like):
        arguments = [placeholder(value.type) for value in like]
        return Graph.of(arguments, function(*arguments))

    def body(count, end, total):
        odd = tosa.EQUAL(tosa.BITWISE_AND(count, constant(1, I32)), constant(1, I32))
        branches = {
            "then_graph": graph(lambda t: [t, constant(0.5, F32)], total),
            "else_graph": graph(lambda t: [t * t, constant(-0.25, F32)], total),
        }
        squared, step = tosa.COND_IF.apply([odd, total], branches)
        return [count + 1, end, squared + step]

    with coming_from(Origin((Layer("repeat", "Loop"),))):
        carried = [constant(0, I32), limit, x]
        parts = {"cond_graph": graph(lambda count, end, _: [tosa.GREATER(end, count)], *carried)}
        count, _, total = tosa.WHILE_LOOP.apply(carried, {**parts, "body_graph": graph(body, *carried)})
    arrays = [np.linspace(-1, 1, 6, dtype=np.float32).reshape(2, 3), np.array(5, np.int32)]
    return Graph({"x": x, "limit": limit}, {"total": total, "count": count}), arrays


def with_state():
    """One variable sums the inputs, and the other gives back the input of the run before."""
    x, total, last = (placeholder(TensorType(F32, (3,))) for _ in range(3))
    with coming_from(Origin((Layer("accumulate", "Add"),))):
        summed = total + x
    variables = {
        "total": Variable(np.array([1, 2, 3], np.float32), total, summed),
        "last": Variable(np.array([-1, -2, -3], np.float32), last, x),
    }
    return Graph({"x": x}, {"sum": summed, "previous": last}, variables), [np.array([10, 20, 40], np.float32)]
