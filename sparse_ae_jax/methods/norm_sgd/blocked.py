"""Independent neurons in plain XLA, touching the weights once for several steps.

Within a group of steps each row is a combination of its value at the start and of the group's
samples. One matrix product gives the inner products with the start; the rest follow from the
samples' own inner products.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from sparse_ae_jax.autoencoder import product
from sparse_ae_jax.methods.method import Span
from sparse_ae_jax.methods.norm_sgd import rule
from sparse_ae_jax.methods.norm_sgd.rule import Neurons, Numbers, Products

Block = Float[Array, "steps samples dim"]

# Weights that stay in a CPU core's second-level cache while a block of steps passes over them.
_TILE_ENTRIES = 2**16


def advance(
    neurons: Neurons, block: Block, span: Span, numbers: Numbers, bias_rule: str, group: int
) -> Neurons:
    """Take the steps of `span`, `group` at a time. The block's length must divide by `group`."""
    steps, samples, dim = block.shape
    groups = block.reshape(steps // group, group * samples, dim)
    # One product for each step's sample: on CPU, twice as fast as one for the whole group.
    grams = jnp.stack(
        [
            product(groups, groups[:, own, :, None])[..., 0]
            for own in range(0, group * samples, samples)
        ],
        axis=1,
    )

    def take(number: Array, neurons: Neurons) -> Neurons:
        rows, remainder, bias, firings = neurons
        x, gram = groups[number], grams[number]
        at_start = product(x, rows)
        kept, pulls = None, []

        def inner(sample: int) -> Array:
            if kept is None:
                return at_start[sample]
            mixed = sum(pull * gram[step, sample] for step, pull in enumerate(pulls))
            return (1 + kept) * at_start[sample] + mixed

        for step in range(group):
            index, own, fresh = number * group + step, step * samples, (step + 1) * samples - 1
            wx, wy = inner(own), inner(fresh)
            if group > 1:  # No neuron fires on a step outside the span.
                live = (span.start <= index) & (index < span.stop)
                wx, wy = (jnp.where(live, value, -bias) for value in (wx, wy))
            products = Products(wx, wy, gram[step, own], gram[step, fresh])
            keep, pull, bias, firings = rule.update(
                products, bias, firings, numbers, span.first + index, bias_rule
            )
            kept = keep if kept is None else kept + keep * (1 + kept)
            pulls = [*((1 + keep) * earlier for earlier in pulls), pull]

        assert kept is not None
        kept, *pulls = map(rule.stored, (kept, *pulls))
        pulled = sum(jnp.outer(x[step * samples], pull) for step, pull in enumerate(pulls))
        return Neurons(*rule.add(rows, remainder, kept[None] * rows + pulled), bias, firings)

    return jax.lax.fori_loop(span.start // group, -(-span.stop // group), take, neurons)


def advance_in_tiles(
    neurons: Neurons, block: Block, span: Span, numbers: Numbers, bias_rule: str, group: int
) -> Neurons:
    """`advance` for CPUs: a wide network goes through the block one cache-sized tile at a time."""
    dim, width = neurons.rows.shape
    tiles = round(dim * width / max(_TILE_ENTRIES, 64 * dim))
    if tiles <= 1:
        return advance(neurons, block, span, numbers, bias_rule, group)
    size = -(-width // (8 * tiles)) * 8
    tiles = -(-width // size)

    def split(leaf: Array) -> Array:
        return jnp.moveaxis(pad(leaf, tiles * size).reshape(*leaf.shape[:-1], tiles, size), -2, 0)

    def join(leaf: Array) -> Array:
        return jnp.moveaxis(leaf, 0, -2).reshape(*leaf.shape[1:-1], -1)[..., :width]

    tiled = jax.lax.map(
        lambda tile: advance(tile, block, span, numbers, bias_rule, group),
        jax.tree.map(split, neurons),
    )
    return jax.tree.map(join, tiled)


def pad(leaf: Array, size: int) -> Array:
    """Extend the last axis with zeros. A neuron of zeros never fires."""
    return jnp.pad(leaf, [(0, 0)] * (leaf.ndim - 1) + [(0, size - leaf.shape[-1])])
