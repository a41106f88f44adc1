"""Models written with `author`."""
