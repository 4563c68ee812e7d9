"""When the default solver relaxes, rounds and checks, stepping all blocks from the host."""

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import jax
import jax.numpy as jnp
import numpy as np

from sparse_ae_jax.cfl import certificate, pdhg
from sparse_ae_jax.cfl.layout import Indexed, Prices
from sparse_ae_jax.cfl.search import Search
from sparse_ae_jax.cfl.workers import to_host

# After a cover, cover again while entries with up to this many uses must earn their cost.
_LIGHT_DROPS, _HEAVY_DROPS = (1.0,), (1.0, math.inf, math.inf, 1.0)
_STALL = 0.9  # A round that leaves more than this share of the gap is the last.
_NEAR_MISS = 1.25  # Within this multiple of the target, one short epoch usually gets there.
_VERY_NEAR_MISS = 1.1  # And within this, a few steps do.
_EXCHANGE_STEPS = 96
_WARM_STEPS = 8, 96
_AIM = 0.88  # The share of the target that a warm start is sized to reach.
_NEAR_COSTS = 0.09  # Within this change of scale, the last cover settles most ties rightly.
_ROUND_FROM, _ROUND_FROM_IF_NEAR = 30, 60  # Shorter warm starts cover straight from the relaxation.
_SHORT_ROUNDING_LOSS = 0.075  # Of Σ c·t(1 − t), as seen on English words.

_unpaid, _unpaid_given, _partly_free, _weakly_used = map(
    jax.jit, (pdhg.unpaid, pdhg.unpaid_given, pdhg.partly_free, certificate.weakly_used)
)


