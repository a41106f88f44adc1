import numpy as np
import pytest
from support.tensorflow_cases import f32, i32, matching, normal
from support.tensorflow_models import assert_matches_tensorflow, tf

pytestmark = pytest.mark.frameworks

X = normal(4, 3, 5)
PLACES = i32([3, 1], [0, 2], [3, 1])
BAD_PLACES = i32([3, 1], [0, 3], [-1, 0], [4, 0])
SORTED_IDS = [0, 0, 2, 3]
WITH_NAN = f32([1, np.nan, 3, 3], [np.nan, 1, -2, -2], [5, 2, 2, np.nan])

test_lookups = matching(
    {
        "gather": (
            lambda x, i: [
                tf.raw_ops.Gather(params=x, indices=i),
                tf.gather(x, i, axis=-1),
                tf.gather_nd(x, i),
            ],
            X,
            PLACES,
        ),
        "batched": (lambda x, i: [tf.gather(x, i, axis=2, batch_dims=b) for b in (1, -1)], X[:3], PLACES),
        "int64 embedding": (lambda i: tf.nn.embedding_lookup(X, i), PLACES.astype(np.int64)),
        "bad indices ignored": (
            lambda x, i: tf.raw_ops.GatherNd(params=x, indices=i, bad_indices_policy="IGNORE"),
            X,
            BAD_PLACES,
        ),
        "one hot": (lambda i: [tf.one_hot(i, 4), tf.one_hot(i, 3, 5, -1, axis=0)], BAD_PLACES),
        "buckets": (lambda x: tf.raw_ops.Bucketize(input=x, boundaries=[0, 1, 3]), WITH_NAN),
        "bounds": (
            lambda x: [tf.searchsorted([[1.0, 2, 2, 3]] * 3, x, side) for side in ("left", "right")],
            WITH_NAN,
        ),
        "unravel": (lambda i: tf.unravel_index(i, [3, 4, 2]), i32(0, 23, 9)),
    }
)

test_scatters = matching(
    {
        "into zeros": (lambda i, u: tf.scatter_nd(i, u, [4, 3, 5]), PLACES, normal(3, 5)),
        "into a tensor": (
            lambda x, i, u: [
                getattr(tf, f"tensor_scatter_nd_{how}")(x, i, u)
                for how in ("update", "add", "sub", "max", "min")
            ],
            X,
            PLACES,
            normal(3, 5),
        ),
        "bad indices ignored": (
            lambda x, i, u: tf.raw_ops.TensorScatterAdd(
                tensor=x, indices=i, updates=u, bad_indices_policy="IGNORE"
            ),
            X,
            BAD_PLACES,
            normal(4, 5),
        ),
        "rows": (lambda x, i: tf.raw_ops.InplaceUpdate(x=x + 1, i=i, v=x[:2]), X, i32(3, 0)),
        "sparse": (
            lambda i, v: tf.raw_ops.SparseToDense(
                sparse_indices=i, output_shape=[4, 3], sparse_values=v, default_value=7.0
            ),
            PLACES[1:],
            f32(1, 2),
        ),
    }
)

test_orders = matching(
    {
        "top k": (lambda x: [*tf.math.top_k(x, 3), *tf.math.top_k(x, 2, index_type=tf.int64)], np.round(X)),
        "sorts": (lambda x: [tf.sort(x), tf.argsort(x, 1)], X),
        "nth": (lambda x: [tf.raw_ops.NthElement(input=x, n=1, reverse=r) for r in (False, True)], X),
        "in top k": (
            lambda x, t: tf.math.in_top_k(t, x, 2),
            np.vstack([WITH_NAN, np.round(normal(5, 4))]),
            i32(2, 1, 0, 0, 1, 2, 4, -1),
        ),
        "places of extremes": (lambda x: [tf.argmax(x, 1), tf.argmin(x, -1, tf.int32)], WITH_NAN),
    }
)

test_segments = matching(
    {
        "sorted": (
            lambda x: [
                getattr(tf.math, f"segment_{how}")(x, SORTED_IDS)
                for how in ("sum", "prod", "max", "min", "mean")
            ],
            X,
        ),
        "unsorted": (
            lambda x, i: [
                getattr(tf.math, f"unsorted_segment_{how}")(x, i, 4)
                for how in ("sum", "prod", "max", "min", "mean")
            ],
            X,
            i32(2, -1, 0, 2),
        ),
        "sparse": (
            lambda x, i: [
                getattr(tf.sparse, f"segment_{how}")(x, i, SORTED_IDS, n)
                for how in ("sum", "mean", "sqrt_n")
                for n in (None, 6)
            ],
            X,
            i32(3, 1, 1, 0),
        ),
        "bins": (
            lambda i, w: [
                tf.raw_ops.Bincount(arr=i, size=3, weights=w),
                tf.raw_ops.DenseBincount(input=i, size=3, weights=w),
                tf.raw_ops.DenseBincount(input=i[:, 1], size=3, weights=tf.zeros([0]), binary_output=True),
            ],
            PLACES,
            normal(3, 2),
        ),
    }
)

test_reductions = matching(
    {
        "floats": (
            lambda x: [
                getattr(tf.math, f"reduce_{how}")(x, *options)
                for how in ("sum", "mean", "max", "min", "prod", "euclidean_norm", "logsumexp", "std")
                for options in ((), ([0, -1], True))
            ],
            X,
        ),
        "no axes": (lambda x: tf.reduce_sum(x, []), X),
        "nan": (lambda x: [tf.reduce_max(x, 1), tf.reduce_min(x, 1)], WITH_NAN),
        "integer mean": (lambda x: tf.reduce_mean(x, 1), i32([-7, 2], [7, 2])),
        "logic": (lambda x: [tf.reduce_all(x, 1), tf.reduce_any(x, 0)], X > 0),
        "l2": (lambda x: tf.nn.l2_loss(x), X),
        "running": (
            lambda x: [
                op(x, -1, e, r)
                for op in (tf.cumsum, tf.math.cumprod, tf.math.cumulative_logsumexp)
                for e in (False, True)
                for r in (False, True)
            ],
            X,
        ),
    }
)


def test_a_scatter_that_adds_to_a_copy():
    def scatter(x, updates):
        return tf.raw_ops.ScatterNdNonAliasingAdd(input=x, indices=[[2], [0], [2]], updates=updates)

    assert_matches_tensorflow(scatter, normal(4, 2), normal(3, 2))
