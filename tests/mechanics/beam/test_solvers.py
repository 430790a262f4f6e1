"""Each solver by itself, on a small mesh and without compiling."""

import numpy as np
import pytest
import scipy.linalg
from scipy.integrate import solve_ivp

from mbdcore.kernel.jit import interpreted
from mbdcore.mechanics.beam import full, reduced
from mbdcore.mechanics.beam.basis import BeamMesh
from mbdcore.mechanics.beam.elements import bending_matrices, deflection_row, geometric_matrix
from mbdcore.mechanics.beam.loads import beam_dtype
from mbdcore.mechanics.beam.projection import reduced_records
from mbdcore.numerics import radau

ELEMENTS, TIP_MASS = 4, 0.3
SOLVERS = pytest.mark.parametrize("solver", [reduced, full], ids=["reduced", "full"])


def simulate(solver, stop, steps, damping=(0, 0), **histories):
    """The beam's record at the end, and the energy that the steps damped away."""
    if solver is full:
        tables, *dtypes = full.full_records(ELEMENTS, False)
    else:
        tables, *dtypes = reduced_records(BeamMesh(ELEMENTS, False).full, 11)
    arrays = np.zeros(1, beam_dtype(11)), tables.reshape(1), *(np.zeros(1, d) for d in dtypes)
    records = beam, *_ = [array.view(np.recarray)[0] for array in arrays]
    beam.bending_scale = beam.axial_scale = 1
    beam.tip_mass, beam.step = TIP_MASS, stop / steps
    beam.mass_damping, beam.stiffness_damping = damping

    def set_stages(times):
        for name, history in histories.items():
            beam.stages[name] = history(times)

    set_stages(np.zeros(3))
    assert interpreted(solver.settle)(*records)
    interpreted(solver.prepare_step)(*records)
    try_step, accept_step = interpreted(solver.try_step), interpreted(solver.accept_step)
    damped = 0.0
    for index in range(steps):
        set_stages((index + radau.NODES) * beam.step)
        damped += try_step(*records)
        accept_step(*records)
    return beam, damped


@SOLVERS
def test_the_order_is_five_with_a_moving_slider(solver):
    case = {"slider": lambda t: 0.55 + 2 * t, "tip_force": lambda t: 60 * t}
    tips = [simulate(solver, 0.02, steps, **case)[0].tip_deflection for steps in (16, 32, 64)]
    assert np.log2((tips[0] - tips[1]) / (tips[1] - tips[2])) == pytest.approx(5, abs=0.5)


@SOLVERS
def test_the_error_estimate_is_the_energy_that_is_damped_away(solver):
    case = {"slider": lambda t: 0.6, "tip_moment": lambda t: t > 0}
    beam, damped = simulate(solver, 0.05, 5, **case)
    assert damped > 1e-3 * beam.work
    assert beam.work - beam.strain_energy - beam.kinetic_energy == pytest.approx(damped, rel=1e-6)


@SOLVERS
def test_a_varying_axial_force_matches_dense_matrices(solver):
    def tension(t):
        return -3 + 30 * np.sin(25 * t) ** 2

    free = scipy.linalg.null_space(np.vstack([np.eye(2, 10), deflection_row(0.6, ELEMENTS)]))
    matrices = *bending_matrices(ELEMENTS), geometric_matrix(ELEMENTS)
    mass, stiffness, geometric = (free.T @ matrix @ free for matrix in matrices)
    tip = free[-2]
    inverse = np.linalg.inv(mass + TIP_MASS * np.outer(tip, tip))

    def rates(t, y):
        return np.r_[y[7:], inverse @ (tip - (stiffness + tension(t) * geometric) @ y[:7])]

    start = np.r_[np.linalg.solve(stiffness + tension(0) * geometric, tip), np.zeros(7)]
    exact = solve_ivp(rates, (0, 0.1), start, "DOP853", rtol=1e-9, atol=1e-12).y[:7, -1]
    case = {"slider": lambda t: 0.6, "tip_force": lambda t: 1, "tension": tension}
    assert simulate(solver, 0.1, 40, **case)[0].tip_deflection == pytest.approx(tip @ exact, 1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_a_complete_basis_gives_the_full_models_results(seed):
    """The slider stays in an element for long enough that its compliance is expanded."""
    random = np.random.default_rng(seed)
    case = {
        name: np.polynomial.Polynomial(random.normal(size=2) * [1, 30])
        for name in ("tip_force", "tip_moment", "body_load")
    }
    case |= {"slider": lambda t: 0.4 + 3 * t, "slider_speed": lambda t: 3}
    damping = seed * random.uniform(size=2) * [1, 1e-3]
    ours, exact = (simulate(solver, 0.08, 80, damping, **case)[0] for solver in (reduced, full))
    names = "tip_deflection", "reaction", "work", "loss", "strain_energy", "kinetic_energy"
    for name in (*names, "inertia_force", "inertia_at_slider", "inertia_moments"):
        assert ours[name] == pytest.approx(exact[name], rel=1e-7, abs=1e-12), name
