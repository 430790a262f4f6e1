"""Numba kernels of the physics, and their SciPy set-up. Nothing here knows of FMI."""
