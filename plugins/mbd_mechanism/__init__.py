"""Any mechanism of rigid bodies, from a TOML description, a URDF, or Python."""

from mbd_mechanism.builder import Mechanism
from mbd_mechanism.matrices import Matrices

__all__ = ["Matrices", "Mechanism"]
