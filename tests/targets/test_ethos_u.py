import numpy as np
import pytest
from onnx import helper, save
from support import npu_layers, vela
from support.npu_layers import I8, I16, I32, I48, model_of
from support.onnx_graphs import parse
from support.onnx_models import make_model
from support.quantized_tflite import Case

from tosmith.errors import InputError
from tosmith.ir import DType, Layer, Origin, TensorType, coming_from, constant, placeholder, tosa
from tosmith.targets import check


def tensor(dtype, *shape):
    return placeholder(TensorType(dtype, shape))


def layer(name):
    return coming_from(Origin((Layer(name, "Layer"),)))


def convolved(x, kernel=3, stride=1, pad=0):
    total = I32 if x.dtype is I8 else I48
    weights = constant(np.ones((2, kernel, 1, x.shape[-1]), np.int8))
    window = {"pad": (pad, pad, 0, 0), "stride": (stride, 1), "dilation": (1, 1)}
    sums = tosa.CONV2D(x, weights, constant([0, 0], total), acc_type=total, **window)
    return tosa.RESCALE(sums, multiplier=[2**14], shift=[32], scale32=total is I32, dtype=x.dtype)


def rules(report):
    return {row.name: row.rule for row in report.layers}


@pytest.mark.parametrize(
    ("dtype", "rows", "window", "rule"),
    [
        (I8, 64, {"kernel": 64}, None),
        (I8, 65, {"kernel": 65}, "kernel"),
        (I8, 7, {"stride": 3, "pad": 1}, None),
        (I8, 7, {"stride": 4}, None),
        (I8, 9, {"stride": 4, "pad": 1}, "padded-stride"),
        (I16, 5, {}, None),
    ],
)
def test_a_convolution_is_refused_only_past_the_limits_of_the_u55(dtype, rows, window, rule):
    x = tensor(dtype, 1, rows, 2, 4)
    with layer("conv"):
        model = model_of([x], convolved(x, **window))
    for target in ("ethos-u55", "ethos-u65"):
        report = check(model, target)
        assert [cause.rule for cause in report.causes] == ([rule] if rule else [])
        assert (len(report.layers), report.subgraphs) == (1, 0 if rule else 1)
        assert report.rejected == bool(rule)
    assert not check(model, "ethos-u85").causes


def test_a_rescale_follows_its_refused_convolution_where_no_layers_are_named():
    x = tensor(I8, 1, 65, 2, 4)
    report = check(model_of([x], convolved(x, kernel=65)), "ethos-u55")
    assert [(row.op, row.verdict) for row in report.layers] == [("CONV2D", "host"), ("RESCALE", "host")]
    assert report.crossing_bytes == 0


def test_one_refused_node_sends_its_whole_layer_to_the_host_and_no_other():
    x = tensor(I32, 4, 4)
    with layer("first"):
        y = tosa.ABS(x)
    with layer("mixed"):
        y = tosa.CLZ(tosa.INTDIV(y + 1, y))
    with layer("last"):
        y = tosa.ABS(y)
    report = check(model_of([x], y), "ethos-u55")
    assert rules(report) == {"first": "", "mixed": "operators", "last": ""}
    assert "INTDIV" in report.layers[1].reason
    assert (report.subgraphs, report.crossing_bytes) == (2, 4 * 64)
    assert [fault.rule for fault in report.faults] == ["no-fallback"] and not report.rejected


def test_a_layer_with_floats_has_that_one_cause():
    x = tensor(I32, 4)
    with layer("mixed"):
        y = tosa.CAST(tosa.BITWISE_NOT(x), dtype=DType.FP32)
    assert [cause.rule for cause in check(model_of([x], y), "ethos-u55").causes] == ["integer-profile"]


def test_a_reshape_that_moved_among_floats_does_not_condemn_its_integer_layer():
    x = tensor(I8, 1, 3, 2, 4)
    with layer("dense"):
        y = convolved(x)
    with layer("dequantize"):
        y = tosa.CAST(y, dtype=DType.FP32)
    with layer("dense"):
        y = tosa.RESHAPE(y, shape=(y.size,))
    assert rules(check(model_of([x], y), "ethos-u85")) == {"dense": "", "dequantize": "integer-profile"}


