import os
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper
from PIL import Image
from support.tflite_models import Net

RUN = "run net.onnx --engine reference"


def test_outputs_keep_any_name_in_an_npz(tosmith, save_model, x):
    names = ["file", "a/b:0", "allow_pickle", "é=.npy"]
    save_model({"x": x}, [helper.make_node("Neg", ["x"], [name]) for name in names], names)
    assert tosmith(f"{RUN} --input x.npy -o", "run .tosa.NPZ").status == 0
    saved = dict(np.load("run .tosa.NPZ"))
    assert list(saved) == names
    np.testing.assert_array_equal(list(saved.values()), [-x] * 4)


@pytest.mark.parametrize(
    "given", ["--input a=b=x.npy --input a=v=2.npy", "--input both.npz", "--input x.npy --input v=2.npy",
              "--input x.npy --input a=both.npz"],
)  # fmt: skip
def test_ways_to_name_inputs(tosmith, save_model, x, given):
    save_model({"a=b": x, "a": x})
    np.save("v=2.npy", 2 * x)
    np.savez_compressed("both.npz", **{"a": 2 * x, "a=b": x})
    assert tosmith(f"{RUN} {given} -o y.npz").status == 0
    np.testing.assert_array_equal(list(np.load("y.npz").values()), [x, 2 * x])


def test_a_signature_key_names_an_input(tosmith, tmp_path, x):
    net = Net()
    source = net.input("serving_default_x:0", x.shape)
    result = net.op("NEG", source)
    net.signature("serving_default", {"key": source}, {"out": result})
    net.save(tmp_path, result)
    assert tosmith("run net.tflite --engine reference --input key=x.npy -o y.npy").status == 0
    np.testing.assert_array_equal(np.load("y.npy"), -x)


@pytest.mark.parametrize(
    ("wanted", "saved"), [("f4", ">f4"), ("f4", "f8"), ("f4", "f2"), ("u1", "i8"), ("i8", ">u2"), ("?", "?")]
)
def test_other_widths_and_orders_give_the_same_result(tosmith, save_model, wanted, saved):
    values = np.arange(6).reshape(2, 3)
    save_model({"x": values.astype(wanted)})
    np.save("x.npy", np.asfortranarray(values.astype(saved)))
    done = tosmith(f"{RUN} --input x.npy -o y.npy")
    np.testing.assert_array_equal(np.load("y.npy"), values.astype(wanted), strict=True)
    assert ("(from 'x.npy'): converted" in done.err) == (wanted != saved.lstrip(">"))


@pytest.mark.parametrize(
    ("wanted", "array", "words"),
    [
        ("f4", np.zeros((2, 1), "f4"), ["float32[2]", "float32[2,1]"]),
        ("f4", np.zeros(2, "u1"), ["float32[2]", "uint8[2]", "astype"]),
        ("i4", np.zeros(2, "f4"), ["int32[2]", "float32[2]"]),
        ("f4", np.zeros(2, "c8"), ["complex64"]),
        ("f4", np.array([1, 1e300]), ["cannot hold", "1e+300"]),
        ("u1", np.array([1, -1]), ["cannot hold", "-1"]),
        ("f4", np.array([None, 1]), ["allow_pickle"]),
    ],
)
def test_an_array_that_does_not_fit_is_refused(tosmith, save_model, wanted, array, words):
    save_model({"x": np.zeros(2, wanted)})
    np.save("x.npy", array)
    tosmith(f"{RUN} --input x.npy -o y.npy").refused("x.npy", *words)
    assert not os.path.exists("y.npy")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("", ["'x' is missing", "float32[2,3]"]),
        ("--input z=x.npy", ["no input 'z'", "'x'"]),
        ("--input x.npy --input x.npy", ["no input is left"]),
        ("--input x=x.npy --input x=x.npy", ["twice"]),
        ("--input absent.npy", ["absent.npy"]),
        ("--input cut.npy", ["cut.npy"]),
        ("--input cut.npz", ["cut.npz"]),
        ("--input cut.png", ["cut.png", "not a picture"]),
        ("--input other.npz", ["'arr_0'"]),
        ("--input x.npy --mean 1", ["--mean", "pictures"]),
        ("--input x.npy -o x.npy", ["would replace"]),
        ("--input x.npy -o y.csv", ["suffix"]),
    ],
)
def test_bad_arguments_are_refused(tosmith, save_model, x, arguments, words):
    save_model({"x": x})
    np.savez("other.npz", x)
    for name in ("cut.npy", "cut.npz", "cut.png"):
        Path(name).write_bytes(Path("x.npy").read_bytes()[:-4])
    before = set(os.listdir())
    tosmith(f"{RUN} {arguments}").refused(*words)
    assert set(os.listdir()) == before


def test_two_outputs_need_an_npz(tosmith, save_model, x):
    save_model({"a": x, "b": x})
    tosmith(f"{RUN} --input a=x.npy --input b=x.npy -o y.npy").refused("'y0', 'y1'", ".npz")


def test_bfloat16_is_written_as_float32(tosmith, save_model):
    values = np.float32([1.5, -2])
    save_model({"x": values}, [helper.make_node("Cast", ["x"], ["y0"], to=TensorProto.BFLOAT16)])
    np.save("x.npy", values)
    assert "written as float32" in tosmith(f"{RUN} --input x.npy -o y.npy").err
    np.testing.assert_array_equal(np.load("y.npy"), values, strict=True)


