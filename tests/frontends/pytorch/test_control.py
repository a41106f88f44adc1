import pytest
from support.torch_cases import as_module, assert_same, expected_of, results_of

import tosmith

pytestmark = pytest.mark.frameworks


def branch(torch, x):
    return torch.cond(x.sum() > 0, lambda y: (y.sin(), y + 1), lambda y: (y.cos(), y * 2), (x,))


def loop(torch, x):
    return torch.while_loop(
        lambda n, y: y.abs().sum() < 99, lambda n, y: (n + 1, y * 2), (torch.tensor(0), x)
    )


def scan(torch, x):
    from torch._higher_order_ops import scan

    return scan(lambda total, row: (total + row, total * row), torch.zeros(3), x)


def rows(torch, x):
    from torch._higher_order_ops import map

    return map(lambda row, scale: row.cumsum(0) * scale, x, x.max())


def contexts(torch, x):
    with torch.no_grad():
        y = x * 2
    with torch.autocast("cpu", enabled=False):
        return y @ x.T


@pytest.mark.parametrize("function", [branch, loop, scan, rows, contexts])
def test_a_program_and_its_file_take_the_same_ways_as_pytorch(torch, tmp_path, function):
    module, x = as_module(lambda x: function(torch, x)), torch.rand(4, 3)
    program = torch.export.export(module, (x,))
    torch.export.save(program, tmp_path / "m.pt2")
    for source in (program, tmp_path / "m.pt2"):
        model = tosmith.load(source)
        for sample in (x, -x):
            assert_same(results_of(model, [sample]), expected_of(program.module(), [sample]))
