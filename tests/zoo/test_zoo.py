import numpy as np
import onnx
import onnxruntime
import pytest

import tosmith
from tosmith import summary, zoo
from tosmith.zoo.mobilenet_layers import convolutions

# Millions of multiply-adds, from Slim's table. Its 34 for 0.25/192 is a misprint, and its 0.75 rows are
# those of a first layer of 16 channels, not 24. The paper (Howard et al., table 6) stands in for them.
PUBLISHED = {
    (1.0, 224): 569, (1.0, 192): 418, (1.0, 160): 291, (1.0, 128): 186, (0.75, 224): 325,
    (0.5, 224): 150, (0.5, 192): 110, (0.5, 160): 77, (0.5, 128): 49,
    (0.25, 224): 41, (0.25, 160): 21, (0.25, 128): 14,
}  # fmt: skip


def run(proto, **inputs):
    return onnxruntime.InferenceSession(proto.SerializeToString()).run(None, inputs)


def metadata(proto):
    return {entry.key: entry.value for entry in proto.metadata_props}


def pictures(rng, side, count=1):
    return rng.uniform(-1, 1, (count, side, side, 3)).astype("f")


def test_sobel_is_white_at_a_step_and_black_elsewhere():
    picture = np.zeros((1, 1, 5, 12), "f")
    picture[..., 6:] = 128
    expected = np.broadcast_to([0, 0, 0, 0, 256 / 3, 255, 255, 256 / 3, 0, 0, 0, 0], picture.shape)
    np.testing.assert_allclose(run(zoo.sobel(5, 12), picture=picture)[0], expected, atol=1e-3)
    edges = tosmith.jit(zoo.sobel(), "reference").run({"picture": picture.swapaxes(2, 3)})["edges"]
    np.testing.assert_allclose(edges, expected.swapaxes(2, 3), atol=1e-3)


@pytest.mark.parametrize(("width", "resolution"), PUBLISHED)
def test_multiply_adds_are_the_published_ones(width, resolution):
    counted = summary.describe(tosmith.load(zoo.mobilenet_v1(width, resolution))).multiply_adds
    assert counted / 1e6 == pytest.approx(PUBLISHED[width, resolution], abs=0.51)


@pytest.mark.parametrize(("width", "resolution", "seed"), [(0.1, 33, 0), (0.25, 128, 1), (0.6, 75, 2)])
def test_seeded_activations_neither_die_nor_explode(rng, width, resolution, seed):
    proto = zoo.mobilenet_v1(width, resolution, seed=seed, batch=2)
    clipped = [node.output[0] for node in proto.graph.node if node.op_type == "Clip"]
    proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in clipped)
    probabilities, *activations = run(proto, image=pictures(rng, resolution, 2))
    assert len(activations) == 27
    for x in activations:
        assert x.std() > 0.1 and (x > 0).mean() > 0.2 and (x == 6).mean() < 0.05
    assert np.abs(np.log(probabilities[0] / probabilities[1])).max() > 0.1


def test_a_seed_gives_one_model_and_is_recorded():
    first, again, other = (zoo.mobilenet_v1(0.1, 32, seed=seed) for seed in (3, 3, 4))
    assert first == again and first.graph != other.graph
    assert (metadata(first)["tosmith.weights"], metadata(first)["tosmith.seed"]) == ("seeded", "3")


def test_layout_batch_and_opset_change_no_result(rng):
    image = pictures(rng, 37, 2)
    [expected] = run(zoo.mobilenet_v1(0.1, 37, batch=2, classes=7), image=image)
    proto = zoo.mobilenet_v1(0.1, 37, batch="N", classes=7, layout="nchw", opset=11)
    assert [entry.version for entry in proto.opset_import] == [11]
    actual = tosmith.jit(proto, "reference").run({"image": image.transpose(0, 3, 1, 2)})["probabilities"]
    np.testing.assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize("suffix", [".onnx", ".pb", "_slim_f32.tflite"])
def test_a_model_s_weights_give_its_recorded_outputs(corpus, suffix):
    name = f"mobilenet_v1_025_128{suffix}"
    proto = zoo.mobilenet_v1(0.25, 128, corpus / "models" / name)
    recorded = np.load(corpus / "expected" / f"{name}.npz")
    np.testing.assert_allclose(run(proto, image=recorded["in0"])[0], recorded["out0"], rtol=2e-3, atol=1e-7)
    assert metadata(proto)["tosmith.weights"] == "trained"


def test_integer_weights_are_refused(corpus):
    with pytest.raises(tosmith.InputError, match="int8; give the float model"):
        zoo.mobilenet_v1(0.25, 128, corpus / "models" / "mobilenet_v1_025_128_uint8.tflite")


def test_a_model_that_only_looks_alike_is_refused():
    proto = zoo.mobilenet_v1(0.1, 32)
    clip = [node for node in proto.graph.node if node.op_type == "Clip"][-1]
    clip.op_type = "Relu"
    del clip.input[1:]
    with pytest.raises(tosmith.InputError, match="only a ReLU6 follows Conv2d_13_pointwise"):
        zoo.mobilenet_v1(0.1, 32, proto)
    with pytest.raises(tosmith.InputError, match="28 convolutions, and this model has 1"):
        zoo.mobilenet_v1(0.1, 32, zoo.sobel(8, 8))


