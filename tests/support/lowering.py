"""Running one function of `ops` as a model would: optimized, legalized and verified."""

import numpy as np

from tosmith import passes
from tosmith.ir import Graph, Value, constant, interpret, placeholder, verify


def traced(function, *arrays):
    inputs = [placeholder(constant(array).type) for array in arrays]
    results = function(*inputs)
    return Graph.of(inputs, [results] if isinstance(results, Value) else results)


def computed(function, *arrays):
    """The result, or a list of several. The arrays must be of TOSA's own types."""
    graph = passes.legalize(passes.optimize(traced(function, *arrays)))
    verify(graph)
    results = interpret(graph, [np.asarray(array) for array in arrays])
    return results[0] if len(results) == 1 else results
