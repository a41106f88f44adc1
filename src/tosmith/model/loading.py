"""From a path or an in-memory model to a `Model`."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from tosmith import formats, passes
from tosmith.errors import FileError, InputError
from tosmith.frontends.context import Rounding
from tosmith.frontends.driver import FindConverter, import_graph
from tosmith.frontends.signatures import signature_notes
from tosmith.frontends.source import SourceGraph
from tosmith.ir import Shape
from tosmith.model.model import Model
from tosmith.passes.integer import with_known_scales

_FRONTENDS = {".onnx": "onnx", ".tflite": "tflite", ".lite": "tflite"}
_WITH_SIGNATURES = {"tflite"}
_LARGEST_DIMENSION = 2**31 - 1


@dataclass(frozen=True)
class Source:
    """A model as its framework has it, and the converters for that framework."""

    graph: SourceGraph
    find_converter: FindConverter
    notes: Sequence[str] = ()


def is_tosa(source: Any) -> bool:
    """Whether this is a file that holds TOSA already, and so has no `Source`."""
    return isinstance(source, str | os.PathLike) and Path(source).suffix.lower() in formats.READABLE


def read_source(source: Any, signature: str | None = None) -> Source:
    """Each frontend's package has `read(path or model)` and `find_converter(node, graph)`.

    Where the format has signatures, `read` also takes the key, and lists all in the metadata's "signatures".
    """
    if isinstance(source, str | os.PathLike):
        source = Path(source)
        framework = _FRONTENDS.get(source.suffix.lower())
        if framework is None:
            known = ", ".join([".onnx", ".tflite", *formats.READABLE])
            raise FileError(f"cannot tell the format of '{source}' from its suffix; tosmith reads {known}")
    elif type(source).__name__ == "ModelProto":
        framework = "onnx"
    else:
        raise InputError(f"load takes a path or an onnx.ModelProto, not a {type(source).__name__}")
    frontend = import_module(f"tosmith.frontends.{framework}")
    if framework not in _WITH_SIGNATURES:
        _check_no_signature(signature, framework)
        return Source(frontend.read(source), frontend.find_converter)
    graph = frontend.read(source, signature)
    return Source(graph, frontend.find_converter, signature_notes(graph.metadata["signatures"], signature))


def _check_no_signature(signature: str | None, format: str) -> None:
    if signature is not None:
        raise InputError(
            f"--signature: {format.upper()} models have no signatures, so leave out {signature!r}"
        )


def load(
    source: Any,
    *,
    shapes: Mapping[str, Sequence[int]] | None = None,
    start_at: Iterable[str] | None = None,
    end_at: Iterable[str] | None = None,
    signature: str | None = None,
    rounding: Rounding = "source",
) -> Model:
    """Convert an ONNX or TFLite file or an `onnx.ModelProto`, or open a `.tosa` file.

    `shapes` fixes the unknown dimensions of inputs. `start_at` and `end_at` name tensors that become the
    inputs and the outputs, to convert only a part. `signature` is the key of the entry point to
    convert, in a model that has several; the default is the first. With `rounding="single"`, integer
    layers round once where the source's kernels round twice, so that EXT-DOUBLEROUND is never needed.
    """
    if rounding not in ("source", "single"):
        raise InputError(f"--rounding must be source or single, and is {rounding!r}")
    sized = {name: _shape(name, dims) for name, dims in (shapes or {}).items()}
    starts, ends = _names(start_at), _names(end_at)
    if is_tosa(source):
        _check_no_signature(signature, "tosa")
        if rounding != "source":
            raise InputError(
                "--rounding: a TOSA file's rounding is fixed, so give it when converting the source"
            )
        graph, inputs, outputs = formats.load(Path(source), sized, starts, ends)
        return Model(passes.optimize(graph), inputs, outputs)
    read = read_source(source, signature)
    imported = import_graph(read.graph, read.find_converter, sized, starts, ends, rounding)
    graph = passes.optimize(imported.graph)
    inputs, outputs = (
        with_known_scales(imported.graph, side) for side in (imported.inputs, imported.outputs)
    )
    return Model(graph, inputs, outputs, [*read.notes, *imported.notes], read.graph.aliases)


def _names(names: Iterable[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def _shape(name: str, dims: Sequence[int]) -> Shape:
    if not np.iterable(dims) or not all(
        isinstance(dim, int | np.integer) and 0 <= dim <= _LARGEST_DIMENSION for dim in dims
    ):
        raise InputError(f"the shape of {name!r} must be whole numbers from 0 to 2³¹ − 1, and is {dims!r}")
    return tuple(map(int, dims))
