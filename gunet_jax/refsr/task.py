"""The shipped model's training, as the trainer sees it."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from gunet_jax.ops.color import luma, to_unit_range
from gunet_jax.ops.resize import space_to_depth
from gunet_jax.refsr.data.bicubic import SCALE, downscale, enlarge, trim
from gunet_jax.refsr.data.crops import Square, random_crop
from gunet_jax.refsr.data.pools import draw_squares
from gunet_jax.refsr.data.subjects import Dataset, cases_of
from gunet_jax.refsr.loading import wrap_network
from gunet_jax.refsr.matching.merging import Aligned, align
from gunet_jax.refsr.network import GuidedSR
from gunet_jax.refsr.scores import y_psnr
from gunet_jax.refsr.single_image import Prediction
from gunet_jax.training.step import compute_dtype
from gunet_jax.training.task import Example, Validation, Variables


def _error(packed: jax.Array, truth: jax.Array) -> jax.Array:
    """Averages each crop's RMS error, mostly of luma. A plain MSE would heed only busy crops."""
    difference = (packed - space_to_depth(to_unit_range(truth), SCALE)).reshape(len(truth), -1, 3)
    squared = (luma(difference) ** 2).mean(axis=(1, 2)) + 0.2 * (difference**2).mean(axis=(1, 2))
    return jnp.sqrt(squared + 1e-6).mean()


class GuidedTask:
    """Implements `training.task.Task`."""

    def __init__(self, config: ConfigDict) -> None:
        self._data, self._report, self._dataset = config.data, config.report, Dataset(config.data)
        self.model = GuidedSR(**config.model.guided, dtype=compute_dtype(config.precision))
        self.fingerprint = self._dataset.fingerprint
        self.steps_per_pool = config.data.steps_per_pool

    def pool(self, index: int) -> Square:
        references = self.model.trust_blocks > 0
        return draw_squares(self._dataset, self._data, index, references=references)

    def example(self, key: jax.Array, pool: Square) -> Example:
        return random_crop(key, pool, self._data.crop, augment=True)

    def loss(self, prediction: Prediction, batch: Example) -> jax.Array:
        truth = batch["target"]
        return (_error(prediction.image, truth) + _error(prediction.alone, truth)) / 2

    @functools.cached_property
    def _validation_cases(self) -> list[tuple[np.ndarray, Aligned | None]]:
        cases = []
        for target, other in cases_of(self._dataset.validation)[: self._report.validation_images]:
            truth = trim(target.read())
            references = [other.read()] if other and self.model.trust_blocks else []
            cases.append((truth, align(downscale(truth), references)))
        return cases

    def validate(self, variables: Variables) -> Validation:
        """The picture shows bicubic, the result without and with the reference, and the truth."""
        upscaler, scores = wrap_network(self.model, variables), []
        for truth, aligned in self._validation_cases:
            small = downscale(truth)
            alone = upscaler.render(small, ()).image
            helped = upscaler.render(small, aligned).image if aligned else alone
            results = enlarge(small), alone, helped
            scores.append([y_psnr(result, truth) for result in results])
        names = "y_psnr_bicubic", "y_psnr_alone", "y_psnr"
        means = dict(zip(names, np.mean(scores, axis=0).tolist(), strict=True))
        return Validation(means, {"validation": np.hstack([*results, truth])})
