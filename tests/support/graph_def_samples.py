"""Small GraphDefs that between them use each structure of the format, and each family of operators."""

import numpy as np

from support.graph_defs import (
    BOOL,
    FLOAT,
    INT,
    Function,
    const,
    function,
    graph_def,
    listed,
    node,
    placeholder,
    saved_model,
    strings,
)

ONES, TWOS = [1, 1, 1, 1], [1, 2, 2, 1]


def ramp(name, *dims):
    return const(name, np.linspace(0.1, 1, np.prod(dims), dtype=np.float32).reshape(dims))


def convolutional():
    return graph_def(
        placeholder("x", -1, 4, 4, 2),
        ramp("w", 3, 3, 2, 2),
        listed("b", [2], float_val=[0.5]),
        node("conv", "Conv2D", "x", "w", strides=ONES, dilations=ONES, padding="SAME", T=FLOAT),
        node("bias", "BiasAdd", "conv", "b", data_format="NHWC", T=FLOAT),
        node("norm", "FusedBatchNormV3", "bias", *"bbbb", epsilon=0.01, is_training=False),
        node("deep", "DepthwiseConv2dNative", "norm", "w", strides=ONES, padding="SAME"),
        node("pool", "MaxPool", "deep", ksize=TWOS, strides=TWOS, padding="VALID"),
        const("size", [1, 4, 4, 2]),
        node("up", "Conv2DBackpropInput", "size", "w", "mean", strides=TWOS, padding="SAME"),
        node("mean", "AvgPool", "x", ksize=TWOS, strides=TWOS, padding="SAME"),
        node("patches", "ExtractImagePatches", "up", ksizes=TWOS, strides=ONES, rates=ONES, padding="SAME"),
        node("local", "LRN", "pool", depth_radius=1),
        node("levels", "FakeQuantWithMinMaxArgs", "local", min=-1.0, max=6.0, num_bits=8),
        node("spread", "DepthToSpace", "levels", block_size=2),
    )


def resizing():
    return graph_def(
        placeholder("x", 1, 3, 3, 1),
        const("size", [4, 2]),
        const("scale", [1.5, 0.5]),
        const("boxes", [[0.0, 0.0, 1.0, 0.5]]),
        const("first", [0]),
        node("linear", "ResizeBilinear", "x", "size", half_pixel_centers=True),
        node("nearest", "ResizeNearestNeighbor", "x", "size", align_corners=True),
        node("cubic", "ResizeBicubic", "x", "size"),
        node("area", "ResizeArea", "x", "size"),
        node("filtered", "ScaleAndTranslate", "x", "size", "scale", "scale", kernel_type="gaussian"),
        node("crop", "CropAndResize", "x", "boxes", "first", "size", method="bilinear"),
    )


def shaping():
    return graph_def(
        placeholder("x", 2, 4),
        *(const(f"k{k}", k) for k in range(4)),
        const("pair", [1, 2]),
        const("pads", [[1, 0], [0, 1]]),
        node("shape", "Shape", "x", out_type=INT),
        node("halves", "Split", "k1", "x", num_split=2),
        node("rows", "Unpack", "halves:1", num=2, axis=0),
        node("joined", "ConcatV2", "rows", "rows:1", "k0", N=2),
        node("tiled", "Tile", "halves", "pair"),
        node("padded", "MirrorPad", "tiled", "pads", mode="REFLECT"),
        node("cut", "StridedSlice", "padded", "pair", "shape", "pair", begin_mask=1, shrink_axis_mask=0),
        node("range", "Range", "k0", "k3", "k1"),
        node("picked", "GatherV2", "joined", "range", "k0", batch_dims=0),
        node("band", "MatrixDiagPartV3", "x", "pair", "half", align="RIGHT_LEFT"),
        node("best", "TopKV2", "picked", "k2"),
        const("half", 0.5),
        node("filled", "Fill", "shape", "half"),
        node("product", "Einsum", "x", "filled", equation="ij,kj->ik"),
        node("hot", "OneHot", "best:1", "k3", "half", "half", axis=-1),
        node("points", "LinSpace", "half", "half", "k2"),
        node("parts", "DynamicPartition", "product", "pair", num_partitions=3),
        node("scaled", "Mul", "parts:1", "points"),
        node("totals", "UnsortedSegmentSum", "x", "pair", "k3"),
        node("total", "Sum", "totals", "k1", keep_dims=True),
    )


