import numpy as np
import pytest

from mbdcore.mechanics.multibody.model import FIRST_COORDINATE
from mbdcore.mechanics.multibody.stepping import advance
from support.engine import slider, speeds, started


def test_kicks_have_order_2():
    """A mass swings on a compliant stop, which its load keeps closed."""
    errors = []
    tables = slider(lower=0, stop_stiffness=100, stop_restitution=1, initial_position=-0.15)
    for steps in (20, 40):
        m, d = started(tables, {"slide.effort": -10, "step_phase": 0.5})
        for _ in range(steps):
            assert advance(m, d, 0.15 / steps, 0) == 0
        errors.append(d.state[FIRST_COORDINATE] + 0.1 + 0.05 * np.cos(1.5))
    assert np.log2(errors[0] / errors[1]) == pytest.approx(2, abs=0.05)


def test_a_sliding_block_stops_where_its_energy_is_spent_within_one_long_step():
    m, d = started(slider(friction={"coulomb_force": 4}, initial_velocity=3))
    assert advance(m, d, 10.0, 0) == 0
    assert (d.state[FIRST_COORDINATE], speeds(d)[0]) == (pytest.approx(9 / 8, abs=1e-12), 0)
