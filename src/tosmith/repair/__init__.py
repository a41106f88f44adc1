"""Rewriting a model so that a target takes more of it."""
