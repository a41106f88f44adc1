import numpy as np
import pytest
from support.onnx_models import assert_matches_onnxruntime, run_tosmith
from support.onnx_samples import from_layers

import tosmith

_IN_A_LOOP = (
    "y = Loop(n, , x) <body = b (int64 i, bool go, int64[2] s) => (bool on, int64[2] t) "
    "{ on = Identity(go) t = Mul(s, s) }>"
)


@pytest.mark.parametrize(
    ("layers", "feeds"),
    [
        ("y = Mul(x, x)", {"x": np.int64([3, 2**16])}),
        ("y = MatMul(x, x)", {"x": np.int64([3, 2**16])}),
        ("y = ReduceProd(x)", {"x": np.int64([2**16, 2**16])}),
        ("y = Pow(x, x)", {"x": np.int64([2, 16])}),
        ('y = BitShift<direction="LEFT">(x, x)', {"x": np.uint64([1, 30])}),
        ("y = Cast<to=7>(x)", {"x": np.float32([1, 3e9])}),
        ("y = Cast<to=7>(x)", {"x": np.uint32([1, 3e9])}),
        (_IN_A_LOOP, {"x": np.int64([1, 2]), "n": np.array(5)}),
    ],
)
def test_the_reference_engine_raises_where_int64_would_wrap(layers, feeds):
    inputs = f"{feeds['x'].dtype.name.replace('float32', 'float')}[2] x" + ", int64 n" * ("n" in feeds)
    model = from_layers(18, inputs, "", layers)
    with pytest.raises(tosmith.ExecutionError, match=r"'y'.*int64 is narrowed to int32, so results must fit"):
        run_tosmith(model, feeds)
    assert_matches_onnxruntime(model, feeds | {"x": np.ones_like(feeds["x"])})


def test_what_a_lowering_or_the_model_discards_may_overflow():
    powers = {"x": np.int64([1000, 2, -3, 40000]), "n": np.int64([3, 30, 19, 1])}
    assert_matches_onnxruntime(from_layers(18, "int64[4] x, int64[4] n", "", "y = Pow(x, n)"), powers)
    layers = "l = Log(x) c = Cast<to=7>(l) g = Greater(x, z) y = Where(g, c, k)"
    buckets = from_layers(18, "float[2] x", "float z = {0}, int64 k = {9}", layers)
    assert_matches_onnxruntime(buckets, {"x": np.float32([0, 100])})


def test_int32_products_wrap_as_in_their_source():
    assert_matches_onnxruntime(
        from_layers(18, "int32[2] x", "", "y = Mul(x, x)"), {"x": np.int32([3, 70000])}
    )


def _load(layers):
    return tosmith.load(from_layers(18, "int64[2] x", "int64 big = {1000003}, int64 k = {61}", layers))


@pytest.mark.parametrize(
    "layers", ["y = Mul(x, big)", "a = Mul(x, k) b = Add(a, x) c = Mul(k, b) d = Add(c, x) y = Mul(d, k)"]
)
def test_a_hash_is_warned_of_when_it_is_converted(layers):
    with pytest.warns(tosmith.TosmithWarning, match="Mul 'y': constant factors take its int64 values"):
        _load(layers)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "layers",
    [
        "a = Mul(x, k) y = Mul(a, x)",
        "y = Mod(x, big)",
        "a = Div(x, big) y = Mul(a, big)",
        "a = Mod(x, k) y = Mul(a, big)",
        "a = ArgMax(x) y = Mul(a, big)",
        "a = Less(x, k) b = Cast<to=7>(a) y = Mul(b, big)",
    ],
)
def test_ordinary_arithmetic_on_indices_only_gets_the_note(layers):
    (note,) = _load(layers).notes
    assert "--engine reference checks" in note
