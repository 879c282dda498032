"""A new paired-image task on the trainer: python own_task.py INPUT_DIR TARGET_DIR WORKDIR [STEPS]

The two folders hold photos of the same names and sizes. The same command resumes.
"""

import sys
from pathlib import Path
from typing import Any

import jax
import numpy as np

import gunet_jax
from gunet_jax.media.files import find_files, fingerprint
from gunet_jax.media.photo import read_8_bits
from gunet_jax.training.config import trainer_config
from gunet_jax.training.loop import train
from gunet_jax.training.task import Example, Validation, Variables
from gunet_jax.zoo.loading import find_weights

SIDE, CROP = 128, 32


class PairedImages:
    """Implements `gunet_jax.training.task.Task`. The last pair is held out."""

    model = gunet_jax.UNet(features=(8,), bottleneck=1)
    steps_per_pool = None  # One pool holds all the data.

    def __init__(self, input_dir: Path, target_dir: Path) -> None:
        inputs = find_files(input_dir, (".png", ".jpg"))
        pairs = [(path, target_dir / path.relative_to(input_dir)) for path in inputs]
        self.fingerprint = fingerprint(path for pair in pairs for path in pair)
        corners = [[read_8_bits(path)[:SIDE, :SIDE] for path in pair] for pair in pairs]
        self.pairs = np.array(corners, np.float32) / 255

    def pool(self, index: int) -> np.ndarray:
        return self.pairs[:-1]

    def example(self, key: jax.Array, pool: jax.Array) -> Example:
        limits = np.array([len(pool), SIDE - CROP + 1, SIDE - CROP + 1])
        pair, top, left = jax.random.randint(key, (3,), 0, limits)
        source, target = jax.lax.dynamic_slice(
            pool, (pair, 0, top, left, 0), (1, 2, CROP, CROP, 3)
        )[0]
        return {"inputs": (source,), "target": target}

    def loss(self, prediction: jax.Array, batch: Example) -> jax.Array:
        return abs(prediction - batch["target"]).mean()

    def validate(self, variables: Variables) -> Validation:
        source, target = self.pairs[-1]
        outputs: Any = jax.jit(self.model.apply)(variables, source[None])
        picture = np.hstack([source, outputs[0].clip(0, 1), target])
        error = float(abs(outputs[0] - target).mean())
        return Validation({"error": error}, {"validation": (255 * picture).astype(np.uint8)})


if __name__ == "__main__":
    input_dir, target_dir, workdir = map(Path, sys.argv[1:4])
    task, config = PairedImages(input_dir, target_dir), trainer_config("paired images")
    config.steps = int(sys.argv[4]) if sys.argv[4:] else 300
    config.optimizer.learning_rate = 1e-2
    train(task, config, workdir)

    # A checkpoint names no code, so restoring it takes your own model.
    print("held-out error:", task.validate(find_weights(workdir).variables).scores["error"])
