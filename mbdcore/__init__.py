"""Multibody subsystems as Python-free FMUs, and a co-simulation master to couple them."""

__version__ = "0.1.0"
