"""Operators that rewrites treat alike."""

from tosmith.ir import operators as tosa

FORWARD_CONVOLUTIONS = (tosa.CONV2D, tosa.CONV3D, tosa.DEPTHWISE_CONV2D)  # with `pad` and `dilation`
CONVOLUTIONS = (*FORWARD_CONVOLUTIONS, tosa.TRANSPOSE_CONV2D)
COMPARISONS = (tosa.EQUAL, tosa.GREATER, tosa.GREATER_EQUAL)
