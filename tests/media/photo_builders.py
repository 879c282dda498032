"""Builds files, and decodes results, without the code under test."""

import io
import struct
import zlib

import cv2
import imagecodecs
import numpy as np
import OpenEXR
import pillow_heif
from PIL import Image

# From CSS Color 4 and ITU-R BT.2087; each takes a column of linear light.
P3_TO_709 = np.array([[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0983]])
ADOBE_TO_709 = np.array([[1.3984, -0.3984, 0], [0, 1, 0], [0, -0.0429, 1.0429]])
BT2020_TO_709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]]
)
HDRGM = 'xmlns:hdrgm="http://ns.adobe.com/hdr-gain-map/1.0/"'


def linear(signal):
    return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)


def to_pq(nits):
    raised = (nits / 1e4) ** 0.1593017578125
    return ((0.8359375 + 18.8515625 * raised) / (1 + 18.6875 * raised)) ** 78.84375


def from_pq(signal):
    raised = signal ** (1 / 78.84375)
    ratio = np.maximum(raised - 0.8359375, 0) / (18.8515625 - 18.6875 * raised)
    return 1e4 * ratio ** (1 / 0.1593017578125)


def light_in(path):
    """The light of a result, with 1.0 as SDR white: BT.709, or a JPEG's own primaries."""
    data = path.read_bytes()
    if path.suffix == ".exr":
        (channel,) = OpenEXR.File(str(path)).channels().values()
        return channel.pixels[..., :3].astype(np.float32)
    if path.suffix == ".hdr":
        return cv2.imread(path, cv2.IMREAD_UNCHANGED)[..., ::-1]
    if path.suffix == ".jpg":
        return imagecodecs.ultrahdr_decode(data)[..., :3].astype(np.float32)
    if path.suffix == ".avif":
        signal = imagecodecs.avif_decode(data)[..., :3] / 1023
    else:
        signal = cv2.imread(path, cv2.IMREAD_UNCHANGED)[..., 2::-1] / 65535
    return from_pq(signal) @ BT2020_TO_709.T / 203


def relative_error(found, wanted):
    return np.abs(found - wanted).mean() / wanted.mean()


def save(image, kind, **options):
    file = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(file, kind, **options)
    return file.getvalue()


def profile(xy=(0.68, 0.32, 0.265, 0.69, 0.15, 0.06), gamma=None):
    """Display P3 by default."""
    curve = np.round(65535 * linear(np.linspace(0, 1, 4096))).astype(np.uint16)
    return imagecodecs.cms_profile(
        "rgb",
        whitepoint=[0.3127, 0.329, 1],
        primaries=[*xy[:2], 1, *xy[2:4], 1, *xy[4:], 1],
        **({"gamma": gamma} if gamma else {"transferfunction": curve}),
    )


def png(codes, **chunks):
    data = imagecodecs.png_encode(np.ascontiguousarray(codes))
    named = (name.encode() + payload for name, payload in chunks.items())
    added = [struct.pack(">I", len(x) - 4) + x + struct.pack(">I", zlib.crc32(x)) for x in named]
    return b"".join([data[:33], *added, data[33:]])


def heic(codes, **options):
    """Lossless. 16-bit codes become 10 bits."""
    mode = "RGBA"[: codes.shape[-1]] + ";16" * (codes.itemsize == 2)
    file = io.BytesIO()
    image = pillow_heif.from_bytes(mode, codes.shape[1::-1], codes.tobytes())
    image.save(file, quality=-1, chroma=444, **options)
    return file.getvalue()


def with_segment(jpeg, marker, payload):
    return jpeg[:2] + struct.pack(">BBH", 0xFF, marker, len(payload) + 2) + payload + jpeg[2:]


def xmp(attributes, children=""):
    return (
        '<x:xmpmeta xmlns:x="adobe:ns:meta/">'
        '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        f'<rdf:Description rdf:about="" {attributes}>{children}</rdf:Description>'
        "</rdf:RDF></x:xmpmeta>"
    ).encode()


def hdr_scene(height=96, width=128):
    """Smooth BT.709 light that runs from the shadows to six times white."""
    rows, columns = np.mgrid[:height, :width]
    level = 0.03 * 200 ** (columns / (width - 1))
    tint = np.stack([np.ones(rows.shape), 0.9 - 0.3 * rows / height, 0.4 + 0.5 * rows / height], -1)
    return (level[..., None] * tint).astype(np.float32)


def gain_map_jpeg(picture, gains, stops=2.0, **options):
    """As Android writes it, but for the index."""
    described = f'{HDRGM} hdrgm:Version="1.0" hdrgm:GainMapMax="{stops}" hdrgm:OffsetSDR="0"'
    described += f' hdrgm:OffsetHDR="0" hdrgm:HDRCapacityMax="{stops}"'
    options = {"xmp": xmp(f'{HDRGM} hdrgm:Version="1.0"'), "subsampling": 0, **options}
    base = save(picture, "JPEG", quality=98, **options)
    return base + save(gains, "JPEG", quality=98, xmp=xmp(described))


def apple_exif(note_33, note_48):
    note = b"Apple iOS\0\0\1MM" + struct.pack(">H", 2)
    note += struct.pack(">HHIIHHIII", 33, 10, 1, 44, 48, 10, 1, 52, 0)
    note += struct.pack(">4i", round(1000 * note_33), 1000, round(1000 * note_48), 1000)
    exif = Image.Exif()
    exif[0x8769] = {0x927C: note}
    return exif.tobytes()
