"""TFLite's converters, by the builtin's name or the custom code."""

from tosmith.frontends.registry import Registry

REGISTRY = Registry()
converts = REGISTRY.converts

REGISTRY.refuses(
    "NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5", "TFLite_Detection_PostProcess",
    because="how many boxes it keeps depends on the data, and TOSA shapes are static",
)  # fmt: skip
REGISTRY.refuses(
    "RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL", "MULTINOMIAL", "STABLEHLO_RNG_BIT_GENERATOR",
    because="it draws random numbers, and TOSA has no source of them",
)  # fmt: skip
REGISTRY.refuses(
    "HASHTABLE", "HASHTABLE_FIND", "HASHTABLE_IMPORT", "HASHTABLE_SIZE",
    because="LiteRT's hash tables map to or from strings, and TOSA has no strings",
)  # fmt: skip
REGISTRY.refuses("SKIP_GRAM", because="it works on strings, and TOSA has none")
REGISTRY.refuses("LSH_PROJECTION", because="it hashes bytes with 64-bit arithmetic, and TOSA's ends at 32")
REGISTRY.refuses("CUSTOM", because="it is a custom operator without a name")
REGISTRY.refuses("DELEGATE", because="it stands for code that a delegate compiled, which is not in the file")
REGISTRY.refuses("PLACEHOLDER_FOR_GREATER_OP_CODES", because="the file does not say which operator it is")
REGISTRY.refuses("STABLEHLO_CUSTOM_CALL", because="it calls code that is not in the file")
_STABLEHLO_WITHOUT_KERNELS = (
    "ABS", "BROADCAST_IN_DIM", "CBRT", "CLAMP", "COMPARE", "CONCATENATE", "CONVERT", "CONVOLUTION", "COSINE",
    "DIVIDE", "DOT_GENERAL", "DYNAMIC_SLICE", "DYNAMIC_UPDATE_SLICE", "EXPONENTIAL", "FLOOR", "IOTA", "LOG",
    "LOGISTIC", "NEGATE", "OR", "POWER", "REDUCE", "REMAINDER", "RESHAPE", "RSQRT", "SELECT", "SLICE", "SORT",
    "SUBTRACT", "TANH", "TRANSPOSE", "WHILE",
)  # fmt: skip
REGISTRY.refuses(
    "CALL", "CONCAT_EMBEDDINGS", *(f"STABLEHLO_{name}" for name in _STABLEHLO_WITHOUT_KERNELS),
    because="LiteRT has no kernel for it to agree with; export the model with TFLite's own builtins",
)  # fmt: skip
