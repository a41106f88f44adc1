"""The cpu engine: a compiler from a graph to C, specialised to its exact shapes."""

from tosmith.engines import Runner
from tosmith.engines.choosing import Chooser
from tosmith.engines.cpu.profiling import TimedRunner, peak_gflops
from tosmith.engines.cpu.program import generate
from tosmith.engines.cpu.runner import NativeRunner
from tosmith.engines.cpu.target import Target, host_targets, processor_name
from tosmith.engines.cpu.toolchain import compiler_name, load_library
from tosmith.engines.schedule import schedule
from tosmith.engines.settings import Settings
from tosmith.ir import Graph

__all__ = ["build", "identity", "peak_gflops", "timed"]


def build(graph: Graph, settings: Settings, chooser: Chooser, target: Target | None = None) -> Runner:
    target = target or host_targets()[0]
    plan = schedule(graph, target.machine, settings.conv, chooser)
    program = generate(plan, target, chooser)
    return NativeRunner(load_library(program.source, target), plan, program, settings.threads)


def timed(graph: Graph, settings: Settings, chooser: Chooser) -> TimedRunner:
    return TimedRunner(graph, settings, chooser)


def identity(settings: Settings) -> dict[str, str]:
    """What a measurement holds for."""
    target = host_targets()[0]
    return {
        "processor": processor_name(),
        "instruction set": f"{target.architecture} {target.cpu}",
        "compiler": compiler_name(),
        "threads": str(settings.threads),
    }
