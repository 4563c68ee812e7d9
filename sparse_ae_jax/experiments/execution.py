"""Running chunks on every core and device of this host.

One compiled loop uses CPU cores badly, and runs never exchange anything. So a host thread for
each core, or for each accelerator, takes whole chunks from a queue.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from typing import Any

import jax
import numpy as np

from sparse_ae_jax.experiments import programs, run
from sparse_ae_jax.experiments.grid import Group
from sparse_ae_jax.experiments.journal import Journal
from sparse_ae_jax.experiments.plan import Chunk
from sparse_ae_jax.experiments.table import Table
from sparse_ae_jax.runtime.devices import cores

CALL_SECONDS = 0.3  # The delay in showing progress, and in answering Ctrl-C.
FLUSH_SECONDS = 2.0  # The finished work that a kill can lose.
CHECKPOINT_SECONDS = 30.0  # The work on a long run that a kill can lose.


class Execution:
    """Fills `table`, keeping `journal` up to date if there is one."""

    def __init__(
        self, table: Table, journal: Journal | None, marks: np.ndarray, streams: np.ndarray
    ) -> None:
        self.table, self.journal, self.marks, self.streams = table, journal, marks, streams
        self.groups = table.grid.groups
        self._stop = threading.Event()
        self._steps_taken: deque[int] = deque()
        self._blocks_per_call = [1] * len(self.groups)
        self._x64 = jax.numpy.result_type(float) == np.float64
        self._compiling: dict[Any, Future[None]] = {}
        self._lock = threading.Lock()

    def run(self, chunks: Sequence[Chunk], workers: int, report: Callable[[int], Any]) -> None:
        """Run `chunks`, telling `report` of each new number of run-steps taken."""
        queue, devices = deque(chunks), jax.local_devices()
        self._workers = workers
        with ThreadPoolExecutor(workers) as pool, ThreadPoolExecutor(workers) as self._compilers:
            shared = [jax.device_put([g.arrays for g in self.groups], d) for d in devices[:workers]]
            running = [
                pool.submit(self._work, queue, devices[i % len(devices)], shared[i % len(devices)])
                for i in range(workers)
            ]
            try:
                self._supervise(running, report)
            finally:
                self._stop.set()
                wait(running)
                if self.journal:
                    self.journal.flush()

    def _supervise(self, running: Any, report: Callable[[int], Any]) -> None:
        flushed = time.monotonic()
        while running:
            finished, running = wait(running, CALL_SECONDS, FIRST_EXCEPTION)
            for worker in finished:
                worker.result()
            report(sum(self._steps_taken.popleft() for _ in range(len(self._steps_taken))))
            if self.journal and time.monotonic() - flushed >= FLUSH_SECONDS:
                self.journal.flush()
                flushed = time.monotonic()

    def _work(self, queue: deque[Chunk], device: Any, arrays: list[Any]) -> None:
        # A `with` block in the caller's thread does not reach this one.
        with jax.enable_x64(self._x64):
            while not self._stop.is_set():
                try:
                    chunk = queue.popleft()
                except IndexError:
                    return
                self._run_chunk(chunk, self.groups[chunk.group], device, arrays[chunk.group])

    def _run_chunk(self, chunk: Chunk, group: Group, device: Any, arrays: list[Any]) -> None:
        count, steps = len(chunk.runs), int(self.marks[-1])
        lanes = np.minimum(np.arange(chunk.size), count - 1)
        numbers = [
            None if column is None else column[chunk.points[lanes]] for column in group.numbers
        ]
        streams = jax.device_put(self.streams[chunk.runs[lanes]], device)
        structure, marks = programs.structure(group), programs.padded(self.marks)
        starting = structure, group.names, len(marks), numbers, arrays, streams
        loop = programs.loop_structure(group)
        # This choice can change the rounding, so it must not depend on what a resumed sweep lacks.
        advance = programs.advancer(one_core=2 * min(self._workers, chunk.in_stage) > cores())
        kind = advance, loop, chunk.size, device
        compiled = self._compile_ahead(kind, advance, loop, starting, marks)
        progress, facts = programs.start(*starting)
        compiled.result()
        block, blocks = 0, run.block_count(group.method, steps)
        if self.journal:
            progress, block = self.journal.saved_progress(chunk, progress)

        saved, reported = time.monotonic(), 0
        while block < blocks:
            began, until = time.monotonic(), min(block + self._blocks_per_call[chunk.group], blocks)
            bounds = np.array([steps, block, until], np.int32)
            progress = advance(loop, numbers, arrays, progress, marks, bounds)
            progress.diverged.block_until_ready()
            now, taken, block = time.monotonic(), until - block, until
            self._blocks_per_call[chunk.group] = (
                int(CALL_SECONDS * taken / (now - began + 1e-4)) + 1
            )
            reached = count * min(block * group.method.block_steps, steps)
            self._steps_taken.append(reached - reported)
            reported, stopping = reached, block < blocks and self._stop.is_set()
            if self.journal and (
                stopping or (block < blocks and now - saved >= CHECKPOINT_SECONDS)
            ):
                self.journal.save_progress(chunk, progress, block)
                saved = time.monotonic()
            if stopping:
                return

        history = {n: np.asarray(v)[:, : len(self.marks)] for n, v in progress.history.items()}
        measured = history | facts | {"diverged": progress.diverged}
        values = {name: np.array(np.asarray(value)[:count]) for name, value in measured.items()}
        self.table.fill(group.cells[chunk.points], chunk.runs, values)
        if self.journal:
            self.journal.add(chunk, group.cells[chunk.points], values)

    def _compile_ahead(self, kind: Any, *arguments: Any) -> Future[None]:
        """Compile the loop of each `kind` of chunk in another thread, while this one starts it."""
        with self._lock:
            if kind not in self._compiling:
                task = jax.enable_x64(self._x64)(programs.compile_ahead)
                self._compiling[kind] = self._compilers.submit(task, *arguments)
            return self._compiling[kind]
