"""Whole networks convert, pass Arm's validator, and match PyTorch."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from support import arm

import tosmith

pytestmark = pytest.mark.frameworks


@pytest.fixture
def check(torch, tmp_path):
    def check(module, *inputs):
        model = tosmith.load(module.eval(), example_inputs=inputs)
        model.save(tmp_path / "m.tosa")
        arm.validate(tmp_path / "m.tosa")
        results = tosmith.compile(model).run(
            dict(zip(model.inputs, (x.numpy() for x in inputs), strict=True))
        )
        for got, want in zip(results.values(), torch.utils._pytree.tree_leaves(module(*inputs)), strict=True):
            np.testing.assert_allclose(got, want.detach(), atol=1e-5 * want.abs().max().item())

    return check


def test_the_sobel_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = Path(__file__).parents[3] / "examples" / "pytorch_sobel.py"
    runpy.run_path(str(example))  # it compares with PyTorch
    assert "tosa.conv2d" in arm.validate(tmp_path / "sobel.tosa")


def test_resnet18(torch, module_of, check):
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    nn = torch.nn

    def conv(inputs, outputs, size, stride):
        return nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)

    def residual(self, x):
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())) + self.downsample(x)).relu()

    def block(inputs, outputs):
        stride = outputs // inputs
        shortcut = [conv(inputs, outputs, 1, stride), nn.BatchNorm2d(outputs)] if stride > 1 else []
        convs = {"conv1": conv(inputs, outputs, 3, stride), "conv2": conv(outputs, outputs, 3, 1)}
        norms = {"bn1": nn.BatchNorm2d(outputs), "bn2": nn.BatchNorm2d(outputs)}
        return module_of(residual, **convs, **norms, downsample=nn.Sequential(*shortcut))

    def forward(self, x):
        x = nn.functional.max_pool2d(self.bn1(self.conv1(x)).relu(), 3, 2, 1)
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(nn.functional.adaptive_avg_pool2d(x, 1).flatten(1))

    widths = enumerate([(64, 64), (64, 128), (128, 256), (256, 512)], 1)
    layers = {f"layer{k}": nn.Sequential(block(a, b), block(b, b)) for k, (a, b) in widths}
    net = module_of(
        forward, conv1=conv(3, 64, 7, 2), bn1=nn.BatchNorm2d(64), fc=nn.Linear(512, 1000), **layers
    )
    net.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    check(net, torch.randn(1, 3, 224, 224))


def test_transformer_encoder_layer(torch, check):
    check(torch.nn.TransformerEncoderLayer(256, 8, 1024, batch_first=True), torch.randn(2, 50, 256))


def test_bidirectional_lstm(torch, check):
    check(torch.nn.LSTM(4, 5, 2, bidirectional=True), torch.randn(6, 2, 4))


def test_image_layers(torch, check):
    nn = torch.nn
    convs = nn.Conv2d(4, 8, 3, groups=2), nn.ConvTranspose2d(8, 8, 3, 2)
    others = nn.GroupNorm(2, 8), nn.PixelShuffle(2), nn.Upsample(scale_factor=2, mode="bilinear")
    check(nn.Sequential(*convs, *others, nn.AdaptiveAvgPool2d(3)), torch.randn(1, 4, 6, 6))
