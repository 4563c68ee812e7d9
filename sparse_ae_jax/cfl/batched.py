"""The default solver as one pure function, for `jit` and `vmap`."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from sparse_ae_jax.cfl import beliefs, certificate, pdhg, shares
from sparse_ae_jax.cfl.cover import as_mask
from sparse_ae_jax.cfl.layout import Indexed
from sparse_ae_jax.cfl.proximal import no_excess


class Solution(NamedTuple):
    """A cover `w`, its cost, and a bound below the cost of every cover."""

    w: Bool[Array, "K n"]
    objective: Float[Array, ""]
    lower_bound: Float[Array, ""]


def solve(indexed: Indexed, *, steps: int = 64, sweeps: int = 32) -> Solution:
    """Relax for `steps`, round by `sweeps` of belief propagation, and cover, on a fixed schedule.

    Use it on many small corpora at once; `compress` is for one large one.

    Example:
        >>> import jax
        >>> from sparse_ae_jax import cfl
        >>> corpora = [cfl.Corpus.from_texts([text], unit="char") for text in ("ababab", "abcabc")]
        >>> problems = cfl.stack([cfl.index(corpus, max_length=3) for corpus in corpora])
        >>> jax.jit(jax.vmap(cfl.solve))(problems).objective.tolist()
        [5.0, 5.0]
    """
    prices, zeros = indexed.prices, jnp.zeros_like(indexed.prices.entry)

    def relax(_: Array, state: tuple) -> tuple:
        now, caps = state
        excess, now = pdhg.advance(no_excess(caps), indexed, now, caps)
        return now, pdhg.move_caps(excess, caps, prices, pdhg.Lean())

    def sweep(_: Array, state: tuple) -> tuple:
        demand, offers = beliefs.sweep(zeros, indexed, *state)
        return offers, beliefs.revise(demand, state[1], prices, 0)

    relaxed, caps = lax.fori_loop(0, steps, relax, (pdhg.init(indexed), zeros))
    offers = pdhg.offers(indexed, relaxed, caps)
    split = certificate.split_costs(certificate.add_demand(zeros, indexed.block, offers), prices)
    believed = lax.fori_loop(0, sweeps, sweep, (offers, beliefs.init(split, caps, prices)))[1]
    w, cost = _cheapest_of_covers(indexed, believed.unpaid)
    return Solution(w, cost, certificate.lower_bound(indexed, relaxed.mean_y))


def _cheapest_of_covers(indexed: Indexed, unpaid: Array) -> tuple[Array, Array]:
    """Two covers by the beliefs, then some by frequency. One loop keeps the program small."""
    by_frequency = shares.first_guess(indexed.prices.occurrences.astype(unpaid.dtype))

    def cover(number: Array, carried: tuple) -> tuple:
        charged, best, least = carried
        charges = certificate.flat_charges(indexed.prices, charged)
        lengths = certificate.charged_cover(indexed, jnp.zeros((), unpaid.dtype), charges)[0]
        w = as_mask(lengths, len(best))
        uses, cost = certificate.add_uses(jnp.zeros_like(unpaid), indexed, w)
        cost += certificate.dictionary_cost(uses, indexed.prices)
        charged = jnp.select(
            [number == 0, number == 1],
            [shares.unless_shared(uses), by_frequency],
            shares.next_guess(charged, uses),
        )
        return charged, jnp.where(cost < least, w, best), jnp.minimum(cost, least)

    nothing = unpaid, indexed.valid, jnp.array(jnp.inf, unpaid.dtype)
    return lax.fori_loop(0, 2 + shares.GUESSES, cover, nothing)[1:]
