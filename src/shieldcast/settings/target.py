"""The engineer's own target line, as drive.toml gives it: a height, or points in both planes."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from shieldcast import wording as say
from shieldcast.channels import PLANES
from shieldcast.phrases import Phrase, clauses, listed, sentences
from shieldcast.readers.cells import metres_of
from shieldcast.settings.document import Section


def _in_metres(chainage: object) -> object:
    if not isinstance(chainage, str):
        return chainage
    if (metres := metres_of(chainage)) is None:
        raise ValueError(f'"{chainage}" is not a chainage. Write it as 12340.5 or "K12+340.5".')
    return metres


class TargetPoint(Section):
    """One point of the engineer's line.

    Attributes
    ----------
    ring : int or None
        The ring at which it lies, unless it has a chainage.
    chainage : float or None
        Its chainage in m, unless it has a ring.
    horizontal, vertical : float or None
        In mm from the design axis, right and up positive. None leaves that plane to other points.
    """

    ring: int | None = Field(default=None, ge=-(10**9), le=10**9)
    chainage: Annotated[float | None, BeforeValidator(_in_metres)] = None
    horizontal: float | None = None
    vertical: float | None = None

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if (self.ring is None) == (self.chainage is None):
            raise ValueError("give each point either a ring or a chainage.")
        if self.horizontal is None and self.vertical is None:
            raise ValueError(f"the point at {self.place} needs horizontal, vertical or both.")
        return self

    @property
    def place(self) -> Phrase:
        if self.chainage is None:
            return Phrase("ring {ring}", ring=self.ring)
        return Phrase("chainage {chainage:.3f}", chainage=self.chainage)

    @property
    def words(self) -> Phrase:
        given = (each for each in PLANES if getattr(self, each) is not None)
        offsets = listed(say.offset(getattr(self, plane), plane, "mm") for plane in given)
        return Phrase("{offsets} at {place}", offsets=offsets, place=self.place)


def _along_the_drive(points: Sequence[TargetPoint]) -> Sequence[TargetPoint]:
    """Only the drive can show the order of chainages, since they may fall, or jump."""
    for first, second in pairwise(points):
        if (first.ring is None) != (second.ring is None):
            raise ValueError(
                f"{first.place} and {second.place} are mixed. Give every point by ring, or every "
                "point by chainage."
            )
        if (first.ring, first.chainage) == (second.ring, second.chainage):
            raise ValueError(f"{first.place} is given twice. Give both planes in one point.")
        if first.ring is not None and second.ring is not None and second.ring < first.ring:
            raise ValueError(
                f"{second.place} is listed after {first.place}. List the points in the order in "
                "which the shield reaches them."
            )
    return points


TargetPoints = Annotated[tuple[TargetPoint, ...], AfterValidator(_along_the_drive)]


class OwnLine(BaseModel):
    """What the engineer has set of the target line.

    Attributes
    ----------
    height : float or None
        ``steering.target``: one height in mm above the design axis.
    points : tuple of TargetPoint
        ``steering.target_points``, in the order in which the shield reaches them.
    return_radius : float or None
        ``steering.return_radius``: the least radius of a bend, in m.
    """

    model_config = ConfigDict(frozen=True)

    height: float | None = None
    points: tuple[TargetPoint, ...] = ()
    return_radius: float | None = None

    def points_in(self, plane: str) -> list[TargetPoint]:
        return [point for point in self.points if getattr(point, plane) is not None]

    def sets(self, plane: str) -> bool:
        return bool(self.points_in(plane)) or (plane == "vertical" and self.height is not None)

    @property
    def words(self) -> str:
        parts = [point.words for point in self.points]
        if self.height is not None:
            height = say.offset(self.height, "vertical", "mm")
            parts.insert(0, Phrase("{height} throughout", height=height))
        parts = parts or [Phrase("no line of the engineer's own")]
        if self.return_radius:
            parts.append(Phrase("a return radius of {radius:g} m", radius=self.return_radius))
        return clauses(parts)


@dataclass(frozen=True)
class TargetChange:
    """One change to the engineer's line.

    Attributes
    ----------
    at : datetime
        When it was made or, for an edit of drive.toml by hand, when it was first seen.
    ring : int or None
        The ring that was being built. It is None for a line that holds from the drive's start.
    by : str or None
        Who made it. It is None for an edit by hand.
    before, after : OwnLine
        The line as it was, and as it became.
    """

    at: datetime
    ring: int | None
    by: str | None
    before: OwnLine
    after: OwnLine


def change_in_words(before: OwnLine, after: OwnLine, by: str | None) -> str:
    by_hand = Phrase("drive.toml was edited by hand, so the editor is not known.")
    return sentences(
        Phrase("Set to: {after}. Before: {before}.", after=after.words, before=before.words),
        None if by else by_hand,
    )
