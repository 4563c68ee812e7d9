import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr

import sparse_ae_jax as sae
from sparse_ae_jax import NormSGD, metrics, planted, settings
from sparse_ae_jax.experiments import plan, programs

PROBLEM = planted.Mixture(atoms=3, dim=6)


def sweep(problem=PROBLEM, steps=300, runs=8, **fields):
    return sae.sweep(problem, NormSGD(**{"width": 8} | fields), steps, runs=runs, seed=5)


class Corners(sae.Problem):
    dim: int = settings.static(default=2)
    scale: float = 1.0

    def init(self, key):
        return sae.World(jnp.eye(self.dim))

    def sample(self, key, world, count):
        codes = jax.nn.one_hot(jax.random.bits(key, (count,)) % self.dim, self.dim)
        return sae.Batch(self.scale * codes, codes)


class Sum(sae.Method):
    """Adds up its samples, so its outcome shows exactly which ones it saw."""

    decay: float = 1.0

    def init(self, key, problem, world):
        return jnp.zeros((self.width, problem.dim))

    def step(self, state, x, index, steps):
        return self.decay * state + x

    def directions(self, state):
        return state


@pytest.fixture(scope="module")
def grid():
    problem = planted.Mixture(atoms=3, dim=6, noise=[0.01, 0.05])
    method = NormSGD(width=[8, 5], norm=np.array([1.5, 2]))
    return sae.sweep(problem, method, 300, runs=4, seed=5, record=["phi"])


def test_axes_and_steps(grid):
    assert grid["recovery_error"].dims == ("noise", "width", "norm", "run", "step")
    assert grid["diverged"].dims == ("noise", "width", "norm", "run")
    assert grid["step"].values.tolist() == [0, 1, 3, 10, 16, 25, 40, 63, 100, 158, 251, 300]
    assert grid["phi"].sel(width=5).isnull().all(("noise", "norm", "run", "step")).sum() == 3
    assert grid["rate"].sel(norm=2, width=8, noise=0.01) == 2 * 3 * 4
    assert (grid["form"] == ("tiled" if jax.default_backend() == "cpu" else "blocked")).all()
    np.testing.assert_allclose(grid["measured_coherence"], 1 / 24, rtol=1e-4)
    assert grid.attrs["seed"] == 5 and grid.attrs["jax"] == jax.__version__


def test_each_run_agrees_with_train_and_can_be_replayed(grid):
    point = {"noise": 0.05, "width": 5, "norm": 2.0}
    key = jax.random.fold_in(jax.random.key(5), 3)
    problem, method = dataclasses.replace(PROBLEM, noise=0.05), NormSGD(width=5, norm=2.0)
    run = sae.train(key, problem, method, 300, record=["phi"])
    expected = grid["recovery_error"].sel(**point, run=3)
    np.testing.assert_allclose(run.history["recovery_error"], expected, rtol=2e-3)
    again = sae.replay(grid, run=3, **point)
    np.testing.assert_array_equal(again.params.weights, run.params.weights)
    final = metrics.recovery_error(again.params.weights, again.world.dictionary)
    assert final == pytest.approx(expected[-1].item(), rel=2e-3)
    with pytest.raises(ValueError, match="say which noise"):
        sae.replay(grid, run=0)


def test_new_numbers_and_steps_compile_nothing():
    def counts():
        loops = sum(programs.advancer(one_core)._cache_size() for one_core in (False, True))
        return programs.start._cache_size(), loops

    sweep()
    compiled = counts()
    sweep(norm=[2, 2.5], runs=4, steps=77)
    assert counts() == compiled
    sweep(start="gaussian")
    assert counts()[1] == compiled[1]


def test_a_usual_record_can_be_left_out():
    result = sae.sweep(Corners(), Sum(width=2), 3, runs=1, record="-recovery_error")
    assert "recovery_error" not in result
    assert "recovered" in result


def test_samples_depend_on_neither_batching_nor_steps_nor_records(monkeypatch):
    ordered = Sum(width=1, decay=0.99)

    def errors(steps, runs, **options):
        result = sae.sweep(Corners(dim=3), ordered, steps, runs=runs, record="phi", **options)
        return result["phi"].sel(step=100, run=[0, 1, 2], neuron=0)

    first = errors(100, 3)
    assert len(set(first.values.tolist())) == 3
    monkeypatch.setattr(plan, "chunk_size", lambda *_: 4)
    np.testing.assert_allclose(errors(900, 7, record_at=[100, 129]), first, rtol=1e-6)


