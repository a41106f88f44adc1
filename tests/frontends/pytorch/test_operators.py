"""Each family of operators against eager PyTorch. The cases of one test share an export, which is slow."""

import math

import pytest
from support.torch_cases import assert_matches_pytorch

pytestmark = pytest.mark.frameworks


def test_types_are_promoted_as_in_pytorch(torch):
    def net(byte, small, whole, flag, half, real):
        wrapped = [byte + 200, byte * byte, -byte, byte - 300, small.abs(), small * 100, byte + small, ~byte]
        mixed = [
            whole / 2,
            whole * 0.5,
            whole // -3,
            whole % -3,
            whole**2,
            whole > 2.5,
            whole.sqrt(),
            whole >> 1,
        ]
        truths = [flag + flag, flag * 2, flag.sum(), flag.max(), flag ^ (real > 0), flag == 1, byte > small]
        narrow = [half * 1e-3, half * 70000.0, half + real, half + real[0], half == 0.1, half.sum(), half / 3]
        casts = [
            real.to(dtype) for dtype in (torch.bool, torch.uint8, torch.int8, torch.int64, torch.bfloat16)
        ]
        bounds = [whole.clamp(0.5, 3), whole.clamp(min=whole.flip(0)), byte.clamp(max=7), small.sign()]
        return wrapped, mixed, truths, narrow, casts, bounds, torch.cat([byte, real]), flag.cumsum(0)

    assert_matches_pytorch(
        net,
        torch.tensor([0, 100, 255], dtype=torch.uint8),
        torch.tensor([-128, 3, 127], dtype=torch.int8),
        torch.tensor([7, 0, 2]),
        torch.tensor([True, False, True]),
        torch.tensor([0.1, 0.5, -0.25], dtype=torch.float16),
        torch.tensor([-2.7, 0.0, 300.5]),
    )


def test_moving_elements(torch, functional):
    def net(x):
        written = x.clone()
        written[:, 1::2] = x[:, :2] * 2
        written[0].T[1] += 1
        written.diagonal(1, 1, 2).zero_()
        pads = [functional.pad(x, (2, -1, 1, 1), mode) for mode in ("reflect", "replicate", "constant")]
        views = [
            x.unfold(2, 3, 2),
            x.as_strided((2, 2), (3, 1), 4),
            x.mT.as_strided((3,), (2,)),
            x.view(torch.int32),
        ]
        moves = [
            x.roll((1, -7), (0, 2)),
            x.roll(3),
            x.flip(0, 2),
            x.repeat(2, 1, 1, 2),
            x.triu(1),
            x[:, -9:9:3],
        ]
        return written, pads, views, moves, functional.pad(x, (1, 2), "circular"), x.chunk(3, 2), x.unbind()

    assert_matches_pytorch(net, torch.randn(2, 4, 5))


def test_indexing(torch):
    def net(x, i):
        fixed = torch.tensor([True, False, True, True])
        picks = [x[i], x[:, i], x[i, :, i], x[:, i, i], x[:, i[:, None], i], x[:, fixed], x[i[:, None], :, i]]
        return (
            picks,
            x[:, fixed, i],
            x.index_select(1, i.abs()),
            x.take(i),
            x.gather(2, i.abs().expand(2, 2, 3)),
        )

    assert_matches_pytorch(net, torch.randn(3, 4, 5), torch.tensor([2, -1, 0]))


def test_assigning_through_masks_and_indices(torch):
    def assigned(x, key, values):
        y = x.clone()
        y[key] = values
        return y

    def net(x, i):
        every, rows = slice(None), x[:, 0, 0] > 0
        masks = [
            assigned(x, x < 0, 0.5),
            assigned(x, rows, x[0]),
            assigned(x, (every, x[0] > 0), x[:, 0, :1]),
        ]
        several = [
            assigned(x, rows, x[:2] * 2),
            x.masked_scatter(x > 0, x.flip(0)),
            assigned(x, (rows, 1), 7.0),
        ]
        indices = [assigned(x, (i, every, i), x[:, :, 0]), assigned(x, (every, i), 1.0), x.put(i, x[:, 0, 0])]
        return masks, several, indices, x.index_put((i * 0,), x, accumulate=True), x.index_add(0, i.abs(), x)

    x = torch.randn(3, 4, 5)
    x[:, 0, 0] = torch.tensor([1.0, -1.0, 2.0])
    assert_matches_pytorch(net, x, torch.tensor([1, -1, 0]))


