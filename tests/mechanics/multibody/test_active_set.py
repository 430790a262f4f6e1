import numpy as np
import pytest

from mbdcore.mechanics.contact import driver, gauss_seidel
from mbdcore.mechanics.multibody.active_set import has_many_rows, solve_many_rows
from support.engine import speeds, started


def leaning_chain(random):
    """Ten joints with friction, over three decades of mass, whose tip is on the ground."""
    bodies, joints, start = {}, {}, np.zeros(3)
    for i in range(10):
        mass, end = 2.0**-i, start + random.uniform(-0.2, 0.2, 3)
        bodies[f"b{i}"] = {"mass": mass, "center": end.tolist(), "inertia": 1e-3 * mass}
        joints[f"j{i}"] = {
            "type": "revolute",
            "parent": f"b{i - 1}" if i else "carrier",
            "child": f"b{i}",
            "position": start.tolist(),
            "axis": random.normal(size=3).tolist(),
            "friction": {"coulomb_torque": mass * random.uniform(0, 2)},
        } | ({"lower": 0} if i % 3 == 0 else {})
        start = end
    tip = {"body": "b9", "position": start.tolist(), "friction": random.uniform(0.05, 1)}
    ground = {"position": start.tolist()}
    return {"bodies": bodies, "joints": joints, "contacts": {"tip": tip}, "ground": ground}


@pytest.mark.parametrize("seed", range(6))
def test_newtons_method_alone_meets_every_rows_law(seed, monkeypatch):
    random = np.random.default_rng(seed)
    m, d = started(leaning_chain(random))
    assert has_many_rows(m, d)
    monkeypatch.setattr(gauss_seidel, "iterate", lambda *_: pytest.fail("It fell back."))
    problem, velocity = d.contact, speeds(d)
    velocity[:] = before = 1e-2 * random.normal(size=10)
    driver.aim_kick(problem, velocity, 1e-3, False)
    solve_many_rows(m, d, velocity)
    for slot, row in enumerate(problem.rows[: problem.status.row_count]):
        impulses, rates = row.impulse[:3], problem.jacobian[slot, :3] @ velocity
        before = before + impulses @ problem.response[slot, :3]
        miss, slip = rates[0] - row.target, rates[1:] - row.slip_target[:2]
        assert row.lower <= impulses[0] <= row.upper
        assert abs(miss) < 1e-7 or impulses[0] == (row.lower if miss > 0 else row.upper)
        limit = row.friction * impulses[0]
        assert np.linalg.norm(impulses[1:]) <= limit * (1 + 1e-8)
        assert impulses[1:] @ slip == pytest.approx(-limit * np.linalg.norm(slip), abs=1e-10)
    assert velocity == pytest.approx(before, abs=1e-9)
