"""Small sound ONNX models from every family of operators, for others to mutate."""

import numpy as np
from onnx import helper, numpy_helper

from support.onnx_graphs import parse

_PICTURE = "float[1,4,5,6] x"
_CUBE = "float[2,3,4] x"
_SIGNAL = "float[1,16,1] x"
_STEPS = "float[3,2,4] x, int32[2] n"

# The opset, the inputs, the constants and the layers. Those whose names start with y are the outputs.
_LAYERS = {
    "conv": (18, f"{_PICTURE}, float[6,2,3,2] w, float[6] b", "",
        "y = Conv<group=2, strides=[2,1], pads=[1,0,2,1], dilations=[1,2]>(x, w, b)"),
    "conv1d": (11, "float[1,2,9] x", "float[2,1,3] w = {1,2,3,-1,0.5,2}, float[2] p = {0.5,2}",
        'c = Conv<group=2, auto_pad="SAME_LOWER", strides=[2]>(x, w) '
        "n = BatchNormalization<epsilon=0.1>(c, p, p, p, p) y = Relu(n)"),
    "conv3d": (18, "float[1,2,3,4,4] x, float[2,1,2,2,2] w", "",
        "y = Conv<group=2, pads=[1,0,0,0,1,1]>(x, w)"),
    "deconv": (18, f"{_PICTURE}, float[4,1,3,2] w", "",
        "y = ConvTranspose<group=2, strides=[2,3], pads=[1,0,0,1], output_padding=[1,0]>(x, w)"),
    "deconv_sized": (18, "float[1,2,5] x, float[2,3,3] w", "",
        "y = ConvTranspose<strides=[2], output_shape=[10], dilations=[1]>(x, w)"),
    "deform": (19, "float[1,2,4,4] x, float[2,2,2,2] w, float[1,8,3,3] o", "", "y = DeformConv(x, w, o)"),
    "max_pool": (18, _PICTURE, "",
        "y, y1 = MaxPool<kernel_shape=[3,2], strides=[2,2], pads=[1,0,1,1], ceil_mode=1>(x)"),
    "mean_pool": (19, _PICTURE, "",
        "y = AveragePool<kernel_shape=[2,3], strides=[1,2], pads=[1,1,0,1], dilations=[2,1]>(x)"),
    "pools": (18, _PICTURE, "",
        "y = LpPool<kernel_shape=[2,2], p=3>(x) y1 = GlobalAveragePool(x) y2 = LRN<size=3>(x)"),
    "unpool": (18, "float[1,1,4,4] x", "",
        "m, i = MaxPool<kernel_shape=[2,2], strides=[2,2]>(x) "
        "y = MaxUnpool<kernel_shape=[2,2], strides=[2,2]>(m, i)"),
    "col2im": (18, "float[1,4,6] x", "int64[2] s = {3,4}, int64[2] b = {2,2}", "y = Col2Im(x, s, b)"),
    "resize": (19, _PICTURE, "float[4] s = {1,1,1.5,0.6}", 'y = Resize<mode="linear">(x, , s)'),
    "resize_sized": (19, _PICTURE, "int64[2] s = {7,4}, float[4] r = {0.1,0,0.9,1}",
        "y = Resize<axes=[2,3]>(x, r, , s)"),
    "upsample": (9, _PICTURE, "float[4] s = {1,1,2,3}", "y = Upsample(x, s)"),
    "pad": (19, _CUBE, "int64[6] p = {0,1,2,1,-1,1}, float v = {3}", 'y = Pad<mode="reflect">(x, p, v)'),
    "grid": (20, f"{_PICTURE}, float[1,2,3,2] g", "", "y = GridSample(x, g)"),
    "rois": (18, _PICTURE, "float[1,4] r = {0.5,1,4,3}, int64[1] i = {0}, float[1,5] b = {0,1,1,4,3}",
        "y = RoiAlign<output_height=2, sampling_ratio=2>(x, r, i) y1 = MaxRoiPool<pooled_shape=[2,2]>(x, b)"),
    "gather": (18, f"{_CUBE}, int64[2,2] i", "int64[2,1,2] e = {0,2,-1,1}",
        "y = Gather<axis=1>(x, i) y1 = GatherND(x, i) y2 = GatherElements<axis=1>(x, e)"),
    "scatter": (18, f"{_CUBE}, float[2,4] u, float[2,1,2] v",
        "int64[2,2] i = {0,1,1,2}, int64[2,1,2] e = {0,2,-1,1}",
        'y = ScatterND<reduction="add">(x, i, u) y1 = ScatterElements<axis=1>(x, e, v)'),
    "slice": (18, _CUBE, "int64[2] s = {2,1}, int64[2] e = {-9,4}, int64[2] a = {1,-1}, int64[2] k = {-1,2}",
        "y = Slice(x, s, e, a, k)"),
    "old_shaping": (9, _CUBE, "",
        "s = Slice<starts=[1], ends=[2], axes=[1]>(x) q = Squeeze<axes=[1]>(s) y = Unsqueeze<axes=[0]>(q) "
        "y1, y2 = Split<axis=2, split=[1,3]>(x) y3 = Pad<pads=[0,0,1,0,1,0]>(x) y4 = Softmax<axis=1>(x)"),
    "shaping": (18, _CUBE, "int64[3] s = {0,-1,2}, int64[3] r = {1,2,1}",
        "a = Reshape(x, s) b = Transpose<perm=[2,0,1]>(a) c = Tile(b, r) d = Concat<axis=1>(b, c) "
        "y = Flatten<axis=2>(d) y1, y2 = Split<axis=1, num_outputs=2>(x)"),
    "blocks": (18, "float[1,4,2,4] x", "",
        "y = DepthToSpace<blocksize=2>(x) y1 = SpaceToDepth<blocksize=2>(x)"),
    "fills": (18, "float[3,1] x", "int64[2] s = {3,4}",
        "c = ConstantOfShape<value=float[1] {2}>(s) y = Add(x, c) y1 = Expand(x, s) y2 = EyeLike<k=1>(y)"),
    "counting": (18, "int64[3] x",
        "int64 a = {1}, int64 b = {7}, int64 c = {2}, float[2] v = {-1,5}",
        "r = Range(a, b, c) y = Mul(x, r) y1 = OneHot(x, b, v) y2 = Shape<start=0>(y1) y3 = Mod(x, c)"),
    "order": (18, _CUBE, "int64[1] k = {2}, int64 a = {1}, int64[3] n = {1,2,0}",
        "y, y1 = TopK(x, k) y2 = CumSum(x, a) y3 = ArgMin<axis=1>(x) "
        "y4 = ReverseSequence(x, n) y5 = Trilu(x, a)"),
    "reduce": (18, _CUBE, "int64[2] a = {0,-1}", "y = ReduceMean(x, a) y1 = ReduceLogSumExp<keepdims=0>(x)"),
    "old_reduce": (11, _CUBE, "", "y = ReduceMax<axes=[1]>(x)"),
    "unary": (20, _CUBE, "", "y = Elu<alpha=0.5>(x) y1 = Cast<to=6>(x) y2 = Gelu(x)"),
    "binary": (18, f"{_CUBE}, float[3,1] z", "float l = {-0.5}, float h = {2}",
        "y = Div(x, z) g = Less(x, z) y1 = Where(g, x, z) y2 = Clip(x, l, h) "
        "y3 = Pow(x, h) y4 = Max(x, z, l)"),
    "integers": (18, "int32[2,3] x, uint8[3] u", "int32[3] c = {3,-2,7}, uint8[1] s = {2}",
        'y = Div(x, c) y1 = BitwiseXor(x, c) y2 = BitShift<direction="LEFT">(u, s) y3 = Cast<to=1>(u)'),
    "products": (18, "float[3,3] x, float[2,3] w, float[2] b", "",
        'y = Gemm<transB=1, alpha=0.5>(x, w, b) y1 = MatMul(w, x) y2 = Einsum<equation="ij,kj->ki">(x, w) '
        "y3 = Det(x)"),
    "norms": (21, f"{_PICTURE}, float[4] c, float[6] s", "",
        "y = LayerNormalization(x, s, s) y1 = InstanceNormalization(x, c, c) "
        "y2 = GroupNormalization<num_groups=2>(x, c, c) y3 = LpNormalization(x) y4 = LogSoftmax(x)"),
    "spectra": (17, _SIGNAL, "int64 s = {4}, int64 n = {6}",
        "y = DFT(x, n) w = HannWindow(n) y1 = STFT(x, s, w, n)"),
    "mel": (17, "float[1,9] x",
        "int64 b = {3}, int64 n = {16}, int64 r = {8000}, float l = {0}, float h = {4000}",
        "m = MelWeightMatrix(b, n, r, l, h) y = MatMul(x, m)"),
    "lstm": (18, f"{_STEPS}, float[2,8,4] w, float[2,8,2] r, float[2,16] b", "",
        'y, y1, y2 = LSTM<hidden_size=2, direction="bidirectional">(x, w, r, b, n)'),
    "gru": (18, f"{_STEPS}, float[1,6,4] w, float[1,6,2] r, float[1,12] b, float[1,2,2] h", "",
        'y, y1 = GRU<hidden_size=2, activations=["Sigmoid", "Tanh"]>(x, w, r, b, n, h)'),
    "attention": (23, "float[1,2,3,4] q, float[1,2,3,4] k", "", "y = Attention<is_causal=1>(q, k, k)"),
    "bodies": (20, f"{_CUBE}, float[1,2,3] t", "int64[3] s = {3,2,4}, int64[4] z = {1,1,2,3}",
        "y = CenterCropPad(x, s) y1 = AffineGrid(t, z)"),
    "if": (18, "float[3] x, bool c", "",
        "y = If(c) <then_branch = a () => (float[3] p) { p = Neg(x) }, "
        "else_branch = b () => (float[3] q) { q = Add(x, x) }>"),
    "loop": (18, "float[3] x", "int64 n = {4}, bool c = {1}",
        "y, y1 = Loop(n, c, x) <body = b (int64 i, bool go, float[3] s) => (bool on, float[3] t, float[3] u) "
        "{ on = Identity(go) f = Cast<to=1>(i) t = Add(s, f) u = Neg(s) }>"),
    "while": (18, "float x, int64 n", "bool c = {1}, float l = {2}",
        "y = Loop(n, c, x) <body = b (int64 i, bool go, float s) => (bool on, float t) "
        "{ t = Add(s, l) on = Less(s, l) }>"),
    "scan": (18, "float[2] s, float[3,2] x", "",
        "y, y1 = Scan(s, x) <num_scan_inputs=1, scan_input_directions=[1], "
        "body = b (float[2] a, float[2] r) => (float[2] t, float[2] u) { t = Add(a, r) u = Mul(a, r) }>"),
    "sequences": (18, _CUBE, "int64 k = {1}",
        "s = SplitToSequence<axis=1>(x, k) a = SequenceAt(s, k) t = SequenceInsert(s, a, k) "
        "m = SequenceMap(t) <body = b (float[2,1,4] p) => (float[2,1,4] q) { q = Abs(p) }> "
        "e = SequenceErase(m) y = ConcatFromSequence<axis=0>(e) o = Optional(x) y1 = OptionalGetElement(o)"),
    "qdq": (21, "float[1,2,3,3] x",
        "float s = {0.03}, uint8 z = {120}, int8[2,2,1,1] w = {90,-7,31,-120}, float[2] t = {0.01,0.02}",
        "q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z) v = DequantizeLinear<axis=0>(w, t) "
        "c = Conv(d, v) y = QuantizeLinear(c, s, z)"),
    "blocked": (21, "float[2,4] x", "float[2,2] s = {0.1,0.2,0.3,0.4}, int8[2,2] z = {0,1,-2,3}",
        "y = QuantizeLinear<block_size=2>(x, s, z) y1 = DequantizeLinear<block_size=2>(y, s, z) "
        "y2, y3, y4 = DynamicQuantizeLinear(x)"),
    "qlinear": (18, "uint8[1,1,2,2] x", "float s = {0.1}, uint8 z = {3}, uint8[1,1,2,2] w = {9,0,200,4}",
        "y = QLinearConv<pads=[1,0,0,1]>(x, s, z, w, s, z, s, z) y1 = QLinearMatMul(x, s, z, w, s, z, s, z) "
        "y2 = ConvInteger(x, w, z, z) y3 = MatMulInteger(x, w, z) "
        "y4 = com.microsoft.QLinearAdd(x, s, z, w, s, z, s, z) "
        "y5 = com.microsoft.QLinearAveragePool<kernel_shape=[2,1]>(x, s, z, s, z)"),
    "fused": (18, "float[2,3] x, float[3] b", "",
        "y = com.microsoft.BiasGelu(x, b) y1 = com.microsoft.FusedMatMul<transB=1, alpha=2.0>(x, x)"),
    "classical": (18, "float[2,2] x", "",
        "s = ai.onnx.ml.Scaler<offset=[1.0,2.0], scale=[0.5,3.0]>(x) y2 = ai.onnx.ml.Normalizer(s) "
        "y, y1 = ai.onnx.ml.LinearClassifier<coefficients=[1.0,2.0,-1.0,0.5], intercepts=[0.0,1.0], "
        "classlabels_ints=[4,7]>(s)"),
    "functions": (18, _CUBE, "", "y = own.Twice<slope=0.25>(x)"),
}  # fmt: skip
_FUNCTIONS = """
<domain: "own", opset_import: ["" : 18, "own" : 1]>
Twice <slope> (a) => (b) { h = own.Once<slope: float = @slope>(a) b = own.Once(h) }
<domain: "own", opset_import: ["" : 18]>
Once <slope: float = 0.5> (a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) }
"""


