"""What a cover costs, and a bound below the cost of every cover.

Split each entry's cost c(s) among its pointers in any way. No cover then pays more than it truly
costs, so the cheapest cover under those charges is a lower bound. A solver suggests the split by
an *offer* r ≥ 0 from each pointer: with R = Σ r over the n-gram, a pointer is charged
r·min(1, c/R) + (c − R)₊/|J(s)|. At the relaxation's optimal offers the bound equals its optimum.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int8

from sparse_ae_jax.cfl.cover import cover_and_cost
from sparse_ae_jax.cfl.groups import add_by_group, add_to_members, of_members
from sparse_ae_jax.cfl.layout import Block, Indexed, Prices, look_up
from sparse_ae_jax.cfl.operators import coverage_transpose


class Charges(NamedTuple):
    """What each n-gram's pointers pay on top of d: (`rate`·r + `flat`)₊."""

    rate: Float[Array, " S"]
    flat: Float[Array, " S"]

    def of(self, block: Block, offers: Float[Array, "*M"]) -> Float[Array, " M"]:
        """What each grouped pointer pays."""
        rate, flat = (look_up(table, block.member_groups) for table in self)
        return jnp.maximum(rate * offers + flat, 0)


def objective(indexed: Indexed, w: Bool[Array, "K n"]) -> Float[Array, ""]:
    """The cost of the pointers in `w`, and of the entries that they use."""
    uses, pointers = add_uses(jnp.zeros_like(indexed.prices.entry), indexed, w)
    return pointers + dictionary_cost(uses, indexed.prices)


def lower_bound(indexed: Indexed, y: Float[Array, " n"]) -> Float[Array, ""]:
    """A number that no cover's cost is below, from any multipliers `y` of Xw ≥ 1.

    It is lowered by all that rounding can have added, which in float32 is about 5·10⁻⁷ of it for
    each position. `compress` works it out in float64.
    """
    offers = surplus(indexed, y)
    demand = add_demand(jnp.zeros_like(indexed.prices.entry), indexed.block, offers)
    total = charged_cover(indexed, offers, split_costs(demand, indexed.prices))[1]
    return rounded_down(
        total, indexed.valid[0].sum() + len(indexed.valid), jnp.finfo(total.dtype).eps
    )


def add_uses(
    uses: Float[Array, " S"], indexed: Indexed, w: Bool[Array, "K n"]
) -> tuple[Float[Array, " S"], Float[Array, ""]]:
    """Add a block's pointers to each group's count of `uses`; also return their cost."""
    chosen = of_members(indexed.block, w).astype(uses.dtype)
    return add_by_group(uses, indexed.block, chosen), indexed.pointer_costs.sum(where=w)


def dictionary_cost(uses: Float[Array, " S"], prices: Prices) -> Float[Array, ""]:
    """The cost of the groups that are in use."""
    return prices.entry.sum(where=uses > 0)


def add_demand(
    demand: Float[Array, " S"], block: Block, offers: Float[Array, " M"]
) -> Float[Array, " S"]:
    """Add a block's part of R."""
    return add_by_group(demand, block, offers.astype(demand.dtype))


def split_costs(demand: Float[Array, " S"], prices: Prices) -> Charges:
    """Charges that add up to c(s) over the pointers of each n-gram."""
    cost = prices.entry
    rate = jnp.where(demand > cost, cost / demand, cost > 0)
    return Charges(rate, jnp.maximum(cost - demand, 0) / prices.occurrences)


def flat_charges(prices: Prices, share: Float[Array, " S"]) -> Charges:
    """Charge every pointer the given share of its entry's cost."""
    return Charges(jnp.zeros_like(prices.entry), prices.entry * share)


def charged_cover(
    indexed: Indexed, offers: Float[Array, "*M"], charges: Charges
) -> tuple[Int8[Array, " n"], Float[Array, ""]]:
    """The cheapest cover under `charges`, as pointer lengths, and what it pays."""
    costs = add_to_members(indexed.block, indexed.pointer_costs, charges.of(indexed.block, offers))
    return cover_and_cost(indexed.valid, costs)


def rounded_down(total: Array, terms: ArrayLike, epsilon: ArrayLike) -> Array:
    """`total`, less the worst rounding error of the sums and paths of `terms` terms behind it."""
    return total * (1 - 4 * epsilon * (terms + 4))


def surplus(indexed: Indexed, y: Float[Array, " n"]) -> Float[Array, " M"]:
    """The offers that multipliers `y` of Xw ≥ 1 suggest: (Xᵀy − d)₊."""
    y = jnp.maximum(y, 0).astype(indexed.prices.entry.dtype)
    left = coverage_transpose(indexed, y) - indexed.pointer_costs
    return jnp.maximum(of_members(indexed.block, left), 0)
