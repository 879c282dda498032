"""Stills for HDR screens. Pixels are (H, W, 3 or 4) uint16, full-range BT.2100 PQ."""

import os
import struct
import zlib
from pathlib import Path

import imagecodecs
import numpy as np

from gunet_jax.media.files import blaming, write_bytes

BT2020_CODE, PQ_CODE = 9, 16
_PNG_HEADER_END = 33


def write_pq_png(path: Path, pixels: np.ndarray) -> None:
    with blaming(path):
        # The low bytes are noise, so trying harder takes far longer and saves next to nothing.
        data = imagecodecs.png_encode(
            pixels, level=1, filter=imagecodecs.PNG.FILTER.SUB, strategy=zlib.Z_RLE
        )
    tags = b"cICP" + bytes([BT2020_CODE, PQ_CODE, 0, 1])
    chunk = struct.pack(">I8sI", 4, tags, zlib.crc32(tags))
    write_bytes(path, data[:_PNG_HEADER_END], chunk, data[_PNG_HEADER_END:])


def write_pq_avif(path: Path, pixels: np.ndarray) -> None:
    with blaming(path):
        data = imagecodecs.avif_encode(
            pixels >> 6,
            level=95,
            speed=9,
            bitspersample=10,
            pixelformat="yuv444",
            primaries=BT2020_CODE,
            transfer=PQ_CODE,
            matrix=BT2020_CODE,
            numthreads=os.cpu_count(),
        )
    write_bytes(path, data)
