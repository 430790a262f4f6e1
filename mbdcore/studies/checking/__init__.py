"""`mbd check`: what is wrong with an FMU or a system, before anyone relies on it."""

from mbdcore.studies.checking.checks import check
from mbdcore.studies.checking.findings import Finding, Findings

__all__ = ["Finding", "Findings", "check"]
