"""Ways to choose a dictionary by covering: what share of its entry's cost each pointer is charged.

The cheapest cover under those charges is then priced at the true costs.
"""

import jax.numpy as jnp
from jaxtyping import Array, Float, Real

GUESSES = 12
"""About as many covers as `next_guess` takes to settle."""

_OCCURRENCES_PER_USE = 3


def unpaid(caps: Float[Array, " S"]) -> Float[Array, " S"]:
    """By a relaxation's caps: entries that are at least half in the dictionary are free."""
    return jnp.clip(1.5 - 3 * caps, 0, 1)


def unless_shared(uses: Float[Array, " S"]) -> Float[Array, " S"]:
    """By a cover: entries that it uses more than once are free."""
    return (uses <= 1).astype(uses.dtype)


def first_guess(occurrences: Real[Array, " S"]) -> Float[Array, " S"]:
    """By frequency alone. On a small alphabet no cap comes near 1, and this does far better."""
    return _equal(occurrences / _OCCURRENCES_PER_USE)


def next_guess(guess: Float[Array, " S"], uses: Float[Array, " S"]) -> Float[Array, " S"]:
    """Expect each entry to serve as many pointers as it did when it was last in use."""
    return jnp.where(uses > 0, _equal(uses), guess)


def _equal(pointers: Float[Array, " S"]) -> Float[Array, " S"]:
    return 1 / jnp.maximum(pointers, 1)
