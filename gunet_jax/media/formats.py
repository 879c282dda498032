"""Which extensions and signatures mean what. Light enough for the command line to import."""

from pathlib import Path

HDR_SUFFIXES = (".exr", ".hdr", ".pfm")
PHOTO_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff"),
    *(".webp", ".bmp", ".avif", ".heic", ".heif"),
)
SAVED_PHOTO_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".webp")
VIDEO_SUFFIXES = (".mp4", ".mov", ".mkv", ".m4v", ".webm", ".avi", ".mts")

OUTPUT_SUFFIXES = {
    "exr": (".exr",),
    "hdr": (".hdr",),
    "ultrahdr": (".jpg", ".jpeg"),
    "avif": (".avif",),
    "png": (".png",),
}
"""For each format that a photo expands to; a folder of results uses the first."""
VIDEO_CONTAINERS = {".mp4": "mp4", ".mov": "mov", ".mkv": "matroska"}

_HDR_SIGNATURES = {b"v/": "exr", b"#?": "hdr", b"PF": "pfm", b"Pf": "pfm"}


def hdr_format(path: Path) -> str | None:
    """ "exr", "hdr" or "pfm" by the file's content, whatever its name."""
    with path.open("rb") as file:
        return _HDR_SIGNATURES.get(file.read(2))
