"""Convolutions and products at the edges of their tiles: each method and layout, for a CPU and a GPU."""

from dataclasses import replace

import numpy as np
import pytest
from support.engines import Case
from support.kernel_cases import F32, I4, I8, I16, I32, I48

from tosmith import ops
from tosmith.engines.choosing import Chooser, fields_of
from tosmith.engines.opencl import program_for
from tosmith.engines.opencl.device import Device
from tosmith.engines.opencl.driver import open_device
from tosmith.engines.opencl.runner import DeviceRunner
from tosmith.engines.settings import Settings
from tosmith.ir import tosa

MALI = Device("Mali-G71")
each_kind = pytest.mark.parametrize("kind", ["cpu", "gpu"])
each_layout = pytest.mark.parametrize("layout", ["nhwc", "nchw"])
# Below, at and above a tile: its rows, and its lanes.
TILES = {
    "cpu": [(5, 7), (6, 16), (7, 17), (13, 35), (1, 9)],
    "gpu": [(3, 3), (4, 4), (5, 5), (9, 13), (1, 1)],
}


class Layers(Case):
    """Inputs and outputs are in the layout under test, so that no kernels are built only to copy them."""

    def __init__(self, kind="gpu", layout="nhwc"):
        super().__init__()
        self.kind, self.layout = kind, layout
        # (width, channels) of the results
        self.edges = [edge[::-1] if layout == "nchw" else edge for edge in TILES[kind]]

    def picture(self, array):
        if self.layout == "nhwc":
            return self.given(array)
        return ops.transpose(self.given(array.transpose(0, 3, 1, 2)), (0, 2, 3, 1))

    def result(self, y):
        self.expect(y if self.layout == "nhwc" else ops.transpose(y, (0, 3, 1, 2)))

    def conv(self, shape, kernel, channels, stride=1, gap=1, pad=0, types=(F32, F32, F32), **attrs):
        """A layer with results of `shape`. Without `channels` it is depthwise."""
        batch, *sizes, outputs = shape
        sizes = [(n - 1) * stride + (k - 1) * gap + 1 - 2 * pad for n, k in zip(sizes, kernel, strict=True)]
        x = self.picture(self.noise((batch, *sizes, channels or outputs), types[0]))
        weight_shape = (outputs, *kernel, channels) if channels else (*kernel, outputs, 1)
        weight = attrs.pop("weight", self.weights)(*weight_shape, dtype=types[1])
        bias = self.weights(outputs, dtype=types[2], span=(-9, 9))
        window = {"stride": (stride,) * 2, "dilation": (gap,) * 2, "pad": (pad,) * 4, "acc_type": types[2]}
        return (tosa.CONV2D if channels else tosa.DEPTHWISE_CONV2D)(x, weight, bias, **window, **attrs)

    def program(self, device=MALI, conv="auto", chooser=None):
        settings = Settings(engine="opencl", conv=conv, layout=self.layout)
        return program_for(self.graph, device, settings, chooser or Chooser())

    def check(self, conv="auto", chooser=None):
        """Whatever the device is, it runs the code that is written for one of this kind."""
        device, context = open_device(None)
        program = self.program(replace(device, kind=self.kind), conv, chooser)
        self.compare(DeviceRunner(program, context)(self.arrays))
        return {call.method.split()[0] for call in program.calls}


def network(layout):
    case = Layers(layout=layout)
    x = case.input(1, 9, 10, 3)
    same = {"strides": (1, 1), "pads": [(1, 1)] * 2}
    x = ops.relu(ops.conv(x, case.weights(6, 3, 3, 3), **same))
    y = ops.conv(x, case.weights(6, 3, 3, 1), groups=6, **same)
    y = ops.conv(ops.concat([x, y], 3), case.weights(6, 1, 1, 12), strides=(1, 1), pads=[(0, 0)] * 2) + x
    y = ops.max_pool(y, kernel=(2, 2), strides=(2, 2), pads=[(0, 0)] * 2)
    case.expect(ops.conv(y, case.weights(5, 2, 2, 6), strides=(2, 1), pads=[(0, 0)] * 2))
    return case


@pytest.mark.parametrize(
    ("conv", "methods"),
    [
        ("direct", ["direct", "depthwise", "direct", "direct"]),
        ("gemm", ["gemm", "depthwise", "gemm", "gemm"]),
        ("winograd", ["winograd", "depthwise", "gemm", "direct"]),
    ],
)
def test_a_method_is_applied_where_it_is_valid(conv, methods):
    calls = network("nhwc").program(conv=conv).calls
    assert [call.method.split()[0] for call in calls if getattr(call.step, "multiply_adds", 0)] == methods


def test_the_kernels_that_serve_a_method_are_named_after_it():
    for conv, names in [("gemm", {"gemm patches"}), ("winograd", {"winograd input", "winograd output"})]:
        assert names <= {call.method for call in network("nchw").program(conv=conv).calls}


@pytest.mark.parametrize(("layout", "dense_axis"), [("nhwc", 3), ("nchw", 2)])
def test_the_layout_holds_between_layers_and_not_at_the_interface(layout, dense_axis):
    *inner, last = (call for call in network(layout).program().calls if call.method != "fill")
    assert [call.step.output.strides.index(1) for call in inner] == [dense_axis] * 5
    assert ["nchw" in call.method for call in inner[1:4]] == [layout == "nchw"] * 3
    assert last.step.output.strides.index(1) == 3


@pytest.mark.toolchains
@pytest.mark.parametrize("conv", ["gemm", "winograd"])
def test_a_channels_first_network_matches_the_reference(conv):
    assert conv in network("nchw").check(conv)


@pytest.mark.toolchains
@each_kind
@each_layout
@pytest.mark.parametrize("conv", ["gemm", "direct"])
def test_dense_convolutions_match_the_reference(conv, layout, kind):
    case = Layers(kind, layout)
    # kernel, input channels, stride, dilation, padding
    windows = [((3, 3), 3, 2), ((1, 1), 4), ((3, 2), 5, 1, 2), ((3, 3), 2, 1, 1, 1), ((1, 1), 9, 3)]
    for k, ((width, outputs), window) in enumerate(zip(case.edges, windows, strict=True)):
        weight = case.input if k == 2 else case.weights
        y = case.conv((1 + k % 2, 1 if k == 1 else 3, width, outputs), *window, weight=weight)
        case.result(tosa.TANH(y) if k == 3 else ops.relu(y + case.picture(case.noise(y.shape))))
    assert conv in case.check(conv)


@pytest.mark.toolchains
@each_kind
@each_layout
def test_winograd_matches_the_reference(layout, kind):
    case = Layers(kind, layout)
    case.result(ops.relu(case.conv((1, 3, 4, 3), (3, 3), 8)))
    wild = case.noise((2, 11, 7, 9))
    wild[0, 0, 0, 3], wild[0, 6, 4, 8], wild[1, 10, 6, 0] = np.nan, np.inf, -np.inf
    weights = case.weights(17, 3, 3, 9), case.weights(17)
    y = ops.conv(case.picture(wild), *weights, strides=(1, 1), pads=[(0, 0)] * 2)
    case.result(y * case.picture(case.noise(y.shape)))
    assert "winograd" in case.check("winograd")


@pytest.mark.toolchains
@each_kind
@each_layout
def test_depthwise_convolutions_match_the_reference(layout, kind):
    case = Layers(kind, layout)
    tile = {"cpu": 8, "gpu": 4}[kind]
    windows = [((3, 3), 0, 1, 1, 1), ((3, 3), 0, 2, 1, 1), ((2, 3), 0, 1, 3, 2), ((5, 2), 0, 3)]
    for size, window in zip((tile - 1, tile, tile + 1, 2 * tile + 3), windows, strict=True):
        y = case.conv((1 + size % 2, size, size, size), *window)
        case.result(ops.clamp(y, 0, 6) if size % 2 else y * tosa.SIGMOID(y))
    assert "depthwise" in case.check()


@pytest.mark.toolchains
@each_kind
@each_layout
def test_integer_convolutions_are_exact(layout, kind):
    case = Layers(kind, layout)
    width, outputs = case.edges[2]
    shape, rescale = (1, 5, width, outputs), {"multiplier": [2**30 + 12345], "shift": [40], "dtype": I8}
    for channels, pad in ((0, 1), (5, 0)):
        y = case.conv(shape, (3, 3), channels, 2, 1, pad, (I8, I8, I32), input_zp=-7, weight_zp=3)
        case.result(tosa.RESCALE(y, **rescale))
    for channels, pad in ((0, 1), (3, 0)):
        y = case.conv(shape, (2, 3), channels, 1, 1, pad, (I16, I8, I48), weight=case.input)
        case.result(tosa.RESCALE(y, multiplier=[4], shift=[2], scale32=False, dtype=I32))
    largest = case.given(np.full((1, 1, 2, 600), -(2**15), np.int16))
    weight, bias = (
        case.weights(5, 1, 1, 600, dtype=I8, span=(120, 127)),
        case.weights(5, dtype=I48, span=(0, 9)),
    )
    case.expect(ops.conv(largest, weight, bias, strides=(1, 1), pads=[(0, 0)] * 2), "past 32 bits")
    case.result(case.conv(shape, (1, 1), 7, types=(I8, I4, I32)))
    case.check()


@pytest.mark.toolchains
@each_kind
def test_matrix_products_match_the_reference(kind):
    case = Layers(kind)
    for (rows, columns), inner in zip(case.edges[:3], (3, 4, 5), strict=True):
        case.expect(ops.matmul(case.input(2, rows, inner), case.input(2, inner, columns)))
    case.expect(ops.matmul(case.input(3, 1, 6), case.weights(3, 6, 37)), "a batch of weights")
    case.expect(ops.matmul(case.weights(7, 9), case.input(9, 18)), "a constant on the left")
    case.expect(ops.matmul(case.input(19, 5), case.weights(5, 1)), "one column")
    a, b = case.input(2, 5, 7, dtype=I16), case.weights(2, 7, 19, dtype=I16)
    case.expect(tosa.MATMUL(a, b, dtype=I48))
    assert "gemm" in case.check()


@pytest.mark.toolchains
@each_layout
def test_what_a_tuner_may_choose_matches_the_reference(layout):
    case = Layers("gpu", layout)
    case.result(case.conv((1, 1, 19, 19), (1, 1), 6))
    case.result(case.conv((1, 13, 13, 5), (3, 3), 0, pad=1))
    case.program(chooser=(asked := Chooser()))
    offers = {key: each.candidates() for key, each in asked.decisions.items() if "work group" not in key}
    assert len(offers) == 2
    for k in (2, 3, -2, -1):
        case.check(chooser=Chooser({key: fields_of(offered[k]) for key, offered in offers.items()}))
