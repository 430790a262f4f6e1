import numpy as np
import pytest

from mbdcore.mechanics.multibody.imex import imex_step
from mbdcore.mechanics.multibody.model import FIRST_COORDINATE, LOSS
from support.engine import G, double_pendulum, measured_orders, parallelogram, speeds, started


def test_the_method_and_its_error_estimate_have_order_4():
    tables = double_pendulum(second={"damping": 0.5})
    orders = measured_orders(lambda: started(tables), imex_step, 0.5)
    assert np.array(orders) == pytest.approx(4, abs=0.25)


def test_one_long_step_ends_at_the_terminal_speed_of_a_stiff_damper():
    slide = {"type": "prismatic", "child": "block", "axis": [0, 0, 1], "damping": 1e9}
    block = {"mass": 2, "center": [0, 0, 0]}
    m, d = started({"bodies": {"block": block}, "joints": {"slide": slide}})
    imex_step(m, d, 0.0, 1.0)
    assert (speeds(d)[0], d.state[FIRST_COORDINATE]) == pytest.approx([-2e-9 * G] * 2, rel=1e-6)
    assert not d.armature.any()


def test_a_loop_with_dampers_on_its_dependent_joints_creeps_as_one_pendulum():
    """2e4 θ' = -3 g sin θ, since the inertia hardly counts."""
    rate = 3 * G / 2e4
    m, d = started(parallelogram(q=1.0, u=-rate * np.sin(1.0), damping=1e4))
    for i in range(5):
        assert imex_step(m, d, i, 1.0) == 0
    angle = 2 * np.arctan(np.tan(0.5) * np.exp(-5 * rate))
    assert d.state[FIRST_COORDINATE] == pytest.approx(angle, abs=1e-8)
    assert d.state[LOSS] == pytest.approx(3 * G * (np.cos(angle) - np.cos(1)), rel=1e-5)
