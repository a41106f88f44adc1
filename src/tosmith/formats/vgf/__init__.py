"""VGF, the container in which Arm's ML SDK for Vulkan deploys a model. Only writing needs the `vgf` extra."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from tosmith import files
from tosmith.errors import ConversionError, FileError
from tosmith.formats import model_file, sidecar
from tosmith.formats.assemble import assemble
from tosmith.formats.model_file import Specs
from tosmith.formats.vgf.decoder import decode
from tosmith.formats.vgf.encoder import encode
from tosmith.formats.vgf.joining import alone, constant_array, interface_specs, join
from tosmith.formats.vgf.package import Package, Segment
from tosmith.formats.vgf.packaging import package_graph
from tosmith.ir import Graph, Shape, TensorSpec

__all__ = [
    "Package",
    "Segment",
    "constant_array",
    "load",
    "read_package",
    "save",
    "segment_graph",
    "source_interface",
]


def read_package(path: Path) -> Package:
    content = files.read_bytes(path)
    with model_file.reading(path):
        return decode(content)


def source_interface(path: Path, package: Package) -> list[tuple[str, TensorSpec]]:
    """The source's inputs, then its outputs, if the file has a sidecar. A VGF may hold uint8 as int8."""
    if not os.path.lexists(sidecar.path_of(path)):
        return []
    with model_file.reading(path):
        block = join(package).main
    found = sidecar.load(path, files.read_bytes(path), block)
    sides = (found.inputs, found.outputs) if found else ()
    return [(name, port.spec) for side in sides for name, port in side.items()]


def segment_graph(package: Package, segment: Segment) -> Graph:
    """Its inputs and outputs are in the order of the segment's, with signed integers for unsigned ones."""
    try:
        listing = join(alone(package, segment))
        return assemble(listing, listing.main.inputs, {name: name for name in listing.main.outputs})
    except ConversionError as error:
        raise FileError(f"cannot read the VGF: {error}") from None


def save(path: Path, graph: Graph, inputs: Specs, outputs: Specs, is_seeded: bool) -> None:
    package = package_graph(graph)
    model_file.write(path, encode(package), interface_specs(package), inputs, outputs, is_seeded)


def load(
    path: Path, shapes: Mapping[str, Shape], start_at: Sequence[str], end_at: Sequence[str]
) -> tuple[Graph, Specs, Specs]:
    content = files.read_bytes(path)
    with model_file.reading(path):
        package = decode(content)
        listing = join(package)
    return model_file.select(path, content, listing, interface_specs(package), shapes, start_at, end_at)
