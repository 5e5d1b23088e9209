"""The public names. Each is imported when it is first used."""

from .api.arguments import from_frames as from_frames
from .api.attitude import backtest_attitude as backtest_attitude
from .api.attitude import explain_attitude as explain_attitude
from .api.attitude import fit_attitude as fit_attitude
from .api.attitude import forecast_attitude as forecast_attitude
from .api.attitude import study_attitude as study_attitude
from .api.attitude import track_attitude as track_attitude
from .api.attitude import tune_attitude as tune_attitude
from .api.drives import accept as accept
from .api.drives import alignment_at as alignment_at
from .api.drives import backup as backup
from .api.drives import doubts as doubts
from .api.drives import export as export
from .api.drives import import_files as import_files
from .api.drives import report as report
from .api.drives import run as run
from .api.drives import undo as undo
from .api.drives import withdraw as withdraw
from .api.figures import figures as figures
from .api.fleet import backtest_fleet as backtest_fleet
from .api.fleet import fit_fleet as fit_fleet
from .api.live import demo_live as demo_live
from .api.live import serve as serve
from .api.simulation import demo as demo
from .api.simulation import simulate as simulate
from .api.steering import steer as steer
from .api.steering import steering_response as steering_response
from .api.uplift import advise_uplift as advise_uplift
from .api.uplift import backtest_uplift as backtest_uplift
from .api.uplift import explain_uplift as explain_uplift
from .api.uplift import fit_uplift as fit_uplift
from .api.uplift import predict_uplift as predict_uplift
from .api.uplift import study_uplift as study_uplift
from .api.uplift import what_if_uplift as what_if_uplift
from .errors import DriveError as DriveError
from .errors import InputError as InputError
from .errors import MissingExtraError as MissingExtraError
from .errors import NotEnoughDataError as NotEnoughDataError
from .errors import ShieldcastError as ShieldcastError

__version__: str
