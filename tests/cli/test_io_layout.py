import numpy as np
import onnx
import pytest
from PIL import Image
from support.quantizing import network, normal

NHWC = "--io-layout nhwc"


@pytest.fixture
def save(rng, tmp_path):
    first, second = normal(rng, 4, 3, 3, 3), normal(rng, 3, 4, 1, 1)

    def write(name="net.onnx", shape="1,3,6,8", factor=1):
        body = "a = Conv(x, v)  b = Relu(a)  c = Conv(b, w)  y = Relu(c)"
        onnx.save(network(body, f"float[{shape}] x", v=first, w=second * factor), tmp_path / name)

    write()
    return write


def test_verify_with_and_without_a_file(tosmith, save):
    assert tosmith(f"verify net.onnx {NHWC} --engine reference").status == 0
    assert "input 'x' is now float32[1,6,8,3]" in tosmith(f"convert net.onnx {NHWC} -o net.tosa").err
    assert tosmith(f"verify net.onnx net.tosa {NHWC} --engine reference").status == 0
    tosmith("verify net.onnx net.tosa").refused("--io-layout")


def test_verify_remembers_sizes_and_finds_the_wrong_layer(tosmith, save):
    save("net.onnx", "1,3,H,W")
    save("wrong.onnx", factor=2)
    tosmith(f"convert wrong.onnx {NHWC} -o wrong.tosa")
    done = tosmith(f"verify net.onnx wrong.tosa {NHWC} --engine reference --json")
    assert done.status == 1
    assert done.json["divergence"]["layer"]["name"] in ("c", "y")


def test_a_picture_gives_the_same_result_in_both_layouts(tosmith, save, rng):
    Image.fromarray(rng.integers(0, 256, (6, 8, 3), np.uint8)).save("a.png")
    tosmith("run net.onnx --engine reference --input a.png -o first.npy")
    tosmith(f"run net.onnx {NHWC} --engine reference --input a.png -o last.npy")
    np.testing.assert_allclose(np.load("last.npy"), np.load("first.npy").transpose(0, 2, 3, 1), atol=1e-3)


def test_a_quantized_model_verifies(tosmith, save, rng):
    np.savez("data.npz", x=normal(rng, 8, 1, 6, 8, 3))
    assert tosmith(f"quantize net.onnx {NHWC} --calibration data.npz -o q.tosa").status == 0
    assert tosmith(f"verify net.onnx q.tosa {NHWC} --engine reference").status == 0


def test_inspect_and_the_peers_of_bench_get_their_own_layouts(tosmith, save):
    assert tosmith(f"inspect net.onnx {NHWC} --json").json["inputs"][0]["shape"] == [1, 6, 8, 3]
    done = tosmith(f"bench net.onnx {NHWC} --engine reference --peers --warmup 0 --repetitions 1 --json")
    assert done.json["peers"]
    assert "cannot run" not in done.err
