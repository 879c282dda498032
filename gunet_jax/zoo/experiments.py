"""Training and evaluation by config, for the command line or a notebook."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
from absl import logging
from ml_collections import ConfigDict

from gunet_jax.errors import InputError
from gunet_jax.itmo.data.dataset import Dataset, scenes_in
from gunet_jax.itmo.evaluation import scoring as itmo_evaluation
from gunet_jax.itmo.gain_task import GainTask
from gunet_jax.itmo.task import ItmoTask
from gunet_jax.refsr import evaluation as refsr_evaluation
from gunet_jax.refsr.data import subjects
from gunet_jax.refsr.paper.task import PaperTask
from gunet_jax.refsr.task import GuidedTask
from gunet_jax.training.checkpoints import check_same_run, latest_checkpoint, read_checkpoint
from gunet_jax.training.hosts import is_first_host
from gunet_jax.training.loop import train
from gunet_jax.training.task import Task
from gunet_jax.training.weights import write_weights
from gunet_jax.zoo.loading import Source, find_weights, load_all, load_expander, load_upscaler


class _Family(NamedTuple):
    """What differs between the values of `config.task`."""

    task: Callable[[ConfigDict], Task]
    test_set: Callable[[Path], Sequence]
    validation_set: Callable[[ConfigDict], Sequence]
    load: Callable[[Source], Any]
    yardsticks: tuple[str, ...]
    evaluate: Callable[..., str]
    briefly: Mapping[str, Any]
    """Changes to `config.eval` for the summary that ends a training run."""


def _itmo_task(config: ConfigDict) -> Task:
    return GainTask(config) if config.model.name == "gain" else ItmoTask(config)


def _refsr_task(config: ConfigDict) -> Task:
    return GuidedTask(config) if config.model.name == "guided" else PaperTask(config)


_FAMILIES = {
    "itmo": _Family(
        _itmo_task,
        scenes_in,
        lambda data: Dataset(data).validation,
        load_expander,
        ("srgb", "gamma", "curve"),
        itmo_evaluation.evaluate,
        {"rivals": "", "table_2": False},
    ),
    "refsr": _Family(
        _refsr_task,
        subjects.subjects_in,
        lambda data: subjects.Dataset(data).validation,
        load_upscaler,
        ("bicubic",),
        refsr_evaluation.evaluate,
        {"rivals": "", "matchers": "l2"},
    ),
}


def _family(config: ConfigDict) -> _Family:
    if config.task not in _FAMILIES:
        raise InputError(f"task must be one of {tuple(_FAMILIES)}, got {config.task!r}")
    return _FAMILIES[config.task]


def create_task(config: ConfigDict) -> Task:
    return _family(config).task(config)


def run_evaluation(config: ConfigDict, workdir: Path, *, brief: bool = False) -> str:
    """Scores the workdir's model, or the shipped one if it has none; returns Markdown.

    `brief` leaves out the rivals and whatever else is slow.
    """
    family, settings = _family(config), ConfigDict(config.eval.to_dict())
    data, subject = config.data, config.eval.shipped
    if checkpoint := latest_checkpoint(workdir):
        subject = workdir
        if not data.train_dir:
            data = ConfigDict({**read_checkpoint(checkpoint).config["data"], "photo_dir": ""})
    else:
        logging.info("%s holds no checkpoint: scoring the shipped %s.", workdir, subject)
    if brief:
        settings.update(family.briefly)
    models = load_all([subject, *settings.rivals.split(","), *family.yardsticks], family.load)
    if config.data.test_dir:
        images, source = family.test_set(Path(config.data.test_dir)), "test images"
    else:
        images = family.validation_set(data)
        source = "validation images" if data.train_dir else "generated validation scenes"
    folder = workdir / ("summary" if brief else "eval")
    tables = family.evaluate(models, images, settings, folder, source=source)
    logging.info("Tables, scores and pictures are in %s.", folder)
    return tables


def run_training(config: ConfigDict, workdir: Path) -> str:
    """Trains, writes the weights file and scores it briefly; returns Markdown."""
    check_same_run(workdir, config)  # This comes before any data is read, so it fails at once.
    if config.data.test_dir:
        # A mistyped folder must not wait for the run's end.
        _family(config).test_set(Path(config.data.test_dir))
    fresh = config.init_from and not latest_checkpoint(workdir)
    start_from = find_weights(config.init_from).variables if fresh else None
    train(create_task(config), config, workdir, start_from)
    checkpoint = latest_checkpoint(workdir)
    assert checkpoint
    weights = read_checkpoint(checkpoint)
    if is_first_host():
        write_weights(workdir / "weights.safetensors", weights)
    if jax.process_count() > 1:
        return f"Trained. To score it, run --mode=eval --workdir={workdir} on one host."
    return run_evaluation(config, workdir, brief=True)
