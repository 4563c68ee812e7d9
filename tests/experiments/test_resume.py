import errno
import functools
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
import xarray as xr

import sparse_ae_jax as sae
from sparse_ae_jax import NormSGD, planted
from sparse_ae_jax.experiments import execution, journal, programs, provenance
from sparse_ae_jax.runtime import storage


def sweep(directory=None, runs=4, norm=(1.5, 2.0), steps=1000):
    problem, method = planted.Mixture(atoms=3, dim=6), NormSGD(width=8, norm=norm)
    return sae.sweep(problem, method, steps, runs=runs, seed=5, directory=directory)


@pytest.fixture
def blocks(monkeypatch):
    """Count the blocks taken, one per call; and press Ctrl-C at the count in `blocks.interrupt`."""
    advancer, lock = programs.advancer, threading.Lock()

    def counted(advance, *arguments):
        with lock:
            counted.taken += int(arguments[-1][2] - arguments[-1][1])
            if counted.taken == counted.interrupt:
                raise KeyboardInterrupt
        return advance(*arguments)

    @functools.cache
    def spied(one_core):
        spy = functools.partial(counted, advancer(one_core))
        spy.lower = advancer(one_core).lower
        return spy

    counted.taken, counted.interrupt = 0, None
    monkeypatch.setattr(programs, "advancer", spied)
    monkeypatch.setattr(execution, "CALL_SECONDS", 0)
    monkeypatch.setattr(execution, "CHECKPOINT_SECONDS", 0)
    return counted


@pytest.mark.parametrize("share", [0.3, 0.9])
def test_an_interrupted_sweep_carries_on_bit_for_bit(tmp_path, blocks, share):
    unbroken, total = sweep(), blocks.taken
    blocks.taken, blocks.interrupt = 0, int(share * total)
    with pytest.raises(KeyboardInterrupt):
        sweep(tmp_path)
    with pytest.raises(FileNotFoundError, match="unfinished"):
        sae.load_sweep(tmp_path)
    xr.testing.assert_identical(sweep(tmp_path), unbroken)
    assert blocks.taken == total + 1
    assert sorted(path.name for path in tmp_path.rglob("*.*") if path.name != ".lock") == [
        "result.npz",
        "sweep.json",
    ]


@pytest.mark.parametrize("writes", [0, 3, "all but the result"])
def test_a_full_disk_loses_nothing(tmp_path, blocks, monkeypatch, writes):
    unbroken, written = sweep(), []

    def fill(*_, **__):
        written.append(1)
        if not isinstance(writes, int) or len(written) > writes:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as full, pytest.raises(OSError, match="No space"):
        full.setattr(
            *((os, "fsync") if isinstance(writes, int) else (journal.Journal, "save_result")), fill
        )
        sweep(tmp_path)
    blocks.taken = 0
    xr.testing.assert_identical(sweep(tmp_path), unbroken)
    assert (blocks.taken == 0) == isinstance(writes, str)


def test_a_killed_sweep_carries_on_bit_for_bit(tmp_path):
    script = (
        "from tests.experiments.test_resume import *\n"
        "execution.CHECKPOINT_SECONDS = execution.CALL_SECONDS = 0\n"
        f"sweep({str(tmp_path)!r}, steps=60_000)"
    )
    with subprocess.Popen([sys.executable, "-c", script], cwd=Path(__file__).parents[2]) as child:
        while child.poll() is None and not any(tmp_path.glob("host-0/running-*.npz")):
            time.sleep(0.01)
        child.kill()
    assert not (tmp_path / "result.npz").exists() and any(tmp_path.glob("host-0/running-*.npz"))
    xr.testing.assert_identical(sweep(tmp_path, steps=60_000), sweep(steps=60_000))


def test_more_runs_reuse_the_earlier_ones_and_fewer_lose_none(tmp_path, blocks):
    first, cost = sweep(tmp_path), blocks.taken
    more = sweep(tmp_path, runs=8)
    assert blocks.taken == 2 * cost
    xr.testing.assert_identical(more.isel(run=slice(4)), first)
    xr.testing.assert_identical(sweep(tmp_path, runs=2), more.isel(run=slice(2)))
    xr.testing.assert_identical(sae.load_sweep(tmp_path), more)
    assert blocks.taken == 2 * cost
    xr.testing.assert_allclose(more["recovery_error"], sweep(runs=8)["recovery_error"], rtol=2e-3)


def test_other_settings_and_a_second_process_are_refused(tmp_path):
    first = sweep(tmp_path)
    with pytest.raises(ValueError, match=r"norm was \[1.5, 2.0\] and is now \[1.5, 3.0\]"):
        sweep(tmp_path, norm=(1.5, 3.0))
    with storage.exclusive(tmp_path / "host-0"), pytest.raises(OSError, match="another process"):
        sweep(tmp_path)
    xr.testing.assert_identical(sae.load_sweep(tmp_path), first)


def test_functions_are_told_apart_and_asked_for_again():
    def scaled(factor):
        return lambda a: factor * a

    functions = [lambda a: a + 1, lambda a: a + 2, lambda a: a * 1, scaled(1.0), scaled(2.0)]
    assert len({provenance.function_name(function) for function in functions}) == 5
    assert provenance.function_name(scaled(1.0)) == provenance.function_name(scaled(1.0))
    with pytest.raises(ValueError, match="activation of NormSGD was recorded by name"):
        provenance.rebuild(provenance.describe(NormSGD(width=4, activation=functions[0])))
