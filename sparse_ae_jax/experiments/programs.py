"""A run's pure functions, compiled for a chunk of a sweep."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from sparse_ae_jax import planted, settings
from sparse_ae_jax.experiments import run
from sparse_ae_jax.experiments.grid import Group
from sparse_ae_jax.experiments.run import Progress
from sparse_ae_jax.runtime.compiling import compiled

Leaves = list[Any]

_SLOT_MULTIPLE = 32  # Marks are padded to this, so that most numbers of steps compile alike.
_STREAMS_AT_ONCE = 4096


def padded(marks: np.ndarray) -> np.ndarray:
    """`marks`, followed by steps that are never reached."""
    return np.pad(marks, (0, -len(marks) % _SLOT_MULTIPLE), constant_values=2**31 - 1)


def streams(seed: int, runs: int) -> np.ndarray:
    """The stream of each run, as `train` derives it from `fold_in(key(seed), run)`."""
    starts = range(0, runs, _STREAMS_AT_ONCE)
    return np.concatenate([_streams(np.uint32(seed), np.int32(start)) for start in starts])[:runs]


def shapes(group: Group, slots: int) -> tuple[Progress, dict[str, Any]]:
    """The shapes of what `start` gives for one run of `group`."""
    numbers = [None if column is None else column[0] for column in group.numbers]
    stream = np.zeros(2, np.uint32)
    return _start_one.eval_shape(
        structure(group), group.names, slots, numbers, group.arrays, stream
    )


def structure(group: Group) -> Any:
    """All that is static in a group's problem and method."""
    return jax.tree.structure((group.problem, group.method))


def loop_structure(group: Group) -> Any:
    """The part of `structure` that `advance` depends on."""
    return jax.tree.structure((group.problem, settings.after_init(group.method)))


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def start(
    structure: Any,
    names: tuple[str, ...],
    slots: int,
    numbers: Leaves,
    arrays: Leaves,
    streams: Array,
) -> tuple[Progress, dict[str, Array]]:
    """The runs of a chunk before their first step, and what is measured once for each."""
    one = functools.partial(_start_one, structure, names, slots)
    return jax.vmap(one, (0, None, 0))(numbers, arrays, streams)


def advancer(one_core: bool) -> Any:
    """`advance`, compiled."""
    return compiled(advance, jax.default_backend(), one_core, static_argnums=0)


def advance(
    structure: Any, numbers: Leaves, arrays: Leaves, progress: Progress, marks: Array, bounds: Array
) -> Progress:
    """The runs of a chunk after more blocks. `bounds` holds the steps, and the range of blocks."""

    def one(numbers: Leaves, progress: Progress) -> Progress:
        problem, method = _assemble(structure, numbers, arrays)
        return run.advance(problem, method, progress, marks, bounds[0], (bounds[1], bounds[2]))

    return jax.vmap(one)(numbers, progress)


def compile_ahead(advance: Any, loop: Any, starting: tuple[Any, ...], marks: np.ndarray) -> None:
    """Put an `advancer` in JAX's caches, for the runs that `start(*starting)` will give."""
    *_, numbers, arrays, streams = starting
    progress = jax.tree.map(
        lambda like: like.update(sharding=streams.sharding), start.eval_shape(*starting)[0]
    )
    advance.lower(loop, numbers, arrays, progress, marks, np.zeros(3, np.int32)).compile()


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _start_one(
    structure: Any,
    names: tuple[str, ...],
    slots: int,
    numbers: Leaves,
    arrays: Leaves,
    stream: Array,
) -> tuple[Progress, dict[str, Array]]:
    problem, method = _assemble(structure, numbers, arrays)
    progress = run.start(problem, method, stream, names, slots)
    if isinstance(problem, planted.Mixture):
        return progress, {"measured_coherence": planted.coherence(progress.world.dictionary)}
    return progress, {}


@jax.jit
def _streams(seed: Array, start: Array) -> Array:
    runs = start + jnp.arange(_STREAMS_AT_ONCE, dtype=jnp.int32)
    return jax.vmap(lambda i: run.stream_of(jax.random.fold_in(jax.random.key(seed), i)))(runs)


def _assemble(structure: Any, numbers: Leaves, arrays: Leaves) -> Any:
    pairs = zip(numbers, arrays, strict=True)
    return structure.unflatten(array if number is None else number for number, array in pairs)
