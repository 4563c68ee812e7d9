"""The position-by-pointer matrix X, applied without ever being built.

Equation numbers are those of Paskov's supplement to "An Efficient Algorithm for Large Scale
Compressive Feature Learning". Each function scans over the K lengths, so it takes O(Kn) work and
little time to compile at any K. None takes a cumulative sum along the corpus, which would lose
float32 precision.
"""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from sparse_ae_jax.cfl.layout import Indexed, unrolled


def coverage(indexed: Indexed, w: Float[Array, "K n"]) -> Float[Array, " n"]:
    """Xw: for each position, the total weight of the pointers that cover it."""
    return chain_coverage(jnp.where(indexed.valid, w, 0))


def coverage_transpose(indexed: Indexed, y: Float[Array, " n"]) -> Float[Array, "K n"]:
    """Xᵀy: for each pointer, the sum of `y` over its span; 0 for spans that are no pointers."""
    return jnp.where(indexed.valid, chain_coverage_transpose(y, len(indexed.valid)), 0)


def chain_coverage(w: Float[Array, "K n"]) -> Float[Array, " n"]:
    """Xw for a `w` that is already 0 on the spans that are no pointers."""
    return _overhangs(w)[0]


def chain_coverage_transpose(y: Float[Array, " n"], max_length: int) -> Float[Array, "K n"]:
    """The sum of `y` over every span, whether a pointer or not."""
    padded = jnp.pad(y, (0, max_length))

    def lengthen(total: Array, offset: Array) -> tuple[Array, Array]:
        total = total + lax.dynamic_slice_in_dim(padded, offset, len(y))
        return total, total

    offsets = jnp.arange(max_length, dtype=jnp.uint32)  # Unsigned, they fold to constants.
    return lax.scan(lengthen, jnp.zeros_like(y), offsets, unroll=unrolled(max_length))[1]


def chain_meetings(w: Float[Array, "K n"]) -> Float[Array, " n"]:
    """The total weight of the pointers that begin at each position or end just before it."""

    def shorten(carry: tuple[Array, Array], row: Array) -> tuple[tuple[Array, Array], None]:
        beginning, ending = carry
        return (beginning + row, jnp.pad((ending + row)[:-1], (1, 0))), None

    zeros = jnp.zeros_like(w[0])
    return jnp.add(*lax.scan(shorten, (zeros, zeros), w, reverse=True, unroll=unrolled(len(w)))[0])


def gram_bands(indexed: Indexed) -> Float[Array, "K n"]:
    """The bands of XXᵀ (eq. 13–17): entry `[z, i]` counts the pointers that cover i and i + z.

    Unlike eq. 15, it holds for documents of any length.
    """
    return _overhangs(indexed.valid.astype(indexed.prices.entry.dtype))[1]


def gram_norm_bound(max_length: int) -> int:
    """K³/3 + K²/2 + K/6 (eq. 16): the largest row sum of XXᵀ, and so a bound on its norm.

    >>> gram_norm_bound(5)
    55
    """
    return max_length * (max_length + 1) * (2 * max_length + 1) // 6


def _overhangs(w: Float[Array, "K n"]) -> tuple[Float[Array, " n"], Float[Array, "K n"]]:
    """The weight of the pointers that cover both i and i + z: for z = 0, and for every z."""

    def shorten(carry: tuple[Array, Array], row: Array) -> tuple[tuple[Array, Array], Array]:
        starting_here = carry[0] + row
        band = starting_here + jnp.pad(carry[1][:-1], (1, 0))
        return (starting_here, band), band

    zeros = jnp.zeros_like(w[0])
    (_, nearest), bands = lax.scan(
        shorten, (zeros, zeros), w, reverse=True, unroll=unrolled(len(w))
    )
    return nearest, bands
