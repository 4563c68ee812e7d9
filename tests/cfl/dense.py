"""Slow and plain versions of the product's arrays, to test it against."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import pytest
from scipy import optimize

from sparse_ae_jax import cfl


class Dense(NamedTuple):
    """A problem both as the product indexes it and with one column for each pointer."""

    indexed: cfl.Indexed
    matrix: np.ndarray
    where: tuple[np.ndarray, np.ndarray]
    ngrams: list[tuple]

    def flat(self, per_pointer):
        return np.asarray(per_pointer, float)[self.where]

    def spread(self, values, fill=0.0):
        whole = np.full(self.indexed.valid.shape, fill, np.float32)
        whole[self.where] = values
        return whole

    def pad(self, per_token):
        padding = self.indexed.valid.shape[1] - len(per_token)
        return np.pad(per_token, (0, padding)).astype(np.float32)

    def groups(self):
        """The pointers of each n-gram that occurs more than once."""
        repeated = [ngram for ngram, n in Counter(self.ngrams).items() if n > 1]
        return {s: [p for p, ngram in enumerate(self.ngrams) if ngram == s] for s in repeated}


def dense(documents, max_length, **costs):
    found, tokens = [], 0
    for document in documents:
        for k in range(max_length):
            for i in range(len(document) - k):
                found.append((k, tokens + i, tuple(document[i : i + k + 1])))
        tokens += len(document)
    matrix = np.zeros((tokens, len(found)))
    for column, (k, start, _) in enumerate(found):
        matrix[start : start + k + 1, column] = 1
    rows, starts, ngrams = zip(*found, strict=True)
    indexed = cfl.index(cfl.Corpus.from_tokens(documents), max_length=max_length, **costs)
    return Dense(indexed, matrix, (np.array(rows), np.array(starts)), list(ngrams))


def random_documents(seed, *, count=4, longest=14, alphabet=3):
    random = np.random.default_rng(seed)
    lengths = [longest, *random.integers(longest, size=count - 1)]
    return [random.integers(alphabet, size=length).tolist() for length in lengths]


def check_cover(result, documents, pointer_cost=lambda _: 1.0, dictionary_cost=len):
    """The pointers spell the documents, use every entry, and cost what the result says."""
    pasted = [[None] * len(document) for document in documents]
    dictionary = list(result.dictionary)
    for document, start, entry in zip(*result.pointers, strict=True):
        ngram = dictionary[entry]
        assert tuple(documents[document][start : start + len(ngram)]) == ngram
        pasted[document][start : start + len(ngram)] = ngram
    assert pasted == documents == result.decode()
    assert len(set(dictionary)) == len(set(result.pointers.entry)) == len(dictionary)
    paid = sum(pointer_cost(dictionary[entry]) for entry in result.pointers.entry)
    assert result.objective == pytest.approx(
        paid + sum(map(dictionary_cost, dictionary)), rel=1e-11
    )


def least_cover(matrix, costs, pointer=None, used=None):
    """Covering by intervals is totally unimodular, so the linear programme is exact."""
    bounds = [(used, used) if p == pointer else (0, 1) for p in range(len(costs))]
    solved = optimize.linprog(costs, -matrix, -np.ones(len(matrix)), bounds=bounds)
    return solved.fun if solved.success else np.inf
