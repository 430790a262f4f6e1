import math

import numpy as np

from mbdcore.numerics.step_control import next_step, steady_step


def sizes(error_per_h4, count):
    """The steps that follow one of 0.01, if a step of h at the time t errs by h⁴ times that."""
    steady = np.rec.array([(0, 0, 0.0)], names="easy,waited,least")[0]
    t, h, taken = 0.0, 0.01, []
    for _ in range(count):
        taken.append(h)
        t, h = t + h, steady_step(steady, h, h, next_step(h, h, error_per_h4(t) * h**4, 4))
    return np.array(taken)


def test_steady_steps_do_not_follow_a_vibration():
    taken = sizes(lambda t: 1e6 * abs(math.sin(t)), 3000)[1000:]
    assert np.ptp(taken) < 1e-3 * taken.mean()
    assert 0.6 < 1e6 * taken.max() ** 4 < 1


def test_steady_steps_grow_soon_once_they_are_very_easy():
    assert sizes(lambda t: 1.0, 15)[-1] > 0.3
