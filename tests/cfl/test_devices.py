"""Blocks over several devices and several hosts, each run in fresh processes."""

import json
import os
import socket
import subprocess
import sys

import pytest

from benchmarks.cfl import corpora
from sparse_ae_jax import cfl

SCRIPT = """
import json, sys, jax
devices, counts, *cluster = json.loads(sys.argv[1])
jax.config.update("jax_num_cpu_devices", devices)
if cluster:
    address, rank = cluster
    jax.distributed.initialize(
        address, 2, rank, coordinator_bind_address=address, cluster_detection_method="deactivate"
    )
from tests.cfl.dense import check_cover
from tests.cfl.test_devices import CORPUS, solve
outcomes = []
for count in counts:
    for solver in ("pdhg", "admm"):
        result = solve(solver, jax.devices()[:count])
        check_cover(result, list(CORPUS), lambda _: 0.7)
        outcomes.append([solver, result.objective, result.lower_bound])
print(json.dumps(outcomes))
"""
CORPUS = corpora.zipf_corpus(480, length=20)


def solve(solver, devices=None):
    """Enough steps for the default solver to relax, and then to sweep."""
    return cfl.compress(
        CORPUS, max_length=3, pointer_cost=0.7, solver=solver, gap=0, max_steps=60, devices=devices
    )


def outcomes(request, *jobs):
    children = [
        subprocess.Popen(
            [sys.executable, "-c", SCRIPT, json.dumps(job)],
            cwd=request.config.rootpath,
            env=os.environ | {"JAX_PLATFORMS": "cpu"},
            stdout=subprocess.PIPE,
            text=True,
        )
        for job in jobs
    ]
    try:
        return [json.loads(c.communicate(timeout=240)[0].splitlines()[-1]) for c in children]
    finally:
        for child in children:
            child.kill()


def check_against_one_device(found):
    for solver, objective, bound in found:
        alone = solve(solver)
        assert bound == pytest.approx(alone.lower_bound, rel=1e-5)
        assert objective == pytest.approx(alone.objective, rel=0.01)


def test_two_and_three_devices_agree_with_one(request):
    (found,) = outcomes(request, [3, [2, 3]])
    assert len(found) == 4
    check_against_one_device(found)


def test_two_hosts_agree_with_each_other_and_with_one(request):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{free.getsockname()[1]}"
    first, second = outcomes(request, *([1, [2], address, rank] for rank in range(2)))
    assert first == second
    check_against_one_device(first)
