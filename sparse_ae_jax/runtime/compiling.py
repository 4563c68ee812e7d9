"""Compiling the hot loops that host threads drive."""

import functools
from collections.abc import Callable
from typing import Any

import jax

# LLVM otherwise uses half of an AVX-512 register.
_WIDE_VECTORS = {"xla_cpu_prefer_vector_width": 512}
# When each core already has its own work, letting XLA split every loop takes half as long again.
_UNSPLIT = {"xla_disable_hlo_passes": "cpu-parallel-task-assigner"}


@functools.cache
def compiled(function: Callable, platform: str, one_core: bool, **options: Any) -> Any:
    """`jax.jit(function, **options)`, tuned for `platform`. A CPU may keep it on `one_core`."""
    tuning = _WIDE_VECTORS | (_UNSPLIT if one_core else {}) if platform == "cpu" else None
    return jax.jit(function, compiler_options=tuning, **options)
