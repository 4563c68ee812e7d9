"""The pure functions against dense matrices and general-purpose solvers."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize

from benchmarks.cfl import corpora, programme
from sparse_ae_jax import cfl
from sparse_ae_jax.cfl import pdhg
from sparse_ae_jax.cfl.cover import cover_and_cost
from sparse_ae_jax.cfl.proximal import no_excess
from tests.cfl.dense import dense, least_cover, random_documents

documents = st.lists(st.lists(st.integers(0, 2), max_size=12), min_size=1, max_size=5).filter(any)
seeds = st.integers(0, 1000)
cover = jax.jit(cfl.cheapest_cover, static_argnames="form")


def sorted_prox(problem, q, weight):
    w = np.maximum(q, 0)
    for ngram, members in problem.groups().items():
        ordered = np.sort(w[members])[::-1]
        caps = (np.cumsum(ordered) - len(ngram) / weight) / np.arange(1, len(members) + 1)
        w[members] = np.minimum(w[members], max(caps.max(), 0))
    return w


@given(documents, seeds)
def test_operators_equal_dense_matrices(documents, seed):
    problem, random = dense(documents, 3), np.random.default_rng(seed)
    indexed, matrix = problem.indexed, problem.matrix
    y, w = map(random.standard_normal, matrix.shape)
    covered = jax.jit(cfl.coverage)(indexed, problem.spread(w, fill=7))
    assert_allclose(covered, problem.pad(matrix @ w), atol=1e-5)
    sums = jax.jit(cfl.coverage_transpose)(indexed, problem.pad(y))
    assert_allclose(sums, problem.spread(matrix.T @ y), atol=1e-5)
    gram = matrix @ matrix.T
    for z, band in enumerate(jax.jit(cfl.gram_bands)(indexed)):
        assert_array_equal(band, problem.pad(np.diagonal(gram, z)))
    assert np.linalg.norm(gram, 2) <= cfl.gram_norm_bound(3)


def test_bands_are_those_of_equation_17():
    bands = cfl.gram_bands(cfl.index(cfl.Corpus.from_tokens([range(12)]), max_length=5))
    assert bands[:, :12].tolist() == [
        [5, 9, 12, 14, 15, 15, 15, 15, 14, 12, 9, 5],
        [4, 7, 9, 10, 10, 10, 10, 10, 9, 7, 4, 0],
        [3, 5, 6, 6, 6, 6, 6, 6, 5, 3, 0, 0],
        [2, 3, 3, 3, 3, 3, 3, 3, 2, 0, 0, 0],
        [1, 1, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0],
    ]
    assert cfl.gram_norm_bound(5) == 15 + 2 * (10 + 6 + 3 + 1)


@given(documents, seeds, st.sampled_from([0.1, 1.0, 30.0]))
def test_prox_w_equals_the_solution_by_sorting(documents, seed, weight):
    problem = dense(documents, 3)
    q = np.random.default_rng(seed).normal(0.5, size=len(problem.ngrams)).round(1)
    w = jax.jit(cfl.prox_w)(problem.indexed, problem.spread(q, fill=5), weight)
    assert_allclose(w, problem.spread(sorted_prox(problem, q, weight)), atol=1e-5)


def test_prox_z_is_the_nearest_point_at_or_above_one():
    v = np.linspace(-2, 3, 11)
    nearest = optimize.lsq_linear(np.eye(len(v)), v, bounds=(1, np.inf), method="bvls").x
    assert_allclose(cfl.prox_z(jnp.asarray(v)), nearest)


@given(documents, seeds)
def test_prox_theta_is_the_nearest_feasible_point(documents, seed):
    problem, zeta = dense(documents, 3), 0.75
    v = np.random.default_rng(seed).normal(0.2, 0.4, len(problem.ngrams))
    theta = problem.flat(jax.jit(cfl.prox_theta)(problem.indexed, problem.spread(v), zeta))
    assert (problem.matrix @ (theta >= zeta)).min() >= 1
    least = least_cover(problem.matrix, np.maximum(zeta - v, 0) ** 2)
    assert np.sum((theta - v) ** 2) == pytest.approx(least, abs=1e-5)


@pytest.mark.parametrize("form", ["sequential", "parallel"])
@pytest.mark.parametrize("max_length", [1, 5, 9])
def test_cheapest_cover_equals_the_linear_programme(form, max_length, monkeypatch):
    monkeypatch.setattr("sparse_ae_jax.cfl.paths._SEQUENTIAL_LANE", 100)
    cover = jax.jit(lambda indexed, costs: cfl.cheapest_cover(indexed, costs, form=form))
    cost = jax.jit(lambda valid, costs: cover_and_cost(valid, costs, form=form)[1])
    for seed in range(4):
        random = np.random.default_rng(seed)
        problem = dense([[0] * 700, [], [1], [2] * (200 + seed)], max_length)
        costs = random.integers(4, size=len(problem.ngrams)) * random.random(len(problem.ngrams))
        w = cover(problem.indexed, problem.spread(costs, fill=-9))
        assert not (w & ~problem.indexed.valid).any()
        assert (problem.matrix @ problem.flat(w)).min() >= 1
        least = least_cover(problem.matrix, costs)
        assert problem.flat(w) @ costs == pytest.approx(least)
        assert cost(problem.indexed.valid, problem.spread(costs, -9)) == pytest.approx(least, 1e-5)


@pytest.mark.parametrize("form", ["sequential", "parallel"])
def test_the_cover_of_a_long_document_does_not_drift_in_float32(form):
    """Bigrams beat unigrams by 0.001 a token, far below the spacing of floats near the total."""
    indexed = cfl.index(cfl.Corpus.from_tokens([np.zeros(2**18, int)]), max_length=2)
    costs = jnp.broadcast_to(jnp.array([[1.0], [1.998]]), indexed.valid.shape)
    assert cover(indexed, costs, form=form).sum(axis=1).tolist() == [0, 2**17]


def test_admm_steps_follow_the_supplement():
    problem, rho = dense(random_documents(0, alphabet=4), 3, pointer_cost=0.2), 0.7
    x, mu = problem.matrix, rho * (27 / 3 + 9 / 2 + 3 / 6)
    shared = problem.groups()
    d = np.array([0.2 + (0 if ngram in shared else len(ngram)) for ngram in problem.ngrams])
    w = theta = y_theta = np.zeros(len(d))
    z, y_z = np.ones(len(x)), np.zeros(len(x))
    state, step = cfl.admm_init(problem.indexed), jax.jit(cfl.admm_step)
    for _ in range(20):
        q = -(d + x.T @ y_z + y_theta + rho * x.T @ (x @ w - z) - mu * w - rho * theta) / (mu + rho)
        w, z_before = sorted_prox(problem, q, mu + rho), z
        z, theta = np.maximum(x @ w + y_z / rho, 1), w + y_theta / rho
        y_z, y_theta = y_z + rho * (x @ w - z), y_theta + rho * (w - theta)
        state, info = step(problem.indexed, state, rho, 0.0)
    assert w.max() > 0.1
    assert_allclose(problem.flat(state.w), w, atol=1e-4)
    assert_allclose(state.y_z, problem.pad(y_z), atol=1e-4)
    assert_allclose(info, [abs(x @ w - z).max(), abs(z - z_before).max()], atol=1e-4)

    after, _ = step(problem.indexed, state, rho, 1.0)
    assert (x @ (problem.flat(after.theta) >= 1)).min() >= 1
    assert_allclose(after.y_theta, state.y_theta + rho * (after.w - after.theta), atol=1e-6)


@given(documents, seeds)
def test_any_multipliers_give_a_valid_bound(documents, seed):
    problem = dense(documents, 3)
    y = np.random.default_rng(seed).normal(0.7, 0.6, len(problem.matrix))
    relaxed = programme.build(documents, 3).solve(integral=False).fun
    assert 0 < jax.jit(cfl.lower_bound)(problem.indexed, problem.pad(y)) <= relaxed


def test_many_corpora_are_solved_in_one_vmap():
    corpora = [random_documents(seed) for seed in range(5)] + [[[0, 1, 2] * 200]]
    problems = [cfl.index(cfl.Corpus.from_tokens(c), max_length=3) for c in corpora]
    stacked = cfl.stack(problems)
    solutions = jax.jit(jax.vmap(cfl.solve))(stacked)
    optima = np.array([programme.build(c, 3).solve(integral=True).fun for c in corpora]).round()
    assert np.all(solutions.lower_bound <= optima)
    assert np.all((optima <= solutions.objective) & (solutions.objective <= 1.1 * optima))
    covered = jax.vmap(cfl.coverage)(stacked, solutions.w.astype(jnp.float32))
    assert_array_equal(covered >= 1, stacked.block.groups[:, 0] > 0)

    together, _ = jax.jit(jax.vmap(lambda p: cfl.admm_step(p, cfl.admm_init(p), 5.0, 0.5)))(stacked)
    alone, _ = jax.jit(cfl.admm_step)(problems[1], cfl.admm_init(problems[1]), 5.0, 0.5)
    assert alone.w.max() > 0
    assert_allclose(together.w[1, :, : alone.w.shape[1]], alone.w, atol=1e-6)


def test_stack_refuses_problems_of_different_lengths():
    corpus = cfl.Corpus.from_texts(["a b"])
    with pytest.raises(ValueError, match="same max_length"):
        cfl.stack([cfl.index(corpus, max_length=2), cfl.index(corpus, max_length=3)])


def test_the_mean_multipliers_bound_more_tightly_than_the_last():
    corpus = corpora.zipf_corpus(1500, length=50)
    relaxed = programme.build(list(corpus), 3).solve(integral=False).fun

    @jax.jit
    def bounds(indexed):
        def step(_, state):
            excess, now = pdhg.advance(no_excess(state[1]), indexed, *state)
            return now, pdhg.move_caps(excess, state[1], indexed.prices, pdhg.Lean())

        now, _ = jax.lax.fori_loop(0, 24, step, (pdhg.init(indexed), 0 * indexed.prices.entry))
        return [cfl.lower_bound(indexed, y) for y in (now.y, now.mean_y)]

    with jax.enable_x64():
        last, mean = (relaxed - float(bound) for bound in bounds(cfl.index(corpus, max_length=3)))
    assert 0 <= mean < 0.7 * last
