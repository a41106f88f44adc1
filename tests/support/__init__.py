"""Builders of small models, and the outside tools that judge them."""
