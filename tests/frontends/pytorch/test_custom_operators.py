import numpy as np
import pytest
from support.torch_cases import as_module, assert_matches_pytorch, assert_same, expected_of, results_of

import tosmith
from tosmith import custom
from tosmith.errors import ConversionError, FileError
from tosmith.frontends.registry import USER_CONVERTERS

pytestmark = pytest.mark.frameworks


@pytest.fixture(autouse=True)
def forgets_converters(monkeypatch):
    for registry in USER_CONVERTERS.values():
        monkeypatch.setattr(registry, "_converters", {})


@pytest.fixture(scope="module")
def swish():
    import torch

    @torch.library.custom_op("acme::swish", mutates_args=())
    def swish(x: torch.Tensor, beta: float = 1.0) -> torch.Tensor:
        return x * torch.sigmoid(x * beta)

    swish.register_fake(lambda x, beta=1.0: torch.empty_like(x))
    return swish


def test_a_converter_is_called_as_its_operator_is(torch, swish, tmp_path):
    module, x = as_module(lambda x: (swish(x), swish(x, 2.0))), torch.randn(4)
    program = torch.export.export(module, (x,))
    torch.export.save(program, tmp_path / "m.pt2")
    with pytest.raises(ConversionError, match=r"acme\.swish .*no converter"):
        tosmith.load(program)
    with pytest.raises(FileError, match=r"the operator 'torch\.ops\.acme\.swish"):
        tosmith.load(tmp_path / "m.pt2")
    custom.converts("pytorch", "acme.swish")(lambda x: x * custom.tosa.SIGMOID(x))
    with pytest.raises(ConversionError, match=r"(?s)1 of .*its argument 'beta' is not supported"):
        tosmith.load(program)
    custom.converts("pytorch", "acme.swish")(lambda x, *, beta: x * custom.tosa.SIGMOID(x * beta))
    for source in (program, tmp_path / "m.pt2"):
        assert_same(results_of(tosmith.load(source), [x]), expected_of(module, [x]))


def test_a_converter_keeps_its_operator_from_being_decomposed(torch, functional):
    custom.converts("pytorch", "aten.softplus")(lambda x: x + 1)
    model = tosmith.load(as_module(functional.softplus), example_inputs=torch.ones(1))
    assert results_of(model, [torch.ones(1)]) == [2]


def test_a_failing_converter_is_named_by_its_line(torch):
    custom.converts("pytorch", "aten.tanh")(lambda x: x.nothing)
    with pytest.raises(ConversionError, match=r"custom converter failed at line \d+"):
        tosmith.load(torch.nn.Tanh(), example_inputs=torch.ones(1))


def test_onnx_converters_serve_the_operators_that_are_one_of_onnxs(torch, functional):
    custom.converts("onnx", "LeakyRelu")(lambda x, *, alpha: x + alpha)
    custom.converts("onnx", "Gelu")(lambda x, *, approximate: x * len(approximate))
    custom.converts("onnx", "Div")(lambda a, b: a - b)
    custom.converts("onnx", "Conv")(lambda x: x)
    module = as_module(
        lambda x: (functional.leaky_relu(x, 0.5), functional.gelu(x, approximate="tanh"), x / 3)
    )
    model = tosmith.load(module, example_inputs=torch.ones(1))
    assert results_of(model, [torch.ones(1)]) == [1.5, 4, -2]
    assert len(model.notes) == 1 and "ONNX's Conv" in model.notes[0]


def test_a_symbolic_onnx_operator_takes_its_onnx_converter(torch):
    def net(x):
        like = {"dtype": x.dtype, "shape": x.shape}
        y = torch.onnx.ops.symbolic("com.acme::Shift", [x], {"by": [1, 2], "scale": 0.5}, **like, version=1)
        return torch.onnx.ops.symbolic("Softsign", [y], **like)

    custom.converts("onnx", "com.acme.Shift")(lambda x, *, by, scale: x * scale + by)
    model = tosmith.load(as_module(net), example_inputs=torch.ones(2))
    np.testing.assert_allclose(results_of(model, [torch.ones(2) * 4]), [[3 / 4, 4 / 5]])


def test_pytorchs_own_onnx_operators(torch):
    def net(x, turns):
        rotated = torch.onnx.ops.rotary_embedding(x, turns.cos(), turns.sin(), interleaved=True)
        return torch.onnx.ops.attention(rotated, x, x, is_causal=True)[0]

    assert_matches_pytorch(net, torch.randn(1, 2, 3, 4), torch.randn(1, 3, 2))
