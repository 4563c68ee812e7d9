"""The default solver as one pure function, for `jit` and `vmap`."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from sparse_ae_jax.cfl import certificate, pdhg, shares
from sparse_ae_jax.cfl.cover import as_mask
from sparse_ae_jax.cfl.layout import Indexed
from sparse_ae_jax.cfl.proximal import no_excess


class Solution(NamedTuple):
    """A cover `w`, its cost, and a bound below the cost of every cover."""

    w: Bool[Array, "K n"]
    objective: Float[Array, ""]
    lower_bound: Float[Array, ""]


def solve(indexed: Indexed, *, steps: int = 64, rounding_steps: int = 128) -> Solution:
    """Relax for `steps`, round for `rounding_steps`, and cover, on a fixed schedule.

    Use it on many small corpora at once; `compress` is for one large one.

    Example:
        >>> import jax
        >>> from sparse_ae_jax import cfl
        >>> corpora = [cfl.Corpus.from_texts([text], unit="char") for text in ("ababab", "abcabc")]
        >>> problems = cfl.stack([cfl.index(corpus, max_length=3) for corpus in corpora])
        >>> jax.jit(jax.vmap(cfl.solve))(problems).objective.tolist()
        [5.0, 5.0]
    """
    prices = indexed.prices
    counts = prices.occurrences.astype(prices.entry.dtype)

    def step(state: tuple, lean: pdhg.Lean) -> tuple:
        now, caps = state
        lean = pdhg.Lean(*(jnp.asarray(setting, caps.dtype) for setting in lean))
        excess, now = pdhg.advance(no_excess(caps), indexed, now, caps)
        return now, pdhg.move_caps(excess, caps, prices, lean)

    def round_off(j: Array, state: tuple) -> tuple:
        return step(state, pdhg.rounding(j, rounding_steps))

    first = pdhg.init(indexed), jnp.zeros_like(prices.entry)
    relaxed = lax.fori_loop(0, steps, lambda _, state: step(state, pdhg.Lean()), first)
    y, caps = relaxed[0].y, lax.fori_loop(0, rounding_steps, round_off, relaxed)[1]

    w, cost = _cheapest_of_covers(indexed, caps, counts)
    return Solution(w, cost, certificate.lower_bound(indexed, y))


def _cheapest_of_covers(indexed: Indexed, caps: Array, counts: Array) -> tuple[Array, Array]:
    """Two covers by the caps, then some by frequency. One loop keeps the program small."""

    def cover(number: Array, carried: tuple) -> tuple:
        charged, best, least = carried
        charges = certificate.flat_charges(indexed.prices, charged)
        lengths = certificate.charged_cover(indexed, jnp.zeros((), caps.dtype), charges)[0]
        w = as_mask(lengths, len(best))
        uses, cost = certificate.add_uses(jnp.zeros_like(caps), indexed, w)
        cost += certificate.dictionary_cost(uses, indexed.prices)
        charged = jnp.select(
            [number == 0, number == 1],
            [shares.weakly_used(uses, 1), shares.first_guess(counts)],
            shares.next_guess(charged, uses),
        )
        return charged, jnp.where(cost < least, w, best), jnp.minimum(cost, least)

    nothing = shares.unpaid(caps), indexed.valid, jnp.array(jnp.inf, caps.dtype)
    return lax.fori_loop(0, 2 + shares.GUESSES, cover, nothing)[1:]
