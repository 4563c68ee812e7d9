"""Training one model on data of any size."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from sparse_ae_jax import merging
from sparse_ae_jax.autoencoder import Params
from sparse_ae_jax.coder import Coder, from_tied
from sparse_ae_jax.data import problem, rows, stream
from sparse_ae_jax.experiments import provenance, run
from sparse_ae_jax.fitting import checkpoint, defaults
from sparse_ae_jax.fitting.checkpoint import Position
from sparse_ae_jax.fitting.model import Model
from sparse_ae_jax.methods.method import Method, Span
from sparse_ae_jax.runtime import checks, memory, storage, trees
from sparse_ae_jax.runtime.compiling import compiled
from sparse_ae_jax.runtime.progress import bar
from sparse_ae_jax.settings import axes

CHECKPOINT_SECONDS = 60.0
_ROWS_AT_HAND = 2**14  # Held out; and as many again to start from, and to merge on.
# A compiled call gets fresh memory, which costs as much as a step; and Ctrl-C waits for its end.
_WANTED_STEPS, _WANTED_PRODUCTS = 16, 2**28
_MOST_BLOCKS, _MOST_PRODUCTS, _MOST_VALUES = 32, 2**36, 2**24


def fit(
    x: Any,
    method: Method | None = None,
    *,
    steps: int | None = None,
    seed: int = 0,
    directory: storage.PathLike | None = None,
    progress: bool | None = None,
) -> Model:
    """Learn a sparse dictionary from your own samples. They are checked, scaled and shuffled here.

    Args:
        x: A (samples, dim) array, which may be a memory map larger than memory; or the path of a
            `.npy`, `.npz`, safetensors or CSV file.
        method: What learns. By default a `TopK` of width 4·dim. `NormSGD` is merged afterwards.
        steps: By default 4,000, or 100,000 samples, or one pass over the data: whichever is most.
        seed: From 0 to 2³² − 1.
        directory: Where to keep a usable model and a checkpoint, every minute and at the end.
            The same call then carries on after any interruption.
        progress: Whether to show a progress bar. By default, on a terminal.

    Returns:
        A model of the raw data, with its `quality` on rows that training never saw.

    >>> from sparse_ae_jax import TopK
    >>> x = np.random.default_rng(0).normal(size=(500, 8))
    >>> fit(x, TopK(width=16, active=2), steps=50).quality["l0"]
    2.0
    """
    source, seed = problem.opened(x), checks.seed(seed)
    count, dim = source.shape
    method = defaults.method("TopK", dim) if method is None else method
    _check(method, dim)
    steps = defaults.steps(method, count) if steps is None else steps
    steps = checks.integer("steps", steps, low=0, high=2 * 10**9)
    units, digest = rows.survey(source, progress)
    settings = {"method": provenance.describe(method), "steps": steps, "seed": seed, "data": digest}

    apart = rows.held_out(count, _ROWS_AT_HAND, seed)
    held_out = rows.gather(source, apart)
    shuffled = stream.Shuffled(source, units, apart, seed)
    at_hand = next(shuffled.batches(min(_ROWS_AT_HAND, count - len(apart))))
    posed = problem.Data(x=at_hand, held_out=held_out[:0], **units._asdict())
    method = method.prepared(posed, steps, ()).tuned(posed, dim)
    position = Position(_start(posed, method, np.uint32(seed)), 0)

    def model(position: Position) -> Model:
        coder = _coder(posed, method, position.state)
        return Model(coder, Model(coder).evaluate(held_out), settings | {"step": position.step})

    def keep(position: Position) -> Model:
        result = model(position)
        if directory is not None:
            checkpoint.save(Path(directory), settings, position)
            result.save(directory, overwrite=True)
        return result

    with contextlib.nullcontext() if directory is None else storage.exclusive(directory):
        if directory is not None:
            position = checkpoint.resumed(Path(directory), settings, position)
        positions = _training(method, shuffled, position, steps)
        with bar("fit", total=steps, unit="steps", show=progress) as shown:
            last = _followed(position, positions, shown, None if directory is None else keep)
        return keep(last)


def _check(method: Method, dim: int) -> None:
    """Refuse bad settings, and a model too large, before any data is read."""
    for name in axes(method) if isinstance(method, Method) else ():
        raise ValueError(f"fit takes one value of {name}, got several: use sweep")
    blank = np.zeros((1, dim), np.float32)
    run.checked(problem.Data(x=blank, held_out=blank, centre=blank[0]), method, 0, ())
    needed = (
        4 * method.width * (24 * dim + 8 * method.samples_per_step)
        + 2 * method.width * _ROWS_AT_HAND
    )
    advice = "lower the width or the batch size"
    memory.require(needed, memory.device_bytes(), "this model's training", advice)


def _training(
    method: Method, shuffled: stream.Shuffled, position: Position, steps: int
) -> Iterator[Position]:
    """The position after each compiled call. The next rows are shuffled while a call runs."""
    block = method.block_steps, method.samples_per_step, shuffled.rows.shape[1]
    blocks = _blocks_per_call(method, math.prod(block))
    batches = shuffled.batches(blocks * block[0] * block[1], position.step * block[1])
    batch, advance = next(batches), _advancer()
    while position.step < steps:
        bounds = np.int32(position.step), np.int32(steps)
        state, is_finite = advance(method, position.state, batch.reshape(blocks, *block), *bounds)
        position = Position(state, min(position.step + blocks * block[0], steps))
        if position.step < steps:
            batch = next(batches)
        if not is_finite:
            raise ValueError(
                f"training diverged by step {position.step:,}: lower the learning rate"
            )
        yield position


def _blocks_per_call(method: Method, values: int) -> int:
    products = values * method.width
    wanted = max(_WANTED_STEPS // method.block_steps, _WANTED_PRODUCTS // products)
    return max(1, min(wanted, _MOST_BLOCKS, _MOST_PRODUCTS // products, _MOST_VALUES // values))


def _followed(
    last: Position,
    positions: Iterator[Position],
    shown: Any,
    keep: Callable[[Position], Model] | None,
) -> Position:
    """Run to the end, showing progress, and keeping the position now and then and on Ctrl-C."""
    kept = time.monotonic()
    try:
        for last in positions:
            shown.update(last.step - shown.n)
            if keep and time.monotonic() - kept >= CHECKPOINT_SECONDS:
                shown.set_postfix(keep(last).quality, refresh=False)
                kept = time.monotonic()
    except KeyboardInterrupt:
        if keep:
            keep(last)
        raise
    return last


def _coder(posed: problem.Data, method: Method, state: Any) -> Coder:
    params = _params(method, state)
    if isinstance(params, Params):
        params = from_tied(merging.merge(params, posed.x))
    if not isinstance(params, Coder):
        raise TypeError(f"fit needs {type(method).__name__}.params to return a Coder or Params")
    return _in_units(params, posed.centre, posed.scale)


_params = jax.jit(lambda method, state: method.params(state))
_in_units = jax.jit(Coder.in_units)


@jax.jit
def _start(posed: problem.Data, method: Method, seed: jax.Array) -> Any:
    key = jax.random.key(seed, impl="philox4x32")
    return method.init(key, posed, posed.init(key))


def _advancer() -> Callable:
    return compiled(_advance, jax.default_backend(), one_core=False)


def _advance(
    method: Method, state: Any, blocks: jax.Array, first: jax.Array, steps: jax.Array
) -> tuple[Any, jax.Array]:
    def take_block(number: jax.Array, state: Any) -> Any:
        begins = first + jnp.int32(number) * method.block_steps
        stop = jnp.clip(steps - begins, 0, method.block_steps)
        span = Span(begins, jnp.zeros_like(stop), stop, steps)
        return method.advance(state, blocks[number].astype(float), span)

    state = jax.lax.fori_loop(0, len(blocks), take_block, state)
    return state, trees.is_finite(state)
