"""Writing a float graph as standard ONNX operators, channels first."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from tosmith import files
from tosmith.errors import InputError
from tosmith.formats import seeded
from tosmith.formats.model_file import Specs
from tosmith.ir import Graph

if TYPE_CHECKING:
    import onnx

__all__ = ["DEFAULT_OPSET", "OLDEST_OPSET", "check_opset", "save", "to_onnx"]

OLDEST_OPSET = 11
DEFAULT_OPSET = 17  # the first with LayerNormalization


def check_opset(opset: int) -> None:
    from onnx.defs import onnx_opset_version

    newest = onnx_opset_version()
    if not isinstance(opset, int) or not OLDEST_OPSET <= opset <= newest:
        raise InputError(f"--opset must be from {OLDEST_OPSET} to {newest}, and is {opset!r}")


def to_onnx(graph: Graph, inputs: Specs, outputs: Specs, opset: int = DEFAULT_OPSET) -> onnx.ModelProto:
    """`graph` is best taken from before legalizing, when it has its composites and the source's types."""
    from tosmith.formats.onnx.writer import write_model

    check_opset(opset)
    return write_model(graph, inputs, outputs, opset)


def save(
    path: Path,
    graph: Graph,
    inputs: Specs,
    outputs: Specs,
    opset: int = DEFAULT_OPSET,
    is_seeded: bool = False,
) -> None:
    model = to_onnx(graph, inputs, outputs, opset)
    if is_seeded:
        model.metadata_props.add(key=seeded.KEY, value=seeded.VALUE)
    files.write_bytes(path, model.SerializeToString())
