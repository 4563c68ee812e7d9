"""Covers as paths along the chain, and the dynamic programme that finds the cheapest.

Pointers may overlap, which is the same as letting each be cut short. That makes a cover a path,
with an *edge* from i to i + l for the cheapest pointer at i of length l or more. The chain is cut
into lanes. Costs-to-go are normalised between lanes, so float32 does not drift.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, Literal

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int8, Shaped

Form = Literal["auto", "sequential", "parallel"]

_SEQUENTIAL_LANE = 2048
_PARALLEL_LANE = 64
_MOST_REGISTERS = 8  # With many more, XLA no longer compiles the loop along a lane to one kernel.


def usable(valid: Bool[Array, "K n"], costs: Float[Array, "K n"]) -> Float[Array, "K n"]:
    """`costs`, with spans that are no pointers forbidden, and padding free to step over."""
    is_single = jnp.arange(len(costs))[:, None] == 0
    return jnp.where(valid, costs, jnp.where(is_single, 0, jnp.inf))


def edges(valid: Bool[Array, "K n"], costs: Float[Array, "K n"]) -> Float[Array, "K n"]:
    """The cost of each edge: entry `[k, i]` is that from i to i + k + 1."""
    return running_least(usable(valid, costs), reverse=True)


def along(
    prepare: Callable, read: Callable, *per_pointer: Shaped[Array, "K n"], form: Form = "auto"
) -> tuple[Array, Float[Array, ""]]:
    """Find the cost of the cheapest path from each position to the end, a lane at a time.

    Args:
        prepare: Makes a lane's edges from its part of `per_pointer`, which is padded with zeros.
        read: Takes those costs, less a constant, for a lane's L positions and the K past it;
            then the lane's edges, and its part of `per_pointer`. Returns a vector of length L.
        per_pointer: Arrays, of which the last holds costs.
        form: See `cheapest_cover`.

    Returns:
        What `read` returns, joined along the chain; and the cost of the whole path.
    """

    def joined(by_lanes: Callable, *arrays: Array) -> tuple[Array, Array]:
        starts, readings = by_lanes(prepare, read, *arrays)
        # Each lane's costs have had the least at the start of the next one taken off.
        cost = starts[0, 0] + starts[1:].min(axis=1).sum()
        return readings.ravel()[: arrays[0].shape[1]], cost

    forms = partial(joined, _lanes_in_turn), partial(joined, _lanes_at_once)
    return _in_form(form, *forms, *per_pointer)


def walk(skips: Int8[Array, " n"], max_length: int, *, form: Form = "auto") -> Bool[Array, " n"]:
    """The positions on which a path stands, if from each it skips so many others."""
    at_once = partial(_walk_at_once, max_length=max_length)
    return _in_form(form, lambda skips: _walk(jnp.int8(0), skips)[1], at_once, skips)


def least(a: Array, b: Array) -> Array:
    """`jnp.minimum` with no care for NaN, which a CPU does in one instruction."""
    return jnp.where(a < b, a, b)


def running_least(rows: Float[Array, "K n"], *, reverse: bool = False) -> Float[Array, "K n"]:
    """`lax.cummin` over the lengths, sure to take O(Kn) work."""

    def admit(so_far: Array, row: Array) -> tuple[Array, Array]:
        so_far = least(so_far, row)
        return so_far, so_far

    never = jnp.full_like(rows[0], jnp.inf)
    return lax.scan(admit, never, rows, reverse=reverse)[1]


def _in_form(form: Form, sequential: Callable, parallel: Callable, *arrays: Array) -> Any:
    if form == "auto":
        return lax.platform_dependent(*arrays, cpu=sequential, default=parallel)
    return {"sequential": sequential, "parallel": parallel}[form](*arrays)


def _lanes_in_turn(prepare: Callable, read: Callable, *arrays: Array) -> Any:
    lanes = [_lanes(each, min(_SEQUENTIAL_LANE, each.shape[1])) for each in arrays]

    def cross(ahead: Array, number: Array) -> tuple[Array, Any]:
        lane = [each[:, number] for each in lanes]
        edges = prepare(*lane)
        to_go = _costs_to_go(_normalised(ahead), edges)
        start = to_go[: len(ahead)]
        return start, (start, read(to_go, edges, *lane))

    numbers = jnp.arange(lanes[0].shape[1], dtype=jnp.uint32)
    return lax.scan(cross, _identity(arrays[-1])[0], numbers, reverse=True)[1]


def _lanes_at_once(prepare: Callable, read: Callable, *arrays: Array) -> Any:
    lanes = [_lanes(each, _PARALLEL_LANE).swapaxes(0, 1) for each in arrays]
    edges, identity = jax.vmap(prepare)(*lanes), _identity(arrays[-1])

    def min_plus(later: Array, earlier: Array) -> Array:
        return _normalised((later[:, :, None] + earlier[None]).min(axis=1))

    # `crossings[lane, a, b]` is the cost from offset b of a lane to offset a of the next.
    crossings = _for_each_offset(_costs_to_go, identity, edges)[..., : len(identity)]
    to_the_end = _prefixes(min_plus, crossings[::-1])[::-1, 0]
    ahead = jax.vmap(_normalised)(jnp.concatenate([to_the_end[1:], identity[:1]]))
    to_go = jax.vmap(_costs_to_go)(ahead, edges)
    return to_go[:, : len(identity)], jax.vmap(read)(to_go, edges, *lanes)


def _costs_to_go(ahead: Float[Array, " K"], edges: Float[Array, "K L"]) -> Float[Array, " L+K"]:
    """The cost to the end from each position of a lane, followed by those just past it, `ahead`."""
    max_length, size = edges.shape
    positions = jnp.arange(size, dtype=jnp.uint32)

    def in_registers(window: tuple[Array, ...], i: Array) -> tuple[tuple[Array, ...], Array]:
        leaving = edges[:, i]
        cheapest = reduce(least, [leaving[k] + window[k] for k in reversed(range(max_length))])
        return (cheapest, *window[:-1]), cheapest

    def in_place(to_go: Array, here: tuple[Array, Array]) -> tuple[Array, None]:
        i, leaving = here
        cheapest = (leaving + lax.dynamic_slice_in_dim(to_go, i + 1, max_length)).min()
        return lax.dynamic_update_index_in_dim(to_go, cheapest, i, 0), None

    if max_length <= _MOST_REGISTERS:
        return jnp.append(lax.scan(in_registers, tuple(ahead), positions, reverse=True)[1], ahead)
    return lax.scan(in_place, jnp.pad(ahead, (size, 0)), (positions, edges.T), reverse=True)[0]


def _walk(entry: Int8[Array, ""], skips: Int8[Array, " L"]) -> tuple[Array, Bool[Array, " L"]]:
    """Follow the skips from offset `entry`: the offset reached past them, and where it stood."""

    def forward(wait: Array, skip: Array) -> tuple[Array, Array]:
        return jnp.where(wait == 0, skip, wait - 1), wait == 0

    return lax.scan(forward, entry, skips)


def _walk_at_once(skips: Int8[Array, " n"], max_length: int) -> Bool[Array, " n"]:
    lanes, offsets = _lanes(skips[None], _PARALLEL_LANE)[0], jnp.arange(max_length, dtype=jnp.int8)
    exits = _prefixes(lambda first, then: then[first], _for_each_offset(_walk, offsets, lanes)[0])
    return jax.vmap(_walk)(jnp.pad(exits[:-1, 0], (1, 0)), lanes)[1].ravel()[: len(skips)]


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


def _normalised(costs: Array) -> Array:
    return costs - costs.min()


def _identity(costs: Float[Array, "K n"]) -> Float[Array, "K K"]:
    return jnp.where(jnp.eye(len(costs), dtype=bool), 0, jnp.inf).astype(costs.dtype)
