"""Inverse tone mapping as the trainer sees it."""

import collections
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from gunet_jax.errors import InputError
from gunet_jax.inference.cpu.barrier import materialize
from gunet_jax.itmo import losses
from gunet_jax.itmo.data import cameras, phones, remixes
from gunet_jax.itmo.data.dataset import Dataset
from gunet_jax.itmo.data.graphics import random_screenshot
from gunet_jax.itmo.data.tone_mappers import random_tone_map
from gunet_jax.itmo.data.views import Pool, random_view, real_view
from gunet_jax.itmo.evaluation import conditions
from gunet_jax.itmo.evaluation.protocols import release_scores
from gunet_jax.itmo.loading import wrap_network
from gunet_jax.itmo.networks import GRID_NETWORKS, create_network
from gunet_jax.itmo.scaling import sdr_white_gain, to_1000_nits
from gunet_jax.metrics.scores import finite_mean
from gunet_jax.ops.branching import switch
from gunet_jax.ops.color import luminance, stretch, to_unit_range
from gunet_jax.ops.depth import with_depth
from gunet_jax.ops.exposures import exposure_strip
from gunet_jax.training.hosts import share_count
from gunet_jax.training.step import compute_dtype
from gunet_jax.training.task import Example, Validation, Variables

# Each loss, with the scaling that it expects of its target.
_LOSSES = {"l1_cosine": (losses.l1_cosine, stretch), "pu21": (losses.pu21_log_error, to_1000_nits)}
_CAMERAS = {"cameras": cameras.develop, "phones": phones.develop}
_INPUTS = ("tone_mappers", *_CAMERAS)
_PICTURED_VIEWS = 3


