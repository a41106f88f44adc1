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
    assert warned == {layer.op for layer in report.layers if layer.verdict == "host"}


def test_mobilenet_is_taken_whole(said):
    with author.target(TARGET):
        zoo.mobilenet_v1(0.25, 32, layout="nchw", opset=11)
    assert not said


@pytest.mark.parametrize(("name", "message"), [("ethos-u55", r"judges TOSA.*targets\.check"), ("npu", "npu")])
def test_other_targets_are_refused(name, message):
    with pytest.raises(tosmith.TosmithError, match=message), author.target(name):
        pass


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
