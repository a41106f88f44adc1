"""Timing a model: whole, kernel by kernel, and beside other runtimes; and tuning it."""

from tosmith.bench.benchmark import Benchmark, benchmark
from tosmith.bench.profile import KernelTime, Profile, write_trace
from tosmith.bench.timing import Timing
from tosmith.bench.tuning import TunedKernel, Tuning, export_tuning, forget_tuning, import_tuning, tune

__all__ = [
    "Benchmark",
    "KernelTime",
    "Profile",
    "Timing",
    "TunedKernel",
    "Tuning",
    "benchmark",
    "export_tuning",
    "forget_tuning",
    "import_tuning",
    "tune",
    "write_trace",
]
