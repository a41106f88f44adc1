"""A power that is exact wherever its result can be, so that int(2.0¹⁶) is 65,536. A driver's need not be."""

from importlib.resources import files
from string import Template

# ln 2 as a pair, the terms of each series, and an exponent of e beyond which the result is 0 or infinite
_FACTS = {
    "float": {"lanes": "vf", "ln2": "0x1.62e43p-1f, -0x1.05c61p-29f", "terms": 9, "reach": 105},
    "double": {
        "lanes": "vd",
        "ln2": "0x1.62e42fefa39efp-1, 0x1.abc9e3b39803fp-56",
        "terms": 15,
        "reach": 746,
    },
}


def power(real: str) -> str:
    """C or OpenCL C for "float" or "double". The prelude before it defines the helpers that it names."""
    return Template(files(__package__).joinpath("power.h").read_text()).substitute(_FACTS[real], real=real)
