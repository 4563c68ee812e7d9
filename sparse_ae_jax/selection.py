"""Finding the largest positive values. On a CPU, counting them is far faster than sorting."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float

Values = Float[Array, "samples width"]
Marks = Bool[Array, "samples width"]

_REPEATED_MAX_UP_TO = 4
_SORTED_UP_TO = 2**14  # Values kept. Sorting out so few takes less time than compiling a count.


def largest(values: Float[Array, "... width"], count: int) -> tuple[Array, Array]:
    """`lax.top_k`, kept in the one form that XLA's CPU back end does not turn into a full sort."""
    return jax.lax.optimization_barrier(jax.lax.top_k(values, count))


def among_largest(values: Values, count: int) -> Marks:
    """Each sample's `count` largest values, if positive; more only if some of them tie."""

    def down_to(least: Array) -> Array:
        return values >= jnp.maximum(least, jnp.finfo(values.dtype).tiny)

    if count > _REPEATED_MAX_UP_TO:
        return jax.lax.platform_dependent(
            cpu=lambda: values > cutoff(values, count, axis=1),
            default=lambda: down_to(largest(values, count)[0][:, -1:]),
        )
    least = values.max(axis=1, keepdims=True)
    for _ in range(count - 1):
        least = jnp.where(values < least, values, 0).max(axis=1, keepdims=True)
    return down_to(least)


@jax.jit(static_argnums=1)
def first_largest(values: Values, count: int) -> Marks:
    """`among_largest`, with ties going to the first."""

    def by_sorting(values: Array) -> Array:
        found, places = largest(values, count)
        none = jnp.zeros(values.shape, bool)
        return jnp.put_along_axis(none, places, found > 0, axis=-1, inplace=False)

    def settle_one(carried: tuple[Array, Array]) -> tuple[Array, Array]:
        kept, is_tied = carried
        sample = is_tied.argmax()
        return kept.at[sample].set(by_sorting(values[sample])), is_tied.at[sample].set(False)

    def by_counting(values: Array) -> Array:
        kept = among_largest(values, count)
        is_tied = kept.sum(axis=1, dtype=jnp.float32) > count
        return jax.lax.while_loop(lambda carried: carried[1].any(), settle_one, (kept, is_tied))[0]

    if len(values) * count <= _SORTED_UP_TO:
        return by_sorting(values)
    return jax.lax.platform_dependent(values, cpu=by_counting, default=by_sorting)


def cutoff(values: Values, count: ArrayLike, axis: int | None = None) -> Float[Array, "#samples 1"]:
    """A level, not below zero, that `count` values exceed; more only if they tie for last.

    With `axis=1` each sample has its own. On a CPU that is 2 to 10 times as fast as `lax.top_k`.
    """

    def exceeding(level: Array) -> Array:
        if axis is not None:  # A CPU sums floats fastest, and so few are summed exactly.
            return jnp.sum(values > level, axis, jnp.float32, keepdims=True)
        # Adding whole slices first lets XLA fuse the comparison and the sum on CPU.
        slices = jnp.split(values, 16 if len(values) % 16 == 0 else 1)
        counts = sum((part > level).astype(jnp.int32) for part in slices)
        return jnp.sum(counts, dtype=jnp.int32)

    def is_open(bracket: tuple[Array, Array]) -> Array:
        low, high = bracket
        return jnp.any(high - low > jnp.finfo(values.dtype).eps * top)

    def halve(bracket: tuple[Array, Array]) -> tuple[Array, Array]:
        low, high = bracket
        middle = (low + high) / 2
        found = exceeding(middle)
        return jnp.where(found >= count, middle, low), jnp.where(found <= count, middle, high)

    def until_closed(bracket: tuple[Array, Array]) -> Array:
        return jax.lax.while_loop(is_open, halve, bracket)[0]

    def to_the_last_bit(bracket: tuple[Array, Array]) -> Array:
        # A GPU would wait for the host at every test of whether to stop.
        bits = jnp.finfo(values.dtype).nmant
        return jax.lax.fori_loop(0, bits, lambda _, now: halve(now), bracket)[0]

    top = jax.nn.relu(values.max(axis, keepdims=True))
    widest = jnp.zeros_like(top), top
    return jax.lax.platform_dependent(widest, cpu=until_closed, default=to_the_last_bit)
