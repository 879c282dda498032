"""Nothing is lost, whatever the order of the arguments and however a run ends."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from PIL import Image

from gunet_jax.cli.jobs import plan_expand, plan_upscale
from gunet_jax.cli.main import _parse
from gunet_jax.media.hdr import read_hdr
from gunet_jax.zoo.loading import SHIPPED

GUNET = [sys.executable, "-m", "gunet_jax.cli"]


@pytest.fixture
def photos(coffee):
    def save(*names):
        for name in names:
            Path(name).parent.mkdir(exist_ok=True)
            Image.fromarray(coffee[:48, :64]).save(name)

    return save


@pytest.fixture
def tampering(tmp_path_factory, monkeypatch):
    """Runs the given code at the start of every Python process that the test starts."""

    def install(code):
        folder = tmp_path_factory.mktemp("site")
        (folder / "sitecustomize.py").write_text(code)
        monkeypatch.syspath_prepend(folder)
        monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))

    return install


@pytest.mark.parametrize("flag", ["expand --preview", "expand --prev", "upscale --usage"])
@pytest.mark.parametrize("inputs", [["a.jpg"], ["a.jpg", "b.jpg"], ["a.jpg", "b.jpg", "c.jpg"]])
def test_a_photo_after_a_picture_flag_is_an_input(photos, flag, inputs):
    photos(*inputs)
    args = _parse([*flag.split(), *inputs, "-o", "out/", "--overwrite"])
    jobs, refusals = (plan_expand if "expand" in flag else plan_upscale)(args)
    assert [str(job.source) for job in jobs] == inputs and not refusals
    assert {job.picture.parent for job in jobs} == {Path("out")}


@pytest.mark.parametrize(
    "arguments",
    [
        "expand b.jpg --preview a.jpg -o out/",
        "expand b.jpg -o b.exr --preview=a.jpg",
        "expand -o out/ b.jpg --preview a.jpg",
        "upscale b.jpg -o out/ --usage a.jpg",
    ],
)
def test_a_picture_flag_never_replaces_a_photo(gunet, photos, arguments):
    photos("a.jpg", "b.jpg")
    before = Path("a.jpg").read_bytes()
    status, _, (line,) = gunet(*arguments.split(), "--overwrite")
    assert status == 1 and "would replace a.jpg" in line and Path("a.jpg").read_bytes() == before


@pytest.mark.parametrize("name", ["look.png", "look.jpg"])
@pytest.mark.parametrize("form", ["a.jpg --preview NAME", "--preview NAME a.jpg"])
def test_a_named_picture_is_written_and_written_again(gunet, photos, name, form):
    photos("a.jpg")
    arguments = ["expand", *form.replace("NAME", name).split(), "-o", "a.exr", "--overwrite"]
    assert gunet(*arguments, "--model", "gamma") == (0, "", [])
    first = Path(name).read_bytes()
    assert gunet(*arguments, "--model", "itmo") == (0, "", [])
    assert Path(name).read_bytes() != first and set(os.listdir()) == {"a.jpg", "a.exr", name}


def test_no_kind_of_failure_ends_a_batch(gunet, photos, tampering):
    photos(*(f"in/{name}.png" for name in ("a", "bug", "crash", "full", "good", "killed", "z")))
    tampering("""
import os, pathlib, resource
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
read = pathlib.Path.read_bytes
def read_or_fail(path):
    if path.stem in ("crash", "killed"):
        os.kill(os.getpid(), {"crash": 11, "killed": 9}[path.stem])
    if path.stem in ("full", "bug"):
        raise {"full": MemoryError, "bug": KeyError}[path.stem]("x")
    return read(path)
