"""NumPy gives the right answers, and ONNX Runtime runs our models."""

import operator

import numpy as np
import onnxruntime
import pytest

import tosmith
from tosmith import author

op = author.opset(17)


def variable(dtype, *shape):
    return author.argument(author.Tensor(dtype, shape))


def built(function, arrays, named=False, opset=None):
    inputs = {
        f"x{k}": variable(x.dtype, *((f"d{k}{axis}" for axis in range(x.ndim)) if named else x.shape))
        for k, x in enumerate(arrays)
    }
    operands = [author.opset(opset).identity(x) if opset else x for x in inputs.values()]
    result = function(*operands)
    return author.build(inputs, {"y": result}), dict(zip(inputs, arrays, strict=True)), result


def agrees(function, *arrays, **options):
    proto, feed, result = built(function, arrays, **options)
    with np.errstate(all="ignore"):
        expected = np.asarray(function(*arrays))
    [actual] = onnxruntime.InferenceSession(proto.SerializeToString()).run(None, feed)
    np.testing.assert_array_equal(actual, expected, strict=True)
    assert result.dtype == expected.dtype
    folded = function(*map(author.opset(18).const, arrays)).value
    if folded is not None:
        np.testing.assert_array_equal(folded, expected, strict=True)
    for dim, size in zip(result.shape, expected.shape, strict=True):
        assert dim == size or not isinstance(dim, int)


ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod", "lt", "le", "gt", "ge", "eq", "ne"]


@pytest.mark.parametrize("name", ARITHMETIC)
@pytest.mark.parametrize("dtype", ["int32", "int64", "float32", "float64"])
def test_arithmetic_with_every_sign(name, dtype):
    function = getattr(operator, name)
    a, b = np.arange(-7, 8).astype(dtype)[:, None], np.array([-3, -1, 2, 7], dtype)
    agrees(function, a, b)
    agrees(lambda a: function(a, -4), a, opset=17)
    agrees(lambda y: function(a, y), b, opset=11)
    agrees(lambda y: function(a[0, 0], y), b)


@pytest.mark.parametrize("function", [operator.floordiv, operator.mod])
def test_flooring_at_the_edges(function, rng):
    floats = np.array([1, 0.1, -0.1, 0, 5.5, -6, 1e7, 3e-9, np.inf, -np.inf, np.nan], "f")
    agrees(function, floats[:, None], floats)
    agrees(function, *rng.normal(0, [[1e4], [0.01]], (2, 500)).astype("f"))
    agrees(function, np.array([[-(2**63)], [2**63 - 1]]), np.array([3, -3, 2**63 - 1]))
    agrees(function, np.array([[255], [7]], "u1"), np.array([3, 200], "u1"))


@pytest.mark.parametrize("dtype", ["bool", "int32", "uint8"])
def test_logic(dtype):
    a, b = np.array([0, 1, 6], dtype), np.array([[0], [3]], dtype)
    for function in (operator.and_, operator.or_, operator.xor, lambda a, b: ~a + b * (True ^ a)):
        agrees(function, a, b)
    agrees(operator.invert, a, opset=18)


def test_powers_products_and_signs():
    a = np.array([[1, -2, 3], [0, 5, -1]])
    for x in (a, a.astype("f")):
        agrees(lambda x: -(x**2) + 2 ** abs(+x), x)
        agrees(lambda x: x @ x.T @ x[:, 0].T, x, named=True)
    agrees(operator.neg, np.array([0, 3], "u1"))
    agrees(lambda x: x / 2.5, a)


