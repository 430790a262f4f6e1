"""Coefficients of the three-stage Radau IIA method, for linear second-order systems.

The method has order 5, is L-stable, and ends on a stage, so a constraint holds at every step's
end. With Z the stage displacements beyond coasting (q + c h v), M q'' + C q' + K q = f gives

    Z = Σₑ Pₑ (h μₑ)² (M + h μₑ C + (h μₑ)² K)⁻¹ (f - C v - K (q + c h v)),

where μₑ and Pₑ are the eigenvalues and projectors of the method's matrix: one real, and a complex
pair. See Hairer and Wanner, Solving Ordinary Differential Equations II.
"""

import numpy as np

NODES = np.array([(4 - np.sqrt(6)) / 10, (4 + np.sqrt(6)) / 10, 1.0])
_POWERS = np.arange(3)
_MATRIX = (NODES[:, None] ** (_POWERS + 1) / (_POWERS + 1)) @ np.linalg.inv(
    NODES[:, None] ** _POWERS
)
_eigenvalues, _right = np.linalg.eig(_MATRIX)
_left = np.linalg.inv(_right)
_real, _complex = np.argmin(np.abs(_eigenvalues.imag)), np.argmax(_eigenvalues.imag)

WEIGHTS = _MATRIX[2].copy()
SPEED_FROM_DISPLACEMENT = np.linalg.inv(_MATRIX)
"""Stage speeds are v + SPEED_FROM_DISPLACEMENT Z / h."""
ACCELERATION_FROM_DISPLACEMENT = (SPEED_FROM_DISPLACEMENT @ SPEED_FROM_DISPLACEMENT)[2].copy()
"""The final acceleration is ACCELERATION_FROM_DISPLACEMENT Z / h²."""

POSITION_JUMP = np.linalg.inv(NODES[:, None] ** _POWERS)[0]
SPEED_JUMP = POSITION_JUMP @ SPEED_FROM_DISPLACEMENT
"""The parabola through the stages misses the step's start by POSITION_JUMP Z in position, and by
SPEED_JUMP Z / h in speed. The energy of that miss is exactly what the step damps away."""
JUMP_ORDER = 6
"""The power of h in that energy."""

_LEGENDRE = np.polynomial.legendre.legvander(2 * NODES - 1, 2) * np.sqrt(2 * _POWERS + 1)
SPEED_SERIES = (_LEGENDRE.T * WEIGHTS) @ SPEED_FROM_DISPLACEMENT
"""With D the stage displacements from the step's start, the parabola through the stage speeds has
the coefficients SPEED_SERIES D / h in the orthonormal Legendre polynomials. The first is D₃ / h."""

# Pₑ = outer(RIGHT, LEFT). The complex one is doubled, since its conjugate adds the same real part.
REAL_ROOT = float(_eigenvalues[_real].real)
REAL_LEFT, REAL_RIGHT = _left[_real].real.copy(), _right[:, _real].real.copy()
COMPLEX_ROOT = complex(_eigenvalues[_complex])
COMPLEX_LEFT, COMPLEX_RIGHT = _left[_complex].copy(), 2 * _right[:, _complex]
