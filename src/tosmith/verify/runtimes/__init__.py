"""The frameworks' own runtimes. Each is a file with `NAME` and `start(part, wanted) -> Run`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tosmith.errors import ExecutionError
from tosmith.extras import import_extra
from tosmith.frontends.cutting import needed_nodes
from tosmith.frontends.source import SourceGraph, SourceNode
from tosmith.ir import Array, TensorSpec
from tosmith.model.layout import Relayout

Arrays = Mapping[str, Array]
# From the inputs to the wanted tensors. A model's state lasts from one call to the next.
Run = Callable[[Arrays], Arrays]

# For each framework: its file here, and the extra that installs its runtime.
_RUNTIMES = {
    "onnx": ("onnx_runtime", "verify"),
    "tflite": ("litert", "verify"),
    "tensorflow": ("tensorflow", "tensorflow"),
    "pytorch": ("pytorch", "torch"),
}


class InputsRefused(ExecutionError):
    """The runtime loads the model, and fails on these inputs."""


@dataclass(frozen=True)
class Part:
    """What lies between some tensors of a source model: all of it, unless it is cut."""

    source: Any  # as `tosmith.load` takes it
    graph: SourceGraph
    inputs: Mapping[str, TensorSpec]
    outputs: Sequence[str]

    @property
    def is_cut(self) -> bool:
        return (set(self.inputs), set(self.outputs)) != (set(self.graph.inputs), set(self.graph.outputs))

    @cached_property
    def layers(self) -> list[SourceNode]:
        """In the order that they run."""
        return needed_nodes(self.graph, self.inputs, self.outputs)

    @property
    def positions(self) -> list[int]:
        """Where `layers` stand in the file."""
        position = {node: k for k, node in enumerate(self.graph.nodes)}
        return [position[node] for node in self.layers]


class Runtime:
    """Runs a part of a model as its own framework does, from its initial state after every `period` runs."""

    def __init__(self, part: Part, period: int | None = None, relayout: Relayout | None = None) -> None:
        module, extra = _RUNTIMES[part.graph.metadata.get("runtime", part.graph.framework)]
        self._module = import_extra(f"{__name__}.{module}", extra, "verify")
        self.name: str = self._module.NAME
        self.part = part
        self._period = period
        self._relayout = relayout or Relayout()

    def outputs(self, samples: Sequence[Arrays]) -> list[Arrays]:
        """Samples and outputs are both in the converted model's layout."""
        return [self._relayout.model_outputs(results) for results in self.run(samples, self.part.outputs)]

    def run(self, samples: Sequence[Arrays], wanted: Sequence[str]) -> list[Arrays]:
        """The samples in turn, from the model's initial state. `wanted` may name inner tensors.

        Samples are in the converted model's layout, and results in the source's.
        """
        samples = [self._relayout.source_inputs(sample) for sample in samples]
        period = self._period or len(samples) or 1
        series = [samples[k : k + period] for k in range(0, len(samples), period)]
        return [results for each in series for results in self._run_afresh(each, wanted)]

    def _run_afresh(self, samples: Sequence[Arrays], wanted: Sequence[str]) -> list[Arrays]:
        # These libraries' errors have no common base.
        try:
            run = self._module.start(self.part, wanted)
        except Exception as error:
            raise ExecutionError(
                f"{self.name} cannot load the source, so there is nothing to compare with\n"
                f"  {self.name} says: {_one_line(error)}\n"
                "  to verify a part that it can load, use --start-at or --end-at"
            ) from None
        try:
            return [run(sample) for sample in samples]
        except Exception as error:
            raise InputsRefused(
                f"{self.name} cannot run the source on these inputs, so there is nothing to compare with\n"
                f"  {self.name} says: {_one_line(error)}\n"
                "  give inputs that suit the model with --input"
            ) from None


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split()) or type(error).__name__
