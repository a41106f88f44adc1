"""Judges every layer of a model, and divides it between host and accelerator."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tosmith.errors import InputError
from tosmith.model.loading import checked_shapes, listed_names
from tosmith.model.sources import Source, framework_of, is_tosa, read_source
from tosmith.targets.judging import Judgement, judge
from tosmith.targets.layers import ModelFacts
from tosmith.targets.lists import overruled, resolve_list, tidl_options
from tosmith.targets.partitioner import Partition, partition
from tosmith.targets.source_layers import source_layers
from tosmith.targets.target import Target
from tosmith.targets.tosa_layers import tosa_layers
from tosmith.targets.tosa_verdicts import kept_together, unconverted

_FORMAT_NAMES = {
    "onnx": "ONNX",
    "tflite": "TFLite",
    "tensorflow": "TensorFlow",
    "pytorch": "PyTorch",
    "tosa": "TOSA",
}


@dataclass(frozen=True, eq=False)
class Assessment:
    """`judgements`, `successors` and the partition's nodes are by position in `model.layers`."""

    target: Target
    model: ModelFacts
    judgements: Sequence[Judgement]
    successors: Sequence[Sequence[int]]
    partition: Partition
    options: Mapping[str, str | int]
    notes: Sequence[str]


def model_facts(source: Any, target: Target, **options: Any) -> ModelFacts:
    """`options` are the keywords of `tosmith.load`."""
    if target.judges == "tosa":
        return tosa_layers(source, **options)
    return _source_facts(source, target, **options)


def _source_facts(
    source: Any,
    target: Target,
    *,
    shapes: Mapping[str, Sequence[int]] | None = None,
    start_at: Iterable[str] | None = None,
    end_at: Iterable[str] | None = None,
    signature: str | None = None,
    rounding: str = "source",
    checkpoint: str | os.PathLike[str] | None = None,
    example_inputs: Any = None,
    io_layout: str = "source",
) -> ModelFacts:
    for flag, value in (("--rounding", rounding), ("--io-layout", io_layout)):
        if value != "source":
            raise InputError(f"{flag} does not apply: {target.name} judges the file as it stands")
    formats = [format for format in ("onnx", "tflite") if format in (target.operators or [format])]
    format = source.graph.framework if isinstance(source, Source) else _format(source)
    if format not in formats:
        raise InputError(
            f"{target.name} takes {' and '.join(map(_FORMAT_NAMES.__getitem__, formats))} files, and this is "
            f"a {_FORMAT_NAMES[format]} model\n  make one with:  tosmith repair MODEL --target {target.name} "
            "-o OUT.onnx\n  or:  tosmith convert MODEL -o OUT.onnx"
        )
    read = (
        source if isinstance(source, Source) else read_source(source, signature, checkpoint, example_inputs)
    )
    return source_layers(read, checked_shapes(shapes), listed_names(start_at), listed_names(end_at))


def assess(
    model: ModelFacts, target: Target, allow: Iterable[str] | None = None, deny: Iterable[str] | None = None
) -> Assessment:
    layers = model.layers
    allowed, denied = resolve_list(allow, model, "--allow"), resolve_list(deny, model, "--deny")
    judgements = [unconverted(x) or overruled(x, allowed, denied) or judge(target, x) for x in layers]
    if model.format == "tosa":
        judgements = kept_together(target, layers, judgements)

    producers = {y.name: k for k, layer in enumerate(layers) for y in layer.outputs}
    successors: list[list[int]] = [[] for _ in layers]
    for k, layer in enumerate(layers):
        for x in layer.varying:
            if x.name in producers and x.name not in model.inputs:
                successors[producers[x.name]].append(k)
    accelerated = [judgement.verdict == "accelerated" for judgement in judgements]
    work = [layer.multiply_adds for layer in layers]
    parts = partition(successors, accelerated, work, target.max_subgraphs, _inner_steps(model, successors))

    options: Mapping[str, str | int] = {}
    notes: Sequence[str] = ()
    if target.options == "tidl":
        doubtful = [x for x, found in zip(layers, judgements, strict=True) if found.verdict == "undocumented"]
        options, notes = tidl_options(target, model, allowed, denied, doubtful)
    return Assessment(target, model, judgements, successors, parts, options, [*model.notes, *notes])


def _inner_steps(model: ModelFacts, successors: Sequence[Sequence[int]]) -> set[int]:
    """The TOSA nodes that only their own source layer reads. They stay with it, or int32 would cross."""
    layers = model.layers
    return {
        k
        for k, layer in enumerate(layers)
        if layer.origin and all(set(layer.origin) == set(layers[r].origin) for r in successors[k])
    }


def _format(source: Any) -> str:
    return (
        "tosa"
        if is_tosa(source)
        else framework_of(Path(source) if isinstance(source, str | os.PathLike) else source)
    )
