"""How long whole processes take: help, convert, a cold compile, and a compile from the cache.

python benchmarks/startup.py MODEL
"""

import compileall
import importlib.util
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROUNDS = 5
COMPILE = "import sys, tosmith; tosmith.compile(tosmith.load(sys.argv[1]))"


def measure(command, cache):
    """Seconds, and the peak memory in MB of the process and its children."""
    start = time.perf_counter()
    environment = {**os.environ, "TOSMITH_CACHE": str(cache)}
    process = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def main():
    model, tosmith = sys.argv[1], Path(sys.executable).with_name("tosmith")
    # An editable install may have no bytecode, where a real one always has.
    compileall.compile_dir(Path(importlib.util.find_spec("tosmith").origin).parent, quiet=1)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        steps = {
            "tosmith --help": [tosmith, "--help"],
            "tosmith convert": [tosmith, "convert", model, "-o", folder / "model.tosa"],
            "load and compile, cold": [sys.executable, "-c", COMPILE, model],
            "load and compile, cached": [sys.executable, "-c", COMPILE, model],
        }
        for label, command in steps.items():
            seconds, memory = zip(*(measure(command, folder / str(k)) for k in range(ROUNDS)), strict=True)
            print(f"{label:26}{statistics.median(seconds):6.2f} s {max(memory):6.0f} MB")


if __name__ == "__main__":
    main()
