"""A converted model."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import MappingProxyType

from tosmith import formats, passes
from tosmith.arguments import names_wrong_arguments
from tosmith.formats import seeded
from tosmith.ir import Graph, TensorSpec, verify
from tosmith.model.layout import Relayout
from tosmith.passes.portability import for_validators


class Model:
    """A model in pure TOSA, with its source's interface. `tosmith.load` makes one.

    `inputs` and `outputs` map names to `TensorSpec`s, in the source's order. `notes` say what the
    conversion assumed, and `requirements` which TOSA profiles and extensions the result needs.
    """

    def __init__(
        self,
        graph: Graph,
        inputs: Mapping[str, TensorSpec],
        outputs: Mapping[str, TensorSpec],
        notes: Sequence[str] = (),
        aliases: Mapping[str, str] | None = None,
        relayout: Relayout | None = None,
    ) -> None:
        self._relayout = relayout or Relayout()
        self._aliases = dict(aliases or {})  # other names that flags accept, such as signature keys
        all_notes = list(notes)
        self._graph = graph  # with composites, and the source's types and ranks
        self._legal = passes.legalize(graph, notes=all_notes)
        self.requirements: tuple[str, ...] = tuple(verify(self._legal))
        self.inputs: Mapping[str, TensorSpec] = MappingProxyType(dict(inputs))
        self.outputs: Mapping[str, TensorSpec] = MappingProxyType(dict(outputs))
        self.notes: tuple[str, ...] = tuple(all_notes)

    @names_wrong_arguments
    def save(self, path: str | os.PathLike[str], *, opset: int | None = None) -> None:
        """The suffix picks the format. `opset` is for `.onnx`: 11 or later, and 17 by default."""
        file, is_seeded = Path(path), seeded.NOTE in self.notes
        formats.check_output(file, opset)
        if formats.is_onnx(file):
            chosen = opset or formats.onnx.DEFAULT_OPSET
            formats.onnx.save(file, self._graph, self.inputs, self.outputs, chosen, is_seeded)
        else:
            formats.save(file, for_validators(self._legal), self.inputs, self.outputs, is_seeded)

    def __repr__(self) -> str:
        sides = [
            ", ".join(f"{name}: {spec}" for name, spec in side.items())
            for side in (self.inputs, self.outputs)
        ]
        return f"<tosmith.Model ({sides[0]}) -> ({sides[1]})>"
