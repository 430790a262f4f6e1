import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from mbdcore.kernel.jit import interpreted
from mbdcore.numerics import rotations as r


@pytest.mark.parametrize("seed", range(3))
def test_a_rotated_tensor_is_the_product_of_three_matrices(seed):
    random = np.random.default_rng(seed)
    rotation, half = Rotation.random(rng=random).as_matrix(), random.normal(size=(3, 3))
    found = interpreted(r.rotated_tensor)(rotation, half + half.T)
    assert np.array(found) == pytest.approx(rotation @ (half + half.T) @ rotation.T, abs=1e-14)


@pytest.mark.parametrize("axis", range(3))
def test_a_turn_about_a_frames_own_axis(axis):
    start = Rotation.from_rotvec([0.3, -1, 2])
    expected = (start * Rotation.from_rotvec(0.7 * np.eye(3)[axis])).as_matrix()
    found = interpreted(r.turned_about_own)(start.as_matrix(), axis, np.sin(0.7), np.cos(0.7))
    assert np.array(found) == pytest.approx(expected, abs=1e-15)
