"""Choosing how to run independent neurons, and keeping long runs accurate in float32."""

import warnings
from collections.abc import Callable
from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np

from sparse_ae_jax.autoencoder import column_sums
from sparse_ae_jax.methods.method import Span
from sparse_ae_jax.methods.norm_sgd import blocked, mosaic, rule
from sparse_ae_jax.methods.norm_sgd.blocked import Block
from sparse_ae_jax.methods.norm_sgd.rule import Neurons, Numbers


def _in_xla(
    take: Callable[..., Neurons],
    neurons: Neurons,
    block: Block,
    span: Span,
    numbers: Numbers,
    bias_rule: str,
) -> Neurons:
    """`take`, and then at the end of a block the rows' norms restored, as the kernel does too."""

    def restored(neurons: Neurons) -> Neurons:
        rows, remainder, bias, firings = neurons
        keep = rule.stored(rule.restoring(column_sums(rows * rows), numbers.norm))
        return Neurons(*rule.add(rows, remainder, keep[None] * rows), bias, firings)

    neurons = take(neurons, block, span, numbers, bias_rule)
    return jax.lax.cond(span.stop == len(block), restored, lambda same: same, neurons)


FAST = {
    "tiled": partial(_in_xla, partial(blocked.advance_in_tiles, group=2)),
    "blocked": partial(_in_xla, partial(blocked.advance, group=8)),
    "mosaic": mosaic.advance,
}

# Plain float32 sums have added about 1e-11 to Θ by this step. Compensation takes over from here.
COMPENSATED_FROM = 2**16


def advance(
    form: str, neurons: Neurons, block: Block, span: Span, numbers: Numbers, bias_rule: str
) -> Neurons:
    """Take the steps of `span` in the given form; `"auto"` is settled when the code is lowered."""

    def in_form(form: str, neurons: Neurons) -> Neurons:
        return FAST[form](neurons, block, span, numbers, bias_rule)

    def take(neurons: Neurons) -> Neurons:
        if form == "mosaic" and not mosaic.holds(neurons):
            return in_form("blocked", neurons)
        if form != "auto":
            return in_form(form, neurons)
        on_cpu, elsewhere = (partial(in_form, name) for name in ("tiled", "blocked"))
        return jax.lax.platform_dependent(neurons, cpu=on_cpu, default=elsewhere)

    def take_plainly(neurons: Neurons) -> Neurons:
        return take(neurons._replace(remainder=None))._replace(remainder=neurons.remainder)

    if neurons.remainder is None:
        return take(neurons)
    return jax.lax.cond(span.first < COMPENSATED_FROM, take_plainly, take, neurons)


def choose(width: int, dim: int, bias_rule: str, per_neuron: bool) -> str:
    """The fastest form for the local device and this shape."""
    device = jax.local_devices()[0]
    if device.platform == "cpu":
        return "tiled"
    suits = mosaic.suits(device, width, dim)
    return "mosaic" if suits and _kernel_agrees(dim, bias_rule, per_neuron) else "blocked"


@cache
def _kernel_agrees(dim: int, bias_rule: str, per_neuron: bool) -> bool:
    """Whether the kernel compiles for this card and follows XLA for a few steps of two runs."""
    width, draw = 2 * mosaic.TILE, np.random.default_rng(0).standard_normal
    rows = draw((2, dim, width))
    rows *= 1.5 / np.linalg.norm(rows, axis=1, keepdims=True)
    blocks = draw((2, 128, 1 + (bias_rule == "sampled"), dim)) / dim**0.5

    @partial(jax.jit, static_argnums=0)
    def trial(form: str, first: int) -> jax.Array:
        def one(rows: jax.Array, block: Block) -> jax.Array:
            firings = jnp.zeros(width, jnp.int32) if per_neuron else None
            neurons = Neurons(rows, jnp.zeros_like(rows), jnp.full(width, -0.1), firings)
            span = Span(*jnp.array([first, 90, 128, 2**20]))
            numbers = Numbers(*jnp.array([1.5, 0.05 * (first + 200), first + 200]))
            after = advance(form, neurons, block, span, numbers, bias_rule)
            return jnp.concatenate([after.rows, after.bias[None]])

        return jax.vmap(one)(rows, blocks)

    try:
        for first in (0, COMPENSATED_FROM):
            found, expected = (np.asarray(trial(form, first)) for form in ("mosaic", "tiled"))
            error = np.abs(found - expected).max(axis=1)
            # Rounding can tip a neuron at its threshold either way, so allow a stray one.
            if not np.mean(error < 1e-4) >= 0.995:
                raise ArithmeticError(f"it differs from the XLA form by {error.max():.1e}")
    except Exception as failure:  # Pallas and the driver raise errors of many types.
        warnings.warn(f"not using the Mosaic GPU kernel: {failure}", RuntimeWarning, stacklevel=2)
        return False
    return True
