import json
from pathlib import Path

import numpy as np
import pytest
from onnx import helper
from support.fake_engine import FakeEngine

from tosmith.bench import tuning
from tosmith.engines.settings import Settings
from tosmith.engines.tuning import tuner
from tosmith.engines.tuning.records import Record


@pytest.fixture(autouse=True)
def net(save_model, rng, tmp_path, monkeypatch):
    monkeypatch.setenv("TOSMITH_TUNING", str(tmp_path / "tuning"))
    nodes = [helper.make_node("Conv", ["x", "w"], ["y"], group=8)]
    save_model(
        {"x": np.zeros((1, 8, 6, 6), np.float32)}, nodes, ["y"], {"w": rng.random((8, 1, 3, 3), np.float32)}
    )


def fake(monkeypatch, kind=FakeEngine):
    engine = kind({"a": [10, 5, 11]})
    engine.settings = Settings()
    monkeypatch.setattr(tuning, "EngineSubject", lambda *_: engine)


def test_the_report_says_what_was_kept(tosmith, monkeypatch):
    fake(monkeypatch)
    done = tosmith("tune net.onnx --budget 1000 --json")
    assert done.json["kept"] == [
        {"kernel": "a", "layers": ["a"], "untuned": {"size": 0}, "tuned": {"size": 1}}
    ]
    assert done.json["speedup"] == pytest.approx(2) and "tuning" in done.err
    assert "2.00× as fast, from 10.000 ms to 5.000 ms" in tosmith("tune net.onnx --budget 1000").out


def test_a_record_is_exported_forgotten_and_imported(tosmith, monkeypatch):
    fake(monkeypatch)
    assert tosmith("tune net.onnx --budget 1000 --export board.json --json").json["exported"] == 1
    assert tosmith("tune --forget").out == "forgotten: 1 kernel\n"
    tosmith("tune --export none.json").refused("nothing is tuned")
    assert tosmith("tune --import board.json --json").json["imported"] == 1
    assert Record.of(Settings()).path.read_bytes() == Path("board.json").read_bytes()


def test_a_record_is_not_forgotten_before_an_export_or_import(tosmith, monkeypatch):
    fake(monkeypatch)
    tosmith("tune net.onnx --budget 1000")
    assert tosmith("tune --export board.json --forget").status == 2
    assert tosmith("tune --import typo.json --forget").status == 2
    assert Record.of(Settings()).read()["a"].choice == {"size": 1}


def test_ctrl_c_exits_with_130_and_keeps_the_winners(tosmith, monkeypatch):
    class Interrupted(FakeEngine):
        def seconds(self, key, size):
            if size == 2:
                raise KeyboardInterrupt
            return super().seconds(key, size)

    fake(monkeypatch, Interrupted)
    done = tosmith("tune net.onnx --budget 1000")
    assert done.status == 130 and "note: tuning was interrupted" in done.err
    assert Record.of(Settings()).read()["a"].choice == {"size": 1}


def test_measured_tunes_a_real_engine_once(tosmith, monkeypatch):
    monkeypatch.setattr(tuner, "_MEASURED_SECONDS", 1000)
    assert tosmith("bench net.onnx --tuner measured --repetitions 1").status == 0
    (entry,) = json.loads(Record.of(Settings()).path.read_text())["kernels"].values()
    assert entry["tried"] >= 1
    monkeypatch.setattr(tuner, "tune_graph", lambda *_, **__: pytest.fail("it is tuned again"))
    assert tosmith("bench net.onnx --tuner measured --repetitions 1").status == 0


def test_any_command_notes_a_damaged_record(tosmith):
    path = Record.of(Settings()).path
    path.parent.mkdir()
    path.write_text("{")
    done = tosmith("bench net.onnx --repetitions 1")
    assert done.status == 0 and "note: a tuning record is set aside" in done.err


@pytest.mark.parametrize("words", ["tune", "tune net.onnx --budget 0", "tune net.onnx --budget nan"])
def test_wrong_usage(tosmith, words):
    assert tosmith(words).status == 2


def test_what_cannot_be_tuned_is_refused(tosmith, monkeypatch):
    tosmith("tune net.onnx --engine reference").refused("nothing to tune")
    tosmith("tune net.onnx --tuner static").refused("--tuner static")
    tosmith("tune --import net.onnx").refused("cannot import 'net.onnx'")
    tosmith("tune net.onnx --export net.onnx").refused("net.onnx")
    monkeypatch.setenv("TOSMITH_TUNING", "net.onnx")
    tosmith("tune net.onnx").refused("TOSMITH_TUNING")
