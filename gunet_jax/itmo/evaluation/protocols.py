"""The release protocol, by which the shipped model is judged."""

import numpy as np

from gunet_jax.itmo.scaling import well_exposed
from gunet_jax.metrics.scores import match_gain, pu21_scores


def match_exposure(
    prediction: np.ndarray, truth: np.ndarray, photo: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Both in cd/m^2; the prediction's one gain comes from the uint8 photo's mid-tones."""
    return match_gain(prediction, truth, well_exposed(photo / np.float32(255)))


def release_scores(
    prediction: np.ndarray, truth: np.ndarray, photo: np.ndarray
) -> dict[str, float]:
    return pu21_scores(*match_exposure(prediction, truth, photo))
