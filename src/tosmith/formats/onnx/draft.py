"""An ONNX graph before it has names. Steps that no output needs are left out of the file."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tosmith.ir import Array, Origin, Shape, TensorType


@dataclass(eq=False)
class Tensor:
    """A step's result, an initializer (`data`), or else an input. ONNX infers a `type` that is None."""

    type: TensorType | None = None
    data: Array | None = None
    step: Step | None = None

    @property
    def shape(self) -> Shape:
        assert self.type is not None
        return self.type.shape


@dataclass(eq=False)
class Step:
    """An ONNX node. An input of None is an optional one that is left out."""

    op: str
    inputs: Sequence[Tensor | None]
    attrs: Mapping[str, Any]
    origin: Origin
    outputs: list[Tensor] = field(default_factory=list)

    def reads(self) -> Iterator[Tensor]:
        """Its inputs, and all that its nested graphs read."""
        yield from filter(None, self.inputs)
        for body in self.attrs.values():
            if isinstance(body, Draft):
                yield from body.outputs
                for step in body.live_steps():
                    yield from step.reads()


@dataclass(eq=False)
class Draft:
    inputs: Sequence[Tensor]
    steps: Sequence[Step]
    outputs: Sequence[Tensor]

    def live_steps(self) -> list[Step]:
        needed, live = set(self.outputs), []
        for step in reversed(self.steps):
            if needed.intersection(step.outputs):
                needed.update(step.reads())
                live.append(step)
        return live[::-1]
