"""The protocols by which the shipped model is judged: one for scene light, one for screens."""

import numpy as np

from gunet_jax.itmo.scaling import well_exposed
from gunet_jax.media.color.spaces import SDR_WHITE_NITS
from gunet_jax.metrics.pu import PU21_PEAK, pu21
from gunet_jax.metrics.scores import match_gain, pu21_scores
from gunet_jax.metrics.similarity import psnr
from gunet_jax.ops.color import luminance

_SCREEN_PEAK_NITS = 1000


def match_exposure(
    prediction: np.ndarray, truth: np.ndarray, photo: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Both in cd/m^2; the prediction's one gain comes from the uint8 photo's mid-tones."""
    return match_gain(prediction, truth, well_exposed(photo / np.float32(255)))


def release_scores(
    prediction: np.ndarray, truth: np.ndarray, photo: np.ndarray
) -> dict[str, float]:
    return pu21_scores(*match_exposure(prediction, truth, photo))


def screen_scores(shown: np.ndarray, truth: np.ndarray, plain: np.ndarray) -> dict[str, float]:
    """Compares what a screen shows with a photo's own HDR, without matching their exposure.

    All three are linear, with 1.0 as SDR white, and `plain` is the photo as it is. A rise is in
    stops, over the 5% of pixels that truly rise most.
    """
    shown, truth = (x.clip(0, _SCREEN_PEAK_NITS / SDR_WHITE_NITS) for x in (shown, truth))
    rise, true_rise = (
        np.log2((luminance(x) + 0.02) / (luminance(plain) + 0.02)) for x in (shown, truth)
    )
    highlights = true_rise >= np.quantile(true_rise, 0.95)
    return {
        "pu21_psnr": psnr(
            pu21(SDR_WHITE_NITS * shown), pu21(SDR_WHITE_NITS * truth), peak=PU21_PEAK
        ),
        "rise": float(rise[highlights].mean()),
        "true_rise": float(true_rise[highlights].mean()),
    }
