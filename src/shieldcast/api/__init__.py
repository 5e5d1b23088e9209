"""What `import shieldcast` offers. The command line is a thin layer over these functions."""

from shieldcast.api.alignment import alignment_at
from shieldcast.api.attitude import (
    backtest_attitude,
    explain_attitude,
    fit_attitude,
    forecast_attitude,
    study_attitude,
    track_attitude,
    tune_attitude,
)
from shieldcast.api.drives import backup, export, import_files, report, run, undo
from shieldcast.api.fleet import backtest_fleet, fit_fleet
from shieldcast.api.live import demo_live, serve
from shieldcast.api.rulings import accept, doubts, withdraw
from shieldcast.api.simulation import demo, simulate
from shieldcast.api.steering import steer, steering_response
from shieldcast.api.uplift import (
    advise_uplift,
    backtest_uplift,
    explain_uplift,
    fit_uplift,
    predict_uplift,
    study_uplift,
    what_if_uplift,
)

__all__ = [
    "accept",
    "advise_uplift",
    "alignment_at",
    "backtest_attitude",
    "backtest_fleet",
    "backtest_uplift",
    "backup",
    "demo",
    "demo_live",
    "doubts",
    "explain_attitude",
    "explain_uplift",
    "export",
    "fit_attitude",
    "fit_fleet",
    "fit_uplift",
    "forecast_attitude",
    "import_files",
    "predict_uplift",
    "report",
    "run",
    "serve",
    "simulate",
    "steer",
    "steering_response",
    "study_attitude",
    "study_uplift",
    "track_attitude",
    "tune_attitude",
    "undo",
    "what_if_uplift",
    "withdraw",
]
