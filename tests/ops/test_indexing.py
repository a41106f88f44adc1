import numpy as np
import pytest

from tosmith import ConversionError, ops
from tosmith.ir import Graph, constant, interpret, placeholder, tosa, verify
from tosmith.passes import legalize

X = np.arange(2 * 3 * 5 * 2, dtype=np.float32).reshape(2, 3, 5, 2)


def gathered(x, indices, axis, batch_dims=0, fixed=False):
    values, places = placeholder(constant(x).type), placeholder(constant(indices).type)
    graph = Graph.of(
        [values, places], [ops.gather(values, constant(indices) if fixed else places, axis, batch_dims)]
    )
    return interpret(graph, [x, indices])[0], graph


@pytest.mark.parametrize("fixed", [False, True])
@pytest.mark.parametrize("axis", [0, 1, 2, -1])
@pytest.mark.parametrize("shape", [(), (4,), (2, 3), (0,)])
def test_gather_is_numpy_take(rng, shape, axis, fixed):
    indices = rng.integers(-X.shape[axis], X.shape[axis], shape, np.int32)
    np.testing.assert_array_equal(
        gathered(X, indices, axis, fixed=fixed)[0], X.take(indices, axis), strict=True
    )


@pytest.mark.parametrize("fixed", [False, True])
@pytest.mark.parametrize("axis", [1, 2])
def test_each_batch_has_its_own_indices(rng, axis, fixed):
    indices = rng.integers(-3, 3, (2, 4), np.int32)
    want = np.stack([x.take(places, axis - 1) for x, places in zip(X, indices, strict=True)])
    np.testing.assert_array_equal(gathered(X, indices, axis, 1, fixed)[0], want, strict=True)


@pytest.mark.parametrize("indices", [-1, [1, 2, 3], [0, 2, 4], [4, 3, 2, 1, 0], [-1, 1], [[0, 1], [2, 3]]])
def test_constant_ranges_become_slices(indices):
    got, graph = gathered(X, np.int64(indices), 2, fixed=True)
    assert tosa.GATHER not in {node.op for node in graph.nodes}
    np.testing.assert_array_equal(got, X.take(indices, 2), strict=True)


def test_booleans_are_gathered_in_valid_tosa():
    flags, indices = X % 3 == 0, np.int32([2, 0, 0])
    got, graph = gathered(flags, indices, 1)
    verify(legalize(graph))
    np.testing.assert_array_equal(got, flags.take(indices, 1), strict=True)


@pytest.mark.parametrize("index", [5, -6, 2**32])
def test_a_constant_index_out_of_range_is_refused(index):
    with pytest.raises(ConversionError, match=f"index {index} is outside an axis of size 5"):
        gathered(X, np.int64([0, index]), 2, fixed=True)
