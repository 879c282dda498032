"""Guided UNets for high-fidelity image transformation."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gunet_jax.itmo.outputs import write_expanded
    from gunet_jax.models.fusion import GuidedUpsample
    from gunet_jax.models.unet import UNet
    from gunet_jax.ops.box import box_filter
    from gunet_jax.ops.fourier import spectrum
    from gunet_jax.ops.guided import guided_filter, guided_upsample
    from gunet_jax.zoo.loading import load

__all__ = [
    "GuidedUpsample",
    "UNet",
    "box_filter",
    "guided_filter",
    "guided_upsample",
    "load",
    "spectrum",
    "write_expanded",
]

_HOMES = {
    "GuidedUpsample": "models.fusion",
    "UNet": "models.unet",
    "box_filter": "ops.box",
    "guided_filter": "ops.guided",
    "guided_upsample": "ops.guided",
    "load": "zoo.loading",
    "spectrum": "ops.fourier",
    "write_expanded": "itmo.outputs",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `gunet --help` does not wait for JAX.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
