"""Structural steps: for beams, tyres, and any stiffness that would make explicit steps tiny.

The rates are split as y' = W y + N, with `tangent`'s W. The linear part is integrated almost
exactly, and N as a parabola through its last values: an exponential Adams predictor and corrector
(compare Cox and Matthews, 2002). A step evaluates the dynamics twice, both times at its end, where
stiff forces therefore come out right without a time derivative. W may be stale or incomplete, at no
loss of order; if the forces then miss, the corrector is repeated.

The exponential is a sum over three backward Euler steps of γ h. That is L-stable from γ = 0.1804
on, and there takes only 3.5e-5 (ω h)⁶ of a vibration's energy in a step.
"""

import math

from mbdcore.kernel.jit import Floats, kernel
from mbdcore.mechanics.multibody import tangent
from mbdcore.mechanics.multibody.collision_geometry import measure_contacts
from mbdcore.mechanics.multibody.data import Data
from mbdcore.mechanics.multibody.dynamics import (
    forward_dynamics,
    sample_inputs,
    update_configuration,
)
from mbdcore.mechanics.multibody.kinematics import forward_kinematics, speed_part
from mbdcore.mechanics.multibody.model import CARRIER, FIRST_COORDINATE, LOSS, OK, WORK, Model
from mbdcore.mechanics.multibody.ripple import note_kick
from mbdcore.mechanics.multibody.runge_kutta import begin_step
from mbdcore.mechanics.multibody.structural_losses import correct_losses
from mbdcore.numerics.linear import add_multiple, copy, fill
from mbdcore.numerics.rotations import load_symmetric, times
from mbdcore.numerics.step_control import next_step
from mbdcore.numerics.vectors import cross, dot, load, sub

ERROR_ORDER = 3
_GAMMA, _MOST_GAMMA = 0.1805, 0.3
"""Factors for one step size also serve shorter steps, at a higher γ."""
_PER_SIZE, _PER_EXCURSION, _PER_SPEED, _PER_FORCE, _LEAST = 0.03, 0.3, 10.0, 3.0, 1e-3
"""At the default tolerance, a step may be wrong by 1e-6 of the size, 1e-5 of the largest excursion,
3e-4 of the fastest motion and 1e-4 of the forces. Speeds count by their energy, so that faint modes
need no short steps. Less than 3e-8 sizes a second does not count."""
_PER_DEFLECTION = 0.1
"""And by 3e-6 of the beams' deflection, which may ring for long and be small beside the motion."""
_MOST_CORRECTIONS, _AGE_PER_CORRECTION = 4, 50
_LOOSEST_CORRECTOR = 1e-9
"""The corrector converges as for this tolerance at least. What it leaves of a stale W adds up over
the steps and escapes their error estimate, and repeating it costs less than shorter steps do."""
_STIFF_RATE = 3000.0
"""In 1/s. Slower springs are left to explicit steps, which are more accurate."""
_STEPS_BETWEEN_CHOICES, _STEPS_BETWEEN_SAMPLES = 64, 4


@kernel
def prepare_structural(m: Model, d: Data, h: float) -> bool:
    """Whether a step of h is a structural one. If so, `tangent` is ready for it."""
    structure = d.structure
    structure.countdown -= 1
    if not structure.is_chosen and not m.vibrates:
        is_easy = d.next_step > min(d.duration, 4.0 / _STIFF_RATE) and not m.settings.equilibrium
        if structure.countdown > 0 or is_easy:
            return False
    elif structure.reach > 0.0 and tangent.rows_have_changed(m, d):
        structure.countdown = 0
    elif structure.countdown > 0 and structure.countdown % _STEPS_BETWEEN_SAMPLES == 0:
        turn = structure.countdown // _STEPS_BETWEEN_SAMPLES
        structure.countdown = 0 if tangent.response_is_stale(m, d, turn) else structure.countdown
    if structure.countdown <= 0 or structure.reach == 0.0:
        tangent.write_rows(m, d, True)
        structure.countdown = _STEPS_BETWEEN_CHOICES
        if not _choose(m, d):
            return False
        # The rows cost a solve each. Repeated corrections bring their renewal forward.
        structure.countdown = 10 * d.dampers.count
        tangent.weigh_freedoms(m, d)
    if not 0.9999 * _GAMMA * h < structure.reach < _MOST_GAMMA * h:
        tangent.factor_tangent(m, d, _GAMMA * h)
    return True


