import gc
import subprocess
import sys

AS_A_PROGRAM = """
import atexit, gc
from tosmith.cli import main
atexit.register(lambda: print(gc.get_threshold()[0], gc.get_freeze_count() > 0))
main()
"""


def test_the_program_collects_garbage_rarely():
    done = subprocess.run([sys.executable, "-c", AS_A_PROGRAM, "--help"], capture_output=True, check=True)
    assert done.stdout.split()[-2:] == [b"100000", b"True"]


def test_a_callers_collector_is_left_alone(tosmith):
    before = gc.get_threshold()
    assert tosmith("--help").status == 0
    assert gc.get_threshold() == before


INTERRUPTED_IMPORT = """
import runpy, sys
class Interrupting:
    def find_spec(name, *more):
        if name == "typer":
            raise KeyboardInterrupt
sys.meta_path.insert(0, Interrupting)
runpy.run_module("tosmith", run_name="__main__")
"""


def test_ctrl_c_during_the_first_imports_is_quiet():
    done = subprocess.run([sys.executable, "-c", INTERRUPTED_IMPORT], capture_output=True)
    assert (done.returncode, done.stderr) == (130, b"")
