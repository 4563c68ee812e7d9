"""Finding the repeated n-grams of a corpus, on the host."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas

from sparse_ae_jax.cfl import costs as costs_
from sparse_ae_jax.cfl.corpus import Corpus
from sparse_ae_jax.cfl.costs import CostLike, Costs, Ngram
from sparse_ae_jax.cfl.layout import FIRST_GROUP, LONE, NO_GROUP, Block, Indexed, Prices, braided
from sparse_ae_jax.cfl.packing import SMALL_BLOCK, Packing, pack, padded_size
from sparse_ae_jax.runtime import checks

_FREQUENT = 2**19  # An n-gram that comes once in this many positions is likely to stay in cache.
_FORBIDDING = 1000  # Times the median cost, or that of the unigrams if it is less.


@dataclass(frozen=True)
class Groups:
    """The n-grams that have a slot.

    Attributes:
        lengths: The length of each, from slot `FIRST_GROUP` on.
        occurrences: How often each occurs.
        ngrams: Their tokens, if a cost depends on them.
        slots: S, with padding.
    """

    lengths: np.ndarray
    occurrences: np.ndarray
    ngrams: Sequence[Ngram]
    slots: int

    def prices(self, costs: Costs) -> Prices:
        """The costs as float64 arrays on the host."""
        padding = FIRST_GROUP, self.slots - FIRST_GROUP - len(self.lengths)
        entry = costs.entry.of(self.lengths, self.ngrams)
        every_length = np.arange(1, costs.max_length + 1)
        if costs.pointer.by_ngram:
            pointer = costs.pointer.of(self.lengths, self.ngrams)
            per_pointer, pointer = _typical(pointer, self.lengths), np.pad(pointer, padding)
        else:
            pointer = costs.pointer.by_length[:, None]
            per_pointer = _typical(costs.pointer.by_length, every_length)
        if costs.entry.by_ngram:
            per_token = _typical(entry / self.lengths, self.lengths)
        else:
            per_token = _typical(costs.entry.by_length / every_length, every_length)
        # Fitted to words and characters with pointers from a tenth to five times a token's cost.
        scale = ((per_pointer + per_token / 100) ** 2 * (per_token + per_pointer / 100)) ** (1 / 3)
        arrays: dict[str, Any] = {
            "entry": np.pad(entry, padding),
            "length": np.pad(self.lengths, padding, constant_values=1),
            "occurrences": np.pad(self.occurrences, padding, constant_values=1),
            "pointer": pointer,
            "lone_entry": costs.entry.by_length[:, None],
            "scale": np.float64(max(scale, 1e-20)),
        }
        return Prices(**arrays)


def _typical(costs: np.ndarray, lengths: np.ndarray) -> float:
    """The mean, leaving out costs so high that they only forbid their n-grams."""
    kinds = costs[costs > 0], costs[(costs > 0) & (lengths == 1)]
    usual = min((np.median(kind) for kind in kinds if len(kind)), default=0)
    return float(costs[costs <= _FORBIDDING * usual].mean())


def index(
    corpus: Corpus,
    *,
    max_length: int = 5,
    pointer_cost: CostLike = 1.0,
    dictionary_cost: CostLike | None = None,
) -> Indexed:
    """Prepare a corpus for the pure functions, with the costs that `compress` takes.

    Position i of the chain is `corpus.tokens[i]`; the positions after the last are padding.

    Example:
        >>> indexed = index(Corpus.from_texts(["a b a b", "b"]), max_length=2)
        >>> indexed.valid[:, :6].astype(int).tolist()
        [[1, 1, 1, 1, 1, 0], [1, 1, 1, 0, 0, 0]]
    """
    costs = costs_.checked(max_length, pointer_cost, dictionary_cost)
    check_corpus(corpus)
    packing = pack(corpus, np.arange(len(corpus)), block_size=checks.INT32_MAX, multiple=1)
    slots, groups = number_ngrams(corpus, packing, costs)
    block = as_block(slots[0], member_capacity(slots))
    return jax.tree.map(jnp.asarray, Indexed(block, groups.prices(costs)))


def stack(problems: Sequence[Indexed]) -> Indexed:
    """Pad problems of one `max_length` to one shape and stack them, for `jax.vmap`."""
    kinds = {(len(one.block.groups), one.prices.pointer.ndim) for one in problems}
    if len(kinds) != 1:
        raise ValueError(
            "problems must be one or more, with the same max_length and the same kind of "
            f"pointer_cost, got max_length {sorted(kind[0] for kind in kinds)}"
        )

    def stacked(arrays: Sequence[jax.Array], fill: int = 0) -> np.ndarray:
        shape = np.max([array.shape for array in arrays], axis=0).astype(int)
        whole = np.full((len(arrays), *shape), fill, arrays[0].dtype)
        for row, array in enumerate(arrays):
            whole[(row, *map(slice, array.shape))] = array
        return whole

    slots = stacked([one.block.groups for one in problems])
    capacity = member_capacity(slots)
    blocks = [as_block(groups, capacity) for groups in slots]
    entry, length, occurrences, *others = zip(*(one.prices for one in problems), strict=True)
    by_group = stacked(entry), stacked(length, 1), stacked(occurrences, 1)
    prices = Prices._make([*by_group, *map(stacked, others)])
    block = jax.tree.map(lambda *arrays: np.stack(arrays), *blocks)
    return jax.tree.map(jnp.asarray, Indexed(block, prices))


def check_corpus(corpus: Corpus) -> None:
    """Refuse what cannot be compressed."""
    if not isinstance(corpus, Corpus):
        raise TypeError(
            f"corpus must be a Corpus, got {type(corpus).__name__}: make one with "
            "Corpus.from_texts or Corpus.from_tokens"
        )
    if len(corpus.tokens) == 0:
        raise ValueError(
            f"corpus must hold at least one token, got none in {len(corpus):,} documents"
        )


def _check_index_range(packing: Packing, max_length: int) -> None:
    """Refuse a layout whose positions or pointers would overflow a 32-bit index."""
    if packing.capacity * max_length > checks.INT32_MAX:
        raise ValueError(
            f"a block of {packing.capacity:,} tokens times max_length={max_length} must be below "
            f"{checks.INT32_MAX:,}: split the longest documents, or lower max_length"
        )
    if packing.capacity * packing.blocks > checks.INT32_MAX:
        raise ValueError(
            f"corpus needs {packing.capacity * packing.blocks:,} positions, and at most "
            f"{checks.INT32_MAX:,} can be indexed: compress a sample, and encode the rest"
        )


def number_ngrams(corpus: Corpus, packing: Packing, costs: Costs) -> tuple[np.ndarray, Groups]:
    """The slot of every span, as a `(blocks, K, capacity)` array, and what the slots stand for.

    N-grams are numbered one length at a time, from the number of their prefix and their last
    token, and only where both halves repeat. If costs are by n-gram, every n-gram gets a slot.

    Frequent n-grams then take the first slots, and the others follow in order of first appearance.
    The parts of a repeated phrase thus share cache lines, and a block touches far fewer.
    """
    max_length, shape = costs.max_length, (packing.blocks, packing.capacity)
    _check_index_range(packing, max_length)
    positions = packing.positions(corpus)
    chain, follows = np.zeros(shape, np.int32).ravel(), np.zeros(shape, bool).ravel()
    chain[positions], follows[positions] = corpus.tokens, True
    del positions
    valid = follows.copy()
    follows[packing.starts[corpus.lengths[packing.documents] > 0]] = False

    slots = np.empty((packing.blocks, max_length, packing.capacity), np.int32)
    row, candidate = np.zeros_like(chain), valid
    sizes, occurrences, ngrams, ranks = [], [], [], []
    for k in range(max_length):
        keys = row[candidate].astype(np.int64) * len(corpus.vocabulary)
        keys += chain[k:][candidate[: len(chain) - k]]
        codes = pandas.factorize(keys, size_hint=len(keys) // 4)[0]
        del keys
        counts = np.bincount(codes)
        kept = counts > (0 if costs.by_ngram else 1)
        first_slot = FIRST_GROUP + sum(sizes)
        sizes.append(int(kept.sum()))
        checks.integer("the number of repeated n-grams", first_slot + sizes[-1], high=2**30)
        row = valid.astype(np.int32) * LONE
        row[candidate] = np.where(kept, np.cumsum(kept) - 1 + first_slot, LONE).astype(np.int32)[
            codes
        ]
        slots[:, k] = row.reshape(shape)
        starts = np.flatnonzero(candidate)[_first_appearances(codes)[kept]]
        occurrences.append(counts[kept].astype(np.int32))
        ranks.append(starts + len(chain) * (occurrences[-1] < len(chain) / _FREQUENT))
        if costs.by_ngram:
            names = np.array(corpus.vocabulary, dtype=object)
            ngrams += zip(*(names[chain[starts + j]] for j in range(k + 1)), strict=True)
        valid = valid & _ahead(follows, k + 1)
        candidate = valid & (row > LONE) & _ahead(row > LONE, 1)
    order = _renumber(slots, np.concatenate(ranks))
    lengths = np.repeat(np.arange(1, max_length + 1, dtype=np.int8), sizes)[order]
    ngrams = [ngrams[i] for i in order.tolist()] if ngrams else []
    needed = max(FIRST_GROUP + len(lengths), len(chain) if packing.capacity <= SMALL_BLOCK else 0)
    padded = padded_size(needed, steps=2 if needed < 2**20 else 4)
    return slots, Groups(lengths, np.concatenate(occurrences)[order], ngrams, padded)


def _first_appearances(codes: np.ndarray) -> np.ndarray:
    """Where each code first occurs, for codes numbered in that order."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))