def test_changing_what_a_mask_picks(torch):
    def net(x, whole):
        a, b, c, d = x.clone(), x.clone(), x.clone(), whole.clone()
        a[a < 0] *= 2
        b[x > 0] = x[x > 0].log() + whole[x > 0]
        c[x[:, 0] > 0] += x[0]
        d[d > 1] //= 2
        return a, b, c, d

    assert_matches_pytorch(net, torch.randn(4, 3), torch.randint(9, (4, 3)))


def test_scatters_that_reduce(torch):
    def net(x, i):
        return [
            (
                y.scatter_reduce(1, i, y, how, include_self=own),
                y.index_reduce(1, i[0], y, "amax", include_self=own),
            )
            for how in ("sum", "prod", "mean", "amax", "amin")
            for own in (True, False)
            for y in (x, (x * 4).long())
        ]

    assert_matches_pytorch(net, torch.randn(2, 4), torch.tensor([[0, 0, 2, 0], [3, 1, 1, 3]]))


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_embedding_bags(torch, mode):
    plain, padded = (torch.nn.EmbeddingBag(6, 3, mode=mode, padding_idx=index) for index in (None, 2))

    def net(words, offsets):
        return plain(words, offsets), padded(words, offsets), padded(words.view(3, 2))

    assert_matches_pytorch(net, torch.tensor([2, 2, 5, 0, 2, 1]), torch.tensor([0, 2, 2, 5]))


def test_an_embedding_with_a_largest_norm(torch):
    assert_matches_pytorch(torch.nn.Embedding(5, 3, max_norm=1.5), torch.tensor([[0, 3], [3, 4]]))


def test_reductions_and_norms(torch, functional):
    def net(x):
        norms = [x.norm(order, 1) for order in (0, 1, 2, 3.5, -1, math.inf, -math.inf)]
        spreads = [x.var(1), torch.std_mean(x, (0, 2), correction=0), x.prod(2), x.cumprod(1), (x > 0).all(1)]
        distances = [torch.cdist(x, x + 1, order) for order in (1, 2)], torch.pdist(x[0]), x.dist(x * 2)
        unit = (
            functional.normalize(x),
            functional.normalize(x * 0),
            functional.cosine_similarity(x, x.flip(0)),
        )
        return norms, spreads, distances, unit, x.argmin(), x.amax((0, 1), keepdim=True), x.sum().mean(0)

    assert_matches_pytorch(net, torch.randn(2, 4, 5))


def test_order(torch):
    def net(x, ties):
        ranked = x.topk(2), x.kthvalue(3), x.median(), x.quantile(0.3, 1), x.histc(4), ties.histc(3, 0, 2)
        edges = torch.tensor([0.0, 1, 1, 2])
        places = torch.bucketize(ties, edges), torch.searchsorted(ties.sort()[0], ties, right=True)
        stable = ties.sort(stable=True, descending=True), ties.mode(), ties.median(1), ties.cummax(1)
        return (
            ranked,
            places,
            stable,
            ties.nonzero_static(size=14),
            x[0].repeat_interleave(ties[0].long(), output_size=7),
        )

    assert_matches_pytorch(net, torch.randn(2, 6), torch.tensor([[1.0, 0, 2, 1, 0, 3], [2, 2, 1, 2, 0, 1]]))


