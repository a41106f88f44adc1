"""Timing and scoring every combination of models and settings."""