def test_the_operands_opset_is_kept():
    x = np.ones((2, 2), "i4")
    for opset, expected in [(None, 11), (11, 11), (13, 13), (21, 21)]:
        proto, *_ = built(lambda x: (x // 2)[None, ::-1] <= 1, [x], opset=opset)
        assert [entry.version for entry in proto.opset_import] == [expected]
    with pytest.raises(author.InferenceError, match=r"needs opset 18.*of opset 17"):
        op.abs(variable("i4", 2)) & 1


def test_operators_on_arguments_mix_with_a_newer_opset():
    def function(x):
        y = (x // 2)[None, ::-1, [1, 0]] ** 2
        return author.opset(21).abs(y) if isinstance(y, author.Var) else y

    agrees(function, np.arange(-3, 3, dtype="f").reshape(3, 2), named=True)


def test_numbers_and_arrays_take_the_var_s_type():
    x = variable("f", 2)
    assert str((np.sqrt(2) * x + np.array([0.1, 0.2]) - [1, 2]).type) == "float32[2]"
    assert (variable("u1") + 2.0).dtype == np.uint8


@pytest.mark.parametrize(
    ("dtype", "number"),
    [("i4", 0.5), ("u1", -1), ("u1", 256), ("f2", 1e6), ("f", 1e-60), ("f", 2**24 + 1), ("i8", 2**63),
     ("i8", np.nan), ("?", 2), ("i4", np.array([1, 2**40]))],
)  # fmt: skip
def test_a_number_that_would_change_is_refused(dtype, number):
    with pytest.raises(author.InferenceError, match="would lose its value"):
        variable(dtype, 2) * number


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda x: x + "one", "'one' cannot be an operand"),
        (lambda x: x / variable("i4"), r"one element type, but got int64\[N\]\[3\] and int32"),
        (lambda x: x + np.ones(2, int), "Add"),
        (lambda x: x // [1, 0, 1], "holds 0"),
        (lambda x: x**-1, "negative power"),
        (lambda x: x > 0 and x < 5, "op.where"),
        (len, "fixed size"),
        (list, "fixed size"),
        (np.array, "NumPy cannot"),
        (lambda x: x[0, 3], "index 3 is outside axis 1"),
        (lambda x: x[0, 0, 0], "has 2 axes"),
        (lambda x: x[..., ...], "one ellipsis"),
        (lambda x: x[::0], "step"),
        (lambda x: op.sequence_construct([x])[0, 0], "one integer"),
        (lambda x: x[:1.5], "must be integers"),
        (lambda x: x[x > 0], "op.compress"),
        (lambda x: x[True], "op.compress"),
        (lambda x: x[[0], [1]], "op.gather_nd"),
        (lambda x: operator.setitem(x, 0, 1), "never changes"),
    ],
)
def test_mistakes_are_refused_with_advice(mistake, message):
    with pytest.raises(author.InferenceError, match=message):
        mistake(variable("i8", "N", 3))


def test_what_is_known_answers_bool_len_and_iteration():
    assert op.const(2) and not op.const([0])
    assert len(variable("f", 3, "N")) == 3
    agrees(lambda x: sum(x), np.arange(6).reshape(3, 2))
    x = variable("f")
    assert {x: 1}[x] == 1 and operator.ne(x, None) is True


def random_key(rng, shape):
    def bound():
        return None if rng.random() < 0.3 else int(rng.integers(-7, 8))

    key, array_axis = [], rng.integers(len(shape) + 1)
    for axis, size in enumerate(shape):
        if axis == array_axis:
            key.append(rng.integers(-size, size, (2, 3)[: rng.integers(1, 3)]))
        elif rng.random() < 0.35:
            key.append(int(rng.integers(-size, size)))
        else:
            key.append(slice(bound(), bound(), rng.choice([None, 1, 2, -1, -1, -3])))
    first, last = sorted(rng.integers(len(key) + 1, size=2))
    if rng.random() < 0.4:
        key[first:last] = [...]
    for _ in range(rng.integers(3)):
        key.insert(rng.integers(len(key) + 1), None)
    return tuple(key)


@pytest.mark.parametrize("named", [False, True])
def test_random_indices(rng, named):
    x = np.arange(120).reshape(2, 3, 4, 5)
    for count in range(150):
        agrees(operator.itemgetter(random_key(rng, x.shape)), x, named=named, opset=(None, 17)[count % 2])


def test_vars_as_indices_and_bounds():
    x = np.arange(24).reshape(2, 3, 4)
    agrees(lambda x, rows: x[1, :, rows], x, np.array([[3, 0]], "u1"), named=True)
    for n in (-9, -2, 0, 1, 9):
        agrees(lambda x, n: x[:n, n::-1, :n:-2], x, np.array(n, "i4"))
    agrees(lambda x: x[:: -(10**30), 10**30 : -(10**30) : -1], x, named=True)
    agrees(lambda x: x[::-1], x[:0], named=True)


def test_tosmith_runs_what_the_operators_make():
    def function(a, b):
        return (a // b + a % b)[::-1, None, [2, 0]][-9:2].T

    for dtype in ("i8", "f"):
        arrays = [np.arange(-6, 6).reshape(4, 3).astype(dtype), np.array([5, -2, -4], dtype)]
        proto, feed, _ = built(function, arrays, named=True)
        actual = tosmith.jit(proto, "reference").run(feed)["y"]
        np.testing.assert_array_equal(actual, function(*arrays), strict=True)
