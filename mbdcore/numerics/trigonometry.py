"""A sine and cosine without a call into the C library, for loops over many angles."""

import math
from typing import TypeAlias

import numpy as np

from mbdcore.kernel.hints import inline
from mbdcore.kernel.jit import kernel

_QUARTER, _QUARTER_REST = 1.5707963267341256, 6.077100506506192e-11
"""π / 2 in two parts. The first has 33 bits, so its multiples are exact (Cody and Waite, 1980)."""
_LARGEST = 1e6
_SERIES = tuple(
    ((-1) ** n / math.factorial(2 * n + 1), (-1) ** n / math.factorial(2 * n)) for n in range(9)
)
"""Taylor's coefficients of sin x / x and cos x. Up to π / 4, the rest is below rounding."""

Pair: TypeAlias = tuple[float, float]


@kernel
def _nest(a: Pair, x: float, b: Pair) -> Pair:
    return a[0] + x * b[0], a[1] + x * b[1]


@kernel
def _near_zero(angle: float) -> Pair:
    """Both series go side by side, so that they can share vector instructions."""
    inline()
    c, x = _SERIES, angle * angle
    square = x * x  # Estrin's scheme, whose terms do not wait for each other
    low = _nest(_nest(c[1], x, c[2]), square, _nest(c[3], x, c[4]))
    high = _nest(_nest(c[5], x, c[6]), square, _nest(c[7], x, c[8]))
    sine, cosine = _nest(low, square * square, high)
    return angle + angle * x * sine, 1.0 + x * cosine


@kernel
def sine_and_cosine(angle: float) -> Pair:
    """Each within 3e-16."""
    inline()
    if abs(angle) <= 0.25 * math.pi:
        return _near_zero(angle)
    if not abs(angle) < _LARGEST:
        return np.sin(angle), np.cos(angle)
    quarters = int(angle * (2.0 / math.pi) + math.copysign(0.5, angle))
    sine, cosine = _near_zero(angle - quarters * _QUARTER - quarters * _QUARTER_REST)
    if quarters & 1:
        sine, cosine = cosine, -sine
    return (-sine, -cosine) if quarters & 2 else (sine, cosine)
