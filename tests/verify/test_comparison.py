import numpy as np
import pytest

from tosmith.verify.comparison import Tolerance, compare

NAN, INF = np.nan, np.inf


@pytest.mark.parametrize(
    ("got", "want", "passes"),
    [
        ([1000.05, 0.05], [1000.0, 0.0], True),
        ([1000.0, 0.2], [1000.0, 0.0], False),
        ([1.001e-20], [1e-20], False),
        ([NAN, INF, -INF, 1], [NAN, INF, -INF, 1], True),
        ([INF, 2], [INF, 1], False),
        ([NAN, 1], [1, NAN], False),
        ([INF], [-INF], False),
        ([3e38], [INF], False),
        ([1_000_001], [1_000_000], False),
        ([2**60 + 1], [2**60], False),
        ([True, False], [True, True], False),
        ([1], [1.0], False),
        ([[1.0]], [1.0], False),
        ([], [], True),
    ],
)
def test_what_counts_as_agreement(got, want, passes):
    assert compare("y", np.array(got), np.array(want), Tolerance(1e-4)).passed is passes


@pytest.mark.parametrize(
    ("error", "movement", "passes"), [(5e-4, 0, False), (5e-4, 5e-5, True), (2e-3, 0.5, False)]
)
def test_an_unsteady_source_widens_the_tolerance_up_to_a_limit(error, movement, passes):
    want = np.ones(3)
    assert compare("y", want + error, want, Tolerance(1e-4), want + movement).passed is passes
