import numpy as np
import pytest

from mbd_mechanism.urdf import read_urdf
from mbdcore.mechanics.multibody.crba import write_joint_inertia
from mbdcore.mechanics.multibody.dynamics import update_configuration
from mbdcore.mechanics.multibody.rnea import rnea_backward, rnea_forward
from support.engine import started
from support.mechanisms import random_urdf


@pytest.mark.parametrize("seed", range(4))
def test_the_inertia_is_that_of_inverse_dynamics(seed):
    random = np.random.default_rng(seed)
    tables = read_urdf(random_urdf(random, 8))
    tables["joints"]["l0_mount"]["type"] = "free"
    tables["bodies"]["l0"] |= {"mass": 1, "inertia": 0.1}
    tables["constraints"] = {
        "skate": {"type": "knife_edge", "body": "l1", "position": [0, 0, 0], "axis": [0, 1, 0]}
    }
    m, d = started(tables)
    d.state[[freedom.coordinate for freedom in m.freedoms]] = random.uniform(-1, 1, len(d.efforts))
    update_configuration(m, d, True)
    write_joint_inertia(m, d)
    accelerations, efforts = random.normal(size=len(d.efforts)), np.zeros(len(d.efforts))
    rnea_forward(m, d, accelerations, False)
    rnea_backward(m, d, efforts)
    assert d.joint_inertia @ accelerations == pytest.approx(-efforts, abs=1e-10)
