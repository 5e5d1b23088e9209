"""Simulated drives."""

import shutil
from dataclasses import replace

import numpy as np

from shieldcast import simulator
from shieldcast.analysis import changes
from shieldcast.analysis.results import ImportSummary, Run
from shieldcast.api.arguments import checked_language
from shieldcast.api.drives import run
from shieldcast.drive.journal import Journal
from shieldcast.drive.store import Drive, Folder
from shieldcast.errors import InputError
from shieldcast.readers.sources import read_tables
from shieldcast.settings import document
from shieldcast.simulator import HighRatio, SimulatedDrive, WetGround
from shieldcast.tasks import Progress, silent
from shieldcast.tunnel.records import labelled

SIZES = (
    "diameter",
    "ring_width",
    "face_to_tail",
    "lining_diameter",
    "lining_thickness",
    "tail_overlap",
)


def simulate(drive: Folder, *, rings: int = 1480, seed: int = 0) -> ImportSummary:
    """Fill a drive with a simulated log, axis, survey and ground.

    They take the place of any that were simulated before. A drive of 100 rings or more meets wet
    ground halfway, and ends on a high ratio of upper to middle grout.

    Parameters
    ----------
    drive : path
        A folder that is new, or that holds a simulated drive.
    rings : int
        The length of the drive, in rings of 1.6 m.
    seed : int
        The same seed gives the same drive.

    Returns
    -------
    ImportSummary
        What was imported, as for `import_files`.

    Examples
    --------
    >>> shieldcast.simulate("trial", rings=3).simulated
    True
    """
    before = Drive.open(drive, create=True)
    simulation = made(rings, seed)
    forget_live(before)
    after, imported = staged(before, simulation, f", seed {seed}")
    changes.save(after, before)
    return imported


def made(rings: int, seed: int) -> SimulatedDrive:
    try:
        return simulator.simulate(rings, seed, cases=_cases(rings) if rings >= 100 else ())
    except ValueError as error:
        raise InputError(str(error)) from None


def forget_live(drive: Drive) -> None:
    """Remove what an earlier simulation left of a live run. A real drive is left alone."""
    if drive.simulated and Journal.exists(drive.folder):
        from shieldcast.live.monitor import exclusive_access

        with exclusive_access(drive.folder):
            for path in drive.folder.glob("journal.sqlite*"):
                path.unlink()
            shutil.rmtree(drive.folder / "samples", ignore_errors=True)


def _cases(rings: int) -> tuple[WetGround, HighRatio]:
    return WetGround(rings * 45 // 100, rings * 60 // 100), HighRatio(rings - 35, rings)


def staged(drive: Drive, made: SimulatedDrive, source: str = "") -> tuple[Drive, ImportSummary]:
    """Return a drive, unsaved, that holds a simulation and the true settings of its machine."""
    machine = made.machine
    sizes = {key: getattr(machine, key) for key in SIZES} | {
        "jack_clock": [bearing / 30 or 12 for bearing in machine.jack_bearings],
        "jack_area": np.round(machine.area_shares, 4).tolist(),
    }
    # A simulated ring's taper is out by some mm/m, which alone skews a large shield's strokes.
    limits = {"stroke_difference": round(15 * machine.diameter), "articulation": 1.5}
    toml = document.with_values(drive.toml, "machine", sizes)
    toml = document.with_values(toml, "uplift", {"confirmed": True})
    toml = document.with_values(toml, "steering", limits | {"confirmed": True})
    frames = {
        "log": made.log.hstack(made.grout.drop("time", "ring")).hstack(made.gaps),
        "alignment": made.axis,
        "survey": made.survey,
        "ground": made.ground,
    }
    tables = [
        replace(table, name=f"simulated {kind}{source}")
        for kind, frame in frames.items()
        if frame.height
        for table in read_tables(labelled(frame, simulated=True))
    ]
    emptied = replace(drive, toml=toml, entries=() if drive.simulated else drive.entries)
    return changes.stage(emptied, tables, {})


def demo(
    drive: Folder = "demo-drive",
    *,
    rings: int = 300,
    seed: int = 0,
    language: str | None = None,
    progress: Progress = silent,
) -> Run:
    """Simulate a drive, then run it.

    Parameters
    ----------
    drive : path
        A folder that is new, or that holds a simulated drive.
    rings : int
        The length of the drive, in rings of 1.6 m.
    seed : int
        The same seed gives the same drive.
    language : {"en", "zh"}, optional
        The language of the report. Default: ``language`` in drive.toml.
    progress : callable, optional
        It is told what is being counted, how many are done, and how many there are.

    Returns
    -------
    Run
        The assessment, and the path of the report.

    Examples
    --------
    >>> shieldcast.demo("trial", rings=3).report.name
    'report.html'
    """
    checked_language(language)
    simulate(drive, rings=rings, seed=seed)
    return run(drive, language=language, progress=progress)
