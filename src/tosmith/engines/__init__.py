"""Ways to run a graph. Each builds a `Runner` from a graph that has not been legalized yet."""

from collections.abc import Callable, Sequence
from importlib import import_module

from tosmith.engines.choosing import Chooser
from tosmith.engines.settings import CHOICES, Settings
from tosmith.ir import Array, Graph

# From the legal graph's `arguments`, each checked, aligned and in C order, to new arrays of its `results`.
Runner = Callable[[Sequence[Array]], list[Array]]

ENGINES = CHOICES["engine"]


def build(graph: Graph, settings: Settings) -> Runner:
    runner: Runner = import_module(f"{__name__}.{settings.engine}").build(graph, settings, Chooser())
    return runner
