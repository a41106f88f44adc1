import numpy as np
import pytest
from support.fake_engine import FakeEngine

from tosmith.engines.tuning.racing import agrees
from tosmith.engines.tuning.records import Entry


def sizes(search):
    return {key: choice["size"] for key, choice in search.choices.items()}


def test_each_kernel_gets_its_fastest_candidate():
    search = FakeEngine({"a": [10, 12, 7, 8], "b": [5, 4, 6], "c": [5, 6]}, noise=0.02).search()
    assert sizes(search) == {"a": 2, "b": 1} and search.kept == ["a", "b"]
    assert search.score.ratio == pytest.approx(16 / 20, rel=0.03)


def test_one_build_tries_a_candidate_for_every_layer():
    engine = FakeEngine({f"layer{k}": [1, 2, 3] for k in range(30)})
    assert engine.search().tried.total() == 60 and len(engine.builds) == 5


def test_decisions_of_one_layer_take_turns():
    engine = FakeEngine({"a/tile": [10, 5], "a/group": [10, 11]})
    assert sizes(engine.search()) == {"a/tile": 1}


def test_a_kernel_that_takes_no_time_is_left_alone():
    assert FakeEngine({"hot": [10, 11], "cold": [0.001, 0.0001]}).search().tried == {"hot": 1}


def test_a_gain_within_the_margin_is_not_kept():
    assert FakeEngine({"a": [10, 9.9]}).search().choices == {}


def test_a_kernel_s_gain_that_hardly_shows_in_the_whole_is_not_kept():
    assert FakeEngine({"small": [1, 0.5], "large": [50]}).search().choices == {}


def test_noise_alone_hardly_ever_wins():
    kernels = {f"layer{k}": [3] * 6 for k in range(4)}
    searches = [FakeEngine(kernels, noise=0.3, seed=seed).search() for seed in range(20)]
    assert sum(bool(search.choices) for search in searches) <= 1


def test_a_candidate_that_wins_only_once_is_not_kept():
    class Lucky(FakeEngine):
        lucky_runs = 7  # its build's first two, and the first race

        def seconds(self, key, size):
            self.lucky_runs -= size
            return 0.05 if size and self.lucky_runs >= 0 else 0.1

    engine = Lucky({"a": [0, 0]})
    search = engine.search()
    assert engine.lucky_runs < 0 and search.choices == {} and search.notes == []


@pytest.mark.parametrize(("fault", "reason"), [("wrong", "changes"), ("unbuildable", "out of resources")])
def test_a_faulty_candidate_is_refused_and_the_rest_of_its_build_is_not(fault, reason):
    search = FakeEngine({key: [10, 5] for key in "abcde"}, **{fault: [("c", 1)]}).search()
    assert sizes(search) == dict.fromkeys("abde", 1)
    (note,) = search.notes
    assert "size 1 is refused for c" in note and reason in note


def test_winners_are_dropped_unless_the_whole_model_gains():
    search = FakeEngine({"a": [10, 8]}, whole_factor=lambda picks: 1 + picks["a"]).search()
    assert (search.choices, search.kept, search.score) == ({}, [], None)
    assert "not clearly faster" in search.notes[0]


def test_a_win_that_fresh_builds_do_not_repeat_is_not_kept():
    luck = iter([0.5])
    engine = FakeEngine({"a": [10, 8]}, whole_factor=lambda picks: next(luck, 1.3) if picks["a"] else 1)
    search = engine.search()
    assert (search.choices, search.kept) == ({}, []) and next(luck, None) is None


def test_a_stored_choice_that_loses_in_this_model_is_dropped():
    stored = {"a": Entry({"size": 1}, 1)}
    assert sizes(FakeEngine({"a": [10, 12], "b": [10, 5]}).search(stored=stored, only_new=True)) == {"b": 1}


def test_choices_for_other_models_stay():
    assert sizes(FakeEngine({"a": [10, 11]}).search(stored={"z": Entry({"size": 3}, 5)})) == {"z": 3}


@pytest.mark.parametrize("seconds", [2, 5, 8, 13, 21, 34])
def test_the_budget_is_kept(seconds):
    engine = FakeEngine({"a": [10 * 0.9**k for k in range(50)]})
    search = engine.search(seconds)
    assert engine.now <= seconds
    assert search.kept == ["a"] if seconds > 5 else "too short" in search.notes[0]


def test_of_two_decisions_that_share_a_layer_the_hotter_is_tried_first():
    class Shared(FakeEngine):
        def by_kernel(self, choices):
            build = super().by_kernel(choices)
            build.decisions["b"].origins.extend(build.decisions["a"].origins)
            return build

    engine = Shared({"a": [1, 2], "b": [9, 10]})
    engine.search()
    assert engine.builds[3:] == [{"a": 0, "b": 1}, {"a": 1, "b": 0}]


def test_a_later_search_goes_on_where_the_last_stopped():
    engine = FakeEngine({"a": [5, 6, 7, 8]})
    engine.search(stored={"a": Entry(None, 2)})
    assert [build["a"] for build in engine.builds] == [0, 0, 0, 3, 1, 2]


def test_measuring_only_what_is_new_skips_recorded_kernels():
    search = FakeEngine({"a": [10, 5], "b": [10, 5]}).search(stored={"a": Entry()}, only_new=True)
    assert search.tried == {"b": 1}


@pytest.mark.parametrize(
    ("got", "want", "same"),
    [
        ([100.0, 0.005], [100.0, 0.0], True),
        ([100.0, 0.05], [100.0, 0.0], False),
        ([np.nan, np.inf, 1.0], [np.nan, np.inf, 1.0], True),
        ([np.nan, 1.0], [1.0, 1.0], False),
        ([np.inf, 2.0], [np.inf, 1.0], False),
        ([1_000_001], [1_000_000], False),
    ],
)
def test_answers_may_differ_by_float_rounding_alone(got, want, same):
    dtype = np.int32 if isinstance(want[0], int) else np.float32
    assert agrees([np.array(got, dtype)], [np.array(want, dtype)], 1e-4) == same


def test_winners_of_several_rounds_share_one_rebuild_and_the_best_stays():
    engine = FakeEngine({"a": [10, 8, 5, 7]})
    assert sizes(engine.search()) == {"a": 2}
    assert [build["a"] for build in engine.builds] == [0, 0, 0, 1, 2, 3, 2, 2, 2, 0]
