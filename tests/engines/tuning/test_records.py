import json
import multiprocessing
from pathlib import Path

import pytest
from support.engines import Case
from support.fake_engine import FakeEngine

from tosmith import engines
from tosmith.engines import cpu
from tosmith.engines.schedule import schedule
from tosmith.engines.schedule.machine import Machine
from tosmith.engines.schedule.steps import Winograd
from tosmith.engines.settings import Settings
from tosmith.engines.tuning import records, tuner
from tosmith.engines.tuning.records import Entry, Record
from tosmith.errors import FileError, TuningWarning
from tosmith.ir import DType, tosa

FIXTURE = Path(__file__).parents[2] / "fixtures" / "tuning_v1.json"
STORED = json.loads(FIXTURE.read_text())


@pytest.fixture
def record(tmp_path, monkeypatch):
    """This machine passes for the fixture's."""
    monkeypatch.setenv("TOSMITH_TUNING", str(tmp_path / "tuning"))
    monkeypatch.setattr(
        cpu, "identity", lambda settings: STORED["device"] | {"threads": str(settings.threads)}
    )
    return Record.of(Settings())


def gets_winograd(**choices):
    case = Case()
    operands = case.input(1, 10, 10, 8), case.weights(8, 3, 3, 8), case.weights(8)
    case.expect(tosa.CONV2D(*operands, pad=(0,) * 4, stride=(1, 1), dilation=(1, 1), acc_type=DType.FP32))
    settings = Settings(**choices)
    plan = schedule(case.graph, Machine(), settings.conv, engines.chooser_for(settings))
    return isinstance(plan.steps[-1].anchor, Winograd)


def test_a_record_of_version_1_steers_later_compiles_on_its_device(record):
    assert not gets_winograd()
    assert record.take_in(FIXTURE) == 2
    assert gets_winograd()
    for choices in ({"tuner": "static"}, {"tuner": "none"}, {"conv": "direct"}, {"threads": 2}):
        assert not gets_winograd(**choices)
    assert record.forget() == 2 and not gets_winograd()


def test_an_export_is_what_was_imported(record, tmp_path):
    record.take_in(FIXTURE)
    assert record.export(tmp_path / "out.json") == 2
    assert json.loads((tmp_path / "out.json").read_text()) == STORED


def test_a_choice_that_the_engine_does_not_offer_is_ignored(record):
    with record.editing() as entries:
        entries.update(dict.fromkeys(STORED["kernels"], Entry({"method": "fourier"})))
    assert not gets_winograd()


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "damaged"),
        (FIXTURE.read_bytes()[:200], "damaged"),
        (b"\xff\xfe", "damaged"),
        (b"[" * 100_000, "damaged"),
        (b"[]", "not a tuning record"),
        (STORED | {"version": 2}, "version is 2"),
        (STORED | {"version": [1]}, "must be a number"),
        (STORED | {"kernels": []}, "damaged"),
        (STORED | {"device": {"threads": float("nan")}}, "must be text"),
        (STORED | {"kernels": {"k": {"choice": {"run": [[1]]}, "tried": 1}}}, "only numbers and words"),
        (STORED | {"kernels": {"k": {"choice": 3, "tried": 1}}}, "'k'"),
        (STORED | {"device": STORED["device"] | {"processor": "Other"}}, "its processor is 'Other'"),
    ],
    ids=lambda item: item if isinstance(item, str) else "",
)
def test_a_bad_record_is_set_aside_whole(record, content, reason):
    content = content if isinstance(content, bytes) else json.dumps(content).encode()
    record.path.parent.mkdir()
    record.path.write_bytes(content)
    with pytest.warns(TuningWarning, match=f"set aside.*{reason}"):
        assert not gets_winograd()
    assert [file.read_bytes() for file in record.path.parent.glob("*.json")] == [content]
    assert not record.path.exists()


def test_an_unreadable_record_does_not_stop_a_compile(record):
    record.path.mkdir(parents=True)
    with pytest.warns(TuningWarning, match="is not used"):
        assert not gets_winograd()


def test_a_record_that_another_process_holds_is_named(record, monkeypatch):
    monkeypatch.setattr(records, "_LONGEST_WAIT", 0)
    with record.editing(), pytest.raises(FileError, match="another process has held the tuning record"):
        record.forget()


def test_a_record_with_a_bom_and_crlf_is_the_same(record, tmp_path):
    (tmp_path / "saved.JSON").write_text(f"\n{FIXTURE.read_text()}\n", "utf-8-sig", newline="\r\n")
    assert record.take_in(tmp_path / "saved.JSON") == 2 and gets_winograd()


def test_another_devices_import_counts_only_there(record):
    with pytest.warns(TuningWarning, match="its threads is '1' and ours is '2'"):
        assert Record.of(Settings(threads=2)).take_in(FIXTURE) == 0
    assert gets_winograd() and not gets_winograd(threads=2)


def test_a_damaged_import_is_refused_and_left_where_it_is(record, tmp_path):
    (tmp_path / "bad.json").write_text("{")
    with pytest.raises(FileError, match=r"bad\.json.*damaged"):
        record.take_in(tmp_path / "bad.json")
    assert (tmp_path / "bad.json").exists()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_processes_lose_none_of_each_others_entries(record):
    def add(name):
        for k in range(15):
            with record.editing() as entries:
                entries[f"{name} {k}"] = Entry()

    workers = [multiprocessing.get_context("fork").Process(target=add, args=(name,)) for name in "abc"]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert len(record.read()) == 45


class Tunable(FakeEngine):
    settings = Settings()


def test_a_search_keeps_what_another_process_found_meanwhile(record):
    def meanwhile(spent, state):
        with record.editing() as entries:
            entries["b"] = Entry({"size": 1}, 1)

    tuner.tune_graph(Tunable({"a": [10, 5], "b": [10, 11]}), 1000, meanwhile)
    assert record.read() == {"a": Entry({"size": 1}, 1), "b": Entry({"size": 1}, 2)}


def test_ctrl_c_keeps_the_winners_so_far(record):
    def interrupt(spent, state):
        if state.startswith("2 candidates"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), pytest.warns(TuningWarning, match="interrupted"):
        tuner.tune_graph(Tunable({"a": [10, 5, 11, 1]}), 1000, interrupt)
    assert record.read() == {"a": Entry({"size": 1}, 2)}
