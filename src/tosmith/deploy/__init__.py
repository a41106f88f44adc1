"""From a model to a board: bundles of C, and the devices that run them."""

from tosmith.deploy.opening import open_session
from tosmith.deploy.remote.address import is_remote

__all__ = ["is_remote", "open_session"]
