"""The training step that all of today's sparse auto-encoders share."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from sparse_ae_jax import support
from sparse_ae_jax.autoencoder import product
from sparse_ae_jax.coder import Above, Activation, Coder
from sparse_ae_jax.methods.method import Method, Span
from sparse_ae_jax.methods.trained.gradient import Seen, Weights, gradient
from sparse_ae_jax.methods.trained.revival import revived
from sparse_ae_jax.metrics import normalise
from sparse_ae_jax.planted import geometry
from sparse_ae_jax.problem import Problem
from sparse_ae_jax.runtime import checks
from sparse_ae_jax.settings import array, check_number, replace, static

_SAMPLES_FOR_UNITS = 1024
_DECAY_SHARE = 0.7
_REVIVAL_PERIOD, _REVIVAL_SHARE = 32, 0.6
_IDLE_SAMPLES_PER_LATENT = 50
_ANCHOR_PULLS = 0.005, 0.0015  # In the first half of a run, and in the second.


def adam(learning_rate: optax.ScalarOrSchedule) -> optax.GradientTransformation:
    """Adam with a short memory, so that a latent's first large gradients do not hold it back."""
    return optax.adam(learning_rate, b2=0.99)


class State(NamedTuple):
    """`weights` act on (x − centre) / scale, whose coordinates have a mean variance of 1."""

    weights: Weights
    optimizer: optax.OptState
    centre: Float[Array, " dim"]
    scale: Float[Array, ""]
    penalty: Float[Array, ""]
    least_code: Float[Array, ""]  # A running mean of each batch's smallest positive code.
    idle: Int[Array, " width"]  # Steps since each latent last fired.


