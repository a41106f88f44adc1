"""Gives a parser mutated files in a child process, under caps on memory and processor time.

Each module of `tests/fuzz/` has a `PARSERS` table. A case is named by its number, which seeds its mutation.
"""

import faulthandler
import json
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import traceback
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from support.mutations import mutate_bytes
from tosmith import ExecutionError, TosmithError, TosmithWarning

TESTS = Path(__file__).parents[1]
MOST_BYTES = 1 << 30  # beyond what the sound files need


@dataclass(frozen=True)
class Parser:
    sound_files: Callable[[Path], list[Path]]  # writes them, and what they refer to, into this folder
    use: Callable[[Path], object]  # all that a user would do with the file
    mutate: Callable[[bytes, random.Random], bytes] = mutate_bytes
    quick_cases: int = 200
    most_seconds: float = 10  # of processor time for a case, so that a busy machine changes nothing


@dataclass(frozen=True)
class Outcome:
    case: int
    verdict: str  # accepted, refused or fault
    detail: str = ""
    file: str = ""  # a fault's copy


def parsers(names=()):
    """By MODULE.PARSER. A name may also be a whole module."""
    modules = [path.stem for path in sorted((TESTS / "fuzz").glob("*.py")) if not path.match("test_*")]
    found = {}
    for module, _, key in (name.partition(".") for name in names or modules):
        table = _table(module)
        found |= {f"{module}.{each}": table[each] for each in ([key] if key else table)}
    return found


def _table(module):
    return import_module(f"fuzz.{module}").PARSERS


def fuzz(name, cases, folder):
    """A child that dies costs one case, and another goes on from there."""
    outcomes = []
    while len(outcomes) < len(cases):
        work = folder / f"from-{cases[len(outcomes)]}"
        work.mkdir(parents=True)
        command = [sys.executable, "-m", __name__, name, str(cases[len(outcomes)]), str(cases.stop), work]
        paths = os.pathsep.join(filter(None, [str(TESTS), os.environ.get("PYTHONPATH")]))
        environment = os.environ | {"PYTHONPATH": paths, "OPENBLAS_NUM_THREADS": "1"}
        child = subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace")
        lines = (work / "log").read_text().splitlines() if (work / "log").exists() else []
        assert lines, f"{name} fails on its sound files:\n{child.stderr}"
        logged = {each["case"]: Outcome(**each) for each in map(json.loads, lines)}
        if child.returncode:
            last = logged[max(logged)]
            cause = "too slow" if child.returncode == -signal.SIGPROF else f"exit status {child.returncode}"
            logged[last.case] = Outcome(last.case, "fault", f"{cause}\n{child.stderr[:3000]}", last.file)
        outcomes += logged.values()
    return outcomes


def _verdict(parser, path):
    signal.setitimer(signal.ITIMER_PROF, parser.most_seconds)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", RuntimeWarning)  # NumPy's would reach the user as raw text
            warnings.simplefilter("ignore", TosmithWarning)
            parser.use(path)
    except TosmithError as error:
        cause = error
        while cause and not isinstance(cause, MemoryError):
            cause = cause.__context__
        return ("fault", "".join(traceback.format_exception(cause))) if cause else ("refused", str(error))
    except Exception:
        return "fault", traceback.format_exc(-8)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return "accepted", ""


def _cap_memory():
    in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (in_use + MOST_BYTES, in_use + MOST_BYTES))


def _serve(name, cases, work):
    module, key = name.split(".")
    parser = _table(module)[key]
    (work / "files").mkdir()
    sound = {path: path.read_bytes() for path in parser.sound_files(work / "files")}
    for path in sound:
        with suppress(ExecutionError):  # made-up inputs may hold an index that is out of range
            parser.use(path)
    _cap_memory()
    faulthandler.enable()
    faulthandler.register(signal.SIGPROF, chain=True)
    with (work / "log").open("w", buffering=1) as log:
        for case in cases:
            rng = random.Random(case)
            path = rng.choice(list(sound))
            path.write_bytes(parser.mutate(sound[path], rng))
            print(json.dumps(vars(Outcome(case, "fault", "did not end", str(path)))), file=log)
            verdict, detail = _verdict(parser, path)
            kept = work / f"case-{case}" / path.relative_to(work / "files")
            if verdict == "fault":
                shutil.copytree(work / "files", work / f"case-{case}", symlinks=True)
            print(
                json.dumps(vars(Outcome(case, verdict, detail, str(kept) * (verdict == "fault")))), file=log
            )
            path.write_bytes(sound[path])


if __name__ == "__main__":
    _serve(sys.argv[1], range(int(sys.argv[2]), int(sys.argv[3])), Path(sys.argv[4]))
