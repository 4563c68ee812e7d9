"""Documents written as pointers into a dictionary."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple

import jax
import numpy as np
from scipy import sparse

from sparse_ae_jax.cfl.corpus import Corpus
from sparse_ae_jax.cfl.cover import cover_lengths
from sparse_ae_jax.cfl.packing import padded_size
from sparse_ae_jax.cfl.tokens import Token, offsets_of, spans
from sparse_ae_jax.runtime import checks

if TYPE_CHECKING:
    from sparse_ae_jax.cfl.dictionary import Dictionary

Counts = Literal["occurrences", "pointers"]
COUNTS = ("occurrences", "pointers")

_SLICE = 60_000
# Whole numbers add exactly in float64, so ties fall the same way in whatever batch a document is.
_DEAREST_POINTER, _UNCOVERED_TOKEN = 2.0**20, 2.0**36


class Pointers(NamedTuple):
    """Pointer i pastes `dictionary[entry[i]]` at `start[i]` of `document[i]`; in reading order."""

    document: np.ndarray
    start: np.ndarray
    entry: np.ndarray


class Literals(NamedTuple):
    """Uncovered tokens: `corpus.vocabulary[token[i]]` is at `start[i]` of `document[i]`."""

    document: np.ndarray
    start: np.ndarray
    token: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class Encoding:
    """A corpus under a dictionary. Its pointers are worked out when first needed."""

    dictionary: "Dictionary"
    corpus: Corpus
    _given: Pointers | None = field(default=None)

    @cached_property
    def pointers(self) -> Pointers:
        """The cheapest pointers among those that leave the fewest tokens uncovered."""
        return self._given or self._cover()

    @cached_property
    def literals(self) -> Literals:
        """The tokens that no pointer covers."""
        bare = pasted(self.dictionary, self.pointers, self.corpus.offsets) < 0
        return Literals(*locate(np.flatnonzero(bare), self.corpus), self.corpus.tokens[bare])

    @property
    def uncovered(self) -> np.ndarray:
        """How many tokens of each document no pointer covers."""
        return np.bincount(self.literals.document, minlength=len(self.corpus))

    def features(self, counts: Counts = "occurrences") -> sparse.csr_matrix:
        """A matrix of documents by dictionary entries.

        Args:
            counts: `"occurrences"` counts every place where an entry occurs, which classifies new
                documents better. `"pointers"` counts the pointers, as the paper does.
        """
        checks.choice("counts", counts, COUNTS)
        if counts == "pointers":
            return self._tally(self.pointers.document, self.pointers.entry, len(self.corpus))
        parts = []
        for part, found in self._matches():
            starts, entries = map(np.concatenate, zip(*found, strict=True))
            documents = np.repeat(np.arange(len(part)), part.lengths)[starts]
            parts.append(self._tally(documents, entries, len(part)))
        return sparse.vstack(parts, format="csr")  # pyright: ignore[reportReturnType]

    def decode(self) -> list[list[Token]]:
        """Every document's tokens, from the pointers and the literals."""
        offsets, known, literals = self.corpus.offsets, self.dictionary.vocabulary, self.literals
        tokens = pasted(self.dictionary, self.pointers, offsets)
        tokens[offsets[literals.document] + literals.start] = len(known) + literals.token
        return list(Corpus(tokens, offsets, known + self.corpus.vocabulary))

    def __repr__(self) -> str:
        return f"Encoding({self.corpus!r}, {len(self.dictionary):,} entries)"

    def _matches(self) -> Iterator[tuple[Corpus, Iterator[tuple[np.ndarray, np.ndarray]]]]:
        numbers = self.dictionary.token_numbers(self.corpus.vocabulary)
        for part in self.corpus.slices(_SLICE):
            yield part, self.dictionary.find(numbers[part.tokens], part.offsets)

    def _tally(self, documents: np.ndarray, entries: np.ndarray, rows: int) -> sparse.csr_matrix:
        pairs, counts = np.unique(documents.astype(np.int64) << 32 | entries, return_counts=True)
        offsets = offsets_of(np.bincount(pairs >> 32, minlength=rows))
        return sparse.csr_matrix(
            (counts, pairs.astype(np.int32), offsets), shape=(rows, len(self.dictionary))
        )

    def _cover(self) -> Pointers:
        prices = self.dictionary.pointer_costs
        prices = 1 + np.rint(prices / (prices.max(initial=0) or 1) * _DEAREST_POINTER)
        positions, chosen, done = [], [], 0
        for part, found in self._matches():
            size = len(part.tokens)
            entry_at = np.full(
                (self.dictionary.entries.shape[1], padded_size(size, 1)), -1, np.int32
            )
            costs = np.full(entry_at.shape, np.inf)
            costs[0, :size] = _UNCOVERED_TOKEN
            for k, (starts, entries) in enumerate(found):
                entry_at[k, starts], costs[k, starts] = entries, prices[entries]
            with jax.enable_x64():
                lengths = np.asarray(_cheapest(costs))
            starts = np.flatnonzero(lengths)
            entries = entry_at[lengths[starts] - 1, starts]
            positions.append(done + starts[entries >= 0])
            chosen.append(entries[entries >= 0])
            done += size
        return Pointers(*locate(np.concatenate(positions), self.corpus), np.concatenate(chosen))


def locate(positions: np.ndarray, corpus: Corpus) -> tuple[np.ndarray, np.ndarray]:
    """Sorted positions in `corpus.tokens` as documents, and as positions within them."""
    counts = np.diff(np.searchsorted(positions, corpus.offsets))
    documents = np.repeat(np.arange(len(corpus), dtype=np.int32), counts)
    return documents, (positions - np.repeat(corpus.offsets[:-1], counts)).astype(np.int32)


def pasted(dictionary: "Dictionary", pointers: Pointers, offsets: np.ndarray) -> np.ndarray:
    """The dictionary's token at each position that the pointers cover, and −1 at the others."""
    entries, tokens = dictionary.entries[pointers.entry], np.full(offsets[-1], -1, np.int32)
    starts = offsets[pointers.document] + pointers.start
    tokens[spans(starts, dictionary.lengths[pointers.entry])] = entries[entries >= 0]
    return tokens


@jax.jit
def _cheapest(costs: jax.Array) -> jax.Array:
    return cover_lengths(costs < np.inf, costs)