def from_layers(opset, inputs, constants, layers, functions=""):
    """A model from ONNX's text syntax, whose outputs are the tensors with names that start with y."""
    domains = [name for name in ("com.microsoft", "ai.onnx.ml", "own") if f"{name}." in layers]
    stored = f"<{constants}>" if constants else ""
    model = parse(f"sample ({inputs}) => () {stored} {{ {layers} }} {functions}", opset, domains)
    names = [name for node in model.graph.node for name in node.output if name.startswith("y")]
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    return model


def _sparse():
    model = from_layers(18, "float[2,3] x", "", "y = Add(x, w)")
    values, places = (
        numpy_helper.from_array(np.float32([7, 9]), "w"),
        numpy_helper.from_array(np.int64([1, 5])),
    )
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, (2, 3)))
    return model


def samples():
    """By name."""
    models = {name: from_layers(*parts, _FUNCTIONS * ("own." in parts[3])) for name, parts in _LAYERS.items()}
    return models | {"sparse": _sparse()}


def feeds_for(inputs, seed=0):
    """Integers are 0 or 1, which are sound as indices and lengths; 8-bit ones take any value."""
    rng = np.random.default_rng(seed)

    def array(spec):
        if spec.dtype.kind not in "iub":
            return rng.normal(0, 2, spec.shape)
        return rng.integers(0, 256 if spec.dtype.itemsize == 1 and spec.dtype.kind != "b" else 2, spec.shape)

    return {name: np.asarray(array(spec)).astype(spec.dtype) for name, spec in inputs.items()}
