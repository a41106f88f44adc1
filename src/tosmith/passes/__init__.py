"""Named rewrites on one rewrite engine."""

from tosmith.passes import integer
from tosmith.passes.legalization import file_notes, for_engines, legalize, pure_tosa, runnable
from tosmith.passes.optimization import optimize

__all__ = ["file_notes", "for_engines", "integer", "legalize", "optimize", "pure_tosa", "runnable"]
