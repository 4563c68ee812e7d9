"""Ways to choose a dictionary by covering: what share of its entry's cost each pointer is charged.

The cheapest cover under those charges is then priced at the true costs.
"""

import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float

GUESSES = 12
"""About as many covers as `next_guess` takes to settle."""

_OCCURRENCES_PER_USE = 3


def unpaid(caps: Float[Array, " S"]) -> Float[Array, " S"]:
    """By a relaxation's caps: entries that are at least half in the dictionary are free."""
    return jnp.clip(1.5 - 3 * caps, 0, 1)


def weakly_used(uses: Float[Array, " S"], most_uses: ArrayLike) -> Float[Array, " S"]:
    """By a cover: entries with up to `most_uses` must earn their cost, and the others are free."""
    return jnp.where(uses > most_uses, 0, _equal(uses))


def first_guess(occurrences: Float[Array, " S"]) -> Float[Array, " S"]:
    """By frequency alone. On a small alphabet no cap comes near 1, and this does far better."""
    return _equal(occurrences / _OCCURRENCES_PER_USE)


def next_guess(guess: Float[Array, " S"], uses: Float[Array, " S"]) -> Float[Array, " S"]:
    """Expect each entry to serve as many pointers as it did when it was last in use."""
    return jnp.where(uses > 0, _equal(uses), guess)


def _equal(pointers: Float[Array, " S"]) -> Float[Array, " S"]:
    return 1 / jnp.maximum(pointers, 1)
