"""Arm's Vela as a judge. It runs in a child process, because it aborts or hangs on some models."""

import multiprocessing
import os
import sys
import tempfile
from pathlib import Path

from tosmith.targets import check
from tosmith.targets.parts import write_parts

ACCELERATORS = {"ethos-u55": "ethos-u55-128", "ethos-u65": "ethos-u65-256", "ethos-u85": "ethos-u85-256"}
_PATIENCE = 60  # seconds


def _child(main, arguments, log):
    with open(log, "w") as file:
        sys.stdout = sys.stderr = file
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
        try:
            status = main(arguments)
        except Exception as error:
            print(error)
            status = 1
    os._exit(status or 0)


def run(path, target, folder, *flags):
    """Why Vela does not compile a file, or None if it does. What it writes is left in `folder`."""
    from ethosu.vela import vela

    log = Path(folder) / "vela.log"
    arguments = [str(path), f"--accelerator-config={ACCELERATORS[target]}", f"--output-dir={folder}", *flags]
    child = multiprocessing.get_context("fork").Process(target=_child, args=(vela.main, arguments, log))
    child.start()
    child.join(_PATIENCE)
    if child.is_alive():
        child.kill()
        child.join()
        return f"no answer in {_PATIENCE} s"
    if child.exitcode == 0:
        return None
    lines = [line for line in log.read_text().splitlines() if line and not line.startswith("Warning: No ")]
    return f"exit status {child.exitcode}: {' '.join(lines[-4:])}"


def refusal(path, target):
    with tempfile.TemporaryDirectory() as folder:
        return run(path, target, folder)


def compare(model, target, folder):
    """Our first reason to keep a model off the NPU, and Vela's. None is acceptance."""
    model.save(Path(folder) / "layer.tosa")
    causes = check(model, target).causes
    return causes[0].rule if causes else None, refusal(Path(folder) / "layer.tosa", target)


def refused_parts(path, target, folder, **options):
    """Partitions a model. Returns the report, and Vela's reason for each accelerated part that it refuses."""
    written = write_parts(Path(path), target, Path(folder), **options)
    files = [step.file for step in written.plan.parts if step.place == "accelerator"]
    reasons = {file: refusal(Path(folder) / file, target) for file in files}
    return written.report, {file: reason for file, reason in reasons.items() if reason}
