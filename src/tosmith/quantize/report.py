"""What quantizing did to a model."""

from dataclasses import dataclass


@dataclass(frozen=True)
class LayerNoise:
    """Signal-to-noise ratios of one source layer's result, against the float model, in decibels."""

    name: str
    op: str
    tensor: str | None  # the source's name for the result, after any activation that is fused with it
    dtype: str
    snr_db: float  # in the integer model, so with the noise of all layers before it
    own_snr_db: float  # if it alone were quantized
    rounding_snr_db: float  # from rounding its result, there or in the next layer with weights
    weights_snr_db: float  # from rounding its weights


@dataclass(frozen=True)
class FloatLayer:
    name: str
    op: str
    reason: str


@dataclass(frozen=True)
class Report:
    """`layers` has the noisiest first. Passing `int16` and `keep_float` to `quantize` raises the worst."""

    samples: int
    outputs: dict[str, float]  # each float output's signal-to-noise ratio, in decibels
    layers: list[LayerNoise]
    float_layers: list[FloatLayer]
    warnings: list[str]
    int16: list[str]
    keep_float: list[str]

    @property
    def advice(self) -> list[str]:
        """The same as command-line arguments."""
        flags = (("--int16", self.int16), ("--keep-float", self.keep_float))
        return [word for flag, names in flags for name in names for word in (flag, name)]
