"""torchvision's operators. Its wheels do not import beside the CPU build of PyTorch that CI installs.

Run `pytest -m frameworks tests/frontends/pytorch/with_torchvision.py` where torchvision works.
"""

import pytest
from support.torch_cases import assert_matches_pytorch
from torchvision import ops as vision

pytestmark = pytest.mark.frameworks


def test_torchvisions_operators(torch):
    boxes, weight = torch.tensor([[0, 1.2, 0.5, 5, 4.4], [1, 0, 2, 9, 3]]), torch.randn(2, 4, 2, 2)

    def net(x, boxes, offsets):
        aligned = [vision.roi_align(x, boxes, (2, 3), 0.9, *options) for options in ((-1, False), (2, True))]
        moved = [vision.deform_conv2d(x, offsets, weight, mask=mask) for mask in (None, offsets[:, :4])]
        return aligned, moved, vision.roi_pool(x, boxes, 2)

    assert_matches_pytorch(net, torch.randn(2, 4, 6, 7), boxes, torch.randn(2, 8, 5, 6))
