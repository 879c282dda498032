"""The many ways in which a small photo comes about, for training. Photos are (H, W, 3) uint8."""

from collections.abc import Callable

import cv2
import numpy as np

from gunet_jax.ops.resize import cubic

_REACH = 4
"""No filter, with its blur, reaches further than this many small pixels."""
_Filter = Callable[[np.ndarray], np.ndarray]
_FILTERS: list[tuple[_Filter, float]] = [
    (lambda x: (abs(x) < 0.5).astype(float), 0.23),
    (lambda x: (1 - abs(x)).clip(0), 0.22),
    (cubic, 0.23),
    (lambda x: np.sinc(x) * np.sinc(x / 3) * (abs(x) < 3), 0.22),
    (lambda x: np.sinc(x) * (0.54 + 0.46 * np.cos(np.pi * x)) * (abs(x) < 1), 0.04),
    # Many programs read the two nearest pixels, and so let the rest alias.
    (lambda x: (abs(x) == abs(x).min()).astype(float), 0.06),
]
_SUBSAMPLINGS = (
    cv2.IMWRITE_JPEG_SAMPLING_FACTOR_420,
    cv2.IMWRITE_JPEG_SAMPLING_FACTOR_422,
    cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444,
)


def _rounded(photo: np.ndarray) -> np.ndarray:
    return photo.round().clip(0, 255).astype(np.uint8)


def shrink(
    photo: np.ndarray, scale: int, kernel: _Filter = cubic, sigmas: tuple[float, float] = (0, 0)
) -> np.ndarray:
    """Blurs across and down by `sigmas`, in small pixels, and shrinks. The result is float."""
    offsets = (np.arange((2 * _REACH + 1) * scale) + 0.5) / scale - _REACH - 0.5

    def taps(sigma: float) -> np.ndarray:
        blur = cv2.getGaussianKernel(4 * scale + 1, scale * sigma + 1e-3).ravel()
        both = np.convolve(kernel(offsets), blur, "same")
        return both / both.sum()

    across, down = map(taps, sigmas)
    anchor, one = _REACH * scale, np.ones(1)
    narrow = cv2.sepFilter2D(photo, cv2.CV_32F, across, one, anchor=(anchor, 0))[:, ::scale]
    return cv2.sepFilter2D(narrow, -1, one, down, anchor=(0, anchor))[::scale]


def with_noise(rng: np.random.Generator, photo: np.ndarray, sigma: float) -> np.ndarray:
    return _rounded(photo + sigma * rng.standard_normal(photo.shape, np.float32))


def _sensor_noise(rng: np.random.Generator, photo: np.ndarray) -> np.ndarray:
    """White or grainy, grey or coloured, and sometimes strongest in the shadows."""
    sigma = rng.choice([0, rng.uniform(0, 4.5), rng.uniform(4, 10)], p=[0.2, 0.73, 0.07])
    noise = rng.standard_normal(photo.shape, np.float32)
    if rng.random() < 0.2:
        noise = noise[..., :1] + rng.uniform(0, 0.5) * noise
    if rng.random() < 0.15:
        noise = 1.6 * cv2.GaussianBlur(noise, (0, 0), rng.uniform(0.4, 0.8))
    if rng.random() < 0.15:
        noise *= 1.4 - photo / 255
    return _rounded(photo + sigma * noise)


def _coded(photo: np.ndarray, suffix: str, *options: int) -> np.ndarray:
    data = cv2.imencode(suffix, photo[..., ::-1], list(map(int, options)))[1]
    return np.ascontiguousarray(cv2.imdecode(data, cv2.IMREAD_COLOR)[..., ::-1])


def through_jpeg(photo: np.ndarray, quality: float, sampling: int = _SUBSAMPLINGS[0]) -> np.ndarray:
    options = cv2.IMWRITE_JPEG_QUALITY, int(quality), cv2.IMWRITE_JPEG_SAMPLING_FACTOR, sampling
    return _coded(photo, ".jpg", *options)


def _jpeg(rng: np.random.Generator, photo: np.ndarray, *, cropped: bool) -> np.ndarray:
    """In a photo that was cropped after saving, the blocks start anywhere."""
    top, left = (rng.integers(16, size=2) * cropped).tolist()
    quality = rng.uniform(*((55, 96) if rng.random() < 0.92 else (30, 55)))
    whole = np.pad(photo, [(top, 0), (left, 0), (0, 0)], "symmetric")
    return through_jpeg(whole, quality, rng.choice(_SUBSAMPLINGS, p=[0.8, 0.07, 0.13]))[top:, left:]


def _compressed(rng: np.random.Generator, photo: np.ndarray) -> np.ndarray:
    if rng.random() < 0.12:
        # A lossy WebP is a key frame of the video codec VP8, with its deblocking filter.
        return _coded(photo, ".webp", cv2.IMWRITE_WEBP_QUALITY, int(rng.integers(40, 95)))
    if rng.random() < 0.12:
        photo = _jpeg(rng, photo, cropped=rng.random() < 0.5)
    return _jpeg(rng, photo, cropped=rng.random() < 0.1)


def _with_halved_chroma(photo: np.ndarray) -> np.ndarray:
    planes = cv2.cvtColor(photo, cv2.COLOR_RGB2YCrCb)
    halved = cv2.resize(planes, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    planes[..., 1:] = cv2.resize(halved, planes.shape[1::-1])[..., 1:]
    return cv2.cvtColor(planes, cv2.COLOR_YCrCb2RGB)


def _degraded(rng: np.random.Generator, truth: np.ndarray, scale: int) -> np.ndarray:
    kernels, odds = zip(*_FILTERS, strict=True)
    sigma = rng.choice([0, rng.uniform(0, 0.37), rng.uniform(0.35, 0.6)], p=[0.1, 0.84, 0.06])
    uneven = np.exp(rng.normal(0, 0.3)) if rng.random() < 0.15 else 1
    kernel = kernels[rng.choice(len(kernels), p=odds)]
    small = shrink(truth, scale, kernel, (sigma * uneven, sigma / uneven))
    if rng.random() < 0.1:
        halo = small - cv2.GaussianBlur(small, (0, 0), rng.uniform(0.5, 1.5))
        small = small + rng.uniform(0.2, 0.9) * halo
    return _sensor_noise(rng, small)


def random_small(
    rng: np.random.Generator, truth: np.ndarray, scale: int, compressed: float, uncompressed: float
) -> np.ndarray:
    """Degrades these two shares of the photos. The rest are shrunk cleanly, by bicubic."""
    if (choice := rng.random()) < compressed:
        return _compressed(rng, _degraded(rng, truth, scale))
    if choice < compressed + uncompressed:
        small = _degraded(rng, truth, scale)
        return _with_halved_chroma(small) if rng.random() < 0.25 else small
    return _rounded(shrink(truth, scale))
