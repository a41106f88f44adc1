"""Timing a model: whole, kernel by kernel, and beside other runtimes."""

from tosmith.bench.benchmark import Benchmark, benchmark
from tosmith.bench.profile import KernelTime, Profile, write_trace
from tosmith.bench.timing import Timing

__all__ = ["Benchmark", "KernelTime", "Profile", "Timing", "benchmark", "write_trace"]
