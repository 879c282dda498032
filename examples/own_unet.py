"""`GuidedUpsample` in a UNet of your own, trained to denoise under your own `jax.pmap`."""

import functools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

import gunet_jax


class MyUNet(nn.Module):
    @nn.compact
    def __call__(self, image: jax.Array) -> jax.Array:
        x = nn.relu(nn.Conv(8, (3, 3))(image))
        y = nn.Conv(8, (3, 3), strides=2)(x)
        z = nn.Conv(8, (3, 3))(nn.relu(y))
        # In place of upsampling z and concatenating x. The three have the same channels.
        fused = gunet_jax.GuidedUpsample(radius=2, eps=0.1)(x, y, z)
        return nn.Conv(3, (3, 3))(fused)


optimizer = optax.adam(1e-2)


def error(params: Any, noisy: jax.Array, clean: jax.Array) -> jax.Array:
    denoised: Any = MyUNet().apply(params, noisy)
    return jnp.mean((denoised - clean) ** 2)


@functools.partial(jax.pmap, axis_name="devices", in_axes=(None, None, 0, 0), out_axes=None)
def step(params: Any, state: Any, noisy: jax.Array, clean: jax.Array) -> tuple:
    loss, gradients = jax.lax.pmean(jax.value_and_grad(error)(params, noisy, clean), "devices")
    updates, state = optimizer.update(gradients, state)
    return optax.apply_updates(params, updates), state, loss


shape = (jax.local_device_count(), 4, 24, 24, 3)  # Devices, then each one's batch.
clean = jax.image.resize(
    jax.random.uniform(jax.random.key(0), (*shape[:2], 3, 3, 3)), shape, "linear"
)
noisy = clean + 0.2 * jax.random.normal(jax.random.key(1), shape)
params = jax.jit(MyUNet().init)(jax.random.key(2), noisy[0])
state = optimizer.init(params)
for _ in range(100):
    params, state, loss = step(params, state, noisy, clean)
print(f"mean square error: {jnp.mean((noisy - clean) ** 2):.4f} before, {loss:.4f} after")
