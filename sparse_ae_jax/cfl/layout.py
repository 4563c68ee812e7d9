"""The arrays that the pure functions work on.

Documents lie end to end in one chain of n positions, followed by padding. Anything that has one
value per pointer is a `(K, n)` array: entry `[k, i]` belongs to the span of k + 1 tokens from i.
The pointers of one n-gram form a *group*, and anything per group is a vector of S slots.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

OUTSIDE = 0
"""The slot of spans that leave their document, and so are no pointers."""
LONE = 1
"""The slot of all n-grams that occur once. Each pays for its entry in its pointer's cost."""
FIRST_GROUP = 2
NO_GROUP = 2**31 - 1
"""Pads `Block.members` and `Block.member_groups`."""

_STRANDS = 4


class Block(NamedTuple):
    """Some documents, or pieces of long ones. Blocks interact only through sums over groups.

    Attributes:
        groups: The slot of every span.
        members: The flat positions in `groups` of the grouped pointers, sorted and `braided`.
        member_groups: Their slots.
    """

    groups: Int[Array, "K n"]
    members: Int[Array, " M"]
    member_groups: Int[Array, " M"]

    @property
    def valid(self) -> Bool[Array, "K n"]:
        """Which spans are pointers. Row 0 tells tokens from padding."""
        return self.groups != OUTSIDE


class Prices(NamedTuple):
    """The costs, which all blocks share.

    Attributes:
        entry: c(s), the cost of each group's dictionary entry.
        length: The length of each group's n-gram.
        occurrences: |J(s)|, how many pointers each group has.
        pointer: d, as a column by length or as a vector by group.
        lone_entry: c(s) of an n-gram that occurs once, by length.
        scale: The rough cost of covering one token, which sets the step sizes.
    """

    entry: Float[Array, " S"]
    length: Int[Array, " S"]
    occurrences: Int[Array, " S"]
    pointer: Float[Array, "K 1"] | Float[Array, " S"]
    lone_entry: Float[Array, "K 1"]
    scale: Float[Array, ""]


class Indexed(NamedTuple):
    """A problem for the pure functions; `cfl.index` makes one."""

    block: Block
    prices: Prices

    @property
    def valid(self) -> Bool[Array, "K n"]:
        """Which spans are pointers. Its shape is that of w."""
        return self.block.valid

    @property
    def pointer_costs(self) -> Float[Array, "K n"]:
        """d for every pointer, with its entry's cost added if no other pointer shares it."""
        pointer, groups = self.prices.pointer, self.block.groups
        own = pointer if pointer.ndim == 2 else look_up(pointer, groups)
        return own + jnp.where(groups == LONE, self.prices.lone_entry, 0)


def unrolled(max_length: int) -> bool:
    """Whether to unroll a scan over the lengths. Its rows then fuse, at O(K²) work."""
    return max_length <= 5


def braided(by_group: Any) -> Any:
    """Cut a sorted vector into strands, and list from each in turn.

    On a CPU, adds to one group's total then need not wait for each other.
    """
    return by_group.reshape(_STRANDS, -1).T.ravel()


def unbraided(members: Array) -> Array:
    """The inverse of `braided`."""
    return members.reshape(-1, _STRANDS).T.ravel()


def look_up(table: Array, indices: Int[Array, "..."]) -> Array:
    """`table[indices]`, for indices that are never negative."""
    return table.at[indices].get(mode="clip", wrap_negative_indices=False)
