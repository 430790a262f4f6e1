"""The direct solutions are checked against the laws themselves, on random rows."""

import numpy as np
import pytest

from mbdcore.mechanics.contact.constraints import begin_impulses
from mbdcore.mechanics.contact.gauss_seidel import solve_impulses
from mbdcore.mechanics.contact.pair import solve_pair
from support.contacts import LinearSystem, plain


def random_system(random, count, freedoms):
    system = LinearSystem(random.uniform(0.5, 2, freedoms), random.normal(size=freedoms))
    for _ in range(count):
        contact = system.add(*random.normal(size=(4, freedoms)), friction=random.uniform(0.1, 1.5))
        contact.twist_radius = random.integers(2)
    system.find_contacts()
    plain(begin_impulses)(system, system.v)
    for row in system.rows:
        row.preload, row.compliance = 10 ** random.uniform(-1, 1, 2)
        row.lower, row.upper = random.choice([(0, np.inf), (0, row.preload), [row.preload] * 2])
        row.sticks = random.random() < 0.7
        row.impulse[0], row.slip_target[:2] = row.preload, random.normal(0, 0.1, 2)
    return system


def assert_laws_hold(system, within):
    for row, jacobian in zip(system.rows, system.jacobian, strict=True):
        speeds, normal, rubbing = jacobian[:4] @ system.v, row.impulse[0], row.impulse[1:4]
        wanted = row.preload + (row.target - speeds[0]) / row.compliance
        assert normal == pytest.approx(np.clip(wanted, row.lower, row.upper), abs=within)
        # Maximum dissipation: a step against the slip, cut back to the limit, changes nothing.
        trial = rubbing - (speeds[1:] - row.slip_target) * row.used[1:4]
        trial *= min(1, row.friction * normal / np.linalg.norm(trial))
        assert rubbing == pytest.approx(trial, abs=within)


@pytest.mark.parametrize("freedoms", [2, 6, 9])
def test_one_row_meets_its_laws(freedoms):
    random = np.random.default_rng(freedoms)
    for _ in range(60):
        system = random_system(random, 1, freedoms)
        plain(solve_impulses)(system, system.v)
        assert_laws_hold(system, 1e-7)


@pytest.mark.parametrize("freedoms", [6, 9])
def test_a_pair_that_is_solved_directly_meets_its_laws(freedoms):
    random, solved = np.random.default_rng(freedoms), 0
    for _ in range(80):
        system = random_system(random, 2, freedoms)
        if plain(solve_pair)(system, system.v):
            for row, response in zip(system.rows, system.response, strict=True):
                system.v += row.impulse @ response
            assert_laws_hold(system, 1e-4)
            solved += 1
    assert solved > 20
