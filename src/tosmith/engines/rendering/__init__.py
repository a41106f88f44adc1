"""Kernels as text in a dialect of C, on vectors. Each engine's prelude defines the helpers that it names."""
