"""From a framework's file to a TOSA graph: `SourceGraph`, the one import driver, and a folder per framework."""
