"""Rewrite a model so that an NPU takes more of it, and show that it still computes the same."""

from tosmith.repair.repairing import repair
from tosmith.repair.report import Change, Evidence, Repair, Standing

__all__ = ["Change", "Evidence", "Repair", "Standing", "repair"]
