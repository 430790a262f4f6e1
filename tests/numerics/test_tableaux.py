"""Each method's order, measured on a nonlinear problem with a closed form."""

import numpy as np
import pytest
from scipy.optimize import fsolve

from mbdcore.numerics import tableaux
from mbdcore.numerics.step_control import even_step, next_step, step_factor


def rates(t, x):
    """x = (cos t², sin t²), on a circle that the equations also pull it towards."""
    return 2 * t * np.array([-x[1], x[0]]) + (1 - x @ x) * x


def runge_kutta(tableau, t, x, h):
    stages = np.zeros((len(tableau.nodes), len(x)))
    for i, (node, row) in enumerate(zip(tableau.nodes, tableau.matrix, strict=True)):
        known = x + h * row[:i] @ stages[:i]

        def residual(k, time=t + node * h, known=known, diagonal=row[i]):
            return k - rates(time, known + h * diagonal * k)

        stages[i] = fsolve(residual, rates(t, x), xtol=1e-14, full_output=True)[0]
    return x + h * tableau.matrix[-1] @ stages, h * tableau.error_weights @ stages


def w_method(tableau, t, x, h):
    anything = np.array([[-1.0, 0.3], [2.0, -0.5]])
    matrix, stages = np.eye(2) - tableaux.ROS34PW2_GAMMA * h * anything, np.zeros((5, 2))
    for i, couplings in enumerate(tableaux.ROS34PW2_COUPLINGS):
        right = rates(t + tableau.nodes[i] * h, x + h * tableau.matrix[i] @ stages)
        stages[i] = np.linalg.solve(matrix, right + h * anything @ (couplings @ stages[:4]))
    return x + h * tableau.matrix[-1] @ stages, h * tableau.error_weights @ stages


def semi_implicit(tableau, t, x, h):
    """The turning sees the explicit stages, and so does the size of the pull."""
    stages, gamma = np.zeros((len(tableau.nodes), 2)), tableau.gamma
    for i, row in enumerate(tableau.implicit):
        y, z = x + h * tableau.matrix[i] @ stages, x + h * row @ stages[:-1]
        pull = 1 - y @ y - 3
        explicit = rates(t + tableau.nodes[i] * h, y)
        stages[i] = (explicit + pull * (z - y)) / (1 - gamma * h * pull * (i > 0))
    return x + h * tableau.matrix[-1] @ stages, h * tableau.error_weights @ stages


@pytest.mark.parametrize(
    ("name", "method", "order"),
    [
        ("KUTTA_38", runge_kutta, 4),
        ("DORMAND_PRINCE", runge_kutta, 5),
        ("SDIRK4", runge_kutta, 4),
        ("ROS34PW2", w_method, 3),
        ("ARK3", semi_implicit, 3),
        ("ARK4", semi_implicit, 4),
    ],
)
def test_the_order_of_a_method_and_of_its_estimate(name, method, order):
    tableau, errors, estimates = getattr(tableaux, name), [], []
    for h in (0.02, 0.01):
        end, estimate = method(tableau, 1.0, np.array([np.cos(1), np.sin(1)]), h)
        errors.append(np.linalg.norm(end - [np.cos((1 + h) ** 2), np.sin((1 + h) ** 2)]))
        estimates.append(np.linalg.norm(estimate))
    assert np.log2(errors[0] / errors[1]) == pytest.approx(order + 1, abs=0.3)
    assert np.log2(estimates[0] / estimates[1]) == pytest.approx(tableau.error_order, abs=0.15)


@pytest.mark.parametrize(("name", "conditions"), [("KUTTA_38", 4), ("ARK3", 2), ("ARK4", 4)])
def test_dense_output_meets_the_conditions_of_its_order_and_the_steps_end(name, conditions):
    tableau = getattr(tableaux, name)
    dense = getattr(tableau, "dense", tableaux.KUTTA_38_DENSE)
    count = dense.shape[1]
    nodes, matrix = tableau.nodes[:count], tableau.matrix[:count, :count]
    terms = dense @ np.transpose([nodes**0, 2 * nodes, 3 * nodes**2, 6 * matrix @ nodes])
    expected = np.eye(3)[:, [0, 1, 2, 2]]
    assert terms[:, :conditions] == pytest.approx(expected[:, :conditions], abs=1e-13)
    assert dense.sum(axis=0) == pytest.approx(tableau.matrix[-1, :count], abs=1e-14)


def test_sdirk_is_l_stable():
    matrix = tableaux.SDIRK4.matrix
    for z, most in [(-1e9, 1e-7), *((1j * y, 1 + 1e-12) for y in np.logspace(-2, 4, 50))]:
        assert abs(np.linalg.solve(np.eye(5) - z * matrix, np.ones(5))[-1]) < most


def test_step_control():
    assert step_factor.py_func(16.0, 4) == step_factor.py_func(8.0, 3) == pytest.approx(0.45)
    assert step_factor.py_func(np.nan, 4) == step_factor.py_func(np.inf, 4) == 0.1
    assert next_step(1e-9, 1.0, 0.0, 4) == 1.0
    assert even_step.py_func(1.0, 0.3) == 0.25
