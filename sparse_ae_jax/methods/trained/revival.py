"""Giving latents that have stopped firing a fresh start."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from sparse_ae_jax.methods.trained.gradient import Weights
from sparse_ae_jax.metrics import normalise
from sparse_ae_jax.selection import largest

# At full strength a newcomer splits an atom that another latent has already learned.
_ENCODER_LENGTH = 0.5
# Of the mean squared length. Without it, samples of nothing but noise would count as worst served.
_LENGTH_FLOOR = 0.1


def revived(
    weights: Weights,
    dead: Bool[Array, " width"],
    x: Float[Array, "samples dim"],
    residual: Float[Array, "samples dim"],
) -> tuple[Weights, Bool[Array, " width"]]:
    """Point dead latents at what the worst-served samples lack, one each. Also says which.

    Samples rank by the share of them that is missed. The largest residuals mix many atoms.
    """
    lengths = jnp.sum((x - weights.decoder_bias[None]) ** 2, axis=1) + _LENGTH_FLOOR * x.shape[1]
    errors, worst = largest(jnp.sum(residual**2, axis=1) / lengths, min(len(x), len(dead)))
    turn = jnp.clip(jnp.cumsum(dead), 1, None) - 1
    chosen = dead & (errors.at[turn].get(mode="fill", fill_value=0) > 0)
    rows = normalise(residual[worst.at[turn].get(mode="clip")])
    encoder = weights.encoder
    if encoder is not None:
        encoder = jnp.where(chosen[:, None], _ENCODER_LENGTH * rows, encoder)
    fresh = weights._replace(
        encoder=encoder,
        encoder_bias=jnp.where(chosen, 0, weights.encoder_bias),
        decoder=jnp.where(chosen[:, None], rows, weights.decoder),
        threshold=jnp.where(chosen, weights.threshold.mean(), weights.threshold),
    )
    return fresh, chosen
