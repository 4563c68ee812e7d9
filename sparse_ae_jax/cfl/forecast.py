"""The gap that a check would find, guessed from sums that a step has at hand.

A check costs about five steps, so the default solver makes one only when it should pass. The
constants are fitted to words. A wrong guess costs time, but the gap reported is the checked one.
"""

from typing import NamedTuple

_DEFICIT, _DEFICIT_POWER = 1.57, 0.85
_LASTING_LOSS, _PASSING_LOSS, _HALVING_SWEEPS = 0.015, 0.116, 0.6
_BOUNDS_SHARE = 0.55  # Of the target, where several sweeps are needed anyway.
_HOPEFUL_LOSS, _MOST_UNSWEPT_SHARE = 0.09, 0.7
_LEAST_UNDECIDED = 0.005
_MARGIN, _LEAST_CAUTION = 1.03, 0.5


class Forecast(NamedTuple):
    """What a relaxation in progress promises. Gaps are shares of the cost.

    Attributes:
        undecided: `pdhg.undecided`, as a share of the cost.
        imbalance: That of `pdhg.Iterate`, as a ratio.
        caution: A factor on every gap, learnt from the checks so far.
        shuns_sweeps: Whether to take some steps more, and some risk, to need no sweep at all.
    """

    undecided: float
    imbalance: float
    caution: float
    shuns_sweeps: bool

    def gap(self, sweeps: int) -> float:
        """The bound's distance below the relaxation's optimum, plus the cover's above it."""
        return self._deficit + self._loss(sweeps)

    def is_relaxed(self, target: float) -> bool:
        """Whether sweeping would now reach `target` sooner than more relaxing."""
        if self.shuns_sweeps and self._loss(0) <= _MOST_UNSWEPT_SHARE * target:
            return self.gap(0) <= target
        return self.gap(1) <= target or self._deficit <= _BOUNDS_SHARE * target

    def sweeps(self, target: float, most: int) -> int:
        """The fewest that reach `target`."""
        return next((sweeps for sweeps in range(most) if self.gap(sweeps) <= target), most)

    def caution_after(self, sweeps: int, found: float) -> float:
        """The caution that would have foreseen the gap `found`, with a margin."""
        return max(_MARGIN * self.caution * found / self.gap(sweeps), _LEAST_CAUTION)

    def _loss(self, sweeps: int) -> float:
        if self.shuns_sweeps and sweeps == 0:
            return self._difficulty * _HOPEFUL_LOSS
        return self._difficulty * (_LASTING_LOSS + _PASSING_LOSS / (1 + sweeps / _HALVING_SWEEPS))

    @property
    def _difficulty(self) -> float:
        return self.caution * (self.undecided + _LEAST_UNDECIDED)

    @property
    def _deficit(self) -> float:
        return self._difficulty * _DEFICIT * self.imbalance**_DEFICIT_POWER
