"""The cheapest set of pointers that covers every token."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, Int8

from sparse_ae_jax.cfl import paths
from sparse_ae_jax.cfl.layout import OUTSIDE, Indexed
from sparse_ae_jax.cfl.paths import Form

_BASE = 256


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
    return cover_and_cost(valid, costs, form=form)[0]


def cover_and_cost(
    valid: Bool[Array, "K n"], costs: Float[Array, "K n"], *, form: Form = "auto"
) -> tuple[Int8[Array, " n"], Float[Array, ""]]:
    """`cover_lengths`, and what that cover costs."""
    moves, cost = paths.along(paths.edges, _best_moves, valid, costs, form=form)
    skips, lengths = (digit.astype(jnp.int8) for digit in jnp.divmod(moves, _BASE))
    return paths.walk(skips, len(costs), form=form) * lengths, cost


def as_mask(lengths: Int8[Array, " n"], max_length: int) -> Bool[Array, "K n"]:
    """The pointers that `lengths` names, as a binary w."""
    return lengths[None] == jnp.arange(1, max_length + 1, dtype=lengths.dtype)[:, None]


def slots_of(indexed: Indexed, lengths: Int8[Array, " n"]) -> Int[Array, " n"]:
    """The slot of each pointer that `lengths` names, and `OUTSIDE` where none starts."""
    groups = indexed.block.groups
    return jnp.where(as_mask(lengths, len(groups)), groups, OUTSIDE).max(axis=0)


def _best_moves(
    to_go: Float[Array, " L+K"],
    edges: Float[Array, "K L"],
    valid: Bool[Array, "K L"],
    costs: Float[Array, "K L"],
) -> Int[Array, " L"]:
    """From each position: how many others a cheapest path skips, and by a pointer how long.

    Among equals, it takes the longest skip, and the shortest pointer that makes it. As two digits
    of one number, they take one pass.
    """
    max_length, size = edges.shape

    def lengthen(move: Array, row: tuple[Array, Array, Array]) -> tuple[Array, None]:
        k, edge, is_uncut = row
        total = edge + lax.dynamic_slice_in_dim(to_go, k + 1, size)
        move = jnp.where(total == to_go[:size], k * _BASE, move)
        return jnp.where(is_uncut & (move % _BASE == 0), move + k + 1, move), None

    longer = jnp.pad(edges[1:], ((0, 1), (0, 0)), constant_values=jnp.inf)
    rows = jnp.arange(max_length, dtype=jnp.uint32), edges, valid & (costs <= longer)
    return lax.scan(lengthen, jnp.zeros(size, jnp.uint32), rows)[0]
