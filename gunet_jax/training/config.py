"""The config fields that the trainer reads, whatever the task."""

import math
from collections.abc import Callable, Mapping

from flax.traverse_util import flatten_dict
from ml_collections import ConfigDict

from gunet_jax.errors import InputError

# Fields of these names, in any task's config, count something that there must be some of.
_SIZES = (
    "batch_size log_every validate_every validation_views validation_size validation_images crop"
    " smallest_crop longest_side pool_images pool_photos steps_per_pool generated_scenes"
    " drawn_classes per_class features hidden cells cell eps ppd"
)
_FRACTIONS = (
    "validation_fraction photo_share screenshot_share jpeg_share uncompressed_share drawn_share"
    " average_decay"
)
_SIGNED = ("seed", "screen", "save_seconds")


def trainer_config(task: str) -> ConfigDict:
    """A task adds its own fields, such as `model` and `data`, to these."""
    config = ConfigDict()
    config.task = task
    config.seed = 0
    config.steps = 600
    config.batch_size = 8  # This is the total over all devices and hosts.
    config.shares = 0  # Each batch is drawn from this many pools; 0 means one for each host.
    config.init_from = ""  # Weights to start from: a shipped model's name, a file or a workdir.
    config.precision = "auto"  # bfloat16 on a GPU and float32 on a CPU, or either by name.

    config.optimizer = optimizer = ConfigDict()
    optimizer.name = "adam"  # Or "muon".
    optimizer.learning_rate = 1e-3
    optimizer.warmup_steps = 0
    optimizer.decay_end = 0  # The rate has decayed by this step; 0 keeps it constant.
    optimizer.weight_decay = 0.0
    optimizer.clip_norm = 0.0
    optimizer.average_decay = 0.0  # `load` returns a running average with this decay.

    config.report = report = ConfigDict()
    report.log_every = 20
    report.validate_every = 200
    report.save_seconds = 120.0
    return config


def check_config(config: ConfigDict) -> None:
    """Refuses a number that no run could use, by the name of its field."""
    for field, value in flatten_dict(config.to_dict(), sep=".").items():
        name = field.rpartition(".")[2]
        numbers = [
            x
            for x in (value if isinstance(value, tuple) else [value])
            if isinstance(x, int | float)
        ]
        if name in _SIZES.split() and not min(numbers, default=0) > 0:
            raise InputError(f"{field} must be above 0, got {value}")
        if name in _FRACTIONS.split() and not 0 <= value <= 1:
            raise InputError(f"{field} must be from 0 to 1, got {value}")
        if not all(0 <= number < math.inf for number in numbers) and name not in _SIGNED:
            raise InputError(f"{field} must be finite and not negative, got {value}")


def with_variant(
    config: ConfigDict, variant: str, variants: Mapping[str, Callable[[ConfigDict], None]]
) -> ConfigDict:
    """Applies what follows the colon in --config=FILE:VARIANT; "a+b" applies a, then b."""
    for name in filter(None, variant.split("+")):
        if name not in variants:
            raise InputError(f"no variant {name!r}; choose from {', '.join(variants)}")
        variants[name](config)
    return config
