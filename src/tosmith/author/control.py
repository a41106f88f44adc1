"""If, Loop, Scan and SequenceMap, with Python functions as their bodies."""

CONTROL = {}
