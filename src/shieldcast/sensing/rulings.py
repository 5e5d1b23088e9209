"""Accepts or withdraws readings that are set aside. The readings themselves are never changed."""

from dataclasses import dataclass, replace
from typing import Literal

from pydantic import ValidationError

from shieldcast.drive.store import Drive
from shieldcast.errors import InputError
from shieldcast.sensing.record import Doubt, JudgedTunnel, name_of
from shieldcast.settings import document

Verdict = Literal["accept", "withdraw"]


@dataclass(frozen=True)
class Doubts:
    """What a drive's judge has set aside, and the user has yet to rule on."""

    drive: str
    simulated: bool
    doubts: list[Doubt]


@dataclass(frozen=True)
class Ruled:
    verdict: Verdict
    id: str
    doubt: Doubt | None
    """None if it had been ruled on in this way already."""
    simulated: bool
    unit: str | None = None


def judged(drive: Drive) -> JudgedTunnel:
    """Return a drive's frames and settings, with the verdict on each reading."""
    return drive.tunnel


def rule(drive: Drive, name: str, verdict: Verdict, unit: str | None = None) -> Ruled:
    """Write a ruling on a doubt to drive.toml, in place of any other on the same doubt."""
    before = drive
    for at, earlier in enumerate(drive.settings.ruling):
        if name_of(earlier.fault, earlier.first, earlier.channels) == name:
            if (earlier.verdict, earlier.unit) != (verdict, unit):
                drive = replace(drive, toml=document.without_table(drive.toml, "ruling", at))
                break
            if name not in (doubt.id for doubt in drive.judged.doubts):
                return Ruled(verdict, name, None, drive.simulated)
    doubts = {doubt.id: doubt for doubt in drive.judged.doubts}
    if not (doubt := doubts.get(name)):
        listed = f"The latest are {', '.join(list(doubts)[-5:])}." if doubts else "It has none."
        raise InputError(f'{drive.name} has no doubt named "{name[:60]}". {listed}')
    if unit and not doubt.channels:
        raise InputError(f'"{name}" is of whole rows, so it takes no unit.')
    try:
        ruling = doubt.ruled(verdict, unit)
    except ValidationError as error:
        raise InputError(str(error.errors()[0]["ctx"]["error"])) from None
    table = ruling.model_dump(exclude_defaults=True)
    replace(drive, toml=document.with_table(drive.toml, "ruling", table)).save(before)
    return Ruled(verdict, name, doubt, drive.simulated, unit)
