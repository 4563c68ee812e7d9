"""What pointers and dictionary entries cost."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from sparse_ae_jax.cfl.tokens import Token
from sparse_ae_jax.runtime import checks

Ngram = tuple[Token, ...]
CostLike = float | Sequence[float] | np.ndarray | Mapping[Any, float] | Callable[[Ngram], float]

MAX_LENGTH = 64
_HIGHEST_COST = 1e12


class Cost(NamedTuple):
    """A checked cost: by length, unless `by_ngram` says otherwise."""

    by_length: np.ndarray
    by_ngram: Callable[[Ngram], float] | None = None

    def of(self, lengths: np.ndarray, ngrams: Iterable[Ngram]) -> np.ndarray:
        """The float64 cost of each n-gram. `ngrams` is read only if their lengths will not do."""
        if self.by_ngram is None:
            return self.by_length[lengths - 1]
        return np.fromiter(map(self.by_ngram, ngrams), np.float64, len(lengths))


class Costs(NamedTuple):
    """The two costs of a problem."""

    pointer: Cost
    entry: Cost

    @property
    def max_length(self) -> int:
        return len(self.pointer.by_length)

    @property
    def uniform_pointer(self) -> float | None:
        """What every pointer costs, or `None` if they differ."""
        by_length, by_ngram = self.pointer
        return None if by_ngram or np.ptp(by_length) else float(by_length[0])

    @property
    def by_ngram(self) -> bool:
        return bool(self.pointer.by_ngram or self.entry.by_ngram)


def checked(max_length: int, pointer_cost: CostLike, dictionary_cost: CostLike | None) -> Costs:
    """Check the user's costs. By default a pointer costs 1 and an entry costs its length."""
    lengths = np.arange(1.0, checks.integer("max_length", max_length, high=MAX_LENGTH) + 1)
    return Costs(
        _checked("pointer_cost", pointer_cost, np.ones_like(lengths)),
        _checked(
            "dictionary_cost", lengths if dictionary_cost is None else dictionary_cost, lengths
        ),
    )


def _checked(name: str, cost: Any, default: np.ndarray) -> Cost:
    def number(value: object, label: str = name) -> float:
        return checks.number(label, value, low=0, high=_HIGHEST_COST)

    if isinstance(cost, Mapping):
        for ngram in cost:
            if not isinstance(ngram, tuple):
                raise TypeError(f"the keys of {name} must be tuples of tokens, got {ngram!r}")
        table = {ngram: number(value, f"{name} of {ngram}") for ngram, value in cost.items()}
        others: list[float] = default.tolist()
        return Cost(default, lambda ngram: table.get(ngram, others[len(ngram) - 1]))
    if callable(cost):
        return Cost(default, lambda ngram: number(cost(ngram), f"{name} of {ngram}"))
    values = np.asarray(cost, dtype=object).tolist()
    if not isinstance(values, list):
        return Cost(np.full_like(default, number(values)))
    if len(values) != len(default):
        raise ValueError(
            f"{name} must be one number or one for each length up to max_length={len(default)}, "
            f"got {len(values)}"
        )
    return Cost(np.array([number(value) for value in values]))
