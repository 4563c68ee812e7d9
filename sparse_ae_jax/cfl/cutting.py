"""Cutting long documents into pieces, so that blocks stay small and every core has some.

A cut falls only between two tokens that are neighbours nowhere else, so any pointer across it has
an entry of its own. Two shorter ones can take its place for the price of one more pointer. A bound
for the pieces, less that price for each cut, thus holds for the whole documents.
"""

from dataclasses import replace

import numpy as np
import pandas

from sparse_ae_jax.cfl.corpus import Corpus
from sparse_ae_jax.cfl.costs import Costs

_PIECES_PER_BLOCK = 16  # Enough to fill blocks evenly.
_SHARE_OF_GAP = 1 / 8
_CANDIDATES = 64
_SLICE = 2**22  # Bounds the memory used before the solve is known to fit.


def pieces(corpus: Corpus, costs: Costs, block_size: int, gap: float) -> Corpus:
    """`corpus` with documents longer than a block cut, where that costs a small part of `gap`."""
    long = np.flatnonzero(corpus.lengths > block_size)
    if len(long) == 0 or gap == 0 or not _halves_cost_one_pointer(costs):
        return corpus
    # A piece needs a pointer for every `max_length` tokens, and a cut costs one.
    size = max(block_size / _PIECES_PER_BLOCK, costs.max_length / (gap * _SHARE_OF_GAP))
    spans = zip(corpus.offsets[long], corpus.offsets[long + 1], strict=True)
    aims = [np.linspace(a, b, int((b - a) / size), endpoint=False, dtype=int)[1:] for a, b in spans]
    candidates = np.concatenate(aims)[:, None] + np.arange(_CANDIDATES)
    is_lone = _is_lone_pair(corpus, candidates.ravel()).reshape(candidates.shape)
    cuts = (candidates[:, 0] + is_lone.argmax(axis=1))[is_lone.any(axis=1)]
    return replace(corpus, offsets=np.sort(np.concatenate([corpus.offsets, cuts])))


def _halves_cost_one_pointer(costs: Costs) -> bool:
    """Whether all pointers cost the same, and no entry costs less than its two parts."""
    entry = costs.entry.by_length
    parts = (entry[:k] + entry[:k][::-1] <= entry[k] for k in range(1, costs.max_length))
    return costs.uniform_pointer is not None and not costs.by_ngram and all(map(np.all, parts))


def _is_lone_pair(corpus: Corpus, seconds: np.ndarray) -> np.ndarray:
    """Whether the token at each of these positions follows the one before it only there."""

    def pairs(places: np.ndarray | slice) -> np.ndarray:
        return corpus.tokens[:-1][places].astype(np.int64) << 32 | corpus.tokens[1:][places]

    asked, distinct = pandas.factorize(pairs(seconds - 1))
    index, counts = pandas.Index(distinct), np.zeros(len(distinct), np.int64)
    for first in range(0, len(corpus.tokens), _SLICE):
        found = index.get_indexer(pairs(slice(first, first + _SLICE)))
        counts += np.bincount(found[found >= 0], minlength=len(counts))
    return counts[asked] == 1