class Pdhg:
    """Ever longer turns of relaxing, for the bound, and of rounding or exchanging, for a cover."""

    def __init__(self, search: Search) -> None:
        unigrams = search.workers.map(_unigram_cover, search.problems)
        counts = search.workers.spread(search.price(unigrams)[1])
        started = search.workers.map(pdhg.init, search.problems, counts)
        self._now, self._shares = map(list, zip(*started, strict=True))
        self._caps = search.workers.share(np.zeros(search.prices.entry.shape, np.float32))
        self._anchors = jax.device_put(self._now, may_alias=False)
        self._previous: Search | None = None
        self._warm_steps = 0.0

    def steps(self, search: Search) -> Iterator[None]:
        previous, self._previous = self._previous, search
        if previous is None:
            yield from self._cold_start(search)
            yield from self._persist(search, 1)
            self._warm_steps = search.steps * 0.3
        else:
            yield from self._warm_start(search, previous)
            yield from self._persist(search, 0)

    def propose(self, search: Search) -> None:
        self._bound(search)
        self._cover(search, _LIGHT_DROPS)

    def _persist(self, search: Search, first_attempt: int) -> Iterator[None]:
        gaps = []
        for attempt in itertools.count(first_attempt):
            if search.converged or (attempt >= 4 and gaps[-1] > _STALL * gaps[-2]):
                return
            for _ in range(1 << max(attempt - 2, 0)):
                yield from self._relax(search, min(24 << attempt, 96))
            self._bound(search)
            if attempt <= 2:
                yield from self._round(search, 24 << attempt, attempt)
            if attempt >= 2:
                yield from self._exchange(search, range(3 << attempt - 2, 3 << attempt - 1))
            gaps.append(search.gap)

    def _cold_start(self, search: Search) -> Iterator[None]:
        yield from self._relax(search, 16)
        yield from self._tighten(search, 24)
        if self._is_nearly_whole(search):
            yield from self._round(search, 24, 0)
        else:
            yield from self._tighten(search, 24)
            yield from self._round(search, 32, 0)
        if search.target < search.gap <= _NEAR_MISS * search.target:
            yield from self._tighten(search, 24)

    def _warm_start(self, search: Search, previous: Search) -> Iterator[None]:
        """Take about as many steps as the last costs needed; dearer pointers need more."""
        growth = search.scale / previous.scale
        spread = search.workers.spread(growth)
        self._now = search.workers.map(_scale_dual, self._now, spread, overwrite=(0,))
        steps = round(np.clip(self._warm_steps * growth**0.7, *_WARM_STEPS))
        is_near = abs(math.log(growth)) < _NEAR_COSTS
        rounding = steps // 3 if steps >= (_ROUND_FROM_IF_NEAR if is_near else _ROUND_FROM) else 0
        yield from self._tighten(search, steps - rounding)
        if rounding:
            yield from self._round(search, rounding, 0)
        else:
            self._cover_unrounded(search, previous.best_uses if is_near else None)
        shortfall = search.gap / (_AIM * search.target) if search.target else math.inf
        self._warm_steps = steps * shortfall**0.7
        if search.target < search.gap <= _VERY_NEAR_MISS * search.target:
            yield from self._tighten(search, steps // 3 + 2)
        if not rounding:
            yield from self._round(search, 12, 0)
        if not search.converged:
            yield from self._tighten(search, steps // 2 + 4)

    def _tighten(self, search: Search, steps: int) -> Iterator[None]:
        yield from self._relax(search, steps)
        self._bound(search)

    def _relax(self, search: Search, steps: int) -> Iterator[None]:
        self._set_anchors(search)
        for step in range(steps):
            yield self.step(search, pdhg.relaxing(step, steps))

    def _round(self, search: Search, steps: int, attempt: int) -> Iterator[None]:
        if search.converged:
            return
        with self._detour(search):
            for step in range(steps):
                yield self.step(search, pdhg.rounding(step, steps, float(attempt)))
            self._cover(search, _HEAVY_DROPS if attempt >= 2 else _LIGHT_DROPS)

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
                uses = self._cover(search, _HEAVY_DROPS)

    @contextmanager
    def _detour(self, search: Search) -> Iterator[None]:
        """Keep the relaxation in the anchors, which only relaxing uses, and then go back to it."""
        self._set_anchors(search)
        relaxed_caps = self._caps
        yield
        self._now, self._anchors, self._caps = self._anchors, self._now, relaxed_caps

    def _is_nearly_whole(self, search: Search) -> bool:
        """Whether so little cost rests on undecided entries that a short rounding may do."""
        caps, costs = to_host(self._caps), to_host(search.prices.entry)
        undecided = np.sum(costs * caps * (1 - caps))
        return _SHORT_ROUNDING_LOSS * undecided <= search.target * search.lower_bound

    def _bound(self, search: Search) -> None:
        search.try_dual([now.y for now in self._now])

    def _cover(self, search: Search, drops: Sequence[float]) -> jax.Array:
        uses = search.try_shares(_unpaid(self._caps))
        for most_uses in drops:
            if not search.converged:
                uses = search.try_shares(_weakly_used(uses, most_uses))
        return uses

    def _cover_unrounded(self, search: Search, nearby_uses: jax.Array | None) -> None:
        caps = self._caps
        shares = _unpaid(caps) if nearby_uses is None else _unpaid_given(caps, nearby_uses)
        uses = search.try_shares(shares)
        if search.gap > _AIM * search.target:
            search.try_shares(_weakly_used(uses, 1.0))

    def step(self, search: Search, pace: pdhg.Pace, prices: Prices | None = None) -> None:
        self._caps, self._now = search.workers.reduce(
            pdhg.advance,
            search.problems,
            self._now,
            self._anchors,
            self._shares,
            search.workers.spread(self._caps),
            search.workers.spread(pace),
            overwrite=(2,),
            like=search.per_group(np.complex64),
            then=pdhg.move_caps,
            arguments=(self._caps, prices or search.prices, pace),
        )

    def _set_anchors(self, search: Search) -> None:
        self._anchors = search.workers.map(_copy, self._anchors, self._now, overwrite=(0,))


def _unigram_cover(indexed: Indexed) -> jax.Array:
    return indexed.valid[0].astype(jnp.int8)


def _scale_dual(now: pdhg.Iterate, factor: float) -> pdhg.Iterate:
    return now._replace(y=now.y * factor)


def _copy(_target: pdhg.Iterate, source: pdhg.Iterate) -> pdhg.Iterate:
    return jax.tree.map(jnp.copy, source)
