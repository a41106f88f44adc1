"""Files of a few hundred bytes that ask for far too much."""

import tracemalloc

import numpy as np
import pytest
from onnx import AttributeProto, helper, numpy_helper
from support.onnx_models import run_tosmith
from support.onnx_samples import from_layers

import tosmith

N = 2**28
PICTURE = "float[1,1,4,4] x"
SIZE, COUNT = f"int64[1] s = {{{N}}}", f"int64 n = {{{N}}}, int64 one = {{1}}"
CONSTANTS = "the constants computed for a model of this size end at"
NODES = "takes nodes of its own, and the limit is 20,000"
BODY = "<body = b (int64 i, bool go, float s) => (bool on, float t) { on = Identity(go) t = Neg(s) }>"


def converted_in_little_memory(model, path):
    tracemalloc.start()
    try:
        tosmith.load(model).save(path)
    finally:
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert peak < 64 << 20


@pytest.mark.parametrize(
    ("inputs", "constants", "layers", "limit"),
    [
        ("float x", f"int64[2] s = {{{N},{N}}}", "y = ConstantOfShape(s)", "2 GiB"),
        ("float[1,1] x", f"int64[2] s = {{{N},64}}", "y = Expand(x, s)", "2 GiB"),
        ("float[64] x", SIZE, "y = Tile(x, s)", "2 GiB"),
        ("float x", COUNT, "y = Range(one, n, one)", CONSTANTS),
        ("float[3] x", f"int64[2] s = {{{N},0}}", 'y = Pad<mode="edge">(x, s)', CONSTANTS),
        ("float[3] x", SIZE, "y = Resize(x, , , s)", CONSTANTS),
        ("float[3] x", "float[1] s = {3e38}", "y = Resize(x, , s)", "below 2³¹"),
        (f"float[{N}] x", "int64[1] s = {3}", 'y = Resize<mode="cubic", antialias=1>(x, , , s)', CONSTANTS),
        ("int64 x", COUNT + ", float[2] v = {0,1}", "y = OneHot(x, n, v)", CONSTANTS),
        (f"float[1,{N}] x", "", "y = EyeLike(x)", CONSTANTS),
        (f"float[{N}] x", "", "y = Hardmax(x)", CONSTANTS),
        (PICTURE, "", f"y = MaxPool<kernel_shape=[{N},1], dilations=[2,1], pads=[{N},0,{N},0]>(x)", NODES),
        (PICTURE, "", f"y = AveragePool<kernel_shape=[{N},1], pads=[{N},0,0,0]>(x)", CONSTANTS),
        (PICTURE, "", "m, y = MaxPool<kernel_shape=[8000,8000], pads=[7999,7999,0,0]>(x)", CONSTANTS),
        (f"float[1,{N},1,1] x", "", f"y = LRN<size={N}>(x)", NODES),
        ("float[1,200000,1] x, float[100000,2,1] w", "", "y = Conv<group=100000>(x, w)", NODES),
        (f"float[{N}] x", "", "q = SplitToSequence(x) y = SequenceLength(q)", NODES),
        (f"float[1,{N},1] x", "int64 s = {1}, int64 n = {63}", "y = STFT(x, s, , n)", CONSTANTS),
        ("float[1,1,1] x", SIZE + ", int64[1] b = {1}", f"y = Col2Im<strides=[{N}]>(x, s, b)", CONSTANTS),
        (f"{PICTURE}, float[1,4] r, int64[1] i", "", f"y = RoiAlign<output_height={N}>(x, r, i)", CONSTANTS),
        (
            "float x",
            COUNT,
            f"y = Loop(n, , x) {BODY}",
            "it runs 268,435,456 times, and the limit is 10,000,000",
        ),
    ],
)
def test_a_limit_is_met_before_the_memory_is_taken(tmp_path, inputs, constants, layers, limit):
    with pytest.raises(tosmith.ConversionError, match=limit):
        converted_in_little_memory(from_layers(19, inputs, constants, layers), tmp_path / "net.tosa")


@pytest.mark.parametrize(
    ("inputs", "constants", "layers"),
    [
        ("float x", SIZE, "y = ConstantOfShape(s)"),
        ("float[16384,16384] x", "", "y = EyeLike(x)"),
        (PICTURE, "", "y = MaxPool<kernel_shape=[4000000,1], pads=[3999999,0,0,0]>(x)"),
    ],
)
def test_a_large_fill_is_left_to_run_time(tmp_path, inputs, constants, layers):
    converted_in_little_memory(from_layers(19, inputs, constants, layers), path := tmp_path / "net.tosa")
    assert path.stat().st_size < 1 << 20


def test_a_large_trip_count_may_be_only_a_bound():
    body = BODY.replace("on = Identity(go) t = Neg(s)", "t = Add(s, s) on = Less(t, most)")
    model = from_layers(19, "float x", COUNT + ", float most = {100}", f"y = Loop(n, , x) {body}")
    assert run_tosmith(model, {"x": np.float32(1)})["y"] == 128


def test_a_sparse_tensor_may_not_be_enormous_when_dense(tmp_path):
    model = from_layers(19, "float x", "", "y = Add(x, w)")
    values, places = numpy_helper.from_array(np.float32([1]), "w"), numpy_helper.from_array(np.int64([0]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, [N]))
    with pytest.raises(tosmith.ConversionError, match=f"sparse tensor 'w'.*{CONSTANTS}"):
        converted_in_little_memory(model, tmp_path / "net.tosa")


@pytest.mark.parametrize("as_file", [False, True])
def test_deep_nesting_is_named(tmp_path, as_file):
    model = from_layers(19, "bool x", "", "y = Not(x)")
    graph = model.graph
    for _ in range(300):
        graph = graph.node.add(op_type="If").attribute.add(name="then_branch", type=AttributeProto.GRAPH).g
        graph.name = "branch"
    (path := tmp_path / "net.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(tosmith.TosmithError, match="nest more than 32 deep"):
        tosmith.load(path if as_file else model)
