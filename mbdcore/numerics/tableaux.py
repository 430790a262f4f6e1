"""Butcher tableaux of the embedded one-step methods.

Every method here ends on its last stage: the last row of `matrix` holds its weights. An explicit
method's last rates are therefore the next step's first. Stage i is evaluated at `t + nodes[i] h`
and `x + h Σ matrix[i, j] k[j]`, and the local error is `h Σ error_weights[j] k[j]`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mbdcore.kernel.jit import Floats


class Tableau(NamedTuple):
    nodes: Floats
    """(stages,)"""
    matrix: Floats
    """(stages, stages), lower triangular."""
    error_weights: Floats
    """(stages,): the weights less those of the embedded method."""
    error_order: int
    """The power of h in the error estimate."""


class Additive(NamedTuple):
    """An explicit `Tableau`, and an L-stable method with the same nodes and weights."""

    nodes: Floats
    matrix: Floats
    error_weights: Floats
    error_order: int
    implicit: Floats
    """(stages - 1, stages - 1), without the diagonal."""
    gamma: float
    """That diagonal, from the second stage on."""
    dense: Floats
    """(3, stages - 1): row p weighs the stages in the dense output's term of θ^(p + 1)."""


def _lower_triangle(rows: Sequence[Sequence[float]]) -> Floats:
    return np.array([[*row, *[0.0] * (len(rows) - len(row))] for row in rows], np.float64)


def _tableau(rows: Sequence[Sequence[float]], embedded: Sequence[float], order: int) -> Tableau:
    matrix = _lower_triangle(rows)
    nodes = matrix.sum(axis=1)
    nodes[np.isclose(nodes, 1.0)] = 1.0
    return Tableau(nodes, matrix, matrix[-1] - embedded, order)


def _additive(
    explicit: Tableau, implicit: Sequence[Sequence[float]], dense: Sequence[Sequence[float]]
) -> Additive:
    gamma = float(explicit.matrix[-1, -2])
    return Additive(*explicit, _lower_triangle(implicit), gamma, np.transpose(dense).copy())


KUTTA_38 = _tableau(
    [[], [1 / 3], [-1 / 3, 1], [1, -1, 1], [1 / 8, 3 / 8, 3 / 8, 1 / 8]],
    [1 / 12, 1 / 2, 1 / 4, 0, 1 / 6],
    4,
)
"""Kutta's explicit 3/8 rule of order 4, with the estimate of Hairer, Nørsett and Wanner. Unlike
the classical rule's estimate, it also sees a kink in the middle of a step."""
KUTTA_38_DENSE = np.array([[8, 0, 0, 0, 0], [-13, 9, 9, 3, -8], [6, -6, -6, -2, 8]]) / 8
"""Its dense output, Hermite's cubic: row p weighs the stages in the term of θ^(p + 1)."""

DORMAND_PRINCE = _tableau(
    [
        [],
        [1 / 5],
        [3 / 40, 9 / 40],
        [44 / 45, -56 / 15, 32 / 9],
        [19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729],
        [9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656],
        [35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84],
    ],
    [5179 / 57600, 0, 7571 / 16695, 393 / 640, -92097 / 339200, 187 / 2100, 1 / 40],
    5,
)
"""Dormand and Prince's explicit pair of orders 5 and 4 (1980)."""

SDIRK4 = _tableau(
    [
        [1 / 4],
        [1 / 2, 1 / 4],
        [17 / 50, -1 / 25, 1 / 4],
        [371 / 1360, -137 / 2720, 15 / 544, 1 / 4],
        [25 / 24, -49 / 48, 125 / 16, -85 / 12, 1 / 4],
    ],
    [59 / 48, -17 / 96, 225 / 32, -85 / 12, 0],
    4,
)
"""Hairer and Wanner's L-stable, singly diagonally implicit method of order 4."""

