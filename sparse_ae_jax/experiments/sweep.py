"""A grid of settings × seeds, from one call to one labelled result."""

import contextlib
import json
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
import xarray as xr

from sparse_ae_jax.experiments import agreement, grid, hosts, plan, programs, records, run
from sparse_ae_jax.experiments.execution import Execution
from sparse_ae_jax.experiments.journal import VERSION, Journal
from sparse_ae_jax.experiments.table import Table
from sparse_ae_jax.problem import Problem
from sparse_ae_jax.runtime import checks, devices, storage
from sparse_ae_jax.runtime.progress import bar


def sweep(
    problem: Problem | np.ndarray,
    method: grid.Methods,
    steps: int = 10_000,
    *,
    runs: int = 64,
    seed: int = 0,
    directory: storage.PathLike | None = None,
    record: Iterable[str] = (),
    record_at: Iterable[int] | None = None,
    progress: bool | None = None,
) -> xr.Dataset:
    """Train `runs` times at every point of a grid, on all cores, devices and hosts.

    A sequence given for a scalar field of the problem or the method is an axis of the grid. Run i
    uses the key `fold_in(key(seed), i)` at every point, and agrees with `train` on that key.

    Args:
        problem: A problem, or a (samples, dim) array of your own.
        method: A method; or a list or a dict of them, which form the axis `algorithm`.
        steps: The steps of each run.
        runs: The independent runs at each point.
        seed: From 0 to 2³² − 1.
        directory: Where to save as the work goes on. The same call then carries on after any
            interruption, and a call for more runs reuses those that are done.
        record: Measurements to keep besides each method's usual ones. `"-mcc"` leaves one out.
        record_at: The steps at which to measure. By default five per decade.
        progress: Whether to show a progress bar. By default, on a terminal.

    Returns:
        Each measurement over the grid's axes, `run` and `step`; `diverged` for each run; the
        `form`, `chunk_size`, `rate` and `offset` used at each point; and the settings and
        versions in `attrs`.

    >>> from sparse_ae_jax import NormSGD, planted
    >>> result = sweep(planted.Mixture(), NormSGD(width=8, norm=[1.5, 2.0]), steps=100, runs=4)
    >>> dict(result["recovery_error"].sizes)
    {'norm': 2, 'run': 4, 'step': 9}
    """
    runs, seed, extra = checks.integer("runs", runs), checks.seed(seed), run.as_names(record)
    marks, methods = records.marks(steps, record_at), grid.named(method)
    posed = grid.posed(problem)
    points = grid.build(posed, methods, steps, extra)
    agreement.check(extra, points.groups[0].problem, runs)
    shapes = [programs.shapes(group, len(programs.padded(marks))) for group in points.groups]
    footprints = [plan.footprint(g, s[0]) for g, s in zip(points.groups, shapes, strict=True)]
    workers, dtype = plan.workers(footprints), jax.numpy.result_type(float)
    table = Table(points, runs, _measured_shapes(shapes, len(marks)), dtype)
    settings = {
        **grid.describe(posed, methods),
        "seed": seed,
        "steps": int(marks[-1]),
        "record": sorted(set(extra)),
        "record_at": marks.tolist(),
        "dtype": dtype.name,
    }

    journal = None if directory is None else Journal(Path(directory), settings)
    with storage.exclusive(journal.own) if journal else contextlib.nullcontext():
        stages = journal.stages() if journal else []
        saved = journal.restore(table) if journal else None
        hosts.agree([settings, runs, stages, int(table.done.sum())])
        if saved is not None:
            return _with_warning(agreement.added(saved, extra))
        if runs > (planned := stages[-1].stop if stages else 0):
            sizes = [
                plan.chunk_size(
                    need, (runs - planned) * len(g.cells), workers * jax.process_count()
                )
                for g, need in zip(points.groups, footprints, strict=True)
            ]
            stages.append(plan.Stage(planned, runs, hosts.from_first(sizes)))
            if journal and jax.process_index() == 0:
                journal.save_stages(stages)
            hosts.agree(stages)

        execution = Execution(table, journal, marks, programs.streams(seed, stages[-1].stop))
        _execute(execution, stages, workers, progress)
        attrs = {"format_version": VERSION, "seed": seed, "settings": json.dumps(settings)}
        result = table.dataset(marks, attrs | devices.environment())
        result = agreement.added(result.assign(_choices(points, stages)), extra)
        if journal and jax.process_index() == 0:
            journal.save_result(result, is_all=runs == stages[-1].stop)
        hosts.agree("saved")
    return _with_warning(result)


def _execute(
    execution: Execution, stages: Sequence[plan.Stage], workers: int, progress: bool | None
) -> None:
    table, groups = execution.table, execution.groups
    remaining = [
        chunk
        for chunk in plan.chunks(stages, groups, table.runs)
        if not table.holds(groups[chunk.group].cells[chunk.points], chunk.runs)
    ]
    own = hosts.share(remaining, jax.process_index())
    total = sum(len(chunk.runs) for chunk in own) * int(execution.marks[-1])
    with bar("sweep", total=total, unit="steps", show=progress) as shown:
        execution.run(own, workers, shown.update)
    hosts.exchange(table, remaining)


def _measured_shapes(shapes: Sequence[Any], marks: int) -> dict[str, tuple[int, ...]]:
    """The shape of each measurement of one run, with room for the widest network's neurons."""
    found: dict[str, tuple[int, ...]] = {}
    for progress, facts in shapes:
        for name, like in progress.history.items():
            found[name] = max(found.get(name, ()), (marks, *like.shape[1:]))
        found |= dict.fromkeys(facts, ())
    return found


def _choices(points: grid.Grid, stages: Sequence[plan.Stage]) -> dict[str, Any]:
    """What was chosen for each point, where the user did not make it an axis."""
    chosen: dict[int, dict[str, Any]] = {}
    for group, size in zip(points.groups, stages[-1].sizes, strict=True):
        shared = {"form": getattr(group.method, "form", "general"), "chunk_size": size}
        chosen |= {
            cell: shared | own for cell, own in zip(group.cells, group.resolved, strict=True)
        }
    names = dict.fromkeys(
        name for each in chosen.values() for name in each if name not in points.axes
    )
    columns = {name: [chosen[cell].get(name, np.nan) for cell in points.sources] for name in names}
    return {
        name: (tuple(points.axes), np.reshape(each, points.shape)) for name, each in columns.items()
    }


def _with_warning(result: xr.Dataset) -> xr.Dataset:
    if diverged := int(result["diverged"].sum()):
        message = f"{diverged} of {result['diverged'].size} runs diverged, and count as failures"
        warnings.warn(message, RuntimeWarning, stacklevel=3)
    return result
