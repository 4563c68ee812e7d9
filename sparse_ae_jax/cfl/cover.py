"""The cheapest set of pointers that covers every token, by dynamic programming.

Pointers may overlap, which is the same as letting each be cut short. That makes a cover a path
along the chain, with an edge from i to i + l for the cheapest pointer at i of length l or more.
The chain is cut into lanes. Costs-to-go are normalised between lanes, so float32 does not drift.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int8, Shaped

from sparse_ae_jax.cfl.layout import Indexed

Form = Literal["auto", "sequential", "parallel"]

_SEQUENTIAL_LANE = 2048
_PARALLEL_LANE = 64
_MOST_REGISTERS = 8  # With many more, XLA no longer compiles the loop along a lane to one kernel.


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
    if form == "auto":
        lengths = lax.platform_dependent(valid, costs, cpu=_sequential, default=_parallel)
    else:
        lengths = {"sequential": _sequential, "parallel": _parallel}[form](valid, costs)
    return lengths * valid[0]


def as_mask(lengths: Int8[Array, " n"], max_length: int) -> Bool[Array, "K n"]:
    """The pointers that `lengths` names, as a binary w."""
    return lengths[None] == jnp.arange(1, max_length + 1, dtype=lengths.dtype)[:, None]


class _Moves(NamedTuple):
    """From each position: how many others a cheapest path skips, and by a pointer how long."""

    skips: Int8[Array, "... L"]
    lengths: Int8[Array, "... L"]


def _sequential(valid: Bool[Array, "K n"], costs: Float[Array, "K n"]) -> Int8[Array, " n"]:
    size = min(_SEQUENTIAL_LANE, costs.shape[1])
    lanes = _lanes(valid, size), _lanes(costs, size)

    def cross(ahead: Array, number: Array) -> tuple[Array, _Moves]:
        lane = _usable(*(each[:, number] for each in lanes))
        to_go = _costs_to_go(ahead - ahead.min(), lane)
        return to_go[: len(ahead)], _best_moves(lane, to_go)

    numbers = jnp.arange(lanes[0].shape[1], dtype=jnp.uint32)
    moves = lax.scan(cross, _identity(costs)[0], numbers, reverse=True)[1]
    skips, lengths = (each.ravel()[: costs.shape[1]] for each in moves)
    return _walk(jnp.int8(0), skips)[1] * lengths


def _parallel(valid: Bool[Array, "K n"], costs: Float[Array, "K n"]) -> Int8[Array, " n"]:
    """The same path, with every lane at work at once."""
    lanes = jax.vmap(_usable, 1)(_lanes(valid, _PARALLEL_LANE), _lanes(costs, _PARALLEL_LANE))
    identity, offsets = _identity(costs), jnp.arange(len(costs), dtype=jnp.int8)

    def min_plus(later: Array, earlier: Array) -> Array:
        product = (later[:, :, None] + earlier[None]).min(axis=1)
        return product - product.min()

    # `crossings[lane, a, b]` is the cost from offset b of a lane to offset a of the next.
    crossings = _for_each_offset(_costs_to_go, identity, lanes)[..., : len(costs)]
    to_the_end = _prefixes(min_plus, crossings[::-1])[::-1, 0]
    to_go = jax.vmap(_costs_to_go)(jnp.concatenate([to_the_end[1:], identity[:1]]), lanes)
    skips, lengths = jax.vmap(_best_moves)(lanes, to_go)
    exits = _prefixes(lambda first, then: then[first], _for_each_offset(_walk, offsets, skips)[0])
    visited = jax.vmap(_walk)(jnp.pad(exits[:-1, 0], (1, 0)), skips)[1]
    return (visited * lengths).ravel()[: costs.shape[1]]


def _usable(valid: Bool[Array, "K L"], costs: Float[Array, "K L"]) -> Float[Array, "K L"]:
    """`costs`, with spans that are no pointers forbidden, and padding free to step over."""
    is_single = jnp.arange(len(costs))[:, None] == 0
    return jnp.where(valid, costs, jnp.where(is_single, 0, jnp.inf))


def _costs_to_go(ahead: Float[Array, " K"], lane: Float[Array, "K L"]) -> Float[Array, " L+K"]:
    """The cost to the end from each position of a lane, followed by those just past it, `ahead`."""
    max_length, size = lane.shape

    def cut_short(longer: Array, row: Array) -> tuple[Array, Array]:
        cheapest = jnp.minimum(longer, row)
        return cheapest, cheapest

    def in_registers(window: tuple[Array, ...], edges: Array) -> tuple[tuple[Array, ...], Array]:
        least = reduce(jnp.minimum, [edges[k] + window[k] for k in reversed(range(max_length))])
        return (least, *window[:-1]), least

    def in_place(to_go: Array, here: tuple[Array, Array]) -> tuple[Array, None]:
        i, edges = here
        least = (edges + lax.dynamic_slice_in_dim(to_go, i + 1, max_length)).min()
        return lax.dynamic_update_index_in_dim(to_go, least, i, 0), None

    edges = lax.scan(cut_short, lane[-1], lane, reverse=True)[1].T
    if max_length <= _MOST_REGISTERS:
        return jnp.append(lax.scan(in_registers, tuple(ahead), edges, reverse=True)[1], ahead)
    positions = jnp.arange(size, dtype=jnp.uint32)
    return lax.scan(in_place, jnp.pad(ahead, (size, 0)), (positions, edges), reverse=True)[0]


def _best_moves(lane: Float[Array, "K L"], to_go: Float[Array, " L+K"]) -> _Moves:
    """Among equals, the longest skip, and the shortest pointer that makes it."""
    max_length, size = lane.shape

    def shorten(carried: tuple, row: tuple[Array, Array]) -> tuple[tuple, None]:
        (edge, best), (cost, k) = carried, row
        edge = _where(cost <= edge[0], (cost, k + 1), edge)
        total = edge[0] + lax.dynamic_slice_in_dim(to_go, k + 1, size)
        return (edge, _where(total < best[0], (total, k, edge[1]), best)), None

    never, zero = jnp.full_like(lane[0], jnp.inf), jnp.zeros(size, jnp.uint32)
    start = (never, zero), (never, zero, zero)
    rows = lane, jnp.arange(max_length, dtype=jnp.uint32)
    best = lax.scan(shorten, start, rows, reverse=True)[0][1]
    return _Moves(*(each.astype(jnp.int8) for each in best[1:]))


def _walk(entry: Int8[Array, ""], skips: Int8[Array, " L"]) -> tuple[Array, Bool[Array, " L"]]:
    """Follow the skips from offset `entry`: the offset reached past them, and where it stood."""

    def forward(wait: Array, skip: Array) -> tuple[Array, Array]:
        return jnp.where(wait == 0, skip, wait - 1), wait == 0

    return lax.scan(forward, entry, skips)


def _where(condition: Array, chosen: tuple, otherwise: tuple) -> tuple:
    return jax.tree.map(partial(jnp.where, condition), chosen, otherwise)


def _for_each_offset(cross: Callable, offsets: Array, lanes: Array) -> Any:
    return jax.vmap(lambda lane: jax.vmap(lambda offset: cross(offset, lane))(offsets))(lanes)


def _prefixes(combine: Callable[[Array, Array], Array], items: Array) -> Array:
    """An inclusive scan by doubling, whose program, unlike `associative_scan`'s, stays small."""
    index = jnp.arange(len(items)).reshape(-1, *[1] * (items.ndim - 1))

    def double(level: Array, items: Array) -> Array:
        combined = jax.vmap(combine)(jnp.roll(items, 1 << level, axis=0), items)
        return jnp.where(index >= 1 << level, combined, items)

    return lax.fori_loop(0, (len(items) - 1).bit_length(), double, items)


def _lanes(per_pointer: Shaped[Array, "K n"], size: int) -> Shaped[Array, "K lanes L"]:
    padded = jnp.pad(per_pointer, ((0, 0), (0, -per_pointer.shape[1] % size)))
    return padded.reshape(len(padded), -1, size)


def _identity(costs: Float[Array, "K n"]) -> Float[Array, "K K"]:
    return jnp.where(jnp.eye(len(costs), dtype=bool), 0, jnp.inf).astype(costs.dtype)
