import json
import runpy
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import tosmith
from tosmith import author, targets, zoo
from tosmith.cli import main

op = author.opset(11)
TARGET = "tidl-9.0-am62a"


def picture(batch=1):
    return author.argument(author.Tensor(np.float32, (batch, 4, 16, 16)))


def conv(x, size, stride):
    return op.conv(x, op.const(np.ones((4, 4, size, size), "f")), strides=[stride] * 2)


@pytest.fixture
def said():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield caught


def test_a_refused_layer_warns_at_its_line_with_reason_and_remedy(said):
    with author.target(TARGET):
        x = conv(picture("N"), 3, 2)
        assert not said
        _, line = op.conv(x, op.const(np.ones((4, 4, 2, 2), "f")), strides=[2, 2]), sys._getframe().f_lineno
        [warning] = said
    assert (warning.category, warning.filename, warning.lineno) == (tosmith.TosmithWarning, __file__, line)
    assert "its kernel is [2,2]" in str(warning.message) and "remedy: pad an even" in str(warning.message)


def test_nothing_warns_after_the_block_or_in_another_thread(said):
    with author.target(TARGET), ThreadPoolExecutor(1) as pool:
        pool.submit(conv, picture(), 2, 2).result()
    with pytest.raises(KeyError), author.target(TARGET):
        raise KeyError
    conv(picture(), 2, 2)
    assert not said


def test_a_new_opset_and_a_repeated_line_warn_once(said):
    with author.target(TARGET):
        x = author.opset(17).relu(author.opset(18).relu(picture()))
        for _ in range(3):
            x = x - 1
    first, second = (str(warning.message) for warning in said)
    assert "the opset is 18" in first and "this Sub on the host" in second


def shuffled(x):
    groups = op.transpose(op.reshape(x, op.const([1, 2, 2, 16, 16])), perm=[0, 2, 1, 3, 4])
    return op.reshape(groups, op.const([1, 4, 16, 16]))


LAYERS = {
    "good": lambda x: op.relu(conv(x, 3, 1) * 2 + 1),
    "even kernel": lambda x: conv(x, 4, 2),
    "difference": lambda x: x - op.relu(x),
    "concat": lambda x: op.concat([x, op.concat([x, x], axis=1)[:, :4]], axis=2),
    "pool": lambda x: op.max_pool(x, kernel_shape=[2, 2])[0],
    "shuffle": shuffled,
    "transpose": lambda x: x.T,
    "softmax": lambda x: op.softmax(x, axis=3),
    "gelu": lambda x: x * (op.erf(x / 2**0.5) + 1) * 0.5,
    "erf": op.erf,
    "resize": lambda x: op.resize(x, op.const([], "f"), op.const([1, 1, 3, 3], "f")),
}


@pytest.mark.parametrize("target", [TARGET, "tidl-11.0-am68a"])
@pytest.mark.parametrize("name", LAYERS)
def test_the_warnings_are_the_verdicts_of_check(said, target, name):
    x = picture()
    with author.target(target):
        y = LAYERS[name](x)
    warned = {str(warning.message).split()[4] for warning in said}
    report = targets.check(author.build({"x": x}, {"y": y}), target)
    assert warned == {layer.op for layer in report.layers if layer.verdict != "accelerated"}


def test_mobilenet_is_taken_whole(said):
    with author.target(TARGET):
        zoo.mobilenet_v1(0.25, 32, layout="nchw", opset=11)
    assert not said


def test_an_unknown_target_is_refused():
    with pytest.raises(tosmith.TosmithError, match="npu"), author.target("npu"):
        pass


def test_a_tosa_target_warns_on_the_spot_and_only_of_what_it_refuses(said):
    levels = author.argument(author.Tensor(np.int32, (1, 4, 16, 16)))
    with author.target("tosa-int"):
        levels + levels * op.cast(op.shape(levels)[1], to=np.int32)
        assert not said
        _, line = op.sigmoid(picture()), sys._getframe().f_lineno
        [warning] = said
    assert warning.lineno == line and "would leave this Sigmoid on the host" in str(warning.message)


@pytest.mark.parametrize(("height", "warns"), [(3, False), (70, True)])
def test_a_quantized_layer_is_judged_as_the_integer_layer_that_it_becomes(said, height, warns):
    x = author.argument(author.Tensor(np.int8, (1, 4, 160, 160)))
    scale = op.const(np.float32(0.1)), op.const(np.int8(0))
    with author.target("ethos-u55"):
        weights = op.dequantize_linear(op.const(np.ones((4, 4, height, 3), np.int8)), *scale)
        real = op.conv(op.dequantize_linear(x, *scale), weights)
        y = op.quantize_linear(op.relu(real), *scale)
    report = targets.check(author.build({"x": x}, {"y": y}), "ethos-u55")
    refused = {layer.op for layer in report.layers if layer.verdict != "accelerated"}
    assert {str(warning.message).split()[4] for warning in said} == refused
    assert ("Conv" in refused) == warns


def test_a_tosa_target_says_once_that_it_cannot_judge_open_sizes(said):
    with author.target("ethos-u55"):
        op.relu(op.relu(picture("N")))
    [warning] = said
    assert "sizes are open" in str(warning.message)


def test_an_undocumented_layer_warns_too(said, tmp_path):
    rule = (
        'id = "r"\ntitle = "t"\nrequire = "op != \'Relu\'"\nreason = "untold"\nremedy = "try"\nsource = "s"'
    )
    path = tmp_path / "npu.toml"
    path.write_text(f'version = 1\ndescription = "d"\n[[rules]]\nverdict = "undocumented"\n{rule}')
    with author.target(path):
        op.relu(op.sigmoid(picture()))
    [warning] = said
    assert "may leave this Relu on the host: untold" in str(warning.message)


SCRIPT = """import numpy as np
from tosmith import author
op = author.opset(11)
x = author.argument(author.Tensor(np.float32, (1, 4, 8, 8)))
y = op.conv(x, op.const(np.ones((4, 4, 2, 2), "f")), strides=[2, 2])
z = y - 1
proto = author.build({"x": x}, {"z": z})
"""


@pytest.fixture
def command(tmp_path, capsys, monkeypatch):
    """Runs in a folder with net.onnx, made by net.py, and wrong.tosa, which subtracts another number."""
    monkeypatch.chdir(tmp_path)
    for name, script in {"wrong": SCRIPT.replace("y - 1", "y - 2"), "net": SCRIPT}.items():
        (tmp_path / "net.py").write_text(script)
        onnx.save(runpy.run_path("net.py")["proto"], f"{name}.onnx")
    tosmith.load("wrong.onnx").save("wrong.tosa")

    def output(words):
        with pytest.raises(SystemExit):
            main(words.split())
        out, err = capsys.readouterr()
        return out if "--json" in words else out + err

    return output


def test_check_names_the_user_s_lines(command):
    layers = json.loads(command(f"check net.onnx --target {TARGET} --json"))["layers"]
    assert [layer["name"] for layer in layers] == ["Conv@net.py:5", "Sub@net.py:6"]


def test_verify_names_the_user_s_line(command):
    assert "Sub@net.py:6" in command("verify net.onnx wrong.tosa --engine reference")


def test_a_profile_names_the_user_s_line(command):
    assert "Conv@net.py:5" in command("bench net.onnx --profile")
