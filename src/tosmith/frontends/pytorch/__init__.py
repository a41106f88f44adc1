"""PyTorch, by way of its own ONNX exporter. `metadata["lowered"]` has the programs that `verify` runs."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from tosmith.errors import InputError
from tosmith.extras import import_extra
from tosmith.frontends import onnx
from tosmith.frontends.pytorch.archive import checked_archive, load_program
from tosmith.frontends.pytorch.capture import capture
from tosmith.frontends.pytorch.dimensions import size_check
from tosmith.frontends.pytorch.lowering import lower
from tosmith.frontends.pytorch.naming import rename
from tosmith.frontends.pytorch.registry import REGISTRY
from tosmith.frontends.pytorch.state import with_state
from tosmith.frontends.registry import Converter
from tosmith.frontends.source import SourceGraph, SourceNode

__all__ = ["find_converter", "read"]


def read(source: Any, example_inputs: Any = None) -> SourceGraph:
    """From the path of a .pt2 file, an `ExportedProgram`, or a module with its `example_inputs`."""
    # Before the import, so that a checkpoint is refused at once, and also where torch is absent.
    archive = checked_archive(Path(source)) if isinstance(source, str | os.PathLike) else None
    torch = import_extra("torch", "torch", "reading a PyTorch model")
    import_extra("onnxscript", "torch", "reading a PyTorch model")
    notes: list[str] = []
    if isinstance(source, torch.nn.Module):
        program = capture(source, example_inputs, notes)
    elif example_inputs is not None:
        raise InputError("example_inputs: an exported program has its inputs already; `shapes` sizes them")
    else:
        program = load_program(archive) if archive else source
    lowered = lower(program, notes)
    names = rename(lowered)
    graph = with_state(onnx.read(lowered.exported.model_proto), names.state)
    guards = archive.guards if archive else program._guards_code
    return replace(
        graph,
        nodes=[*size_check(program, guards), *graph.nodes],
        aliases=names.aliases,
        metadata={**graph.metadata, "runtime": "pytorch", "notes": notes, "lowered": lowered, "names": names},
    )


def find_converter(node: SourceNode, graph: SourceGraph) -> Converter:
    return REGISTRY.get(node) or onnx.find_converter(node, graph)
