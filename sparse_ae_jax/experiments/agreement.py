"""How alike the dictionaries are that different seeds learn."""

import numpy as np
import xarray as xr

from sparse_ae_jax import metrics
from sparse_ae_jax.experiments import run
from sparse_ae_jax.problem import Problem


def check(record: tuple[str, ...], problem: Problem, runs: int) -> None:
    """Refuse to record agreement where the runs have nothing to agree on."""
    if "agreement" not in record:
        return
    if runs < 2:
        raise ValueError("agreement needs at least 2 runs")
    is_given = getattr(problem, "dictionary", None) is not None
    if not is_given and run.shapes(problem)[0].dictionary is not None:
        raise ValueError(
            "agreement needs the same atoms in every run: give Superposition a dictionary, "
            "or sweep your own data"
        )


def added(result: xr.Dataset, record: tuple[str, ...]) -> xr.Dataset:
    """`result`, with the MCC between each run and the next if `record` asks for it.

    The first run follows the last.
    """
    if "agreement" not in record:
        return result
    pairs, matrices = (result["dictionary"], result["dictionary"].roll(run=-1)), ["neuron", "entry"]
    found = xr.apply_ufunc(_mcc, *pairs, input_core_dims=[matrices] * 2, vectorize=True)
    return result.assign(agreement=found)


def _mcc(one: np.ndarray, other: np.ndarray) -> float:
    # NaN pads the smaller dictionaries of a grid, and fills those of runs that diverged.
    is_used = np.isfinite(one)
    used = np.ix_(is_used.any(axis=1), is_used.any(axis=0))
    return float(metrics.mcc(one[used], other[used])) if is_used.any() else np.nan
