"""The cheapest set of pointers that covers every token."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int8

from sparse_ae_jax.cfl import paths
from sparse_ae_jax.cfl.layout import Indexed
from sparse_ae_jax.cfl.paths import Form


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
    skips, lengths = paths.along(paths.edges, _best_moves, valid, costs, form=form)
    return paths.walk(skips, len(costs), form=form) * lengths * valid[0]


def as_mask(lengths: Int8[Array, " n"], max_length: int) -> Bool[Array, "K n"]:
    """The pointers that `lengths` names, as a binary w."""
    return lengths[None] == jnp.arange(1, max_length + 1, dtype=lengths.dtype)[:, None]


def _best_moves(
    to_go: Float[Array, " L+K"], valid: Bool[Array, "K L"], costs: Float[Array, "K L"]
) -> list[Int8[Array, " L"]]:
    """From each position: how many others a cheapest path skips, and by a pointer how long.

    Among equals, it takes the longest skip, and the shortest pointer that makes it.
    """
    lane, (max_length, size) = paths.usable(valid, costs), costs.shape

    def shorten(carried: tuple, row: tuple[Array, Array]) -> tuple[tuple, None]:
        (edge, best), (cost, k) = carried, row
        edge = _where(cost <= edge[0], (cost, k + 1), edge)
        total = edge[0] + lax.dynamic_slice_in_dim(to_go, k + 1, size)
        return (edge, _where(total < best[0], (total, k, edge[1]), best)), None

    never, zero = jnp.full_like(lane[0], jnp.inf), jnp.zeros(size, jnp.uint32)
    start = (never, zero), (never, zero, zero)
    rows = lane, jnp.arange(max_length, dtype=jnp.uint32)
    best = lax.scan(shorten, start, rows, reverse=True)[0][1]
    return [each.astype(jnp.int8) for each in best[1:]]


def _where(condition: Array, chosen: tuple, otherwise: tuple) -> tuple:
    return jax.tree.map(partial(jnp.where, condition), chosen, otherwise)
