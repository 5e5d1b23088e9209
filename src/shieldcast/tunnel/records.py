"""All that is recorded of one tunnel, in memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from shieldcast.arrays import Array
from shieldcast.channels import ATTITUDE, SIMULATED
from shieldcast.geometry.alignment import Alignment
from shieldcast.readers.mapping import Mapped
from shieldcast.settings.schema import DriveSettings
from shieldcast.tunnel.alignment import DesignAxis, direction_of, read_alignment
from shieldcast.tunnel.built_rings import RingSurveys, against_axis, locate, read_rings
from shieldcast.tunnel.ground import Ground, read_ground
from shieldcast.tunnel.rings import ring_chainage
from shieldcast.tunnel.survey import Survey, read_survey
from shieldcast.tunnel.survey_checks import ImportRecord, arrivals


@dataclass(frozen=True)
class Tunnel:
    """A tunnel's frames and settings. Each part is read from the tables when it is first used."""

    name: str
    source: str | None
    """This is the folder that the remedies in messages name, or None for data frames."""
    simulated: bool
    settings: DriveSettings
    log: pl.DataFrame
    """The log holds the rows that have a place, in order, in channel names and units."""
    mapped: Sequence[Mapped]
    """These are the imported tables, in channel names and units."""
    entries: Sequence[ImportRecord]
    """These say when each of those tables was imported."""
    live: bool
    """It is true if the log holds live samples."""

    @property
    def has_attitude(self) -> bool:
        return not set(ATTITUDE).isdisjoint(self.log.columns)

    @cached_property
    def surveyed(self) -> Survey:
        arrived = arrivals(self.entries, self.mapped, self.log, live=self.live)
        return read_survey(self.mapped, arrived, self.ring_surveys.centres, self.log, self.settings)

    @property
    def survey(self) -> pl.DataFrame:
        """Every accepted reading: ring, uplift in mm, time, shield_ring, partial and source."""
        return self.surveyed.readings

    @cached_property
    def ground(self) -> Ground | None:
        """What the ground tables say. Ground columns within a log are in `log`."""
        return read_ground(self.mapped, self.settings, self.alignment)

    @cached_property
    def alignment(self) -> Alignment | None:
        """The design axis: the last one imported."""
        return read_alignment(self.mapped, self.settings)

    @cached_property
    def direction(self) -> int | None:
        """1 if the drive runs the way its alignment does, -1 if against, None if nothing shows."""
        if not self.alignment:
            return None
        stationing = self.alignment.stationing
        if stated := self.settings.machine.chainage_direction:
            return stationing.sign * (1 if stated == "increasing" else -1)
        logged = self.log.get_column("chainage", default=pl.Series(dtype=pl.Float64))
        return direction_of(stationing.station(logged.to_numpy())) or direction_of(
            locate(self.ring_surveys.centres, self.alignment)[0]
        )

    @cached_property
    def route(self) -> DesignAxis | None:
        """The design axis, looking in the direction of drive."""
        if not self.alignment:
            return None
        return DesignAxis(self.alignment, self.direction or self.alignment.stationing.sign)

    def ring_chainage(self, ring: Array, face_chainage: Array) -> Array:
        """Return the chainage of each ring's middle, in m, given the face's as it was finished."""
        return ring_chainage(self.settings, ring, face_chainage, self.route)

    @cached_property
    def ring_surveys(self) -> RingSurveys:
        return read_rings(self.mapped, self.log, self.settings)

    @cached_property
    def built_rings(self) -> pl.DataFrame:
        """Each survey of each ring: its centre and radius in m, its deviations and misfit in mm."""
        return against_axis(self.ring_surveys.centres, self.route)


def labelled(frame: pl.DataFrame, simulated: bool) -> pl.DataFrame:
    """Return a table with the column `simulated`, if its data is."""
    return frame.with_columns(pl.lit(True).alias(SIMULATED)) if simulated else frame
