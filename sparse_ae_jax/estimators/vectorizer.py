"""Compressive features as a scikit-learn transformer."""

import warnings
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS
from sklearn.utils.validation import check_is_fitted

from sparse_ae_jax import cfl
from sparse_ae_jax.cfl.costs import CostLike
from sparse_ae_jax.cfl.encoding import COUNTS, Counts
from sparse_ae_jax.runtime import checks


class CompressiveVectorizer(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):
    """Count the n-grams that compress the training documents best.

    It takes the place of `CountVectorizer(ngram_range=(1, max_length))`, with far fewer columns.
    Words are runs of Unicode word characters; unlike there, words of one character count.

    Args:
        max_length: The most tokens in a feature.
        pointer_cost: Higher values keep more and longer phrases. See `cfl.compress`.
        dictionary_cost: The cost of a feature; by default, its length.
        max_entries: Search for the pointer cost that gives at most this many features, in place of
            `pointer_cost`. They must still be enough to spell every training document.
        max_features: Afterwards keep only this many, the most frequent.
        counts: `"occurrences"`, or `"pointers"` as in the paper.
        gap: How near the proven optimum the solver must come; it warns if it cannot.
        solver: `"pdhg"` or `"admm"`.
        unit: `"word"`, `"char"` or `"byte"`.
        lowercase: Whether to fold the text to lower case, unless there is a `preprocessor`.
        preprocessor: A function applied to each document first.
        tokenizer: A function from a text to its tokens, in place of `unit`.
        stop_words: `"english"`, or tokens to leave out.
        binary: Whether to write 1 for every count above 0.
        dtype: The type of the matrix.

    Attributes:
        dictionary_: The features, as a `cfl.Dictionary`.
        objective_: The cost of the training documents' cover.
        gap_: The most that a better cover could save, as a fraction.
        pointer_cost_: The pointer cost that was used.
        n_iter_: The solver's steps.

    Example:
        >>> vectorizer = CompressiveVectorizer(max_length=2).fit(["ice tea"] * 3)
        >>> vectorizer.vocabulary_
        {'ice tea': 0}
        >>> vectorizer.transform(["Tea, ice", "Ice tea now"]).toarray().tolist()
        [[0], [1]]
    """

    def __init__(
        self,
        *,
        max_length: int = 5,
        pointer_cost: CostLike = 1.0,
        dictionary_cost: CostLike | None = None,
        max_entries: int | None = None,
        max_features: int | None = None,
        counts: Counts = "occurrences",
        gap: float = 0.005,
        solver: str = "pdhg",
        unit: str = "word",
        lowercase: bool = True,
        preprocessor: Callable[[Any], str] | None = None,
        tokenizer: Callable[[Any], Iterable[str]] | None = None,
        stop_words: str | Iterable[str] | None = None,
        binary: bool = False,
        dtype: Any = np.int64,
    ) -> None:
        self.max_length = max_length
        self.pointer_cost = pointer_cost
        self.dictionary_cost = dictionary_cost
        self.max_entries = max_entries
        self.max_features = max_features
        self.counts: Counts = counts
        self.gap = gap
        self.solver = solver
        self.unit = unit
        self.lowercase = lowercase
        self.preprocessor = preprocessor
        self.tokenizer = tokenizer
        self.stop_words = stop_words
        self.binary = binary
        self.dtype = dtype

    def fit(self, raw_documents: Iterable[Any], y: Any = None) -> Self:
        """Learn the dictionary."""
        self._fit(raw_documents)
        return self

    def fit_transform(self, raw_documents: Iterable[Any], y: Any = None) -> sparse.csr_matrix:  # pyright: ignore[reportIncompatibleMethodOverride]
        """`fit` and then `transform`, reading the documents once."""
        return self._count(self._fit(raw_documents))

    def transform(self, raw_documents: Iterable[Any]) -> sparse.csr_matrix:
        """The matrix of documents by features."""
        check_is_fitted(self)
        return self._count(cfl.Corpus.read(raw_documents, self.dictionary_.splitter))

    def inverse_transform(self, X: Any) -> list[np.ndarray]:
        """The names of the features that each row holds."""
        names = self.get_feature_names_out()
        rows: Any = sparse.csr_matrix(X) != 0
        if rows.shape[1] != len(names):
            raise ValueError(f"X must have {len(names):,} columns, got {rows.shape[1]:,}")
        return np.split(names[rows.indices], rows.indptr[1:])[:-1]

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The name of each column."""
        check_is_fitted(self)
        return np.array(self.dictionary_.names(), dtype=object)

    @cached_property
    def vocabulary_(self) -> dict[str, int]:
        """The column of each feature name."""
        return {name: column for column, name in enumerate(self.get_feature_names_out())}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags

    def _fit(self, raw_documents: Iterable[Any]) -> cfl.Corpus:
        checks.choice("counts", self.counts, COUNTS)
        if self.max_features is not None:
            checks.integer("max_features", self.max_features)
        stop_words = () if self.stop_words is None else self.stop_words
        if isinstance(stop_words, str):
            checks.choice("stop_words, if it is not a list,", stop_words, ["english"])
            stop_words = ENGLISH_STOP_WORDS
        corpus = cfl.Corpus.from_texts(
            raw_documents,
            unit=self.unit,
            lowercase=self.lowercase and self.preprocessor is None,
            stop_words=stop_words,
            preprocessor=self.preprocessor,
            tokenizer=self.tokenizer,
        )
        result = cfl.compress(
            corpus,
            max_length=self.max_length,
            pointer_cost=self.pointer_cost if self.max_entries is None else None,
            dictionary_cost=self.dictionary_cost,
            max_entries=self.max_entries,
            gap=self.gap,
            solver=self.solver,
            progress=False,
        )
        if result.status == "interrupted":
            raise KeyboardInterrupt  # A grid search must stop, not go on with a worse model.
        if result.status != "converged":
            warnings.warn(
                f"the solver stopped at a gap of {result.gap:.2%}, short of gap={self.gap}. That "
                "is usual on small alphabets, where a larger gap stops it sooner",
                ConvergenceWarning,
                stacklevel=3,
            )
        self.dictionary_ = result.dictionary
        if self.max_features is not None:
            totals = np.asarray(result.features(self.counts).sum(axis=0)).ravel()
            most_frequent = np.argsort(-totals, kind="stable")[: self.max_features]
            self.dictionary_ = result.dictionary.select(most_frequent)
        self.objective_, self.gap_ = result.objective, result.gap
        self.pointer_cost_, self.n_iter_ = result.pointer_cost, result.steps
        vars(self).pop("vocabulary_", None)
        return corpus

    def _count(self, corpus: cfl.Corpus) -> sparse.csr_matrix:
        matrix = self.dictionary_.encode(corpus).features(self.counts)
        if self.binary:
            matrix.data.fill(1)
        return sparse.csr_matrix(matrix, dtype=self.dtype)
