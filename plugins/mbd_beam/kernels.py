"""The beam's kernels: from FMI variables to either solver and back, and the control of the step."""

import math
from functools import cache
from types import ModuleType
from typing import NamedTuple

from mbd_beam.variables import BeamVariables
from mbdcore.kernel.hints import inline, out_of_line
from mbdcore.kernel.jit import vector_kernel
from mbdcore.mechanics.beam.limits import allowed_slope, buckling_load
from mbdcore.mechanics.beam.loads import (
    Stage,
    find_moments,
    largest_crest,
    longest_convergent_step,
    root_force,
    root_moment,
)
from mbdcore.model import OK, kernel
from mbdcore.model.exchange import Kernel
from mbdcore.numerics import radau
from mbdcore.numerics.signals import Ramp, path_cubic, plan_path, start_path
from mbdcore.numerics.step_budget import MOST_DEBT, repaid
from mbdcore.numerics.step_control import next_step

# The second frequency of a beam on a slider never exceeds 61.7 √(EI / ρAL⁴). A step turns it by
# 0.2 rad, where the integrator's error is of order 1e-8 per step.
_BENDING_STEP = 0.2 / 61.7
_AXIAL_STEP = 0.3 / (math.pi / 2)
_SLIDER_TRAVEL = 0.005
SETTLING_STEPS = 5.0
"""A jump of the slider is spread over at least so many bending steps."""
# A step may damp away this share of the largest energy so far. A mode that matters to the peaks is
# then sampled finely enough to catch them within 0.5%.
_ENERGY_TOLERANCE = 1e-7
# A jump in a load excites every mode, so the refinement stops where it resolves about twenty.
_MOST_REFINEMENT = 32.0
_ROUNDING = 1e-8
"""A relative change of the step that is only rounding in the importer's times."""


class Failures(NamedTuple):
    slider_outside: int
    too_many_steps: int
    buckled: int
    too_taut: int
    too_steep: int


@cache
def limit_checks(solver: ModuleType, failures: Failures) -> tuple[Kernel, Kernel]:
    """Kernels that check the last stage's axial force, and then the slope."""
    steepest_slope = solver.steepest_slope
    _, _, buckled, too_taut, too_steep = failures

    @kernel
    def check_axial_force(m: BeamVariables) -> int:
        m.tension, share = m.beam.stages[2].axial_force * m.mass, _buckling_share(m)
        if share >= 1.0:
            return buckled
        m.slope_limit = allowed_slope(share)
        return too_taut if m.tension > m.tension_limit else OK

    @kernel
    def check_slope(m: BeamVariables) -> int:
        # The slope is zero somewhere, so its square is at most the integral of the curvature's.
        if 2.0 * m.beam.strain_energy <= m.beam.bending_scale * (m.slope_limit * m.length) ** 2:
            return OK
        m.slope = steepest_slope(m.beam, m.tables, m.state, m.scratch) / m.length
        return OK if m.slope <= m.slope_limit and math.isfinite(m.beam.reaction) else too_steep

    return check_axial_force, check_slope


