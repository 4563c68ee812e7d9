import functools
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparse_ae_jax import support
from sparse_ae_jax.methods.trained.top_k import TopK, cutoff

SAMPLES, WIDTH, SPLIT = 41, 70, 20
seeds = st.integers(0, 2**32)


@jax.jit
def products(matrix, rows, vectors):
    def compute(form):
        values = jnp.where(form.mask, form.take(matrix), 0)
        weighted = values * form.correlate(vectors, rows)
        positive, kept = form.nonzero(jax.nn.relu(values))
        combined = form.combine(values, rows), positive.combine(kept, rows)
        return *combined, form.collect(values, vectors), form.totals(weighted)

    dense = support.Dense(matrix != 0, (SPLIT, WIDTH), "float32")
    return support.by_density(compute, dense, rows.shape[1])


@pytest.mark.parametrize("dim", [5, 150])
@given(seeds, st.sampled_from([0, 0.01, 0.05, 0.08, 0.09, 1]))
def test_both_forms_match_numpy(dim, seed, density):
    generator = np.random.default_rng(seed)
    matrix = generator.normal(size=(SAMPLES, WIDTH)) * (
        generator.random((SAMPLES, WIDTH)) < density
    )
    rows, vectors = generator.normal(size=(WIDTH, dim)), generator.normal(size=(2, SAMPLES, dim))
    groups = np.eye(2)[(np.arange(WIDTH) >= SPLIT).astype(int)]
    expected = (
        np.einsum("sw,wg,wd->gsd", matrix, groups, rows),
        np.einsum("sw,wg,wd->gsd", matrix.clip(0), groups, rows),
        np.einsum("sw,wg,gsd->wd", matrix, groups, vectors),
        np.einsum("sw,wg,gsd,wd->w", matrix, groups, vectors, rows),
    )
    for found, wanted in zip(products(matrix, rows, vectors), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-4)


@pytest.mark.parametrize(("entries", "is_sparse"), [(3, True), (4, False)])
def test_more_strips_than_a_uint32_can_count_take_the_dense_form(entries, is_sparse):
    mask = np.arange(SAMPLES * WIDTH).reshape(SAMPLES, WIDTH) < entries
    dense, dim = support.Dense(mask, (WIDTH,), "float32"), 64 * 2**30
    assert (
        support.by_density(lambda form: isinstance(form, support.Sparse), dense, dim) == is_sparse
    )


def on(platform, function):
    def traced(*arguments):
        with mock.patch("jax.lax.platform_dependent", lambda *x, **forms: forms[platform](*x)):
            return function(*arguments)

    return jax.jit(traced)


@functools.cache
def cutoff_on(platform):
    return on(platform, cutoff)


@functools.cache
def selection_on(platform, active):
    return on(platform, lambda values: TopK(width=20, active=active).select(values, None))


@pytest.mark.parametrize("platform", ["cpu", "default"])
@given(seeds, st.integers(1, 320), st.sampled_from([1e-6, 1, 1e6]))
def test_the_cutoff_keeps_the_largest_positive_values(platform, seed, count, scale):
    values = (scale * np.random.default_rng(seed).normal(size=(16, 20))).astype(np.float32)
    least = np.sort(values, axis=None)[-count]
    kept = values > np.asarray(cutoff_on(platform)(values, count))
    np.testing.assert_array_equal(kept, (values >= least) & (values > 0))


@pytest.mark.parametrize("platform", ["cpu", "default"])
@given(seeds, st.sampled_from([2, 7, 20]))
def test_top_k_selects_each_samples_largest_positive_values(platform, seed, active):
    generator = np.random.default_rng(seed)
    scales = 10.0 ** generator.integers(-6, 7, (16, 1))
    values = (scales * generator.normal(size=(16, 20))).astype(np.float32)
    values[0], values[1, values[1].argmin()] = 0, np.sort(values[1])[-active]  # A tie for last.
    least = np.sort(values)[:, -active, None]
    kept = selection_on(platform, active)(values)
    np.testing.assert_array_equal(kept, (values >= least) & (values > 0))
