"""What a SPIR-V module asks of the program that runs it."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal["storage buffer", "uniform buffer", "storage image", "sampled image", "tensor", "other"]


@dataclass(frozen=True)
class Declaration:
    """A descriptor that the entry point uses."""

    set: int
    id: int
    kind: Kind
    name: str


@dataclass(frozen=True)
class Interface:
    stage: str  # "compute", "vertex", "fragment"...
    uses_tensors: bool  # GL_ARM_tensors or SPV_ARM_tensors
    bindings: tuple[Declaration, ...] = ()
    push_constants_size: int = 0