def test_products_and_linear_systems(torch, functional):
    def net(a, b):
        linalg, nan = torch.linalg, torch.full((3, 3), math.nan)
        products = (
            a @ b[0],
            a[0, 0] @ b,
            torch.addmm(nan, a[0], b[0], beta=0, alpha=2),
            torch.einsum("bij,bkj", a, b),
        )
        systems = (
            linalg.inv(a),
            linalg.solve(a, b[..., 0]),
            linalg.solve(a[0], b, left=False),
            linalg.slogdet(a),
        )
        triangular = linalg.solve_triangular(a, b, upper=False, unitriangular=True)
        return products, systems, triangular, a.det(), functional.bilinear(a[0], b[0], a, b[:, 0, 0])

    assert_matches_pytorch(net, torch.randn(2, 3, 3), torch.randn(2, 3, 3), rtol=1e-4, atol=1e-4)


def test_convolutions(torch):
    nn = torch.nn
    layers = nn.ModuleList(
        [
            nn.Conv2d(4, 6, (2, 3), padding="same", dilation=(1, 2), groups=2),
            nn.Conv2d(4, 4, 3, 2, 1, padding_mode="reflect", groups=4),
            nn.ConvTranspose2d(4, 6, 3, 2, 1, output_padding=1, groups=2),
            nn.Conv3d(2, 3, 2),
            nn.Sequential(nn.Flatten(2), nn.Conv1d(4, 2, 3), nn.ConvTranspose1d(2, 2, 2, 3, dilation=2)),
            nn.Sequential(nn.Unfold(3, padding=1, stride=2), nn.Fold((5, 6), 3, padding=1, stride=2)),
        ]
    )
    assert_matches_pytorch(lambda x: [layer(x) for layer in layers], torch.randn(2, 4, 5, 6))


def test_pools(torch, functional):
    def net(x):
        f, window = functional, {"kernel_size": 3, "stride": 2, "padding": 1, "ceil_mode": True}
        means = [f.avg_pool2d(x, **window, count_include_pad=counts) for counts in (True, False)]
        means += [
            f.avg_pool3d(x, **window, divisor_override=5),
            f.avg_pool1d(x[0], **window),
            f.lp_pool2d(x, 2, 2),
        ]
        best, places = f.max_pool2d(x, 2, return_indices=True)
        maxima = [f.max_pool1d(x[0], **window, return_indices=True), f.max_pool3d(x, 2, dilation=2)]
        adaptive = (
            [f.adaptive_avg_pool2d(x, size) for size in (1, (3, 4), (4, 9))],
            f.adaptive_avg_pool3d(x, 2),
        )
        tied = [f.adaptive_max_pool2d(x.round(), size, return_indices=True) for size in (1, (4, 3))]
        return means, maxima, adaptive, tied, f.adaptive_max_pool1d(x[0], 3), f.max_unpool2d(best, places, 2)

    assert_matches_pytorch(net, torch.randn(2, 3, 6, 8))


def test_normalizations(torch):
    nn = torch.nn
    layers = nn.ModuleList(
        [
            nn.BatchNorm2d(4),
            nn.BatchNorm2d(4, affine=False, track_running_stats=False),
            nn.InstanceNorm2d(4, affine=True),
            nn.InstanceNorm2d(4, track_running_stats=True),
            nn.GroupNorm(2, 4),
            nn.LayerNorm((5, 6)),
            nn.RMSNorm(6),
            nn.LocalResponseNorm(3),
            nn.PReLU(4),
            nn.RReLU(),
        ]
    ).eval()
    for tensor in layers.state_dict().values():
        tensor.copy_(torch.rand(tensor.shape) + 0.5)
    assert_matches_pytorch(lambda x: [layer(x) for layer in layers], torch.randn(2, 4, 5, 6))


