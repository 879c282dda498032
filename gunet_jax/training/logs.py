"""Progress on the terminal and in TensorBoard."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import tensorboardX
from absl import logging
from tqdm import tqdm

from gunet_jax.media.photo import write_picture
from gunet_jax.training.hosts import is_first_host
from gunet_jax.training.task import Validation


class Logs:
    """Use it in a `with`, which flushes the events. Only the first host shows or writes any."""

    def __init__(self, workdir: Path, first_step: int, last_step: int) -> None:
        self._workdir = workdir
        # Purging hides what a killed run logged after its last checkpoint.
        self._writer = tensorboardX.SummaryWriter(
            str(workdir / "logs"), purge_step=first_step + 1, write_to_disk=is_first_host()
        )
        self.bar = tqdm(
            initial=first_step,
            total=last_step,
            unit="step",
            mininterval=1,
            disable=not is_first_host(),
        )

    def __enter__(self) -> "Logs":
        return self

    def __exit__(self, *exception: object) -> None:
        self.bar.close()
        self._writer.close()

    def training(self, step: int, measurements: Sequence[Mapping[str, float]]) -> None:
        """Records the means over the steps since the last call."""
        means = {name: np.mean([m[name] for m in measurements]) for name in measurements[0]}
        for name, mean in means.items():
            self._writer.add_scalar(f"train/{name}", mean, step)
        self.bar.set_postfix(loss=f"{means['loss']:.4g}", refresh=False)

    def validation(self, step: int, result: Validation) -> None:
        for name, score in result.scores.items():
            self._writer.add_scalar(f"validation/{name}", score, step)
        for name, picture in result.pictures.items():
            self._writer.add_image(name, picture, step, dataformats="HWC")
            write_picture(self._workdir / f"{name}.png", picture)
        self._writer.flush()
        with tqdm.external_write_mode():
            scores = ", ".join(f"{name} {score:.4g}" for name, score in result.scores.items())
            logging.info("Validation at step %d: %s", step, scores)
