"""Independent neurons as a Mosaic GPU kernel: one neuron per thread, its row in registers.

XLA reads the weights from memory at every step. Here they are read once per block of steps,
and only the samples move, through shared memory.
"""

import functools
import operator
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from sparse_ae_jax.methods.method import Span
from sparse_ae_jax.methods.norm_sgd import rule
from sparse_ae_jax.methods.norm_sgd.blocked import Block, pad
from sparse_ae_jax.methods.norm_sgd.rule import Neurons, Numbers, Products

Row = list[Array]  # The kernel holds a vector entry by entry, each in a register.

TILE = 128  # Threads in a warp group.
STAGE = 32  # Steps whose samples are in shared memory at once.
MAX_DIM = 128  # A thread has 255 registers.
_MIN_WIDTH = 32  # Below this, most of a tile would be padding.


def suits(device: Any, width: int, dim: int) -> bool:
    """Whether the kernel can run on `device` (Hopper or later), and should beat XLA there."""
    is_nvidia = device.platform == "gpu" and "nvidia" in device.device_kind.lower()
    in_float32 = jnp.result_type(float) == jnp.float32
    fits = width >= _MIN_WIDTH and dim <= MAX_DIM
    return is_nvidia and float(device.compute_capability) >= 9 and in_float32 and fits


def holds(neurons: Neurons) -> bool:
    """Whether a row, with its remainder if it has one, fits a thread's registers."""
    return len(neurons.rows) * (1 if neurons.remainder is None else 2) <= MAX_DIM


def advance(
    neurons: Neurons, block: Block, span: Span, numbers: Numbers, bias_rule: str
) -> Neurons:
    """Take the steps of `span`. Any width will do; the block's length must divide by `STAGE`."""
    from jax.experimental import pallas as pl
    from jax.experimental.pallas import mosaic_gpu as gpu

    dim, width = neurons.rows.shape
    tiles = -(-width // TILE)
    padded = jax.tree.map(lambda leaf: pad(leaf, tiles * TILE), neurons)
    leaves, structure = jax.tree.flatten(padded)
    samples = pad(block, -(-dim // 4) * 4)  # Copies move rows of whole 16 bytes.
    grams = jnp.sum(block[:, :1] * block, axis=-1)

    def kernel(samples_ref: Any, grams_ref: Any, span_ref: Any, *refs: Any) -> None:
        numbers_ref, *arrays, staged, arrived = refs
        tile = pl.ds(jax.lax.axis_index("tile") * TILE, TILE)
        span = Span(*(span_ref[i] for i in range(len(Span._fields))))
        numbers = Numbers(*(numbers_ref[i] for i in range(len(Numbers._fields))))

        def vectors(refs: list[Any]) -> Neurons:
            """This tile of each array, with a matrix as a list of its rows."""
            parts = (
                ref.at[tile] if ref.ndim == 1 else [ref.at[j, tile] for j in range(dim)]
                for ref in refs
            )
            return structure.unflatten(parts)

        def take_stage(stage: Array, held: Neurons) -> Neurons:
            first = stage * STAGE

            def step(i: Array, held: Neurons) -> Neurons:
                own = range(block.shape[1])
                pair = [[staged[i, which, j] for j in range(dim)] for which in own]
                gram = [grams_ref[first + i, which] for which in own]
                return _step(held, pair, gram, span.first + first + i, numbers, bias_rule)

            gpu.copy_gmem_to_smem(samples_ref.at[pl.ds(first, STAGE)], staged, arrived)
            gpu.barrier_wait(arrived)
            due = jnp.maximum(span.start - first, 0), jnp.minimum(span.stop - first, STAGE)
            held = jax.lax.fori_loop(*due, step, held)
            gpu.commit_smem()  # No thread may fetch the next stage while another reads this one.
            return held

        sources, targets = vectors(arrays[: len(leaves)]), vectors(arrays[len(leaves) :])
        held = jax.tree.map(lambda ref: ref[...], sources, is_leaf=_is_ref)
        stages = jax.lax.div(span.start, STAGE), jax.lax.div(span.stop + STAGE - 1, STAGE)
        held = jax.lax.fori_loop(*stages, take_stage, held)
        keep = rule.restoring(_dot(held.rows, held.rows), numbers.norm)
        held = _added(held, (keep * (span.stop == len(block)).astype(keep.dtype), held.rows))
        for ref, value in zip(
            jax.tree.leaves(targets, _is_ref), jax.tree.leaves(held), strict=True
        ):
            ref[...] = value

    after = gpu.kernel(
        kernel,
        out_type=[jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in leaves],
        grid=(tiles,),
        grid_names=("tile",),
        scratch_types=(gpu.SMEM((STAGE, *samples.shape[1:]), samples.dtype), gpu.Barrier()),
        # The default infers layouts, which took half a minute at dim 128.
        compiler_params=gpu.CompilerParams(lowering_semantics=gpu.LoweringSemantics.Lane),
    )(samples, grams, jnp.stack(span), jnp.stack(numbers), *leaves)
    return structure.unflatten(leaf[..., :width] for leaf in after)


def _is_ref(node: Any) -> bool:
    return hasattr(node, "shape")


def _step(
    held: Any, pair: list[Row], gram: list[Array], index: Array, numbers: Numbers, bias_rule: str
) -> Neurons:
    """One step. `pair` holds its sample x and any fresh one; `gram`, their products with x."""
    inner = [_dot(held.rows, sample) for sample in pair]
    products = Products(inner[0], inner[-1], gram[0], gram[-1])
    keep, pull, bias, firings = rule.update(
        products, held.bias, held.firings, numbers, index, bias_rule
    )
    return _added(held, (keep, held.rows), (pull, pair[0]))._replace(bias=bias, firings=firings)


def _dot(left: Any, right: Any) -> Array:
    return functools.reduce(operator.add, map(operator.mul, left, right))


def _added(held: Any, *multiples: tuple[Array, Any]) -> Neurons:
    """`held`, with each factor times its vector added to the rows."""
    rows, remainder = held.rows, held.remainder
    sums = [
        rule.add(rows[j], remainder and remainder[j], *(a * vector[j] for a, vector in multiples))
        for j in range(len(rows))
    ]
    moved, dropped = map(list, zip(*sums, strict=True))
    return held._replace(rows=moved, remainder=remainder and dropped)
