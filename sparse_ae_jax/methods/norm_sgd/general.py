"""One step of Algorithm 1 under any coupling, bias rule, activation, batch size and constraint."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from sparse_ae_jax.autoencoder import Activation, product, with_slope
from sparse_ae_jax.methods.norm_sgd import rule
from sparse_ae_jax.methods.norm_sgd.rule import Neurons, Numbers

Samples = Float[Array, "samples dim"]


class Descent(NamedTuple):
    """Minus eq. 5–6, summed over a batch: `keep`·row + Σ `pulls`·`basis`, and `nudge` to the bias.

    In this form the new norms and biases follow from inner products, without reading the weights.
    """

    keep: Float[Array, " width"]
    pulls: Float[Array, "rank width"]
    basis: Float[Array, "rank dim"]
    basis_products: Float[Array, "rank width"]
    nudge: Float[Array, " width"]


def step(
    neurons: Neurons,
    x: Samples,
    probes: Samples,
    index: Array,
    numbers: Numbers,
    *,
    coupling: str,
    bias_rule: str,
    activation: Activation,
    constraint: str,
) -> Neurons:
    """Descend on the mini-batch `x`, restore the norm, and set the bias from `probes`."""
    rows, remainder, bias, firings = neurons
    size = rule.step_size(numbers, index, firings) / len(x) * jnp.ones_like(bias)
    squared_norm, limit = jnp.sum(rows * rows, axis=0), numbers.norm**2
    wx, wy = jnp.split(product(jnp.concatenate([x, probes]), rows), [len(x)])
    code, slope = with_slope(activation, wx + bias[None])
    if coupling == "joint":
        descent = _joint(rows, x, wx, code, slope)
    else:
        keep, pulls, nudge = rule.independent_descent(wx, code, slope, squared_norm[None])
        descent = Descent(keep.sum(axis=0), pulls, x, wx, nudge.sum(axis=0))

    keep, pulls, basis = size * descent.keep, size[None] * descent.pulls, descent.basis
    crossed = 2 * (1 + keep[None]) * descent.basis_products + _mix(product(basis, basis.T), pulls)
    growth = squared_norm - limit + keep * (2 + keep) * squared_norm + jnp.sum(pulls * crossed, 0)
    growth = growth / limit
    excess = jnp.maximum(growth, 0) if constraint == "ball" else growth
    keep, pulls = map(rule.stored, rule.rescaled(keep[None], pulls, excess[None]))
    moved, remainder = rule.add(rows, remainder, keep * rows + _mix(basis.T, pulls))

    if firings is not None:
        firings = firings + jnp.any(wx + bias[None] > 0, axis=0)
    if bias_rule == "gradient":
        return Neurons(moved, remainder, bias + size * descent.nudge, firings)
    fires = wy + bias[None] > 0
    total = jnp.where(fires, wy + keep * wy + _mix(product(probes, basis.T), pulls), 0).sum(axis=0)
    total = rule.newton_bias(total, limit * (1 + growth) / (1 + excess))
    if bias_rule in ("printed", "unconditioned"):
        return Neurons(moved, remainder, total / len(probes), firings)
    count = fires.sum(axis=0, dtype=total.dtype)
    bias = jnp.where(count > 0, total / jnp.maximum(count, 1), bias)
    return Neurons(moved, remainder, bias, firings)


def _joint(rows: Array, x: Samples, wx: Array, code: Array, slope: Array) -> Descent:
    residual = x - product(code, rows.T)
    wr = product(residual, rows)
    pairs = (slope * wr, code), (x, residual), (wx, wr)
    pulls, basis, products = map(jnp.concatenate, pairs)
    return Descent(jnp.zeros_like(wx[0]), pulls, basis, products, jnp.sum(slope * wr, axis=0))


def _mix(amounts: Float[Array, "count rank"], pulls: Float[Array, "rank width"]) -> Array:
    """`amounts @ pulls`. At a low rank, written so that XLA fuses it with what follows."""
    if len(pulls) > 2:
        return product(amounts, pulls)
    return jnp.asarray(sum(map(jnp.outer, amounts.T, pulls)))
