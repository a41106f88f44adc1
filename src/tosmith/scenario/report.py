"""What a run did, and the same in the layouts of Arm's profiling files."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Timing:
    """One dispatch. `kind` is "DataGraphDispatch" or "ComputeDispatch", and iterations count from 1."""

    kind: str
    name: str
    iteration: int
    start_ns: int
    end_ns: int

    @property
    def milliseconds(self) -> float:
        return (self.end_ns - self.start_ns) / 1e6


@dataclass(frozen=True)
class Report:
    """`outputs` are the files that were written, by their resource's uid."""

    outputs: dict[str, Path]
    timings: tuple[Timing, ...]
    notes: tuple[str, ...]


def profile(timings: Iterable[Timing], session_bytes: list[tuple[str, int]], repeat: int) -> dict[str, Any]:
    """A cycle is a nanosecond of the host's clock."""
    stamps = [
        {
            "Command name": timing.name,
            "Command type": timing.kind,
            "Cycle count after command": timing.end_ns,
            "Cycle count before command": timing.start_ns,
            "Cycle count for command": timing.end_ns - timing.start_ns,
            "Iteration": timing.iteration,
            "Time for command [ms]": timing.milliseconds,
            "Timestamp Period": 1.0,
        }
        for timing in timings
    ]
    memory = [
        {
            "Command name": name,
            "Command type": "DataGraphDispatch",
            "Iteration": iteration,  # Arm counts these from 0, and timestamps from 1
            "Session memory [bytes]": size,
        }
        for iteration in range(repeat)
        for name, size in session_bytes
    ]
    total = sum(timing.milliseconds for timing in timings)
    content = {"Memory Usage": memory, "Timestamps": stamps, "Total execution time [ms]": total}
    return {key: value for key, value in content.items() if value}


def counters(phases: dict[str, int]) -> dict[str, Any]:
    """From each phase's microseconds. Saving the results is no part of the time to inference."""
    content: dict[str, Any] = {
        "Time to Inference": sum(time for name, time in phases.items() if name != "Save Results"),
        "Total Scenario Time": sum(phases.values()),
        "unit": "microseconds",
    }
    for name, time in phases.items():
        counter = {"name": name, "unit": "microseconds", "value": time}
        content[name] = {"counters": [counter], "total time": time, "unit": "microseconds"}
    return content
