"""From a framework's file to a TOSA graph: the one import driver, and a folder per framework."""
