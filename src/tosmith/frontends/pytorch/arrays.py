"""NumPy arrays as PyTorch tensors and back, also in the types that only ml_dtypes gives NumPy."""

from typing import Any

import ml_dtypes
import numpy as np

from tosmith.ir import Array


def to_tensor(array: Array | np.generic) -> Any:
    import torch

    own = np.array(array, order="C")
    if hasattr(ml_dtypes, own.dtype.name):
        return torch.from_numpy(own.view(f"i{own.itemsize}")).view(getattr(torch, own.dtype.name))
    return torch.from_numpy(own)


def to_array(tensor: Any) -> Array:
    """A complex tensor gains a last axis of two, as it does in the exporter's ONNX."""
    import torch

    own = tensor.detach()
    own = torch.view_as_real(own.resolve_conj()) if own.is_complex() else own
    if narrow_float := getattr(ml_dtypes, str(own.dtype).removeprefix("torch."), None):
        return np.array(own.float().numpy(), narrow_float)
    return np.array(own.numpy(force=True))
