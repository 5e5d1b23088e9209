"""The errors that a user can put right. Each message names the place, the cause and the remedy."""

from importlib.util import find_spec

EXTRAS = {
    "deep": ("torch", "onnx", "optuna"),
    "chronos": ("torch", "chronos"),
    "live": ("asyncua", "paho", "pymodbus"),
    "cluster": ("distributed",),
}
"""Each optional extra is listed with the modules that it installs."""


class ShieldcastError(Exception):
    """Every error that shieldcast raises on purpose derives from this one."""


class InputError(ShieldcastError):
    """A file, a column or an argument cannot be used as given."""


class DriveError(ShieldcastError):
    """The drive's folder, or its drive.toml, is missing or wrong."""


class NotEnoughDataError(ShieldcastError):
    """The log is sound, but lacks the rows or channels that the job needs."""


class MissingExtraError(ShieldcastError):
    """The job needs an optional library that is not installed."""


class WorkerError(ShieldcastError):
    """The worker processes, or the cluster, cannot do the work."""


def require(extra: str, purpose: str) -> None:
    """Raise `MissingExtraError` unless an extra is installed. `purpose` begins the message."""
    if not all(find_spec(module) for module in EXTRAS[extra]):
        raise MissingExtraError(
            f'{purpose} needs the "{extra}" extra. In shieldcast\'s source folder, run: '
            f'pip install ".[{extra}]"'
        )
