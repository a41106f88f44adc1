import numpy as np
import pytest
from support.onnx_graphs import parse
from support.onnx_models import Const, assert_matches_onnxruntime, run_tosmith, single

import tosmith
from tosmith.frontends.onnx import operators_with_bodies

X = np.array([[1, -2, 3]], np.float32)


def local(body, *functions):
    """A function is its header's extra fields, its opset, and its text."""
    texts = [
        f'<domain: "my", {extra} opset_import: ["" : {opset}, "my" : 1]>\n{text}'
        for extra, opset, text in functions
    ]
    return parse(f"g (float[1, 3] x) => (float[] y) {{ {body} }}\n" + "\n".join(texts), domains=["my"])


def test_a_standard_operator_converts_through_its_body(rng):
    x = rng.normal(size=(5, 4, 3)).astype(np.float32)
    assert_matches_onnxruntime(*single("CenterCropPad", x, Const([2, 7]), axes=[0, -1], opset=18))
    theta = rng.normal(size=(2, 2, 3)).astype(np.float32)
    assert_matches_onnxruntime(*single("AffineGrid", theta, Const([2, 1, 3, 4]), opset=20))


def test_the_list_of_bodies_leaves_out_converters_and_refusals():
    listed = set(operators_with_bodies())
    assert {"CenterCropPad", "ai.onnx.preview.FlexAttention"} <= listed
    assert not listed & {"Softmax", "Bernoulli"}


def test_attributes_pass_through_nested_functions_and_have_defaults():
    model = local(
        "a = my.Outer<slope = 0.5>(x)  b = my.Outer(a)  y = my.Inner(b)",
        ("", 18, "Outer <slope: float = 0.25> (x) => (y) { y = my.Inner<a: float = @slope>(x) }"),
        ("", 18, "Inner <a> (x) => (y) { y = LeakyRelu<alpha: float = @a>(x) }"),
    )
    np.testing.assert_allclose(run_tosmith(model, {"x": X})["y"], [[1, -2 * 0.5 * 0.25 * 0.01, 3]], 1e-6)


def test_optional_operands_and_overloads():
    model = local(
        'top = Constant<value_float = 2.0>()  a = my.F(x, "", top)  "", y = my.F:other(a)',
        ("", 18, "F (x, low, high) => (y) { y = Clip(x, low, high) }"),
        ('overload: "other",', 18, "F (x) => (y, z) { y = NonZero(x)  z = Neg(x) }"),
    )
    np.testing.assert_array_equal(run_tosmith(model, {"x": X})["y"], [[-1, 2, -2]])


def test_a_function_has_its_own_opset():
    model = local("y = my.F(x)", ("", 11, "F (x) => (y) { y = Squeeze<axes = [0]>(x) }"))
    assert run_tosmith(model, {"x": X})["y"].shape == (3,)


DOUBLING = [f"F{k} (x) => (y) {{ t = my.F{k + 1}(x)  y = my.F{k + 1}(t) }}" for k in range(25)]


@pytest.mark.parametrize(
    ("call", "functions", "reason"),
    [
        ("my.F(x)", ["F (x) => (y) { y = my.G(x) }", "G (x) => (y) { y = my.F(x) }"], "'my.F' calls itself"),
        ("my.F<k = 1>(x)", ["F (x) => (y) { y = Neg(x) }"], "no attribute 'k'"),
        ("my.F(x, x)", ["F (x) => (y) { y = Neg(x) }"], "takes at most 1"),
        ("my.F(x)", ["F (x) => (y) { y = NonZero(x) }"], "inside it, NonZero 'y'"),
        ("my.F0(x)", DOUBLING, "layers or more, and the limit is 250,000"),
        ("CenterCropPad<k = 1>(x, x)", [], "attribute 'k' is not supported"),
        ("CenterCropPad(x)", [], r"lacks input 1 \(shape\)"),
    ],
)
def test_a_call_that_cannot_expand_is_refused(call, functions, reason):
    with pytest.raises(tosmith.TosmithError, match=reason):
        tosmith.load(local(f"y = {call}", *(("", 18, text) for text in functions)))
