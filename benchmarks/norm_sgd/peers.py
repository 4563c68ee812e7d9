"""`sweep` beside plain JAX, NumPy, PyTorch and k-means. On a GPU this is the accelerator table."""

import dataclasses
import tempfile
from collections.abc import Iterator
from functools import partial
from typing import Any

import jax
import numpy as np

import sparse_ae_jax as sae
from benchmarks import machine
from benchmarks.harness import Figures, Measurement, Options, expect, installed, measure
from benchmarks.norm_sgd import baselines
from benchmarks.norm_sgd.common import learned, runs_for, time_sweep
from sparse_ae_jax import metrics, planted

TABLE = "Algorithm 1 beside its peers"
SHAPES = [(8, 32, 64), (8, 32, 256), (8, 32, 1024), (16, 128, 256)]


def suite(options: Options) -> Iterator[Measurement]:
    # On an accelerator 2,000 steps take a few hundredths of a second.
    steps = 500 if options.quick else 2000 if jax.default_backend() == "cpu" else 10_000
    for atoms, dim, width in SHAPES[: 1 if options.quick else None]:
        problem, method = planted.Mixture(atoms=atoms, dim=dim), sae.NormSGD(width=width)
        runs = runs_for(width * dim // 32) // (8 if options.quick else 1)
        yield from _side_by_side(problem, method, steps, runs, options)
    if installed("sklearn", "scikit-learn"):
        yield from _k_means(*((500, 32) if options.quick else (10_000, 64)))


def _side_by_side(
    problem: Any, method: Any, steps: int, runs: int, options: Options
) -> Iterator[Measurement]:
    setting = {"dim": problem.dim, "width": method.width, "runs": runs, "steps": steps}
    ours = time_sweep(TABLE, "sweep", setting, problem, method, steps, runs, repeats=5)
    work = {"work": ours.work, "unit": ours.unit}
    # Two inner products and an update: 7 operations for each weight.
    share = (
        7 * problem.dim * runs * method.width * steps / ours.median / machine.arithmetic_ceiling()
    )
    yield dataclasses.replace(ours, figures=ours.figures | {"share of ceiling": share})

    def saved() -> Any:
        with tempfile.TemporaryDirectory() as folder:
            return sae.sweep(problem, method, steps, runs=runs, directory=folder, progress=False)

    check = partial(learned, problem=problem, method=method)
    yield measure(TABLE, "sweep, saving", setting, saved, check, repeats=5, **work)
    if jax.default_backend() != "cpu":
        in_xla = dataclasses.replace(method, form="blocked")
        yield time_sweep(TABLE, "sweep, blocked form", setting, problem, in_xla, steps, runs)

    atoms = np.asarray(problem.init(jax.random.key(0)).dictionary)
    weights = baselines.start(atoms, runs, method.width)
    peers = {"plain vmap+scan": baselines.plain_jax}
    if jax.default_backend() == "cpu":
        peers["NumPy"] = baselines.numpy
    if not options.quick and installed("torch"):
        peers["PyTorch eager"] = partial(baselines.pytorch, compiled=False)
        peers["torch.compile"] = partial(baselines.pytorch, compiled=True)

    # A peer's steps all cost the same, so it takes no more than are needed to time them.
    peer_steps = min(steps, 2000)
    work["work"] = runs * method.width * peer_steps

    def agrees(trained: Any) -> Figures:
        error = float(np.median(jax.vmap(metrics.recovery_error, (0, None))(trained, atoms)))
        ratio = error * peer_steps / (ours.figures["Θ"] * steps)
        expect(0.5 < ratio < 2, f"a peer reached another Θ, {error:.2g}")
        return {"Θ": error}

    for name, peer in peers.items():
        yield measure(
            TABLE, name, setting, peer(atoms, weights, peer_steps), agrees, repeats=2, **work
        )


def _k_means(steps: int, runs: int) -> Iterator[Measurement]:
    """Each learns from `steps` samples a run. k-means is told k, and its data are drawn untimed."""
    from sklearn.cluster import KMeans

    table, setting = "Algorithm 1 beside k-means", {"samples": steps, "runs": runs}
    problem, method = planted.Mixture(), sae.NormSGD(width=64)
    row = time_sweep(table, "sweep, width 64", setting, problem, method, steps, runs)
    yield dataclasses.replace(row, work=None)

    world = problem.init(jax.random.key(0))
    data = np.asarray(problem.sample(jax.random.key(1), world, runs * steps).x).reshape(
        runs, steps, -1
    )

    def recovers(centres: list[np.ndarray]) -> Figures:
        errors = jax.vmap(metrics.recovery_error, (0, None))(np.array(centres), world.dictionary)
        expect(np.median(errors) < 1e-4, "k-means missed the atoms")
        return {"Θ": float(np.median(errors))}

    def cluster() -> list[np.ndarray]:
        return [KMeans(problem.atoms, random_state=0).fit(x).cluster_centers_ for x in data]

    yield measure(table, "scikit-learn KMeans", setting, cluster, recovers)
