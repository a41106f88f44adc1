import numpy as np
import pytest
from support.onnx_models import Const, assert_matches_onnxruntime, run_tosmith, single

import tosmith


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd, bhkd -> bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("bA", [(2, 3)]),
        ("...ii->...i", [(2, 3, 3)]),
        ("ijiji", [(2, 3, 2, 3, 2)]),
        ("...ij,...jk", [(2, 1, 3, 4), (5, 4, 2)]),
        ("i...j,j->...", [(2, 3, 4), (1,)]),
        ("i,j,->ji", [(2,), (3,), ()]),
        ("ab,cd,bc,bd->a", [(2, 3), (4, 5), (3, 4), (3, 5)]),
        ("ij,jk", [(2, 0), (0, 3)]),
    ],
)
def test_einsum_is_numpys(rng, equation, shapes, dtype):
    operands = [rng.integers(-5, 5, shape).astype(dtype) for shape in shapes]
    got = run_tosmith(*single("Einsum", *operands, equation=equation))["y0"]
    np.testing.assert_array_equal(got, np.einsum(equation, *operands), strict=True)


@pytest.mark.parametrize(
    ("equation", "reason"),
    [
        ("ij", "has 1 terms for 2 operands"),
        ("i,jk", "does not fit"),
        ("ij,jk", "axis 'j' has the sizes 3 and 2"),
        ("ij,ij->ii", "each once"),
        ("i1,ij", "must be letters"),
    ],
)
def test_a_bad_equation_is_refused(equation, reason):
    x = np.zeros((2, 3), np.float32)
    with pytest.raises(tosmith.ConversionError, match=reason):
        tosmith.load(single("Einsum", x, x, equation=equation)[0])


@pytest.mark.parametrize("order", [1, 2, 7])
def test_determinants_pivot_past_zeros(rng, order):
    x = rng.standard_normal((4, order, order), np.float32)
    x[1], x[2], x[3, 0, 0] = np.eye(order)[::-1], 0, 0
    assert_matches_onnxruntime(*single("Det", x))


@pytest.mark.parametrize("upper", [0, 1])
@pytest.mark.parametrize("k", [None, np.int64(-1), np.int64(2**31 - 1), Const(np.int64(2))])
def test_triangles_drop_infinities_too(k, upper):
    assert_matches_onnxruntime(*single("Trilu", np.full((2, 3, 4), np.inf, np.float32), k, upper=upper))


def test_eye_like():
    assert_matches_onnxruntime(*single("EyeLike", np.zeros((3, 4), np.int32), k=1, dtype=1))