def placing():
    return graph_def(
        placeholder("x", 3, 3),
        *(const("one", 1), const("three", 3), const("half", 0.5), const("order", [2, 0, 1])),
        *(const("begin", [0, 1]), const("end", [2, 3]), const("steps", [1, 1]), const("seed", [7, 8])),
        node("band", "MatrixBandPart", "x", "one", "one"),
        node("rolled", "Roll", "band", "end", "begin"),
        node("noise", "StatelessRandomNormal", "end", "seed", dtype=FLOAT),
        node("updated", "TensorStridedSliceUpdate", "rolled", "begin", "end", "steps", "half", end_mask=0),
        node("inverse", "InvertPermutation", "order"),
        node("stitched", "DynamicStitch", "inverse", "updated"),
        node("middle", "NthElement", "stitched", "one", reverse=True),
        node("square", "MatrixDiagV3", "middle", "one", "size", "size", "half", align="LEFT_LEFT"),
        const("size", -1),
        node("counts", "Bincount", "order", "three", "middle"),
        node("running", "Cumsum", "counts", "size", exclusive=True),
        node("sum", "AddV2", "running", "noise"),
        node("scattered", "ScatterNd", "order", "middle", "length"),
        const("length", [4]),
        node("whole", "Cast", "scattered", DstT=INT),
    )


def audio():
    return graph_def(
        placeholder("x", 16, 1),
        const("rate", 16000),
        const("length", [4]),
        node("power", "AudioSpectrogram", "x", window_size=8, stride=4, magnitude_squared=True),
        node("mel", "Mfcc", "power", "rate", filterbank_channel_count=3, dct_coefficient_count=2),
        node("spectrum", "RFFT", "mel", "length"),
        node("turned", "Mul", "spectrum", "spectrum"),
        node("signal", "IRFFT", "turned", "length"),
    )


def functional():
    """Calls, branches, and a loop that fills a list."""
    body = [
        const("one", 1),
        const("any", -1),
        node("row", "TensorListGetItem", "rows", "i", "any:output:0", element_dtype=FLOAT),
        node("bent", "bend", "row:item:0"),
        node("put", "TensorListSetItem", "results", "i", "bent:result_0:0"),
        node("next", "AddV2", "i", "one:output:0"),
    ]
    going = [const("count", 3), node("less", "Less", "i", "count:output:0")]
    bend, flip = Function("bend"), Function("flip")
    return graph_def(
        placeholder("x", 3, 2),
        placeholder("flag", dtype=BOOL),
        placeholder("choice", dtype=INT),
        *(const("zero", 0), const("length", 3), const("element", [2])),
        node("rows", "TensorListFromTensor", "x", "element", element_dtype=FLOAT),
        node("empty", "TensorListReserve", "element", "length", element_dtype=FLOAT),
        node("loop", "While", "zero", "rows", "empty", cond=Function("going"), body=Function("body")),
        node("stacked", "TensorListStack", "loop:2", "element", num_elements=3),
        node("longer", "TensorListResize", "empty", "length"),
        node("flat", "TensorListConcat", "longer", element_shape=(2,)),
        node("either", "If", "flag", "stacked", then_branch=bend, else_branch=flip),
        node("case", "Case", "choice", "either", branches=[bend, flip]),
        node("call", "PartitionedCall", "case", "^flat", f=flip),
        node("both", "IdentityN", "call", "flat"),
        functions=[
            function("bend", "a", [node("tanh", "Tanh", "a")], ["tanh:y:0"]),
            function("flip", "a", [node("neg", "Neg", "a"), node("b", "bend", "neg:y:0")], ["b:result_0:0"]),
            function("going", "i rows results", going, ["less:z:0"]),
            function("body", "i rows results", body, ["next:z:0", "rows", "put:output_handle:0"]),
        ],
    )


def _carried(name, first, following):
    return [
        node(f"while/{name}/Enter", "Enter", first, frame_name="while/while_context"),
        node(f"while/{name}/Merge", "Merge", f"while/{name}/Enter", f"while/{name}/Next"),
        node(f"while/{name}/Switch", "Switch", f"while/{name}/Merge", "while/LoopCond"),
        node(f"while/{name}", "Identity", f"while/{name}/Switch:1"),
        node(f"while/{name}/Next", "NextIteration", following),
        node(f"while/{name}/Exit", "Exit", f"while/{name}/Switch"),
    ]