def test_without_a_file_each_output_is_summarized(tosmith, save_model):
    many, few = np.float32([*range(11), np.nan]), np.float32([np.inf, 0.5])
    save_model({"a": many, "b": few})
    np.savez("in.npz", a=many, b=few)
    lines = tosmith(f"{RUN} --input in.npz").out.splitlines()
    assert " ".join(lines[1].split()) == "y0 float32[12] min 0 mean 5 max 10 (1 NaN or infinite)"
    assert lines[2].split() == ["y1", "float32[2]", "inf", "0.5"]
    assert tosmith(f"{RUN} --input in.npz --json").json["outputs"][1]["values"] == [None, 0.5]


@pytest.fixture
def photo(rng, tmp_path):
    pixels = rng.integers(0, 256, (5, 6, 3), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "photo.PNG")
    return pixels


def test_a_photo_is_scaled_and_laid_out(tosmith, save_model, photo):
    save_model({"x": np.zeros((1, 3, 5, 6), np.float32)})
    done = tosmith(f"{RUN} --input photo.PNG --mean 1,2,3 --std 4 -o y.npy")
    np.testing.assert_array_equal(np.load("y.npy")[0].transpose(1, 2, 0), (photo - np.array([1, 2, 3])) / 4)
    assert "NCHW, (pixel - 1,2,3) / 4" in done.err
    tosmith(f"{RUN} --input photo.PNG --mean 1,2").refused("--mean", "each channel (3)")
    tosmith(f"{RUN} --input photo.PNG --std 0").refused("--std")


@pytest.mark.parametrize(
    ("dtype", "scaling"), [("u1", ""), ("i1", ""), ("i4", ""), ("f4", ""), ("f4", "--std 255")]
)
def test_a_photo_survives_a_model_that_copies_it(tosmith, save_model, photo, dtype, scaling):
    save_model({"x": np.zeros((1, 5, 6, 3), dtype)})
    assert tosmith(f"{RUN} --input photo.PNG {scaling} -o y.png").status == 0
    np.testing.assert_array_equal(Image.open("y.png"), photo)


def test_a_photo_is_quantized_as_the_model_says(tosmith, tmp_path, photo):
    net = Net()
    net.save(tmp_path, net.input("x", (1, 5, 6, 3), np.int8, scale=0.25, zero_point=-3))
    assert (
        tosmith("run net.tflite --engine reference --input photo.PNG --mean 100 --std 4 -o y.npy").status == 0
    )
    np.testing.assert_array_equal(np.load("y.npy")[0], np.minimum(photo.astype(int) - 100, 130) / 4)


@pytest.mark.parametrize(
    ("dtype", "scale", "zero_point", "expected"),
    [
        (np.int8, 1 / 128, 0, lambda pixels: pixels - 128),
        (np.int8, 0.5, -128, lambda pixels: np.minimum(pixels, 127.5)),
        (np.int16, 1 / 64, 0, lambda pixels: pixels),
    ],
)
def test_bare_pixels_are_bytes_unless_the_input_counts_in_pixels(
    tosmith, tmp_path, photo, dtype, scale, zero_point, expected
):
    net = Net()
    net.save(tmp_path, net.input("x", (1, 5, 6, 3), dtype, scale=scale, zero_point=zero_point))
    assert tosmith("run net.tflite --engine reference --input photo.PNG -o y.npy").status == 0
    np.testing.assert_array_equal(np.load("y.npy")[0], expected(photo.astype(int)))


def test_floats_for_a_quantized_model_give_real_scores(tosmith, tmp_path):
    net = Net()
    net.save(tmp_path, net.input("x", (1, 2), np.int8, scale=0.25, zero_point=-3))
    np.save("x.npy", [[1.1, 2.0]])
    (tmp_path / "labels.txt").write_text("a\nb\n")
    report = tosmith("run net.tflite --engine reference --input x.npy --labels labels.txt --json").json
    assert [guess["score"] for guess in report["rankings"][0]["top"]] == [2.0, 1.0]


def test_crop_keeps_the_centre(tosmith, save_model, photo):
    save_model({"x": np.zeros((1, 3, 2, 3), np.uint8)})
    assert tosmith(f"{RUN} --input photo.PNG --channels last --crop 0.45 -o y.npy").status == 0
    np.testing.assert_array_equal(np.load("y.npy")[0], photo[1:4, 2:4])
    tosmith(f"{RUN} --input photo.PNG --crop 0").refused("--crop")


def test_scaled_pixels_never_wrap_in_a_plain_integer_input(tosmith, save_model, photo):
    save_model({"x": np.zeros((1, 5, 6, 3), np.uint8)})
    tosmith(f"{RUN} --input photo.PNG --mean 128").refused("uint8", "cannot hold")


def test_mobilenet_sees_espresso(tosmith, corpus):
    done = tosmith(
        "run --mean 127.5 --std 127.5",
        corpus / "models/mobilenet_v1_025_128_slim_f32.tflite",
        f"--input={corpus / 'images/coffee.png'}",
        f"--labels={corpus / 'labels/imagenet_1001.txt'}",
    )
    assert done.out.splitlines()[1].endswith("espresso")
