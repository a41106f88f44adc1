"""Decides which tensors share a grid, how wide each is, and what range it covers."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from tosmith import ops
from tosmith.errors import InputError
from tosmith.ir import Array, DType, Graph, Layer, Value, tosa
from tosmith.quantize.calibration import Extent
from tosmith.quantize.grids import Grid, clipped_range
from tosmith.quantize.stages import Stage

_FEWEST_STEPS = 16  # an input of a Concat that is left with fewer has collapsed
_LEAST_SHRINKING = 8


def named_stages(
    stages: Sequence[Stage], names: Iterable[str], flag: str, others: Collection[str] = ()
) -> set[Stage]:
    """The stages of source layers, without the moves around them. `others` are also valid names."""
    by_name = defaultdict(list)
    for stage in stages:
        for layer in stage.layers:
            by_name[layer.name].append(stage)
    chosen = set()
    for name in names:
        if name not in by_name and name not in others:
            known = [*by_name, *others]
            near = get_close_matches(name, known) or [other for other in known if name in other][:3]
            hint = f"; did you mean {' or '.join(map(repr, near))}?" if near else "; --json lists them"
            raise InputError(f"{flag}: the converted model has no layer {name!r}{hint}")
        found = by_name.get(name, [])
        chosen.update([stage for stage in found if not stage.keeps_grid] or found)
    return chosen


@dataclass(frozen=True)
class Plan:
    """Every tensor in `leaders` is quantized on the grid of its leader. The others hold NaN or infinity."""

    leaders: Mapping[Value, Value]
    extents: Mapping[Value, Extent]
    whole: Collection[Value]  # leaders whose extremes are what matters, and are never clipped

    @staticmethod
    def of(
        graph: Graph, stages: Sequence[Stage], extents: Mapping[Value, Extent], kept: Collection[Stage]
    ) -> "Plan":
        leaders = {value: value for value, extent in extents.items() if extent.is_finite}
        makers = {y: stage for stage in stages for y in stage.outputs}
        for stage in reversed(stages):
            if stage.head.op is tosa.CONCAT and stage not in kept and stage.output in leaders:
                for x in stage.inputs:
                    source = _only_source(x, graph)
                    if source in leaders and not (source in makers and makers[source].keeps_grid):
                        leaders[source] = leaders[stage.output]  # which spares it a second rounding
        in_float = {y for stage in kept for y in stage.outputs} | (extents.keys() - leaders.keys())
        for stage in stages:
            if stage.keeps_grid and stage.output in extents:
                if stage in kept or stage.head.input in in_float:
                    in_float.add(stage.output)
                else:
                    leaders[stage.output] = leaders[stage.head.input]
        ranked = [stage.head.input for stage in stages if stage.head.op in (ops.softmax_along, tosa.ARGMAX)]
        whole = {leaders[x] for x in (*graph.results, *ranked) if x in leaders}
        shares = [y for y in whole if (node := y.made_by(ops.softmax_along)) and not node.attrs["log"]]
        return Plan(leaders, {**extents, **dict.fromkeys(shares, Extent(0, 1))}, whole)

    @property
    def clippable(self) -> dict[Value, Extent]:
        leaders = (x for x in dict.fromkeys(self.leaders.values()) if x not in self.whole)
        return {x: self.extents[x] for x in leaders if self.extents[x].low < self.extents[x].high}

    def grids(
        self, histograms: Mapping[Value, Array], method: str, dtype: DType, widened: Iterable[Value]
    ) -> dict[Value, Grid]:
        wide = {self.leaders[x] for x in widened if x in self.leaders}
        grids = {}
        for leader in dict.fromkeys(self.leaders.values()):
            ends, width = self.extents[leader].with_zero, DType.INT16 if leader in wide else dtype
            if leader in histograms:
                ends = clipped_range(histograms[leader], *ends, method, width)
            grids[leader] = Grid.covering(*ends, width)
        return {value: grids[leader] for value, leader in self.leaders.items()}


def _only_source(value: Value, graph: Graph) -> Value | None:
    """The tensor that `value` rearranges, if nothing else reads it on the way."""
    while graph.uses[value] == 1:
        if not (value.node and value.node.op.relabels):
            return value
        value = value.node.input
    return None


def range_warnings(
    graph: Graph, stages: Iterable[Stage], extents: Mapping[Value, Extent], grids: Mapping[Value, Grid]
) -> list[str]:
    """About the inputs, and about those `stages` that run in integers."""
    warnings = [
        f"input {name!r} is {extents[x].low:g} everywhere in every sample, so the ranges suit no other data"
        for name, x in graph.inputs.items()
        if x in extents and extents[x].low == extents[x].high
    ]
    is_silent: dict[Layer, bool] = {}  # a part of a layer, such as its first state, may well be zero
    for stage in stages:
        if stage.output not in grids:
            continue
        if not stage.keeps_grid:
            is_zero = extents[stage.output] == Extent(0, 0)
            is_silent[stage.layer] = is_silent.get(stage.layer, True) and is_zero
        if stage.head.op is tosa.CONCAT:
            warnings += _collapse(stage, extents, grids[stage.output])
    if silent := [layer for layer in is_silent if is_silent[layer]]:
        more = f" and {len(silent) - 1:,} more" if len(silent) > 1 else ""
        warnings.append(f"{silent[0]}{more} gave only zeros on these samples, so the range is a guess")
    return warnings


def _collapse(concat: Stage, extents: Mapping[Value, Extent], grid: Grid) -> list[str]:
    def span(value: Value) -> float:
        return extents[value].high - extents[value].low

    narrowest = min((x for x in concat.inputs if span(x)), key=span, default=concat.output)
    steps = span(narrowest) / grid.scale
    if steps >= _FEWEST_STEPS or span(narrowest) * _LEAST_SHRINKING >= span(concat.output):
        return []
    part, whole = (f"{extents[x].low:.3g} to {extents[x].high:.3g}" for x in (narrowest, concat.output))
    remedy = "--int16" if grid.dtype is DType.INT8 else "--keep-float"
    return [
        f"{concat.layer} spans {whole}, which leaves {steps:.0f} steps to its input "
        f"{concat.head.inputs.index(narrowest)} ({part}); raise it with {remedy}, or make its inputs "
        "the model's outputs with --end-at"
    ]
