"""One run of a method on a problem, as pure functions."""

import functools
from collections.abc import Iterable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int, PRNGKeyArray, UInt32

from sparse_ae_jax import settings
from sparse_ae_jax.experiments import records
from sparse_ae_jax.experiments.records import RECORDS, Snapshot
from sparse_ae_jax.methods.method import Method, Span
from sparse_ae_jax.problem import Problem
from sparse_ae_jax.runtime import checks, trees

Stream = UInt32[Array, " 2"]

_WORLD, _START, _SAMPLES, _HELD_OUT = range(4)


class Run(NamedTuple):
    """The outcome of `train`.

    Attributes:
        params: The trained parameters.
        world: What the problem drew, with the true `dictionary`.
        history: Each measurement at each of `history["step"]`.
        diverged: Whether the state ever stopped being finite.
    """

    params: Any
    world: Any
    history: dict[str, Array]
    diverged: Bool[Array, ""]


class Progress(NamedTuple):
    """All that a run needs to carry on from the end of a block."""

    stream: Stream
    world: Any
    state: Any
    history: dict[str, Array]
    diverged: Bool[Array, ""]


def train(
    key: PRNGKeyArray,
    problem: Problem,
    method: Method,
    steps: int = 10_000,
    *,
    record: Iterable[str] = (),
    record_at: Iterable[int] | None = None,
) -> Run:
    """Draw a world and train on it. Pure: `jit` it, and `vmap` it over keys or numeric settings.

    Args:
        key: Run i of a sweep uses `fold_in(key(seed), i)`.
        problem: Where the samples come from.
        method: What learns from them.
        steps: How many steps to take; static under `jit`.
        record: Measurements to keep besides the method's usual ones. `"-mcc"` leaves one out.
        record_at: The steps at which to measure. By default five per decade.

    >>> from sparse_ae_jax import NormSGD, planted
    >>> run = train(jax.random.key(0), planted.Mixture(atoms=2, dim=4), NormSGD(width=16), 1000)
    >>> float(run.history["recovered"][-1])
    1.0
    """
    for name in (*settings.axes(problem), *settings.axes(method)):
        raise ValueError(f"train takes one value of {name}, got several: use sweep, or vmap")
    marks, record = records.marks(steps, record_at), as_names(record)
    method = checked(problem, method, steps, record)
    names = recorded_names(problem, method, record)
    final = _whole_run(problem, method, stream_of(key), marks, names)
    history = {"step": jnp.asarray(marks), **final.history}
    params = method.params(final.state)
    params = problem.restored(params) if hasattr(problem, "restored") else params
    return Run(params, final.world, history, final.diverged)


def as_names(record: Iterable[str]) -> tuple[str, ...]:
    """One name or several, as a tuple."""
    return (record,) if isinstance(record, str) else tuple(record)


def as_method(method: object) -> Method:
    """`method`, if it is one."""
    if not isinstance(method, Method):
        raise TypeError(f"method must be a Method such as NormSGD(width=64), got {method!r}")
    return method


def checked(problem: Problem, method: Method, steps: int, record: tuple[str, ...]) -> Method:
    """Refuse bad settings, and return the method with its open choices made."""
    method = as_method(method)
    if hasattr(problem, "check"):
        problem.check()
    checks.integer("width", method.width)
    method = method.prepared(problem, steps, record)
    method.check(problem)
    return method


def recorded_names(problem: Problem, method: Method, record: tuple[str, ...]) -> tuple[str, ...]:
    """The names of all that a run records."""
    world, _ = shapes(problem)
    return records.names(method, world.dictionary is not None, record)


def shapes(problem: Problem) -> tuple[Any, Any]:
    """The shapes of a problem's world and of a batch of one, without drawing them."""
    return _first_draw.eval_shape(problem)


def stream_of(key: PRNGKeyArray) -> Stream:
    """The seed of a run's random numbers."""
    return jax.random.bits(key, (2,), jnp.uint32)


