"""Converts a PyTorch edge detector to sobel.tosa, and compares the two. Needs the `torch` extra."""

import numpy as np
import torch

import tosmith


class Sobel(torch.nn.Module):
    def __init__(self, channels: int = 4) -> None:
        super().__init__()
        kernel = torch.outer(torch.tensor([1.0, 4, 6, 4, 1]), torch.tensor([-1.0, -2, 0, 2, 1]))
        self.gx = torch.nn.Conv2d(channels, 1, 5, padding=2, bias=False)
        self.gy = torch.nn.Conv2d(channels, 1, 5, padding=2, bias=False)
        self.gx.weight.data[:] = kernel / channels
        self.gy.weight.data[:] = kernel.T / channels

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return torch.sqrt(self.gx(image) ** 2 + self.gy(image) ** 2)


module = Sobel().eval()
image = torch.rand(1, 4, 480, 640, generator=torch.Generator().manual_seed(0))

model = tosmith.load(module, example_inputs=(image,))
model.save("sobel.tosa")

edges = tosmith.compile(model).run({"image": image.numpy()})["output"]
expected = module(image).detach().numpy()
np.testing.assert_allclose(edges, expected, atol=1e-4)
print(f"wrote sobel.tosa; it differs from PyTorch by at most {np.abs(edges - expected).max():.1e}")
