"""From a model to a board: bundles of C, and the devices that run them."""
