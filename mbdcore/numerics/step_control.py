"""The choice of internal step sizes, for every method with an error estimate."""

import math

from mbdcore.kernel.jit import kernel
from mbdcore.kernel.records import Struct

MOST_GROWTH = 5.0
_MOST_SHRINKING = 0.1
_SAFETY = 0.9
_EASY, _EASY_STEPS, _PATIENCE = 2.5, 10, 256


class SteadySteps(Struct):
    """What `steady_step` remembers. It starts as zeros."""

    easy: int  # how many steps in a row could have been far longer
    waited: int  # the steps since the size last changed
    least: float  # of the sizes proposed meanwhile


@kernel
def step_factor(error: float, order: int) -> float:
    """The next step over this one, from an error that is 1 at the tolerance and grows as h^order.

    This is the elementary controller. A NaN counts as a large error.
    """
    if error < 1e-9:
        return MOST_GROWTH
    root = math.sqrt(math.sqrt(error)) if order == 4 else math.pow(error, 1.0 / order)
    factor = _SAFETY / root
    return min(factor, MOST_GROWTH) if factor > _MOST_SHRINKING else _MOST_SHRINKING


@kernel
def next_step(h: float, wanted: float, error: float, order: int) -> float:
    """The size to try after a step of h, which may have been cut short of the size `wanted`.

    A step that was cut short and was easy says nothing against the longer one.
    """
    factor = step_factor(error, order)
    return max(h * factor, wanted) if factor >= MOST_GROWTH else h * factor


@kernel
def steady_step(steady: SteadySteps, h: float, wanted: float, proposed: float) -> float:
    """Temper the size that `next_step` has `proposed`, so that it does not follow a vibration.

    It shrinks at once, but grows only if steps are very easy, or have been easy for long.
    """
    steady.easy = steady.easy + 1 if proposed > _EASY * h else 0
    steady.least = min(steady.least, proposed) if steady.waited else proposed
    steady.waited += 1
    if proposed <= wanted or steady.easy >= _EASY_STEPS:
        steady.waited = 0
        return proposed
    if steady.waited < _PATIENCE:
        return wanted
    steady.waited = 0
    return steady.least


@kernel
def even_step(span: float, longest: float) -> float:
    """The longest step, up to `longest`, that divides `span` evenly and so leaves no sliver."""
    return span / max(math.ceil(min(span / longest, 1e15) * (1.0 - 1e-12)), 1)
