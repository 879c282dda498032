"""data/format-1 is the workdir of `configs/itmo.py:smoke` under version 0.1.0, on two devices."""

import shutil
from pathlib import Path

import jax
import numpy as np

import gunet_jax
from configs.itmo import get_config
from gunet_jax.itmo.task import ItmoTask
from gunet_jax.training.loop import train
from gunet_jax.zoo.loading import find_weights

WORKDIR = Path(__file__).parents[1] / "data/format-1"


def test_both_open_whole_from_a_read_only_copy(tmp_path, monkeypatch, rocket):
    monkeypatch.chdir(tmp_path)
    paths = sorted(Path(shutil.copytree(WORKDIR, "copy")).rglob("*"))
    for path in paths:
        path.chmod(0o555)
    checkpoint, file = (find_weights(p).variables for p in ("copy", "copy/weights.safetensors"))
    jax.tree.map(np.testing.assert_array_equal, checkpoint, file)
    light = gunet_jax.load("copy")(rocket[::16, ::16])
    np.testing.assert_allclose(light, np.load(WORKDIR / "rocket.npy"), rtol=1e-3)
    assert sorted(Path("copy").rglob("*")) == paths


def test_the_run_resumes(tmp_path):
    config = get_config("smoke")
    config.steps = 11
    after = train(ItmoTask(config), config, shutil.copytree(WORKDIR, tmp_path / "run"))
    before = find_weights(WORKDIR).variables
    change = jax.tree.map(lambda a, b: abs(a - b).max(), after["params"], before["params"])
    assert 0 < max(jax.tree.leaves(change)) < 3 * config.optimizer.learning_rate
