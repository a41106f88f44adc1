"""Operators that read a picture at places which another tensor gives."""

from tosmith import ops
from tosmith.errors import require
from tosmith.frontends.context import Context, static_ints
from tosmith.frontends.onnx.convolution import checked_kernel
from tosmith.frontends.onnx.registry import converts
from tosmith.frontends.onnx.spatial import Ints, channels_first, channels_last, geometry
from tosmith.ir import Value

_MODES = {
    "linear": "linear", "nearest": "nearest", "cubic": "cubic",
    "bilinear": "linear", "bicubic": "cubic",  # before opset 20
}  # fmt: skip


@converts("GridSample", since=16)
def grid_sample(
    x: Value, grid: Value, *, align_corners: int = 0, mode: str = "linear", padding_mode: str = "zeros"
) -> Value:
    edges = {"zeros": "zeros", "border": "edge", "reflection": "reflect" if align_corners else "symmetric"}
    ops.check_choice("mode", mode, _MODES)
    ops.check_choice("padding_mode", padding_mode, edges)
    picture, sizes = channels_last(x), x.shape[2:]
    require(
        grid.rank == x.rank and (grid.shape[0], grid.shape[-1]) == (x.shape[0], len(sizes)),
        f"the grid must have the rank and batch of {x.type} and end in {len(sizes)}, and is {grid.type}",
    )
    coordinates = [
        (at + 1) * ((size - 1) / 2) if align_corners else (at + 1) * (size / 2) - 0.5
        for at, size in zip(reversed(ops.unstack(ops.as_real(grid), -1)), sizes, strict=True)
    ]
    return channels_first(ops.sample(picture, coordinates, _MODES[mode], edges[padding_mode]))


@converts("AffineGrid", since=20)
def affine_grid(theta: Value, size: Value, *, align_corners: int = 0) -> Value:
    """ONNX's own body for it loses the batch axis when that is 1."""
    dims = static_ints(size, "size")
    axes = len(dims) - 2
    require(
        axes in (2, 3) and min(dims) >= 0 and theta.shape == (dims[0], axes, axes + 1),
        f"theta must be [batch, 2, 3] for 4 sizes or [batch, 3, 4] for 5, and is {theta.type} for {dims}",
    )
    wide = ops.reshape(ops.wide_float(theta), (dims[0], *[1] * axes, axes, axes + 1))
    *slopes, grid = ops.unstack(wide, -1)
    for k, (slope, count) in enumerate(zip(slopes, reversed(dims[2:]), strict=False)):
        steps = ops.cast(ops.positions(count), wide.dtype) * 2 + (0 if align_corners else 1)
        places = ops.divide(steps, max(count - 1 if align_corners else count, 1)) - 1
        grid = grid + ops.reshape(places, (count, *[1] * (k + 1))) * slope
    return ops.cast(grid, theta.dtype)


@converts("RoiAlign", since=10)
def roi_align(
    x: Value,
    rois: Value,
    batch_indices: Value,
    *,
    coordinate_transformation_mode: str | None = None,
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
    context: Context,
) -> Value:
    if coordinate_transformation_mode is None:
        coordinate_transformation_mode = "half_pixel" if context.node.version >= 16 else "output_half_pixel"
    ops.check_choice(
        "coordinate_transformation_mode", coordinate_transformation_mode, ("half_pixel", "output_half_pixel")
    )
    ops.check_choice("mode", mode, ("avg", "max"))
    y = ops.roi_align(
        channels_last(x),
        rois,
        batch_indices,
        bins=(output_height, output_width),
        scale=spatial_scale,
        samples=sampling_ratio,
        half_pixel=coordinate_transformation_mode == "half_pixel",
        largest=mode == "max",
    )
    return channels_first(y)


@converts("MaxRoiPool")
def max_roi_pool(x: Value, rois: Value, *, pooled_shape: Ints, spatial_scale: float = 1.0) -> Value:
    require(rois.shape[1:] == (5,), f"the boxes must be rows of 5 numbers, and are {rois.type}")
    pictures, boxes = ops.split(rois, 1, [1, 4])
    pictures = ops.truncate(ops.squeeze(pictures, [1]))
    y = ops.roi_max_pool(channels_last(x), boxes, pictures, bins=pooled_shape, scale=spatial_scale)
    return channels_first(y)


@converts("DeformConv", since=19)
def deform_conv(
    x: Value,
    weight: Value,
    offset: Value,
    bias: Value | None = None,
    mask: Value | None = None,
    *,
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    offset_group: int = 1,
    pads: Ints = (),
    strides: Ints = (),
) -> Value:
    kernel = checked_kernel(x, weight, kernel_shape)
    y = ops.deformable_conv(
        channels_last(x),
        channels_last(weight),
        channels_last(offset),
        bias,
        mask and channels_last(mask),
        groups=group,
        offset_groups=offset_group,
        **geometry(x, kernel, auto_pad="NOTSET", pads=pads, strides=strides, dilations=dilations),
    )
    return channels_first(y)
