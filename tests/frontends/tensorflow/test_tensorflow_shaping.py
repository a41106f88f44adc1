import numpy as np
import pytest
from support.tensorflow_cases import i32, matching, normal
from support.tensorflow_models import graph_def, tf

import tosmith
from tosmith.errors import ConversionError

pytestmark = pytest.mark.frameworks

X = normal(3, 4, 5)

test_shapes_and_constants = matching(
    {
        "shapes": (
            lambda x: [
                tf.raw_ops.Shape(input=x),
                tf.raw_ops.Size(input=x, out_type=tf.int64),
                tf.raw_ops.Rank(input=x),
                *tf.raw_ops.ShapeN(input=[x, x[0]]),
            ],
            X,
        ),
        "fill": (lambda v: tf.fill(tf.constant([2, 3], tf.int64), v), np.float32(2)),
        "ranges": (lambda x: [x + tf.range(0.1, 0.55, 0.1), tf.range(9, -3, -4)], X),
        "linear space": (
            lambda a: (
                [tf.raw_ops.LinSpace(start=a, stop=3.0, num=n) for n in (1, 7)] + [tf.linspace(a, 3.0, 5)]
            ),
            np.float32(1),
        ),
        "broadcast": (
            lambda x: tf.broadcast_to(x, tf.raw_ops.BroadcastArgs(s0=[2, 1, 1, 1], s1=tf.shape(x))),
            X,
        ),
        "permutation": (lambda p: tf.math.invert_permutation(p), i32(2, 0, 3, 1)),
        "list difference": (lambda x: [tf.gather(x, k) for k in tf.raw_ops.ListDiff(x=[2, 0, 1], y=[0])], X),
        "unique": (lambda x: [tf.gather(x, k) for k in tf.unique_with_counts([2, 0, 2, 1])], X),
        "constant mask": (lambda x: tf.boolean_mask(x, [True, False, True]), X),
        "partition": (lambda x: tf.dynamic_partition(x, [1, 0, 1], 2), X),
        "stitch": (lambda x: tf.dynamic_stitch([[3, 0, 1], 2, [0]], [x, x[1], -x[:1]]), X),
        "offsets": (
            lambda x: [
                tf.gather(x, k) for k in tf.raw_ops.ConcatOffset(concat_dim=1, shape=[[4, 2], [4, 1]])
            ],
            X,
        ),
    }
)

test_moving_elements = matching(
    {
        "reshapes": (
            lambda x: [
                tf.reshape(x, [-1, 6]),
                tf.squeeze(x[:1, :1]),
                tf.squeeze(x[:1, :1], -2),
                tf.expand_dims(x, -1),
            ],
            X,
        ),
        "transpose": (lambda x: [tf.transpose(x), tf.transpose(x, [1, 2, 0])], X),
        "joins": (
            lambda x: [
                tf.concat([x, x[:, :0], -x], -2),
                tf.raw_ops.Concat(concat_dim=0, values=[x, -x]),
                tf.stack([x, -x], -1),
            ],
            X,
        ),
        "splits": (lambda x: [*tf.split(x, 2, 1), *tf.split(x, [1, -1, 2], -1), *tf.unstack(x)], X),
        "tile": (lambda x: [tf.tile(x, [1, 2, 3]), tf.repeat(x, 2, 1), tf.repeat(x, [1, 0, 2], 0)], X),
        "pads": (
            lambda x: [
                tf.pad(x, [[0, 1], [2, 0], [1, 3]], mode) for mode in ("CONSTANT", "REFLECT", "SYMMETRIC")
            ],
            X,
        ),
        "pad with a value": (
            lambda x, v: tf.pad(x, [[0, 1], [2, 0], [1, 3]], constant_values=v),
            X,
            np.float32(4),
        ),
        "reversals": (
            lambda x: [tf.reverse(x, [0, -1]), tf.raw_ops.Reverse(tensor=x, dims=[False, True, True])],
            X,
        ),
        "sequences": (lambda x, n: tf.reverse_sequence(x, n, 1), X, i32(0, 4, 2)),
        "roll": (lambda x, n: [tf.roll(x, [1, -7, 2, 3], [1, -1, 1, 0]), tf.roll(x, n, 2)], X, np.int32(-7)),
    }
)

test_slices = matching(
    {
        "slice": (
            lambda x, b: [tf.slice(x, [1, 0, 2], [-1, 2, 3]), tf.slice(x, b, [1, 2, 2])],
            X,
            i32(2, 1, 3),
        ),
        "masks": (
            lambda x: [x[1], x[..., None, -1], x[::-1, 1:9:2], x[None, :, -2::-2, 0], x[-9:2, ..., 3:0:-1]],
            X,
        ),
        "moving index": (
            lambda x, i: [x[i], x[:, i, 1:3], x[..., i], x[None, i, ..., -i, None], x[i, i, i]],
            X,
            np.int32(2),
        ),
        "updates": (
            lambda x, v: [
                tf.raw_ops.TensorStridedSliceUpdate(
                    input=x, begin=[1, 0], end=[3, 4], strides=[1, 2], value=v
                ),
                tf.raw_ops.TensorStridedSliceUpdate(
                    input=x, begin=[0, 1], end=[2, 3], strides=[1, 1], value=v[0]
                ),
            ],
            X,
            normal(2, 2, 5),
        ),
        "moving update": (
            lambda x, i: tf.raw_ops.TensorStridedSliceUpdate(
                input=x, begin=[i], end=[i + 1], strides=[1], value=-x[0], shrink_axis_mask=1
            ),
            X,
            np.int32(1),
        ),
    }
)


def test_a_range_that_depends_on_the_data_is_refused():
    with pytest.raises(ConversionError, match="the end comes from input 'x1'"):
        tosmith.load(graph_def(lambda x, n: x[:n], X, np.int32(2)))


def test_a_mask_that_depends_on_the_data_is_refused():
    with pytest.raises(ConversionError, match="output size depends on the data"):
        tosmith.load(graph_def(lambda x: x[x > 0], X))
