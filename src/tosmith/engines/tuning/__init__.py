"""Choosing kernels by measuring them, for any engine, and remembering the winners."""
