import pytest
from support import fuzzing

PARSERS = fuzzing.parsers()


@pytest.mark.fuzz
@pytest.mark.parametrize("name", PARSERS)
def test_a_damaged_file_is_refused_or_read(name, tmp_path):
    outcomes = fuzzing.fuzz(name, range(PARSERS[name].quick_cases), tmp_path)
    assert [each for each in outcomes if each.verdict == "fault"] == []
    assert {each.verdict for each in outcomes} == {"accepted", "refused"}, "the mutations test too little"


FAULTY_PARSER = """
import os
from pathlib import Path

from support.fuzzing import Parser
from tosmith import FileError

def refuse():
    raise FileError("damaged")

def refuse_after_allocating():
    try:
        bytearray(1 << 31)
    except MemoryError:
        raise FileError("damaged") from None

ACTS = [int, refuse, lambda: 1 / 0, refuse_after_allocating, os.abort, lambda: sum(range(1 << 60)), int]

def sound_files(folder):
    (folder / "file").write_text("0")
    return [folder / "file"]

def next_act(data, rng):
    with Path(__file__).with_suffix(".count").open("a") as count:
        done = count.tell()
        count.write(".")
    return b"%d" % done

PARSERS = {"all": Parser(sound_files, lambda path: ACTS[int(path.read_text())](), next_act, most_seconds=0.5)}
"""


@pytest.mark.fuzz
def test_each_kind_of_fault_is_seen(tmp_path, monkeypatch):
    (tmp_path / "fuzz").mkdir()
    (tmp_path / "fuzz" / "faulty.py").write_text(FAULTY_PARSER)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    outcomes = fuzzing.fuzz("faulty.all", range(7), tmp_path)
    assert [each.verdict for each in outcomes] == ["accepted", "refused", *["fault"] * 4, "accepted"]
    for outcome, cause in zip(
        outcomes[2:], ["ZeroDivision", "MemoryError", "status -6", "too slow"], strict=False
    ):
        assert cause in outcome.detail
