"""What a graph leaves to TensorFlow's operator definitions: which attributes and outputs mean what."""

from collections.abc import Mapping
from typing import Any

# Attributes that only restate the types or the number of a layer's inputs, or guide its gradient or device.
RESTATED = frozenset([
    "N", "S", "SrcT", "T", "T1", "T2", "TI", "Ta", "Taxis", "Tb", "Tblock_shape", "Tcond", "Tcrops", "Tdim",
    "Tidx", "Tin", "Tindices", "Tlen", "Tmultiples", "Tnumsegments", "Tpaddings", "Tparams", "Tperm", "Tseed",
    "Tshape", "Tshift", "U", "Index", "Tindex", "Tk", "Tcomplex", "Treal", "Tsegmentids", "Tlabels",
    "sparse_gradient", "shape_type", "grad_a", "grad_b", "grad_x", "grad_y", "use_cudnn_on_gpu",
    "use_locking", "validate_indices",
])  # fmt: skip

_BATCH_NORM = ("y", "batch_mean", "batch_variance", "reserve_space_1", "reserve_space_2")
_LSTM = ("i", "cs", "f", "o", "ci", "co", "h")

# A function's body refers to outputs by name. These operators have several.
OUTPUT_NAMES: dict[str, tuple[str, ...]] = {
    "FusedBatchNorm": _BATCH_NORM,
    "FusedBatchNormV2": _BATCH_NORM,
    "FusedBatchNormV3": (*_BATCH_NORM, "reserve_space_3"),
    "BlockLSTM": _LSTM,
    "BlockLSTMV2": _LSTM,
    "LSTMBlockCell": _LSTM,
    "GRUBlockCell": ("r", "u", "c", "h"),
    "MaxPoolWithArgmax": ("output", "argmax"),
    "TopK": ("values", "indices"),
    "TopKV2": ("values", "indices"),
    "ListDiff": ("out", "idx"),
    "Qr": ("q", "r"),
    "Unique": ("y", "idx"),
    "UniqueWithCounts": ("y", "idx", "count"),
    "SoftmaxCrossEntropyWithLogits": ("loss", "backprop"),
    "SparseSoftmaxCrossEntropyWithLogits": ("loss", "backprop"),
    "Switch": ("output_false", "output_true"),
    "Merge": ("output", "value_index"),
    "StatelessRandomGetKeyCounter": ("key", "counter"),
    "StatelessRandomGetKeyCounterAlg": ("key", "counter", "alg"),
    "TensorArrayV3": ("handle", "flow"),
    "TensorArrayConcatV2": ("value", "lengths"),
    "TensorArrayConcatV3": ("value", "lengths"),
    "TensorListConcat": ("tensor", "lengths"),
    "TensorListConcatV2": ("tensor", "lengths"),
    "TensorListPopBack": ("output_handle", "tensor"),
}

_COUNTED_BY = {"Split": "num_split", "SplitV": "num_split", "Unpack": "num", "ShapeN": "N"}


def is_restated(op: str, attribute: str) -> bool:
    if (op, attribute) == ("TensorListElementShape", "shape_type"):  # here it is the type of the result
        return False
    return attribute in RESTATED or attribute.startswith("_")


def outputs_in_use(op: str, attrs: Mapping[str, Any]) -> int:
    """How many outputs count even if nothing reads them. A layer has the others only where they are read."""
    if op in ("TopK", "TopKV2"):
        return 2
    count = attrs.get(_COUNTED_BY.get(op, ""), 1)
    return count if isinstance(count, int) else 1
