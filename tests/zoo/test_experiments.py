import csv
import html.parser
import os
import subprocess
import sys

import jax
import numpy as np
import pytest
from PIL import Image

import gunet_jax
from configs import itmo, spectral
from gunet_jax.errors import InputError
from gunet_jax.itmo.data.scenes import generate_scene
from gunet_jax.media.codecs.exr import write_exr
from gunet_jax.spectral.experiment import run_spectral
from gunet_jax.training import hosts, step
from gunet_jax.zoo.experiments import create_task, run_evaluation, run_training
from gunet_jax.zoo.loading import find_weights


@pytest.fixture(scope="module")
def main(tmp_path_factory, request):
    folder, root = tmp_path_factory.mktemp("main"), request.config.rootpath

    def run(*flags):
        command = [sys.executable, "-m", "gunet_jax.main", f"--config={root}/configs/itmo.py:smoke"]
        environment = {**os.environ, "PYTHONPATH": str(root)}
        return subprocess.run(
            [*command, *flags], cwd=folder, env=environment, capture_output=True, text=True
        )

    return run, run(), folder / "runs/itmo-smoke"


def test_smoke_trains_evaluates_and_restores(main, rocket):
    _, result, workdir = main
    assert result.returncode == 0, result.stderr
    assert "GENERATED" in result.stderr and "| itmo-smoke |" in result.stdout
    restored, exported = (
        gunet_jax.load(p)(rocket[:33, :21]) for p in (workdir, workdir / "weights.safetensors")
    )
    assert np.isfinite(restored).all()
    np.testing.assert_array_equal(restored, exported)


def test_another_model_is_refused_in_one_line(main):
    result = main[0]("--config.model.unet.fuse=nearest")
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1 and "model.unet.fuse" in line and "--workdir" in line


def test_an_untrained_network_is_not_scored(main, tmp_path):
    (tmp_path / "checkpoints").mkdir()
    (tmp_path / "checkpoints/0").symlink_to(main[2] / "checkpoints/0")
    with pytest.raises(InputError, match="untrained"):
        run_evaluation(itmo.get_config("smoke"), tmp_path)


def test_a_missing_folder_is_named(tmp_path):
    config = itmo.get_config("smoke")
    config.data.train_dir = str(tmp_path / "nowhere")
    with pytest.raises(InputError, match="nowhere: no such folder"):
        run_training(config, tmp_path / "run")
    assert not list(tmp_path.iterdir())


def test_the_paper_variant_has_the_papers_settings():
    config = itmo.get_config("paper")
    assert (config.steps, config.batch_size, config.data.crop) == (720_000, 32, 256)
    assert (config.optimizer.name, config.optimizer.learning_rate) == ("adam", 3e-4)
    assert (config.loss, config.data.inputs) == ("l1_cosine", "tone_mappers")
    assert gunet_jax.UNet(**config.model.unet) == gunet_jax.UNet()


def test_evaluation_writes_every_result_and_names_stay_text(tmp_path):
    names = ["=1+1.exr", "<img src=x onerror=alert(1)>.exr"]
    for seed, name in enumerate(names):
        write_exr(tmp_path / "in" / name, generate_scene(seed, (48, 64)))
    config = itmo.get_config()
    config.data.test_dir, config.eval.rivals = str(tmp_path / "in"), "aky"
    tables = run_evaluation(config, tmp_path)
    assert tables.count("| itmo |") == tables.count("| gamma |") == tables.count("| aky |") == 3
    with (tmp_path / "eval/scores.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert {row["image"] for row in rows} == {"'=1+1.exr", names[1]}
    assert len(rows) == 2 * 5 * (7 + 2 * 2)
    assert len(list(tmp_path.glob("eval/violins-*.png"))) == 4

    page, sources, texts = html.parser.HTMLParser(), [], []
    page.handle_starttag = lambda _, attributes: sources.extend(
        v for k, v in attributes if k == "src"
    )
    page.handle_data = texts.append
    page.feed((tmp_path / "eval/report.html").read_text())
    assert set(names) <= set(texts)
    assert len(sources) == 4 + 2 * 6 and all(s.startswith("data:image/") for s in sources)


def test_a_real_pair_is_scored_on_a_screen_beside_the_photo_and_the_curve(tmp_path, coffee):
    plain = ((coffee / 255 + 0.055) / 1.055) ** 2.4
    write_exr(tmp_path / "in/a.exr", plain * 2 ** (1.3 * plain @ [[0.2126], [0.7152], [0.0722]]))
    Image.fromarray(coffee).save(tmp_path / "in/a.png")
    config = itmo.get_config("release")
    config.data.test_dir, config.eval.rivals = str(tmp_path / "in"), ""
    rows = [line.strip("| ").split(" | ") for line in run_evaluation(config, tmp_path).splitlines()]
    scores = {row[0]: row[1:3] for row in rows}
    assert float(scores["curve"][0]) > 40 > float(scores["itmo"][0]) > float(scores["srgb"][0])
    assert float(scores["srgb"][1]) == 0 and float(scores["curve"][1]) > 0.7


def test_itmo_fine_tunes_on_small_crops_of_the_papers_inputs():
    config = itmo.get_config("release")
    config.data.update(inputs="tone_mappers", crop=24, generated_scenes=2, overlays=1)
    task = create_task(config)
    pool = hosts.place_pools([task.pool(0)])
    state = step.initializer(task, config).eval_shape(pool)
    step.create_train_step(task, config).trace(state, pool)
    shapes = jax.tree.map(np.shape, [state["variables"], find_weights("itmo").variables])
    assert shapes[0] == shapes[1]


def test_the_spectral_experiment_finds_the_transposed_checkerboard(tmp_path):
    tables = run_spectral(spectral.get_config("smoke"), tmp_path)
    cells = [line.split(" | ") for line in tables.splitlines() if " ± " in line and "|" in line]
    peaks = {row[0].lstrip("| "): float(row[1].split()[0]) for row in cells}
    assert peaks["U1"] > peaks["GUNet"] + 1.5
    assert {path.name for path in tmp_path.glob("*.png")} == {
        f"figure-{n}.png" for n in (1, 3, 4, 7, 9)
    }