@kernel
def _choose(m: Model, d: Data) -> bool:
    """Set `is_chosen`. Explicit steps go on while they resolve the fastest spring finely."""
    # Between kicks, `rosenbrock` cannot take the stiff dampers.
    structure, fastest = d.structure, tangent.stiffest_row(d, d.kicking)[0]
    # Explicit steps at their limit of stability would shake a mechanism out of its balance.
    stiff = min(_STIFF_RATE, 1.0 / d.duration) if m.settings.equilibrium else _STIFF_RATE
    # Each kick starts a damper's decay anew, so explicit steps would resolve it for good.
    finest = 0.002 if fastest > tangent.stiffest_row(d, False)[0] else 0.05
    if structure.is_chosen:
        structure.is_chosen = m.vibrates or fastest > 0.5 * stiff
    elif m.vibrates or (fastest > stiff and fastest * d.next_step > finest):
        structure.is_chosen = True
        copy(d.state, structure.first_state)
        _forget_trend(d)
    return bool(structure.is_chosen)


@kernel
def _forget_trend(d: Data) -> None:
    d.structure.last_step = 0.0
    fill(d.structure.state_trend, 0.0)
    fill(d.structure.rate_trend, 0.0)


@kernel
def structural_step(m: Model, d: Data, t: float, h: float) -> int:
    """Advance `d.state` and `d.rates` by h from the time t, and write `d.error`.

    An opening kick, from `d.kept_state`, is spread over the step as the steady force that it stands
    for. A blow would set the fast modes ringing.
    """
    structure, kick = d.structure, d.speed_jump
    rates, drift, change, defect = d.stages[0], d.stages[1], d.stages[2], d.stages[3]
    note_kick(d)
    work = d.state[WORK]  # with what the drives and the carrier have put into the kick
    copy(d.kept_state, d.state)
    d.state[WORK] = work
    begin_step(d)
    fill(drift, 0.0)  # how N will change over the step
    add_multiple(drift, h, structure.rate_trend)
    tangent.add_tangent(m, d, drift, -h, structure.state_trend)
    copy(d.rates, rates)
    copy(d.rates, defect)
    add_multiple(speed_part(d, defect), 2.0 / h, kick)
    _propagate(m, d, h, defect, drift, 0.0, change)
    for i in range(len(defect)):
        defect[i] = -rates[i] - drift[i]
    sample_inputs(d, t + h)
    bend = h / (h + structure.last_step) if structure.last_step > 0.0 else 0.0
    enough = math.sqrt(min(_LOOSEST_CORRECTOR / m.settings.tolerance, 1.0))
    for corrections in range(_MOST_CORRECTIONS + 1):
        add_multiple(d.state, 1.0, change)
        copy(d.state, drift)
        if corrections > 0 and not len(m.constraints):  # too small a move to change the inertia
            forward_kinematics(m, d)
        else:
            status = update_configuration(m, d, corrections > 0)
            if status != OK:
                return status
        forward_dynamics(m, d)
        for i in range(len(defect)):  # the change in N that the step has not yet allowed for
            defect[i] += d.rates[i]
            change[i] += d.state[i] - drift[i]  # closing the loops moves the state
        tangent.add_tangent(m, d, defect, -1.0, change)
        if corrections:
            structure.defect = _force_error(m, d, defect)
            if structure.defect <= enough or corrections == _MOST_CORRECTIONS:
                break
            structure.countdown -= _AGE_PER_CORRECTION
        fill(drift, 0.0)
        _propagate(m, d, h, drift, defect, bend, change)
        add_multiple(d.error, 1.0 / 6.0, change)  # Milne's estimate
        for i in range(len(defect)):
            defect[i] = -d.rates[i]
    for i in range(len(defect)):
        if m.states[i].scale == math.inf:  # no force depends on an energy, so this comes free
            d.state[i] += (0.5 - bend / 6.0) * h * defect[i]
    return OK