def kernels_for(solver: ModuleType, failures: Failures) -> dict[str, Kernel]:
    """The model's kernels around the solver `reduced` or `full`."""
    settle, prepare_step, measure = solver.settle, solver.prepare_step, solver.measure
    try_step, accept_step = solver.try_step, solver.accept_step
    check_axial_force, check_slope = limit_checks(solver, failures)
    slider_outside, too_many_steps, buckled, _, _ = failures

    @kernel
    def initialize(m: BeamVariables) -> int:
        _set_scales(m)
        if not slider_in_range(m, m.slider_position, 1e-7):
            return slider_outside
        start_path(m.path, m.slider_position)
        m.beam.stages[2].slider = m.slider_position / m.length
        m.first_axial_force = m.tip_axial_force
        set_loads(m, m.beam.stages[2], 0.0)
        status = check_axial_force(m)
        if status != OK:
            return status
        if not settle(m.beam, m.tables, m.state, m.scratch):
            return buckled
        hold_peaks(m)
        _publish_ports(m)  # a coupled start goes on from these, even if they are too large
        return check_slope(m)

    @kernel
    def step(m: BeamVariables, duration: float) -> int:
        # A tangent slope may overshoot the range a little where the slider turns round.
        end = m.slider_position + m.slider_position_slope * duration
        if not (slider_in_range(m, m.slider_position, 1e-7) and slider_in_range(m, end, 5e-3)):
            return slider_outside
        beam, (longest, convergent) = m.beam, _plan_steps(m, duration)
        if beam.axial_moves:  # the force may have jumped
            _set_stages(m, 0.0, 0.0)
            status = check_axial_force(m)
            if status != OK:
                return status
        shortest = m.bending_step * (1.0 / _MOST_REFINEMENT)
        m.step_debt = repaid(m.step_debt, duration)
        t, tries_left, capped = 0.0, m.step_cap or math.inf, False
        while True:
            span, wanted = duration - t, min(m.wanted_step, longest)
            count, h = 1.0, span
            if span * (1.0 - _ROUNDING) > wanted or tries_left < 1.0:
                count = _step_count(span, wanted)
                if count > tries_left:  # the method is L-stable, so longer steps only cost accuracy
                    count, capped = max(tries_left, _step_count(span, convergent)), True
                h = span / count
            if not m.step_debt + count < MOST_DEBT:
                m.needed_step = h
                return too_many_steps
            if abs(h - beam.step) > _ROUNDING * h:
                beam.step = h
                prepare_step(beam, m.tables, m.state, m.scratch)
            _set_stages(m, t, beam.step)
            damped = try_step(beam, m.tables, m.state, m.scratch)
            tries_left, m.step_debt = tries_left - 1.0, m.step_debt + 1.0
            allowed = _ENERGY_TOLERANCE * m.top_energy
            if damped > allowed or (m.wanted_step < longest and damped <= 0.1 * allowed):
                error = damped / allowed if damped > 0.0 else 0.0
                m.wanted_step = max(next_step(h, wanted, error, radau.JUMP_ORDER), shortest)
            if damped > allowed and h > 1.01 * shortest:
                if tries_left >= 2.0 and not capped:
                    continue
                capped = True
            beam.moment_limit = m.peak_bending_moment * m.per_mass * m.per_length
            accept_step(beam, m.tables, m.state, m.scratch)
            hold_peaks(m)
            has_axial_force = beam.axial_moves or m.first_axial_force != 0.0
            status = (check_axial_force(m) if has_axial_force else OK) or check_slope(m)
            if status != OK or count == 1.0:
                m.capped_steps += capped
                return status
            t += h

    @kernel
    def outputs(m: BeamVariables) -> int:
        measure(m.beam, m.tables, m.state, m.scratch)
        publish(m)
        return OK

    return {"initialize": initialize, "step": step, "outputs": outputs}


@kernel
def _set_scales(m: BeamVariables) -> None:
    beam = m.beam
    m.mass = m.density * m.area * m.length
    m.per_mass, m.per_length = 1.0 / m.mass, 1.0 / m.length
    for point in range(len(beam.arms)):
        beam.arms[point] = 1.0 - point / (len(beam.arms) - 1)
    beam.bending_scale = m.youngs_modulus * m.second_moment / (m.mass * m.length**3)
    beam.axial_scale = m.youngs_modulus * m.area / (m.mass * m.length)
    beam.tip_mass = m.tip_mass / m.mass
    beam.mass_damping, beam.stiffness_damping = m.rayleigh_mass, m.rayleigh_stiffness
    m.nearest, m.farthest = m.slider_range[0] * m.length, m.slider_range[1] * m.length
    m.tension_limit = m.most_tension * m.youngs_modulus * m.second_moment / m.length**2
    m.bending_step, m.wanted_step = _BENDING_STEP / math.sqrt(beam.bending_scale), math.inf


@kernel
def slider_in_range(m: BeamVariables, position: float, slack: float) -> bool:
    m.asked_position = position
    return m.nearest - slack * m.length <= position <= m.farthest + slack * m.length


@kernel
def _buckling_share(m: BeamVariables) -> float:
    """The last stage's compression over its buckling load, or 0 in tension."""
    now = m.beam.stages[2]
    if now.axial_force >= 0.0:
        return 0.0
    euler = m.youngs_modulus * m.second_moment / m.length**2
    m.compression, m.slider_location = -now.axial_force * m.mass, now.slider * m.length
    m.buckling_load = euler * buckling_load(m.buckling_table, now.slider)
    return m.compression / m.buckling_load


@kernel
def _plan_steps(m: BeamVariables, duration: float) -> tuple[float, float]:
    """Plan the slider's path. Gives the longest step that is accurate, and that is stable."""
    beam, start, longest, convergent = m.beam, m.path.position, m.bending_step, math.inf
    given = Ramp(m.slider_position, m.slider_position_slope)
    plan_path(m.path, given, m.slider_position_has_slope != 0, duration, SETTLING_STEPS * longest)
    travel = abs(m.path.position - start)
    if travel * longest > _SLIDER_TRAVEL * m.length * duration:
        longest = _travel_time(m, travel, duration)
    if m.tip_axial_force != m.first_axial_force or m.tip_axial_force_slope != 0.0:
        beam.axial_moves = True
    # Axial waves are far faster, so they set the step only once something has excited them.
    if beam.axial_moves:
        longest = min(longest, _AXIAL_STEP * math.sqrt((1.0 + beam.tip_mass) / beam.axial_scale))
    force = max(abs(m.tip_axial_force), abs(m.tip_axial_force + m.tip_axial_force_slope * duration))
    if force > 0.0:
        convergent = longest_convergent_step(beam, force / (m.mass * m.length))
    return min(longest, convergent, m.max_step or math.inf), convergent