def _renumber(slots: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """Sort the groups by rank, in place. Returns their order."""
    order = np.argsort(ranks, kind="stable")
    renamed = np.arange(FIRST_GROUP + len(order), dtype=np.int32)
    renamed[FIRST_GROUP + order] = renamed[FIRST_GROUP:].copy()
    for block in slots:
        block[...] = renamed.take(block)
    return order


def member_capacity(slots: np.ndarray) -> int:
    """A length that holds the grouped pointers of any block of `slots`."""
    if slots.shape[-1] <= SMALL_BLOCK:
        return slots[0].size
    return padded_size(max(int(np.count_nonzero(groups > LONE)) for groups in slots), steps=4)


def as_block(groups: np.ndarray, capacity: int) -> Block:
    """One block of slots with its members listed, still on the host."""
    members = np.flatnonzero(groups.ravel() > LONE)
    # Sorting slot and position as one integer is several times as fast as `argsort`.
    pairs = np.full(capacity, NO_GROUP << 32 | NO_GROUP)
    pairs[: len(members)] = np.sort(groups.ravel()[members].astype(np.int64) << 32 | members)
    pairs = braided(pairs)
    return Block._make([groups, pairs.astype(np.int32), (pairs >> 32).astype(np.int32)])


def _ahead(flags: np.ndarray, distance: int) -> np.ndarray:
    return np.pad(flags[distance:], (0, distance))
