"""Sparse constants are what LiteRT's DENSIFY makes of them, and damaged ones are refused."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from support.tflite_models import Net, assert_matches_litert

import tosmith
from tosmith.errors import FileError


def _vector(numbers, kind):
    vector = getattr(schema, f"{kind}VectorT")()
    vector.values = list(map(int, numbers))
    return getattr(schema.SparseIndexVector, f"{kind}Vector"), vector


def sparse(net, dense, compressed, blocks=None, order=None, kind="Int32"):
    """`compressed` are levels, and `blocks` maps axes to block sizes."""
    blocks = blocks or {}
    split = [
        part for k, dim in enumerate(dense.shape) for part in (dim // blocks.get(k, 1), blocks.get(k, 1))
    ]
    axes = [*range(0, len(split), 2), *(2 * k + 1 for k in blocks)]
    order = order or list(range(len(axes)))
    rest = [axis for axis in range(len(split)) if axis not in axes]
    rows = dense.reshape(split).transpose([*(axes[k] for k in order), *rest])[None]
    sparsity = schema.SparsityParametersT(order, list(blocks), [])
    for depth in range(len(axes)):
        level = schema.DimensionMetadataT(denseSize=rows.shape[1])
        kept = np.ones(rows.shape[:2], bool)
        if depth in compressed:
            kept = rows.reshape(*kept.shape, -1).any(2)
            level.format = schema.DimensionType.SPARSE_CSR
            level.arraySegmentsType, level.arraySegments = _vector([0, *kept.sum(1).cumsum()], kind)
            level.arrayIndicesType, level.arrayIndices = _vector(kept.nonzero()[1], kind)
        rows = rows[kept]
        sparsity.dimMetadata.append(level)
    tensor = net.constant(rows.ravel(), "w", sparsity=sparsity)
    net.graph.tensors[tensor.index].shape = list(dense.shape)
    return tensor


@pytest.fixture
def dense(rng):
    return (rng.standard_normal((6, 8)) * (rng.random((6, 8)) < 0.2)).astype(np.float32)


@pytest.mark.parametrize(
    "layout",
    [
        {"compressed": [1]},
        {"compressed": [0, 1], "kind": "Uint16"},
        {"compressed": [1], "order": [1, 0], "kind": "Uint8"},
        {"compressed": [1], "blocks": {1: 4}},
        {"compressed": [1], "blocks": {0: 3, 1: 2}},
        {"compressed": []},
    ],
)
def test_densify(tmp_path, dense, layout):
    net = Net()
    y = net.op("ADD", net.input("x", dense.shape), net.op("DENSIFY", sparse(net, dense, **layout)))
    assert_matches_litert(net.save(tmp_path, y), {"x": np.ones_like(dense)})


def test_layers_read_sparse_weights_directly(tmp_path, dense):
    for op, shape, options in (
        ("FULLY_CONNECTED", (6, 8), {}),
        ("CONV_2D", (6, 1, 1, 8), {"stride_h": 1, "stride_w": 1}),
    ):
        net, x = Net(), dense.reshape(shape)
        y = net.op(op, net.input("x", shape), sparse(net, x, [len(shape) - 1]), **options)
        (got,) = tosmith.compile(tosmith.load(net.save(tmp_path, y)), "reference").run({"x": x}).values()
        np.testing.assert_allclose(got.reshape(6, 6), dense @ dense.T, atol=1e-6)


DAMAGE = {
    "order": lambda w: setattr(w.sparsity, "traversalOrder", [0, 0, 2]),
    "block axis": lambda w: setattr(w.sparsity, "blockMap", [5]),
    "block size": lambda w: setattr(w.sparsity.dimMetadata[2], "denseSize", 0),
    "dense size": lambda w: setattr(w.sparsity.dimMetadata[0], "denseSize", 2**31 - 1),
    "levels": lambda w: w.sparsity.dimMetadata.pop(),
    "format": lambda w: setattr(w.sparsity.dimMetadata[1], "format", 9),
    "no indices": lambda w: setattr(w.sparsity.dimMetadata[1], "arrayIndices", None),
    "index": lambda w: w.sparsity.dimMetadata[1].arrayIndices.values.__setitem__(0, -1),
    "segment": lambda w: w.sparsity.dimMetadata[1].arraySegments.values.__setitem__(1, 2**31 - 1),
    "values": lambda w: setattr(w, "buffer", 0),
    "large": lambda w: setattr(w, "shape", [6, 2**26]),
    "huge": lambda w: setattr(w, "shape", [6, 2**31 - 4]),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_is_a_file_error(tmp_path, dense, damage):
    net = Net()
    weight = sparse(net, dense, [1], {1: 4})
    DAMAGE[damage](net.graph.tensors[weight.index])
    with pytest.raises(FileError, match="damaged"):
        tosmith.load(net.save(tmp_path, net.op("DENSIFY", weight)))
