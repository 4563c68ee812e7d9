"""The cheapest set of pointers that covers every token, by dynamic programming.

Pointers may overlap, which is the same as letting each be cut short. That makes a cover a path
along the chain, with an edge from i to i + l for the cheapest pointer at i of length l or more.
The chain is cut into lanes. Costs-to-go are normalised between lanes, so float32 does not drift.
"""

from collections.abc import Callable
from typing import Literal

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int8

from sparse_ae_jax.cfl.layout import Indexed, unrolled

Form = Literal["auto", "sequential", "parallel"]

_SEQUENTIAL_LANE = 512
_PARALLEL_LANE = 64
_PASSED_OVER = -1


def cheapest_cover(
    indexed: Indexed, costs: Float[Array, "K n"], *, form: Form = "auto"
) -> Bool[Array, "K n"]:
    """The binary w that minimises Σ costs·w subject to Xw ≥ 1.

    Args:
        indexed: The problem.
        costs: One for each pointer, none negative. Infinity forbids a pointer.
        form: `"sequential"` takes O(Kn) work. `"parallel"` takes O(K²n), in few enough steps for
            an accelerator. `"auto"` picks the first on a CPU and the second elsewhere.
    """
    return as_mask(cover_lengths(indexed.valid, costs, form=form), len(costs))


def cover_lengths(
    valid: Bool[Array, "K n"], costs: Float[Array, "K n"], *, form: Form = "auto"
) -> Int8[Array, " n"]:
    """The cheapest cover as the length of the pointer that starts at each position, or 0."""
    rows = jnp.arange(len(costs), dtype=jnp.int8)[:, None]
    is_token, unroll = valid[0], unrolled(len(costs))
    costs = jnp.where(valid, costs, jnp.where((rows == 0) & ~is_token[None], 0, jnp.inf))

    def cut_short(longer: Array, row: Array) -> tuple[Array, Array]:
        cheapest = jnp.minimum(longer, row)
        return cheapest, cheapest

    edges = lax.scan(cut_short, costs[-1], costs, reverse=True, unroll=unroll)[1].T
    if form == "auto":
        path = lax.platform_dependent(edges, cpu=_sequential_path, default=_parallel_path)
    else:
        path = {"sequential": _sequential_path, "parallel": _parallel_path}[form](edges)

    def longer_if_cheaper(best: tuple[Array, Array], row: tuple[Array, Array]) -> tuple:
        (least, length), (cost, k) = best, row
        better = (k >= path) & (cost < least)
        return (jnp.where(better, cost, least), jnp.where(better, k + 1, length)), None

    nothing = jnp.full_like(costs[0], jnp.inf), jnp.zeros_like(path)
    lengths = lax.scan(longer_if_cheaper, nothing, (costs, rows[:, 0]), unroll=unroll)[0][1]
    return jnp.where(is_token & (path != _PASSED_OVER), lengths, 0)


def as_mask(lengths: Int8[Array, " n"], max_length: int) -> Bool[Array, "K n"]:
    """The pointers that `lengths` names, as a binary w."""
    return lengths[None] == jnp.arange(1, max_length + 1, dtype=lengths.dtype)[:, None]


def _sequential_path(edges: Float[Array, "n K"]) -> Int8[Array, " n"]:
    """How many positions the cheapest path skips from each position that it visits."""
    lanes = _lanes(edges, _SEQUENTIAL_LANE)
    at_the_end = _identity(edges)[0]
    skips = lax.scan(
        lambda ahead, lane: _costs_to_go(ahead - ahead.min(), lane), at_the_end, lanes, reverse=True
    )[1]
    return _walk(jnp.int8(0), skips.ravel())[1][: len(edges)]


def _parallel_path(edges: Float[Array, "n K"]) -> Int8[Array, " n"]:
    """The same path, with every lane at work at once."""
    lanes, identity = _lanes(edges, _PARALLEL_LANE), _identity(edges)
    offsets = jnp.arange(len(identity), dtype=jnp.int8)

    def min_plus(later: Array, earlier: Array) -> Array:
        product = (later[:, :, None] + earlier[None]).min(axis=1)
        return product - product.min()

    # `crossings[lane, a, b]` is the cost from offset b of a lane to offset a of the next.
    crossings = _for_each_offset(_costs_to_go, identity, lanes)
    to_the_end = _prefixes(min_plus, crossings[::-1])[::-1, 0]
    skips = jax.vmap(_costs_to_go)(jnp.concatenate([to_the_end[1:], identity[:1]]), lanes)[1]
    exits = _prefixes(lambda first, then: then[first], _for_each_offset(_walk, offsets, skips))
    entries = jnp.pad(exits[:-1, 0], (1, 0))
    return jax.vmap(_walk)(entries, skips)[1].ravel()[: len(edges)]


def _costs_to_go(
    ahead: Float[Array, " K"], lane: Float[Array, "L K"]
) -> tuple[Float[Array, " K"], Int8[Array, " L"]]:
    """From the costs-to-go just past a lane: those at its start, and each position's best skip."""
    size, max_length = lane.shape
    choices = jnp.arange(max_length, dtype=jnp.int8)

    # One buffer written in place is several times as fast on a CPU as a sliding window.
    def back(to_go: Array, here: tuple[Array, Array]) -> tuple[Array, Array]:
        i, edges = here
        totals = edges + lax.dynamic_slice(
            to_go, (i + 1,), (max_length,), allow_negative_indices=False
        )
        least = totals.min()
        to_go = lax.dynamic_update_slice(to_go, least[None], (i,), allow_negative_indices=False)
        return to_go, jnp.where(totals == least, choices, 0).max()

    to_go, skips = lax.scan(back, jnp.pad(ahead, (size, 0)), (jnp.arange(size), lane), reverse=True)
    return to_go[:max_length], skips


def _walk(entry: Int8[Array, ""], skips: Int8[Array, " L"]) -> tuple[Array, Int8[Array, " L"]]:
    """Follow the skips from offset `entry`: the offset reached past them, and the skips taken."""

    def forward(wait: Array, skip: Array) -> tuple[Array, Array]:
        return jnp.where(wait == 0, skip, wait - 1), jnp.where(wait == 0, skip, _PASSED_OVER)

    return lax.scan(forward, entry, skips)


def _for_each_offset(cross: Callable, offsets: Array, lanes: Array) -> Array:
    return jax.vmap(lambda lane: jax.vmap(lambda offset: cross(offset, lane)[0])(offsets))(lanes)


def _prefixes(combine: Callable[[Array, Array], Array], items: Array) -> Array:
    """An inclusive scan by doubling, whose program, unlike `associative_scan`'s, stays small."""
    index = jnp.arange(len(items)).reshape(-1, *[1] * (items.ndim - 1))

    def double(level: Array, items: Array) -> Array:
        combined = jax.vmap(combine)(jnp.roll(items, 1 << level, axis=0), items)
        return jnp.where(index >= 1 << level, combined, items)

    return lax.fori_loop(0, (len(items) - 1).bit_length(), double, items)


def _lanes(edges: Float[Array, "n K"], size: int) -> Float[Array, "lanes L K"]:
    padded = jnp.pad(edges, ((0, -len(edges) % size), (0, 0)))
    return padded.reshape(-1, size, edges.shape[1])


def _identity(edges: Float[Array, "n K"]) -> Float[Array, "K K"]:
    return jnp.where(jnp.eye(edges.shape[1], dtype=bool), 0, jnp.inf).astype(edges.dtype)
