"""Photos, read upright and at their full depth, however they were saved.

Importing this loads no codec: each is imported when a file needs it.
"""

import importlib
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gunet_jax.errors import InputError
from gunet_jax.media import light as lights
from gunet_jax.media.color import profiles
from gunet_jax.media.color.primaries import BT709, Primaries
from gunet_jax.media.color.spaces import SRGB, ColorSpace
from gunet_jax.media.container import Container
from gunet_jax.media.files import blaming, naming, write_bytes
from gunet_jax.media.formats import codec_of
from gunet_jax.media.gain_map import GainMap
from gunet_jax.media.metadata import exif as exifs
from gunet_jax.media.metadata import xmp as xmps
from gunet_jax.media.metadata.ifd import read_directory
from gunet_jax.ops.depth import with_depth

if TYPE_CHECKING:
    from gunet_jax.media.codecs.jpeg import Jpeg


class Photo(NamedTuple):
    codes: np.ndarray
    """(H, W, 1 or 3) upright, as the file holds them: uint8, uint16, or floats that are light."""
    space: ColorSpace = SRGB
    alpha: np.ndarray | None = None
    """(H, W, 1) of the same type, unless the photo is opaque. Floats are multiplied by it."""
    gain_map: GainMap | None = None
    """Upright too."""
    exif: bytes = b""
    xmp: bytes = b""
    jpeg: "Jpeg | None" = None
    """The file itself, if it can serve as an Ultra HDR base."""
    orientation: int = 1
    """The EXIF orientation that was applied."""
    remarks: tuple[str, ...] = ()
    """What the user should know about how the file was read."""

    @property
    def hdr_kind(self) -> str | None:
        """What makes the photo HDR already, in a few words; None if it is not."""
        if self.space.is_hdr:
            return "linear light" if self.space.curve == "linear" else str(self.space.curve)
        return "a gain map" if self.gain_map else None

    @property
    def pixels(self) -> np.ndarray:
        """The ordinary picture as (H, W, 3) uint8 or uint16 sRGB, with wider colours clipped."""
        return self.in_space(SRGB)

    def in_space(self, target: ColorSpace) -> np.ndarray:
        if self.space.is_hdr:
            pixels, primaries, _ = lights.split(*self.light())
            return profiles.convert(pixels, ColorSpace(primaries), target)
        return profiles.convert(self.codes, self.space, target)

    def light(self) -> tuple[np.ndarray, Primaries]:
        """All that the photo holds, as new (H, W, 3) float32 in which 1.0 is SDR white."""
        if self.space.is_hdr:
            return lights.light_of_signal(self.codes, self.space), self.space.primaries
        pixels, space = profiles.to_working_space(self.codes, self.space)
        return lights.light_of_picture(pixels, space.primaries, self.gain_map), space.primaries

    def metadata(self) -> dict[str, bytes]:
        """The `exif` and `xmp` of an upright file of this size."""
        height, width, _ = self.codes.shape
        exif = exifs.for_upright_result(self.exif, width, height)
        return {"exif": exif, "xmp": xmps.for_result(self.xmp)}


def open_container(data: bytes) -> Container:
    """Reads the headers, going by the file's content and not its name."""
    return importlib.import_module(f"gunet_jax.media.codecs.{codec_of(data)}").read(data)


def _without_alpha(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    if codes.shape[-1] not in (2, 4):
        return codes, None
    colors, alpha = codes[..., :-1], codes[..., -1:]
    opaque = alpha.min() >= (1 if codes.dtype.kind == "f" else np.iinfo(codes.dtype).max)
    return colors, None if opaque else alpha


def decode_photo(data: bytes, *, with_gain_map: bool = True) -> Photo:
    container = open_container(data)
    tags = read_directory(container.exif)
    orientation = container.orientation or exifs.orientation_in(tags)
    codes, alpha = _without_alpha(exifs.upright(container.decode(), orientation))
    space = container.space or exifs.color_space_in(tags) or SRGB
    described = profiles.profile_channels(space.profile)
    if codes.shape[-1] == 1 and described == 3:
        codes = codes.repeat(3, axis=-1)
    elif codes.shape[-1] == 1:
        space = space._replace(primaries=BT709)
    elif described == 1:
        space = SRGB
    gain_map = None
    remarks = [
        "has several frames or pages, and only the first full picture was used"
    ] * container.several
    if container.gain_map and with_gain_map and not space.is_hdr:
        try:
            gain_map = container.gain_map()
            gain_map = gain_map._replace(codes=exifs.upright(gain_map.codes, orientation))
        except InputError as error:
            remarks.append(f"its gain map cannot be used ({error}), so it was ignored")
    exif, xmp, jpeg = container.exif, container.xmp, container.jpeg
    return Photo(codes, space, alpha, gain_map, exif, xmp, jpeg, orientation, tuple(remarks))


def read_photo(path: Path, *, with_gain_map: bool = True) -> Photo:
    with naming(path):
        return decode_photo(Path(path).read_bytes(), with_gain_map=with_gain_map)


def read_8_bits(path: Path) -> np.ndarray:
    """Just the ordinary picture, as (H, W, 3) uint8 sRGB."""
    return with_depth(read_photo(path, with_gain_map=False).pixels, np.uint8)


def _encode_picture(picture: np.ndarray, extension: str, **options: Any) -> bytes:
    import imageio.v3 as iio

    return iio.imwrite("<bytes>", picture, plugin="pillow", extension=extension, **options)


def encode_jpeg(picture: np.ndarray, **options: Any) -> bytes:
    return _encode_picture(picture, ".jpg", **options)


def through_jpeg(picture: np.ndarray, *, quality: int) -> np.ndarray:
    import imageio.v3 as iio

    return iio.imread(encode_jpeg(picture, quality=quality), plugin="pillow")


def write_picture(path: Path, picture: np.ndarray, **options: Any) -> None:
    """An 8-bit picture, in the format that the extension names. Options are Pillow's."""
    with blaming(path):
        data = _encode_picture(picture, path.suffix.lower(), **options)
    write_bytes(path, data)
