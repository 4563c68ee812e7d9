"""The three proximal steps of the paper's splitting."""

import jax.numpy as jnp
from jax import lax
from jax.typing import ArrayLike
from jaxtyping import Array, Complex, Float

from sparse_ae_jax.cfl.cover import cheapest_cover
from sparse_ae_jax.cfl.groups import add_by_group, of_members, to_pointers
from sparse_ae_jax.cfl.layout import LONE, Block, Indexed, look_up

Excess = Complex[Array, " S"]
"""For each group, Σ(q − t)₊ as the real part and a count of pointers as the imaginary part."""


def prox_w(indexed: Indexed, q: Float[Array, "K n"], weight: ArrayLike) -> Float[Array, "K n"]:
    """The w ≥ 0 that minimises Σ c(s)‖w_J(s)‖∞ + weight/2·‖w − q‖² (eq. 4).

    It is `q` clipped at a cap t for each n-gram, where Σ(q − t)₊ = c(s)/weight. Newton's method
    reaches those caps exactly, with no sorting. An n-gram that occurs once is not capped, because
    its c(s) is part of `indexed.pointer_costs`.
    """
    budgets = indexed.prices.entry / weight

    def climb(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        caps, counts, _ = carry
        excess = add_excess(no_excess(caps), indexed.block, q, caps, 1.0)
        return newton_climb(caps, counts, excess, budgets)

    start = jnp.zeros_like(budgets), jnp.full_like(budgets, jnp.inf), jnp.array(True)
    caps = lax.while_loop(lambda carry: carry[2], climb, start)[0]
    return clip_to_caps(indexed.block, q, with_lone_cap(caps, jnp.inf))


def prox_z(v: Float[Array, " n"]) -> Float[Array, " n"]:
    """The projection of `v` on z ≥ 1."""
    return jnp.maximum(v, 1)


def prox_theta(indexed: Indexed, v: Float[Array, "K n"], zeta: ArrayLike) -> Float[Array, "K n"]:
    """The nearest θ to `v` in which some pointer over every token reaches `zeta` (eq. 6–7)."""
    raised = cheapest_cover(indexed, jnp.maximum(zeta - v, 0) ** 2)
    return jnp.where(raised, jnp.maximum(v, zeta), v)


def no_excess(caps: Float[Array, " S"]) -> Excess:
    """The zero to which `add_excess` adds."""
    return jnp.zeros(caps.shape, jnp.promote_types(caps.dtype, jnp.complex64))


def add_excess(
    excess: Excess, block: Block, q: Float[Array, "K n"], caps: Float[Array, " S"], near: ArrayLike
) -> Excess:
    """Add a block's Σ(q − t)₊, and its count of q > near·t, to `excess`."""
    values, limits = of_members(block, q), look_up(caps, block.member_groups)
    counted = (values > near * limits).astype(values.dtype)
    return add_by_group(excess, block, lax.complex(jnp.maximum(values - limits, 0), counted))


def newton_step(
    caps: Float[Array, " S"], excess: Excess, budgets: Float[Array, " S"]
) -> Float[Array, " S"]:
    """One Newton step towards the caps whose excess equals their budget."""
    return caps + (excess.real - budgets) / jnp.maximum(excess.imag, 1)


def newton_climb(
    caps: Float[Array, " S"],
    counts: Float[Array, " S"],
    excess: Excess,
    budgets: Float[Array, " S"],
) -> tuple[Array, Array, Array]:
    """A step of Newton's method: the caps, their counts, and whether any count changed.

    Begin with any caps and infinite `counts`. The excess is convex in the cap, so the first step
    lands below the answer, later ones only rise, and they are exact once no count changes.
    """
    floor = jnp.where(jnp.isinf(counts), 0, caps)
    aim = jnp.where(excess.imag > 0, newton_step(caps, excess, budgets), 0)
    return jnp.maximum(floor, aim), excess.imag, jnp.any(excess.imag != counts)


def clip_to_caps(block: Block, q: Float[Array, "K n"], caps: Float[Array, " S"]) -> Array:
    """`q` clipped between 0 and the cap of each pointer's slot."""
    return jnp.clip(q, 0, to_pointers(block, caps))


def with_lone_cap(caps: Float[Array, " S"], cap: float) -> Float[Array, " S"]:
    """`caps`, with `cap` for the n-grams that occur once."""
    return jnp.where(jnp.arange(len(caps)) == LONE, cap, caps)
