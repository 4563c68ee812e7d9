"""Timing one piece of work: compilation, run time and memory apart, and the answer checked.

A suite is a function `suite(options)` that yields `Measurement`s, most of them from `measure`.
"""

import importlib.util
import math
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import jax
import psutil

Answer = TypeVar("Answer")
Figures = dict[str, float]


@dataclass(frozen=True)
class Options:
    """What the user asked of the suites."""

    quick: bool
    corpora: tuple[Path, ...] = ()


@dataclass(frozen=True)
class Measurement:
    """One row of the report.

    Rows with the same `table` and `setting` are compared with the first of them, so yield the
    product before its peers. A table with an `axis`, one of the keys of `setting`, is a scaling
    study: it gets a log-log figure and a fitted exponent of `seconds / per` for each subject.
    """

    table: str
    subject: str
    setting: dict[str, Any]
    seconds: list[float]
    first_seconds: float
    compile_seconds: float
    peak_bytes: int
    figures: Figures
    work: float | None = None
    unit: str = ""
    axis: str | None = None
    per: float = 1

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)


def measure(
    table: str,
    subject: str,
    setting: Mapping[str, Any],
    run: Callable[[], Answer],
    check: Callable[[Answer], Figures],
    *,
    repeats: int = 3,
    **labels: Any,
) -> Measurement:
    """Time `run` once cold and `repeats` times warm; with `repeats=0` the cold time is the time.

    `check` raises if the answer is wrong (see `expect`), and returns figures of its quality.
    `labels` are `work` and `unit` for a rate, and `axis` and `per` for a scaling study.
    """
    times = []
    with _compile_clock() as compiling, _memory_watch() as peak:
        for _ in range(repeats + 1):
            start = time.perf_counter()
            answer = jax.block_until_ready(run())
            times.append(time.perf_counter() - start)
            if len(times) <= repeats:
                del answer
    figures = {name: float(value) for name, value in check(answer).items()}
    warm = times[1:] or times
    return Measurement(
        table, subject, dict(setting), warm, times[0], compiling(), peak(), figures, **labels
    )


def measure_process(
    table: str,
    subject: str,
    setting: Mapping[str, Any],
    arguments: Sequence[object],
    check: Callable[[str], Figures],
    *,
    repeats: int = 0,
    environment: Mapping[str, str] | None = None,
    **labels: Any,
) -> Measurement:
    """Time `python ARGUMENTS` from start to exit, and the peak memory of that whole process.

    It runs in an empty folder with an empty compilation cache, which the repeats then reuse.
    `check` gets its standard output.
    """
    times, peaks, output = [], [], ""
    with tempfile.TemporaryDirectory() as scratch:
        variables = os.environ | {
            "XDG_CACHE_HOME": str(Path(scratch, "cache")),
            "PYTHONPATH": str(Path(__file__).parents[1]),
            **(environment or {}),
        }
        for _ in range(repeats + 1):
            folder = tempfile.mkdtemp(dir=scratch)
            with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
                start = time.perf_counter()
                command = [sys.executable, *map(str, arguments)]
                child = subprocess.Popen(
                    command, cwd=folder, env=variables, stdout=out, stderr=errors
                )
                with _memory_watch(child.pid) as peak:
                    child.wait()
                    times.append(time.perf_counter() - start)
                peaks.append(peak())
                out.seek(0), errors.seek(0)
                expect(child.returncode == 0, f"{subject} failed: {errors.read()[-2000:]}")
                output = out.read()
    figures = {name: float(value) for name, value in check(output).items()}
    warm = times[1:] or times
    return Measurement(
        table, subject, dict(setting), warm, times[0], 0.0, max(peaks), figures, **labels
    )


def expect(condition: object, complaint: str) -> None:
    """Stop the benchmark if a timed answer is wrong."""
    if not condition:
        raise AssertionError(complaint)


def installed(module: str, package: str | None = None) -> bool:
    """Whether a peer is there; if not, say how to get it."""
    found = importlib.util.find_spec(module) is not None
    if not found:
        print(f"skipped {module}: pip install {package or module}", file=sys.stderr)
    return found


@contextmanager
def _compile_clock() -> Iterator[Callable[[], float]]:
    """Count the seconds in which JAX is lowering or compiling, on one thread or several."""
    spans: list[tuple[float, float]] = []

    def listen(event: str, duration: float, **_: object) -> None:
        if event.endswith(("jaxpr_to_mlir_module_duration", "backend_compile_duration")):
            now = time.perf_counter()
            spans.append((now - duration, now))

    def seconds() -> float:
        total, reached = 0.0, -math.inf
        for start, stop in sorted(spans):
            total += max(0, stop - max(start, reached))
            reached = max(reached, stop)
        return total

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield seconds
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)


@contextmanager
def _memory_watch(child: int | None = None) -> Iterator[Callable[[], int]]:
    """Sample resident memory: all of a child's, or this process's growth plus its device's."""
    process, done, device = psutil.Process(child), threading.Event(), jax.local_devices()[0]

    def used() -> int:
        on_device = 0 if child else (device.memory_stats() or {}).get("bytes_in_use", 0)
        return process.memory_info().rss + on_device

    before = highest = 0 if child else used()

    def watch() -> None:
        nonlocal highest
        while not done.wait(0.01):
            try:
                highest = max(highest, used())
            except psutil.NoSuchProcess:
                return

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield lambda: highest - before
    finally:
        done.set()
        thread.join()
