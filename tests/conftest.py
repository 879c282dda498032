import os
from pathlib import Path

# Before JAX starts. Naming the platform also stops it from asking cloud metadata for TPUs.
os.environ.setdefault("JAX_PLATFORMS", "cpu")
os.environ["TPU_SKIP_MDS_QUERY"] = "1"
os.environ["JAX_NUM_CPU_DEVICES"] = "2"
os.environ["JAX_NUMPY_RANK_PROMOTION"] = "raise"
os.environ["JAX_DEFAULT_MATMUL_PRECISION"] = "highest"

import imageio.v3 as iio
import pytest

ROOT = Path(__file__).resolve().parent.parent


@pytest.fixture(scope="session", autouse=True)
def private_compilation_cache(tmp_path_factory):
    import jax

    folder = os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(tmp_path_factory.mktemp("jit")))
    jax.config.update("jax_compilation_cache_dir", folder)


@pytest.fixture(scope="session")
def shared():
    """Real data and golden values, which are not part of the project."""
    folder = ROOT.parent / "shared"
    if not folder.is_dir():
        pytest.skip("needs the reference data in ../shared")
    return folder


@pytest.fixture(scope="session")
def sample_photos():
    return ROOT / "gunet_jax/zoo/photos"


@pytest.fixture(scope="session")
def rocket(sample_photos):
    """A night shot with clipped lamps."""
    return iio.imread(sample_photos / "rocket.jpg")


@pytest.fixture(scope="session")
def coffee(sample_photos):
    return iio.imread(sample_photos / "coffee.png")


@pytest.fixture(scope="session")
def itmo():
    import gunet_jax

    return gunet_jax.load("itmo")


@pytest.fixture(scope="session")
def refsr():
    import gunet_jax

    return gunet_jax.load("refsr")


@pytest.fixture
def gunet(capsys):
    """Runs the command in this process; returns (status, stdout, the lines of stderr)."""
    from gunet_jax.cli.main import main

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return status, out, err.splitlines()

    return run


@pytest.fixture(autouse=True)
def ordinary_priority():
    """Under root, building an AV1 clip leaves this thread real-time, and its children too."""
    if hasattr(os, "sched_getscheduler") and os.sched_getscheduler(0) == os.SCHED_FIFO:
        os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
