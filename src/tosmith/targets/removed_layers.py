"""Rows for the source layers of which converting to TOSA leaves nothing."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from tosmith.frontends.source import SourceNode
from tosmith.ir import Layer
from tosmith.targets.report import LayerVerdict

_REMOVED = "converting removes it"


def with_removed_layers(rows: Sequence[LayerVerdict], nodes: Sequence[SourceNode]) -> list[LayerVerdict]:
    """Each shares the verdict and the part of the layer before it, or else of the one after it."""
    position = {Layer(row.name, row.op): k for k, row in enumerate(rows)}
    if all(node.layer in position for node in nodes):
        return list(rows)
    earlier, later = _neighbours(nodes, position)
    computed = {name for node in nodes for name in node.outputs}
    varying = computed | {name for row in rows for name in row.inputs}
    before: dict[int, list[LayerVerdict]] = defaultdict(list)
    after: dict[int, list[LayerVerdict]] = defaultdict(list)
    rows, alone = list(rows), []
    for node in nodes:
        inputs = tuple(name for name in node.reads if name in varying)
        outputs = tuple(filter(None, node.outputs))
        row = LayerVerdict(node.name, node.op, "host", _REMOVED, "", "removed", 0, None, inputs, outputs)
        if (k := position.get(node.layer)) is not None:
            # Its TOSA results may go by a removed layer's names, and that layer reads these.
            rows[k] = replace(rows[k], outputs=tuple(dict.fromkeys([*rows[k].outputs, *outputs])))
        elif node in earlier:
            after[earlier[node]].append(_beside(row, rows[earlier[node]]))
        elif node in later:
            before[later[node]].append(_beside(row, rows[later[node]]))
        else:
            alone.append(replace(row, reason=f"{_REMOVED}, and the host hands its result over"))
    return [*(each for k, row in enumerate(rows) for each in (*before[k], row, *after[k])), *alone]


def _neighbours(
    nodes: Sequence[SourceNode], position: dict[Layer, int]
) -> tuple[dict[SourceNode, int], dict[SourceNode, int]]:
    """For each node, the last row that it comes from and the first that it leads to, its own included."""
    earlier: dict[SourceNode, int] = {}
    written: dict[str | None, int] = {}
    for node in nodes:
        sources = (written[name] for name in node.reads if name in written)
        if (k := position.get(node.layer, max(sources, default=None))) is not None:
            earlier[node] = k
            written |= dict.fromkeys(node.outputs, k)
    later: dict[SourceNode, int] = {}
    read: dict[str | None, int] = {}
    for node in reversed(nodes):
        readers = (read[name] for name in node.outputs if name in read)
        if (k := position.get(node.layer, min(readers, default=None))) is not None:
            later[node] = k
            read |= {name: min(k, read.get(name, k)) for name in node.reads}
    return earlier, later


def _beside(row: LayerVerdict, neighbour: LayerVerdict) -> LayerVerdict:
    reason = f"{_REMOVED}, so it goes with {neighbour.op} {neighbour.name!r}"
    return replace(
        row, verdict=neighbour.verdict, reason=reason, remedy=neighbour.remedy, part=neighbour.part
    )
