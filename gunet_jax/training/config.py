"""The config fields that the trainer reads, whatever the task."""

from collections.abc import Callable, Mapping

from ml_collections import ConfigDict

from gunet_jax.errors import InputError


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


def with_variant(
    config: ConfigDict, variant: str, variants: Mapping[str, Callable[[ConfigDict], None]]
) -> ConfigDict:
    """Applies what follows the colon in --config=FILE:VARIANT; "a+b" applies a, then b."""
    for name in filter(None, variant.split("+")):
        if name not in variants:
            raise InputError(f"no variant {name!r}; choose from {', '.join(variants)}")
        variants[name](config)
    return config
