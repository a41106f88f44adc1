"""Ways to run a graph. Each builds a `Runner` from a graph that has not been legalized yet."""

from collections.abc import Callable, Sequence
from importlib import import_module

from tosmith.errors import InputError
from tosmith.ir import Array, Graph

# From the legal graph's `arguments`, each checked, aligned and in C order, to new arrays of its `results`.
Runner = Callable[[Sequence[Array]], list[Array]]

ENGINES = ("cpu", "reference")


def build(graph: Graph, engine: str, threads: int) -> Runner:
    if engine not in ENGINES:
        raise InputError(f"there is no engine {engine!r}; the engines are {', '.join(ENGINES)}")
    runner: Runner = import_module(f"{__name__}.{engine}").build(graph, threads)
    return runner
