"""From a relaxation to a dictionary, by min-sum belief propagation.

A *sweep* asks each pointer what it would offer for its entry: what the cheapest cover would lose
without it, were the entry free. An entry is believed in if the offers add up to more than its cost.
In the next sweep, each pointer is charged what the other offers leave unpaid.

That would be exact if no two pointers of an n-gram had any other bearing on each other. Since they
do, offers are damped, and each entry leans ever more towards what it was last believed to be.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from sparse_ae_jax.cfl import margins, shares
from sparse_ae_jax.cfl.certificate import Charges, add_demand
from sparse_ae_jax.cfl.groups import add_to_members, noise, of_members
from sparse_ae_jax.cfl.layout import Indexed, Prices

_MEMORY = 0.45
_HASTE, _HASTE_KEPT = 0.45, 0.6  # Overstating the gains helps a few sweeps, and freezes many.
_HIGHEST_OFFER = 1e3  # In units of `Prices.scale`. A pointer with no rival would offer infinity.
_FIRST_LEAN, _HARDENING, _MOST_FIRMNESS = 0.4, 0.03, 0.9
_TIE_BREAK = 0.02


class Beliefs(NamedTuple):
    """What is believed of each entry.

    Attributes:
        charges: For the next sweep.
        lean: What is added to the offers for it.
        unpaid: The share of its cost that a cover should charge each of its pointers.
        sweeps: How many led here.
    """

    charges: Charges
    lean: Float[Array, " S"]
    unpaid: Float[Array, " S"]
    sweeps: Float[Array, ""]


def init(split: Charges, caps: Float[Array, " S"], prices: Prices) -> Beliefs:
    """Start from the bound's `split` of each cost, eased by a high cap and raised by a low one."""
    cost, favour = prices.entry, 2 * caps - 1
    whole = jnp.maximum(-favour, 0) / 2
    kept = jnp.clip(1 - 1.5 * favour, 0, 1) * (1 - whole)
    rate, flat = (table.astype(cost.dtype) * kept for table in split)
    lean, none = _FIRST_LEAN * favour * cost, jnp.zeros((), cost.dtype)
    return Beliefs(Charges(rate, flat + whole * cost), lean, shares.unpaid(caps), none)


def sweep(
    demand: Float[Array, " S"], indexed: Indexed, offers: Float[Array, " M"], now: Beliefs
) -> tuple[Float[Array, " S"], Float[Array, " M"]]:
    """Renew one block's `offers`, and add them to each entry's `demand`."""
    block, charged = indexed.block, now.charges.of(indexed.block, offers)
    gains = margins.gains(indexed.valid, add_to_members(block, indexed.pointer_costs, charged))
    fresh = charged + (1 + _HASTE * _HASTE_KEPT**now.sweeps) * of_members(block, gains)
    fresh = jnp.clip(fresh, 0, _HIGHEST_OFFER * indexed.prices.scale)
    offers = fresh + _MEMORY * (now.sweeps > 0) * (offers - fresh)
    return add_demand(demand, block, offers), offers


def revise(demand: Float[Array, " S"], now: Beliefs, prices: Prices, draw: ArrayLike) -> Beliefs:
    """The beliefs after all blocks' `sweep`. `draw` chooses the noise that breaks ties."""
    cost = prices.entry * (1 + _TIE_BREAK * noise(demand, draw))
    firmness = jnp.minimum(_HARDENING * now.sweeps, _MOST_FIRMNESS)
    confirmed = firmness * jnp.clip(demand + now.lean - cost, -cost, cost)
    lean = jnp.where(now.sweeps > 0, confirmed, now.lean)
    shortfall = cost - demand - lean
    is_out = (shortfall > 0).astype(cost.dtype)
    return Beliefs(Charges(jnp.ones_like(cost), shortfall), lean, is_out, now.sweeps + 1)
