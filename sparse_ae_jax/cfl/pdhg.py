"""The default solver's step: preconditioned primal-dual hybrid gradient on the relaxation.

With τ = 1/(ω·length) for each pointer, and the preconditioner P of `stride`:

    t ← one Newton step of each n-gram's cap, towards Σ(q − t)₊ = τ·c
    w = clip(q, 0, t)
    y ← (y + P(1 − X(2w − w_previous)))₊
    q ← w − τ(d − Xᵀy)

The iterate is (q, y, Xw) rather than (w, y), so that a step applies X and Xᵀ once each.
`move_caps` is the first line, for all blocks together; `advance` is the rest, for one block.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import ArrayLike
from jaxtyping import Array, Complex, Float

from sparse_ae_jax.cfl import stride
from sparse_ae_jax.cfl.groups import noise, of_members
from sparse_ae_jax.cfl.layout import Indexed, Prices, look_up
from sparse_ae_jax.cfl.operators import chain_coverage, coverage_transpose
from sparse_ae_jax.cfl.proximal import Excess, add_excess, clip_to_caps, newton_step, with_lone_cap

_STRETCH = 1.45  # Each step goes this many times as far as a plain one. From 1.6 it is worse.
_OMEGA = 0.36
_RECENCY = 5  # Gives step k a weight of about k⁴ in `mean_y`.
_HEAD_START = 1.4  # In plain steps. From 3 on it overshoots.
_NEAR = 0.85  # The share of its cap above which a pointer damps the Newton step.


class Iterate(NamedTuple):
    """One block's state.

    Attributes:
        imbalance: Σ min(y, 2ω)·|1 − Xw| + iΣ y. Its real part falls to 0.
        mean_y: A mean of y that favours the later of its `age` steps. In the end y circles the
            optimum in slow waves, and their mean gives the better bound.
    """

    q: Float[Array, "K n"]
    y: Float[Array, " n"]
    covered: Float[Array, " n"]
    crowds: stride.Crowds
    imbalance: Complex[Array, ""]
    mean_y: Float[Array, " n"]
    age: Float[Array, ""]


class Lean(NamedTuple):
    """A concave penalty on the caps. With none, a step is one of the relaxation.

    Attributes:
        tilt: How far each entry's price leans towards making its cap 0 or 1.
        draw: Chooses the noise that breaks ties between entries.
    """

    tilt: ArrayLike = 0.0
    draw: ArrayLike = 0.0


def exchanging(step: Any, steps: int, draw: float) -> Lean:
    """A growing penalty, under `partly_free` prices. Those break the ties, so it can be slight."""
    return Lean(0.3 * (step + 1.0) / steps, draw)


def init(indexed: Indexed) -> Iterate:
    """The first iterate.

    Under cheap pointers y moves slowly, so a rare token starts at what its unigram would cost it.
    """
    prices, unigrams = indexed.prices, indexed.block.groups[0]
    shared = look_up(prices.entry, unigrams) / look_up(prices.occurrences, unigrams)
    alone = jnp.minimum(indexed.pointer_costs[0] + shared, prices.lone_entry[0])
    zeros = jnp.zeros(indexed.valid.shape, prices.entry.dtype)
    y = indexed.valid[0] * jnp.maximum(alone, prices.scale)
    crowds = stride.crowds_of(indexed.valid * (zeros + 0.5))
    return Iterate(zeros, y, zeros[0], crowds, lax.complex(y[0], y[0]), y, zeros[0, 0])


def repriced(now: Iterate, caps: Float[Array, " S"], old: Indexed, prices: Prices) -> Iterate:
    """A start for other pointer costs: each pointer in use passes its change on to its tokens.

    Each pointer then moves by what that does to its worth, which spares the first step or two.
    """
    w, change = clip_to_caps(old.block, now.q, caps), Indexed(old.block, prices).pointer_costs
    change -= old.pointer_costs
    offered = jnp.maximum(coverage_transpose(old, now.y), old.pointer_costs)
    growth = chain_coverage(jnp.where(offered > 0, w * change / offered, 0))
    rise = now.y * growth / jnp.maximum(chain_coverage(w), 1e-3)
    q = w + (now.q - w) * old.prices.scale / prices.scale
    q += _HEAD_START * _tau(prices) * (coverage_transpose(old, rise) - change)
    return now._replace(q=q, y=now.y + rise, age=0 * now.age)


def move_caps(
    excess: Excess, caps: Float[Array, " S"], prices: Prices, lean: Lean
) -> Float[Array, " S"]:
    """The next caps t: how far each n-gram is in the dictionary."""
    slope = 1 - 2 * caps + 0.15 * noise(caps, lean.draw)
    costs = prices.entry * jnp.maximum(1 + lean.tilt * slope, 0)
    budgets = costs / (_omega(prices) * prices.length)
    # Newton's step knows nothing of pointers far below the cap. Left to fall past them all, the cap
    # of a frequent n-gram would flip between 0 and 1 for ever.
    lowest = jnp.maximum(caps / 2 - 0.05, 0)
    return with_lone_cap(jnp.clip(newton_step(caps, excess, budgets), lowest, 1), 1)


def advance(
    excess: Excess, indexed: Indexed, now: Iterate, caps: Float[Array, " S"]
) -> tuple[Excess, Iterate]:
    """Step one block under `caps`, and add its part of the next step's `excess`."""
    omega = _omega(indexed.prices)
    w = clip_to_caps(indexed.block, now.q, caps)
    covered = chain_coverage(w)
    crowds = stride.followed(now.crowds, w)
    lack = indexed.valid[0] * (1 + now.covered - 2 * covered)
    y = jnp.maximum(now.y + omega * stride.along(lack, crowds, now.y / omega), 0)
    q = w - _tau(indexed.prices) * (indexed.pointer_costs - coverage_transpose(indexed, y))
    q, y, covered = jax.tree.map(lambda a, b: a + _STRETCH * (b - a), now[:3], (q, y, covered))
    # XLA would hand two real sums to a library, whose threads compete with the other blocks'.
    imbalance = lax.complex(jnp.clip(y, 0, 2 * omega) * jnp.abs(1 - covered), y).sum()
    mean_y = y + (now.mean_y - y) * (now.age / (now.age + _RECENCY))
    after = Iterate(q, y, covered, crowds, imbalance, mean_y, now.age + 1)
    return add_excess(excess, indexed.block, q, caps, _NEAR), after


