"""Forecast where a shield is heading and how far its rings will float, and advise."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from shieldcast.errors import (
    DriveError,
    InputError,
    MissingExtraError,
    NotEnoughDataError,
    ShieldcastError,
)

if TYPE_CHECKING:
    from shieldcast.api import (
        accept,
        advise_uplift,
        alignment_at,
        backtest_attitude,
        backtest_fleet,
        backtest_uplift,
        backup,
        demo,
        demo_live,
        doubts,
        explain_attitude,
        explain_uplift,
        export,
        fit_attitude,
        fit_fleet,
        fit_uplift,
        forecast_attitude,
        import_files,
        predict_uplift,
        report,
        run,
        serve,
        simulate,
        steer,
        steering_response,
        study_attitude,
        study_uplift,
        track_attitude,
        tune_attitude,
        undo,
        what_if_uplift,
        withdraw,
    )

__all__ = [
    "DriveError",
    "InputError",
    "MissingExtraError",
    "NotEnoughDataError",
    "ShieldcastError",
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


def __getattr__(name: str) -> Any:
    """Load the numerical libraries on first use, so that `shieldcast --help` answers at once."""
    if name in __all__:
        return getattr(import_module("shieldcast.api"), name)
    raise AttributeError(f"module 'shieldcast' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
