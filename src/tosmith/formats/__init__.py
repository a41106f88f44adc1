"""Reading and writing TOSA graphs, and writing ONNX."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from tosmith import files
from tosmith.errors import ConversionError, FileError, InputError
from tosmith.formats import onnx, tosa_file, vgf
from tosmith.formats.flatten import flatten
from tosmith.formats.mlir_writer import write_mlir
from tosmith.formats.model_file import Specs
from tosmith.ir import Graph, Level, Shape

__all__ = ["READABLE", "WRITABLE", "Specs", "check_output", "check_suffix", "is_onnx", "load", "onnx", "save"]


def _save_mlir(path: Path, graph: Graph, inputs: Specs, outputs: Specs, is_seeded: bool) -> None:
    files.write_bytes(path, write_mlir(flatten(graph), graph.inputs, graph.outputs))


_SAVERS: dict[str, Callable[[Path, Graph, Specs, Specs, bool], None]] = {
    ".tosa": tosa_file.save,
    ".mlir": _save_mlir,
    ".vgf": vgf.save,
}
_LOADERS = {".tosa": tosa_file.load, ".vgf": vgf.load}
READABLE = tuple(_LOADERS)
WRITABLE = tuple(_SAVERS)


def load(
    path: Path, shapes: Mapping[str, Shape], start_at: Sequence[str], end_at: Sequence[str]
) -> tuple[Graph, Specs, Specs]:
    """Open a file of a `READABLE` suffix."""
    return _LOADERS[path.suffix.lower()](path, shapes, start_at, end_at)


def check_suffix(path: Path) -> None:
    if path.suffix.lower() not in _SAVERS:
        raise FileError(
            f"cannot tell the format of '{path}' from its suffix; tosmith writes {', '.join(WRITABLE)}"
            ", and .onnx for float models"
        )


def is_onnx(path: Path) -> bool:
    return path.suffix.lower() == ".onnx"


def check_output(path: Path, opset: int | None) -> None:
    """As `check_suffix`, where ONNX may be written too."""
    if not is_onnx(path):
        check_suffix(path)
    if opset is None:
        return
    if not is_onnx(path):
        raise InputError(f"--opset is for .onnx files, and the output is '{path}'")
    onnx.check_opset(opset)


def save(path: Path, graph: Graph, inputs: Specs, outputs: Specs, is_seeded: bool = False) -> None:
    """Write a graph that the verifier accepts, in the format that the suffix names."""
    check_suffix(path)
    for role, specs, flag in (("input", inputs, "--start-at"), ("output", outputs, "--end-at")):
        for name, spec in specs.items():
            if 0 in spec.shape or len(spec.shape) > Level.RANK:
                rule = "no empty tensors" if 0 in spec.shape else f"no tensors above rank {Level.RANK}"
                raise ConversionError(
                    f"{role} {name!r} is {spec}, and a TOSA file has {rule}\n  to leave it out, use {flag}"
                )
    inputs = {name: inputs[name] for name in graph.inputs}
    outputs = {name: outputs[name] for name in graph.outputs}
    _SAVERS[path.suffix.lower()](path, graph, inputs, outputs, is_seeded)
