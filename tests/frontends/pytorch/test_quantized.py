"""Models that were quantized in PyTorch."""

import numpy as np
import pytest
from support import arm, vela
from support.torch_cases import as_module, assert_matches_pytorch, assert_same, expected_of, results_of

import tosmith
from tosmith.errors import ConversionError, InputError
from tosmith.verify import Verifier

pytestmark = pytest.mark.frameworks


@pytest.fixture
def decomposed(torch):
    import torch.ao.quantization.fx._decomposed

    return torch.ops.quantized_decomposed


@pytest.fixture
def picture(torch):
    return torch.randn(2, 3, 8, 8)


@pytest.fixture
def net(torch, module_of):
    nn = torch.nn

    def forward(self, x):
        x = self.stem(x)
        x = nn.functional.max_pool2d((self.depthwise(x) + x).relu(), 2)
        return self.fc(nn.functional.adaptive_avg_pool2d(x, 1).flatten(1))

    stem = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU())
    return module_of(
        forward, stem=stem, depthwise=nn.Conv2d(8, 8, 3, padding=1, groups=8), fc=nn.Linear(8, 4)
    )


def with_pt2e(torch, net, picture, in_training=False, activations=(-128, 127), weights=(-127, 127)):
    from torchao.quantization import pt2e
    from torchao.quantization.pt2e import quantize_pt2e
    from torchao.quantization.pt2e.quantizer import QuantizationAnnotation, QuantizationSpec, Quantizer

    fake = pt2e.FusedMovingAvgObsFakeQuantize
    by_channel = fake.with_args(observer=pt2e.MovingAveragePerChannelMinMaxObserver)
    observers = (fake, by_channel) if in_training else (pt2e.MinMaxObserver, pt2e.PerChannelMinMaxObserver)
    dtype = torch.int8 if activations[0] < 0 else torch.uint8
    activation = QuantizationSpec(dtype, observers[0], *activations, torch.per_tensor_affine)
    weight = QuantizationSpec(torch.int8, observers[1], *weights, torch.per_channel_symmetric, 0)
    aten = torch.ops.aten

    class EveryLayer(Quantizer):
        def annotate(self, model):
            for node in model.graph.nodes:
                specs = {
                    aten.conv2d.default: [activation, weight],
                    aten.linear.default: [activation, weight],
                    aten.add.Tensor: [activation, activation],
                    aten.max_pool2d.default: [activation],
                    aten.adaptive_avg_pool2d.default: [activation],
                }.get(node.target)
                if specs:
                    result = activation if node.target is aten.linear.default else None
                    operands = dict(zip(node.args, specs, strict=False))
                    node.meta["quantization_annotation"] = QuantizationAnnotation(
                        operands, result, _annotated=True
                    )
            return model

        def validate(self, model):
            pass

    prepare = quantize_pt2e.prepare_qat_pt2e if in_training else quantize_pt2e.prepare_pt2e
    prepared = prepare(torch.export.export(net, (picture,)).module(), EveryLayer())
    prepared(picture)
    return quantize_pt2e.convert_pt2e(prepared)


def assert_integer_and_close(source, module, x, folder, **options):
    model = tosmith.load(source, io_type="integer", **options)
    assert model.requirements == ("PRO-INT",) and not model.notes
    (output,) = model.outputs.values()
    assert output.dtype.itemsize == 1
    assert_same(results_of(model, [x]), expected_of(module, [x]), atol=1.01 * output.quantization.scale[0])
    model.save(folder / "net.tosa")
    arm.validate(folder / "net.tosa")
    assert vela.refusal(folder / "net.tosa", "ethos-u55") is None


@pytest.mark.parametrize(
    "options",
    [{}, {"in_training": True}, {"activations": (0, 127)}, {"activations": (-8, 7), "weights": (-8, 7)}],
    ids=str,
)
def test_pt2e_becomes_integer_in_memory_and_from_a_file(torch, net, picture, tmp_path, options):
    picture = picture[:1]
    module = with_pt2e(torch, net, picture, **options)
    torch.export.save(torch.export.export(module, (picture,)), tmp_path / "net.pt2")
    assert_integer_and_close(module, module, picture, tmp_path, example_inputs=picture)
    assert_integer_and_close(tmp_path / "net.pt2", module, picture, tmp_path)


@pytest.fixture
def trained(torch, picture):
    """Makes a module as torch.ao's prepare_qat leaves it."""
    import torch.ao.quantization as eager

    def make(version):
        nn = torch.nn
        layers = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Linear(144, 4)
        module = nn.Sequential(eager.QuantStub(), *layers, eager.DeQuantStub())
        module.qconfig = eager.get_default_qat_qconfig("fbgemm", version)
        module = eager.prepare_qat(eager.fuse_modules_qat(module, [["1", "2", "3"]]))
        module(picture)
        return module.eval()

    return make


@pytest.mark.parametrize("version", [0, 1], ids=["plain", "fused"])
def test_a_fake_quantized_module_becomes_integer_with_the_scales_that_it_has(
    torch, trained, picture, tmp_path, version
):
    module, x = trained(version), picture[:1]
    model = tosmith.load(module, example_inputs=x * 9)
    assert (
        "observers are switched on" in model.notes[0] and module[0].activation_post_process.observer_enabled
    )
    module.apply(torch.ao.quantization.disable_observer)
    np.testing.assert_allclose(results_of(model, [x]), expected_of(module, [x]), atol=0.02)
    assert_integer_and_close(module, module, x, tmp_path, example_inputs=x)


