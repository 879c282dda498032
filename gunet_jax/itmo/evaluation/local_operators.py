"""Local tone mapping for evaluation, which shares no code with what training uses.

Both operators map (H, W, 3) light to a uint8 photo.
"""

import jax
import numpy as np

from gunet_jax.ops.color import luminance
from gunet_jax.ops.exposures import to_picture

_to_picture = jax.jit(to_picture)


def fuse_exposures(light: np.ndarray) -> np.ndarray:
    """OpenCV's exposure fusion of three frames, two stops apart, round a median of 0.18."""
    import cv2

    exposed = light * np.float32(0.18 / (np.median(luminance(light)) + 1e-20))
    frames = [np.asarray(_to_picture(exposed * factor)) for factor in (0.25, 1, 4)]
    fused = cv2.createMergeMertens(1, 1, 1).process(frames)
    return np.round(255 * fused.clip(0, 1)).astype(np.uint8)


def _attenuation(log_grey: np.ndarray, beta: float) -> np.ndarray:
    """The factor on each gradient: below 1 where it is large at any level of a pyramid."""
    import cv2

    size = np.hypot(*np.gradient(log_grey)) + 1e-4
    factor = (size / (0.1 * size.mean())) ** (beta - 1)
    if min(log_grey.shape) < 64:
        return factor
    return factor * cv2.resize(_attenuation(cv2.pyrDown(log_grey), beta), factor.shape[::-1])


def attenuate_gradients(light: np.ndarray, beta: float = 0.9) -> np.ndarray:
    """Fattal et al. 2002, with Poisson's equation solved by the cosine transform."""
    from scipy import fft

    grey = luminance(light)[..., 0]
    log_grey = np.log(grey + 1e-3 * np.median(grey) + 1e-20)
    factor = _attenuation(log_grey, beta) if min(grey.shape) > 1 else np.ones_like(grey)
    # Only large gradients change, so the photo keeps its texture.
    factor = np.minimum(factor / np.median(factor), 1)
    divergence = sum(
        np.diff(
            factor * np.diff(log_grey, axis=i, append=log_grey.take([-1], i)), axis=i, prepend=0
        )
        for i in (0, 1)
    )
    down, across = (2 * np.cos(np.pi * np.arange(side) / side) - 2 for side in grey.shape)
    laplacian = down[:, None] + across
    laplacian[0, 0] = np.inf
    mapped = light * np.exp(fft.idctn(fft.dctn(divergence) / laplacian) - log_grey)[..., None]
    white = np.quantile(mapped.max(axis=-1), 0.99) + 1e-20
    return np.asarray(_to_picture((mapped / white).astype(np.float32)))
