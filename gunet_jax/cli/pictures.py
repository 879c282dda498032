"""The pictures of `--preview` and `--usage`, which are marked so that no photo is taken for one."""

import contextlib
from pathlib import Path
from typing import Any

_SOFTWARE, _MARK = 0x131, "gunet-jax, about a result"


def write_marked_picture(path: Path, picture: Any) -> None:
    from PIL import Image

    from gunet_jax.media.photo import write_picture

    tags = Image.Exif()
    tags[_SOFTWARE] = _MARK
    write_picture(path, picture, exif=tags.tobytes())


def is_marked_picture(path: Path) -> bool:
    from PIL import Image

    with contextlib.suppress(Exception), Image.open(path) as image:
        return image.getexif().get(_SOFTWARE) == _MARK
    return False
