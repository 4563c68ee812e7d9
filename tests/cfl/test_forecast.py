"""The default solver's guess of the gap, and what it does when that is wrong."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.cfl import corpora
from sparse_ae_jax import cfl
from sparse_ae_jax.cfl.forecast import Forecast

forecasts = st.builds(
    Forecast, st.floats(0, 0.2), st.floats(0, 1), st.floats(0.5, 10), st.booleans()
)


@given(forecasts, st.floats(0, 0.05))
def test_rounding_takes_the_fewest_steps_that_are_expected_to_do(forecast, target):
    steps = forecast.sweeps(target, 32)
    assert steps == 32 or forecast.gap(steps) <= target
    assert steps == 0 or forecast.gap(steps - 1) > target


@given(forecasts, st.integers(0, 32), st.floats(0, 1))
def test_a_forecast_that_has_seen_a_gap_expects_no_less(forecast, steps, found):
    wiser = forecast._replace(caution=forecast.caution_after(steps, found))
    assert wiser.gap(steps) >= found
    assert wiser.caution == pytest.approx(0.5) or wiser.gap(steps) < 1.2 * found


def test_checks_that_come_too_soon_cost_few_steps(monkeypatch):
    corpus = corpora.zipf_corpus(20_000, length=100)
    usual = cfl.compress(corpus, pointer_cost=2, gap=0.002)
    monkeypatch.setattr(Forecast, "is_relaxed", lambda self, target: self.gap(1) <= 8 * target)
    monkeypatch.setattr(Forecast, "caution_after", lambda self, sweeps, found: self.caution)
    hasty = cfl.compress(corpus, pointer_cost=2, gap=0.002)
    assert hasty.status == "converged"
    assert len(set(hasty.history.lower_bound)) >= 3
    assert hasty.steps < usual.steps + 40
