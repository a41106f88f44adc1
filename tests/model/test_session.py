from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onnx import helper
from support.onnx_models import make_model, single

import tosmith

X = np.arange(-24, 24, dtype=np.float32).reshape(6, 8)
WEIGHT = np.arange(64, dtype=np.float32).reshape(8, 8) % 5


@pytest.fixture(scope="module", params=["cpu", "reference"])
def engine(request):
    return request.param


@pytest.fixture(scope="module")
def session(engine):
    """Its outputs are a computed tensor, the same again, a view of the input, the input, and a constant."""
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["product"]),
        helper.make_node("Relu", ["product"], ["hidden"]),
        helper.make_node("MatMul", ["hidden", "w"], ["y"]),
        helper.make_node("Identity", ["y"], ["twin"]),
        helper.make_node("Reshape", ["x", "size"], ["flat"]),
    ]
    model = make_model(nodes, {"x": X}, ["y", "twin", "flat", "x", "w"], {"w": WEIGHT, "size": [-1]})
    return tosmith.compile(tosmith.load(model), engine=engine, threads=2)


def assert_right(outputs, x):
    y = np.maximum(x @ WEIGHT, 0) @ WEIGHT
    expected = {"y": y, "twin": y, "flat": x.ravel(), "x": x, "w": WEIGHT}
    assert list(outputs) == list(expected)
    for name, array in expected.items():
        np.testing.assert_array_equal(outputs[name], array, strict=True)


def misaligned(array):
    moved = np.ndarray(array.shape, array.dtype, bytearray(array.nbytes + 1), offset=1)
    moved[...] = array
    assert not moved.flags.aligned
    return moved


@pytest.mark.parametrize(
    "stored",
    [
        np.asfortranarray,
        misaligned,
        pytest.param(lambda x: np.repeat(x, 2, axis=1)[:, ::2], id="strided"),
        pytest.param(lambda x: x[::-1].copy()[::-1], id="reversed"),
        pytest.param(lambda x: np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape), id="read-only"),
        pytest.param(lambda x: x.astype(">f4"), id="big-endian"),
        pytest.param(lambda x: x.view(np.recarray), id="subclass"),
    ],
)
def test_any_storage_of_an_array_works(session, stored):
    assert_right(session.run({"x": stored(X)}), X)


def test_returned_arrays_belong_to_the_caller(session):
    x = X.copy()
    first = session.run({"x": x})
    second = session.run({"x": -x})
    assert_right(first, X)
    for k, array in enumerate(first.values()):
        array[...] = k
    assert [array.flat[0] for array in first.values()] == list(range(len(first)))
    np.testing.assert_array_equal(x, X)
    assert_right(second, -X)
    assert_right(session.run({"x": x}), X)


def test_one_session_serves_two_threads(session):
    def work(sign):
        return [(x := sign * X + k, session.run({"x": x})) for k in range(100)]

    with ThreadPoolExecutor(2) as pool:
        for results in pool.map(work, (1, -1)):
            for x, outputs in results:
                assert_right(outputs, x)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({}, "input 'x' is missing"),
        ({"z": X}, "no input 'z'; the inputs are 'x'"),
        ({"x": X, "z": X}, "no input 'z'"),
        (X, "takes a dict"),
        ({"x": X.tolist()}, "is a list"),
        ({"x": X.T}, r"must be float32\[6,8\], and is float32\[8,6\]"),
        ({"x": X.astype(np.float64)}, "is float64.*astype"),
        ({"x": X.view(np.int32)}, "is int32"),
    ],
)
def test_wrong_inputs_are_refused(session, inputs, message):
    with pytest.raises(tosmith.InputError, match=message):
        session.run(inputs)


def test_int64_keeps_all_its_bits(engine):
    model = tosmith.load(single("Max", np.zeros(2, np.int64), np.int64(0))[0])
    outputs = tosmith.compile(model, engine=engine).run(
        {"x0": np.int64([2**62, -(2**40)]), "x1": np.int64(-5)}
    )
    np.testing.assert_array_equal(outputs["y0"], np.int64([2**62, -5]), strict=True)
    assert not model.notes


def test_uint8_and_bool_keep_their_meaning(engine):
    model, feeds = single(
        "Where", np.uint8([0, 1, 2]).view(bool), np.uint8([1, 200, 255]), np.uint8([128] * 3)
    )
    outputs = tosmith.compile(tosmith.load(model), engine=engine).run(feeds)
    np.testing.assert_array_equal(outputs["y0"], np.uint8([128, 200, 255]), strict=True)


@pytest.mark.parametrize(
    "call",
    [
        lambda proto: tosmith.load(42),
        lambda proto: tosmith.load(proto, shapes={"x0": (6, -8)}),
        lambda proto: tosmith.load(proto, shapes={"x0": "6,8"}),
        lambda proto: tosmith.load(proto, shapes={"z": (6, 8)}),
        lambda proto: tosmith.load(proto, shapes=[(6, 8)]),
        lambda proto: tosmith.load(proto, end_at=["z"]),
        lambda proto: tosmith.load(proto, end_at=3),
        lambda proto: tosmith.compile(proto),
        lambda proto: tosmith.compile(tosmith.load(proto), engine="abacus"),
        lambda proto: tosmith.compile(tosmith.load(proto), threads=0),
        lambda proto: tosmith.compile(tosmith.load(proto), threads=1.5),
    ],
)
def test_wrong_arguments_are_refused(call):
    with pytest.raises(tosmith.InputError):
        call(single("Relu", X)[0])
