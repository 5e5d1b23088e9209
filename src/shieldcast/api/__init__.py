"""What `import shieldcast` offers. The command line is a thin layer over these functions."""

from shieldcast.api.attitude import (
    backtest_attitude,
    explain_attitude,
    fit_attitude,
    forecast_attitude,
    study_attitude,
    track_attitude,
    tune_attitude,
)
from shieldcast.api.drives import demo, export, import_files, report, run, simulate

__all__ = [
    "backtest_attitude",
    "demo",
    "explain_attitude",
    "export",
    "fit_attitude",
    "forecast_attitude",
    "import_files",
    "report",
    "run",
    "simulate",
    "study_attitude",
    "track_attitude",
    "tune_attitude",
]
