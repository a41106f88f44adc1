"""Compares a function of tensors with its conversion. Eager PyTorch gives the right answer."""

import tempfile
from pathlib import Path

import numpy as np

import tosmith


def as_module(function):
    import torch

    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.function = function

        def forward(self, *inputs):
            return self.function(*inputs)

    return Net().eval()


def expected_of(module, inputs):
    import torch

    from tosmith.frontends.pytorch.arrays import to_array

    with torch.no_grad():
        return [to_array(y) for y in torch.utils._pytree.tree_leaves(module(*(x.clone() for x in inputs)))]


def results_of(model, inputs, engine="reference"):
    from tosmith.frontends.pytorch.arrays import to_array

    feed = dict(zip(model.inputs, map(to_array, inputs), strict=True))
    return list(tosmith.compile(model, engine).run(feed).values())


def through_file(model):
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder) / "net.tosa")
        return tosmith.load(Path(folder) / "net.tosa")


def assert_same(results, expected, rtol=1e-5, atol=1e-5):
    for k, (got, want) in enumerate(zip(results, expected, strict=True)):
        assert (got.dtype, got.shape) == (want.dtype, want.shape), f"output {k}"
        if want.dtype.kind in "biu":
            np.testing.assert_array_equal(got, want, f"output {k}")
        else:
            np.testing.assert_allclose(got.astype("f8"), want.astype("f8"), rtol, atol, err_msg=f"output {k}")


def assert_matches_pytorch(function, *inputs, **limits):
    """As a .tosa file, so that only TOSA's own operators and types take part."""
    module = as_module(function)
    model = through_file(tosmith.load(module, example_inputs=inputs))
    assert_same(results_of(model, inputs), expected_of(module, inputs), **limits)