def start(
    problem: Problem, method: Method, stream: Stream, names: tuple[str, ...], slots: int
) -> Progress:
    """A run before its first step, with room for `slots` records of each of `names`."""
    world = problem.init(_key(stream, _WORLD))
    state = method.init(_key(stream, _START), problem, world)
    progress = Progress(stream, world, state, {}, jnp.array(False))
    measured = jax.eval_shape(lambda now: _measure(problem, method, now, names), progress)
    history = {
        name: jnp.full((slots, *like.shape), jnp.nan, float) for name, like in measured.items()
    }
    return progress._replace(history=history)


def advance(
    problem: Problem,
    method: Method,
    progress: Progress,
    marks: Int[Array, " slots"],
    steps: Int[Array, ""],
    blocks: tuple[Any, Any],
) -> Progress:
    """Go through a range of `blocks`, recording at the `marks` that fall in them.

    Each block's samples depend only on the run and the block's number, so the outcome does not
    depend on how a run is cut into calls.
    """
    length, samples = method.block_steps, method.samples_per_step
    samples_key = _key(progress.stream, _SAMPLES)

    def take_block(number: Array, progress: Progress) -> Progress:
        key = jax.random.fold_in(samples_key, number)
        block = problem.sample(key, progress.world, length * samples).x.reshape(length, samples, -1)
        first = number * length
        last = jnp.minimum(first + length, steps)
        due = jnp.sum((marks <= first) & (number > 0)), jnp.sum(marks <= last)

        def take_segment(slot: Array, carried: tuple[Progress, Array]) -> tuple[Progress, Array]:
            progress, position = carried
            is_mark = slot < due[1]
            stop = jnp.where(is_mark, marks[jnp.minimum(slot, len(marks) - 1)], last) - first
            state = method.advance(progress.state, block, Span(first, position, stop, steps))
            now = progress._replace(state=state)
            history, diverged = jax.lax.cond(
                is_mark,
                lambda: _recorded(problem, method, now, slot),
                lambda: (now.history, now.diverged),
            )
            return now._replace(history=history, diverged=diverged), stop

        segments = due[0], due[1] + 1
        return jax.lax.fori_loop(*segments, take_segment, (progress, jnp.zeros_like(last)))[0]

    return jax.lax.fori_loop(*blocks, take_block, progress)


def block_count(method: Method, steps: Any) -> Any:
    """The blocks in a run. One of no steps still has a block, in which step 0 is recorded."""
    return -(-steps // method.block_steps) + (steps == 0)


@functools.partial(jax.jit, static_argnames="names")
def _whole_run(
    problem: Problem, method: Method, stream: Stream, marks: Array, names: tuple[str, ...]
) -> Progress:
    progress = start(problem, method, stream, names, len(marks))
    blocks = np.int32(0), block_count(method, marks[-1])
    return advance(problem, method, progress, marks, marks[-1], blocks)


@jax.jit
def _first_draw(problem: Problem) -> tuple[Any, Any]:
    key = _key(jnp.zeros(2, jnp.uint32), _WORLD)
    world = problem.init(key)
    return world, problem.sample(key, world, 1)


def _key(stream: Stream, purpose: int) -> PRNGKeyArray:
    # On CPU, Philox draws several times faster than JAX's default, and compiles sooner. Its
    # keys need only differ to be independent.
    return jax.random.wrap_key_data(stream ^ np.uint32(purpose), impl="philox4x32")


def _measure(
    problem: Problem, method: Method, now: Progress, names: Iterable[str]
) -> dict[str, Array]:
    snapshot = Snapshot(problem, method, now.world, now.state, _key(now.stream, _HELD_OUT))
    return {name: RECORDS[name].measure(snapshot) for name in names}


def _recorded(
    problem: Problem, method: Method, now: Progress, slot: Array
) -> tuple[dict[str, Array], Array]:
    """The history with `slot` filled in. A diverged run has recovered 0, and the rest is NaN."""
    diverged = now.diverged | ~trees.is_finite(now.state)
    history = {}
    for name, value in _measure(problem, method, now, now.history).items():
        value = jnp.where(diverged, 0 if name == "recovered" else jnp.nan, value.astype(float))
        history[name] = jax.lax.dynamic_update_index_in_dim(now.history[name], value, slot, 0)
    return history, diverged
