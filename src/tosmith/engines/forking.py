"""A forked child has none of its parent's other threads, so a lock that one of them held is never freed."""

import os
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

_Owner = TypeVar("_Owner")

_renewals: weakref.WeakKeyDictionary[Any, Callable[[Any], None]] = weakref.WeakKeyDictionary()


def renew_after_fork(owner: _Owner, renew: Callable[[_Owner], None]) -> None:
    """Calls `renew(owner)` now, and in each forked child. It does not keep `owner` alive."""
    renew(owner)
    _renewals[owner] = renew


def _renew_all() -> None:
    for owner, renew in list(_renewals.items()):
        renew(owner)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_all)
