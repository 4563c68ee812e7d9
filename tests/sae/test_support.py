import functools
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparse_ae_jax import support
from sparse_ae_jax.coder import Largest
from sparse_ae_jax.methods.trained.top_k import TopK
from sparse_ae_jax.selection import cutoff, first_largest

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


@functools.cache
def codes_and_slopes_on(platform, active):
    def both(pre):
        with (
            mock.patch("sparse_ae_jax.selection._SORTED_UP_TO", 0),
            mock.patch("sparse_ae_jax.coder.first_largest", first_largest.__wrapped__),
        ):
            codes, pull_back = jax.vjp(jax.vmap(Largest(active=active)), pre)
        return codes, pull_back(jax.numpy.ones_like(pre))[0]

    return on(platform, both)


@pytest.mark.parametrize("platform", ["cpu", "default"])
@given(seeds, st.sampled_from([1, 3, 7, 20]))
def test_codes_are_the_first_of_the_largest_however_many_tie(platform, seed, active):
    generator = np.random.default_rng(seed)
    pre = generator.normal(size=(2, 8, 20)).astype(np.float32)
    pre[0, :4], pre[0, 4], pre[1, 0, 5], pre[1, 1, 9] = pre[0, :4].round(), 1, 1e30, np.inf
    ranks = np.argsort(np.argsort(-pre, kind="stable"))
    kept = (ranks < active) & (pre > 0)
    codes, slopes = codes_and_slopes_on(platform, active)(pre)
    np.testing.assert_array_equal(codes, np.where(kept, pre, 0))
    np.testing.assert_array_equal(slopes, kept)


@pytest.mark.parametrize("active", [1, 3, 7])
@pytest.mark.parametrize("samples", [1, 20_000])
def test_a_nan_is_not_hidden_by_selection(samples, active):
    pre = np.tile([1.0, np.nan, *range(8)], (samples, 1))
    assert np.isnan(Largest(active=active)(pre)[:, 1]).all()
