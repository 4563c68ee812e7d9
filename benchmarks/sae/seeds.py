"""Time to recover 95% of the atoms, over 16 seeds.

Each tool takes the fewest steps, on a ladder of √2, that are enough on two pilot seeds. Ours is
timed cold, compilation and drawing the samples included: measuring recovery alone, and with all the
usual measurements. Each peer gets a process per core, already started, with its samples already
drawn, and measures recovery alone. scikit-learn is slow enough to get two seeds.
"""

import multiprocessing
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import jax
import numpy as np

import sparse_ae_jax as sae
from benchmarks.harness import Figures, Measurement, Options, expect, installed, measure
from benchmarks.sae import common, peers
from sparse_ae_jax import metrics
from sparse_ae_jax.planted import Superposition
from sparse_ae_jax.runtime import devices

TABLE = "Auto-encoders: time to 95% recovery over many seeds"
# By the width that learns each.
PROBLEMS = {
    256: Superposition(atoms=160, dim=64, active_atoms=3, spread=0.2, noise=0.1),
    512: Superposition(atoms=400, dim=96, active_atoms=6, spread=0.2, noise=0.1),
}
PEERS = {
    "SAELens TopK": ("sae_lens", "sae-lens", peers.saelens_atoms),
    "SPAMS": ("spams", "spams-bin", peers.spams_atoms),
    "scikit-learn": ("sklearn", "scikit-learn", peers.sklearn_atoms),
}
_LADDER = [round(8 * 2 ** (rung / 2)) for rung in range(19)]
_PILOTS, _MOST_SAMPLES = 2, 2**17

# The share of atoms that each of some seeds recovers in some steps.
Attempt = Callable[[int, int], np.ndarray]


def suite(options: Options) -> Iterator[Measurement]:
    if options.quick:
        yield from ours(256, _PILOTS, cold=False)
        return
    for width in PROBLEMS:
        yield from ours(width, 16)
        yield from peer("SAELens TopK", width, 16)
        yield from peer("SPAMS", width, 16)
    yield from peer("scikit-learn", 256, _PILOTS)


def ours(width: int, seeds: int, *, cold: bool = True) -> Iterator[Measurement]:
    method = sae.TopK(width=width, active=PROBLEMS[width].active_atoms)
    less = [f"-{name}" for name in method.records if name != "recovered"]

    def attempt(seeds: int, steps: int, record: Sequence[str] = less) -> np.ndarray:
        result = sae.sweep(PROBLEMS[width], method, steps, runs=seeds, record=record, record_at=[])
        return result["recovered"].values[:, -1]

    steps = _fewest_steps(attempt)
    if not cold:
        yield _timed("sweep of TopK", attempt, width, seeds, steps)
        return
    for subject, record in (("sweep of TopK, cold", less), ("with the usual records, cold", ())):
        jax.clear_caches()
        yield _timed(subject, partial(attempt, record=record), width, seeds, steps)


def peer(subject: str, width: int, seeds: int) -> Iterator[Measurement]:
    module, package, learn = PEERS[subject]
    if not installed(module, package):
        return
    workers = ProcessPoolExecutor(devices.cores(), multiprocessing.get_context("spawn"))
    with tempfile.TemporaryDirectory() as folder, workers:
        files, truths = [Path(folder, f"{seed}.npy") for seed in range(seeds)], []
        for seed, file in enumerate(files):
            x, atoms = common.draw(PROBLEMS[width], _MOST_SAMPLES, seed)
            np.save(file, x)
            truths.append(atoms)

        def attempt(seeds: int, steps: int) -> np.ndarray:
            task = partial(peers.from_file, learn, width, PROBLEMS[width].active_atoms, steps)
            learned = workers.map(task, files, range(seeds))
            return np.array(list(map(metrics.recovered, learned, truths)))

        yield _timed(subject, attempt, width, seeds, _fewest_steps(attempt))


def _fewest_steps(attempt: Attempt) -> int:
    return next((n for n in _LADDER if attempt(_PILOTS, n).min() >= 0.96), _LADDER[-1])


def _timed(subject: str, attempt: Attempt, width: int, seeds: int, steps: int) -> Measurement:
    def check(recovered: np.ndarray) -> Figures:
        expect(recovered.mean() >= 0.95, f"{subject} recovered only {recovered.mean():.3f}")
        return {"seeds": seeds, "steps of 256": steps, "recovered": recovered.mean()}

    labels = {"repeats": 0, "work": seeds, "unit": "seeds"}
    return measure(
        TABLE,
        subject,
        {"atoms": PROBLEMS[width].atoms, "width": width},
        lambda: attempt(seeds, steps),
        check,
        **labels,
    )
