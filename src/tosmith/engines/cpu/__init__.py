"""The cpu engine: a compiler from a graph to C, specialised to its exact shapes."""

from tosmith.engines import Runner
from tosmith.engines.choosing import Chooser
from tosmith.engines.cpu.program import generate
from tosmith.engines.cpu.runner import NativeRunner
from tosmith.engines.cpu.target import Target, host_targets
from tosmith.engines.cpu.toolchain import load_library
from tosmith.engines.schedule import schedule
from tosmith.engines.settings import Settings
from tosmith.ir import Graph


def build(graph: Graph, settings: Settings, chooser: Chooser, target: Target | None = None) -> Runner:
    target = target or host_targets()[0]
    plan = schedule(graph, target.machine)
    program = generate(plan, target)
    return NativeRunner(load_library(program.source, target), plan, program, settings.threads)
