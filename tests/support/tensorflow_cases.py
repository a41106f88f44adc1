"""Tables of TensorFlow functions with their inputs, each checked against TensorFlow itself."""

import numpy as np
import pytest

from support.tensorflow_models import assert_matches_tensorflow


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def f32(*items):
    return np.array(items, np.float32)


def i32(*items):
    return np.array(items, np.int32)


def matching(cases, **tolerances):
    """A test of every `name: (function, *arrays)`."""

    @pytest.mark.parametrize("name", cases)
    def test(name):
        assert_matches_tensorflow(*cases[name], **tolerances)

    return test
