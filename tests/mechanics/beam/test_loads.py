"""The bound by which a step is spared the search for its largest moment."""

import numpy as np
from scipy.integrate import cumulative_trapezoid

from mbdcore.kernel.jit import interpreted
from mbdcore.mechanics.beam.loads import beam_dtype, moments_are_low

X = np.linspace(0, 1, 2001)


def outboard(values):
    return cumulative_trapezoid(values[::-1], X, initial=0)[::-1]


def random_beam(random):
    """A beam's record, its squared acceleration over the mass, and its largest moment."""
    beam = np.zeros(1, beam_dtype(11)).view(np.recarray)[0]
    now, slider = beam.stages[2], random.integers(20, len(X))
    loads = random.normal(size=4) * random.integers(2, size=4)
    now.tip_force, now.tip_moment, now.body_load, beam.reaction = loads * [0.3, 0.05, 1, 1]
    now.slider, beam.tip_mass = X[slider], random.choice([0, 0.2])
    shape = np.polynomial.legendre.legval(2 * X - 1, random.normal(size=random.integers(1, 8)))
    at_tip = beam.tip_mass * shape[-1]
    inertia = outboard(outboard(shape) + at_tip)
    beam.inertia_force = outboard(shape)[0] + at_tip
    beam.inertia_moments[0], beam.inertia_at_slider = inertia[0], inertia[slider]
    shear = now.tip_force + now.body_load * (beam.tip_mass + 1 - X)
    moments = now.tip_moment + outboard(shear) + beam.reaction * np.maximum(X[slider] - X, 0)
    return beam, outboard(shape**2)[0] + at_tip * shape[-1], np.abs(moments - inertia).max()


def test_the_bound_is_safe_and_mostly_close():
    random, close = np.random.default_rng(0), 0
    for _ in range(500):
        beam, square, largest = random_beam(random)
        beam.moment_limit = 0.9999 * largest
        assert not interpreted(moments_are_low)(beam, square)
        beam.moment_limit = 1.5 * largest
        close += interpreted(moments_are_low)(beam, square)
    assert close > 350
