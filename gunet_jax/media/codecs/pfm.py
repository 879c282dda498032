"""The portable float map: three lines of text, and then the rows from the bottom up."""

import re

import numpy as np

from gunet_jax.errors import InputError
from gunet_jax.media.color.spaces import ColorSpace
from gunet_jax.media.container import Container
from gunet_jax.media.files import check_size

_HEADER = re.compile(rb"P([Ff])\s+(?:#.*\s+)*?(\d{1,9})\s+(\d{1,9})\s+(-?)\S+[ \r]*\s")


def read(data: bytes) -> Container:
    if not (header := _HEADER.match(data)):
        raise InputError("the PFM header is malformed")
    width, height, channels = int(header[2]), int(header[3]), 3 if header[1] == b"F" else 1
    check_size(width, height)
    if len(data) - header.end() < 4 * height * width * channels:
        raise InputError("the PFM file is truncated")
    # The sign of the third line gives the byte order.
    rows = np.ndarray((height, width, channels), "<f4" if header[4] else ">f4", data, header.end())
    return Container(lambda: rows[::-1].astype(np.float32), ColorSpace(curve="linear"))