class OptaxMethod(Method):
    """A sparse auto-encoder with unit decoder rows, trained by gradient descent.

    For a method of your own, override any of `select`, `activate` and `cost`. They see data that
    is centred and scaled to unit variance per coordinate; `run.params` is a `Coder` of the data
    as it came.

    Attributes:
        width: The number of latents.
        batch_size: Samples in each step.
        learning_rate: By default 0.06/√dim (half that for `Matryoshka`).
            It falls to zero over the last 70% of the steps.
            Biases and thresholds move √dim times as far, being that much larger than weights.
        optimizer: Makes an optax optimiser from `learning_rate`, such as `optax.lion`.
        revive: In the first 60% of the steps, restart latents that have not fired in 50 samples
            per latent, along the residuals of the worst-served samples.
        precision: Of the factors of matrix products: `"float32"`, `"tensorfloat32"` or
            `"bfloat16"`. Sums and all state stay in float32.
        form: `"dense"` multiplies whole matrices. `"sparse"` visits only the selected latents,
            whenever they are few. They agree to rounding; `"auto"` is sparse on CPU.
    """

    batch_size: int = static(default=256)
    learning_rate: float | None = None
    optimizer: Callable[..., Any] = static(default=adam)
    revive: bool = static(default=True)
    precision: str = static(default="float32")
    form: str = static(default="auto")

    usual_rate: ClassVar[float] = 0.06
    has_silent: ClassVar[bool] = False  # Whether `activate` gives many selected latents no code.

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if {"select", "activate"} & vars(cls).keys() and "activation" not in vars(cls):
            cls.activation = _as_trained

    def __post_init__(self) -> None:
        super().__post_init__()
        # A built optimiser is a tuple, which the drivers would take for an axis.
        if isinstance(self.optimizer, optax.GradientTransformation):
            raise TypeError("optimizer must be given without brackets, as in optimizer=optax.adam")

    def select(self, pre: Array, threshold: Array) -> Bool[Array, "samples width"]:
        """Which latents take part for each sample. The rest get no code and no gradient."""
        return pre > 0

    def activate(self, pre: Array, threshold: Array) -> Array:
        """The codes of the selected latents, elementwise. `threshold` is trained, from zero."""
        return pre

    def cost(self, pre: Array, threshold: Array) -> Array:
        """What each selected latent adds to its sample's ½‖x − x̂‖², elementwise."""
        return jnp.zeros_like(pre)

    def activation(self, state: State) -> Activation:
        """How the trained model turns pre-activations into codes.

        A subclass with its own `select` or `activate` uses those, unless it overrides this too.
        """
        return Above()

    def started(self, weights: Weights) -> tuple[Weights, ArrayLike]:
        """The first weights, given random ones; and the first penalty, which multiplies `cost`."""
        return weights, 1.0

    def adapted(self, penalty: Array, l0: Array, index: Array, steps: Array) -> Array:
        """The penalty for the next step, given this batch's L0."""
        return penalty

    def init(self, key: PRNGKeyArray, problem: Problem, world: Any) -> State:
        sample_key, direction_key = jax.random.split(key)
        x = problem.sample(sample_key, world, _SAMPLES_FOR_UNITS).x
        centre, scale = x.mean(axis=0), jnp.sqrt(x.var(axis=0).mean())
        scale = jnp.where(scale == 0, 1, scale)
        rows = geometry.directions(direction_key, self.width, len(centre))
        zeros = jnp.zeros(self.width)
        weights, penalty = self.started(Weights(rows, zeros, rows, _anchor(centre, scale), zeros))
        moments = self.optimizer(learning_rate=jnp.zeros(())).init(weights)
        penalty, idle = jnp.asarray(penalty, zeros.dtype), jnp.zeros(self.width, jnp.int32)
        return State(weights, moments, centre, scale, penalty, jnp.zeros(()), idle)

    def step(self, state: State, x: Array, index: Array, steps: Array) -> State:
        x = (x - state.centre[None]) / state.scale
        slopes, seen = self.gradient(state.weights, x, state.penalty)
        weights, moments = self._descend(state, slopes, (steps - index) / steps)
        least = jnp.where(jnp.isfinite(seen.least_code), seen.least_code, state.least_code)
        idle = (state.idle + 1) * (seen.firings == 0)

        def revive() -> tuple[Weights, Array]:
            patience = _IDLE_SAMPLES_PER_LATENT * self.width // self.batch_size
            dead = idle >= max(patience, _REVIVAL_PERIOD)
            fresh, chosen = revived(weights, dead, x, seen.residual)
            return fresh, idle * ~chosen

        if self.revive:
            is_due = ((index + 1) % _REVIVAL_PERIOD == 0) & (index < _REVIVAL_SHARE * steps)
            weights, idle = jax.lax.cond(is_due, revive, lambda: (weights, idle))
        return state._replace(
            weights=weights,
            optimizer=moments,
            penalty=self.adapted(state.penalty, seen.firings.sum() / len(x), index, steps),
            least_code=state.least_code + (least - state.least_code) / jnp.clip(index / 8, 1, 50),
            idle=idle,
        )

    def gradient(self, weights: Weights, x: Array, penalty: ArrayLike) -> tuple[Weights, Seen]:
        """The gradient of the loss on a centred and scaled batch."""
        products = support.multiply(x, weights.encoder_rows.T, self.precision)

        def code_and_cost(pre: Array, threshold: Array) -> tuple[Array, Array]:
            return self.activate(pre, threshold), self.cost(pre, threshold) * penalty

        def compute(form: support.Support) -> tuple[Weights, Seen]:
            return gradient(weights, x, products, form, code_and_cost, has_silent=self.has_silent)

        mask = self.select(products + weights.encoder_bias[None], weights.threshold[None])
        dense = support.Dense(mask, self.ends, self.precision)
        if self._form == "dense":
            return compute(dense)
        return support.by_density(compute, dense, x.shape[1])

    def advance(self, state: State, block: Array, span: Span) -> State:
        if self._form == "dense":
            return super().advance(state, block, span)
        # The sparse form's loops differ from run to run, so runs take turns.
        return jax.custom_batching.sequential_vmap(Method.advance)(self, state, block, span)

    def directions(self, state: State) -> Array:
        return state.weights.decoder

    def params(self, state: State) -> Coder:
        weights = state.weights
        encoder = weights.encoder_rows
        bias = weights.encoder_bias + product(encoder, weights.decoder_bias)
        coder = Coder(encoder, bias, weights.decoder, weights.decoder_bias, self.activation(state))
        return coder.in_units(state.centre, state.scale)

    def tuned(self, problem: Problem, dim: int) -> Self:
        return replace(self, form=self._form)

    def check(self, problem: Problem) -> None:
        checks.integer("batch_size", self.batch_size)
        checks.integer("batch_size × width", self.batch_size * self.width)
        check_number("learning_rate", self.learning_rate, above=0)
        checks.choice("revive", self.revive, (True, False))
        checks.choice("precision", self.precision, support.PRECISIONS)
        checks.choice("form", self.form, ("auto", "dense", "sparse"))
        if not callable(self.optimizer):
            raise TypeError(
                f"optimizer must be a function such as optax.adam, got {self.optimizer!r}"
            )

    @property
    def ends(self) -> tuple[int, ...]:
        """The widths of the nested models that must each reconstruct."""
        return (self.width,)

    @property
    def samples_per_step(self) -> int:
        return self.batch_size

    @property
    def records(self) -> tuple[str, ...]:
        return (*super().records, "mcc", "f1", "l0", "dead", "explained_variance")

    @property
    def _form(self) -> str:
        if self.form != "auto":
            return self.form
        return "sparse" if jax.default_backend() == "cpu" else "dense"

    def _descend(self, state: State, slopes: Weights, share_left: Array) -> tuple[Weights, Any]:
        weights, radius = state.weights, len(state.centre) ** 0.5
        along_rows = jnp.sum(slopes.decoder * weights.decoder, axis=1, keepdims=True)
        # Where every sample's codes have one sum, a vector can move from the decoder's bias into
        # every row at no cost, and tilt them all. A slight pull on the bias settles that.
        offset = (weights.decoder_bias - _anchor(state.centre, state.scale)) / radius
        pull = jnp.where(share_left > 0.5, *_ANCHOR_PULLS) * jax.lax.rsqrt(offset @ offset + 1e-4)
        slopes = slopes._replace(
            decoder=slopes.decoder - along_rows * weights.decoder,
            decoder_bias=slopes.decoder_bias + radius * pull * offset,
        )
        rate = self.usual_rate / radius if self.learning_rate is None else self.learning_rate
        optimizer = self.optimizer(learning_rate=rate * jnp.minimum(share_left / _DECAY_SHARE, 1))
        updates, moments = optimizer.update(slopes, state.optimizer, weights)
        moved = jax.tree.map(lambda w, u: w + (radius * u if w.ndim == 1 else u), weights, updates)
        threshold = jax.nn.relu(moved.threshold)
        return moved._replace(decoder=normalise(moved.decoder), threshold=threshold), moments


class AsTrained(Activation):
    """A method's own `select` and `activate`, on pre-activations `scale` times its own."""

    method: OptaxMethod
    threshold: Float[Array, " width"] = array()
    scale: ArrayLike = 1.0

    def __call__(self, pre: Array) -> Array:
        rows, threshold = pre.reshape(-1, pre.shape[-1]) / self.scale, self.threshold[None]
        codes = self.method.activate(rows, threshold)
        codes = jnp.where(self.method.select(rows, threshold), self.scale * codes, 0)
        return codes.reshape(pre.shape)

    def scaled(self, factor: ArrayLike) -> Self:
        return replace(self, scale=factor * self.scale)


def _as_trained(self: OptaxMethod, state: State) -> Activation:
    return AsTrained(method=self, threshold=state.weights.threshold)


def _anchor(centre: Array, scale: Array) -> Array:
    """The first decoder bias: the data's own origin, or its mean if the origin is far away."""
    origin = -centre / scale
    return jnp.where(jnp.mean(origin**2) < 1, origin, 0)