pathlib.Path.read_bytes = read_or_fail
""")
    status, _, lines = gunet("upscale", "in", "-o", "out", "--model", "bicubic")
    bug, crash, full, killed = sorted(lines)
    assert status == 1 and sorted(os.listdir("out")) == ["a.png", "good.png", "z.png"]
    assert "bug.png: failed through a bug in gunet" in bug and "KeyError" in bug
    assert "crash.png" in crash and "Segmentation fault" in crash
    assert "full.png: there was not enough memory" in full and "killed.png" in killed


def test_a_bug_in_a_codec_of_ours_is_not_blamed_on_the_file(gunet, photos, monkeypatch):
    photos("a.png")
    monkeypatch.setattr("gunet_jax.media.codecs.png._color_space", lambda *given: [][0])
    status, _, (line,) = gunet("expand", "a.png", "-o", "a.exr", "--model", "gamma")
    assert status == 1 and "a bug in gunet" in line and "IndexError" in line


def test_a_batch_that_cannot_start_says_why_once(gunet, photos):
    photos("a.png", "b.png")
    status, _, (line,) = gunet("expand", ".", "-o", "out", "--model", "missing")
    assert status == 1 and "missing: not a workdir" in line


def test_skipped_files_are_counted(photos, capsys):
    photos("in/a.jpg")
    for name in ("b.HIF", "c.m2ts", "d.3gp", "e.dng", "f.jxl", "g.exr", "a.exr", ".hidden"):
        Path("in", name).touch()
    jobs, _ = plan_expand(_parse(["expand", "in", "-o", "out"]))
    assert [job.source.stem for job in jobs] == list("abcd")
    assert "skipped 4 files of other kinds (.dng, .exr, .jxl)" in capsys.readouterr().err
    jobs, _ = plan_expand(_parse(["expand", "in", "-o", "out", "--format", "avif"]))
    assert (jobs[0].source.name, jobs[-1].source.name, len(jobs)) == ("a.jpg", "g.exr", 5)


@pytest.mark.parametrize("folder", ["out", "in"])
def test_a_rerun_finishes_a_folder(gunet, photos, folder):
    photos("in/a.jpg", "in/b.jpg", "in/c.jpg")
    arguments = ["-o", f"{folder}/", "--format", "png", "--model", "gamma"]
    assert gunet("expand", "in/a.jpg", *arguments, "--preview")[0] == 0
    assert gunet("expand", "in/b.jpg", *arguments)[0] == 0
    finished = {path: path.stat().st_mtime_ns for path in Path(folder).iterdir()}
    status, _, (line,) = gunet("expand", "in", *arguments, "--preview")
    assert status == 0 and "kept 1 result" in line
    assert {path: path.stat().st_mtime_ns for path in finished} == finished
    assert len(list(Path(folder).glob("*.png"))) == 6
    os.utime("in/a.jpg", (time.time() + 10,) * 2)
    status, _, (stale, kept) = gunet("expand", "in", *arguments, "--preview")
    assert status == 1 and "a.png exists" in stale and "kept 2 results" in kept


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize(
    ("ending", "inputs"),
    [(signal.SIGINT, "a.png"), (signal.SIGTERM, "a.png b.png"), (signal.SIGKILL, "a.png")],
)
def test_a_signal_ends_a_run_at_once_and_leaves_no_partial_file(
    gunet, photos, tampering, ending, inputs
):
    photos("a.png", "b.png")
    tampering("""
import pathlib, signal, time
signal.signal(signal.SIGINT, signal.default_int_handler)
pathlib.Path.replace = lambda *given: time.sleep(100)
""")
    arguments = ["upscale", *inputs.split(), "-o", "out/", "--model", "bicubic"]
    with psutil.Popen([*GUNET, *arguments], stderr=subprocess.PIPE) as process:
        try:
            wait_for(lambda: len(list(Path("out").glob(".*"))) == len(inputs.split()))
            children = process.children()
            process.send_signal(ending)
            status = process.wait(2)
        finally:
            if process.is_running():
                process.kill()
        assert not process.stderr.read() and not any(child.is_running() for child in children)
    if ending != signal.SIGKILL:
        assert status == 128 + ending and not os.listdir("out")
        return
    others = Path("out", f".gunet-{os.getppid()}-0.partial")
    others.touch()
    assert gunet(*arguments)[0] == 0 and set(os.listdir("out")) == {"a.png", others.name}


def test_a_truncated_compilation_heals(tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path / "cache"))
    code = """
import pathlib, jax
from gunet_jax.inference.compiling import keep_compilations
keep_compilations()
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
def double(x): return 2 * x
for run in range(2):
    print(jax.jit(double)(21))
    (entry,) = pathlib.Path("cache").glob("jit_double*-cache")
    print(entry.stat().st_size)
    entry.write_bytes(entry.read_bytes()[:100])
    jax.clear_caches()
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    first, size, second, healed_size = map(int, result.stdout.split())
    assert (first, second, result.stderr) == (42, 42, "") and healed_size > size / 2 > 100


def test_expand_loads_a_model_from_a_file(gunet, itmo, rocket):
    Image.fromarray(photo := rocket[300:]).save("a.png")
    Path("mine.safetensors").write_bytes(SHIPPED["itmo"].read_bytes())
    for model in ("mine.safetensors", "gamma"):
        assert gunet("expand", "a.png", "-o", f"{model}.exr", "--model", model) == (0, "", [])
    np.testing.assert_allclose(read_hdr(Path("mine.safetensors.exr")), itmo(photo), 1e-3, 1e-6)
    assert read_hdr(Path("gamma.exr")).max() < 0.7 * itmo(photo).max()
