"""Self-contained HTML reports."""

from mbdcore.studies.report.run import run_report

__all__ = ["run_report"]