@pytest.fixture
def variables(rng):
    """Width 0.125 with 5 classes, by Slim's names and in TensorFlow's layouts."""
    found = {}
    for layer in convolutions(0.125, 5):
        name, outputs = layer.name, layer.outputs
        if layer.is_depthwise:
            found[f"{name}/depthwise_weights"] = rng.normal(0, 0.5, (3, 3, outputs, 1))
        else:
            shape = (layer.window, layer.window, layer.inputs, outputs)
            found[f"{name}/weights"] = rng.normal(0, 1.4 / np.sqrt(layer.inputs), shape)
        if name.startswith("Logits"):
            found[f"{name}/biases"] = rng.normal(0, 1, outputs)
            continue
        for statistic, low in {"gamma": 0.9, "beta": 0, "moving_mean": -0.1, "moving_variance": 0.8}.items():
            found[f"{name}/BatchNorm/{statistic}"] = rng.uniform(low, low + 0.3, outputs)
    return {name: array.astype("f") for name, array in found.items()}


@pytest.fixture
def npy_folder(variables, tmp_path):
    for name, array in variables.items():
        np.save(tmp_path / name.replace("/", "_"), array.transpose(3, 2, 0, 1) if array.ndim == 4 else array)
    return tmp_path


def in_numpy(variables, x):
    """For even sizes, with batch norm unfolded."""
    for layer in convolutions(0.125, 5)[:-1]:
        name = layer.name
        if layer.window == 3:
            x = np.pad(x, [(0, 0), *[(2 - layer.stride, 1)] * 2, (0, 0)])
        x = np.lib.stride_tricks.sliding_window_view(x, [layer.window] * 2, (1, 2))
        x = x[:, :: layer.stride, :: layer.stride].astype(float)
        if layer.is_depthwise:
            x = np.einsum("nhwcyx,yxcm->nhwc", x, variables[f"{name}/depthwise_weights"])
        else:
            x = np.einsum("nhwcyx,yxco->nhwo", x, variables[f"{name}/weights"])
        gamma, beta, mean, variance = (
            variables[f"{name}/BatchNorm/{key}"]
            for key in ("gamma", "beta", "moving_mean", "moving_variance")
        )
        x = np.clip((x - mean) / np.sqrt(variance + 0.001) * gamma + beta, 0, 6)
    logits = x.mean((1, 2)) @ variables["Logits/Conv2d_1c_1x1/weights"][0, 0]
    scores = np.exp(logits + variables["Logits/Conv2d_1c_1x1/biases"])
    return scores / scores.sum()


def test_a_folder_of_npy_files_gives_what_its_variables_say(rng, variables, npy_folder):
    image = pictures(rng, 64)
    [actual] = run(zoo.mobilenet_v1(0.125, 64, str(npy_folder)), image=image)
    np.testing.assert_allclose(actual, in_numpy(variables, image), rtol=2e-4)


@pytest.mark.frameworks
def test_a_checkpoint_gives_what_its_variables_say(rng, variables, tmp_path):
    import tensorflow as tf

    prefix = str(tmp_path / "mobilenet_v1_0.125_64.ckpt")
    names, tensors = [f"MobilenetV1/{name}" for name in variables], list(map(tf.constant, variables.values()))
    tf.raw_ops.SaveV2(prefix=prefix, tensor_names=names, shape_and_slices=[""] * len(names), tensors=tensors)
    image = pictures(rng, 64)
    for path in (prefix, f"{prefix}.index", tmp_path):
        [actual] = run(zoo.mobilenet_v1(0.125, 64, path), image=image)
        np.testing.assert_allclose(actual, in_numpy(variables, image), rtol=2e-4)


def test_weights_that_do_not_fit_are_refused(npy_folder):
    with pytest.raises(tosmith.InputError, match=r"at width 0\.5, Conv2d_0 .* are of width 0\.125"):
        zoo.mobilenet_v1(0.5, 64, npy_folder)
    with pytest.raises(tosmith.InputError, match="classes is 9, and these weights have 5"):
        zoo.mobilenet_v1(0.125, 64, npy_folder, classes=9)
    np.save(npy_folder / "Conv2d_0_BatchNorm_moving_variance.npy", -np.ones(8, "f"))
    with pytest.raises(tosmith.InputError, match=r"Conv2d_0 .* negative variance"):
        zoo.mobilenet_v1(0.125, 64, npy_folder)
    (npy_folder / "Conv2d_3_pointwise_weights.npy").unlink()
    with pytest.raises(tosmith.FileError, match=r"Conv2d_3_pointwise_weights\.npy"):
        zoo.mobilenet_v1(0.125, 64, npy_folder)
    with pytest.raises(tosmith.FileError, match="no file, folder or checkpoint"):
        zoo.mobilenet_v1(0.125, 64, npy_folder / "absent.ckpt")


@pytest.mark.parametrize(
    "options",
    [{"width": 0}, {"width": 100}, {"resolution": 1.5}, {"seed": -1}, {"layout": "chw"}, {"classes": 0}],
)
def test_wrong_arguments_are_named(options):
    with pytest.raises(tosmith.InputError, match=next(iter(options))):
        zoo.mobilenet_v1(**options)
