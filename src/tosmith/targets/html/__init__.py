"""A report as one page that needs no network."""

from tosmith.targets.html.page import write_page

__all__ = ["write_page"]
