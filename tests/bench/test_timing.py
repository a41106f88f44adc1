import itertools
from dataclasses import astuple

import pytest

from tosmith.bench.timing import Timing, race


def test_statistics_of_known_times():
    assert astuple(Timing.of([k / 1000 for k in range(1, 102)])) == pytest.approx((101, 51, 91, 1, 50 / 51))


def test_contenders_take_turns(monkeypatch):
    monkeypatch.setattr("time.sleep", lambda _: None)
    order = []
    timings = race({name: lambda name=name: order.append(name) for name in "ab"}, warmup=0, repetitions=20)
    assert [name for name, _ in itertools.groupby(order)] == list("ab" * 8)
    assert [timing.repetitions for timing in timings.values()] == [20, 20]


def test_a_clock_too_coarse_for_the_model_gives_no_spread():
    assert Timing.of([0.0, 0.0, 0.0]) == Timing(3, 0, 0, 0, 0)
