"""Seeded small legal float32 graphs, with inputs on which rounding cannot change a result by much."""

import math

import numpy as np

import tosmith
from tosmith.ir import (
    DType,
    Graph,
    Layer,
    Origin,
    TensorSpec,
    TensorType,
    coming_from,
    constant,
    interpret,
    placeholder,
    tosa,
)

F32 = DType.FP32
_CHANNELS = (1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 33)
_MOST_ELEMENTS = 20_000
_LARGEST_VALUE = 8.0
_NARROWEST_GAP = 2e-3


def random_graph(seed, nodes=12):
    """A graph of `nodes` layers, each of one to a few operators, and an array for each of its inputs."""
    builder = _Builder(np.random.default_rng(seed))
    while len(builder.layers) < nodes:
        builder.grow()
    return builder.finish()


def model_of(graph):
    def specs(values):
        return {name: TensorSpec(value.dtype.numpy, value.shape) for name, value in values.items()}

    return tosmith.Model(graph, specs(graph.inputs), specs(graph.outputs))


class _Builder:
    def __init__(self, rng):
        self.rng = rng
        self.inputs = {}
        self.arrays = {}
        self.layers = []
        self.first = self.input((self.pick(1, 1, 2), *rng.integers(3, 14, 2), self.pick(*_CHANNELS)))

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def between(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def noise(self, *shape, scale=1.0):
        return (self.rng.uniform(-1, 1, shape) * scale).astype(np.float32)

    def input(self, shape):
        value = placeholder(TensorType(F32, tuple(map(int, shape))))
        self.inputs[f"x{len(self.inputs)}"] = value
        self.arrays[value] = self.noise(*shape, scale=2)
        return value

    def array(self, value):
        """What `value` holds on this graph's inputs."""
        if value not in self.arrays:
            graph = Graph.of(self.inputs.values(), [value])
            (self.arrays[value],) = interpret(graph, [self.arrays[x] for x in self.inputs.values()])
        return self.arrays[value]

    def partner(self, shape, other_than=None):
        """Another operand of exactly `shape`: an earlier value, a new input or a constant."""
        earlier = [x for x in (self.first, *self.layers) if x.shape == shape and x is not other_than]
        if earlier and self.rng.random() < 0.7:
            return self.pick(*earlier)
        if len(self.inputs) < 3 and self.rng.random() < 0.3:
            return self.input(shape)
        return constant(self.noise(*shape))

    def broadcastable(self, x):
        thinned = tuple(self.pick(1, dim) for dim in x.shape)
        channels = (1,) * (x.rank - 1) + x.shape[-1:]
        return self.partner(self.pick(x.shape, x.shape, thinned, channels), x)

    def grow(self):
        known = [self.first, *self.layers]
        x = known[-1] if self.rng.random() < 0.7 else self.pick(*known)
        make = self.pick(*_LAYERS)
        kind = make.__name__.strip("_")
        with coming_from(Origin((Layer(f"{kind}_{len(self.layers)}", kind),))):
            y = make(self, x)
            if y is None or y.size > _MOST_ELEMENTS:
                return
            if (largest := np.abs(self.array(y)).max()) > _LARGEST_VALUE:
                y = y * (2 / largest)
        self.layers.append(y)

    def finish(self):
        read = {x for node in Graph.of([], self.layers).nodes for x in node.inputs}
        shared = self.pick(*self.layers)
        outputs = [y for y in self.layers if y not in read or y is shared]
        used = Graph.of([], outputs).uses
        inputs = {name: x for name, x in self.inputs.items() if x in used}
        graph = Graph(inputs, {f"y{k}": y for k, y in enumerate(outputs)})
        return graph, [self.arrays[x] for x in inputs.values()]


def _with_rank(x, rank):
    if x.rank == rank:
        return x
    shape = (1,) * rank + x.shape
    return tosa.RESHAPE(x, shape=(math.prod(shape[: 1 - rank]), *shape[1 - rank :]))


def _window(b, x, pooling):
    """A kernel, and geometry whose last window ends exactly at the padded edge."""
    axes = []
    for size in x.shape[1:3]:
        while True:
            kernel, stride = b.pick(1, 2, 3, 3, 5), b.pick(1, 1, 2, 2, 3)
            dilation = 1 if pooling else b.pick(1, 1, 1, 2)
            edges = [b.between(0, kernel - 1) for _ in range(2)]
            travel = size + sum(edges) - (kernel - 1) * dilation - 1
            if travel >= 0 and travel % stride == 0:
                break
        axes.append((kernel, edges, stride, dilation))
    kernel, (rows, columns), stride, dilation = zip(*axes, strict=True)
    return kernel, {"pad": rows + columns, "stride": stride} | ({} if pooling else {"dilation": dilation})


def _convolve(b, op, x, weight_shape, channels, **geometry):
    weight = b.noise(*weight_shape, scale=math.sqrt(3 * channels / math.prod(weight_shape)))
    bias = b.noise(b.pick(channels, channels, 1))
    return op(x, constant(weight), constant(bias), acc_type=F32, **geometry)


def _conv(b, x):
    x, channels = _with_rank(x, 4), b.pick(*_CHANNELS)
    pointwise = (1, 1), {"pad": (0,) * 4, "stride": (1, 1), "dilation": (1, 1)}
    kernel, geometry = pointwise if b.rng.random() < 0.3 else _window(b, x, pooling=False)
    return _convolve(b, tosa.CONV2D, x, (channels, *kernel, x.shape[3]), channels, **geometry)


def _depthwise(b, x):
    x, multiplier = _with_rank(x, 4), b.pick(1, 1, 1, 2, 3)
    kernel, geometry = _window(b, x, pooling=False)
    shape = (*kernel, x.shape[3], multiplier)
    return _convolve(b, tosa.DEPTHWISE_CONV2D, x, shape, x.shape[3] * multiplier, **geometry)


def _transposed_conv(b, x):
    x, channels = _with_rank(x, 4), b.pick(*_CHANNELS)
    kernel = b.between(1, 4), b.between(1, 4)
    out_pad = [b.between(-((size - 1) // 2), 1) for size in kernel for _ in range(2)]
    stride = b.between(1, 3), b.between(1, 2)
    shape = (channels, *kernel, x.shape[3])
    return _convolve(b, tosa.TRANSPOSE_CONV2D, x, shape, channels, out_pad=out_pad, stride=stride)


def _pool(b, x):
    x = _with_rank(x, 4)
    kernel, geometry = _window(b, x, pooling=True)
    if b.pick(True, False):
        return tosa.MAX_POOL2D(x, kernel=kernel, **geometry)
    return tosa.AVG_POOL2D(x, kernel=kernel, acc_type=F32, **geometry)


def _matmul(b, x):
    x = _with_rank(x, 3)
    if x.shape[2] > 256:
        return None
    if x.shape[1] <= 40 and b.rng.random() < 0.3:
        other = tosa.TRANSPOSE(x, perms=(0, 2, 1))
    else:
        other = b.partner((x.shape[0], x.shape[2], b.pick(*_CHANNELS)))
    return tosa.MATMUL(x, other, dtype=F32)


def _reduce(b, x):
    op = b.pick(tosa.REDUCE_SUM, tosa.REDUCE_SUM, tosa.REDUCE_MAX, tosa.REDUCE_MIN, tosa.REDUCE_PRODUCT)
    axis = b.between(0, x.rank - 1)
    if op is tosa.REDUCE_PRODUCT:
        x = tosa.TANH(x) * (1 / x.shape[axis]) + 1
    y = op(x, axis=axis)
    return b.pick(y, x - y)


def _resize(b, x):
    x = _with_rank(x, 4)
    scale, offset, border = [], [], []
    for size in x.shape[1:3]:
        up, down = b.pick((2, 1), (4, 2), (3, 2), (1, 1), (2, 3), (5, 3))
        start = b.between(1 - up, 0)
        scale += [up, down]
        offset.append(start)
        border.append(-(((size - 1) * up - start) % down))
    if max(x.shape[1:3]) > 1000:
        return None
    mode = b.pick("BILINEAR", "NEAREST_NEIGHBOR")
    return tosa.RESIZE(x, scale=scale, offset=offset, border=border, mode=mode)


def _unary(b, x):
    return b.pick(
        tosa.ABS,
        tosa.NEGATE,
        tosa.TANH,
        tosa.SIGMOID,
        tosa.ERF,
        tosa.SIN,
        tosa.COS,
        lambda x: tosa.EXP(tosa.TANH(x)),
        lambda x: tosa.LOG(tosa.ABS(x) + 1),
        lambda x: tosa.RSQRT(x * x + 0.5),
        lambda x: tosa.RECIPROCAL(tosa.ABS(x) + 1),
        lambda x: tosa.POW(tosa.ABS(x) + 1, constant(b.noise(*[1] * x.rank))),
    )(x)


def _clamp(b, x):
    low, high = b.pick((0.0, math.inf), (0.0, 6.0), (-1.0, 1.0), (-0.25, 0.5))
    return tosa.CLAMP(x, min_val=low, max_val=high)


def _binary(b, x):
    op = b.pick(tosa.ADD, tosa.ADD, tosa.SUB, tosa.MUL, tosa.MUL, tosa.MAXIMUM, tosa.MINIMUM)
    other = b.broadcastable(x)
    return op(*b.pick((x, other), (other, x)))


def _select(b, x):
    """The threshold lies in the widest gap among the middle values, so no rounding flips a comparison."""
    values = np.sort(b.array(x), axis=None)[x.size // 5 : x.size - x.size // 5]
    gaps = np.diff(values)
    if gaps.max(initial=0) < _NARROWEST_GAP:
        return None
    threshold = constant(np.full((1,) * x.rank, values[gaps.argmax()] + gaps.max() / 2, np.float32))
    condition = b.pick(tosa.GREATER, tosa.GREATER_EQUAL)(*b.pick((x, threshold), (threshold, x)))
    if b.rng.random() < 0.3:
        condition = tosa.LOGICAL_NOT(condition)
    return tosa.SELECT(condition, b.pick(x, b.broadcastable(x)), b.broadcastable(x))


def _transpose(b, x):
    if x.rank == 4 and b.pick(True, False):
        return tosa.TRANSPOSE(x, perms=b.pick((0, 3, 1, 2), (0, 2, 3, 1)))
    return tosa.TRANSPOSE(x, perms=b.rng.permutation(x.rank))


def _reshape(b, x):
    axis, shape = b.between(0, x.rank - 1), list(x.shape)
    if x.rank > 1 and (x.rank == 5 or b.pick(True, False)):
        axis = max(axis, 1)
        shape[axis - 1 : axis + 1] = [shape[axis - 1] * shape[axis]]
    else:
        factor = b.pick(*(k for k in range(1, shape[axis] + 1) if shape[axis] % k == 0))
        shape[axis : axis + 1] = [factor, shape[axis] // factor]
    return tosa.RESHAPE(x, shape=shape)


def _slice(b, x):
    size = [b.pick(dim, b.between((dim + 1) // 2, dim)) for dim in x.shape]
    start = [b.between(0, dim - count) for dim, count in zip(x.shape, size, strict=True)]
    return tosa.SLICE(x, start=start, size=size)


def _pad(b, x):
    padding = [b.pick(0, 0, 0, 1, 2) for _ in range(2 * x.rank)]
    return tosa.PAD(x, padding=padding, pad_const=b.pick(0.0, 0.0, -1.5))


def _concat(b, x):
    axis = b.between(0, x.rank - 1)
    lengths = [b.pick(x.shape[axis], 1, 3) for _ in range(b.between(1, 2))]
    parts = [b.partner((*x.shape[:axis], length, *x.shape[axis + 1 :])) for length in lengths]
    parts.insert(b.between(0, len(parts)), x)
    return tosa.CONCAT(*parts, axis=axis)


def _tile(b, x):
    return tosa.TILE(x, multiples=[b.pick(1, 1, 1, 2, 3) for _ in x.shape])


def _reverse(b, x):
    return tosa.REVERSE(x, axis=b.between(0, x.rank - 1))


_LAYERS = (
    *[_conv, _binary, _transpose] * 3, *[_depthwise, _unary, _clamp, _reshape] * 2, _transposed_conv, _pool,
    _matmul, _reduce, _resize, _select, _slice, _pad, _concat, _tile, _reverse,
)  # fmt: skip
