"""The edge-detection scenario as a whole process: `tosmith scenario run` beside Arm's runner.

python benchmarks/scenario.py [ROUNDS]

Needs Arm's scenario runner and emulation layer from PyPI, and a Vulkan driver. The two take turns, after one
run each to warm their caches.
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

import numpy as np

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from support import ml_sdk  # noqa: E402


def measure(command, environment, folder):
    """Seconds on the clock, and of CPU."""
    start = time.perf_counter()
    process = subprocess.Popen(command, env=environment, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime


def main():
    rounds, programs = int(sys.argv[1]) if sys.argv[1:] else 9, Path(sys.executable).parent
    ours = os.environ | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}
    # An editable install may have no bytecode, where a real one always has.
    compileall.compile_dir(Path(importlib.util.find_spec("tosmith").origin).parent, quiet=1)
    runners = {
        "tosmith": ([programs / "tosmith", "scenario", "run"], ours),
        "arm": ([ml_sdk.tool("scenario-runner")], ml_sdk.emulation_environment()),
    }
    times = {name: [] for name in runners}
    with tempfile.TemporaryDirectory() as folder:
        tutorial = ROOT / "examples/edge_detection/run.sh"
        subprocess.run([tutorial], env=ours, cwd=folder, check=True, capture_output=True)
        for _ in range(1 + rounds):
            for name, (command, environment) in runners.items():
                flags = ["--scenario", "scenario.json", "--output", name]
                times[name].append(measure([*command, *flags], environment, folder))
        np.testing.assert_allclose(
            *(np.load(Path(folder, name, "output.npy")) for name in runners), atol=1e-4
        )
    medians = {
        name: [statistics.median(c) for c in zip(*runs[1:], strict=True)] for name, runs in times.items()
    }
    for name, (clock, cpu) in medians.items():
        print(f"{name:8}{clock:6.2f} s {cpu:6.2f} s of CPU")
    clock, cpu = np.divide(medians["arm"], medians["tosmith"])
    print(f"{'ratio':8}{clock:6.2f} × {cpu:6.2f} ×   (medians of {rounds})")


if __name__ == "__main__":
    main()
