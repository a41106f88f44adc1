import pytest


@pytest.fixture
def torch():
    import torch

    torch.manual_seed(0)
    return torch


@pytest.fixture
def module_of(torch):
    """Makes a module from its forward function, and its submodules and buffers by name."""

    def make(forward, **parts):
        module = type("Net", (torch.nn.Module,), {"forward": forward})()
        for name, part in parts.items():
            (module.register_buffer if isinstance(part, torch.Tensor) else module.add_module)(name, part)
        return module.eval()

    return make


@pytest.fixture
def functional(torch):
    return torch.nn.functional
