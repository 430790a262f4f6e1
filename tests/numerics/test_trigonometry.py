import math

import numpy as np
import pytest

from mbdcore.kernel.jit import interpreted
from mbdcore.numerics import trigonometry

sine_and_cosine = interpreted(trigonometry.sine_and_cosine)


@pytest.mark.parametrize("size", [1e-8, 0.8, 7, 1e3, 1e6, 1e20])
def test_it_agrees_with_the_c_library(size):
    angles = np.random.default_rng(0).uniform(-size, size, 2000)
    found = np.array([sine_and_cosine(angle) for angle in angles.tolist()])
    assert np.abs(found[:, 0] - np.sin(angles)).max() < 3e-16 * min(size, 1)
    assert np.abs(found[:, 1] - np.cos(angles)).max() < 3e-16


@pytest.mark.parametrize("eighths", range(-9, 10))
def test_it_holds_where_the_quadrants_meet(eighths):
    middle = eighths * math.pi / 4
    for angle in (math.nextafter(middle, -9), middle, math.nextafter(middle, 9)):
        expected = math.sin(angle), math.cos(angle)
        assert sine_and_cosine(angle) == pytest.approx(expected, abs=3e-16)


@pytest.mark.parametrize("angle", [math.inf, -math.inf, math.nan])
def test_an_angle_that_is_not_finite_gives_nan(angle):
    with np.errstate(invalid="ignore"):
        assert np.isnan(sine_and_cosine(angle)).all()
