import numpy as np

from tosmith import ops
from tosmith.ir import Graph, constant, interpret, placeholder


def test_an_lstm_with_every_option_matches_its_equations(rng):
    def draw(*shape):
        return rng.normal(size=shape).astype(np.float32)

    x, hidden, cell, projection, offset = draw(3, 2, 5), draw(2, 3), draw(2, 4), draw(3, 4), draw(3)
    forget, candidate, output = ([draw(4, 5), draw(4, 3), draw(4), draw(4), draw(4)] for _ in range(3))
    weights = ops.LstmCell(
        None,
        *(ops.Gate(*map(constant, gate)) for gate in (forget, candidate, output)),
        cell_clip=0.8,
        projection=constant(projection),
        projection_bias=constant(offset),
        projection_clip=1.0,
    )
    given = placeholder(constant(x).type)
    got = interpret(Graph.of([given], ops.lstm(given, constant(hidden), constant(cell), weights)), [x])

    def total(row, w, r, bias, peephole, scale):
        z = row @ w.T + hidden @ r.T + peephole * cell
        return (z - z.mean(1, keepdims=True)) / z.std(1, keepdims=True) * scale + bias

    every = []
    for row in x:
        keep = 1 / (1 + np.exp(-total(row, *forget)))
        cell = np.clip(keep * cell + (1 - keep) * np.tanh(total(row, *candidate)), -0.8, 0.8)
        hidden = np.clip(np.tanh(cell) / (1 + np.exp(-total(row, *output))) @ projection.T + offset, -1, 1)
        every.append(hidden)
    for ours, want in zip(got, [every, hidden, cell], strict=True):
        np.testing.assert_allclose(ours, want, 1e-4, 1e-5)
