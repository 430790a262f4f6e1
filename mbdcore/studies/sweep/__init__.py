"""`mbd sweep`: many runs of one target, on local cores or a Dask cluster."""

from mbdcore.studies.sweep.course import Sweep
from mbdcore.studies.sweep.sweeping import sweep

__all__ = ["Sweep", "sweep"]
