"""A trained sparse auto-encoder, as a pytree with pure methods."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from sparse_ae_jax.autoencoder import Params, product
from sparse_ae_jax.selection import first_largest
from sparse_ae_jax.settings import Settings, array, replace, static


class Activation(Settings):
    """Turns pre-activations into codes."""

    def __call__(self, pre: Float[Array, "... width"]) -> Float[Array, "... width"]:
        raise NotImplementedError

    def scaled(self, factor: ArrayLike) -> Self:
        """The activation whose codes are `factor` times larger when its input is."""
        return self


class Above(Activation):
    """Keeps what exceeds each latent's `threshold`. With none, it is relu."""

    threshold: Float[Array, " width"] | None = array(default=None)

    def __call__(self, pre: Array) -> Array:
        if self.threshold is None:
            return jax.nn.relu(pre)
        return jnp.where(pre <= jnp.broadcast_to(jax.nn.relu(self.threshold), pre.shape), 0, pre)

    def scaled(self, factor: ArrayLike) -> Self:
        return self if self.threshold is None else replace(self, threshold=factor * self.threshold)


class Largest(Activation):
    """Keeps each sample's `active` largest, if positive. Ties go to the first latents.

    >>> Largest(active=1)(jnp.array([3.0, 3.0, 1.0])).tolist()
    [3.0, 0.0, 0.0]
    """

    active: int = static()

    def __call__(self, pre: Array) -> Array:
        samples = jax.lax.stop_gradient(pre).reshape(-1, pre.shape[-1])
        kept = first_largest(samples, self.active).reshape(pre.shape)
        return jnp.where(kept | jnp.isnan(pre), pre, 0)


class Coder(NamedTuple):
    """Codes are `activation((x − decoder_bias) @ encoder.T + encoder_bias)`, as in SAELens."""

    encoder: Float[Array, "width dim"]
    encoder_bias: Float[Array, " width"]
    decoder: Float[Array, "width dim"]
    decoder_bias: Float[Array, " dim"]
    activation: Activation

    def encode(self, x: Float[Array, "... dim"]) -> Float[Array, "... width"]:
        """The codes of one sample or of many."""
        pre = product(x - jnp.broadcast_to(self.decoder_bias, x.shape), self.encoder.T)
        return self.activation(pre + jnp.broadcast_to(self.encoder_bias, pre.shape))

    def decode(self, codes: Float[Array, "... width"]) -> Float[Array, "... dim"]:
        """The samples that `codes` stand for."""
        x = product(codes, self.decoder)
        return x + jnp.broadcast_to(self.decoder_bias, x.shape)

    def in_units(self, centre: Float[Array, " dim"], scale: ArrayLike) -> "Coder":
        """The coder that does for x what this one does for (x − centre) / scale."""
        return self._replace(
            encoder_bias=scale * self.encoder_bias,
            decoder_bias=scale * self.decoder_bias + centre,
            activation=self.activation.scaled(scale),
        )


def from_tied(params: Params) -> Coder:
    """The paper's tied model, with the length of each row moved into the encoder."""
    lengths = jnp.linalg.norm(params.weights, axis=1)
    decoder = params.weights / jnp.where(lengths == 0, 1, lengths)[:, None]
    encoder, no_bias = lengths[:, None] * params.weights, jnp.zeros_like(params.weights[0])
    return Coder(encoder, lengths * params.bias, decoder, no_bias, Above())
