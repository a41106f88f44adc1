"""Write ONNX models in Python, with types checked at the line that is wrong."""

from tosmith.author.building import build
from tosmith.author.graph import Var, argument
from tosmith.author.inlining import inline
from tosmith.author.mistakes import InferenceError
from tosmith.author.opsets import opset
from tosmith.author.targeting import target
from tosmith.author.types import Map, Optional, Sequence, Tensor, Type

__all__ = [
    "InferenceError",
    "Map",
    "Optional",
    "Sequence",
    "Tensor",
    "Type",
    "Var",
    "argument",
    "build",
    "inline",
    "opset",
    "target",
]