@kernel
def _force_error(m: Model, d: Data, defect: Floats) -> float:
    """By how much the forces differ from those that the corrector assumed: 1 at the tolerance.

    This grows where W is stale or the forces are far from linear. A stiff force that is wrong and
    turns within the step would push the soft freedoms off their course.
    """
    least = dot(load(m.settings.gravity), load(m.settings.gravity)) + (1e-5 * m.length) ** 2
    forces = _weighted_square(d, d.rates) + d.total_mass * least
    return math.sqrt(_weighted_square(d, defect) / forces / m.settings.tolerance) / _PER_FORCE


@kernel
def _weighted_square(d: Data, vector: Floats) -> float:
    """About uᵀ A u, for the speeds' part u of a vector."""
    total, speeds = 0.0, speed_part(d, vector)
    for j in range(len(speeds)):
        total += d.structure.inertias[j] * speeds[j] * speeds[j]
    return total


@kernel
def _propagate(
    m: Model, d: Data, h: float, rates: Floats, drift: Floats, bend: float, change: Floats
) -> None:
    """Write the `change` over h of y' = W (y - y₀) + rates + drift p(t / h); add to `d.error`.

    p(s) = (1 - bend) s + bend s².
    """
    motions, gamma = d.structure.motions, d.structure.reach / h
    slope, push, total, error = motions[0], motions[1], motions[2], motions[3]
    tangent.gather(m, d, rates, slope)
    tangent.gather(m, d, drift, push)
    mean = 0.5 - bend / 6.0
    for i in range(len(change)):
        change[i] = h * (rates[i] + mean * drift[i])
    for j in range(len(total)):
        total[j], error[j] = -h * (slope[j] + mean * push[j]), 0.0
    last = 0.5 / gamma + gamma - 2.0
    weights, second_difference = (gamma, 1.0 - gamma - last, last), (1.0, -2.0, 1.0)
    constant = 1.0 / 6.0 - gamma * (1.5 - gamma * (3.0 - gamma))
    for stage in range(3):
        add_multiple(slope, gamma * (1.0 - bend + 2.0 * bend * gamma * (stage + 1)), push)
        tangent.resolve(m, d, slope)
        add_multiple(total, h * weights[stage], slope)
        add_multiple(error, -h * constant / gamma**2 * second_difference[stage], slope)
    tangent.scatter(m, d, total, change)
    tangent.scatter(m, d, error, d.error)


@kernel
def structural_error(m: Model, d: Data, h: float) -> tuple[float, int]:
    """The size of `d.error`, which is 1 at the tolerance, and the failure that names its source.

    The bounds go with the root of `tolerance`, since the method has half the explicit one's order.
    """
    structure, root = d.structure, math.sqrt(m.settings.tolerance)
    offset, failure, excursion = _position_error(m, d, h)
    offset /= root * min(_PER_EXCURSION * excursion + 0.01 * _LEAST, _PER_SIZE)
    bent, culprit, deflection = _deflection_error(m, d)
    bent /= root * (_PER_DEFLECTION * deflection + 0.01 * _LEAST)
    if bent > offset:
        offset, failure = bent, culprit
    energy = max(_weighted_square(d, d.state), _links_energy(d), structure.peak_energy)
    floor = d.total_mass * (_LEAST * m.length) ** 2
    missed = math.sqrt(_weighted_square(d, d.error) / (_PER_SPEED**2 * energy + floor)) / root
    # What dampers take from fast modes, as after an impact, must also add up.
    missed = max(missed, abs(d.error[LOSS]) / (root * (0.3 * energy + abs(d.state[LOSS]) + floor)))
    for loss in structure.losses[: d.dampers.count]:
        if loss != LOSS:  # a stiff rope or spring holds very little energy
            booked = 0.3 * energy + abs(d.state[loss]) + _LEAST * floor
            missed = max(missed, abs(d.error[loss]) / (root * booked))
    missed = max(missed, structure.defect if structure.defect > 1.0 else 0.0)
    if max(offset, missed) <= 1.0:
        structure.excursion, structure.deflection = excursion, deflection
        structure.peak_energy = energy
    elif missed > offset:
        failure = _fastest_speed(m, d)
    return max(offset, missed), failure


