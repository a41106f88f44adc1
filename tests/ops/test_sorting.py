import numpy as np
import pytest
from support.lowering import computed, traced

from tosmith import ConversionError, ops
from tosmith.ir import DType, TensorType, constant, placeholder

AWKWARD = {
    "float32": np.float32([-np.inf, -1, 0, 2, 3, np.inf, np.nan]),
    "int32": np.int32([-(2**31), 1 - 2**31, 0, 2**31 - 2, 2**31 - 1]),
    "int8": np.int8([-128, 0, 127]),
}


def stable_order(x, largest):
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    return np.argsort(-ranks if largest else ranks, axis=0, kind="stable").astype(np.int32)


@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.parametrize(
    ("count", "k", "dtype"),
    [
        *(
            (count, k, dtype)
            for count, k in [(1, 1), (7, 1), (9, 9), (100, 5), (130, 60)]
            for dtype in AWKWARD
        ),
        (2700, 513, "float32"),
        (1100, 1100, "int32"),
    ],
)
def test_ties_go_to_the_lower_index_whatever_the_values(rng, count, k, dtype, largest):
    x = rng.choice(AWKWARD[dtype], (count, 2))
    values, indices = computed(lambda x: ops.top_k(x, k, 0, largest), x)
    want = stable_order(x, largest)[:k]
    np.testing.assert_array_equal(indices, want, strict=True)
    np.testing.assert_array_equal(values, np.take_along_axis(x, want, 0), strict=True)
    np.testing.assert_array_equal(ops.top_k(constant(x), k, 0, largest)[1].data, want)


@pytest.mark.parametrize(("count", "k", "nodes"), [(1000, 5, 120), (8400, 300, 200), (200_000, 2000, 3000)])
def test_graphs_and_their_tensors_stay_small(count, k, nodes):
    graph = traced(lambda x: ops.top_k(x, k, 0), np.zeros(count, np.float32))
    assert len(graph.nodes) < nodes
    assert max(node.output.size for node in graph.nodes) <= 2**23


@pytest.mark.parametrize(
    ("count", "k", "reason"), [(3, 4, "k must be from 0 to 3"), (2**23, 2, "it sorts 8,388,608 elements")]
)
def test_refusals(count, k, reason):
    with pytest.raises(ConversionError, match=reason):
        ops.top_k(placeholder(TensorType(DType.FP32, (count,))), k, 0)
