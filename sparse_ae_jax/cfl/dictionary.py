"""A set of n-grams, and finding them in documents."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, overload

import numpy as np
import pandas

from sparse_ae_jax.cfl import files
from sparse_ae_jax.cfl.corpus import Corpus
from sparse_ae_jax.cfl.costs import Cost, Ngram
from sparse_ae_jax.cfl.encoding import Encoding
from sparse_ae_jax.cfl.tokens import Splitter, Token, rows, spell
from sparse_ae_jax.runtime import checks
from sparse_ae_jax.runtime.storage import PathLike


@dataclass(frozen=True, eq=False, repr=False)
class Dictionary(Sequence[Ngram]):
    """A sorted sequence of token tuples that can encode new documents.

    Attributes:
        entries: One row for each n-gram: indices into `vocabulary`, padded with −1.
        pointer_costs: The cost of a pointer to each entry.
        vocabulary: The distinct tokens, sorted.
        splitter: How texts are cut into tokens; `None` if documents come as tokens.
    """

    entries: np.ndarray
    pointer_costs: np.ndarray
    vocabulary: tuple[Token, ...]
    splitter: Splitter | None

    @classmethod
    def of_spans(
        cls, corpus: Corpus, starts: np.ndarray, lengths: np.ndarray, pointer_cost: Cost
    ) -> tuple[Self, np.ndarray]:
        """The distinct n-grams among some spans of `corpus.tokens`, and the entry of each span."""
        max_length = len(pointer_cost.by_length)
        node, nodes = corpus.tokens[starts].astype(np.int64), len(corpus.vocabulary)
        longer = np.flatnonzero(lengths > 1)
        for k in range(1, max_length):
            keys = node[longer] * len(corpus.vocabulary) + corpus.tokens[starts[longer] + k]
            codes, distinct = pandas.factorize(keys, size_hint=len(keys) // 2)
            node[longer], nodes = codes + nodes, nodes + len(distinct)
            longer = longer[lengths[longer] > k + 1]
        examples = np.full(nodes, -1)
        examples[node] = np.arange(len(node))
        examples = examples[examples >= 0]
        columns = np.arange(max_length)
        tokens = corpus.tokens.take(starts[examples, None] + columns, mode="clip")
        entries = np.where(columns < lengths[examples, None], tokens, np.int32(-1))
        order = _row_order(entries + 1, len(corpus.vocabulary) + 1)
        entry_of = np.empty(nodes, np.int32)
        entry_of[node[examples[order]]] = np.arange(len(order))
        unpriced = cls(entries[order], np.empty(0), corpus.vocabulary, corpus.splitter)
        return replace(
            unpriced, pointer_costs=pointer_cost.of(unpriced.lengths, unpriced)
        ), entry_of[node]

    @cached_property
    def lengths(self) -> np.ndarray:
        """The number of tokens in each entry."""
        return np.count_nonzero(self.entries >= 0, axis=1)

    def names(self) -> list[str]:
        """A different string for each entry.

        Words are joined by spaces, and quoted if they hold one. Characters are joined directly.
        """
        words, joiner = spell(self.vocabulary, self.splitter)
        return list(map(joiner.join, self._rows(words)))

    def select(self, indices: Iterable[int]) -> Self:
        """A dictionary of only these entries, still sorted."""
        kept = np.unique(np.arange(len(self))[np.fromiter(indices, np.int64)])
        return replace(self, entries=self.entries[kept], pointer_costs=self.pointer_costs[kept])

    def encode(self, documents: Corpus | Iterable[Any]) -> Encoding:
        """Cover documents with these entries.

        Args:
            documents: Texts if the dictionary was learnt from texts; or sequences of tokens; or a
                `Corpus`.
        """
        if isinstance(documents, Corpus):
            return Encoding(self, documents)
        return Encoding(self, self._read(rows(documents), 0))

    def encode_batches(
        self, documents: Iterable[Any], *, batch_size: int = 2000
    ) -> Iterator[Encoding]:
        """Encode a stream of any length, holding only `batch_size` documents at a time."""
        checks.integer("batch_size", batch_size)
        stream = rows(documents)
        for number, first in enumerate(stream):
            batch = itertools.chain([first], itertools.islice(stream, batch_size - 1))
            yield Encoding(self, self._read(batch, number * batch_size))

    def token_numbers(self, vocabulary: Sequence[Token]) -> np.ndarray:
        """Each token's index in this dictionary's vocabulary, or that vocabulary's size."""
        unknown = itertools.repeat(len(self.vocabulary))
        return np.fromiter(map(self._numbers.get, vocabulary, unknown), np.int32, len(vocabulary))

    def find(
        self, tokens: np.ndarray, offsets: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each length in turn, where entries start among `token_numbers`, and which ones."""
        unknown = len(self.vocabulary)
        continuing = np.pad(tokens, (0, 1))
        continuing[offsets] = unknown
        starts, node = np.arange(len(tokens)), np.zeros(len(tokens), np.int64)
        for k, (edges, entry_of) in enumerate(self._trie):
            node = edges.get_indexer(
                node * (unknown + 1) + (continuing[starts + k] if k else tokens)
            )
            found = np.flatnonzero(node >= 0)
            starts, node = starts[found], node[found]
            entries = entry_of[node]
            found = np.flatnonzero(entries >= 0)
            yield starts[found], entries[found]

    def save(self, path: PathLike) -> None:
        """Write the dictionary alone, which, unlike a saved result, does not hold the documents."""
        files.write(path, *self.to_saved())

    def to_saved(self) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        """The arrays and the header of a saved dictionary."""
        arrays = {"entries": self.entries, "pointer_costs": self.pointer_costs}
        return arrays, {"vocabulary": self.vocabulary, "splitter": files.describe(self.splitter)}

    @classmethod
    def from_saved(
        cls, arrays: dict[str, np.ndarray], header: dict[str, Any], **functions: Callable | None
    ) -> Self:
        """The inverse of `to_saved`."""
        splitter = files.restore(header["splitter"], **functions)
        return cls(
            arrays["entries"], arrays["pointer_costs"], tuple(header["vocabulary"]), splitter
        )

    def __len__(self) -> int:
        return len(self.entries)

    @overload
    def __getitem__(self, index: int) -> Ngram: ...
    @overload
    def __getitem__(self, index: slice) -> list[Ngram]: ...
    def __getitem__(self, index: int | slice) -> Ngram | list[Ngram]:
        if isinstance(index, slice):
            return [self[i] for i in range(len(self))[index]]
        return tuple(self.vocabulary[token] for token in self.entries[index].tolist() if token >= 0)

    def __iter__(self) -> Iterator[Ngram]:
        yield from map(tuple, self._rows(self.vocabulary))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        shown = ", ".join(map(repr, self[:5])) + ", …" * (len(self) > 5)
        return f"Dictionary({len(self):,} entries: {shown})"

    def __reduce__(self) -> tuple:
        """Pickle the fields, not the look-up tables."""
        return type(self), (self.entries, self.pointer_costs, self.vocabulary, self.splitter)

    def _rows(self, words: Sequence[Any]) -> Iterator[list[Any]]:
        flat = np.array(words, dtype=object)[self.entries[self.entries >= 0]].tolist()
        return (flat[a:b] for a, b in itertools.pairwise([0, *np.cumsum(self.lengths).tolist()]))

    def _read(self, documents: Iterator[Any], first_row: int) -> Corpus:
        head = list(itertools.islice(documents, 1))
        custom = self.splitter and (self.splitter.tokenizer or self.splitter.preprocessor)
        as_tokens = not custom and head and isinstance(head[0], list | tuple | np.ndarray)
        splitter = None if as_tokens else self.splitter
        return Corpus.read(itertools.chain(head, documents), splitter, first_row)

    @cached_property
    def _numbers(self) -> dict[Token, int]:
        return dict(zip(self.vocabulary, itertools.count()))

    @cached_property
    def _trie(self) -> list[tuple[pandas.Index, np.ndarray]]:
        """For each depth, the (parent, token) of every node, and the entry that ends there."""
        levels, node = [], np.zeros(len(self), np.int64)
        for k, column in enumerate(self.entries.T):
            longer = np.flatnonzero(column >= 0)
            keys = node[longer] * (len(self.vocabulary) + 1) + column[longer]
            node[longer], edges = pandas.factorize(keys)
            entry_of = np.full(len(edges), -1, np.int32)
            ending = np.flatnonzero(self.lengths == k + 1)
            entry_of[node[ending]] = ending
            levels.append((pandas.Index(edges), entry_of))
        return levels


def _row_order(digits: np.ndarray, base: int) -> np.ndarray:
    """The order of distinct rows. Sorting them as numbers is several times as fast as `lexsort`."""
    numbers, limit = np.zeros(len(digits), np.int64), 1
    for column in digits.T:
        if limit * base >= 2**63:
            numbers, limit = np.unique(numbers, return_inverse=True)[1], len(digits)
        numbers, limit = numbers * base + column, limit * base
    return np.argsort(numbers)
