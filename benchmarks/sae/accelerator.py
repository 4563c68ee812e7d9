"""What only an accelerator makes practical: a thousand runs at once, and SynthSAEBench's size."""

import sys
from collections.abc import Iterator
from functools import partial

import jax
import numpy as np
import xarray as xr

import sparse_ae_jax as sae
from benchmarks.harness import Figures, Measurement, Options, expect, installed, measure
from benchmarks.sae import common, peers
from sparse_ae_jax import metrics, planted


def suite(options: Options) -> Iterator[Measurement]:
    if jax.default_backend() == "cpu":
        print("skipped sae.accelerator: JAX found no GPU or TPU", file=sys.stderr)
        return
    yield from many_runs(*((8, 500) if options.quick else (1024, 1000)))
    if not options.quick:
        yield from synth_sae_bench(planted.synth_sae_bench(), 4096, 5000)


def many_runs(runs: int, steps: int) -> Iterator[Measurement]:
    table, problem = "Auto-encoders: many small runs at once", planted.Superposition(spread=0.2)
    method = sae.TopK(width=256, active=3)

    def check(result: xr.Dataset) -> Figures:
        recovered = result["recovered"].isel(step=-1).mean().item()
        expect(recovered >= 0.95, f"only {recovered:.3f} of the atoms were recovered")
        return {"recovered": recovered}

    def run() -> xr.Dataset:
        return sae.sweep(problem, method, steps, runs=runs, record_at=[])

    yield measure(
        table, f"{runs} runs", {}, run, check, repeats=1, work=runs * steps, unit="run-steps"
    )
    if installed("torch"):
        x, atoms = common.draw(problem, 256 * steps)

        def check_peer(rows: np.ndarray) -> Figures:
            mcc = float(metrics.mcc(rows, atoms))
            expect(mcc > 0.8, f"PyTorch reached an MCC of only {mcc:.3f}")
            return {"mcc": mcc}

        peer, labels = partial(peers.bare_pytorch, x, 256, 3, steps), {"unit": "run-steps"}
        yield measure(
            table, "PyTorch, one run", {}, peer, check_peer, repeats=1, work=steps, **labels
        )


def synth_sae_bench(problem: sae.Problem, width: int, steps: int) -> Iterator[Measurement]:
    method = sae.BatchTopK(width=width, active=25, batch_size=1024, precision="bfloat16")

    def check(run: sae.Run) -> Figures:
        mcc = metrics.mcc(run.params.decoder, run.world.dictionary)
        expect(mcc > 0.5, f"the MCC is only {mcc}")
        return {"mcc": mcc} | {name: run.history[name][-1] for name in ("f1", "l0")}

    yield measure(
        "Auto-encoders: SynthSAEBench-16k",
        "BatchTopK, drawing included",
        {"width": width},
        lambda: sae.train(jax.random.key(0), problem, method, steps, record="-mcc", record_at=[]),
        check,
        repeats=1,
        work=1024 * steps,
        unit="samples",
    )
