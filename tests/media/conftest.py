import numpy as np
import pytest
from photo_builders import save

from gunet_jax.media.photo import read_photo


@pytest.fixture
def path(tmp_path):
    """A misleading and awkward name."""
    return tmp_path / "фото 写真.JPG"


@pytest.fixture
def read(path):
    """Reads bytes or a saved Pillow image."""

    def read(content, *arguments, **options):
        is_file = isinstance(content, bytes | bytearray)
        path.write_bytes(content if is_file else save(content, *arguments, **options))
        return read_photo(path)

    return read


@pytest.fixture
def pixels(coffee):
    return np.ascontiguousarray(coffee[::10, ::10])
