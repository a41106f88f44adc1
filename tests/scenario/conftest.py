import numpy as np
import pytest
from support.scenarios import save_doubler

from tosmith.images.formats import pixel_format
from tosmith.images.textures import Texture, write_texture


@pytest.fixture
def x(tmp_path, rng):
    """A float32[1,2,3,4], saved as x.npy and x.dds beside doubler.vgf."""
    array = rng.random((1, 2, 3, 4), np.float32)
    np.save(tmp_path / "x.npy", array)
    write_texture(tmp_path / "x.dds", Texture(pixel_format("R32G32B32A32_SFLOAT"), (array[0],)))
    save_doubler(tmp_path / "doubler.vgf")
    return array
