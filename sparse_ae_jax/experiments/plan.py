"""Cutting a sweep into chunks of runs that fit the machine."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from sparse_ae_jax.experiments import run
from sparse_ae_jax.experiments.grid import Group
from sparse_ae_jax.runtime import devices, memory

# A CPU chunk's weights and samples should stay in a core's cache.
_CACHE_BYTES = 560_000
_MAX_CPU_CHUNK = 256
_MAX_CHUNK = 2**15  # GPU grids end at 65,535.
_MEMORY_SHARE = 0.7
_MAX_PADDING = 1.07


class Stage(NamedTuple):
    """Runs `start` to `stop`, in chunks of one size per group.

    Rounding may depend on a chunk's size, so a saved sweep keeps its stages, and asking for more
    runs adds one.
    """

    start: int
    stop: int
    sizes: list[int]


class Chunk(NamedTuple):
    """Runs that go through one `vmap`: `points` index the group's, and are paired with `runs`.

    Its stage has `in_stage` chunks in all, however many of them are still to be run.
    """

    name: str
    group: int
    size: int
    points: np.ndarray
    runs: np.ndarray
    in_stage: int


class Footprint(NamedTuple):
    """The bytes of one run: at its peak, and those that every step touches."""

    peak: int
    hot: int


def footprint(group: Group, progress: run.Progress) -> Footprint:
    """Estimate a run's memory from the shapes of its `progress`."""
    method, (world, sample) = group.method, run.shapes(group.problem)
    atoms = 0 if world.dictionary is None else len(world.dictionary)
    float_bytes, drawn = sample.x.dtype.itemsize, method.block_steps * method.samples_per_step
    activations = method.width * (atoms + method.samples_per_step) * float_bytes
    peak = 6 * _bytes(progress) + 6 * drawn * _bytes(sample) + 6 * activations
    hot = method.width * _bytes(sample.x) + drawn * _bytes(sample.x) // 4
    return Footprint(peak, hot + method.width * method.samples_per_step * float_bytes)


def workers(footprints: Sequence[Footprint]) -> int:
    """How many chunks this host runs at once. Refuses a run that cannot fit."""
    peak, available = max(each.peak for each in footprints), memory.device_bytes()
    memory.require(peak, available, "one run", "lower the width, the dimension or the batch size")
    if jax.default_backend() != "cpu":
        return jax.local_device_count()
    wanted = max(devices.cores(), jax.local_device_count())
    return max(1, min(wanted, int(_MEMORY_SHARE * available // peak)))


def chunk_size(footprint: Footprint, items: int, workers: int) -> int:
    """The runs per chunk for a group of `items` runs in all, shared among `workers`."""
    each = -(-items // workers)
    room = int(_MEMORY_SHARE * memory.device_bytes() // footprint.peak)
    if jax.default_backend() != "cpu":
        return -(-each // -(-each // max(1, min(room, _MAX_CHUNK))))
    most = min(_CACHE_BYTES // footprint.hot, _MAX_CPU_CHUNK, room // workers, each)
    # Powers of two, so that sweeps of many sizes share a few compilations.
    size = 2 ** int(math.log2(max(most, 1)))
    while -(-each // size) * size > _MAX_PADDING * each:
        size //= 2
    return size


def chunks(stages: Sequence[Stage], groups: Sequence[Group], runs: int) -> Iterator[Chunk]:
    """The chunks that hold the first `runs` runs, taking the groups in turn."""
    for start, stop, sizes in stages:
        counts = _counts(min(stop, runs) - start, groups, sizes)
        in_stage = sum(_counts(stop - start, groups, sizes))
        for number in range(max(counts)):
            for index, (group, size) in enumerate(zip(groups, sizes, strict=True)):
                if number < counts[index]:
                    end = min((number + 1) * size, (stop - start) * len(group.cells))
                    offsets, points = np.divmod(np.arange(number * size, end), len(group.cells))
                    name = f"{start}-{index}-{number}"
                    yield Chunk(name, index, size, points, start + offsets, in_stage)


def _counts(runs: int, groups: Sequence[Group], sizes: Sequence[int]) -> list[int]:
    pairs = zip(groups, sizes, strict=True)
    return [-(-runs * len(group.cells) // size) for group, size in pairs]


def _bytes(tree: Any) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))
