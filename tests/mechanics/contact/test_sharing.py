from types import SimpleNamespace

import numpy as np
import pytest
from scipy.linalg import null_space

from mbdcore.mechanics.contact.data import Contact
from mbdcore.mechanics.contact.sharing import share_friction
from support.contacts import blank, make_law, plain

DIRECTIONS = np.roll(np.eye(3), 1, axis=0)


class Pair:
    """Two random contacts on the plane z = 0. `wrench` maps their friction to force and torque."""

    def __init__(self, random):
        self.contacts, laws, columns = [blank(Contact.dtype) for _ in range(2)], [], []
        for i, contact in enumerate(self.contacts):
            contact.law, contact.extent, contact.directions = i, 5.0, DIRECTIONS
            contact.twist_radius, contact.forces[0] = random.uniform(0, 1), random.uniform(1, 9)
            x, y = contact.point[:2] = random.normal(size=2)
            laws.append(make_law(friction=random.uniform(0.1, 1)))
            columns += [(1, 0, -y), (0, 1, x), (0, 0, contact.twist_radius)]
        self.problem, self.wrench = SimpleNamespace(laws=laws), np.transpose(columns)
        self.grips = np.array([laws[c.law].friction * c.forces[0] for c in self.contacts])

    def use(self, friction):
        """The share of each grip that it takes."""
        return np.linalg.norm(friction.reshape(2, 3), axis=1) / self.grips

    def shared(self, friction):
        for contact, own in zip(self.contacts, friction.reshape(2, 3), strict=True):
            contact.forces[1:4] = own
        plain(share_friction)(self.problem, *self.contacts)
        return np.concatenate([contact.forces[1:4] for contact in self.contacts])


@pytest.mark.parametrize("seed", range(10))
def test_contacts_that_stick_share_friction_as_dampers_of_their_grip_would(seed):
    random = np.random.default_rng(seed)
    pair = Pair(random)
    creeping = np.repeat(pair.grips, 3) * (random.normal(size=3) @ pair.wrench)
    creeping *= 0.5 / pair.use(creeping).max()
    squeeze = null_space(pair.wrench) @ random.normal(size=3)
    squeeze *= 0.5 / pair.use(squeeze).max()
    assert pair.shared(creeping + squeeze) == pytest.approx(creeping, abs=1e-12)


def test_sharing_keeps_the_force_and_torque_and_stays_within_each_grip():
    random = np.random.default_rng(0)
    for _ in range(200):
        pair, friction = Pair(random), random.normal(size=6)
        friction *= np.repeat(random.choice([0.9, 1], 2) / pair.use(friction), 3)
        shared = pair.shared(friction)
        assert pair.wrench @ shared == pytest.approx(pair.wrench @ friction, abs=1e-12)
        assert pair.use(shared).max() < 1 + 1e-8


def test_contacts_at_different_levels_keep_their_friction():
    pair, friction = Pair(np.random.default_rng(0)), np.array([0.1, 0, 0, -0.1, 0, 0])
    pair.contacts[0].point[2] = 0.01
    assert (pair.shared(friction) == friction).all()
