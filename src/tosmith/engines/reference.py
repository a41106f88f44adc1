"""The reference engine: plain TOSA by each operator's NumPy meaning. It raises where TOSA is undefined."""

from collections.abc import Sequence

import numpy as np

from tosmith import ops, passes
from tosmith.engines import Runner
from tosmith.engines.choosing import Chooser
from tosmith.engines.settings import Settings
from tosmith.errors import ExecutionError
from tosmith.ir import Array, Graph, interpret


def build(graph: Graph, settings: Settings, chooser: Chooser) -> Runner:
    legal = passes.for_engines(graph, keep=[ops.checked_index])

    def run(arguments: Sequence[Array]) -> list[Array]:
        try:
            return [np.array(result, order="C") for result in interpret(legal, arguments)]
        except MemoryError:
            raise ExecutionError(
                "the system refuses the memory that the reference engine needs for this model; "
                "use smaller shapes, or --engine cpu"
            ) from None

    return run
