"""TFLite's converters, by the builtin's name or the custom code."""

from tosmith.frontends.registry import Registry

REGISTRY = Registry()
converts = REGISTRY.converts

REGISTRY.refuses(
    "NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5", "TFLite_Detection_PostProcess",
    because="how many boxes it keeps depends on the data, and TOSA shapes are static",
)  # fmt: skip
REGISTRY.refuses("WHERE", "UNIQUE", because="its output size depends on the data, and TOSA shapes are static")
REGISTRY.refuses(
    "RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL", "MULTINOMIAL", "STABLEHLO_RNG_BIT_GENERATOR",
    because="it draws random numbers, and TOSA has no source of them",
)  # fmt: skip
