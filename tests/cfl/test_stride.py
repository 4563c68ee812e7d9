"""The multipliers' step, against dense matrices and the relaxation's optimum."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from benchmarks.cfl import corpora, programme
from sparse_ae_jax import cfl
from sparse_ae_jax.cfl import stride
from tests.cfl.dense import dense, random_documents

seeds = st.integers(0, 1000)


@pytest.mark.parametrize("max_length", [1, 3, 7])
@given(seeds)
def test_crowds_count_the_pointers_over_a_position_and_at_its_seam(max_length, seed):
    problem = dense(random_documents(seed), max_length)
    moving = np.random.default_rng(seed).integers(2, size=len(problem.ngrams))
    crowds = jax.jit(stride.crowds_of)(problem.spread(moving))
    seams = abs(np.diff(problem.matrix, axis=0, prepend=0, append=0))
    assert_allclose(crowds.over, problem.pad(problem.matrix @ moving))
    assert_allclose(crowds.at_seam, problem.pad(seams @ (moving / problem.matrix.sum(0))), 1e-6)


@given(seeds)
def test_the_multipliers_rest_only_where_coverage_is_settled(seed):
    """A step that always agrees in direction with the lack leaves no false fixed point."""
    random = np.random.default_rng(seed)
    y, lack = random.random(6) * random.integers(2, size=6), random.standard_normal(6)
    crowds = stride.Crowds(*random.exponential(2, (2, 6)))
    step = np.asarray(jax.jit(stride.along)(lack, crowds, y))
    is_held = (y == 0) & (lack < 0)
    assert (step[is_held] < 0).all()
    assert is_held.all() or step[~is_held] @ lack[~is_held] > 0


def test_the_step_at_seams_brings_the_bound_nearer_the_relaxations_optimum(monkeypatch):
    corpus = corpora.zipf_corpus(1500, length=50)
    relaxed = programme.build(list(corpus), 5, lambda _: 2).solve(integral=False).fun

    def deficit():
        with jax.enable_x64():
            solve = jax.jit(lambda indexed: cfl.solve(indexed, steps=20, sweeps=0).lower_bound)
            return relaxed - float(solve(cfl.index(corpus, pointer_cost=2)))

    with_seams = deficit()
    monkeypatch.setattr(stride, "_SEAM_STEP", 0)
    assert 0 <= with_seams < deficit() / 2
