import numpy as np
import pytest
from support.lowering import computed, traced

from tosmith import ops
from tosmith.errors import ExecutionError
from tosmith.ir import constant, tosa

COMBINE = {"none": lambda _, b: b, "add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


@pytest.mark.parametrize("fixed", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.bool_])
@pytest.mark.parametrize("reduction", COMBINE)
def test_repeated_indices_apply_in_order(rng, reduction, dtype, fixed):
    x, updates = (rng.integers(-2, 3, shape).astype(dtype) for shape in [(3, 4, 2), (40, 2)])
    indices = rng.integers(-2, 2, (40, 2), np.int32)
    want = x.copy()
    for place, update in zip(map(tuple, indices), updates, strict=True):
        want[place] = COMBINE[reduction](want[place], update)
    got = computed(
        lambda x, i, u: ops.scatter_nd(x, constant(indices) if fixed else i, u, reduction),
        x,
        indices,
        updates,
    )
    np.testing.assert_array_equal(got, want, strict=True)


def test_large_updates_of_different_places_are_never_added():
    x, indices, updates = np.zeros(2, np.int32), np.int32([[1], [0]]), np.int32([2**31 - 1, 2**31 - 2])
    np.testing.assert_array_equal(
        computed(lambda *a: ops.scatter_nd(*a, "add"), x, indices, updates), updates[::-1]
    )


def test_a_constant_block_becomes_slices_and_concats(rng):
    x, updates = rng.random((2, 5, 6), np.float32), rng.random((2, 2, 3), np.float32)
    indices = constant(np.moveaxis(np.mgrid[0:2, 1:3, -3:0], 0, -1))
    graph = traced(lambda x, u: ops.scatter_nd(x, indices, u), x, updates)
    assert {node.op for node in graph.nodes} == {tosa.SLICE, tosa.CONCAT}
    got = computed(graph.call, x, updates)
    x[:, 1:3, 3:] = updates
    np.testing.assert_array_equal(got, x)


@pytest.mark.parametrize("stray", [[0, 3], [1, -4], [2, 0]])
def test_a_coordinate_out_of_range_does_not_pass_for_another_element(stray):
    x, indices = np.zeros((2, 3), np.float32), np.int32([[0, 0], stray])
    with pytest.raises(ExecutionError, match="indices must be"):
        computed(ops.scatter_nd, x, indices, np.ones(2, np.float32))
    with pytest.raises(ExecutionError, match="indices must be"):
        computed(ops.gather_nd, x, indices)
