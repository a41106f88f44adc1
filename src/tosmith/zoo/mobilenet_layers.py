"""MobileNet v1's convolutions, as a table."""

from dataclasses import dataclass
from typing import TypeAlias

from tosmith.ir import Array

# A convolution's kernel, as [out, in per group, height, width], and its bias, with batch norm folded in.
Weights: TypeAlias = tuple[Array, Array]

_BLOCKS = [(64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2), *[(512, 1)] * 5, (1024, 2), (1024, 1)]
_FEWEST_CHANNELS = 8  # as in TensorFlow-Slim


@dataclass(frozen=True)
class Convolution:
    name: str  # Slim's scope
    inputs: int
    outputs: int
    window: int = 1
    stride: int = 1
    is_depthwise: bool = False

    @property
    def groups(self) -> int:
        return self.inputs if self.is_depthwise else 1

    @property
    def kernel_shape(self) -> tuple[int, int, int, int]:
        return self.outputs, self.inputs // self.groups, self.window, self.window

    def pads(self, size: int) -> tuple[int, int]:
        """TensorFlow's SAME: an odd pixel goes at the end."""
        total = max((-(-size // self.stride) - 1) * self.stride + self.window - size, 0)
        return total // 2, total - total // 2


def convolutions(width: float, classes: int) -> list[Convolution]:
    """The last is the classifier."""

    def scaled(channels: int) -> int:
        return max(int(channels * width), _FEWEST_CHANNELS)

    layers = [Convolution("Conv2d_0", 3, scaled(32), 3, 2)]
    for number, (outputs, stride) in enumerate(_BLOCKS, 1):
        channels = layers[-1].outputs
        layers.append(Convolution(f"Conv2d_{number}_depthwise", channels, channels, 3, stride, True))
        layers.append(Convolution(f"Conv2d_{number}_pointwise", channels, scaled(outputs)))
    return [*layers, Convolution("Logits/Conv2d_1c_1x1", layers[-1].outputs, classes)]
