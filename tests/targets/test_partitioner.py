import itertools
import random

import pytest

from tosmith import TosmithError
from tosmith.targets.partitioner import partition


def random_graph(seed, size):
    rng = random.Random(seed)
    order = rng.sample(range(size), size)
    successors = [[] for _ in range(size)]
    for earlier, later in itertools.combinations(order, 2):
        if rng.random() < 0.45:
            successors[earlier].append(later)
    return successors, [rng.random() < 0.55 for _ in order], [rng.randrange(100) for _ in order]


def assert_can_run(parts, successors):
    order = [node for part in parts for node in part.nodes]
    assert sorted(order) == list(range(len(successors)))
    position = {node: index for index, node in enumerate(order)}
    assert all(position[node] < position[reader] for node in order for reader in successors[node])


def fewest_by_brute_force(successors, accelerated):
    """Accelerated parts, then all parts, over every order in which the nodes can run."""
    edges = [(node, reader) for node, readers in enumerate(successors) for reader in readers]
    counts = []
    for order in itertools.permutations(range(len(successors))):
        if all(order.index(node) < order.index(reader) for node, reader in edges):
            sides = [side for side, _ in itertools.groupby(order, key=accelerated.__getitem__)]
            counts.append((sum(sides), len(sides)))
    return min(counts)


def test_no_order_has_fewer_parts():
    for seed in range(150):
        successors, accelerated, work = random_graph(seed, 6)
        result = partition(successors, accelerated, work, None)
        assert_can_run(result.parts, successors)
        assert all(accelerated[node] == part.accelerated for part in result.parts for node in part.nodes)
        assert (result.subgraphs, len(result.parts)) == fewest_by_brute_force(successors, accelerated)


@pytest.mark.parametrize("limit", [0, 1, 3])
def test_past_the_limit_the_most_work_is_kept(limit):
    for seed in range(20):
        successors, accelerated, work = random_graph(seed, 40)
        free, limited = (partition(successors, accelerated, work, each) for each in (None, limit))
        loads = [
            sorted(sum(work[node] for node in part.nodes) for part in result.parts if part.accelerated)
            for result in (free, limited)
        ]
        assert_can_run(limited.parts, successors)
        assert limited.subgraphs == free.subgraphs > limit
        assert loads[1] == loads[0][len(loads[0]) - limit :]
        assert all(one.accelerated != other.accelerated for one, other in itertools.pairwise(limited.parts))


def test_a_late_node_waits_for_its_reader():
    successors, accelerated = [[1, 2], [3], [3], []], [True, True, False, True]
    parts = partition(successors, accelerated, [1] * 4, None, late={1}).parts
    assert [part.nodes for part in parts] == [(0,), (2,), (1, 3)]
    for seed in range(50):
        successors, accelerated, work = random_graph(seed, 12)
        early, late = (partition(successors, accelerated, work, None, each) for each in ((), range(12)))
        assert_can_run(late.parts, successors)
        assert len(late.parts) == len(early.parts) and all(part.nodes for part in late.parts)


def test_a_long_chain_needs_no_recursion():
    size = 20_000
    successors = [[node + 1] for node in range(size - 1)] + [[]]
    result = partition(successors, [node % 2 == 0 for node in range(size)], range(size), 16)
    assert (result.subgraphs, len(result.parts)) == (10_000, 33)


def test_an_empty_graph_has_no_parts():
    assert partition([], [], [], 16).parts == ()


def test_a_cycle_is_refused():
    with pytest.raises(TosmithError, match="cycle: 2 of its 3"):
        partition([[1], [2], [1]], [True] * 3, [1] * 3, None)
