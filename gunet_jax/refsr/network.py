"""The shipped network: `SingleImageSR`, and a fusion that adds an aligned reference's detail."""

import functools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from gunet_jax.models.blocks import WideBlocks
from gunet_jax.models.fusion import GuidedUpsample
from gunet_jax.ops.box import box_filter
from gunet_jax.ops.color import luma, to_unit_range
from gunet_jax.ops.resize import depth_to_space, space_to_depth
from gunet_jax.refsr.data.bicubic import SCALE
from gunet_jax.refsr.single_image import (
    CONTRAST_GAIN,
    Prediction,
    SingleImageSR,
    contrast,
    pad_edges,
)

_RADII, _RELIGHTING_RADIUS = (1, 3, 7), 3
_PHASES = SCALE**2
# A reference is often a little softer than the truth, so full trust adds more than its detail.
_FULL_TRUST = 1.25


def _unpack_colours(packed: jax.Array) -> jax.Array:
    return packed.reshape(*packed.shape[:-1], _PHASES, 3)


def _evidence(
    small: jax.Array, downscaled: jax.Array, detail: jax.Array, others: list[jax.Array]
) -> jax.Array:
    """Measures, at three radii, how well the two images agree and how much detail each has."""
    ours, theirs = contrast(luma(small)), contrast(luma(downscaled))
    squares = jnp.concatenate([ours, theirs, ours - theirs, *others], axis=-1) ** 2
    energies = jnp.concatenate([squares, (detail**2).mean(axis=-1, keepdims=True)], axis=-1)
    features = []
    for radius in _RADII:
        means = box_filter(energies, radius=radius) + 3e-5
        unlike = jnp.sqrt(means[..., 2:3] / (means[..., :1] + means[..., 1:2]))
        features += [0.5 * jnp.log(means) + 2.5, 4 * unlike - 2]
    return jnp.concatenate(features, axis=-1)


def _nudges(detail: jax.Array) -> list[jax.Array]:
    """Returns three changes to packed grey detail: a shift sideways, one down, and sharpening."""
    x = pad_edges(depth_to_space(detail, SCALE), 1)
    left, right, above, below = x[:, 1:-1, :-2], x[:, 1:-1, 2:], x[:, :-2, 1:-1], x[:, 2:, 1:-1]
    bend = x[:, 1:-1, 1:-1] - (left + right + above + below) / 4
    return [space_to_depth(y, SCALE) for y in ((left - right) / 2, (above - below) / 2, bend)]


class Trust(nn.Module):
    """Decides at each pixel how to use the reference. Its outputs are all 0 before training."""

    features: int
    hidden: int
    blocks: int
    outputs: int
    dtype: Any

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        x = nn.Dense(self.features, dtype=self.dtype, name="head")(x)
        x = WideBlocks(self.blocks, self.hidden, self.dtype, name="blocks")(x)
        zeros = nn.initializers.zeros
        x = nn.Dense(self.outputs, kernel_init=zeros, dtype=self.dtype, name="tail")(x)
        return x.astype(jnp.float32)


class GuidedSR(nn.Module):
    """Takes small images alone, or with the three arrays of a `merging.Aligned`.

    The reference is downscaled and enlarged again. What that fails to bring back is just what the
    enlarged small image lacks too, and is added as far as it is trusted.
    """

    features: int
    hidden: int
    blocks: int
    trust_blocks: int
    """With 0, the network takes no reference."""
    dtype: Any = jnp.float32

    @nn.nowrap
    def reach(self, *, with_reference: bool) -> int:
        """How many small pixels to each side of a result affect it."""
        alone = SingleImageSR(self.features, self.hidden, self.blocks, parent=None).reach
        # The guided filter takes two window means in turn, and a block has two 3x3 layers.
        fusion = 2 * _RELIGHTING_RADIUS + max(_RADII) + 2 * self.trust_blocks
        return alone + fusion * with_reference

    @nn.compact
    def __call__(self, small: jax.Array, *aligned: jax.Array, train: bool = False) -> Prediction:
        small = to_unit_range(small)
        sizes = self.features, self.hidden, self.blocks
        # Released weights and checkpoints know this part as "enlarger".
        single_image = SingleImageSR(*sizes, self.dtype, name="enlarger")
        alone, ours = single_image(small)
        if not aligned:
            return Prediction(alone, jnp.zeros((*small.shape[:-1], 1)), alone)
        warped, original, covered = aligned
        # The guided filter gives the reference the small image's light and colour. It predicts
        # their difference, so that its ridge leaves faint texture as it is instead of erasing it.
        relight = GuidedUpsample(radius=_RELIGHTING_RADIUS, eps=3e-4)
        warped, downscaled = (
            x + relight(x, original, small - original) for x in (to_unit_range(warped), original)
        )
        redone, theirs = jax.lax.stop_gradient(single_image(downscaled))
        detail = _unpack_colours(space_to_depth(warped, SCALE) - redone)
        grey = luma(detail)[..., 0]

        others = [luma(jnp.abs(small - x)) for x in (downscaled, original)] + [1 - covered]
        evidence = _evidence(small, downscaled, CONTRAST_GAIN * grey, others)
        inputs = [ours, 2 * (ours - theirs), 4 * contrast(small - downscaled), 32 * grey, evidence]
        outputs = Trust(
            self.features, self.hidden, self.trust_blocks, 8 * _PHASES, self.dtype, name="trust"
        )(jnp.concatenate(inputs, axis=-1))
        logit, replace, *amounts = jnp.split(outputs[..., : 5 * _PHASES], 5, axis=-1)

        nudge = functools.reduce(jnp.add, map(jnp.multiply, amounts, _nudges(grey)))
        # New detail is scaled by the detail at hand, so nothing is drawn where the images are flat.
        at_hand = jnp.sqrt(box_filter((grey**2).mean(axis=-1, keepdims=True), radius=1) + 1e-12)
        addition = (
            detail
            + nudge[..., None]
            # If the small image is compressed, the reference knows its coarse part better too.
            + replace[..., None] * _unpack_colours(redone - alone)
            + _unpack_colours(at_hand * outputs[..., 5 * _PHASES :])
        )
        confidence = covered * nn.sigmoid(logit)
        image = alone + (_FULL_TRUST * confidence[..., None] * addition).reshape(alone.shape)
        return Prediction(image, confidence, alone)
