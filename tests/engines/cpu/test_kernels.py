import pytest
from support.kernel_cases import CASES, random_graphs


@pytest.mark.parametrize("make", CASES)
def test_kernels_compute_what_the_operators_mean(make):
    make().check(threads=3)


@pytest.mark.parametrize("first_seed", [100, 200, 300])
def test_random_graphs_agree_with_the_reference(first_seed):
    random_graphs(range(first_seed, first_seed + 12)).check()