def test_each_profile_takes_its_own_types_and_those_that_both_have():
    small, real, index = tensor(I8, 4), tensor(DType.FP32, 4), tensor(I32, 4)
    with layer("integer"):
        a = tosa.CLAMP(small, min_val=0, max_val=9)
    with layer("float"):
        b = tosa.EXP(real)
    with layer("either"):
        c = index + index
    model = model_of([small, real, index], a, b, c)
    assert rules(check(model, "tosa-int")) == {"integer": "", "float": "integer-profile", "either": ""}
    assert rules(check(model, "tosa-fp")) == {"integer": "float-profile", "float": "", "either": ""}
    with pytest.raises(InputError, match="end_at does not apply"):
        check(model, "tosa-fp", end_at=["out0"])


def test_a_model_that_does_not_convert_is_judged_up_to_its_blockers(tmp_path):
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["a"], "before"),
        helper.make_node("NonZero", ["a"], ["b"], "blocker"),
        helper.make_node("Abs", ["b"], ["c"], "after"),
        helper.make_node("Exp", ["a"], ["d"], "beside"),
    ]
    ones = np.ones((3, 3), np.float32)
    save(make_model(nodes, {"x": ones}, ["c", "d"], {"w": ones}), tmp_path / "net.onnx")
    report = check(tmp_path / "net.onnx", "tosa-fp")
    assert rules(report) == {"before": "", "beside": "", "blocker": "no-tosa", "after": "after-no-tosa"}
    assert (report.subgraphs, report.accelerated_multiply_adds) == (1, 27)
    assert report.rejected
    assert "converts" in [fault.rule for fault in check(tmp_path / "net.onnx", "ethos-u85").faults]


def test_a_layer_that_converting_removes_goes_with_its_neighbour():
    model = parse("""g (int32[2,3] x) => (int32[2,3] y, int32[2,3] same) {
        k = Constant<value = int32 {3}>()  first = Identity(x)  sum = Add(first, k)
        turned = Transpose(sum)  back = Transpose(turned)  root = Div(back, sum)  y = Identity(root)
        same = Identity(x)  unread = Abs(x) }""")
    report = check(model, "ethos-u55", deny=["Div", "turned"])
    rows = {row.name: (row.verdict, row.part) for row in report.layers}
    assert rows == {
        **dict.fromkeys(["first", "sum", "turned", "back"], ("accelerated", 0)),
        **dict.fromkeys(["root", "y", "same"], ("host", None)),
    }
    assert list(rows) == ["first", "sum", "turned", "back", "root", "y", "same"]
    assert "removes it, so it goes with Add 'sum'" in report.layers[2].reason
    assert (report.subgraphs, report.accelerated_share) == (1, 0.5)


@pytest.mark.parametrize(("target", "parts"), [("ethos-u55", 2), ("ethos-u85", 1)])
def test_vela_compiles_the_parts_around_a_bilinear_resize(tmp_path, rng, target, parts):
    case = Case(tmp_path, rng, "int8")
    x, format = case.input((1, 4, 4, 4)), case.format(16)
    y = case.op("ADD", x, x, to=case.output(**format))
    y = case.op("RESIZE_BILINEAR", y, [8, 8], to=case.output(**format), half_pixel_centers=True)
    path = case.net.save(tmp_path, case.op("MUL", y, y))
    report, refused = vela.refused_parts(path, target, tmp_path / "parts")
    assert (report.subgraphs, refused) == (parts, {})


def test_the_judge_can_refuse(tmp_path):
    x = tensor(I32, 4)
    ours, theirs = vela.compare(model_of([x], tosa.BITWISE_NOT(x)), "ethos-u55", tmp_path)
    assert ours == "operators" and "could not run on NPU" in theirs


@pytest.mark.toolchains
@pytest.mark.parametrize("target", vela.ACCELERATORS)
@pytest.mark.parametrize("family", npu_layers.FAMILIES)
def test_vela_compiles_the_random_layers_that_we_call_accelerated(tmp_path, family, target):
    for seed in range(6):
        model = npu_layers.generate(family, seed)
        ours, theirs = vela.compare(model, target, tmp_path)
        assert ours or not theirs, npu_layers.describe(model)
