"""Fusing two covers, against trying every mixture."""

import itertools

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.cfl import corpora
from sparse_ae_jax import cfl
from sparse_ae_jax.cfl import fusion
from sparse_ae_jax.cfl.cover import cover_lengths, slots_of
from sparse_ae_jax.cfl.layout import FIRST_GROUP
from tests.cfl.dense import check_cover, random_documents

COSTS = {
    "by length": (lambda ngram: [0.5, 0.75, 2.0][len(ngram) - 1], [0.5, 0.75, 2.0]),
    "by n-gram": (lambda ngram: 0.25 + sum(ngram) % 3,) * 2,
}


def random_cover(indexed, random):
    costs = random.random(indexed.valid.shape, np.float32)
    lengths = np.asarray(jax.jit(cover_lengths)(indexed.valid, costs))
    slots = np.asarray(jax.jit(slots_of)(indexed, lengths))
    uses = np.bincount(slots[slots >= FIRST_GROUP], minlength=len(indexed.prices.entry))
    return fusion.Cover(lengths, slots, uses)


@pytest.mark.parametrize("kind", COSTS)
@given(st.integers(0, 10_000))
def test_no_mixture_of_two_covers_is_cheaper_than_their_fusion(kind, seed):
    (pointer_cost, given_as), random = COSTS[kind], np.random.default_rng(seed)
    documents = random_documents(seed, longest=10)
    tokens = list(itertools.chain(*documents))
    indexed = cfl.index(cfl.Corpus.from_tokens(documents), max_length=3, pointer_cost=given_as)
    own, rival = (random_cover(indexed, random) for _ in range(2))

    def ngrams(lengths):
        return [tuple(tokens[i : i + lengths[i]]) for i in np.flatnonzero(lengths)]

    def cost(lengths):
        shared = set(ngrams(own.lengths)) & set(ngrams(rival.lengths))
        entries = shared.union(ngrams(lengths))
        return sum(map(pointer_cost, ngrams(lengths))) + sum(map(len, entries))

    stretches = np.cumsum((own.lengths > 0) & (rival.lengths > 0))
    differing = np.unique(stretches[own.lengths != rival.lengths])
    mixtures = [
        np.where(np.isin(stretches, taken), rival.lengths, own.lengths)
        for count in range(len(differing) + 1)
        for taken in itertools.combinations(differing, count)
    ]
    found = fusion.fused(own, rival, jax.tree.map(np.asarray, indexed.prices))
    assert any(np.array_equal(found, mixture) for mixture in mixtures)
    # An n-gram that occurs once is in both covers only at one place, and so in every mixture.
    assert cost(found) == min(map(cost, mixtures))


def test_a_cover_fused_with_itself_is_unchanged():
    indexed = cfl.index(cfl.Corpus.from_tokens(random_documents(0)), max_length=3)
    cover = random_cover(indexed, np.random.default_rng(0))
    np.testing.assert_array_equal(fusion.fused(cover, cover, indexed.prices), cover.lengths)


def test_a_path_borrows_from_the_cover_at_the_last_cost(monkeypatch):
    """Copies make many covers equal in the relaxation, which then is a poor guide to any."""
    documents = list(corpora.zipf_corpus(1500, length=50)) * 6
    corpus, costs = cfl.Corpus.from_tokens(documents), [1.0, 0.9, 0.8, 0.7]
    fusing = cfl.path(corpus, costs)
    monkeypatch.setattr(fusion, "fused", lambda own, rival, prices: own.lengths)
    plain = cfl.path(corpus, costs)
    assert sum(each.steps for each in fusing[1:]) < sum(each.steps for each in plain[1:]) / 2
    for result, cost in zip(fusing, costs, strict=True):
        assert result.status == "converged"
        check_cover(result, documents, lambda _, cost=cost: cost)
