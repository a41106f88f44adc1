"""The shape of a work group, for kernels that are right with any."""

import math
from dataclasses import dataclass

from tosmith.engines.opencl.device import Device
from tosmith.ir import Shape

_MOST_IDLE = 1 / 8  # of the work items along a dimension, once it is rounded up to whole groups


@dataclass(frozen=True)
class WorkGroup:
    """Powers of two. All zeros leave the shape to the driver."""

    x: int = 0
    y: int = 0
    z: int = 0

    @property
    def shape(self) -> Shape | None:
        return (self.x, self.y, self.z) if self.x else None


def rounded_up(grid: Shape, group: Shape) -> Shape:
    return tuple(-(-count // size) * size for count, size in zip(grid, group, strict=True))


def static_group(grid: Shape, device: Device) -> WorkGroup:
    return _fitted(grid, device, device.family.group_size, device.family.group_width)


def candidate_groups(grid: Shape, device: Device) -> list[WorkGroup]:
    usual = device.family.group_size
    sizes = (usual, usual * 2, usual // 2, usual * 4, usual // 4, usual // 16)
    groups = [
        _fitted(grid, device, size, width)
        for width in (device.family.group_width, 256, 4, 1)
        for size in sizes
    ]
    return list(dict.fromkeys([groups[0], WorkGroup(), *groups]))


def _fitted(grid: Shape, device: Device, size: int, width: int) -> WorkGroup:
    """Grow the first dimension to `width`, then the others, then the first again, up to `size` items."""
    group = [1, 1, 1]
    # A group runs on one compute unit, so a small grid is cut up until each unit has one.
    size = min(size, device.max_group_size, math.prod(grid) // device.compute_units)
    for axis, most in ((0, width), (1, size), (2, size), (0, size)):
        while 2 * math.prod(group) <= size and 2 * group[axis] <= min(most, device.max_group_shape[axis]):
            if -grid[axis] % (2 * group[axis]) > _MOST_IDLE * grid[axis]:
                break
            group[axis] *= 2
    return WorkGroup(*group)
