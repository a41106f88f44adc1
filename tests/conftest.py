import os
from pathlib import Path

import numpy as np
import pytest

CORPUS = Path(__file__).resolve().parents[2] / "shared" / "corpus"


@pytest.fixture(autouse=True, scope="session")
def private_build_cache(tmp_path_factory):
    """The workers of one run share it, because a C library for bundles takes minutes to build."""
    base = tmp_path_factory.getbasetemp()
    os.environ["TOSMITH_CACHE"] = str(
        (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cache"
    )
    os.environ["TOSMITH_TUNING"] = str(tmp_path_factory.mktemp("data") / "tuning")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def corpus():
    if not CORPUS.is_dir():
        pytest.skip("the corpus of real models is not beside this checkout")
    return CORPUS
