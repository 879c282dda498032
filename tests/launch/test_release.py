import os
import subprocess
import sys

import pytest

# Stands in for the trainer: its weights tell which config and which start made them.
_PYTHON = f"""#!{sys.executable}
import pathlib, sys
flags = dict(x[2:].split("=", 1) for x in sys.argv[3:])
folder, start = pathlib.Path(flags["workdir"]), flags.get("config.init_from")
folder.mkdir(parents=True, exist_ok=True)
history = pathlib.Path(start).read_text() if start else ""
(folder / "weights.safetensors").write_text(history + flags["config"].split(":")[1] + " ")
"""


@pytest.mark.parametrize("flags", [["--workdir=my run"], ["--workdir", "my run"]])
def test_the_released_weights_are_those_of_the_given_workdir(tmp_path, request, flags):
    (tmp_path / "python").write_text(_PYTHON)
    (tmp_path / "python").chmod(0o755)
    environment = {**os.environ, "PATH": f"{tmp_path}:{os.environ['PATH']}", "OUT": "out"}
    script = request.config.rootpath / "launch/release.sh"
    subprocess.run([script, "refsr", ".", *flags], env=environment, cwd=tmp_path, check=True)
    for path in ("out/refsr.safetensors", "my run/weights.safetensors"):
        assert (tmp_path / path).read_text() == "release-single release "