def offers(indexed: Indexed, now: Iterate, caps: Float[Array, " S"]) -> Float[Array, " M"]:
    """What each grouped pointer pays towards its entry: (q − t)₊/τ."""
    block, prices = indexed
    limit, length = (look_up(table, block.member_groups) for table in (caps, prices.length))
    return jnp.maximum(of_members(block, now.q) - limit, 0) * _omega(prices) * length


def undecided(caps: Float[Array, " S"], prices: Prices) -> Float[Array, ""]:
    """Σ c·t(1 − t): the cost that rests on entries that are neither in nor out."""
    return jnp.sum(prices.entry * caps * (1 - caps))


def partly_free(prices: Prices, uses: Float[Array, " S"], draw: ArrayLike) -> Prices:
    """`prices` with a random 60% of the entries in use made free, which holds them in place."""
    is_free = (uses > 0) & (noise(uses, jnp.add(draw, 2**16)) > -0.1)
    return prices._replace(entry=jnp.where(is_free, 0, prices.entry))


def _omega(prices: Prices) -> Float[Array, ""]:
    return _OMEGA * prices.scale


def _tau(prices: Prices) -> Float[Array, "K 1"]:
    lengths = jnp.arange(1, len(prices.lone_entry) + 1, dtype=prices.scale.dtype)
    return 1 / (_omega(prices) * lengths[:, None])
