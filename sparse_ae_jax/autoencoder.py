"""The tied auto-encoder of Tang and Monteleoni, eq. 1–6, as functions of one sample."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

Activation = Callable[[Array], Array]


class Params(NamedTuple):
    """One row of `weights` and one `bias` per neuron; the decoder is the transposed encoder."""

    weights: Float[Array, "width dim"]
    bias: Float[Array, " width"]


def product(left: Array, right: Array) -> Array:
    """A matrix product in full precision. The default on GPU and TPU ruins errors near 1e-7."""
    return jnp.matmul(left, right, precision="highest")


def encode(
    params: Params, x: Float[Array, " dim"], activation: Activation = jax.nn.relu
) -> Float[Array, " width"]:
    """The code h = relu(Wx + b).

    >>> encode(Params(jnp.eye(2), jnp.array([-1.0, 0.0])), jnp.array([3.0, -1.0])).tolist()
    [2.0, 0.0]
    """
    return activation(product(params.weights, x) + params.bias)


def decode(params: Params, code: Float[Array, " width"]) -> Float[Array, " dim"]:
    """The reconstruction Wᵀh (eq. 1)."""
    return product(code, params.weights)


def loss(
    params: Params, x: Float[Array, " dim"], activation: Activation = jax.nn.relu
) -> Float[Array, ""]:
    """Half the squared error of the reconstruction (eq. 3)."""
    return 0.5 * jnp.sum((x - decode(params, encode(params, x, activation))) ** 2)


def gradients(
    params: Params, x: Float[Array, " dim"], activation: Activation = jax.nn.relu
) -> Params:
    """The gradient of `loss` in closed form (eq. 5–6).

    With a = Wx + b, h = s(a) and r = x − Wᵀh, row j is −(s′(a_j)⟨r, W_j⟩x + h_j r) and bias j is
    −s′(a_j)⟨r, W_j⟩. The slope of relu at 0 is 0.
    """
    code, slope = with_slope(activation, product(params.weights, x) + params.bias)
    residual = x - decode(params, code)
    feedback = slope * product(params.weights, residual)
    return Params(-jnp.outer(feedback, x) - jnp.outer(code, residual), -feedback)


def with_slope(activation: Activation, a: Array) -> tuple[Array, Array]:
    """An elementwise function and its derivative at `a`."""
    return jax.jvp(activation, (a,), (jnp.ones_like(a),))


def column_sums(matrix: Float[Array, "rows columns"]) -> Float[Array, " columns"]:
    """The sum over the first axis. On CPU it is a product, several times faster when wide."""

    def as_product(matrix: Array) -> Array:
        # Made from `matrix`, the ones are batched with it, which spares a transpose under `vmap`.
        return product(0 * matrix[:, 0] + 1, matrix)

    return jax.lax.platform_dependent(matrix, cpu=as_product, default=lambda same: same.sum(axis=0))
