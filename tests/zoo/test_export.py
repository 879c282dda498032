import numpy as np
import pytest

import gunet_jax

onnxruntime = pytest.importorskip("onnxruntime")
pytest.importorskip("jax2onnx")


def check(session, model, photo):
    photo = (photo / 255).astype(np.float32)
    (light,) = session.run(["light"], {"photo": photo[None]})
    np.testing.assert_allclose(light[0], model(photo), atol=1e-3, rtol=0)


def test_itmo_exports_for_any_size(gunet, itmo, rocket, tmp_path):
    assert gunet("export", "--model", "itmo", "-o", tmp_path / "m.onnx")[0] == 0
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    panorama = np.hstack([rocket[:300, :300], rocket[:300, 299::-1]])
    for photo in (rocket, rocket[:33, :21], panorama, rocket[:300, :600], 0 * rocket[:9]):
        check(session, itmo, photo)


def test_the_papers_network_exports_at_a_size(gunet, rocket, tmp_path):
    assert (
        gunet("export", "--model=itmo-paper", "--size=601x400", "-o", tmp_path / "m.onnx")[0] == 0
    )
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    check(session, gunet_jax.load("itmo-paper"), rocket[:400, :601])


@pytest.mark.parametrize(
    ("flag", "cause"),
    [("--size=big", "1920x1080"), ("--model=refsr", "upscales"), ("--model=kov", "formula")],
)
def test_what_cannot_be_exported_gets_one_line(gunet, tmp_path, flag, cause):
    status, _, (line,) = gunet("export", flag, "-o", tmp_path / "m.onnx")
    assert status == 1 and cause in line and not list(tmp_path.iterdir())
