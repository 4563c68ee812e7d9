"""What can be recorded during a run, and when."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array, PRNGKeyArray

from sparse_ae_jax import analysis, metrics
from sparse_ae_jax.autoencoder import Params
from sparse_ae_jax.coder import Coder, Largest, from_tied
from sparse_ae_jax.methods.method import Method
from sparse_ae_jax.methods.norm_sgd import NormSGD
from sparse_ae_jax.problem import HELD_OUT_SAMPLES, Batch, Problem
from sparse_ae_jax.runtime import checks

_MARKS_PER_DECADE = 5
_WITHOUT_TRUTH = ("l0", "dead", "explained_variance")


@dataclass
class Snapshot:
    """A run at one step. `key` is the run's own, the same at every step, for held-out samples."""

    problem: Problem
    method: Method
    world: Any
    state: Any
    key: PRNGKeyArray

    @property
    def rows_and_atoms(self) -> tuple[Array, Array]:
        return self.method.directions(self.state), self.world.dictionary

    @cached_property
    def held_out(self) -> Batch:
        if (rows := getattr(self.problem, "held_out", None)) is not None:
            return Batch(rows, None)
        return self.problem.sample(self.key, self.world, HELD_OUT_SAMPLES)

    @cached_property
    def coder(self) -> Coder:
        params = self.method.params(self.state)
        if not isinstance(params, Params | Coder):
            name = type(self.method).__name__
            raise ValueError(f"codes cannot be measured for {name}: its params are not a Coder")
        return from_tied(params) if isinstance(params, Params) else params

    @cached_property
    def codes(self) -> Array:
        return self.coder.encode(self.held_out.x)


class Record(NamedTuple):
    """A measurement: a number, or a number or a row for each neuron."""

    measure: Callable[[Snapshot], Array]
    needs_truth: bool = True
    needs_method: type[Method] = Method


def _recovered(run: Snapshot) -> Array:
    return metrics.recovered(*run.rows_and_atoms, signed=getattr(run.problem, "signed", False))


def _f1(run: Snapshot) -> Array:
    if run.held_out.codes is None:
        raise ValueError("f1 cannot be recorded: it needs a problem whose samples have codes")
    signed = getattr(run.problem, "signed", False)
    return metrics.f1(run.codes, run.held_out.codes, *run.rows_and_atoms, signed=signed)


def _explained_variance(run: Snapshot) -> Array:
    codes = run.codes
    if isinstance(run.method, NormSGD) and run.method.coupling == "independent":
        # Each such neuron reconstructs by itself, so those that share an atom must not add up.
        codes = Largest(active=1)(codes)
    return metrics.explained_variance(run.held_out.x, run.coder.decode(codes))


def _geometric(function: Callable[[Array, Array], Array]) -> Record:
    return Record(lambda run: function(*run.rows_and_atoms))


def _event(name: str) -> Record:
    return Record(lambda run: run.state.events.value(name), needs_method=NormSGD)


RECORDS: dict[str, Record] = {
    "recovery_error": _geometric(metrics.recovery_error),
    "recovered": Record(_recovered),
    "mcc": _geometric(metrics.mcc),
    "f1": Record(_f1),
    "l0": Record(lambda run: metrics.l0(run.codes), False),
    "dead": Record(lambda run: metrics.dead(run.codes), False),
    "explained_variance": Record(_explained_variance, False),
    "dictionary": Record(lambda run: metrics.normalise(run.method.directions(run.state)), False),
    "delta": _geometric(analysis.delta),
    "phi": _geometric(analysis.phi),
    "tau1": _geometric(analysis.tau1),
    "tau2": _geometric(analysis.tau2),
    "nearest_atom": _geometric(analysis.nearest_atom),
    "neuron_bias": Record(lambda run: run.state.neurons.bias, False, NormSGD),
    "firing_map": Record(lambda run: run.state.events.assigned, needs_method=NormSGD),
    **{name: _event(name) for name in ("successful_start", "firing_event", "local_event")},
}
# What a sweep works out at its end, and the record that it needs of each run.
ACROSS_RUNS = {"agreement": "dictionary"}


def names(method: Method, has_truth: bool, record: Collection[str]) -> tuple[str, ...]:
    """The method's usual measurements that the problem allows, as changed by `record`."""
    for name in record:
        checks.choice("record", str(name).removeprefix("-"), [*RECORDS, *ACROSS_RUNS])
    extra = [ACROSS_RUNS.get(name, name) for name in record if not name.startswith("-")]
    for name in extra:
        if RECORDS[name].needs_truth and not has_truth:
            raise ValueError(f"{name} cannot be recorded: it needs a problem with known atoms")
        if not isinstance(method, RECORDS[name].needs_method):
            raise ValueError(f"{name} cannot be recorded for {type(method).__name__}")
    usual = [name for name in method.records if has_truth or not RECORDS[name].needs_truth]
    if isinstance(method, NormSGD) and not has_truth:
        usual += _WITHOUT_TRUTH
    kept = [name for name in usual if f"-{name}" not in record]
    return tuple(dict.fromkeys([*kept, *extra]))


def marks(steps: int, record_at: Iterable[int] | None) -> np.ndarray:
    """The steps at which to record: 0, `steps`, and between them `record_at` or a log scale.

    >>> marks(30, None).tolist()
    [0, 1, 3, 10, 16, 25, 30]
    """
    steps = checks.integer("steps", steps, low=0, high=2 * 10**9)
    if record_at is None:
        ladder = np.rint(
            10 ** (np.arange(_MARKS_PER_DECADE, 10 * _MARKS_PER_DECADE) / _MARKS_PER_DECADE)
        )
        between = [step for step in (1, 3, *ladder) if step < steps]
    else:
        between = [checks.integer("record_at", step, low=0, high=steps) for step in record_at]
    return np.unique([0, *between, steps]).astype(np.int32)
