"""Showing and setting the engineer's own target line."""

import getpass
from collections.abc import Iterable, Mapping

from pydantic import ValidationError

from shieldcast.analysis import changes
from shieldcast.analysis.answers import Analysis
from shieldcast.analysis.results import TargetSummary
from shieldcast.api.arguments import DriveLike, open_drive, stored_drive
from shieldcast.drive.store import Folder
from shieldcast.errors import InputError
from shieldcast.settings import document
from shieldcast.settings.schema import SteeringSettings
from shieldcast.settings.target import TargetPoint


def target_line(drive: DriveLike) -> TargetSummary:
    """Return the target line from the ring being built, and who has changed it.

    Parameters
    ----------
    drive : path, DataFrame or list of DataFrame
        A drive's folder, or its tables, or a drive made by `from_frames`.

    Returns
    -------
    TargetSummary
        The line in mm right of and above the design axis, what is set of it, and its history.

    Examples
    --------
    >>> line = shieldcast.target_line("east")
    >>> line.rings[0].ring, line.rings[0].horizontal, line.history
    (40, 0.0, [])
    """
    return Analysis(open_drive(drive)).target_summary()


def set_target_line(
    drive: Folder,
    points: Iterable[Mapping[str, float | str] | TargetPoint] | None = None,
    *,
    return_radius: float | None = None,
    clear: bool = False,
    by: str | None = None,
) -> TargetSummary:
    """Set the engineer's own target line in drive.toml, and journal who set it and when.

    The change begins at the ring being built, also on a drive that is being served. Setting what is
    set already changes and journals nothing.

    Parameters
    ----------
    drive : path
        A drive's folder.
    points : list of dict, optional
        They replace the points that are set, in the order in which the shield reaches them. Each
        has a ``ring`` or a ``chainage`` in m, and ``horizontal``, ``vertical`` or both, in mm right
        of and above the design axis. Points with a ``vertical`` replace ``steering.target`` too.
    return_radius : float, optional
        The least radius of a bend, in m. 0 removes it.
    clear : bool, optional
        Remove the points and ``steering.target``. The return radius stays.
    by : str, optional
        Who makes the change. Default: the login name.

    Returns
    -------
    TargetSummary
        The line as it now is.

    Examples
    --------
    >>> points = [{"ring": 40, "horizontal": 0}, {"ring": 50, "horizontal": 15}]
    >>> line = shieldcast.set_target_line("east", points, by="Li Wei")
    >>> [ring.horizontal for ring in line.rings[:3]], line.history[-1].by
    ([0.0, 1.5, 3.0], 'Li Wei')
    """
    before = stored_drive(drive, "set_target_line")
    values: dict[str, object] = {"target": None, "target_points": None} if clear else {}
    try:
        asked = SteeringSettings.model_validate(
            {
                "target_points": () if points is None else points,
                "return_radius": return_radius or None,
            }
        )
    except ValidationError as error:
        raise InputError(document.explain(error)) from None
    if points is not None:
        rows = [point.model_dump(exclude_none=True) for point in asked.target_points]
        values["target_points"] = document.inline_rows(rows) if rows else None
    if asked.own_line.sets("vertical"):
        values["target"] = None
    if return_radius is not None:
        values["return_radius"] = asked.return_radius
    if not values:
        raise InputError("Nothing is set. Give points or a return radius, or clear the line.")
    return Analysis(changes.set_target(before, values, _name(by))).target_summary()


def _name(by: str | None) -> str:
    try:
        name = " ".join((getpass.getuser() if by is None else by).split())
    except (KeyError, OSError, ImportError):  # A container or a service may have no login name.
        name = ""
    if not name:
        raise InputError("Say who changes the target line, with --by NAME.")
    return name