def framed():
    """Version 1: a loop that fills a TensorArray, then a branch."""
    unchanging = {"frame_name": "while/while_context", "is_constant": True}
    return graph_def(
        placeholder("x", 2),
        placeholder("flag", dtype=BOOL),
        *(const("zero", 0), const("count", 2), const("places", [0, 1])),
        node("array", "TensorArrayV3", "count", dtype=FLOAT, element_shape=(2,), dynamic_size=False),
        *(node(f"while/{name}", "Enter", name, **unchanging) for name in ("x", "count", "array")),
        *_carried("i", "zero", "while/add"),
        *_carried("flow", "array:1", "while/write"),
        node("while/less", "Less", "while/i/Merge", "while/count"),
        node("while/LoopCond", "LoopCond", "while/less"),
        const("while/one", 1, "^while/i"),
        node("while/add", "Add", "while/i", "while/one"),
        node("while/write", "TensorArrayWriteV3", "while/array", "while/i", "while/x", "while/flow"),
        node("rows", "TensorArrayGatherV3", "array", "places", "while/flow/Exit", dtype=FLOAT),
        node("cond/Switch", "Switch", "rows", "flag"),
        node("cond/then", "Neg", "cond/Switch:1"),
        node("cond/Merge", "Merge", "cond/Switch", "cond/then"),
    )


def training():
    """Initialisers, dropout and a switch for training."""
    return graph_def(
        placeholder("x", 1, 3),
        placeholder("keep"),
        placeholder("is_training", dtype=BOOL),
        placeholder("labels", 1, 3),
        const("size", [3, 3]),
        node("noise", "TruncatedNormal", "size", dtype=FLOAT, seed=1, seed2=2),
        node("factors", "Qr", "noise"),
        node("w", "VariableV2", shape=(3, 3), dtype=FLOAT),
        node("w/Assign", "Assign", "w", "factors"),
        node("w/read", "Identity", "w"),
        node("dense", "MatMul", "x", "w/read", transpose_b=True),
        node("shape", "Shape", "dense"),
        node("uniform", "RandomUniform", "shape", dtype=FLOAT),
        node("sum", "Add", "keep", "uniform"),
        node("mask", "Floor", "sum"),
        node("scaled", "RealDiv", "dense", "keep"),
        node("dropout", "Mul", "scaled", "mask"),
        node("Switch", "Switch", "dropout", "is_training"),
        node("noisy", "Mul", "Switch:1", "uniform"),
        node("Merge", "Merge", "Switch", "noisy"),
        node("loss", "SoftmaxCrossEntropyWithLogits", "Merge", "labels"),
        node("y", "Softmax", "Merge"),
    )


def stateful():
    """Output "y" reads two variables. Only "stored" and "added" wait for their writes."""
    return graph_def(
        placeholder("x", 2),
        const("first", [1.0, 2.0]),
        node("last", "VarHandleOp", shape=(2,), dtype=FLOAT, shared_name="last"),
        node("last/Assign", "AssignVariableOp", "last", "first"),
        node("total", "VariableV2", shape=(2,), dtype=FLOAT),
        node("total/Assign", "Assign", "total", "first"),
        node("before", "ReadVariableOp", "last", dtype=FLOAT),
        node("store", "AssignVariableOp", "last", "x", "^before"),
        node("add", "AssignAdd", "total", "x"),
        node("done", "NoOp", "^store"),
        node("y", "AddN", "x", "before", "total"),
        node("stored", "Mul", "x", "before", "^done"),
        node("added", "Mul", "x", "total", "^add"),
    )


def served():
    """A SavedModel whose variable is the last two rows of "kernel" in its checkpoint."""
    body = [node("read", "ReadVariableOp", "w", dtype=FLOAT), node("dense", "MatMul", "x", "read:value:0")]
    graph = graph_def(
        placeholder("serving_x", -1, 2),
        node("w", "VarHandleOp", shape=(2, 2), dtype=FLOAT, shared_name="w"),
        node("StatefulPartitionedCall", "StatefulPartitionedCall", "serving_x", "w", f=Function("serve")),
        *(strings("file", "model"), strings("keys", "kernel"), strings("slices", "4 2 2,2:-")),
        node("restore", "RestoreV2", "file", "keys", "slices", dtypes=[FLOAT]),
        node("assign", "AssignVariableOp", "w", "restore"),
        functions=[function("serve", "x w", body, ["dense:product:0"], effects=["read"])],
    )
    return saved_model(graph, {"x": "serving_x:0"}, {"y": "StatefulPartitionedCall:0"})


GRAPHS = [convolutional, resizing, shaping, placing, audio, functional, framed, training, stateful]
