"""The target line's history: from which ring each rule holds, and who changed the line, and when.

Both are files in `history/`, which change in the same commit as drive.toml. Only the server may
write to the journal, so it copies the changes from there.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Self, TypeVar

from pydantic import TypeAdapter, ValidationError

from shieldcast.drive import commits
from shieldcast.drive.journal import Event, Journal
from shieldcast.errors import DriveError
from shieldcast.phrases import to_json
from shieldcast.settings.schema import DriveSettings
from shieldcast.settings.target import OwnLine, TargetChange
from shieldcast.tunnel.target import TargetRule, TargetRules, rules_until

T = TypeVar("T")

RULES_FILE = Path("history", "target-line.json")
CHANGES_FILE = Path("history", "target-changes.json")

_RULES, _CHANGES = TypeAdapter(TargetRules), TypeAdapter(list[TargetChange])


@dataclass(frozen=True)
class TargetHistory:
    """What is recorded of a drive's target line, oldest first."""

    rules: TargetRules
    changes: list[TargetChange]
    """These are the changes to the engineer's own line."""

    @classmethod
    def read(cls, folder: Path) -> Self:
        rules = _read(
            folder / RULES_FILE,
            _RULES,
            "have the target line follow the present settings from the drive's start",
        )
        return cls(rules, _read(folder / CHANGES_FILE, _CHANGES, "lose who changed the line"))

    @property
    def own_line(self) -> OwnLine:
        """This is the engineer's line as it was last recorded."""
        return self.rules[-1][1].own_line if self.rules else OwnLine()

    def has(self, settings: DriveSettings) -> bool:
        return bool(self.rules) and self.rules[-1][1] == TargetRule.of(settings)

    def with_settings(
        self, settings: DriveSettings, last_ring: Callable[[], int | None], by: str | None = None
    ) -> Self:
        """Return the history with these settings in force after the log's last ring."""
        if self.has(settings):
            return self
        ring, own, changes = last_ring() if self.rules else None, settings.steering.own_line, []
        if own != self.own_line:
            changes = [TargetChange(datetime.now().astimezone(), ring, by, self.own_line, own)]
        rules = rules_until(self.rules, TargetRule.of(settings), ring)
        return replace(self, rules=rules, changes=self.changes + changes)

    def unjournalled(self, journal: Journal | None) -> list[Event]:
        """Return an event for each change that the journal does not have yet."""
        events = journal.events("target") if journal and self.changes else []
        known = {event["body"]["at"] for event in events}
        return [
            Event("target", to_json(change), ring=change.ring, at=change.at)
            for change in self.changes
            if change.at.isoformat() not in known
        ]


def record(
    folder: Path,
    last_ring: Callable[[], int | None],
    found: DriveSettings,
    made: tuple[DriveSettings, str] | None = None,
) -> dict[Path, bytes]:
    """Return the files that bring the history up to date, by their places in the drive.

    The settings were `found` in drive.toml, which is edited by hand and says nothing of when or by
    whom. But a change was made while the log stood where it stands now, so it is written down
    before the log next grows. `made` are settings that a named person is now putting in force.
    """
    if not made and TargetHistory.read(folder).has(found):
        return {}
    commits.wait(folder)  # A commit that is under way may be about to say who made the change.
    recorded = TargetHistory.read(folder)
    history = recorded.with_settings(found, last_ring)
    if made:
        history = history.with_settings(made[0], last_ring, made[1])
    if history == recorded:
        return {}
    changes = {CHANGES_FILE: _CHANGES.dump_json(history.changes, indent=2)}
    return {RULES_FILE: _RULES.dump_json(history.rules, indent=2)} | (
        changes if history.changes else {}
    )


def _read(path: Path, form: TypeAdapter[list[T]], without_it: str) -> list[T]:
    try:
        return form.validate_json(path.read_bytes()) if path.exists() else []
    except (OSError, ValidationError):
        raise DriveError(f"{path} is damaged. Restore it, or delete it to {without_it}.") from None