@kernel
def _position_error(m: Model, d: Data, h: float) -> tuple[float, int, float]:
    """The largest one per its scale, its failure, and the largest excursion so far."""
    first_speed, excursion = len(d.state) - len(m.freedoms), d.structure.excursion
    worst, failure = 0.0, m.states[0].too_fast
    for i in range(len(d.state)):
        weight = 1.0 / m.states[i].scale
        size = abs(d.error[i]) * weight * (h if i >= first_speed else 1.0)
        if not size <= worst:
            worst, failure = size if size < math.inf else math.inf, m.states[i].too_fast
        if FIRST_COORDINATE <= i < first_speed:
            excursion = max(excursion, abs(d.state[i] - d.structure.first_state[i]) * weight)
    return worst, failure, excursion


@kernel
def _deflection_error(m: Model, d: Data) -> tuple[float, int, float]:
    """The beams' largest one per length, its failure, and their largest deflection so far."""
    worst, failure, deflection = 0.0, OK, d.structure.deflection
    for j in range(len(m.freedoms) - len(m.modes), len(m.freedoms)):
        i, weight = m.freedoms[j].coordinate, 1.0 / m.freedoms[j].scale
        deflection = max(deflection, abs(d.state[i]) * weight)
        if abs(d.error[i]) * weight > worst:
            worst, failure = abs(d.error[i]) * weight, m.states[i].too_fast
    return worst, failure, deflection


@kernel
def _links_energy(d: Data) -> float:
    """Twice the links' kinetic energy, without the carrier's speed."""
    energy, carried = 0.0, load(d.frames[CARRIER].velocity)
    for frame in d.frames:
        velocity, spin = sub(load(frame.velocity), carried), load(frame.spin)
        energy += frame.mass * dot(velocity, velocity)
        energy += 2.0 * dot(velocity, cross(spin, load(frame.moment)))
        energy += dot(spin, times(load_symmetric(frame.inertia), spin))
    return energy


@kernel
def _fastest_speed(m: Model, d: Data) -> int:
    """The failure of the freedom whose speed's error holds the most energy."""
    errors, largest, failure = speed_part(d, d.error), -1.0, OK
    for j in range(len(errors)):
        if d.structure.inertias[j] * errors[j] ** 2 > largest:
            largest = d.structure.inertias[j] * errors[j] ** 2
            failure = m.states[m.freedoms[j].coordinate].too_fast
    return failure


@kernel
def reject_structural(d: Data, error: float) -> None:
    """After a step that is too long. Stale rows or a misleading trend may be the cause."""
    d.structure.countdown //= 2
    if not error < 30.0:
        _forget_trend(d)


@kernel
def keep_structural(m: Model, d: Data, h: float, error: float) -> None:
    """After a step that is kept: note its trends, choose `d.next_step`, and undo half of a kick."""
    correct_losses(m, d, h)
    structure, rate, d.structure.last_step = d.structure, 1.0 / h, h
    for i in range(len(d.state)):
        structure.state_trend[i] = rate * (d.state[i] - d.kept_state[i])
        structure.rate_trend[i] = rate * (d.rates[i] - d.stages[0, i])
    if d.kicking:  # the driver takes it as an opening kick, and adds the closing one
        add_multiple(speed_part(d, d.start_state), 1.0, d.speed_jump)
        add_multiple(speed_part(d, d.state), -1.0, d.speed_jump)
        update_configuration(m, d, True)
        measure_contacts(m, d)
    # A new size costs new factors, so it is taken only for a clear gain.
    proposed = next_step(h, d.next_step, max(error, 0.5 * structure.defect), ERROR_ORDER)
    if proposed > 1.3 * min(d.next_step, 0.8 * d.duration):
        d.next_step = proposed
