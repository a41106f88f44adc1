import numpy as np
import pytest
from support.tensorflow_cases import matching, normal
from support.tensorflow_models import assert_matches_tensorflow, tf

pytestmark = pytest.mark.frameworks

X = normal(2, 3, 5)

test_products = matching(
    {
        "matrices": (lambda a, b: [a @ b, tf.matmul(b, a, True, True)], normal(2, 3), normal(3, 4)),
        "batches": (
            lambda a, b: [tf.matmul(a, b, adjoint_b=True), tf.raw_ops.BatchMatMul(x=a, y=a, adj_x=True)],
            X,
            normal(4, 1, 2, 5),
        ),
        "int8": (lambda a: tf.matmul(a, a, transpose_b=True, output_type=tf.int32), (X * 40).astype(np.int8)),
        "einsum": (
            lambda a, b: [tf.einsum("abc,cde->abde", a, b), tf.einsum("...c,cde->...e", a, b)],
            X,
            normal(5, 2, 3),
        ),
        "tensordot": (lambda a, b: tf.tensordot(a, b, [[0, 2], [1, 0]]), X, normal(5, 2, 3)),
        "cross": (lambda a, b: tf.linalg.cross(a, b), normal(2, 3), normal(2, 3, seed=1)),
        "determinant": (lambda x: tf.linalg.det(x), normal(2, 4, 4)),
    }
)

test_diagonals = matching(
    {
        "bands": (
            lambda x, n: [tf.linalg.band_part(x, *band) for band in ((-1, 0), (0, -1), (1, 2), (n, n))],
            X,
            np.int32(1),
        ),
        "version 1": (
            lambda x: [
                part := tf.raw_ops.MatrixDiagPart(input=x),
                tf.raw_ops.MatrixDiag(diagonal=part),
                tf.raw_ops.MatrixSetDiag(input=-x, diagonal=part),
            ],
            X,
        ),
        "version 2": (lambda x: tf.raw_ops.MatrixDiagPartV2(input=x, k=[-2, 3], padding_value=9.0), X),
        "of tensors": (
            lambda x: [square := tf.linalg.tensor_diag(x), tf.linalg.tensor_diag_part(square)],
            X[0],
        ),
    }
)


@pytest.mark.parametrize("align", ["LEFT_LEFT", "LEFT_RIGHT", "RIGHT_LEFT", "RIGHT_RIGHT"])
@pytest.mark.parametrize("k", [0, -1, 3, (-2, 3), (1, 4), (-2, -1)])
def test_packed_diagonals(k, align):
    def function(x):
        packed = tf.linalg.diag_part(x, k=k, padding_value=9, align=align)
        return [
            packed,
            tf.linalg.set_diag(-x, packed, k=k, align=align),
            tf.linalg.diag(packed, k=k, padding_value=7, align=align),
            tf.linalg.diag(packed, k=k, num_rows=3, num_cols=5, align=align),
        ]

    assert_matches_tensorflow(function, X)
