"""Writing spatial vectors: a link's twists, accelerations and wrenches."""

from mbdcore.kernel.jit import kernel
from mbdcore.mechanics.multibody.data import Spatial
from mbdcore.numerics.vectors import Vector, add, load, store


@kernel
def put(spatial: Spatial, angular: Vector, linear: Vector) -> None:
    store(spatial.angular, angular)
    store(spatial.linear, linear)


@kernel
def accumulate(spatial: Spatial, angular: Vector, linear: Vector) -> None:
    put(spatial, add(load(spatial.angular), angular), add(load(spatial.linear), linear))
