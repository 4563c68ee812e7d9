"""Compressing a corpus: at one cost, along a path of costs, or to a size."""

import math
import signal
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sparse_ae_jax.cfl.corpus import Corpus
from sparse_ae_jax.cfl.costs import CostLike, Costs, checked
from sparse_ae_jax.cfl.dictionary import Dictionary
from sparse_ae_jax.cfl.encoding import Pointers, locate
from sparse_ae_jax.cfl.indexing import check_corpus
from sparse_ae_jax.cfl.instance import Instance, placed
from sparse_ae_jax.cfl.result import Result, Status
from sparse_ae_jax.cfl.search import Search, Tallied
from sparse_ae_jax.cfl.solvers import SOLVERS, Solver
from sparse_ae_jax.runtime import checks
from sparse_ae_jax.runtime import devices as hardware
from sparse_ae_jax.runtime import progress as bars

_CHEAPEST_POINTER, _DEAREST_POINTER = 2.0**-8, 4.0
_MOST_SIZE_TRIALS = 10
_NEAR_ENOUGH = 0.97
_MOST_BUILDERS = 4  # Results spelled out at once. More would need more memory than the solver did.


def compress(
    corpus: Corpus,
    *,
    max_length: int = 5,
    pointer_cost: CostLike | None = None,
    dictionary_cost: CostLike | None = None,
    max_entries: int | None = None,
    gap: float = 0.005,
    solver: str = "pdhg",
    max_steps: int = 10_000,
    check_every: int | None = None,
    devices: Sequence[Any] | None = None,
    progress: bool | None = None,
) -> Result:
    """Cover a corpus with pointers into a dictionary of its n-grams, as cheaply as possible.

    Ctrl-C stops the solver and returns the best cover so far. Under `jax.distributed`, call it on
    every host with the same corpus.

    Args:
        corpus: The documents.
        max_length: K, the most tokens in an entry; up to 64.
        pointer_cost: The cost of a pointer, 1 by default. Dearer pointers buy longer phrases and
            more of them. Either cost may be a number, a sequence with one for each length, a
            mapping from token tuples (others cost the default), or a function of a token tuple.
        dictionary_cost: The cost of an entry; by default, its length.
        max_entries: In place of `pointer_cost`: search costs up to 4 times that of a one-token
            entry for the largest dictionary of at most this size.
        gap: Stop once the cover is proved to be within this fraction of the cheapest.
        solver: `"pdhg"`, a primal-dual method, or `"admm"`, the paper's.
        max_steps: Stop after this many steps at one cost.
        check_every: Also work out a cover and a bound after every so many steps, for a fuller
            `history`. Each such check takes as long as ten steps or more.
        devices: By default, all of `jax.devices()`.
        progress: Whether to show a progress bar; by default, on a terminal.

    Example:
        >>> result = compress(Corpus.from_texts(["ice tea"] * 3), max_length=2)
        >>> list(result.dictionary), result.objective, result.gap
        ([('ice', 'tea')], 5.0, 0.0)
    """
    if max_entries is not None:
        checks.integer("max_entries", max_entries)
        if pointer_cost is not None:
            raise ValueError("give either pointer_cost or max_entries, not both")
    costs = checked(max_length, 1.0 if pointer_cost is None else pointer_cost, dictionary_cost)
    settings = _Settings(gap, solver, max_steps, progress, check_every)
    check_corpus(corpus)
    if max_entries is not None and max_entries * max_length < len(corpus.vocabulary):
        raise _too_few(max_entries, f"there are {len(corpus.vocabulary):,} distinct tokens")
    with (
        placed(corpus, costs, solver, devices, gap) as instance,
        _Session(instance, settings) as session,
    ):
        if max_entries is None:
            return session.solve(costs, last=True).result()
        return _sized(session, costs, max_entries)


def path(
    corpus: Corpus,
    pointer_costs: Iterable[float],
    *,
    max_length: int = 5,
    dictionary_cost: CostLike | None = None,
    gap: float = 0.005,
    solver: str = "pdhg",
    max_steps: int = 10_000,
    devices: Sequence[Any] | None = None,
    progress: bool | None = None,
) -> list[Result]:
    """`compress` at several pointer costs, with one index, each solve starting from the last.

    Returns:
        A result for each cost, in the order given. After Ctrl-C, those that were reached.
    """
    if isinstance(pointer_costs, str) or not isinstance(pointer_costs, Iterable):
        raise TypeError(f"pointer_costs must be a list of numbers, got {pointer_costs!r}")
    values = [checks.number("each of pointer_costs", value, low=0) for value in pointer_costs]
    if not values:
        raise ValueError("pointer_costs must hold at least one cost")
    # Cheaper pointers make easier problems, so going downhill wastes the fewest steps.
    downhill = sorted(values, reverse=True)
    costs = {value: checked(max_length, value, dictionary_cost) for value in downhill}
    settings, solved = _Settings(gap, solver, max_steps, progress), {}
    with (
        placed(corpus, costs[values[0]], solver, devices, gap) as instance,
        _Session(instance, settings) as session,
    ):
        for value in costs:
            solved[value] = session.solve(costs[value], last=value == downhill[-1])
            if solved[value].status == "interrupted":
                break
        with ThreadPoolExecutor(min(hardware.cores(), _MOST_BUILDERS)) as builders:
            results = {value: builders.submit(each.result) for value, each in solved.items()}
    return [results[value].result() for value in values if value in results]