def test_attention_and_its_empty_rows(torch, functional):
    def net(q, k, mask):
        attend, fixed = functional.scaled_dot_product_attention, torch.ones(3, 5, dtype=torch.bool).tril(-1)
        masks = mask, fixed, torch.where(mask, 0.5, -math.inf), mask[:1]
        grouped = attend(q, k[:, :2], k[:, 2:], enable_gqa=True, scale=0.3)
        return [attend(q, k, k, each) for each in masks], attend(q, k, k, is_causal=True), grouped

    mask = torch.tensor([[1, 0, 1, 1, 0], [0, 0, 0, 0, 0], [1, 1, 1, 1, 1]]).bool()
    assert_matches_pytorch(net, torch.randn(2, 4, 3, 8), torch.randn(2, 4, 5, 8), mask)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("LSTM", {"proj_size": 2, "bidirectional": True, "batch_first": True}),
        ("LSTM", {"proj_size": 3, "bias": False}),
        ("GRU", {"bidirectional": True}),
        ("GRU", {"bias": False, "batch_first": True}),
        ("RNN", {"nonlinearity": "relu", "bidirectional": True}),
        ("RNN", {}),
    ],
)
def test_recurrent_layers(torch, kind, options):
    assert_matches_pytorch(getattr(torch.nn, kind)(3, 4, 2, **options), torch.randn(5, 2, 3))


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact", "bilinear", "bicubic", "area"])
def test_resizes(torch, functional, mode):
    sizes = [{"size": size} for size in ((3, 20), (1, 9), (14, 2))]
    sizes += [{"scale_factor": factor} for factor in (2, 1.05, 2.1, (0.6, 1.7))]
    variants = [{}]
    if mode.startswith("bi"):
        variants = [{"align_corners": a, "antialias": b} for a in (False, True) for b in (False, True)]

    def net(x):
        return [
            functional.interpolate(x, mode=mode, **size, **variant) for size in sizes for variant in variants
        ]

    assert_matches_pytorch(net, torch.randn(1, 2, 7, 9))
    if mode != "area":
        assert_matches_pytorch(net, torch.randint(256, (1, 3, 7, 9), dtype=torch.uint8))


def test_sampling_on_a_grid(torch, functional):
    def net(x, theta):
        return [
            functional.grid_sample(
                x, functional.affine_grid(theta, (1, 2, 3, 4), corners), mode, edge, corners
            )
            for mode in ("bilinear", "nearest", "bicubic")
            for edge in ("zeros", "border", "reflection")
            for corners in (False, True)
        ]

    assert_matches_pytorch(net, torch.randn(1, 2, 5, 6), torch.randn(1, 2, 3))


def test_spectra_and_complex_arithmetic(torch):
    turns = torch.polar(torch.ones(6), torch.arange(6.0))

    def net(x, z):
        fft = torch.fft
        spectrum = torch.stft(x, 8, 2, window=torch.hamming_window(8), return_complex=True)
        rotated = torch.view_as_real(torch.view_as_complex(x.view(2, 6, 2)) * turns)
        transforms = fft.irfft(fft.rfft(x, norm="ortho") * 2, 11), fft.fft2(x), fft.ifft(z, 8), fft.hfft(z)
        arithmetic = (
            z.conj() / (z + 1j),
            (z * 2).exp(),
            z.angle(),
            z @ z,
            torch.cat([z, x[0]]),
            z.real - z.imag,
        )
        return spectrum.abs(), rotated, transforms, arithmetic

    assert_matches_pytorch(net, torch.randn(2, 12), torch.randn(5, dtype=torch.complex64))


def test_any_operator_converts_on_constants(torch):
    weight = torch.randn(3, 3)

    def net(x):
        windows = (
            torch.hamming_window(3),
            torch.kaiser_window(3),
            torch.hann_window(3),
            torch.linspace(0, 1, 3),
        )
        return [
            x * each for each in (*windows, torch.linalg.matrix_exp(weight), torch.special.bessel_j0(weight))
        ]

    assert_matches_pytorch(net, torch.randn(3))


def test_autocast(torch):
    nn = torch.nn
    layers = nn.Sequential(nn.Conv1d(2, 3, 2), nn.LayerNorm(4), nn.Linear(4, 2), nn.Softmax(-1))
    assert_matches_pytorch(torch.autocast("cpu", torch.bfloat16)(layers), torch.randn(1, 2, 5), atol=2e-2)


def test_numbers_that_are_taken_from_the_data(torch):
    def net(x):
        return x / (x.max().item() * 2 + 1), x.clamp(max=x.mean().item()), x + x.argmax().item() // 2

    assert_matches_pytorch(net, torch.randn(5))
