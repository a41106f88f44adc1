"""MobileNet v1 (Howard et al., 2017), as TensorFlow-Slim lays it out."""

import os
from collections.abc import Sequence
from numbers import Real
from pathlib import Path
from typing import Any, Literal

import numpy as np
import onnx

from tosmith import author
from tosmith.errors import InputError
from tosmith.zoo.arguments import dimension, whole_number
from tosmith.zoo.mobilenet_layers import Convolution, Weights, convolutions
from tosmith.zoo.seeded_weights import seeded_weights

_WIDEST = 8  # about 850 MB of weights; an ONNX file ends at 2 GiB
_MOST_CLASSES = 32768
_SEEDED_CLASSES = 1001  # as in the published checkpoints: background, then ImageNet's


def mobilenet_v1(
    width: float = 1.0,
    resolution: int = 224,
    weights: Any = None,
    seed: int = 0,
    *,
    classes: int | None = None,
    batch: int | str = 1,
    layout: Literal["nhwc", "nchw"] = "nhwc",
    opset: int = 17,
) -> onnx.ModelProto:
    """From a square RGB `image`, with values from -1 to 1, to `probabilities`.

    `weights` is a Slim checkpoint, a folder of `.npy` files, or a float MobileNet v1 in any form that
    `tosmith.load` takes or returns. Without it they are random, from `seed`, and good only for timing.
    The metadata's "tosmith.weights" is "seeded" or "trained".
    """
    if not isinstance(width, Real) or not 0 < float(width) <= _WIDEST:
        raise InputError(f"width must be above 0 and at most {_WIDEST}, and is {width!r}")
    if layout not in ("nhwc", "nchw"):
        raise InputError(f"layout must be nhwc or nchw, and is {layout!r}")
    if classes is not None and whole_number("classes", classes) > _MOST_CLASSES:
        raise InputError(f"classes must be at most {_MOST_CLASSES}, and is {classes}")
    width, side, batch = float(width), whole_number("resolution", resolution), dimension("batch", batch)
    op = author.opset(opset)

    metadata = {"model": "mobilenet_v1", "width": width, "resolution": side}
    if weights is None:
        layers = convolutions(width, int(classes or _SEEDED_CLASSES))
        arrays = seeded_weights(layers, whole_number("seed", seed, least=0))
        metadata |= {"weights": "seeded", "seed": seed}
    else:
        from tosmith.zoo.trained_weights import trained_weights  # late: it brings a frontend

        arrays = trained_weights(Path(weights) if isinstance(weights, str | os.PathLike) else weights, width)
        layers = convolutions(width, len(arrays[-1][1]))
        if classes not in (None, layers[-1].outputs):
            raise InputError(f"classes is {classes}, and these weights have {layers[-1].outputs}")
        metadata |= {"weights": "trained"}

    shape = (batch, side, side, 3) if layout == "nhwc" else (batch, 3, side, side)
    image = author.argument(author.Tensor(np.float32, shape))
    planes = op.transpose(image, perm=[0, 3, 1, 2]) if layout == "nhwc" else image
    proto = author.build({"image": image}, {"probabilities": _network(op, planes, side, layers, arrays)})
    for key, value in metadata.items():
        proto.metadata_props.add(key=f"tosmith.{key}", value=str(value))
    return proto


def _network(
    op: Any, x: author.Var, side: int, layers: Sequence[Convolution], weights: Sequence[Weights]
) -> Any:
    zero, six = op.const(np.float32(0)), op.const(np.float32(6))
    for layer, (kernel, bias) in zip(layers[:-1], weights, strict=False):
        before, after = layer.pads(side)
        x = op.conv(
            x,
            op.const(kernel),
            op.const(bias),
            kernel_shape=[layer.window] * 2,
            strides=[layer.stride] * 2,
            pads=[before, before, after, after],
            group=layer.groups,
        )
        x.node.label = layer.name
        x = op.clip(x, zero, six)
        x.node.label = f"{layer.name}/Relu6"
        side = -(-side // layer.stride)
    kernel, bias = weights[-1]
    logits = op.conv(op.global_average_pool(x), op.const(kernel), op.const(bias), kernel_shape=[1, 1])
    logits.node.label = layers[-1].name
    return op.softmax(op.flatten(logits), axis=1)
