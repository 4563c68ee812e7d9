"""When the paper's solver raises ζ and ρ and checks, stepping all blocks from the host."""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from sparse_ae_jax.cfl import admm, certificate, proximal
from sparse_ae_jax.cfl.cover import cover_lengths
from sparse_ae_jax.cfl.layout import Indexed, Prices
from sparse_ae_jax.cfl.search import Search
from sparse_ae_jax.cfl.workers import to_host

_STEPS_PER_ZETA, _STEPS_PER_CHECK, _RHO_WINDOW = 150, 25, 15


class Admm:
    """The paper's homotopy: ζ rises from 0 to 1 by tenths, and ρ rises when the primal lags."""

    def __init__(self, search: Search) -> None:
        self._states = search.workers.map(admm.admm_init, search.problems)
        self._caps, self._no_counts = search.for_every_group(0), search.for_every_group(np.inf)

    def steps(self, search: Search) -> Iterator[None]:
        scale = search.scale
        rho, ratios = scale / len(search.problems[0].block.groups), []
        for zeta in np.linspace(0, 1, 11).tolist():
            for step in range(1, _STEPS_PER_ZETA + 1):
                primal, dual = self.step(search, rho, zeta)
                yield
                settled = max(primal, dual) < 1e-3 * rho / scale
                if settled or step % _STEPS_PER_CHECK == 0:
                    self.propose(search)
                    if search.converged:
                        return
                if settled:
                    break
                ratios.append(primal / dual if dual > 0 else None)
                recent = [ratio for ratio in ratios[-_RHO_WINDOW:] if ratio is not None]
                if len(ratios) >= _RHO_WINDOW and recent and np.mean(recent) > 5:
                    rho, ratios = 1.5 * rho, []

    def propose(self, search: Search) -> None:
        offers, covers = zip(*search.workers.map(_read, search.problems, self._states), strict=True)
        search.try_split(search.split(list(offers)))
        search.try_cover(list(covers))

    def step(self, search: Search, rho: float, zeta: float) -> list[float]:
        """`admm_step` over all blocks; returns the primal and the dual residual."""
        workers, problems = search.workers, search.problems
        aims = workers.map(admm.aim, problems, self._states, workers.spread(rho))
        counts, moving = self._no_counts, True
        while moving:
            (self._caps, counts, changed), _ = workers.reduce(
                _excess,
                problems,
                aims,
                workers.spread(self._caps),
                like=search.per_group(np.complex64),
                then=_climb,
                arguments=(self._caps, counts, search.prices, rho),
            )
            moving = to_host(changed)
        followed = workers.map(
            _follow,
            problems,
            self._states,
            aims,
            *map(workers.spread, (self._caps, rho, zeta)),
            overwrite=(1,),
        )
        self._states = [state for state, _ in followed]
        return workers.collect(info for _, info in followed).max(axis=0).tolist()


def _excess(excess: jax.Array, indexed: Indexed, q: jax.Array, caps: jax.Array) -> Any:
    return proximal.add_excess(excess, indexed.block, q, caps, 1.0), None


def _climb(
    excess: jax.Array, caps: jax.Array, counts: jax.Array, prices: Prices, rho: float
) -> Any:
    weight = admm.prox_weight(len(prices.lone_entry), rho)
    return proximal.newton_climb(caps, counts, excess, prices.entry / weight)


def _follow(
    indexed: Indexed, state: admm.AdmmState, q: jax.Array, caps: jax.Array, rho: float, zeta: float
) -> Any:
    w = proximal.clip_to_caps(indexed.block, q, proximal.with_lone_cap(caps, jnp.inf))
    return admm.follow(indexed, state, w, rho, zeta)


def _read(indexed: Indexed, state: admm.AdmmState) -> tuple[jax.Array, jax.Array]:
    """The offers, and the cover nearest to w, which need never become binary itself."""
    nearest = cover_lengths(indexed.valid, jnp.maximum(1 - state.w, 0) ** 2)
    return certificate.surplus(indexed, state.dual), nearest
