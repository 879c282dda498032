"""Training and evaluation by config, for the command line or a notebook."""

from pathlib import Path

from absl import logging
from ml_collections import ConfigDict

from gunet_jax.itmo.data import Dataset, scenes_in
from gunet_jax.itmo.evaluation import evaluate
from gunet_jax.itmo.task import ItmoTask
from gunet_jax.training.checkpoints import check_same_run, latest_checkpoint, read_checkpoint
from gunet_jax.training.loop import train
from gunet_jax.training.weights import write_weights
from gunet_jax.zoo.loading import find_weights, load_all

_LINEARISATIONS = ("srgb", "gamma")


def run_evaluation(config: ConfigDict, workdir: Path, *, brief: bool = False) -> str:
    """Scores the workdir's model, or the shipped one if it has none; returns Markdown.

    `brief` keeps to the release protocol and plain linearisation.
    """
    data, subject, settings = config.data, config.eval.shipped, ConfigDict(config.eval.to_dict())
    if checkpoint := latest_checkpoint(workdir):
        subject = workdir
        if not data.train_dir:
            data = ConfigDict({**read_checkpoint(checkpoint).config["data"], "photo_dir": ""})
    else:
        logging.info("%s holds no checkpoint: scoring the shipped %s.", workdir, subject)
    if config.data.test_dir:
        scenes, source = scenes_in(Path(config.data.test_dir)), "test images"
    else:
        scenes = Dataset(data).validation
        source = "validation images" if data.train_dir else "generated validation scenes"
    if brief:
        settings.update(rivals="", table_2=False)
    models = load_all([subject, *settings.rivals.split(","), *_LINEARISATIONS])
    folder = workdir / ("summary" if brief else "eval")
    tables = evaluate(models, scenes, settings, folder, source=source)
    logging.info("Tables, scores and pictures are in %s.", folder)
    return tables


def run_training(config: ConfigDict, workdir: Path) -> str:
    """Trains, writes the weights file and scores it briefly; returns Markdown."""
    check_same_run(workdir, config)  # Before any data is read, so a refusal comes at once.
    if config.data.test_dir:
        scenes_in(Path(config.data.test_dir))  # A mistyped folder must not wait for the run's end.
    fresh = config.init_from and not latest_checkpoint(workdir)
    train(
        ItmoTask(config),
        config,
        workdir,
        find_weights(config.init_from).variables if fresh else None,
    )
    checkpoint = latest_checkpoint(workdir)
    assert checkpoint
    write_weights(workdir / "weights.safetensors", read_checkpoint(checkpoint))
    return run_evaluation(config, workdir, brief=True)
