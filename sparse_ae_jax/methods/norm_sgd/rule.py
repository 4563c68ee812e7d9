"""The arithmetic of one step, which every form of Algorithm 1 shares.

It is all elementwise over neurons, so it runs unchanged in XLA and inside a GPU kernel. Changes
to a row are formed as increments and never as a difference from 1, because late in a run they
are smaller than the spacing of float32.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


class Neurons(NamedTuple):
    """The network, with neurons on the last axis, where CPUs and GPUs vectorise best.

    `remainder` is what rounding has dropped from `rows`. `firings` counts each neuron's updates
    under the per-neuron schedule, and is `None` under the global one.
    """

    rows: Float[Array, "dim width"]
    remainder: Float[Array, "dim width"] | None
    bias: Float[Array, " width"]
    firings: Array | None


class Numbers(NamedTuple):
    """The paper's c, c′ and t₀."""

    norm: Array
    rate: Array
    offset: Array


class Products(NamedTuple):
    """Inner products among a row w, the step's sample x, and the fresh sample y for the bias."""

    wx: Array
    wy: Array
    xx: Array
    xy: Array


def step_size(numbers: Numbers, index: Array, firings: Array | None) -> Array:
    """η = c′/(t + t₀), where t counts steps or the neuron's own firings."""
    elapsed = index if firings is None else firings
    return numbers.rate / (elapsed.astype(numbers.offset.dtype) + numbers.offset)


def independent_descent(
    wx: Array, code: Array, slope: Array, squared_norm: Array
) -> tuple[Array, Array, Array]:
    """Minus eq. 5–6 for a neuron with its own residual x − h·w: multiples of w, of x, and of 1."""
    feedback = slope * (wx - code * squared_norm)
    return -code * code, feedback + code, feedback


def rescaled(keep: Array, pull: Array, growth: Array) -> tuple[Array, Array]:
    """The increment keep·w + pull·x, altered to undo a relative `growth` in squared norm."""
    squared = 1.0 + growth
    shrink = growth / (squared + squared * jax.lax.rsqrt(squared))  # Mosaic GPU 0.10 lacks sqrt.
    return keep - shrink * (1.0 + keep), pull - shrink * pull


def stored(value: Array) -> Array:
    """`value`, which XLA would otherwise work out again for each weight. It repeats no division."""
    return value / (1.0 + 0.0 * value)


def restoring(squared_length: Array, norm: Array) -> Array:
    """The multiple of a row that brings it back to `norm`, from which rounding lets it drift."""
    nothing = 0.0 * squared_length
    return rescaled(nothing, nothing, squared_length / (norm * norm) - 1.0)[0]


def newton_bias(wy: Array, squared_norm: Array) -> Array:
    """The bias at which eq. 6 vanishes for a relu neuron that fires on y."""
    return (1.0 / squared_norm - 1.0) * wy


def add(rows: Array, remainder: Array | None, *terms: Array) -> tuple[Array, Array | None]:
    """`rows` plus the `terms`, by compensated summation if there is a `remainder` to keep."""
    if remainder is None:
        return sum(terms, rows), None
    increment = sum(terms, remainder)
    total = rows + increment
    return total, increment - (total - rows)


def update(
    products: Products,
    bias: Array,
    firings: Array | None,
    numbers: Numbers,
    index: Array,
    bias_rule: str,
) -> tuple[Array, Array, Array, Array | None]:
    """A whole step of an independent relu neuron, from inner products alone.

    Returns `(keep, pull, bias, firings)`, where the new row is w + keep·w + pull·x.
    """
    wx, wy, xx, xy = products
    squared_norm = numbers.norm * numbers.norm
    size = step_size(numbers, index, firings)
    code = jnp.maximum(wx + bias, 0.0)
    fires = code > 0.0
    keep, pull, nudge = (
        size * term
        for term in independent_descent(wx, code, fires.astype(code.dtype), squared_norm)
    )
    from_pull = pull * (2.0 * (1.0 + keep) * wx + pull * xx) * (1.0 / squared_norm)
    keep, pull = rescaled(keep, pull, keep * (2.0 + keep) + from_pull)
    if bias_rule == "gradient":
        bias = bias + nudge
    else:
        renewed = newton_bias(wy + keep * wy + pull * xy, squared_norm)
        bias = jnp.where(wy + bias > 0.0, renewed, bias)
    return keep, pull, bias, None if firings is None else firings + fires.astype(firings.dtype)
