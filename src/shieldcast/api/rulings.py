"""Seeing what is set aside, and ruling on it."""

from shieldcast.drive.store import Drive, Folder
from shieldcast.sensing.rulings import Doubts, Ruled, judged, rule


def doubts(drive: Folder) -> Doubts:
    """List the readings that are set aside from the models.

    Parameters
    ----------
    drive : path
        A drive's folder.

    Returns
    -------
    Doubts
        Its `doubts` are in the log's order. Each has an `id`, a `fault`, its `channels`, `rings`
        and `times`, and a `sentence`.
    """
    opened = Drive.open(drive)
    return Doubts(opened.name, opened.simulated, judged(opened).judged.doubts)


def accept(drive: Folder, doubt: str, *, unit: str | None = None) -> Ruled:
    """Believe the readings of one doubt, and leave every other row as it is.

    Parameters
    ----------
    drive : path
        A drive's folder.
    doubt : str
        Its `id`, such as ``"unit-601"``.
    unit : str, optional
        What those readings are in, such as ``"m"``. Default: the unit that their size points to.

    Returns
    -------
    Ruled
        The doubt that was ruled on. The ruling is a ``[[ruling]]`` table in drive.toml.
    """
    return rule(Drive.open(drive), doubt, "accept", unit)


def withdraw(drive: Folder, doubt: str) -> Ruled:
    """Take the readings of one doubt as never having come. They stay in the drive.

    Parameters
    ----------
    drive : path
        A drive's folder.
    doubt : str
        Its `id`, such as ``"tunnel-600"``.

    Returns
    -------
    Ruled
        The doubt that was ruled on. The ruling is a ``[[ruling]]`` table in drive.toml.
    """
    return rule(Drive.open(drive), doubt, "withdraw")
