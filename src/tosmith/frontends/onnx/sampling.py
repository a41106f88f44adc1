"""Operators that read a picture at places which another tensor gives."""

from tosmith import ops
from tosmith.errors import require
from tosmith.frontends.context import Context
from tosmith.frontends.onnx.registry import converts
from tosmith.frontends.onnx.spatial import Ints, channels_first, channels_last, geometry
from tosmith.ir import Value

_MODES = {
    "linear": "linear", "nearest": "nearest", "cubic": "cubic",
    "bilinear": "linear", "bicubic": "cubic",  # before opset 20
}  # fmt: skip


def _check_choice(name: str, value: str, *choices: str) -> None:
    require(value in choices, f"{name} must be one of {', '.join(choices)}, and is {value!r}")


@converts("GridSample", since=16)
def grid_sample(
    x: Value, grid: Value, *, align_corners: int = 0, mode: str = "linear", padding_mode: str = "zeros"
) -> Value:
    edges = {"zeros": "zeros", "border": "edge", "reflection": "reflect" if align_corners else "symmetric"}
    _check_choice("mode", mode, *_MODES)
    _check_choice("padding_mode", padding_mode, *edges)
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
    _check_choice(
        "coordinate_transformation_mode", coordinate_transformation_mode, "half_pixel", "output_half_pixel"
    )
    _check_choice("mode", mode, "avg", "max")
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
    kernel = weight.shape[2:]
    require(
        tuple(kernel_shape) in ((), kernel), f"kernel_shape {list(kernel_shape)} does not fit {weight.type}"
    )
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
