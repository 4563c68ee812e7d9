"""Auto-encoders that a penalty makes sparse."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from sparse_ae_jax.coder import Above
from sparse_ae_jax.methods.trained.base import OptaxMethod, State
from sparse_ae_jax.methods.trained.gradient import Weights
from sparse_ae_jax.problem import Problem
from sparse_ae_jax.runtime import checks
from sparse_ae_jax.settings import check_number, static

_FIRST_BIAS = -1.7  # One latent in twenty fires: that recovers more, and costs less, than half.
_LEAST_STEERED_START = 2.0  # Below this, random latents are worth firing, and L0 first soars.
_SETTLING_SHARE = 0.1  # L0 falls by itself at first, and steering then would overshoot.
_GAIN, _LEAST_REACH = 0.005, 5
_PENALTY_RANGE = 1e-4, 1e3


class Penalised(OptaxMethod):
    """A method whose `cost` is multiplied by `penalty`, which can be steered to an L0."""

    penalty: float = 0.8
    active: float | None = None

    def started(self, weights: Weights) -> tuple[Weights, ArrayLike]:
        bias = _FIRST_BIAS
        if self.active is not None:  # In a wide model, start with only about twice the target.
            bias = jnp.minimum(bias, 1 - jnp.sqrt(2 * jnp.log(self.width / self.active)))
        return weights._replace(encoder_bias=weights.encoder_bias + bias), self.penalty

    def adapted(self, penalty: Array, l0: Array, index: Array, steps: Array) -> Array:
        if self.active is None:
            return penalty
        excess = jnp.clip(4 * (l0 / self.active - 1), -1, 1)
        gain = jnp.where(
            index < _SETTLING_SHARE * steps, 0, jnp.maximum(_GAIN, _LEAST_REACH / steps)
        )
        return jnp.clip(penalty * jnp.exp(gain * excess), *_PENALTY_RANGE)

    def check(self, problem: Problem) -> None:
        super().check(problem)
        check_number("penalty", self.penalty, low=0)
        check_number("active", self.active, above=0, high=self.width)


class ReLU(Penalised):
    """Relu codes under an L1 penalty. It takes the options of `OptaxMethod`.

    Attributes:
        penalty: The weight of the sum of the codes, on data of unit variance per coordinate.
        active: A target L0, to which the penalty is steered from its given value.
        tied: The encoder is the decoder's transpose.
    """

    tied: bool = static(default=False)

    def cost(self, pre: Array, threshold: Array) -> Array:
        return pre

    def started(self, weights: Weights) -> tuple[Weights, ArrayLike]:
        return super().started(weights._replace(encoder=None) if self.tied else weights)

    def check(self, problem: Problem) -> None:
        super().check(problem)
        checks.choice("tied", self.tied, (True, False))


class JumpReLU(Penalised):
    """Codes above a trained threshold, under an L0 penalty. It takes the options of `OptaxMethod`.

    Attributes:
        penalty: The cost of each non-zero code, on data of unit variance per coordinate.
        active: A target L0, to which the penalty is steered from its given value, or from 2 if
            that is more.
        bandwidth: The width, in the same units, of the ramp whose slope stands in for the step's.
            Its gradient reaches the encoder as well as the threshold.
    """

    bandwidth: float = 1.6

    has_silent: ClassVar[bool] = True

    def select(self, pre: Array, threshold: Array) -> Array:
        return pre > jax.nn.relu(threshold - self.bandwidth / 2)

    def activate(self, pre: Array, threshold: Array) -> Array:
        jump = jax.lax.stop_gradient(threshold)
        return (pre - jump) * (pre > threshold) + jump * self._fires(pre, threshold)

    def cost(self, pre: Array, threshold: Array) -> Array:
        return self._fires(pre, threshold)

    def started(self, weights: Weights) -> tuple[Weights, ArrayLike]:
        weights, penalty = super().started(weights)
        if self.active is not None:
            penalty = jnp.maximum(penalty, _LEAST_STEERED_START)
        return weights._replace(threshold=weights.threshold + self.bandwidth / 2), penalty

    def activation(self, state: State) -> Above:
        return Above(threshold=state.weights.threshold)

    def check(self, problem: Problem) -> None:
        super().check(problem)
        check_number("bandwidth", self.bandwidth, above=0)

    def _fires(self, pre: Array, threshold: Array) -> Array:
        ramp = jnp.clip((pre - threshold) / self.bandwidth, -0.5, 0.5)
        return (pre > threshold) + (ramp - jax.lax.stop_gradient(ramp))
