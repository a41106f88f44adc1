"""Models of other formats, written as ONNX and run in ONNX Runtime."""

import numpy as np
import onnx
import pytest
from support.onnx_models import run_onnxruntime
from support.repairing import assert_same, build

import tosmith


def written(source, path, **options):
    tosmith.load(source, **options).save(path)
    return onnx.load(path)


def test_a_vgf_file_gives_the_results_of_the_model_that_it_came_from(tmp_path):
    body = "c = Conv<pads=[1,1,1,1]>(x, w); p = PRelu(c, a); y = Softmax<axis=1>(p)"
    original = build(body, w=(4, 4, 3, 3), a=(4, 1, 1))
    tosmith.load(original).save(tmp_path / "net.vgf")
    assert_same(written(tmp_path / "net.vgf", tmp_path / "net.onnx"), original)


@pytest.mark.frameworks
def test_a_pytorch_module_gives_its_own_results(tmp_path):
    import torch
    from torch import nn

    torch.manual_seed(0)
    layers = [nn.Conv2d(3, 8, 3, 2, 1), nn.Hardswish(), nn.GroupNorm(2, 8), nn.ConvTranspose2d(8, 4, 2, 2)]
    module, x = nn.Sequential(*layers, nn.PReLU(4), nn.Softmax(1)).eval(), torch.randn(1, 3, 8, 8)
    model = written(module, tmp_path / "net.onnx", example_inputs=(x,))
    (got,) = run_onnxruntime(model, {model.graph.input[0].name: x.numpy()}).values()
    np.testing.assert_allclose(got, module(x).detach().numpy(), atol=1e-5, strict=True)
