"""How far the default solver's multipliers y move in a step: a tridiagonal preconditioner.

The usual one is diagonal, and divides each position's step by the number of pointers over it. Two
changes each spare two fifths of the steps or more:

- Pointers at zero do not move, so only the others count: about 3 of 15 at K = 5.
- Shifting y between neighbours changes the worth of only those pointers that begin or end at the
  *seam* between them, so it gets a step of its own.

Neither has a proof of convergence, and the bound does not rest on one.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from sparse_ae_jax.cfl.operators import chain_coverage, chain_meetings

_OWN_STEP, _SEAM_STEP = 0.75, 0.275
_LEAST_OVER, _LEAST_AT_SEAM = 2.0, 0.8
# A pointer that has reached zero rings for a few steps, so a crowd must thin out slowly.
_MEMORY = 0.8
_NEAR_ZERO = 0.1


class Crowds(NamedTuple):
    """The moving pointers.

    Attributes:
        over: How many cover each position.
        at_seam: Σ 1/length of those that meet just before it.
    """

    over: Float[Array, " n"]
    at_seam: Float[Array, " n"]


def crowds_of(moving: Float[Array, "K n"]) -> Crowds:
    """The crowds, where `moving` is 1 for each pointer that counts and 0 for the others."""
    lengths = jnp.arange(1, len(moving) + 1, dtype=moving.dtype)[:, None]
    return Crowds(chain_coverage(moving), chain_meetings(moving * (1 / lengths)))


def followed(crowds: Crowds, w: Float[Array, "K n"]) -> Crowds:
    """The crowds after a step that ended at `w`."""
    now = crowds_of((w > 0).astype(w.dtype))
    return jax.tree.map(lambda old, new: jnp.maximum(_MEMORY * old, new), crowds, now)


def along(lack: Float[Array, " n"], crowds: Crowds, y: Float[Array, " n"]) -> Float[Array, " n"]:
    """The step for a `lack` of coverage. It and `y` are in units of ω."""
    own = lack * _OWN_STEP / jnp.maximum(crowds.over, _LEAST_OVER)
    lack, y, at_seam = (jnp.pad(each, 1) for each in (lack, y, crowds.at_seam))
    # A position that is held at zero takes no part in a shift, or the fixed points would change.
    is_free = (y > _NEAR_ZERO) | (lack > 0)
    contrast = jnp.where(is_free[1:] & is_free[:-1], jnp.diff(lack), 0)
    return own - _SEAM_STEP * jnp.diff(contrast / jnp.maximum(at_seam[1:], _LEAST_AT_SEAM))
