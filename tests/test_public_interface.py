"""What was released keeps working: fixtures/public_interface.json may gain entries, and never lose one."""

import json
import runpy
from pathlib import Path

ROOT = Path(__file__).parents[1]
SCRIPT = runpy.run_path(str(ROOT / "scripts" / "public_interface.py"))


def test_nothing_released_is_gone_or_changed():
    assert SCRIPT["breaks"](json.loads(SCRIPT["RECORD"].read_text()), SCRIPT["interface"]()) == []


def test_what_is_new_is_recorded():
    assert json.loads(SCRIPT["RECORD"].read_text()) == SCRIPT["interface"](), (
        "run scripts/public_interface.py"
    )


def test_a_lost_name_a_moved_argument_and_a_new_required_one_are_breaks():
    released = {"f": ["a", "b=1", "*c=2"], "g": [], "tosmith run": ["*--input=None"]}
    grown = {
        "f": ["a", "b=1", "d=0", "*c=2"],
        "g": [],
        "h": ["x"],
        "tosmith run": ["*--input=None", "*--x=1"],
    }
    assert SCRIPT["breaks"](released, grown) == []
    for change in (
        {"f": ["b=1", "a", "*c=2"]},
        {"f": ["a", "b=1", "*c=3"]},
        {"g": ["x"]},
        {"tosmith run": []},
    ):
        assert len(SCRIPT["breaks"](released, released | change)) == 1
    assert len(SCRIPT["breaks"](released, {})) == 3
