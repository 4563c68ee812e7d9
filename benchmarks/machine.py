"""The machine's measured ceilings, which the hot loops are shown as a share of."""

import functools
import platform
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import psutil

from sparse_ae_jax.runtime import devices


def _best_seconds(run: Callable[[], object]) -> float:
    def once() -> float:
        start = time.perf_counter()
        jax.block_until_ready(run())
        return time.perf_counter() - start

    return min(once() for _ in range(6))


@functools.cache
def arithmetic_ceiling() -> float:
    """Float32 operations per second in a large matrix product, by the better of XLA and BLAS."""
    size = 1536 if jax.default_backend() == "cpu" else 8192
    # Constant entries would draw less power, and let a GPU run faster than real work does.
    draw = np.random.default_rng(0).random
    on_host, on_device = draw((1536, 1536), np.float32), jnp.asarray(draw((size, size), np.float32))
    product = jax.jit(lambda a: jnp.matmul(a, a, precision="highest"))
    return max(
        2 * size**3 / _best_seconds(lambda: product(on_device)),
        2 * len(on_host) ** 3 / _best_seconds(lambda: on_host @ on_host),
    )


@functools.cache
def bandwidth_ceiling() -> float:
    """Bytes per second read and written by a copy too large for any cache, on all cores."""
    size = 2**26
    if jax.default_backend() != "cpu":
        array, negate = jnp.ones(size, jnp.float32), jax.jit(jnp.negative)
        return 8 * size / _best_seconds(lambda: negate(array))
    sources, targets = (np.array_split(np.ones(size, np.float32), devices.cores()) for _ in "st")
    with ThreadPoolExecutor(devices.cores()) as pool:
        return 8 * size / _best_seconds(lambda: list(pool.map(np.copyto, targets, sources)))


def describe() -> dict[str, object]:
    """The hardware, the versions and the ceilings."""
    listing = Path("/proc/cpuinfo")
    lines = listing.read_text().splitlines() if listing.exists() else []
    names = [line.split(": ")[-1] for line in lines if line.startswith("model name")]
    return {
        "processor": names[0] if names else platform.processor(),
        "cores": devices.cores(),
        "memory_gb": round(psutil.virtual_memory().total / 1e9),
        **devices.environment(),
        "gflops": round(arithmetic_ceiling() / 1e9),
        "gb_per_second": round(bandwidth_ceiling() / 1e9),
    }
