"""Saving and opening .tosa files."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from tosmith import files
from tosmith.formats import model_file
from tosmith.formats.flatten import flatten
from tosmith.formats.model_file import Specs
from tosmith.formats.tosa_reader import read_tosa
from tosmith.formats.tosa_writer import write_tosa
from tosmith.ir import Graph, Shape, TensorSpec


def save(path: Path, graph: Graph, inputs: Specs, outputs: Specs, is_seeded: bool) -> None:
    listing = flatten(graph)
    types = {name: listing.main.tensors[name].type for name in (*listing.main.inputs, *listing.main.outputs)}
    declared = {name: TensorSpec(type.dtype.numpy, type.shape) for name, type in types.items()}
    model_file.write(path, write_tosa(listing), declared, inputs, outputs, is_seeded)


def load(
    path: Path, shapes: Mapping[str, Shape], start_at: Sequence[str], end_at: Sequence[str]
) -> tuple[Graph, Specs, Specs]:
    content = files.read_bytes(path)
    with model_file.reading(path):
        listing = read_tosa(content)
    return model_file.select(path, content, listing, {}, shapes, start_at, end_at)
