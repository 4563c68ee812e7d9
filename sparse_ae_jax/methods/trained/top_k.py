"""Auto-encoders that keep a fixed number of codes."""

from typing import ClassVar

import jax.numpy as jnp
from jaxtyping import Array

from sparse_ae_jax.coder import Above, Largest
from sparse_ae_jax.methods.trained.base import OptaxMethod, State
from sparse_ae_jax.problem import Problem
from sparse_ae_jax.runtime import checks
from sparse_ae_jax.selection import among_largest, cutoff
from sparse_ae_jax.settings import check_number, static


class TopK(OptaxMethod):
    """Each sample keeps its `active` largest codes. It takes the options of `OptaxMethod`.

    Attributes:
        active: The number of codes kept, k.
    """

    active: int = static(default=3)

    def select(self, pre: Array, threshold: Array) -> Array:
        return among_largest(pre, self.active)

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
