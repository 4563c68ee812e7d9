"""The default solver's step: preconditioned primal-dual hybrid gradient on the relaxation.

With τ = 1/(ω·length) for each pointer and σ = ω/|T(i)| for each position:

    t ← one Newton step of each n-gram's cap, towards Σ(q − t)₊ = τ·c
    w = clip(q, 0, t)
    y ← (y + σ(1 − X(2w − w_previous)))₊
    q ← w − τ(d − Xᵀy)

The iterate is (q, y, Xw) rather than (w, y), so that a step applies X and Xᵀ once each.
`move_caps` is the first line, for all blocks together; `advance` is the rest, for one block.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from sparse_ae_jax.cfl.layout import Indexed, Prices, look_up
from sparse_ae_jax.cfl.operators import chain_coverage, coverage, coverage_transpose
from sparse_ae_jax.cfl.proximal import Excess, add_excess, clip_to_caps, newton_step, with_lone_cap


class Iterate(NamedTuple):
    q: Float[Array, "K n"]
    y: Float[Array, " n"]
    covered: Float[Array, " n"]


class Pace(NamedTuple):
    """The settings of one step, as `relaxing`, `rounding` or `exchanging` gives them.

    Attributes:
        stretch: How many plain steps far to move.
        pull: How much of the way back to the epoch's anchor to go after that.
        near: The share of its cap above which a pointer damps the Newton step.
        tilt: How far each entry's price leans towards making its cap 0 or 1.
        draw: Chooses the noise that breaks ties between entries.
    """

    stretch: ArrayLike
    pull: ArrayLike
    near: ArrayLike
    tilt: ArrayLike
    draw: ArrayLike


def relaxing(step: Any, steps: int) -> Pace:
    """Reflected Halpern iteration on the relaxation, for an epoch of `steps`; the last is plain.

    Short epochs come while the anchor is still far from the answer, so they pull less towards it.
    """
    inside, pull = step < steps - 1, min(0.5 + steps / 200, 1)
    return Pace(1.0 + inside, inside * pull / (step + 2.0), near=0.7, tilt=0.0, draw=0.0)


def rounding(step: Any, steps: int, draw: float = 0.0) -> Pace:
    """Over-relaxed steps under a growing concave penalty. A slow ramp can afford to end higher."""
    top = min(0.5 + steps / 150, 1 + steps / 400, 2)
    return Pace(stretch=1.9, pull=0.0, near=0.9, tilt=top * (step + 1.0) / steps, draw=draw)


def exchanging(step: Any, steps: int, draw: float) -> Pace:
    """Rounding under `partly_free` prices. Those break the ties, so a slight tilt is enough."""
    return rounding(step, steps, draw)._replace(tilt=0.3 * (step + 1.0) / steps)


def init(indexed: Indexed, counts: Float[Array, " S"]) -> tuple[Iterate, Float[Array, " n"]]:
    """The first iterate, and each position's 1/|T(i)|, given the `counts` of the unigrams.

    Under cheap pointers y moves slowly, so a rare token starts at what its unigram would cost it.
    """
    prices, unigrams = indexed.prices, indexed.block.groups[0]
    shared = look_up(prices.entry / jnp.maximum(counts, 1), unigrams)
    alone = jnp.minimum(indexed.pointer_costs[0] + shared, prices.lone_entry[0])
    zeros = jnp.zeros(indexed.valid.shape, prices.entry.dtype)
    share = indexed.valid[0] / jnp.maximum(coverage(indexed, zeros + 1), 1)
    return Iterate(zeros, indexed.valid[0] * jnp.maximum(alone, prices.scale), zeros[0]), share


def move_caps(
    excess: Excess, caps: Float[Array, " S"], prices: Prices, pace: Pace
) -> Float[Array, " S"]:
    """The next caps t: how far each n-gram is in the dictionary."""
    lean = 1 - 2 * caps + 0.15 * _noise(len(caps), pace.draw).astype(caps.dtype)
    budgets = prices.entry * jnp.maximum(1 + pace.tilt * lean, 0) / (_omega(prices) * prices.length)
    return with_lone_cap(jnp.clip(newton_step(caps, excess, budgets), 0, 1), 1)


def advance(
    excess: Excess,
    indexed: Indexed,
    now: Iterate,
    anchor: Iterate,
    share: Float[Array, " n"],
    caps: Float[Array, " S"],
    pace: Pace,
) -> tuple[Excess, Iterate]:
    """Step one block under `caps`, and add its part of the next step's `excess`."""
    omega = _omega(indexed.prices)
    w = clip_to_caps(indexed.block, now.q, caps)
    covered = chain_coverage(w)
    y = jnp.maximum(now.y + omega * share * (1 + now.covered - 2 * covered), 0)
    tau = 1 / (omega * jnp.arange(1, len(w) + 1, dtype=w.dtype)[:, None])
    q = w - tau * (indexed.pointer_costs - coverage_transpose(indexed, y))

    def mix(now: Array, plain: Array, anchor: Array) -> Array:
        stretched = now + pace.stretch * (plain - now)
        return stretched + pace.pull * (anchor - stretched)

    after = jax.tree.map(mix, now, Iterate(q, y, covered), anchor)
    return add_excess(excess, indexed.block, after.q, caps, pace.near), after


def unpaid(caps: Float[Array, " S"]) -> Float[Array, " S"]:
    """The share of each entry's cost to charge its pointers when covering under these caps."""
    return jnp.maximum(1 - 2 * caps, 0)


def unpaid_given(caps: Float[Array, " S"], uses: Float[Array, " S"]) -> Float[Array, " S"]:
    """`unpaid`, leaning towards the entries that a cover at nearby costs `uses`."""
    return jnp.maximum(1 - jnp.where(uses > 0, 3, 1) * caps, 0)


def partly_free(prices: Prices, uses: Float[Array, " S"], draw: ArrayLike) -> Prices:
    """`prices` with a random 60% of the entries in use made free, which holds them in place."""
    is_free = (uses > 0) & (_noise(len(uses), jnp.add(draw, 2**16)) > -0.1)
    return prices._replace(entry=jnp.where(is_free, 0, prices.entry))


def _omega(prices: Prices) -> Float[Array, ""]:
    return 1.4 * prices.scale


def _noise(size: int, draw: ArrayLike) -> Float[Array, " S"]:
    """Uniform on (−½, ½). A hash of the slot is far cheaper than a key, and as good here."""
    mixed = (jnp.arange(size, dtype=jnp.uint32) + jnp.uint32(draw) * 7919) * jnp.uint32(0x9E3779B1)
    mixed = (mixed ^ mixed >> 15) * jnp.uint32(0x85EBCA6B)
    return (mixed >> 8).astype(jnp.int32) / 2**24 - 0.5