def test_a_program_that_still_observes_is_refused(torch, trained, picture, tmp_path):
    module, x = trained(1), picture[:1]
    with pytest.raises(ConversionError, match="disable_observer"):
        tosmith.load(torch.export.export(module, (x,)))
    module.apply(torch.ao.quantization.disable_observer)
    torch.export.save(torch.export.export(module, (x,)), tmp_path / "net.pt2")
    assert_integer_and_close(tmp_path / "net.pt2", module, x, tmp_path)


def test_packed_weights_are_refused_with_the_way_out(torch, trained, picture):
    with pytest.raises(ConversionError, match="before convert"):
        tosmith.load(torch.ao.quantization.convert(trained(1)), example_inputs=picture)


def test_ranges_and_ties_are_pytorchs_to_the_bit(torch, decomposed):
    ranges = [(-127, 127, torch.int8), (-8, 7, torch.int8), (0, 127, torch.uint8), (-999, 999, torch.int16)]
    scales, zeros = torch.tensor([0.3, 0.07]), torch.tensor([0, 3], dtype=torch.int32)

    def net(x):
        return [
            (
                decomposed.quantize_per_tensor(x, 0.07, 3, low, high, dtype),
                decomposed.quantize_per_channel(x, scales, zeros, 0, low, high, dtype),
                torch.fake_quantize_per_tensor_affine(x, 0.07, 3, low, high),
                torch.fake_quantize_per_channel_affine(x, scales, zeros, 0, low, high),
            )
            for low, high, dtype in ranges
        ]

    assert_matches_pytorch(net, (torch.arange(-1200, 1200) + 0.5).view(2, -1) * 0.07, rtol=0, atol=0)


def test_scales_that_are_chosen_at_run_time_and_weights_in_groups(torch, decomposed):
    whole = (-128, 127, torch.int8)
    weight, scales, zeros = torch.randn(3, 8), torch.rand(3, 2) + 0.1, torch.ones(3, 2)

    def net(x):
        chosen = decomposed.choose_qparams.tensor(x, -128, 127, 1e-7, torch.int8)
        by_token = decomposed.choose_qparams_per_token_asymmetric(x, torch.int8)
        stored = decomposed.quantize_per_channel_group(weight, scales, zeros, -8, 7, torch.int8, 4)
        real = decomposed.dequantize_per_channel_group(
            stored, scales, zeros, -8, 7, torch.int8, 4, torch.float32
        )
        steps = decomposed.quantize_per_tensor.tensor(x, *chosen, *whole)
        tokens = decomposed.quantize_per_token(x, *by_token, *whole)
        return (
            decomposed.dequantize_per_tensor.tensor(steps, *chosen, *whole) @ real.T,
            decomposed.dequantize_per_token(tokens, *by_token, *whole, torch.float32),
        )

    assert_matches_pytorch(net, torch.randn(2, 8))


def test_torchaos_affine_operators(torch):
    from torchao.quantization import dequantize_affine, quantize_affine

    scale, zero = torch.rand(3, 2) * 0.1 + 0.1, torch.ones(3, 2, dtype=torch.int32)

    def net(x):
        steps = quantize_affine(x, (1, 4), scale, zero, torch.int8, -8, 7)
        return steps, dequantize_affine(steps, (1, 4), scale, zero, torch.int8, -8, 7)

    assert_matches_pytorch(net, torch.randn(3, 8))


def test_a_programs_own_integer_edges_keep_their_scales(torch, decomposed):
    def net(q):
        x = decomposed.dequantize_per_tensor(q, 0.5, 1, -127, 127, torch.int8)
        return decomposed.quantize_per_tensor(x.relu(), 0.25, -8, -8, 7, torch.int8)

    model = tosmith.load(as_module(net), example_inputs=torch.zeros(4, dtype=torch.int8))
    edges = [spec.quantization for spec in (*model.inputs.values(), *model.outputs.values())]
    assert [(edge.scale, edge.zero_point) for edge in edges] == [((0.5,), (1,)), ((0.25,), (-8,))]


def test_an_edge_without_one_scale_stays_float(torch):
    def net(a, b):
        return torch.fake_quantize_per_tensor_affine(a.flatten(), 0.5, 0, -127, 127), b + 1

    inputs = torch.randn(2, 2), torch.randn(2)
    model = tosmith.load(as_module(net), example_inputs=inputs, io_type="integer")
    assert [spec.dtype for spec in (*model.inputs.values(), *model.outputs.values())] == ["i1", "f4"] * 2
    assert len(model.notes) == 2 and "'inputs_1'" in model.notes[0]
    assert_same(results_of(model, inputs), expected_of(net, inputs))
    with pytest.raises(InputError, match="tosmith quantize"):
        tosmith.load(torch.nn.ReLU(), example_inputs=inputs[0], io_type="integer")


def test_the_command_line_makes_integer_edges_and_verifies_them(torch, net, picture, tmp_path, monkeypatch):
    from tosmith.cli import main

    monkeypatch.chdir(tmp_path)
    torch.export.save(torch.export.export(with_pt2e(torch, net, picture), (picture,)), "net.pt2")
    with pytest.raises(SystemExit):
        main(["convert", "net.pt2", "--io-type", "integer", "--io-layout", "nhwc", "-o", "net.tosa"])
    assert str(tosmith.load("net.tosa").inputs["x"]) == "int8[2,8,8,3]"
    assert Verifier("net.pt2", "net.tosa", io_layout="nhwc").check(engine="reference").passed
    for io_type in ("source", "integer"):
        assert Verifier("net.pt2", io_type=io_type).check(engine="reference").passed
