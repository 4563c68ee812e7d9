import os
import subprocess
import sys

import jax
import matplotlib
import pytest
from hypothesis import settings
from matplotlib import pyplot

# Compiling is most of the suite's time, and jax 0.10's older CPU code generator is a third faster.
if jax.__version_info__ < (0, 11):
    quicker = "--xla_cpu_use_fusion_emitters=false --xla_backend_optimization_level=1"
    os.environ.setdefault("XLA_FLAGS", quicker)
matplotlib.use("Agg")
jax.config.update("jax_numpy_rank_promotion", "raise")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and jax.default_backend() != "gpu":
        pytest.skip("needs a GPU")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture
def command(tmp_path):
    """Run `sparse-ae` in a fresh process, in `tmp_path`."""

    def run(*arguments, stdin=None):
        return subprocess.run(
            [sys.executable, "-m", "sparse_ae_jax.cli", *map(str, arguments)],
            cwd=tmp_path,
            env=os.environ | {"JAX_COMPILATION_CACHE_DIR": str(tmp_path / "compiled")},
            input=stdin,
            capture_output=True,
            text=True,
            check=False,
        )

    return run
