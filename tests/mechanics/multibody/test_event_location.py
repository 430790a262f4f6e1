"""Each event lies within one step that is exact for its motion, so the cut must be exact too."""

import numpy as np
import pytest

from mbdcore.mechanics.multibody.event_location import cut_at_event
from mbdcore.mechanics.multibody.imex import imex_step
from mbdcore.mechanics.multibody.runge_kutta import explicit_step
from mbdcore.numerics.tableaux import ARK4, KUTTA_38_DENSE
from support.engine import slider, started


@pytest.fixture(params=[(explicit_step, KUTTA_38_DENSE), (imex_step, ARK4.dense)])
def first_event(request):
    step, dense = request.param

    def find(effort, slope, **keys):
        m, d = started(slider(**keys), {"slide.effort": effort})
        d.inputs_slope[m.freedoms[0].effort] = slope
        assert step(m, d, 0.0, 2.0) == 0
        status, time = cut_at_event(m, d, 0.0, 2.0, dense)
        assert status == 0
        return time

    return find


def test_a_stop_that_the_step_would_pass_and_leave_again(first_event):
    time = first_event(2, 0, lower=-0.2, initial_velocity=-1)
    assert time == pytest.approx((1 - np.sqrt(0.2)) / 2, abs=1e-12)
    assert first_event(2, 0, lower=-0.26, initial_velocity=-1) == 2


def test_a_speed_that_would_dip_through_zero(first_event):
    time = first_event(0, 4, friction={"coulomb_force": 3}, initial_velocity=1)
    assert time == pytest.approx(0.5, abs=1e-12)


def test_a_load_that_grows_past_the_friction(first_event):
    assert first_event(1, -7, friction={"coulomb_force": 3}) == pytest.approx(4 / 7, abs=2e-9)
