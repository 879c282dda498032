"""Which extensions and signatures mean what. Light enough for the command line to import."""

import re
from pathlib import Path

from gunet_jax.errors import InputError

HDR_SUFFIXES = (".exr", ".hdr", ".pfm")
PHOTO_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff"),
    *(".webp", ".bmp", ".avif", ".heic", ".heif", ".hif"),
)
SAVED_PHOTO_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".webp")
VIDEO_SUFFIXES = (".mp4", ".mov", ".mkv", ".m4v", ".webm", ".avi", ".mts", ".m2ts", ".3gp")

OUTPUT_SUFFIXES = {
    "exr": (".exr",),
    "hdr": (".hdr",),
    "ultrahdr": (".jpg", ".jpeg"),
    "avif": (".avif",),
    "png": (".png",),
}
"""For each format that a photo expands to; a folder of results uses the first."""
OUTPUT_FORMATS = {s: name for name, suffixes in OUTPUT_SUFFIXES.items() for s in suffixes}
SCENE_FORMATS = ("exr", "hdr")
VIDEO_CONTAINERS = {".mp4": "mp4", ".mov": "mov", ".mkv": "matroska"}

CAMERA_RAW = "is a camera raw file; develop it into a TIFF or a JPEG first"

_UNSUPPORTED = {
    rb"II\*\0....CR|IIR[OS]|MMOR|IIU\0|FUJIFILMCCD|....ftypcrx |\0MRM|FOVb": CAMERA_RAW,
    rb"\xff\x0a|\0\0\0\x0cJXL ": "is a JPEG XL file, which is not supported",
    rb"\xff\x4f\xff\x51|\0\0\0\x0cjP  ": "is a JPEG 2000 file, which is not supported",
    rb"II\xbc": "is a JPEG XR file, which is not supported",
    rb"8BPS": "is a Photoshop (PSD) file, which is not supported",
    rb"gimp xcf": "is a GIMP (XCF) file, which is not supported",
    rb"%PDF": "is a PDF document, not a photo",
    rb"P[1-7]\s": "is a Netpbm file, which is not supported",
    rb"\Z": "is empty",
}
_CODECS = {
    rb"\xff\xd8\xff": "ultrahdr",
    rb"\x89PNG": "png",
    rb"II[*+]\0|MM\0[*+]": "tiff",
    rb"....ftyp": "heif",
    rb"RIFF....WEBP|BM|GIF8": "others",
    rb"v/1\x01": "exr",
    rb"#\?": "radiance",
    rb"P[Ff]\s": "pfm",
}


def codec_of(data: bytes) -> str:
    """Names the module of `media.codecs` that reads a file which begins with `data`."""
    for signature, refusal in _UNSUPPORTED.items():
        if re.match(signature, data, re.DOTALL):
            raise InputError(refusal)
    for signature, codec in _CODECS.items():
        if re.match(signature, data, re.DOTALL):
            return codec
    raise InputError("is damaged, or not a photo of a known format")


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES
