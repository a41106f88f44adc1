"""TOSA 1.0's operators, each declared once in the file of its family."""

from enum import IntEnum

from tosmith.ir.operator import Op
from tosmith.ir.operators.control import COND_IF, WHILE_LOOP
from tosmith.ir.operators.conversion import CAST, RESCALE
from tosmith.ir.operators.elementwise import (
    ABS,
    ADD,
    ARITHMETIC_RIGHT_SHIFT,
    BITWISE_AND,
    BITWISE_NOT,
    BITWISE_OR,
    BITWISE_XOR,
    CEIL,
    CLAMP,
    CLZ,
    COS,
    EQUAL,
    ERF,
    EXP,
    FLOOR,
    GREATER,
    GREATER_EQUAL,
    INTDIV,
    LOG,
    LOGICAL_AND,
    LOGICAL_LEFT_SHIFT,
    LOGICAL_NOT,
    LOGICAL_OR,
    LOGICAL_RIGHT_SHIFT,
    LOGICAL_XOR,
    MAXIMUM,
    MINIMUM,
    MUL,
    NEGATE,
    POW,
    RECIPROCAL,
    RSQRT,
    SELECT,
    SIGMOID,
    SIN,
    SUB,
    TABLE,
    TANH,
)  # fmt: skip
from tosmith.ir.operators.fourier import FFT2D, RFFT2D
from tosmith.ir.operators.layout import (
    CONCAT,
    GATHER,
    IDENTITY,
    PAD,
    RESHAPE,
    REVERSE,
    SCATTER,
    SLICE,
    TILE,
    TRANSPOSE,
)  # fmt: skip
from tosmith.ir.operators.pooling import AVG_POOL2D, MAX_POOL2D
from tosmith.ir.operators.products import (
    CONV2D,
    CONV3D,
    DEPTHWISE_CONV2D,
    MATMUL,
    TRANSPOSE_CONV2D,
)  # fmt: skip
from tosmith.ir.operators.reduction import (
    ARGMAX,
    REDUCE_ALL,
    REDUCE_ANY,
    REDUCE_MAX,
    REDUCE_MIN,
    REDUCE_PRODUCT,
    REDUCE_SUM,
)  # fmt: skip
from tosmith.ir.operators.resize import RESIZE

__all__ = [
    "ABS", "ADD", "ARGMAX", "ARITHMETIC_RIGHT_SHIFT", "AVG_POOL2D", "BITWISE_AND", "BITWISE_NOT",
    "BITWISE_OR", "BITWISE_XOR", "CAST", "CEIL", "CLAMP", "CLZ", "CONCAT", "COND_IF", "CONV2D", "CONV3D",
    "COS", "DEPTHWISE_CONV2D", "EQUAL", "ERF", "EXP", "FFT2D", "FLOOR", "GATHER", "GREATER",
    "GREATER_EQUAL", "IDENTITY", "INTDIV", "LOG", "LOGICAL_AND", "LOGICAL_LEFT_SHIFT", "LOGICAL_NOT",
    "LOGICAL_OR", "LOGICAL_RIGHT_SHIFT", "LOGICAL_XOR", "MATMUL", "MAXIMUM", "MAX_POOL2D", "MINIMUM", "MUL",
    "NEGATE", "PAD", "POW", "RECIPROCAL", "REDUCE_ALL", "REDUCE_ANY", "REDUCE_MAX", "REDUCE_MIN",
    "REDUCE_PRODUCT", "REDUCE_SUM", "RESCALE", "RESHAPE", "RESIZE", "REVERSE", "RFFT2D", "RSQRT", "SCATTER",
    "SELECT", "SIGMOID", "SIN", "SLICE", "SUB", "TABLE", "TANH", "TILE", "TRANSPOSE", "TRANSPOSE_CONV2D",
    "WHILE_LOOP",
]  # fmt: skip

BY_CODE: dict[int, Op] = {globals()[name].code: globals()[name] for name in __all__}


class Structural(IntEnum):
    """The codes of the operators that only files have.

    In a graph a constant is a `Value`, a shape is an attribute, and state is a `Variable`. CUSTOM has
    no meaning of its own, so it is never pure TOSA.
    """

    CONST = 67
    CUSTOM = 69
    VARIABLE = 72
    VARIABLE_WRITE = 73
    VARIABLE_READ = 74
    CONST_SHAPE = 75
