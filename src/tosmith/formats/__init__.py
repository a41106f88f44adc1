"""Reading and writing TOSA graphs."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from tosmith.ir import Graph, Shape, TensorSpec

READABLE = (".tosa",)
Specs = Mapping[str, TensorSpec]


def save(path: Path, graph: Graph, inputs: Specs, outputs: Specs) -> None:
    raise NotImplementedError


def load(
    path: Path, shapes: Mapping[str, Shape], start_at: Sequence[str], end_at: Sequence[str]
) -> tuple[Graph, Specs, Specs]:
    raise NotImplementedError
