"""Runs an experiment: python -m gunet_jax.main --config=configs/itmo.py[:VARIANT]."""

import logging as std_logging
import re
import sys
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

from absl import app, flags, logging
from ml_collections import config_flags

from gunet_jax.errors import InputError
from gunet_jax.inference.compiling import keep_compilations
from gunet_jax.training.cpu import reusing_memory, share_one_heap
from gunet_jax.training.hosts import join_hosts

_CONFIG = config_flags.DEFINE_config_file("config", None, "A file in configs/, with :VARIANT.")
_WORKDIR = flags.DEFINE_string("workdir", None, "By default runs/<config>-<variant>.")
_MODE = flags.DEFINE_enum("mode", "train", ["train", "eval", "benchmark"], "What to do.")
_COORDINATOR = flags.DEFINE_string("coordinator", "", "With several hosts, the first's NAME:PORT.")
_HOST_COUNT = flags.DEFINE_integer("host_count", 1, "How many hosts train together.")
_HOST_INDEX = flags.DEFINE_integer("host_index", 0, "Which of them this is, from 0.")


def _with_packaged_config(argument: str) -> str:
    """Away from a checkout, configs/NAME.py is the copy inside the package."""
    found = re.fullmatch(r"(--?config=|)(?:\./)?(configs/\w+\.py)(:.*|)", argument)
    if not found or Path(found[2]).exists():
        return argument
    return f"{found[1]}{files('gunet_jax.configs') / Path(found[2]).name}{found[3]}"


def _default_workdir() -> Path:
    path, _, variant = config_flags.get_config_filename(flags.FLAGS["config"]).partition(".py")
    return Path("runs", f"{Path(path).name}-{variant.lstrip(':') or 'default'}")


def _is_worth_showing(record: std_logging.LogRecord) -> bool:
    """Hides Orbax's messages, of which each save sends dozens through the same logger."""
    return record.levelno >= std_logging.ERROR or record.pathname.startswith(
        str(Path(__file__).parent)
    )


def main(argv: Sequence[str]) -> None:
    if len(argv) > 1:
        raise InputError(f"unexpected arguments {argv[1:]}")
    logging.get_absl_handler().addFilter(_is_worth_showing)
    keep_compilations()
    if _MODE.value == "train":
        share_one_heap()
    if _HOST_COUNT.value > 1:
        if _MODE.value != "train":
            raise InputError("several hosts can only train")
        join_hosts(_COORDINATOR.value, _HOST_COUNT.value, _HOST_INDEX.value)
    config, workdir = _CONFIG.value, Path(_WORKDIR.value or _default_workdir())
    # Each mode is imported only if it runs, since its libraries take seconds to load.
    if _MODE.value == "benchmark":
        from gunet_jax.bench.suite import run_benchmark as run
    elif config.task == "spectral":
        from gunet_jax.spectral.experiment import run_spectral as run
    elif _MODE.value == "train":
        from gunet_jax.zoo.experiments import run_training as run
    else:
        from gunet_jax.training.checkpoints import latest_checkpoint
        from gunet_jax.zoo.experiments import run_evaluation as run

        if _WORKDIR.value and not config.data.test_dir and not latest_checkpoint(workdir):
            raise InputError(f"{workdir}: holds no checkpoint to evaluate")
    print((reusing_memory()(run) if _MODE.value == "train" else run)(config, workdir))


if __name__ == "__main__":
    flags.mark_flag_as_required("config")
    sys.argv = list(map(_with_packaged_config, sys.argv))
    try:
        app.run(main)
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
