"""The accelerators' forms: their logic on any device, their lowering, and real GPUs."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.cfl import corpora
from sparse_ae_jax import cfl
from sparse_ae_jax.cfl import groups, paths
from sparse_ae_jax.cfl.layout import NO_GROUP, braided
from tests.cfl.dense import check_cover


@pytest.mark.parametrize("add", [groups.add_by_tree, groups.add_in_turn])
@given(st.lists(st.sampled_from([0, 1, 2, 15, 16, 17, 256, 700]), min_size=7, max_size=7))
def test_sums_by_group_equal_bincount(add, counts):
    slots = np.repeat(np.arange(7), counts)
    padded = np.pad(slots, (0, 4904 - len(slots)), constant_values=NO_GROUP).astype(np.int32)
    values = np.random.default_rng(0).integers(100, size=len(padded))
    members = braided(padded), braided((values + 1j).astype(np.complex64))
    totals = jax.jit(add)(jnp.ones(7, jnp.complex64), *members)
    assert totals.real.tolist() == (1 + np.bincount(slots, values[: len(slots)], 7)).tolist()
    assert totals.imag.tolist() == counts


def test_a_cpu_reads_the_same_slots_as_a_plain_gather(monkeypatch):
    monkeypatch.setattr(groups, "_CACHED_SLOTS", 0)
    block, prices = cfl.index(corpora.zipf_corpus(2000), max_length=3)
    table = np.random.default_rng(0).random(len(prices.entry), np.float32)
    np.testing.assert_array_equal(jax.jit(groups.to_pointers)(block, table), table[block.groups])


def test_the_solver_agrees_under_the_accelerators_forms(monkeypatch):
    indexed = cfl.index(corpora.zipf_corpus(2000), max_length=3)
    expected = jax.jit(lambda problem: cfl.solve(problem))(indexed)
    monkeypatch.setattr(groups, "add_in_turn", groups.add_by_tree)
    monkeypatch.setattr(paths, "_in_form", lambda _form, _cpu, other, *arrays: other(*arrays))
    found = jax.jit(lambda problem: cfl.solve(problem))(indexed)
    assert float(found.lower_bound) == pytest.approx(float(expected.lower_bound), rel=1e-5)
    assert float(found.objective) == pytest.approx(float(expected.objective), rel=2e-3)


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
@pytest.mark.parametrize(
    "function",
    [cfl.solve, lambda problem: cfl.admm_step(problem, cfl.admm_init(problem), 0.2, 0.5)],
)
def test_both_solvers_lower_with_no_colliding_scatter_and_no_product(platform, function):
    indexed = cfl.index(cfl.Corpus.from_texts(["a b a b a"]))
    exported = jax.export.export(
        jax.jit(lambda p: jax.tree.leaves(function(p))), platforms=[platform]
    )
    text = exported(indexed).mlir_module()
    scatters = [line for line in text.splitlines() if '"stablehlo.scatter"' in line]
    assert scatters
    assert all("unique_indices = true" in line for line in scatters)
    assert "dot_general" not in text


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_the_float64_certificate_lowers(platform):
    with jax.enable_x64():
        indexed = cfl.index(cfl.Corpus.from_texts(["a b a b a"]))
        bound = jax.jit(lambda problem: cfl.lower_bound(problem, jnp.ones(problem.valid.shape[1])))
        assert (
            jax.export.export(bound, platforms=[platform])(indexed).out_avals[0].dtype == "float64"
        )


@pytest.mark.gpu
@pytest.mark.parametrize("solver", ["pdhg", "admm"])
def test_a_gpu_gives_the_same_bits_twice_and_agrees_with_the_cpu(solver):
    corpus = corpora.zipf_corpus(200_000)
    first, second = (cfl.compress(corpus, solver=solver, max_steps=200) for _ in range(2))
    check_cover(first, list(corpus))
    assert first.lower_bound == second.lower_bound
    assert np.array_equal(first.pointers, second.pointers)
    on_cpu = cfl.compress(corpus, solver=solver, max_steps=200, devices=jax.devices("cpu"))
    assert max(first.lower_bound, on_cpu.lower_bound) <= min(first.objective, on_cpu.objective)
    assert first.objective == pytest.approx(on_cpu.objective, rel=0.005)
