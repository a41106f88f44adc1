"""NumPy arrays as PyTorch tensors and back, also in the types that only ml_dtypes gives NumPy."""

from typing import Any

import ml_dtypes
import numpy as np

from tosmith.ir import Array, DType

_DTYPES = {f"torch.{dtype}": dtype for dtype in DType if dtype.bits in (8, 16, 32, 64)}


def to_tensor(array: Array | np.generic) -> Any:
    import torch

    own = np.array(array, order="C")
    if hasattr(ml_dtypes, own.dtype.name):
        return torch.from_numpy(own.view(f"i{own.itemsize}")).view(getattr(torch, own.dtype.name))
    return torch.from_numpy(own)


def to_array(tensor: Any) -> Array:
    """A complex tensor gains a last axis of two, as from `view_as_real`."""
    import torch

    own = tensor.detach().resolve_neg()
    own = torch.view_as_real(own.resolve_conj()) if own.is_complex() else own
    if narrow_float := getattr(ml_dtypes, str(own.dtype).removeprefix("torch."), None):
        return np.array(own.float().numpy(), narrow_float)
    return np.array(own.numpy(force=True))


def element_type(dtype: Any) -> DType | None:
    """For a complex type, that of its parts."""
    return _DTYPES.get(str(dtype.to_real() if dtype.is_complex else dtype))
