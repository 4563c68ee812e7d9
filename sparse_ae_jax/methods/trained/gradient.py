"""The gradient of a sparse auto-encoder's loss, touching only the latents that take part."""

from collections.abc import Callable
from itertools import accumulate
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from sparse_ae_jax.support import Support


class Weights(NamedTuple):
    """What the optimiser moves. A tied model has no `encoder`."""

    encoder: Float[Array, "width dim"] | None
    encoder_bias: Float[Array, " width"]
    decoder: Float[Array, "width dim"]
    decoder_bias: Float[Array, " dim"]
    threshold: Float[Array, " width"]

    @property
    def encoder_rows(self) -> Float[Array, "width dim"]:
        return self.decoder if self.encoder is None else self.encoder


class Seen(NamedTuple):
    """What a batch showed."""

    residual: Float[Array, "samples dim"]
    firings: Float[Array, " width"]
    least_code: Float[Array, ""]


def gradient(
    weights: Weights,
    x: Float[Array, "samples dim"],
    products: Float[Array, "samples width"],
    support: Support,
    code_and_cost: Callable[[Array, Array], tuple[Array, Array]],
    *,
    has_silent: bool,
) -> tuple[Weights, Seen]:
    """The gradient of the mean over samples of ½‖x − x̂‖² + the costs of its codes.

    `products` are the pre-activations without their bias, which need then never be stored.
    `code_and_cost(pre, threshold)` is elementwise, and counts on `support` only. Where latents
    form nested groups, the squared error is the mean over the reconstructions by each prefix.
    `has_silent` says that many codes on the support are zero, and so are worth skipping.
    """

    def elementwise(pre: Array, threshold: Array) -> tuple[Array, Array]:
        codes, costs = code_and_cost(jnp.where(support.mask, pre, 1), threshold)
        return jnp.where(support.mask, codes, 0), jnp.where(support.mask, costs, 0).sum()

    values = support.take(products) + support.spread(weights.encoder_bias)
    thresholds = jnp.broadcast_to(support.spread(weights.threshold), values.shape)
    (codes, cost), pull_back = jax.vjp(elementwise, values, thresholds)

    firing, fired = support.nonzero(codes) if has_silent else (support, codes)
    parts = firing.combine(fired, weights.decoder)
    errors = list(accumulate(parts, initial=weights.decoder_bias[None] - x))[1:]
    # A group takes part in its own prefix and in every longer one.
    pulls = jnp.stack(list(accumulate(errors[::-1]))[::-1]) / (len(errors) * len(x))
    by_code = support.correlate(pulls, weights.decoder)
    by_pre, by_threshold = pull_back((by_code, jnp.full_like(cost, 1 / len(x))))

    encoder, decoder = support.collect(by_pre, x[None]), firing.collect(fired, pulls)
    if weights.encoder is None:
        encoder, decoder = None, encoder + decoder
    slopes = Weights(
        encoder, support.totals(by_pre), decoder, pulls[0].sum(axis=0), support.totals(by_threshold)
    )
    firings = support.totals((codes != 0).astype(x.dtype))
    return slopes, Seen(-errors[-1], firings, jnp.where(codes > 0, codes, jnp.inf).min())
