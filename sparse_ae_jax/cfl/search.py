"""The best cover and the best bound so far, worked out in float64 from the user's own costs."""

import math
from typing import Any, NamedTuple

import jax
import numpy as np

from sparse_ae_jax.cfl import certificate, fusion
from sparse_ae_jax.cfl.costs import Costs
from sparse_ae_jax.cfl.cover import as_mask, slots_of
from sparse_ae_jax.cfl.instance import Instance
from sparse_ae_jax.cfl.layout import Indexed, Prices
from sparse_ae_jax.cfl.workers import to_host


class History(NamedTuple):
    """The best objective and lower bound after each check; the objective starts at infinity."""

    step: np.ndarray
    objective: np.ndarray
    lower_bound: np.ndarray


class Split(NamedTuple):
    """Each block's offers, and float64 charges on them that add up to the entries' costs."""

    offers: list[jax.Array]
    charges: certificate.Charges


class Tallied(NamedTuple):
    """A cover: its pointer lengths per block, and each group's uses as shared data."""

    lengths: list[jax.Array]
    uses: jax.Array


def relative_gap(objective: float, lower_bound: float) -> float:
    """(objective − bound)/objective, and 0 for an objective of 0."""
    return 1 - lower_bound / objective if objective > 0 else 0.0


class Search:
    """Judges what a solver proposes for one instance at one set of costs.

    Attributes:
        prices: The costs in float32, for the solver, as shared data.
        problems: Each block with those prices.
    """

    def __init__(
        self, instance: Instance, costs: Costs, target: float, earlier: Tallied | None = None
    ) -> None:
        """`earlier` is a good cover at other costs, for the first one here to borrow from."""
        self.workers, self.target = instance.workers, target
        self._host_prices = exact = instance.groups.prices(costs)
        self._grain = _grain(exact)
        self._terms = len(instance.corpus.tokens) + costs.max_length
        cuts = len(instance.pieces) - len(instance.corpus)
        self._cost_of_cuts = cuts * float(costs.pointer.by_length[0])
        self.prices = self.workers.share(jax.tree.map(_narrowed, exact))
        self.problems = list(map(Indexed, instance.blocks, self.workers.spread(self.prices)))
        with jax.enable_x64():
            self._prices = self.workers.share(exact)
        self._problems = list(map(Indexed, instance.blocks, self.workers.spread(self._prices)))
        no_offers = np.zeros(instance.blocks[0].members.shape, np.float32)
        self._no_offers = self.workers.spread(self.workers.share(no_offers))
        self.scale = float(exact.scale)
        self._rival = earlier
        self.objective, self.lower_bound, self.steps = math.inf, 0.0, 0
        self._records: dict[int, tuple[float, float]] = {}

    @property
    def has_cover(self) -> bool:
        return self.objective < math.inf

    @property
    def best(self) -> Tallied:
        """The cheapest cover so far."""
        assert self._rival and self.has_cover
        return self._rival

    @property
    def gap(self) -> float:
        return relative_gap(self.objective, self.lower_bound)

    @property
    def converged(self) -> bool:
        return self.gap <= self.target

    @property
    def history(self) -> History:
        return History(np.array([*self._records]), *np.array([*self._records.values()]).T)

    def split(self, offers: list[jax.Array]) -> Split:
        """Split each entry's cost among its pointers, by their offers."""
        with jax.enable_x64():
            charges, _ = self.workers.reduce(
                _add_demand,
                self._problems,
                offers,
                like=self.per_group(np.float64),
                then=certificate.split_costs,
                arguments=(self._prices,),
            )
        return Split(offers, charges)

    def try_split(self, split: Split) -> None:
        """Raise the bound, if this split allows it."""
        with jax.enable_x64():
            covers = self._covers(*split)
        total = self.workers.collect(paid for _, paid in covers).sum()
        bound = float(certificate.rounded_down(total, self._terms, np.finfo(np.float64).eps))
        bound -= self._cost_of_cuts
        if self._grain:
            bound = math.ceil(bound / self._grain) * self._grain
        self.lower_bound = max(self.lower_bound, bound)
        self._record()

    def try_shares(self, shares: jax.Array) -> jax.Array:
        """Cover with each pointer charged a share of its entry's cost. Returns the uses."""
        with jax.enable_x64():
            covers = self._covers(self._no_offers, _flat_charges(self._prices, shares))
        return self.try_cover([lengths for lengths, _ in covers])

    def try_cover(self, lengths: list[jax.Array]) -> jax.Array:
        """Try a cover and, if that will not do, its fusion with the best. Returns its own uses."""
        rival = self._rival
        cover = self._judged(lengths)
        if rival and not self.converged:
            fused = fusion.fused(self._on_host(cover), self._on_host(rival), self._host_prices)
            by_block = fused.reshape(-1, len(lengths[0]))
            self._judged(self.workers.place(lambda number: by_block[number]))
        return cover.uses

    def for_every_group(self, value: float) -> jax.Array:
        """One value in every slot, as shared data."""
        return self.workers.share(np.full(self.prices.entry.shape, value, np.float32))

    def per_group(self, dtype: type) -> jax.ShapeDtypeStruct:
        """The shape of a sum over groups, for `Workers.reduce`."""
        return jax.ShapeDtypeStruct(self.prices.entry.shape, dtype)

    def _judged(self, lengths: list[jax.Array]) -> Tallied:
        """Count a cover's uses, and keep it unless a cheaper one is known."""
        with jax.enable_x64():
            (uses, entries), pointers = self.workers.reduce(
                _add_uses,
                self._problems,
                lengths,
                like=self.per_group(np.float32),
                then=_with_dictionary_cost,
                arguments=(self._prices,),
            )
        cost = float(self.workers.collect(pointers).sum() + to_host(entries))
        cover = Tallied(lengths, uses)
        if cost <= self.objective:
            self.objective, self._rival = cost, cover
        self._record()
        return cover

    def _on_host(self, cover: Tallied) -> fusion.Cover:
        slots = self.workers.map(slots_of, self.problems, cover.lengths)
        lengths, slots = (self.workers.collect(each).ravel() for each in (cover.lengths, slots))
        return fusion.Cover(lengths, slots, to_host(cover.uses))

    def _covers(self, offers: list[jax.Array], charges: certificate.Charges) -> list[Any]:
        spread = self.workers.spread(charges)
        return self.workers.map(certificate.charged_cover, self._problems, offers, spread)

    def _record(self) -> None:
        self._records[self.steps] = self.objective, self.lower_bound


_flat_charges = jax.jit(certificate.flat_charges)


def _add_demand(demand: jax.Array, indexed: Indexed, offers: jax.Array) -> tuple[jax.Array, None]:
    return certificate.add_demand(demand, indexed.block, offers), None


def _add_uses(uses: jax.Array, indexed: Indexed, lengths: jax.Array) -> tuple[jax.Array, jax.Array]:
    return certificate.add_uses(uses, indexed, as_mask(lengths, len(indexed.valid)))


def _with_dictionary_cost(uses: jax.Array, prices: Prices) -> tuple[jax.Array, jax.Array]:
    return uses, certificate.dictionary_cost(uses, prices)


def _narrowed(array: Any) -> np.ndarray:
    return array.astype(np.float32) if array.dtype == np.float64 else array


def _grain(prices: Prices) -> float:
    """A power of two that divides every cost, and so every objective; 0 if there is none."""
    costs = (prices.pointer, prices.lone_entry, prices.entry)
    for grain in 2.0 ** -np.arange(5):
        if all(np.array_equal(np.rint(cost / grain), cost / grain) for cost in costs):
            return float(grain)
    return 0.0
