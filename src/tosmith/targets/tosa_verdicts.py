"""The verdicts on TOSA nodes that no rule gives: those that they share, and those on unconverted layers."""

from collections import defaultdict
from collections.abc import Sequence

from tosmith.ir import Layer
from tosmith.targets.judging import Judgement
from tosmith.targets.layers import LayerFacts
from tosmith.targets.target import Target

_ACCUMULATING = ("CONV2D", "CONV3D", "DEPTHWISE_CONV2D", "TRANSPOSE_CONV2D", "MATMUL", "RESIZE")


def unconverted(layer: LayerFacts) -> Judgement | None:
    """The verdict on a source layer that has no TOSA nodes to judge."""
    if (reason := layer.facts.get("unconverted")) is None:
        return None
    if reason:
        remedy = "cut it off with --end-at, or write a converter for it with tosmith.custom"
        return Judgement("host", reason, remedy, "no-tosa", f"{layer.op} has no TOSA form")
    return Judgement(
        "host",
        "it depends on a layer that has no TOSA form",
        "check the layers after that one alone, with --start-at",
        "after-no-tosa",
        "after a layer with no TOSA form",
    )


def kept_together(
    target: Target, layers: Sequence[LayerFacts], judgements: Sequence[Judgement]
) -> list[Judgement]:
    """A source layer's nodes share one refusal, that of the earliest rule, and so do a sum and its RESCALE.

    A node that several source layers share stays while one of them is accepted, or refusals would spread.
    """
    order = {rule.id: k for k, rule in enumerate(target.rules)}

    def precedence(found: Judgement) -> tuple[bool, int]:
        return found.verdict != "host", order.get(found.rule, -1)

    settled = _with_sums_tied(layers, judgements)
    refusals: dict[Layer, Judgement] = {}
    for layer, found in zip(layers, settled, strict=True):
        if found.verdict != "accelerated":
            for source in layer.origin:
                refusals[source] = min(refusals.get(source, found), found, key=precedence)
    for k, layer in enumerate(layers):
        if layer.origin and all(source in refusals for source in layer.origin):
            settled[k] = max((refusals[source] for source in layer.origin), key=precedence)
    return _with_sums_tied(layers, settled)


def _with_sums_tied(layers: Sequence[LayerFacts], judgements: Sequence[Judgement]) -> list[Judgement]:
    """No accumulator crosses between host and accelerator, even in a .tosa file that names no layers."""
    producers = {y.name: k for k, layer in enumerate(layers) for y in layer.outputs}
    ties: dict[int, list[int]] = defaultdict(list)
    for k, layer in enumerate(layers):
        for x in layer.varying:
            if (producer := producers.get(x.name)) is None:
                continue
            is_sum = x.dtype == "int32" and layers[producer].op in _ACCUMULATING and layer.op == "RESCALE"
            if is_sum or x.dtype == "int48":
                ties[k].append(producer)
                ties[producer].append(k)
    settled = list(judgements)
    refused = [k for k, found in enumerate(settled) if found.verdict != "accelerated"]
    for k in refused:  # grows
        for other in ties[k]:
            if settled[other].verdict == "accelerated":
                settled[other] = settled[k]
                refused.append(other)
    return settled
