"""The numbering of the .tosa schema, which the reader and the writer share."""

from enum import IntEnum
from functools import cache

from tosmith.formats.listing import attribute_params
from tosmith.ir import DType, Op, Param

IDENTIFIER = b"TOSA"

DTYPES = {
    1: DType.BOOL, 2: DType.INT4, 3: DType.INT8, 4: DType.INT16, 5: DType.INT32, 6: DType.INT48,
    7: DType.FP32, 8: DType.FP16, 9: DType.BF16, 11: DType.FP8E4M3, 12: DType.FP8E5M2,
}  # fmt: skip
DTYPE_CODES = {dtype: code for code, dtype in DTYPES.items()}
SHAPE_DTYPE = 10


class GraphField(IntEnum):
    VERSION, REGIONS = range(2)
    DESCRIPTION = 100  # ours, far past Arm's. A FlatBuffer's readers skip the fields that they do not know


class VersionField(IntEnum):
    MAJOR, MINOR, PATCH, DRAFT = range(4)


class RegionField(IntEnum):
    NAME, BLOCKS = range(2)


class BlockField(IntEnum):
    NAME, OPERATORS, TENSORS, INPUTS, OUTPUTS, SHAPES = range(6)


class OperatorField(IntEnum):
    CODE, ATTRIBUTE_TAG, ATTRIBUTES, INPUTS, OUTPUTS, LOCATION = range(6)


class TensorField(IntEnum):
    NAME, SHAPE, DTYPE, DATA, VARIABLE, UNRANKED, VARIABLE_NAME, OFFSET, SIZE, SCALE_DTYPE = range(10)


class ShapeField(IntEnum):
    NAME, RANK, DATA = range(3)


class LocationField(IntEnum):
    TEXT = 0


@cache
def attribute_fields(op: Op) -> list[Param]:
    """The schema has the specification's order, except that it puts acc_type after local_bound."""
    return sorted(attribute_params(op), key=lambda param: param.name == "acc_type")
