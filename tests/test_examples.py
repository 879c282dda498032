import re
import runpy
import sys

import imageio.v3 as iio
import jax


def test_the_python_manual_runs(request, monkeypatch):
    monkeypatch.chdir(request.config.rootpath)
    manual = (request.config.rootpath / "docs/python.md").read_text()
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)), names)
    assert names["hdr"].max() > 1 and names["q"].shape == names["x"].shape
    assert names["big"].shape[0] == 4 * names["small"].shape[0]


def test_a_users_unet_trains_under_their_pmap(request):
    names = runpy.run_path(f"{request.config.rootpath}/examples/own_unet.py")
    assert len(names["noisy"]) == jax.local_device_count() and names["loss"] < 0.2**2 / 3
    noisy, clean = (names[name].reshape(-1, 24, 24, 3) for name in ("noisy", "clean"))
    *_, in_parallel = names["step"](names["params"], names["state"], names["noisy"], names["clean"])
    assert abs(in_parallel - jax.jit(names["error"])(names["params"], noisy, clean)) < 1e-6


def test_a_users_task_trains_and_restores(request, coffee, tmp_path, monkeypatch, capsys):
    for folder, image in (("in", coffee), ("out", 255 - coffee)):
        (tmp_path / folder).mkdir()
        for i in range(5):
            iio.imwrite(tmp_path / folder / f"{i}.png", image[i % 3 :: 3, i::4])
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["own_task.py", "in", "out", "run", "150"])
    runpy.run_path(f"{request.config.rootpath}/examples/own_task.py", run_name="__main__")
    assert float(capsys.readouterr().out.split()[-1]) < 0.1