class ItmoTask:
    """Implements `training.task.Task`."""

    def __init__(self, config: ConfigDict) -> None:
        data = self._data = config.data
        if config.loss not in _LOSSES:
            raise InputError(f"loss must be one of {tuple(_LOSSES)}, got {config.loss!r}")
        if data.inputs not in _INPUTS:
            raise InputError(f"data.inputs must be one of {_INPUTS}, got {data.inputs!r}")
        if data.inputs in _CAMERAS and data.crop % 16:
            raise InputError(f"data.crop must be a multiple of 16 for JPEG, got {data.crop}")
        self._loss, self._scale_target = _LOSSES[config.loss]
        self._report, self._model_config = config.report, config.model.to_dict()
        self.model = create_network(self._model_config, compute_dtype(config.precision))
        filmic = conditions.FILMIC_CONDITIONS if data.inputs == "phones" else ()
        self._conditions = conditions.RELEASE_CONDITIONS + filmic
        self._framing = {"smallest_crop": data.smallest_crop, "perspective": data.perspective}
        self._dataset = Dataset(data, share_count(config))
        self.fingerprint = self._dataset.fingerprint
        self.steps_per_pool = None if self._dataset.fits_one_pool else data.steps_per_pool

    def pool(self, index: int) -> Any:
        return self._dataset.training_pool(index)

    def _view(self, key: jax.Array, pool: Pool, size: int) -> jax.Array:
        return random_view(key, pool, size=size, **self._framing)

    def _favour_contrast(self, key: jax.Array, pool: Pool) -> jax.Array:
        """The key of a view; half the time, that of the most contrasty of three.

        A panorama is mostly walls and ground, but people point cameras at windows and lamps.
        """
        coin, candidates = jax.random.split(key)
        keys = jax.random.split(candidates, 3)
        glimpses = jax.vmap(lambda key: self._view(key, pool, 16))(keys)
        spread = jnp.log(luminance(glimpses) + 1e-4).std(axis=(1, 2, 3))
        return keys[jnp.where(jax.random.bernoulli(coin), spread.argmax(), 0)]

    def _remixed(self, key: jax.Array, light: jax.Array, pool: Pool) -> jax.Array:
        view_key, join_key, grain_key = jax.random.split(key, 3)
        light = remixes.joined(join_key, light, self._view(view_key, pool, len(light)))
        return remixes.roughened(grain_key, materialize(light))

    def _photograph(self, key: jax.Array, pool: Pool) -> tuple[jax.Array, jax.Array]:
        """A photo of a view, before it is saved, and the view's light."""
        view_key, scene_key, photo_key = jax.random.split(key, 3)
        if self._data.inputs in _CAMERAS:
            view_key = self._favour_contrast(view_key, pool)
        light = self._view(view_key, pool, self._data.crop)

        def simulated() -> tuple[jax.Array, jax.Array]:
            if self._data.inputs not in _CAMERAS:
                return random_tone_map(photo_key, stretch(light)), light
            scene = light
            if self._data.inputs == "phones":
                scene = self._remixed(jax.random.fold_in(scene_key, 2), light, pool)
            varied = materialize(cameras.vary_scene(scene_key, scene))
            return _CAMERAS[self._data.inputs](photo_key, varied), varied

        if pool.photos is None:
            return simulated()
        photo, is_real = real_view(view_key, pool, size=self._data.crop, **self._framing)
        if all(scene.photo for scene in self._dataset.training):
            return photo, light
        return switch(is_real, [simulated, lambda: (photo, light)])

    def _save(self, key: jax.Array, photo: jax.Array) -> jax.Array:
        """The paper's inputs are neither rounded nor compressed."""
        return cameras.save(key, photo) if self._data.inputs in _CAMERAS else photo

    def example(self, key: jax.Array, pool: Any) -> Example:
        photo, light = self._photograph(key, pool)
        # `_photograph` has used the first three of these keys.
        *_, file_key, coin, page_key = jax.random.split(key, 6)
        photo = self._save(file_key, photo)
        if self._data.screenshot_share and self._data.inputs in _CAMERAS:
            photo, light = switch(
                jax.random.bernoulli(coin, self._data.screenshot_share),
                [lambda: (photo, light), lambda: random_screenshot(page_key, photo)],
            )
        return {"inputs": (photo,), "target": self._scale_target(light)}

    def loss(self, prediction: Any, batch: Example) -> jax.Array:
        return jax.vmap(self._loss)(prediction, batch["target"], *batch["inputs"]).mean()

    @functools.cached_property
    def validation_views(self) -> list[tuple[np.ndarray, dict[str, np.ndarray]]]:
        """Fixed views of the held-out places, with a real input or one in every condition."""
        pool, size = jax.device_put(self._dataset.validation_pool()), self._report.validation_size

        @jax.jit
        def view(seed: int, pool: Pool) -> tuple:
            key = jax.random.key(seed)
            real: tuple = None, False
            if pool.photos is not None:
                real = real_view(key, pool, size=size, **self._framing)
            return self._view(key, pool, size), *real

        views = []
        for seed in range(self._report.validation_views):
            light, photo, is_real = jax.device_get(view(seed, pool))
            if is_real:
                photos = {conditions.REAL_CONDITION: with_depth(photo, np.uint8)}
            else:
                compress = conditions.through_simulated_jpeg
                photos = conditions.make_inputs(light, seed, self._conditions, compress)
            views.append((light, photos))
        return views

    def _predictor(self, variables: Variables) -> Callable[[np.ndarray], Any]:
        """The pipeline that users get. For a whole-image network, that is the network itself."""
        if isinstance(self.model, GRID_NETWORKS):
            return wrap_network(self.model, variables, self._model_config)
        return functools.partial(self._apply, jax.device_put(variables))

    @functools.partial(jax.jit, static_argnums=0)
    def _apply(self, variables: Variables, photo: jax.Array) -> Any:
        return self.model.apply(variables, to_unit_range(photo)[None])[0]

    def validate(self, variables: Variables) -> Validation:
        """The release protocol and the loss; pictures put each prediction above its truth."""
        predict, scores, strips = self._predictor(variables), collections.defaultdict(list), []
        for truth, photos in self.validation_views:
            for condition, photo in photos.items():
                light = np.asarray(predict(photo))
                loss, strip = jax.device_get(self._assess(light, photo, truth))
                measured = {"loss": loss, **release_scores(light, truth, photo)}
                measured[f"pu21_psnr_{condition}"] = measured["pu21_psnr"]
                for name, score in measured.items():
                    scores[name].append(score)
            strips.append(strip)
        means = {name: finite_mean(values) for name, values in scores.items()}
        return Validation(means, {"validation": np.concatenate(strips[:_PICTURED_VIEWS])})

    @functools.partial(jax.jit, static_argnums=0)
    def _assess(self, light: jax.Array, photo: jax.Array, truth: jax.Array) -> tuple:
        photo = to_unit_range(photo)
        pair = jnp.concatenate([x * sdr_white_gain(photo, x) for x in (light, truth)])
        return self._loss(light, self._scale_target(truth), photo), exposure_strip(pair)
