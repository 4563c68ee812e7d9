"""Belief propagation against linear and integer programmes."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.cfl import corpora, programme
from sparse_ae_jax import cfl
from sparse_ae_jax.cfl import margins
from tests.cfl.dense import dense, least_cover

gains = jax.jit(margins.gains, static_argnames="form")


@pytest.mark.parametrize("form", ["sequential", "parallel"])
@pytest.mark.parametrize("max_length", [1, 4, 9])
def test_a_gain_is_the_cost_without_the_pointer_less_that_with_it(form, max_length):
    """The parallel form's first lane ends at position 64, inside the last document."""
    random = np.random.default_rng(max_length)
    problem = dense([[0] * 55, [1], [], [2] * 16], max_length)
    costs = random.integers(4, size=len(problem.ngrams)) * random.random(len(problem.ngrams))
    found = problem.flat(gains(problem.indexed.valid, problem.spread(costs, fill=-9), form=form))
    for p in np.flatnonzero(problem.where[1] > 52):
        without, with_it = (least_cover(problem.matrix, costs, p, used) for used in (0, 1))
        # Unlike a path, a cover may hold the pointer and make no use of it.
        assert max(found[p], -costs[p]) == pytest.approx(without - with_it, abs=1e-4)


@given(st.integers(0, 1000))
def test_the_pointers_that_gain_are_the_cheapest_cover(seed):
    """Across several lanes. Costs are all different, so only one cover is the cheapest."""
    indexed = cfl.index(cfl.Corpus.from_tokens([[0] * 5000, [1] * 99]), max_length=3)
    costs = np.random.default_rng(seed).uniform(1, 2, indexed.valid.shape).astype(np.float32)
    found = np.where(indexed.valid, gains(indexed.valid, costs), -1)
    is_clear = abs(found) > 1e-2
    assert is_clear.mean() > 0.95
    cheapest = np.asarray(jax.jit(cfl.cheapest_cover)(indexed, costs))
    assert np.array_equal(found[is_clear] > 0, cheapest[is_clear])


def test_sweeps_turn_a_poor_relaxation_into_a_good_cover():
    corpus = corpora.zipf_corpus(1500, length=50)
    optimum = programme.build(list(corpus), 3).solve(integral=True).fun
    solve, indexed = jax.jit(cfl.solve), cfl.index(corpus, max_length=3)
    assert solve(indexed, steps=3, sweeps=0).objective > 1.02 * optimum
    assert solve(indexed, steps=3).objective <= 1.005 * optimum
