"""Which tensors lie channels-first in memory, where that is asked for. Their shapes stay channels-last."""

from tosmith.engines.schedule.primitives import lookup, sum_pool
from tosmith.engines.schedule.views import View, allocate
from tosmith.ir import Graph, Node, TensorType, Value, tosa

_SPATIAL = (tosa.CONV2D, tosa.DEPTHWISE_CONV2D, tosa.MAX_POOL2D, sum_pool)
_KEEP_AXES = (tosa.PAD, tosa.CONCAT, tosa.SLICE, tosa.REVERSE, tosa.TILE, lookup)


def feature_maps(graph: Graph) -> set[Value]:
    """What convolutions and pools read and write, and whatever has the same four axes as those."""
    maps = {value for node in graph.nodes if node.op in _SPATIAL for value in (node.inputs[0], node.output)}
    for node in graph.nodes:
        if _keeps_axes(node) and maps.intersection(node.inputs):
            maps.add(node.output)
    for node in reversed(graph.nodes):
        if _keeps_axes(node) and node.output in maps:
            maps.update(node.inputs)
    return {value for value in maps if value.rank == 4}


def _keeps_axes(node: Node) -> bool:
    return node.op.elementwise or node.op in _KEEP_AXES


def allocate_channels_first(type: TensorType) -> View:
    """[N, ..., C], as one plane for each channel."""
    batch, *positions, channels = type.shape
    planes = allocate(TensorType(type.dtype, (batch, channels, *positions)))
    return planes.transpose([0, *range(2, len(type.shape)), 1])
