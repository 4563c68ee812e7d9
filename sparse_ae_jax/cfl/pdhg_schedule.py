"""When the default solver relaxes, rounds and checks, stepping all blocks from the host."""

import itertools
import math
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager

import jax
import jax.numpy as jnp
import numpy as np

from sparse_ae_jax.cfl import pdhg, shares
from sparse_ae_jax.cfl.forecast import Forecast
from sparse_ae_jax.cfl.layout import Prices
from sparse_ae_jax.cfl.search import Search
from sparse_ae_jax.cfl.workers import to_host

# After a cover, cover again while entries with up to this many uses must earn their cost.
_LIGHT_DROPS, _HEAVY_DROPS = (1.0,), (1.0, math.inf, math.inf, 1.0)
_STALL = 0.9  # A turn that leaves more than this share of the gap is the last.
_EXCHANGE_STEPS = 64
_LEAST_STEPS, _LEAST_COLD_STEPS = 2, 8  # Until then the imbalance swings, and can dip by chance.
_MOST_STEPS, _MOST_ROUNDING_STEPS = 48, 32  # In a first turn.
_LEAST_ROUNDING_STEPS = 3  # A shorter ramp gives no better a cover than none.
_FIRST_CAUTION = 1.15
_WIDE = 0.02  # A narrower gap shows that the relaxation is a good guide.
_LEAP = 2.5  # Past this change of scale, the last iterate can be a far worse start than none.

_undecided, _partly_free = map(jax.jit, (pdhg.undecided, pdhg.partly_free))
_unpaid, _weakly_used, _first_guess, _next_guess = map(
    jax.jit, (shares.unpaid, shares.weakly_used, shares.first_guess, shares.next_guess)
)


class Pdhg:
    """Ever longer turns of relaxing, for the bound, and of rounding or exchanging, for a cover."""

    def __init__(self, search: Search) -> None:
        self._start(search)

    def steps(self, search: Search) -> Iterator[None]:
        least, gaps = self._take_up(search), []
        for turn in itertools.count():
            forecast = yield from self._relax(search, least, _MOST_STEPS << max(turn - 1, 0))
            self._bound(search)
            if turn <= 2:
                yield from self._round(search, forecast, turn)
            if turn >= 2:
                yield from self._exchange(search, range(3 << turn - 2, 3 << turn - 1))
            gaps.append(search.gap)
            if search.converged or (turn >= 4 and gaps[-1] > _STALL * gaps[-2]):
                return

    def propose(self, search: Search) -> None:
        self._bound(search)
        _cover(search, _LIGHT_DROPS, self._caps)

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

    def _take_up(self, search: Search) -> int:
        """Start afresh, or from the last costs. Returns the fewest steps worth judging."""
        if not 1 / _LEAP < search.scale / self._search.scale < _LEAP:
            self._start(search)
        elif search is not self._search:
            self._follow(search)
            return _LEAST_STEPS
        return _LEAST_COLD_STEPS

    def _start(self, search: Search) -> None:
        self._now = self._spare = []  # Frees any earlier iterate first.
        self._now = search.workers.map(pdhg.init, search.problems)
        self._spare = jax.device_put(self._now, may_alias=False)
        self._caps = search.for_every_group(0)
        self._search, self._caution = search, _FIRST_CAUTION

    def _follow(self, search: Search) -> None:
        """Carry the iterate over to the costs of `search`. Cheaper pointers forgive more."""
        previous, self._search = self._search, search
        caps, prices = map(search.workers.spread, (self._caps, search.prices))
        self._now = search.workers.map(
            pdhg.repriced, self._now, caps, previous.problems, prices, overwrite=(0,)
        )
        self._caution *= math.sqrt(search.scale / previous.scale)

    def _relax(self, search: Search, least: int, most: int) -> Generator[None, None, Forecast]:
        for step in range(1, most + 1):
            yield self.step(search, pdhg.Lean())
            is_due = step >= least and step % (1 + step // 24) == 0  # A look stalls an accelerator.
            if is_due and (forecast := self._forecast(search)).is_relaxed(search.target):
                return forecast
        return self._forecast(search)

    def _round(self, search: Search, forecast: Forecast, turn: int) -> Iterator[None]:
        if search.converged:
            return
        steps = forecast.rounding_steps(search.target, _MOST_ROUNDING_STEPS << turn)
        caps = self._caps
        if steps >= _LEAST_ROUNDING_STEPS:
            with self._detour(search):
                for step in range(steps):
                    yield self.step(search, pdhg.rounding(step, steps, float(turn)))
                caps = self._caps
        _cover(search, _HEAVY_DROPS if turn >= 2 else _LIGHT_DROPS, caps)
        if turn == 1 and not search.converged:
            _cover_unguided(search)
        self._caution = forecast.caution_after(steps, search.gap)

    def _exchange(self, search: Search, draws: range) -> Iterator[None]:
        """Hold a random part of the dictionary, and let the rest be dropped and added anew.

        Each draw goes on from the last one's cover even if that was dearer: on a large corpus a
        draw gains in some places and loses in others, so waiting for a net gain wastes most.
        """
        uses = search.best_uses
        with self._detour(search):
            for draw in map(float, draws):
                if search.converged:
                    return
                prices = _partly_free(search.prices, uses, draw)
                for step in range(_EXCHANGE_STEPS):
                    yield self.step(search, pdhg.exchanging(step, _EXCHANGE_STEPS, draw), prices)
                uses = _cover(search, _HEAVY_DROPS, self._caps)

    @contextmanager
    def _detour(self, search: Search) -> Iterator[None]:
        """Go back to the relaxation afterwards, since rounding spoils it for the next bound."""
        self._spare = search.workers.map(_copy, self._spare, self._now, overwrite=(0,))
        relaxed_caps = self._caps
        yield
        self._now, self._spare, self._caps = self._spare, self._now, relaxed_caps

    def _forecast(self, search: Search) -> Forecast:
        sums = complex(search.workers.collect(now.imbalance for now in self._now).sum())
        undecided, cost = float(to_host(_undecided(self._caps, search.prices))), sums.imag or 1.0
        return Forecast(undecided / abs(cost), sums.real / abs(cost), self._caution)

    def _bound(self, search: Search) -> None:
        caps = search.workers.spread(self._caps)
        search.try_offers(search.workers.map(pdhg.offers, search.problems, self._now, caps))


def _cover(search: Search, drops: Sequence[float], caps: jax.Array) -> jax.Array:
    uses = search.try_shares(_unpaid(caps))
    for most_uses in drops:
        if not search.converged:
            uses = search.try_shares(_weakly_used(uses, most_uses))
    return uses


def _cover_unguided(search: Search) -> None:
    """Covers that owe nothing to the relaxation, for where it blends many equal ones."""
    # With every entry free, the copies in periodic or copied text are at least covered alike.
    _cover(search, _LIGHT_DROPS, search.for_every_group(1))
    if search.gap <= max(search.target, _WIDE):
        return
    guess = _first_guess(search.prices.occurrences)
    for _ in range(shares.GUESSES):
        guess = _next_guess(guess, search.try_shares(guess))


def _copy(_target: pdhg.Iterate, source: pdhg.Iterate) -> pdhg.Iterate:
    return jax.tree.map(jnp.copy, source)
