import json

import pytest
from support.child_processes import finished, started

pytestmark = pytest.mark.slow

# The allocators take a few mappings, and Python's tables grow in steps of up to 1 MB.
ALLOWED = {"threads": 0, "files": 0, "mappings": 4}
ALLOWED_BYTES = {"inferences": 1 << 20, "sessions": 3 << 20}  # 11 bytes for each, and 16 kB
USES = [("cpu", 3), ("reference", 1), ("jit", 1), pytest.param("opencl", 1, marks=pytest.mark.toolchains)]


def leaks(task, *arguments):
    with started(["-m", "support.endurance", task, *arguments]) as child:
        status, out, err = finished(child)
    assert status == 0, err
    allowed = ALLOWED | {"bytes": ALLOWED_BYTES[task]}
    return {name: amount for name, amount in json.loads(out).items() if amount > allowed[name]}


@pytest.mark.parametrize(("kind", "threads"), USES)
def test_100_000_inferences_leak_nothing(kind, threads):
    assert leaks("inferences", kind, threads) == {}


@pytest.mark.parametrize(("kind", "threads"), USES)
def test_200_sessions_leak_nothing(kind, threads):
    assert leaks("sessions", kind, threads) == {}


def test_what_is_kept_is_seen_as_a_leak():
    assert leaks("inferences", "cpu", 1, "keep").keys() >= {"bytes"}
    assert leaks("sessions", "cpu", 2, "keep").keys() == {"bytes", "threads", "mappings"}
