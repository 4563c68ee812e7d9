"""Long documents are cut only where the certificate survives it."""

from collections import Counter
from itertools import pairwise
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.cfl import corpora, programme
from sparse_ae_jax import cfl
from sparse_ae_jax.cfl import costs, cutting, instance
from tests.cfl.dense import check_cover

DEFAULT = costs.checked(3, 1.0, None)


@given(st.lists(st.integers(0, 2500), min_size=1, max_size=4), st.integers(2, 90))
def test_cuts_fall_only_in_long_documents_between_a_pair_that_occurs_once(lengths, alphabet):
    random = np.random.default_rng(alphabet)
    corpus = cfl.Corpus.from_tokens(random.integers(alphabet, size=size) for size in lengths)
    with mock.patch.object(cutting, "_SLICE", 99):
        pieces, pairs = cutting.pieces(corpus, DEFAULT, 1024, 0.5), Counter(pairwise(corpus.tokens))
    cuts = np.setdiff1d(pieces.offsets, corpus.offsets)
    assert len(pieces) == len(corpus) + len(cuts)
    assert all(pairs[corpus.tokens[cut - 1], corpus.tokens[cut]] == 1 for cut in cuts)
    assert np.all(corpus.lengths[np.searchsorted(corpus.offsets, cuts) - 1] > 1024)
    assert alphabet < 70 or pieces.lengths.max() <= 1024


@pytest.mark.parametrize(
    ("pointer_cost", "dictionary_cost", "gap"),
    [(1, None, 0), (1, None, 1e-4), ([9, 1, 1], None, 0.5), (1, 5, 0.5), (1, {(0,): 1e9}, 0.5)],
)
def test_nothing_is_cut_where_a_cut_could_cost_too_much(pointer_cost, dictionary_cost, gap):
    corpus, prices = (
        corpora.zipf_corpus(5000, 5000),
        costs.checked(3, pointer_cost, dictionary_cost),
    )
    assert len(cutting.pieces(corpus, DEFAULT, 1024, 0.5)) > 1
    assert len(cutting.pieces(corpus, prices, 1024, gap)) == 1


@pytest.mark.parametrize("solver", ["pdhg", "admm"])
def test_the_bound_holds_for_the_whole_document(solver, monkeypatch):
    """Under dear pointers, most cuts do raise the cost."""
    monkeypatch.setattr(instance, "block_size", lambda *_: 1024)
    documents = [list(range(1700)) + [0, 1, 2] * 9, [], [1, 2]]
    corpus = cfl.Corpus.from_tokens(documents)
    result = cfl.compress(corpus, max_length=3, pointer_cost=9, gap=0.2, solver=solver)
    optimum = programme.build(documents, 3, lambda _: 9).solve(integral=True).fun
    check_cover(result, documents, lambda _: 9)
    assert 0.97 * optimum < result.lower_bound <= optimum < result.objective
    assert result.features().shape == (3, len(result.dictionary))