ROS34PW2_GAMMA = 0.435866521508459
ROS34PW2 = _tableau(
    [
        [],
        [0.871733043016918],
        [0.8445706001536942, -0.11299064236484185],
        [0, 0, 1],
        [0.24212380706095346, -1.2232505839045147, 1.545260255335102, ROS34PW2_GAMMA],
    ],
    [0.3781090314536937, -0.09604229221242318, 0.5, 0.2179332607542295, 0],
    3,
)
"""Rang and Angermann's L-stable W-method (2005): it has order 3 with any matrix W in place of the
Jacobian. Four stages solve `(I - γ h W) k[i] = f(stage i) + h W Σ ROS34PW2_COUPLINGS[i, j] k[j]`,
and the fifth row gives the step's end."""
ROS34PW2_COUPLINGS = _lower_triangle(
    [
        [],
        [-0.871733043016918],
        [-0.9033805701304408, 0.054180672388095326],
        [0.24212380706095346, -1.2232505839045147, 0.5452602553351021],
    ]
)

_ARK3_GAMMA = 1767732205903 / 4055673282236
_ARK3_WEIGHTS = (
    1471266399579 / 7840856788654,
    -4482444167858 / 7529755066697,
    11266239266428 / 11593286722821,
    _ARK3_GAMMA,
)
ARK3 = _additive(
    _tableau(
        [
            [],
            [2 * _ARK3_GAMMA],
            [5535828885825 / 10492691773637, 788022342437 / 10882634858940],
            [
                6485989280629 / 16251701735622,
                -4246266847089 / 9704473918619,
                10755448449292 / 10357097424841,
            ],
            _ARK3_WEIGHTS,
        ],
        [
            2756255671327 / 12835298489170,
            -10771552573575 / 22201958757719,
            9247589265047 / 10645013368117,
            2193209047091 / 5459859503100,
            0,
        ],
        3,
    ),
    [
        [],
        [_ARK3_GAMMA],
        [2746238789719 / 10658868560708, -640167445237 / 6845629431997],
        _ARK3_WEIGHTS[:-1],
    ],
    [
        [4655552711362 / 22874653954995, -215264564351 / 13552729205753, 0],
        [-18682724506714 / 9892148508045, 17870216137069 / 13817060693119, 0],
        [34259539580243 / 13192909600954, -28141676662227 / 17317692491321, 0],
        [584795268549 / 6622622206610, 2508943948391 / 7218656332882, 0],
    ],
)
"""Kennedy and Carpenter's ARK3(2)4L[2]SA (2003). Its dense output has order 2."""

_ARK4_WEIGHTS = 82889 / 524892, 0, 15625 / 83664, 69875 / 102672, -2260 / 8211, 1 / 4
ARK4 = _additive(
    _tableau(
        [
            [],
            [1 / 2],
            [13861 / 62500, 6889 / 62500],
            [-0.04884659515311858, -0.177720652326401, 0.8465672474795196],
            [-0.15541685842491548, -0.3567050098221991, 1.0587258798684427, 0.30339598837867193],
            [
                0.20142435067267633,
                0.008742057842904185,
                0.15993995707168115,
                0.4038290605220775,
                4040 / 17871,
            ],
            _ARK4_WEIGHTS,
        ],
        [
            4586570599 / 29645900160,
            0,
            178811875 / 945068544,
            814220225 / 1159782912,
            -3700637 / 11593932,
            61727 / 225920,
            0,
        ],
        4,
    ),
    [
        [],
        [1 / 4],
        [8611 / 62500, -1743 / 31250],
        [5012029 / 34652500, -654441 / 2922500, 174375 / 388108],
        [
            15267082809 / 155376265600,
            -71443401 / 120774400,
            730878875 / 902184768,
            2285395 / 8070912,
        ],
        _ARK4_WEIGHTS[:-1],
    ],
    [
        [0.961753400252887, -1.7641875401903802, 0.9603504350991645],
        [0.0, 0.0, 0.0],
        [0.787405595186356, -0.7745046691555105, 0.17385801449315527],
        [-2.7454419208663343, 9.640235844412924, -6.214228628237255],
        [3.7035172806122283, -12.544886411271, 8.566128599663765],
        [-1.707234355185137, 5.443342776203966, -3.486108421018829],
    ],
)
"""Their ARK4(3)6L[2]SA. Its dense output has order 3."""
