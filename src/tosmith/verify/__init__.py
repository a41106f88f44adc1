"""Checks a conversion against the source's own runtime, and finds the first layer that diverges."""

from tosmith.verify.comparison import Difference
from tosmith.verify.report import Divergence, Report
from tosmith.verify.verifier import Verifier

__all__ = ["Difference", "Divergence", "Report", "Verifier"]
