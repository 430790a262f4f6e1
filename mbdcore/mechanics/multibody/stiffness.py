"""The choice of an integrator, by how fast the dampers make the speeds decay."""

from mbdcore.kernel.jit import kernel
from mbdcore.mechanics.multibody.data import Data
from mbdcore.mechanics.multibody.delassus import factor_delassus
from mbdcore.mechanics.multibody.model import WORLD, Model
from mbdcore.mechanics.multibody.rosenbrock import linearize
from mbdcore.mechanics.multibody.structural import prepare_structural
from mbdcore.numerics.linear import fill

EXPLICIT, IMEX, ROSENBROCK, STRUCTURAL = range(4)
_STIFF = 1.5
"""The step times the fastest decay rate, from which on implicit steps pay."""
_USUAL_STEP = 1e-3
"""Explicit steps stay short while they resolve a decay, so joints are judged by this step too."""
_STEPS_BETWEEN_TESTS, _STEPS_WHILE_LINEAR = 16, 256


@kernel
def choose_method(m: Model, d: Data, h: float, wanted: float) -> int:
    """The integrator for a step of h, cut from `wanted`. What it needs is then factored."""
    if prepare_structural(m, d, h):
        return STRUCTURAL
    d.switch_countdown -= 1
    if d.switch_countdown <= 0 and _test_stiffness(m, d, h, wanted):
        return ROSENBROCK
    return IMEX if d.joints_are_stiff and not d.kicking else EXPLICIT


@kernel
def _test_stiffness(m: Model, d: Data, h: float, wanted: float) -> bool:
    """Whether the step is Rosenbrock's. If not, set `d.joints_are_stiff` for the next steps."""
    steps = _STEPS_BETWEEN_TESTS
    # A kick assumes that the drift keeps its change in speed, which a stiff damper would undo.
    if not d.kicking:
        linearize(m, d, h)
        in_joints, elsewhere = _decay_rates(m, d)
        # Do not switch back at once: steps stay short until the explicit ones' error has decayed.
        is_new = elsewhere > 0.0 and 0 < -d.switch_countdown < _STEPS_BETWEEN_TESTS
        if (is_new or wanted * elsewhere > _STIFF) and factor_delassus(d.dampers):
            return True
        d.joints_are_stiff = max(wanted, min(d.duration, _USUAL_STEP)) * in_joints > _STIFF
        if d.joints_are_stiff and elsewhere == 0.0:
            steps = _STEPS_WHILE_LINEAR
    d.switch_countdown = steps
    fill(d.trend, 0.0)
    return False


@kernel
def _decay_rates(m: Model, d: Data) -> tuple[float, float]:
    """Bounds on those of `d.dampers`: for the damping that `imex` can take, and for the rest."""
    # A gear's friction and a moving carrier's work come from reactions, which an armature changes.
    takes_armature = not d.has_lossy_gears
    for constraint in m.constraints:
        takes_armature &= constraint.other != WORLD
    for j in range(len(m.damping)):  # a law with a falling part may undo the joint's own damping
        takes_armature &= d.joint_damping[j] == m.damping[j]
    in_joints = elsewhere = 0.0
    for i in range(d.dampers.count):
        law, j = d.damper_laws[i], d.dampers.freedoms[i]
        if takes_armature and j >= 0 and law.damping == m.damping[j]:
            in_joints += law.damping * law.mobility
        else:
            elsewhere += law.damping * law.mobility
    return in_joints, elsewhere