@dataclass(frozen=True)
class _Settings:
    gap: float
    solver: str
    max_steps: int
    progress: bool | None
    check_every: int | None = None

    def __post_init__(self) -> None:
        checks.number("gap", self.gap, low=0, below=1)
        checks.choice("solver", self.solver, SOLVERS)
        checks.integer("max_steps", self.max_steps)
        if self.check_every is not None:
            checks.integer("check_every", self.check_every)

    def checks_after(self, steps: int) -> bool:
        return self.check_every is not None and steps % self.check_every == 0


class _Solved(NamedTuple):
    """Why the solver stopped, and a function that makes the result using only the host."""

    status: Status
    result: Callable[[], Result]


class _Session:
    """Solves one instance at one set of costs after another. A first Ctrl-C asks it to stop."""

    def __init__(self, instance: Instance, settings: _Settings) -> None:
        self._instance, self._settings = instance, settings
        self._solver: Solver | None = None
        self._last_cover: Tallied | None = None
        self._interrupted = False
        self._catches_ctrl_c = (
            threading.current_thread() is threading.main_thread()
            and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        )

    def __enter__(self) -> "_Session":
        if self._catches_ctrl_c:
            signal.signal(signal.SIGINT, self._interrupt)
        return self

    def __exit__(self, *_: object) -> None:
        if self._catches_ctrl_c:
            signal.signal(signal.SIGINT, signal.default_int_handler)

    def solve(self, costs: Costs, *, last: bool = False) -> _Solved:
        search = Search(self._instance, costs, self._settings.gap, self._last_cover)
        status, self._last_cover = self._run(search), search.best
        if last:
            self._solver = None  # Frees its arrays before those of the result are made.
        result = partial(
            _result,
            self._instance,
            search.workers.collect(search.best.lengths),
            costs,
            objective=search.objective,
            lower_bound=search.lower_bound,
            status=status,
            steps=search.steps,
            history=search.history,
            solver=self._settings.solver,
            pointer_cost=costs.uniform_pointer,
        )
        return _Solved(status, result)

    def _run(self, search: Search) -> Status:
        self._solver = solver = self._solver or SOLVERS[self._settings.solver](search)
        status: Status = "stalled"
        with bars.bar("compress", total=None, unit="steps", show=self._settings.progress) as bar:
            for _ in solver.steps(search):
                search.steps += 1
                if search.has_cover:
                    bar.set_postfix_str(f"gap {search.gap:.2%}", refresh=False)
                bar.update()
                interrupted = search.workers.any(self._interrupted)
                if interrupted or search.steps == self._settings.max_steps:
                    solver.propose(search)
                    status = "interrupted" if interrupted else "max_steps"
                    break
                if self._settings.checks_after(search.steps):
                    solver.propose(search)
                    if search.converged:
                        break
        if search.workers.any(self._interrupted):
            return "interrupted"
        return "converged" if search.converged else status

    def _interrupt(self, *_: object) -> None:
        self._interrupted = True
        signal.signal(signal.SIGINT, signal.default_int_handler)


def _result(instance: Instance, cover: np.ndarray, costs: Costs, **facts: Any) -> Result:
    corpus = instance.corpus
    lengths = cover.ravel()[instance.packing.positions(instance.pieces)]
    starts = np.flatnonzero(lengths > 0)
    dictionary, entries = Dictionary.of_spans(corpus, starts, lengths[starts], costs.pointer)
    return Result(dictionary, corpus, Pointers(*locate(starts, corpus), entries), **facts)


def _sized(session: _Session, costs: Costs, max_entries: int) -> Result:
    """Bisect the logarithm of the pointer cost: the dearer the pointers, the more entries."""
    unit = float(costs.entry.by_length[0]) or 1.0
    low, high = unit * _CHEAPEST_POINTER, unit * _DEAREST_POINTER
    fitting: Result | None = None
    fewest = math.inf
    for _ in range(_MOST_SIZE_TRIALS):
        middle = math.sqrt(low * high)
        pointer = checked(costs.max_length, middle, None).pointer
        result = session.solve(costs._replace(pointer=pointer)).result()
        size = len(result.dictionary)
        fewest = min(fewest, size)
        if size > max_entries:
            high = middle
        else:
            low = middle
            fitting = result if fitting is None or size >= len(fitting.dictionary) else fitting
        if result.status == "interrupted":
            if fitting is None:
                raise KeyboardInterrupt
            return replace(fitting, status="interrupted")
        if _NEAR_ENOUGH * max_entries <= size <= max_entries:
            break
    if fitting is None:
        raise _too_few(max_entries, f"the smallest dictionary found has {fewest:,}")
    return fitting


def _too_few(max_entries: int, reason: str) -> ValueError:
    return ValueError(
        f"max_entries={max_entries:,} is too few to cover every token: {reason}. To keep only some "
        "entries, use Dictionary.select, or the vectorizer's max_features"
    )
