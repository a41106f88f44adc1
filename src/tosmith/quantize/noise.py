"""Measures the noise in each layer's result, and which layers add the most."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tosmith import ops
from tosmith.ir import Array, DType, Graph, Layer, TensorSpec, Value
from tosmith.quantize.building import Built
from tosmith.quantize.calibration import Probe, Sample
from tosmith.quantize.grids import Grid
from tosmith.quantize.report import LayerNoise
from tosmith.quantize.stages import Stage
from tosmith.quantize.weights import has_weights

_LEAST_OWN_SNR_DB = 30.0  # int8 gives a well-behaved tensor 35 to 45
_MOST_RAISED = 5


@dataclass
class Energies:
    """Sums of squares over all samples: of a tensor, and of its error from each cause."""

    signal: float = 0.0
    total: float = 0.0
    rounding: float = 0.0
    weights: float = 0.0
    input_rounding: float = 0.0

    def decibels(self, noise: float) -> float:
        if not noise:
            return math.inf
        return 10 * math.log10(self.signal / noise) if self.signal else -math.inf


def measure(
    graph: Graph,
    inputs: Mapping[str, TensorSpec],
    built: Built,
    grids: Mapping[Value, Grid],
    floors: Mapping[Value, float],
    samples: Iterable[Sample],
    engine: str,
) -> dict[Value, Energies]:
    """For each quantized tensor and float output of the float `graph`, whose interface `inputs` is."""
    sources: dict[Value, Value] = {}  # of tensors that were only moved, and not rounded again
    for stage in built.weights:
        if stage.keeps_grid:
            sources[stage.output] = sources.get(stage.head.input, stage.head.input)
    actual = {y: built.graph.outputs[name] for name, y in graph.outputs.items() if y in grids}
    actual |= {x: stored for x, stored in built.stored.items() if x not in sources}
    if not actual:
        return {}
    weighted = [stage for stage in built.weights if has_weights(stage)]
    with_rounded_inputs = {
        stage.output: stage.call({x: grids[x].dequantize(grids[x].quantize(x)) for x in stage.inputs})[0]
        for stage in weighted
    }
    with_rounded_weights = {
        stage.output: stage.call({x: ops.evaluated(new) for x, new in constants.items()})[0]
        for stage, constants in built.weights.items()
        if constants
    }
    variants = [*with_rounded_inputs.values(), *with_rounded_weights.values()]
    in_floats = Probe(graph, inputs, [*actual, *variants], engine)
    in_integers = Probe(built.graph, built.inputs, actual.values(), engine)
    energies = {value: Energies() for value in actual}
    for sample in samples:
        exact, noisy = in_floats(sample), in_integers(_as_taken(sample, built.inputs))
        for value, sums in energies.items():
            got, grid, floor = noisy[actual[value]], grids[value], floors.get(value, -math.inf)
            got = np.maximum(got if actual[value].dtype.is_float else grid.real(got), floor)
            want = np.maximum(exact[value], floor)
            sums.signal += _energy(want)
            sums.total += _energy(got - want)
            sums.rounding += _energy(grid.nearest(want) - want)
            if value in with_rounded_weights:
                sums.weights += _energy(np.maximum(exact[with_rounded_weights[value]], floor) - want)
            if value in with_rounded_inputs:
                sums.input_rounding += _energy(np.maximum(exact[with_rounded_inputs[value]], floor) - want)
    # One loud channel hides that the others have drowned, until a layer weighs them.
    for stage in weighted:
        source, seen = energies[sources.get(stage.head.input, stage.head.input)], energies[stage.output]
        if seen.signal:
            source.rounding = max(source.rounding, source.signal * seen.input_rounding / seen.signal)
    return energies


def _as_taken(sample: Sample, specs: Mapping[str, TensorSpec]) -> Sample:
    return {
        name: x if specs[name].quantization else x.astype(specs[name].dtype) for name, x in sample.items()
    }


def _energy(x: Array) -> float:
    return float(np.square(x, dtype=np.float64).sum())


def by_layer(
    graph: Graph,
    stages: Sequence[Stage],
    built: Built,
    grids: Mapping[Value, Grid],
    energies: Mapping[Value, Energies],
) -> list[LayerNoise]:
    """Worst first, by the noise that each adds itself. A layer of several stages is as bad as its worst."""
    tensors = {witness.value: name for name, witness in reversed(list(graph.witnesses.items()))}
    results = defaultdict(list, {Layer(name, "input"): [x] for name, x in graph.inputs.items()})
    for stage in stages:
        if not (stage.keeps_grid and stage in built.weights):
            results[stage.layer] += stage.outputs
    rows = []
    for layer, values in results.items():
        if quantized := [x for x in values if x in built.stored]:
            parts, last = [energies[x] for x in quantized], quantized[-1]
            worst = min(quantized, key=lambda x: energies[x].decibels(energies[x].rounding))
            rows.append(
                LayerNoise(
                    layer.name,
                    layer.op,
                    tensors.get(last),
                    str(grids[worst].dtype),
                    snr_db=parts[-1].decibels(parts[-1].total),
                    own_snr_db=min(part.decibels(part.rounding + part.weights) for part in parts),
                    rounding_snr_db=min(part.decibels(part.rounding) for part in parts),
                    weights_snr_db=min(part.decibels(part.weights) for part in parts),
                )
            )
    return sorted(rows, key=lambda row: row.own_snr_db)


def advice(rows: Sequence[LayerNoise]) -> tuple[list[str], list[str]]:
    """Layers for int16, which cures a coarse result, and for float, which cures coarse weights."""
    narrow = [row for row in rows if row.dtype == str(DType.INT8)]
    coarse_results = [row.name for row in narrow if row.rounding_snr_db < _LEAST_OWN_SNR_DB]
    coarse_weights = [row.name for row in rows if row.weights_snr_db < _LEAST_OWN_SNR_DB]
    return coarse_results[:_MOST_RAISED], coarse_weights[:_MOST_RAISED]
