"""Named rewrites on one rewrite engine."""

from tosmith.passes import integer
from tosmith.passes.legalization import legalize
from tosmith.passes.optimization import optimize

__all__ = ["integer", "legalize", "optimize"]
