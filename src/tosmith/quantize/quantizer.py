"""Calibrates, builds the integer model, and measures it."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from dataclasses import replace

import numpy as np

from tosmith import ops
from tosmith.arguments import names_wrong_arguments
from tosmith.errors import InputError
from tosmith.files import one_work
from tosmith.ir import DType, tosa
from tosmith.ir.annotations import annotated, annotations_of
from tosmith.model import Model
from tosmith.passes.optimization import without_checks_of_floats
from tosmith.quantize import masks, noise
from tosmith.quantize.building import build
from tosmith.quantize.calibration import (
    Probe,
    Sample,
    SampleSet,
    extents_and_means,
    histograms,
    sound_samples,
)
from tosmith.quantize.grids import METHODS
from tosmith.quantize.planning import Plan, named_stages, range_warnings
from tosmith.quantize.precision import in_float32
from tosmith.quantize.report import FloatLayer, Report
from tosmith.quantize.stages import find_stages
from tosmith.quantize.weights import has_weights

# Passes the samples on, given what they are read for and how many there are.
Progress = Callable[[Iterable[Sample], str, int], Iterable[Sample]]

_WIDTHS = {"int8": DType.INT8, "int16": DType.INT16}
_MOST_SAMPLES_FOR_NOISE = 32


@names_wrong_arguments
@one_work
def quantize(
    model: Model,
    samples: SampleSet,
    *,
    activations: str = "int8",
    method: str = "mse",
    keep_float: Iterable[str] = (),
    int16: Iterable[str] = (),
    io: str = "integer",
    engine: str = "cpu",
    progress: Progress = lambda samples, purpose, count: samples,
) -> tuple[Model, Report]:
    """An integer form of a float model, with ranges measured on `samples`.

    `samples` is a list of what `Session.run` takes, or the result of `read_samples`. `activations` is
    "int8" or "int16", `method` is "minmax", "percentile" or "mse", and `io` is "integer" or "float".
    `keep_float` and `int16` name source layers; `int16` may also name inputs.
    """
    _check_choice("activations", activations, list(_WIDTHS))
    _check_choice("method", method, METHODS)
    _check_choice("io", io, ["integer", "float"])
    _check_is_float(model)
    _check_samples(samples)
    graph = in_float32(without_checks_of_floats(model._graph))
    inputs = {
        name: replace(spec, dtype=np.dtype(np.float32)) if DType.of(spec.dtype).is_float else spec
        for name, spec in model.inputs.items()
    }
    stages, int16 = find_stages(graph), _names(int16)
    kept = named_stages(stages, _names(keep_float), "--keep-float")
    widened = [y for stage in named_stages(stages, int16, "--int16", graph.inputs) for y in stage.outputs]
    widened += [x for name, x in graph.inputs.items() if name in int16]

    def read(purpose: str, stride: int = 1) -> Iterable[Sample]:
        chosen = itertools.islice(sound_samples(samples, model.inputs), 0, None, stride)
        return progress(chosen, purpose, math.ceil(len(samples) / stride))

    tensors = [*graph.arguments, *(y for stage in stages for y in stage.outputs)]
    maxima = masks.row_maxima(stages)
    measured = [x for x in tensors if x.dtype.is_float and x.size]
    probe = Probe(graph, inputs, [*measured, *maxima.values()], engine)
    averaged = {stage.head.input for stage in stages if has_weights(stage)}
    extents, means = extents_and_means(probe.over(read("measuring ranges")), averaged)
    floors = masks.find_floors(graph, {node: extents[y] for node, y in maxima.items()}, extents)
    extents = {x: replace(extents[x], low=floors.get(x, extents[x].low)) for x in measured}
    plan = Plan.of(graph, stages, extents, kept)
    counts = {} if method == "minmax" else histograms(probe.over(read("counting values")), plan.clippable)
    grids = plan.grids(counts, method, _WIDTHS[activations], widened)

    built = build(graph, model.inputs, model.outputs, stages, grids, means, kept, io == "float")
    interface = annotated(built.inputs, built.outputs, annotations_of(model.inputs, model.outputs))
    result = Model(built.graph, *interface, model.notes, model._aliases)

    stride = 1 if graph.variables else math.ceil(len(samples) / _MOST_SAMPLES_FOR_NOISE)
    energies = noise.measure(graph, inputs, built, grids, floors, read("measuring noise", stride), engine)
    layers = noise.by_layer(graph, stages, built, grids, energies)
    outputs = {
        name: energies[y].decibels(energies[y].total) for name, y in graph.outputs.items() if y in energies
    }
    in_float = {layer: reason for stage, reason in built.in_float.items() for layer in stage.layers}
    float_layers = [FloatLayer(layer.name, layer.op, reason) for layer, reason in in_float.items()]
    state = [name for name, variable in graph.variables.items() if variable.before.dtype.is_float]
    float_layers += [FloatLayer(name, "variable", "state is kept in float between runs") for name in state]
    warnings = range_warnings(graph, built.weights, extents, grids)
    if any(y.quantization for y in built.outputs.values()) and not any(
        x.quantization for x in built.inputs.values()
    ):
        warnings.append(
            "no input is quantized, so runs give the outputs as integers; --io float gives floats"
        )
    return result, Report(len(samples), outputs, layers, float_layers, warnings, *noise.advice(layers))


def _names(names: Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _check_choice(name: str, given: str, choices: Sequence[str]) -> None:
    if given not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, and is {given!r}")


def _check_samples(samples: SampleSet) -> None:
    if not isinstance(samples, Sized) or isinstance(samples, str | Mapping | np.ndarray):
        raise InputError(
            "samples are read more than once, so they must be a list of dicts or come from read_samples, "
            f"and are a {type(samples).__name__}"
        )
    if not len(samples):
        raise InputError("calibration needs at least one sample, and has none")


def is_quantized(model: Model) -> bool:
    specs = [*model.inputs.values(), *model.outputs.values()]
    integer_operators = (tosa.RESCALE, ops.quantized, ops.dequantized)
    nodes = model._graph.walk()
    return any(spec.quantization for spec in specs) or any(node.op in integer_operators for node in nodes)


def _check_is_float(model: Model) -> None:
    if not isinstance(model, Model):
        raise InputError(f"quantize takes what tosmith.load returns, not a {type(model).__name__}")
    if is_quantized(model):
        raise InputError("the model is quantized already; give the float model that it was made from")
    if not any(x.dtype.is_float and x.data is None and x.size for x in model._graph.uses):
        raise InputError("the model computes no floats, so there is nothing to quantize")
