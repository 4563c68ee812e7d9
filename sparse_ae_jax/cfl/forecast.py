"""The gap that a check would find, guessed from sums that a step has at hand.

A check costs about six steps, so the default solver makes one only when it should pass. The
constants are fitted to words. A wrong guess costs time, but the gap reported is the checked one.
"""

from typing import NamedTuple

_DEFICIT, _DEFICIT_POWER = 1.57, 0.85
_ROUNDING_LOSS, _HALVING_STEPS = 0.09, 9
_BOUNDS_SHARE = 0.38  # Of the target, where rounding steps are needed anyway.
_LEAST_UNDECIDED = 0.005
_MARGIN, _LEAST_CAUTION = 1.15, 0.5


class Forecast(NamedTuple):
    """What a relaxation in progress promises. Gaps are shares of the cost.

    Attributes:
        undecided: `pdhg.undecided`, as a share of the cost.
        imbalance: That of `pdhg.Iterate`, as a ratio.
        caution: A factor on every gap, learnt from the checks so far.
    """

    undecided: float
    imbalance: float
    caution: float

    def gap(self, rounding_steps: int) -> float:
        """The bound's distance below the relaxation's optimum, plus the cover's above it."""
        loss = _ROUNDING_LOSS / (1 + rounding_steps / _HALVING_STEPS)
        return self._deficit + self._difficulty * loss

    def is_relaxed(self, target: float) -> bool:
        """Whether rounding would now reach `target` sooner than more relaxing."""
        return self.gap(0) <= target or self._deficit <= _BOUNDS_SHARE * target

    def rounding_steps(self, target: float, most: int) -> int:
        """The fewest that reach `target`."""
        return next((steps for steps in range(most) if self.gap(steps) <= target), most)

    def caution_after(self, rounding_steps: int, found: float) -> float:
        """The caution that would have foreseen the gap `found`, with a margin."""
        return max(_MARGIN * self.caution * found / self.gap(rounding_steps), _LEAST_CAUTION)

    @property
    def _difficulty(self) -> float:
        return self.caution * (self.undecided + _LEAST_UNDECIDED)

    @property
    def _deficit(self) -> float:
        return self._difficulty * _DEFICIT * self.imbalance**_DEFICIT_POWER
