"""The first root of a cubic, as the dense output of a step gives one."""

import math

from mbdcore.kernel.jit import kernel


@kernel
def first_root(c0: float, c1: float, c2: float, c3: float, end: float) -> float:
    """Where c0 + c1 x + c2 x² + c3 x³ first falls below zero, for c0 > 0; at most `end` ≤ 1."""
    if c0 + min(c1, 0.0) + min(c2, 0.0) + min(c3, 0.0) >= 0.0:
        return end
    low, high = 0.0, end
    discriminant = c2 * c2 - 3.0 * c1 * c3
    if discriminant > 0.0:  # it may dip and come back
        root = math.sqrt(discriminant)
        lowest = -c1 / (c2 + root) if c2 > 0.0 else (root - c2) / (3.0 * c3)
        if 0.0 < lowest < end and c0 + lowest * (c1 + lowest * (c2 + lowest * c3)) < 0.0:
            high = lowest
    if not c0 + high * (c1 + high * (c2 + high * c3)) < 0.0:
        return end
    for _ in range(52):
        x = 0.5 * (low + high)
        low, high = (low, x) if c0 + x * (c1 + x * (c2 + x * c3)) < 0.0 else (x, high)
    return high
