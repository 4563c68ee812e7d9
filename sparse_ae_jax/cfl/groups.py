"""Between pointers and their n-grams. The sum over each group is both solvers' one reduction.

A CPU adds the members one after another. On an accelerator those adds would be atomic, would queue
on frequent n-grams and would land in a different order on every run, so there each run of members
is first summed by a fixed tree, and every slot receives at most one add.
"""

import jax.numpy as jnp
from jax import lax
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Inexact, Int

from sparse_ae_jax.cfl.layout import LONE, NO_GROUP, OUTSIDE, Block, look_up, unbraided

_TILE = 16
_CACHED_SLOTS = 2**20


def of_members(block: Block, per_pointer: Array) -> Array:
    """The values of the grouped pointers, in the order of `block.members`."""
    return look_up(per_pointer.ravel(), block.members)


def add_to_members(block: Block, per_pointer: Array, values: Inexact[Array, " M"]) -> Array:
    """`per_pointer`, with a value added to each grouped pointer."""
    flat = _add_once(per_pointer.ravel(), block.members, values, block.members != NO_GROUP)
    return flat.reshape(per_pointer.shape)


def to_pointers(block: Block, table: Inexact[Array, " S"]) -> Inexact[Array, "K n"]:
    """The value in each span's slot."""
    if len(table) <= _CACHED_SLOTS:
        return look_up(table, block.groups)
    return lax.platform_dependent(
        block, table, cpu=_in_slot_order, default=lambda block, table: look_up(table, block.groups)
    )


def _in_slot_order(block: Block, table: Array) -> Array:
    """A table too large for the cache is read far faster from one end to the other."""
    ungrouped = jnp.where(block.groups == LONE, table[LONE], table[OUTSIDE])
    places = ungrouped.ravel().at[block.members]
    values = look_up(table, block.member_groups)
    return places.set(values, mode="drop", wrap_negative_indices=False).reshape(ungrouped.shape)


def add_by_group(
    totals: Inexact[Array, " S"], block: Block, values: Inexact[Array, " M"]
) -> Inexact[Array, " S"]:
    """Add each member's value to its group's total. Complex values make two sums in one pass."""
    return lax.platform_dependent(
        totals, block.member_groups, values, cpu=add_in_turn, default=add_by_tree
    )


def add_in_turn(totals: Array, groups: Int[Array, " M"], values: Array) -> Array:
    """The CPU's form of `add_by_group`."""
    return totals.at[groups].add(values, mode="drop", wrap_negative_indices=False)


def add_by_tree(totals: Array, groups: Int[Array, " M"], values: Array) -> Array:
    """The accelerators' form of `add_by_group`, for `groups` in the order of a block's members."""
    groups, values = unbraided(groups), unbraided(values)
    changes = groups[1:] != groups[:-1]
    sums = _running_sums(values, jnp.pad(changes, (1, 0), constant_values=True))
    last = jnp.pad(changes, (0, 1), constant_values=True) & (groups != NO_GROUP)
    return _add_once(totals, groups, sums, last)


def noise(like: Float[Array, " S"], draw: ArrayLike) -> Float[Array, " S"]:
    """Uniform on (−½, ½) for each slot. A hash is far cheaper than a key, and as good here."""
    slots = jnp.arange(len(like), dtype=jnp.uint32)
    mixed = (slots + jnp.uint32(draw) * 7919) * jnp.uint32(0x9E3779B1)
    mixed = (mixed ^ mixed >> 15) * jnp.uint32(0x85EBCA6B)
    return (mixed >> 8).astype(jnp.int32).astype(like.dtype) / 2**24 - 0.5


def _add_once(array: Array, places: Int[Array, " M"], values: Array, kept: Array) -> Array:
    """Add the `kept` values, whose places all differ."""
    # Counting down from -1 sends the others out of bounds, each to an index of its own.
    apart = array.at[jnp.where(kept, places, ~lax.iota(places.dtype, len(places)))]
    return apart.add(values, mode="drop", unique_indices=True, wrap_negative_indices=False)


def _running_sums(values: Array, restarts: Bool[Array, " M"]) -> Array:
    """Cumulative sums that begin again at each restart: within tiles, then across them."""
    size = len(values)
    sums, restarted = (
        jnp.pad(array, (0, -size % _TILE)).reshape(-1, _TILE) for array in (values, restarts)
    )
    for level in range(_TILE.bit_length() - 1):
        earlier_sums, earlier_restarts = (
            jnp.pad(array[:, : -(2**level)], ((0, 0), (2**level, 0))) for array in (sums, restarted)
        )
        sums = sums + jnp.where(restarted, 0, earlier_sums)
        restarted = restarted | earlier_restarts
    if len(sums) > 1:
        carried = jnp.pad(_running_sums(sums[:, -1], restarted[:, -1])[:-1], (1, 0))
        sums = sums + jnp.where(restarted, 0, carried[:, None])
    return sums.ravel()[:size]
