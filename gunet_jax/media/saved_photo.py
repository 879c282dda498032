"""Writing a photo with its depth, colour space, alpha, gain map and metadata."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gunet_jax.errors import InputError
from gunet_jax.media.codecs import jpeg, png, tiff, ultrahdr
from gunet_jax.media.color import profiles
from gunet_jax.media.color.spaces import SRGB
from gunet_jax.media.container import strips
from gunet_jax.media.files import naming, write_bytes
from gunet_jax.media.formats import OUTPUT_SUFFIXES
from gunet_jax.media.photo import Photo
from gunet_jax.ops.depth import with_depth


def _is_jpeg(path: Path) -> bool:
    return path.suffix.lower() in OUTPUT_SUFFIXES["ultrahdr"]


def check_can_hold(path: Path, photo: Photo) -> None:
    if _is_jpeg(path) and photo.alpha is not None:
        raise InputError(f"has transparency, which {path} cannot hold; write a .png")


def _in_8_bits(codes: np.ndarray) -> np.ndarray:
    if codes.dtype == np.uint8:
        return codes
    return np.concatenate([with_depth(codes[rows], np.uint8) for rows in strips(codes)])


def _in_working_space(photo: Photo) -> Photo:
    codes, space = profiles.to_working_space(photo.codes, photo.space)
    return photo._replace(codes=codes, space=space)


def write_ultrahdr(path: Path, photo: Photo) -> list[str]:
    """Writes a photo that has a gain map. Returns what the user should know about the file."""
    assert photo.gain_map
    metadata = photo.metadata()
    with naming(path):
        if base := photo.jpeg:
            gain_map, orientation = photo.gain_map, photo.orientation
            if base.profile() != photo.space.profile or photo.space.curve != "sRGB":
                segments = jpeg.profile_segments(profiles.profile_of(photo.space))
                base = base.with_segments(segments, without=(jpeg.ICC,))
        else:
            # libultrahdr takes only a colour base, and assumes that it has sRGB's curve.
            working, orientation = _in_working_space(photo), 1
            gain_map = photo.gain_map._replace(jpeg=None)
            codes, profile = _in_8_bits(working.codes), profiles.profile_of(working.space)
            base = jpeg.new_jpeg(codes, profile=profile, exif=metadata["exif"], xmp=b"")
        parts = ultrahdr.encode(base, gain_map, xmp=metadata["xmp"], orientation=orientation)
    write_bytes(path, *parts)
    return ultrahdr.remarks(len(photo.codes), photo.codes.shape[1], photo.xmp)


def _encode(path: Path, photo: Photo) -> Sequence[bytes | memoryview]:
    suffix = path.suffix.lower()
    if suffix == ".webp" and photo.codes.shape[-1] == 1:  # WebP has no grey.
        photo = _in_working_space(photo)
    codes = photo.codes if photo.alpha is None else np.dstack([photo.codes, photo.alpha])
    profile = (
        b"" if photo.space == SRGB else profiles.profile_of(photo.space, photo.codes.shape[-1])
    )
    metadata = {"profile": profile, **photo.metadata()}
    if _is_jpeg(path):
        return [jpeg.new_jpeg(_in_8_bits(codes), **metadata).encode()]
    if suffix == ".webp":
        from gunet_jax.media.codecs.others import encode_webp

        return encode_webp(_in_8_bits(codes), **metadata)
    return (png.encode if suffix == ".png" else tiff.encode)(codes, **metadata)


def write_photo(path: Path, photo: Photo) -> list[str]:
    """Writes PNG, TIFF, JPEG or WebP. Returns what the user should know about the file."""
    if photo.gain_map and _is_jpeg(path):
        return write_ultrahdr(path, photo)
    with naming(path):
        write_bytes(path, *_encode(path, photo))
    if photo.gain_map:
        return ["its gain map was left out, since only a .jpg result can hold one"]
    return []