@kernel
def _travel_time(m: BeamVariables, travel: float, duration: float) -> float:
    out_of_line()
    return _SLIDER_TRAVEL * m.length * duration / travel


@kernel
def _step_count(span: float, longest: float) -> float:
    out_of_line()  # or its division would be made ahead of the need
    count = span / longest * (1.0 - _ROUNDING)
    return float(max(math.ceil(count), 1)) if count < MOST_DEBT else count


@vector_kernel
def _set_stages(m: BeamVariables, t: float, h: float) -> None:
    inline()
    c0, c1, c2, c3 = path_cubic(m.path)
    c0, c1, c2, c3 = c0 * m.per_length, c1 * m.per_length, c2 * m.per_length, c3 * m.per_length
    for k in range(3):
        stage, time = m.beam.stages[k], t + radau.NODES[k] * h
        stage.slider = on_beam(m, c0 + time * c1 + (time * time) * (c2 + time * c3))
        stage.slider_speed = c1 + time * (2.0 * c2 + time * (3.0 * c3))
        set_loads(m, stage, time)


@kernel
def on_beam(m: BeamVariables, slider: float) -> float:
    """Keep a slider, per length, where the equations are regular."""
    return float(min(max(slider, 0.5 * m.slider_range[0]), 1.0))


@vector_kernel
def set_loads(m: BeamVariables, stage: Stage, t: float) -> None:
    per_mass, per_length = m.per_mass, m.per_length
    stage.tip_force = (m.tip_force + m.tip_force_slope * t) * per_mass
    stage.tip_moment = (m.tip_moment + m.tip_moment_slope * t) * (per_mass * per_length)
    stage.body_load = -(m.gravity + m.base_acceleration) - m.base_acceleration_slope * t
    stage.axial_force = (m.tip_axial_force + m.tip_axial_force_slope * t) * per_mass
    stage.tension = stage.axial_force * per_length


@kernel
def hold_peaks(m: BeamVariables) -> None:
    """Runs after each internal step."""
    inline()
    beam = m.beam
    energy, tip = beam.strain_energy + beam.kinetic_energy, abs(beam.tip_deflection)
    slider, root = abs(beam.reaction * m.mass), abs(root_force(beam) * m.mass)
    moment = abs(_root_moment(m))
    # Most steps raise no peak, and a test costs less than a choice and a store.
    if energy > m.top_energy:
        m.top_energy = energy
    if tip > m.peak_tip_deflection:
        m.peak_tip_deflection = tip
    if slider > m.peak_slider_force:
        m.peak_slider_force = slider
    if root > m.peak_root_force:
        m.peak_root_force = root
    if moment > m.peak_root_moment:
        m.peak_root_moment = moment
    if not beam.has_low_moments:
        _hold_peak_moment(m)


@kernel
def _root_moment(m: BeamVariables) -> float:
    return 0.0 if m.pinned else -root_moment(m.beam) * (m.mass * m.length)


@kernel
def _hold_peak_moment(m: BeamVariables) -> None:
    out_of_line()
    moment_unit = m.mass * m.length
    m.bending_moment = find_moments(m.beam) * moment_unit
    if m.bending_moment > 0.9 * m.peak_bending_moment:
        largest = max(m.bending_moment, largest_crest(m.beam) * moment_unit)
        m.peak_bending_moment = max(m.peak_bending_moment, largest)


@kernel
def _publish_ports(m: BeamVariables) -> None:
    m.tip_deflection, m.root_moment = m.beam.tip_deflection, _root_moment(m)
    m.slider_force, m.root_force = m.beam.reaction * m.mass, root_force(m.beam) * m.mass


@kernel
def publish(m: BeamVariables) -> None:
    beam = m.beam
    _publish_ports(m)
    m.tip_velocity, m.tip_extension = beam.tip_velocity, beam.tip_extension
    m.energy, m.work = beam.energy * m.mass, beam.work * m.mass
    if beam.has_low_moments:
        m.bending_moment = find_moments(beam) * (m.mass * m.length)
    m.dissipated_energy = beam.loss * m.mass
    m.slider_location = beam.stages[2].slider * m.length
    stride = (len(beam.deflections) - 1) // (len(m.shape) - 1)
    for station in range(len(m.shape)):
        m.shape[station] = beam.deflections[station * stride]
