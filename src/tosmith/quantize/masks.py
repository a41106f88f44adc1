"""Attention masks put logits at −10,000 or −∞. A range that reached them would drown all other logits."""

import math
from collections.abc import Mapping, Sequence

from tosmith import ops
from tosmith.ir import Graph, Node, Value, tosa
from tosmith.quantize.calibration import Extent
from tosmith.quantize.stages import Stage

# Logits at the floor together get at most e⁻⁹ of a row, a thirtieth of an int8 step.
_MARGIN = 9.0


def row_maxima(stages: Sequence[Stage]) -> dict[Node, Value]:
    """For each softmax, the largest logit of each row. Calibration measures these too."""
    heads = [stage.head for stage in stages if stage.head.op is ops.softmax_along]
    return {
        node: ops.reduce_max(node.input, [node.attrs["axis"]], keepdims=True)
        for node in heads
        if not node.attrs["log"]
    }


def find_floors(
    graph: Graph, maxima: Mapping[Node, Extent], extents: Mapping[Value, Extent]
) -> dict[Value, float]:
    """For masked logits that only a softmax reads: the value below which they all count as nothing."""
    floors: dict[Value, float] = {}
    for softmax, largest in maxima.items():
        chain = [softmax.input]
        while (node := chain[-1].node) and node.op.relabels:
            chain.append(node.input)
        is_private = all(graph.uses[x] == 1 and x in extents for x in chain)
        if not (is_private and largest.is_finite and node and node.op in (tosa.ADD, tosa.SUB, tosa.SELECT)):
            continue
        floor = largest.low - math.log(softmax.input.shape[softmax.attrs["axis"]]) - _MARGIN
        # A fill counts even if no sample used it.
        fills = [
            float(x.data.min()) for x in node.inputs[1:] if node.op is tosa.SELECT and x.data is not None
        ]
        if min([extents[softmax.input].low, *fills]) < floor - (largest.high - floor):
            floors |= dict.fromkeys(chain, floor)
    return floors