def test_a_run_that_diverges_is_flagged_and_harms_no_other():
    with pytest.warns(RuntimeWarning, match="4 of 8 runs diverged"):
        mixed = sweep(rate=[10.0, 1e38], offset=50.0, runs=4)
    assert mixed["diverged"].values.tolist() == [[False] * 4, [True] * 4]
    last = mixed.sel(rate=1e38, step=300)
    assert last["recovery_error"].isnull().all() and (last["recovered"] == 0).all()
    calm = sweep(rate=[10.0, 20.0], offset=50.0, runs=4)
    np.testing.assert_array_equal(mixed["recovery_error"][0], calm["recovery_error"][0])


def test_several_methods_share_a_result():
    methods = {"plain": Sum(width=1), "leaky": Sum(width=1, decay=[0.5, 1.0])}
    error = sae.sweep(Corners(dim=3), methods, 100, runs=3, record="phi")["phi"].sel(neuron=0)
    assert error.dims == ("algorithm", "decay", "run", "step")
    np.testing.assert_array_equal(error.sel(algorithm="plain", decay=0.5), error.loc["leaky", 1.0])
    assert (error.loc["leaky", 0.5] != error.loc["leaky", 1.0]).any()


def test_a_users_own_jit_and_vmap_over_settings():
    def final(method):
        return sae.train(jax.random.key(0), Corners(), method, 5).params.sum()

    totals = jax.jit(jax.vmap(final))(Sum(width=1, decay=jnp.array([1.0, 0.5])))
    np.testing.assert_allclose(totals, [5, 2 - 0.5**4])
    with pytest.raises(ValueError, match="train takes one value of width"):
        sae.train(jax.random.key(0), PROBLEM, NormSGD(width=[4, 8]))


def test_float64_reaches_the_workers():
    with jax.enable_x64():
        result = sae.sweep(Corners(dim=3), Sum(width=1), 10, runs=2)
    values = result["recovery_error"].values
    assert values.dtype == np.float64 and (values != np.float32(values)).any()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sweep(width=-4), "width must be at least 1, got -4"),
        (lambda: sweep(width=[8, 2.5]), "width must be a whole number"),
        (lambda: sweep(width=[]), "width must hold one or more different values"),
        (lambda: sweep(norm=[2.0, 2.0]), "norm must hold one or more different values"),
        (lambda: sweep(norm=float("nan")), "norm must be finite, got nan"),
        (lambda: sweep(rate=[1.0, -0.1]), "rate must be above 0, got -0.1"),
        (lambda: sweep(bias="newton"), "bias must be one of 'sampled'"),
        (lambda: sweep(form="tiled", coupling="joint"), "cannot run coupling='joint'"),
        (lambda: sweep(planted.Mixture(coherence=1.0)), "coherence must be below 1"),
        (lambda: sweep(Corners(), bias="population"), "defined on a Mixture"),
        (lambda: sweep(steps=-1), "steps must be at least 0"),
        (lambda: sweep(runs=0), "runs must be at least 1"),
        (lambda: sae.sweep(PROBLEM, NormSGD(width=8), seed=2**32), "seed must be at most"),
        (lambda: sae.sweep(PROBLEM, NormSGD(width=8), record="psi"), "record must be one of"),
        (lambda: sae.sweep(PROBLEM, NormSGD), "method must be a Method"),
        (lambda: sae.sweep(PROBLEM, [Sum(width=[1]), NormSGD(width=[2])]), "the same values"),
        (lambda: sweep(width=2 * 10**9), "one run needs about .* of memory"),
        (lambda: sweep(runs=2 * 10**9, norm=np.arange(1, 99)), "the result needs about .* TB"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((ValueError, TypeError, MemoryError), match=message):
        call()


def test_a_result_goes_to_netcdf(grid, tmp_path):
    grid.to_netcdf(tmp_path / "a.nc", engine="scipy")
    xr.testing.assert_equal(xr.load_dataset(tmp_path / "a.nc", engine="scipy"), grid)
