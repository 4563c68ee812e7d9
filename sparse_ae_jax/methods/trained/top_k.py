"""Auto-encoders that keep a fixed number of codes."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from sparse_ae_jax.coder import Above, Largest, largest
from sparse_ae_jax.methods.trained.base import OptaxMethod, State
from sparse_ae_jax.problem import Problem
from sparse_ae_jax.runtime import checks
from sparse_ae_jax.settings import check_number, static

_REPEATED_MAX_UP_TO = 4


class TopK(OptaxMethod):
    """Each sample keeps its `active` largest codes. It takes the options of `OptaxMethod`.

    Attributes:
        active: The number of codes kept, k.
    """

    active: int = static(default=3)

    def select(self, pre: Array, threshold: Array) -> Array:
        def down_to(least: Array) -> Array:
            return pre >= jnp.maximum(least, jnp.finfo(pre.dtype).tiny)

        if self.active > _REPEATED_MAX_UP_TO:
            return jax.lax.platform_dependent(
                cpu=lambda: pre > cutoff(pre, self.active, axis=1),
                default=lambda: down_to(largest(pre, self.active)[0][:, -1:]),
            )
        least = pre.max(axis=1, keepdims=True)
        for _ in range(self.active - 1):
            least = jnp.where(pre < least, pre, 0).max(axis=1, keepdims=True)
        return down_to(least)

    def activation(self, state: State) -> Largest:
        return Largest(active=self.active)

    def check(self, problem: Problem) -> None:
        super().check(problem)
        checks.integer("active", self.active, high=self.width)


class BatchTopK(OptaxMethod):
    """Each batch keeps its largest codes, `active` per sample on average.

    The trained model uses a threshold instead, a running mean of the smallest code kept, so that
    a sample's code does not depend on its batch. It takes the options of `OptaxMethod`.

    Attributes:
        active: The mean number of codes kept. It need not be whole.
    """

    active: float = 3.0

    def select(self, pre: Array, threshold: Array) -> Array:
        return pre > cutoff(pre, jnp.round(self.active * len(pre)))

    def activation(self, state: State) -> Above:
        return Above(threshold=jnp.full(self.width, state.least_code))

    def check(self, problem: Problem) -> None:
        super().check(problem)
        check_number("active", self.active, low=1 / self.batch_size, high=self.width)


class Matryoshka(BatchTopK):
    """`BatchTopK` in which the first latents must also reconstruct by themselves.

    Attributes:
        prefixes: The widths of the nested models. By default 1/16 and 1/4 of `width`.
    """

    prefixes: tuple[int, ...] | None = static(default=None, sequence=True)

    # The errors of the prefixes never vanish, so the gradients stay noisy.
    usual_rate: ClassVar[float] = 0.03

    @property
    def ends(self) -> tuple[int, ...]:
        prefixes = (self.width // 16, self.width // 4) if self.prefixes is None else self.prefixes
        return tuple(sorted({*prefixes, self.width} - {0}))

    def check(self, problem: Problem) -> None:
        super().check(problem)
        if not isinstance(self.prefixes, tuple | None):
            raise TypeError(f"prefixes must be a sequence of widths, got {self.prefixes!r}")
        for prefix in self.prefixes or ():
            checks.integer("prefixes", prefix, high=self.width)


def cutoff(
    values: Float[Array, "samples width"], count: ArrayLike, axis: int | None = None
) -> Float[Array, "#samples 1"]:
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
