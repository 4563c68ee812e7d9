"""When the default solver relaxes, rounds and checks, stepping all blocks from the host."""

import itertools
import math
from collections.abc import Generator, Iterator

import jax
import numpy as np

from sparse_ae_jax.cfl import certificate, pdhg, rounding
from sparse_ae_jax.cfl.forecast import Forecast
from sparse_ae_jax.cfl.layout import Prices
from sparse_ae_jax.cfl.search import Search, Split
from sparse_ae_jax.cfl.workers import to_host

_STALL = 0.9  # A turn that leaves more than this share of the gap is the last.
_EXCHANGE_STEPS, _EXCHANGE_SWEEPS = 40, 4
_LEAST_STEPS, _LEAST_COLD_STEPS = 3, 6  # Until then the imbalance swings, and can dip by chance.
_MOST_STEPS, _MOST_SWEEPS = 36, 5  # Before a first check.
_MOST_ATTEMPTS, _NEAR_MISS = 4, 1.5
_WARM_AGE, _SETTLED_AGE = 15, 24  # A warm start is worth about so many steps.
_EASY_STEPS = 16  # Compiling a sweep takes longer than a whole solve of so few.
_STEPS_PER_SWEEP = 10  # The longer a relaxation took, the more a failed check would cost.
_FIRST_CAUTION = 1.15
_LEAP = 2.5  # Past this change of scale, the last iterate can be a far worse start than none.

_undecided, _partly_free = map(jax.jit, (pdhg.undecided, pdhg.partly_free))


class Pdhg:
    """Relaxing, for the bound, in turn with rounding or exchanging, for a cover."""

    def __init__(self, search: Search) -> None:
        self._has_checked = False
        self._start(search)

    def steps(self, search: Search) -> Iterator[None]:
        yield from self._follow_the_forecast(search)
        if not search.converged:
            rounding.unguided(search)
        if not search.converged:
            yield from self._persist(search)

    def propose(self, search: Search) -> None:
        search.try_split(self._relaxed_split(search))
        rounding.by_caps(search, self._caps)

    def step(self, search: Search, lean: pdhg.Lean, prices: Prices | None = None) -> None:
        self._caps, self._now = search.workers.reduce(
            pdhg.advance,
            search.problems,
            self._now,
            search.workers.spread(self._caps),
            overwrite=(2,),
            like=search.per_group(np.complex64),
            then=pdhg.move_caps,
            arguments=(self._caps, prices or search.prices, lean),
        )

    def _follow_the_forecast(self, search: Search) -> Iterator[None]:
        """Check as soon as that should pass, and again soon after a miss, unless both are wide."""
        least = self._take_up(search)
        for attempt in range(_MOST_ATTEMPTS):
            forecast = yield from self._relax(search, least, _MOST_STEPS)
            yield from self._check(search, forecast, attempt)
            if search.converged or (attempt and search.gap > _NEAR_MISS * search.target):
                return
            least = _LEAST_STEPS * (1 + attempt)

    def _persist(self, search: Search) -> Iterator[None]:
        """Ever longer turns, each with exchanges, until the gap no longer shrinks."""
        for turn in itertools.count():
            before = search.gap
            forecast = yield from self._relax(search, _MOST_STEPS, 2 * _MOST_STEPS << turn)
            yield from self._check(search, forecast, 2 + turn)
            if not search.converged:
                yield from self._exchange(search, range(3 << turn, 6 << turn))
            if search.converged or (turn >= 2 and search.gap > _STALL * before):
                return

    def _take_up(self, search: Search) -> int:
        """Start afresh, or from the last costs. Returns the fewest steps worth judging."""
        if not 1 / _LEAP < search.scale / self._search.scale < _LEAP:
            self._start(search)
        elif search is not self._search:
            self._follow(search)
            return _LEAST_STEPS
        return _LEAST_COLD_STEPS

    def _start(self, search: Search) -> None:
        self._now = []  # Frees any earlier iterate first.
        self._now = search.workers.map(pdhg.init, search.problems)
        self._caps = search.for_every_group(0)
        self._search, self._caution = search, _FIRST_CAUTION
        self._age = 0

    def _follow(self, search: Search) -> None:
        """Carry the iterate over to the costs of `search`. Cheaper pointers forgive more."""
        previous, self._search = self._search, search
        caps, prices = map(search.workers.spread, (self._caps, search.prices))
        self._now = search.workers.map(
            pdhg.repriced, self._now, caps, previous.problems, prices, overwrite=(0,)
        )
        self._caution *= math.sqrt(search.scale / previous.scale)
        self._age = _WARM_AGE

    def _relax(self, search: Search, least: int, most: int) -> Generator[None, None, Forecast]:
        for step in range(1, most + 1):
            self._age += 1
            yield self.step(search, pdhg.Lean())
            is_due = step >= least and step % (1 + step // 24) == 0  # A look stalls an accelerator.
            if is_due and (forecast := self._forecast(search)).is_relaxed(search.target):
                return forecast
        return self._forecast(search)

    def _check(self, search: Search, forecast: Forecast, turn: int) -> Iterator[None]:
        split, self._has_checked = self._relaxed_split(search), True
        search.try_split(split)
        if search.converged:
            return
        most = _MOST_SWEEPS << min(turn, 2)
        least = 0 if forecast.shuns_sweeps else search.steps // _STEPS_PER_SWEEP
        sweeps = min(max(forecast.sweeps(search.target, most), least), most)
        if sweeps:
            yield from rounding.by_beliefs(search, split, self._caps, sweeps, float(turn))
        else:
            rounding.by_caps(search, self._caps)
        self._caution = forecast.caution_after(sweeps, search.gap)

    def _exchange(self, search: Search, draws: range) -> Iterator[None]:
        """Hold a random part of the dictionary, and let the rest be dropped and added anew.

        Each draw goes on from the last one's cover even if that was dearer, which finds more than
        going back to the best. What a draw gains in some places is kept by fusion.
        """
        uses, relaxed = search.best.uses, (jax.device_put(self._now, may_alias=False), self._caps)
        for draw in map(float, draws):
            prices = _partly_free(search.prices, uses, draw)
            for step in range(_EXCHANGE_STEPS):
                yield self.step(search, pdhg.exchanging(step, _EXCHANGE_STEPS, draw), prices)
            split = self._split(search)
            uses = yield from rounding.by_beliefs(search, split, self._caps, _EXCHANGE_SWEEPS, draw)
            if search.converged:
                break
        self._now, self._caps = relaxed  # Exchanging spoils the iterate for the next bound.

    def _forecast(self, search: Search) -> Forecast:
        sums = complex(search.workers.collect(now.imbalance for now in self._now).sum())
        undecided, cost = float(to_host(_undecided(self._caps, search.prices))), sums.imag or 1.0
        is_easy = not self._has_checked and search.steps <= _EASY_STEPS
        return Forecast(undecided / abs(cost), sums.real / abs(cost), self._caution, is_easy)

    def _relaxed_split(self, search: Search) -> Split:
        """By the last step while the iterate is still on its way, and then by the mean of y."""
        if self._age < _SETTLED_AGE:
            return self._split(search)
        means = [now.mean_y for now in self._now]
        return search.split(search.workers.map(certificate.surplus, search.problems, means))

    def _split(self, search: Search) -> Split:
        caps = search.workers.spread(self._caps)
        return search.split(search.workers.map(pdhg.offers, search.problems, self._now, caps))
