"""Writing AVIF for HDR screens."""

import itertools
import os
import struct

import imagecodecs
import numpy as np

from gunet_jax.media.codecs.heif_items import Item, encode_items, read_items
from gunet_jax.media.color.spaces import BT2020_CODE, PQ_CODE

# The encoder takes 40 bytes a pixel. Past the largest picture of AV1's level 6, which is as much
# as decoders must take, the picture becomes a grid of cells that are encoded one at a time.
_MOST_PIXELS, _LONGEST_SIDE = 35_651_584, 16384
_CELL_SIDE, _LEAST_CELL_SIDE = 4096, 64
_ALPHA = (b"auxC", bytes(4) + b"urn:mpeg:mpegB:cicp:systems:auxiliary:alpha\0")


def _coded(codes: np.ndarray) -> Item:
    """One AV1 picture: PQ colour, or lossless alpha."""
    color = {"pixelformat": "yuv444", "primaries": BT2020_CODE, "transfer": PQ_CODE}
    options: dict = {"level": 95, "matrix": BT2020_CODE, **color} if codes.shape[-1] == 3 else {}
    data = imagecodecs.avif_encode(
        np.ascontiguousarray(codes >> 6),
        speed=9,
        bitspersample=10,
        numthreads=os.cpu_count(),
        **options,
    )
    primary, items, _ = read_items(bytes(data))
    return items[primary]


def _picture(codes: np.ndarray, first_number: int) -> list[Item]:
    """The item of a picture, followed by its cells if it has any."""
    height, width, _ = codes.shape
    if height * width <= _MOST_PIXELS and max(height, width) <= _LONGEST_SIDE:
        return [_coded(codes)]
    rows, columns = -(-height // _CELL_SIDE), -(-width // _CELL_SIDE)
    tall, wide = (max(-(-n // k), _LEAST_CELL_SIDE) for n, k in ((height, rows), (width, columns)))
    cells = []
    for top, left in itertools.product(range(0, height, tall), range(0, width, wide)):
        part = codes[top : top + tall, left : left + wide]
        missing = [(0, tall - part.shape[0]), (0, wide - part.shape[1]), (0, 0)]
        cells.append(_coded(np.pad(part, missing, "edge")))
        cells[-1].hidden = True
    layout = struct.pack(">BBBBII", 0, 1, rows - 1, columns - 1, width, height)
    properties = [(b"ispe", struct.pack(">III", 0, width, height))]
    properties += [found for found in cells[0].properties if found[0] in (b"pixi", b"colr")]
    numbers = [first_number + 1 + i for i in range(len(cells))]
    return [Item(b"grid", [layout], properties, {b"dimg": numbers}), *cells]


def encode_pq(codes: np.ndarray, *, exif: bytes, xmp: bytes) -> list[bytes | memoryview]:
    """Takes (H, W, 3 or 4) uint16, full-range BT.2100 PQ, and keeps 10 bits."""
    items = _picture(codes[..., :3], 0)
    if codes.shape[-1] == 4:
        alpha = _picture(codes[..., 3:], len(items))
        for item in alpha:
            item.properties = [*(x for x in item.properties if x[0] != b"colr"), _ALPHA]
        alpha[0].references[b"auxl"] = [0]
        items += alpha
    about = {b"cdsc": [0]}
    if exif:
        items.append(Item(b"Exif", [bytes(4), exif], references=about))
    if xmp:
        items.append(Item(b"mime", [xmp], references=about, content_type=b"application/rdf+xml"))
    return encode_items(b"avif", dict(enumerate(items)))
