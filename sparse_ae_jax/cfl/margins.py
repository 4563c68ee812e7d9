"""What each pointer is worth to the cheapest cover, from paths in both directions."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from sparse_ae_jax.cfl import paths
from sparse_ae_jax.cfl.operators import chain_coverage_transpose
from sparse_ae_jax.cfl.paths import Form, least


def gains(
    valid: Bool[Array, "K n"], costs: Float[Array, "K n"], *, form: Form = "auto"
) -> Float[Array, "K n"]:
    """For each pointer, the cost of the cheapest path without it, less that of the one with it.

    Exactly one edge of a path passes over a pointer's first token. The best path without the
    pointer thus takes another from the same position, or one that began earlier.
    """
    edges = paths.edges(valid, costs)
    # What a step over each token takes off the cost to go, and adds to the cost so far. Sums of a
    # few of these compare paths, with no large totals to cancel.
    relief, outlay = _steps(edges, form), _steps(_mirrored(edges), form)[::-1]
    reliefs = chain_coverage_transpose(relief, len(costs))
    detours = paths.usable(valid, costs) + paths.running_least(-reliefs)
    best, second = _two_least(_passing_over(edges - reliefs, relief - outlay), detours)
    return jnp.where(detours == best[None], second[None], best[None]) - detours


def _steps(edges: Float[Array, "K n"], form: Form) -> Float[Array, " n"]:
    def differences(to_go: Array, lane: Array, _: Array) -> Array:
        return -jnp.diff(to_go)[: lane.shape[1]]

    return paths.along(lambda lane: lane, differences, edges, form=form)[0]


def _mirrored(edges: Float[Array, "K n"]) -> Float[Array, "K n"]:
    """The same edges, on the chain read from its end."""
    max_length, size = edges.shape
    rows = jnp.pad(edges[:, ::-1], ((0, 0), (0, max_length)), constant_values=jnp.inf)
    shifted = jax.vmap(lambda row, k: lax.dynamic_slice_in_dim(row, k, size))
    return shifted(rows, jnp.arange(max_length, dtype=jnp.uint32))


def _passing_over(detours: Float[Array, "K n"], shift: Float[Array, " n"]) -> Float[Array, " n"]:
    """The least of `detours` among the edges that skip each position.

    A detour is measured against the cheapest path that stands where its edge begins. Adding `shift`
    measures it against the one that stands a position later.
    """

    def shorten(carried: tuple[Array, Array], row: Array) -> tuple[tuple[Array, Array], None]:
        starting_here = least(carried[0], row)
        passed_on = least(starting_here, carried[1]) + shift
        return (starting_here, jnp.pad(passed_on[:-1], (1, 0), constant_values=jnp.inf)), None

    never = jnp.full_like(shift, jnp.inf)
    return lax.scan(shorten, (never, never), detours[1:], reverse=True)[0][1]


def _two_least(first: Float[Array, " n"], rows: Float[Array, "K n"]) -> tuple[Array, Array]:
    def admit(two: tuple[Array, Array], row: Array) -> tuple[tuple[Array, Array], None]:
        best, second = two
        return (least(best, row), jnp.where(row < best, best, least(second, row))), None

    start = first, jnp.full_like(first, jnp.inf)
    return lax.scan(admit, start, rows)[0]
