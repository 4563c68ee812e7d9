"""Laying documents out in equal blocks, in an order that depends only on what they say."""

import heapq
import math
from typing import NamedTuple

import numpy as np

from sparse_ae_jax.cfl.corpus import Corpus
from sparse_ae_jax.cfl.tokens import offsets_of

SMALL_BLOCK = 2**14
"""Up to this capacity compiling costs far more than solving, so shapes are padded generously."""

_SMALLEST_SHAPE = 512
_LONG = 32  # A document is long if a block holds fewer than this many of its size.


class Packing(NamedTuple):
    """Where the documents lie in a chain of `blocks` blocks of `capacity` positions.

    Attributes:
        documents: The rows of the corpus in the order of the chain.
        starts: Where each of those begins in the chain.
    """

    documents: np.ndarray
    starts: np.ndarray
    blocks: int
    capacity: int

    def positions(self, corpus: Corpus) -> np.ndarray:
        """Where each token of the corpus lies in the chain."""
        shifts = np.empty(len(corpus), np.int32)
        shifts[self.documents] = self.starts - corpus.offsets[self.documents]
        return np.repeat(shifts, corpus.lengths) + np.arange(len(corpus.tokens), dtype=np.int32)


def padded_size(size: int, steps: int = 2) -> int:
    """Round up to one of `steps` sizes per doubling, so that similar sizes compile once.

    >>> [padded_size(size) for size in (3, 20_000, 24_000, 25_000)]
    [512, 24576, 24576, 32768]
    """
    grain = max(_SMALLEST_SHAPE, 2 ** (max(size - 1, 1).bit_length() - 1) // steps)
    return max(1, math.ceil(size / grain)) * grain


def pack(corpus: Corpus, order: np.ndarray, *, block_size: int, multiple: int) -> Packing:
    """Deal the documents in `order` evenly to a `multiple` of blocks of about `block_size`."""
    lengths, total = corpus.lengths[order], len(corpus.tokens)
    wanted = math.ceil(total / (block_size * (1 - 1 / _LONG) * multiple))
    blocks = multiple * max(1, min(wanted, total // (int(lengths.max()) * multiple)))
    level = total / blocks
    block_of, loads = np.empty(len(order), np.int64), [(0, block) for block in range(blocks)]

    is_long = lengths > level / _LONG
    for i in np.flatnonzero(is_long)[np.argsort(-lengths[is_long], kind="stable")]:
        load, block_of[i] = loads[0]
        heapq.heapreplace(loads, (load + int(lengths[i]), loads[0][1]))
    room = np.maximum(level - np.bincount(block_of[is_long], lengths[is_long], blocks), 0)
    middles = np.cumsum(lengths[~is_long]) - lengths[~is_long] / 2
    block_of[~is_long] = np.searchsorted(np.cumsum(room)[:-1], middles)

    sizes = np.bincount(block_of, lengths, blocks).astype(np.int64)
    most = int(sizes.max())  # Long documents can take it just past `block_size`.
    capacity = padded_size(most, steps=1 if most <= SMALL_BLOCK else 4 if most <= block_size else 8)
    dealt = np.argsort(block_of, kind="stable")
    gaps = offsets_of(capacity - sizes)[block_of[dealt]]
    return Packing(order[dealt], offsets_of(lengths[dealt])[:-1] + gaps, blocks, capacity)


def canonical_order(corpus: Corpus) -> np.ndarray:
    """The rows sorted by a hash of their tokens, which also makes all blocks alike."""
    return np.argsort(
        np.concatenate([_hashes(part) for part in corpus.slices(2**16)]), kind="stable"
    )


def _hashes(corpus: Corpus) -> np.ndarray:
    places = np.arange(len(corpus.tokens)) - np.repeat(corpus.offsets[:-1], corpus.lengths)
    mixed = ((places + 1) << 32 | corpus.tokens).view(np.uint64)
    for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):  # SplitMix64
        mixed = (mixed ^ mixed >> 30) * np.uint64(multiplier)
    running = np.concatenate([np.zeros(1, np.uint64), np.cumsum(mixed ^ mixed >> 31)])
    return np.diff(running[corpus.offsets])
