"""The public core: `load`, `Model`, `compile` and `Session`."""

from tosmith.ir import Quantization, TensorSpec
from tosmith.model.jit import JitSession, jit
from tosmith.model.loading import load
from tosmith.model.model import Model
from tosmith.model.session import Session, compile

__all__ = ["JitSession", "Model", "Quantization", "Session", "TensorSpec", "compile", "jit", "load"]
