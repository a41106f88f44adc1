"""The reference engine: plain TOSA by each operator's NumPy meaning. It raises where TOSA is undefined."""

import numpy as np

from tosmith import passes
from tosmith.engines import Runner
from tosmith.engines.choosing import Chooser
from tosmith.engines.settings import Settings
from tosmith.ir import Graph, interpret


def build(graph: Graph, settings: Settings, chooser: Chooser) -> Runner:
    legal = passes.legalize(graph)
    return lambda arguments: [np.array(result, order="C") for result in interpret(legal, arguments)]
