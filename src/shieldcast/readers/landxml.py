"""LandXML files: what the drive keeps of one, and the alignment that is chosen from it.

Directions are taken from coordinates. Programs disagree on where `dir` is measured from, so it and
the other angles are never used, and may be in any unit.
"""

import cmath
import io
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self
from xml.etree.ElementTree import Element, ParseError, tostring

import polars as pl
from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring, iterparse

from shieldcast.errors import InputError
from shieldcast.geometry.alignment import LEVEL_REACH, Alignment, Designed
from shieldcast.geometry.elements import (
    SLACK,
    Equation,
    HorizontalAlignment,
    PlanElement,
    Stationing,
    Vertex,
    VerticalAlignment,
)
from shieldcast.readers.files import check_limit
from shieldcast.readers.mapping import quoted
from shieldcast.readers.table import Table

CLOSURE = 0.01
"""Figures that should agree may differ by this many metres, as rounding can make them."""

KINK = math.radians(0.1)

OPENING = re.compile(r"\s*<(\?xml|!--|!DOCTYPE|(\w+:)?LandXML)")

DOCUMENT = "LandXML document"
"""A drive keeps the file's units, points and alignments in one cell, under this header."""

XML_DEPTH = 100
XML_ELEMENTS = 1_000_000

KEPT = ("Units", "CgPoints", "Alignments")
ALONE = "Export the alignment alone."

METRES = {
    "millimeter": 0.001,
    "centimeter": 0.01,
    "meter": 1.0,
    "kilometer": 1000.0,
    "inch": 0.0254,
    "foot": 0.3048,
    "USSurveyFoot": 1200 / 3937,
    "mile": 1609.344,
}


@dataclass(frozen=True)
class Node:
    """A piece of the file, with what is needed to read it and to name it."""

    xml: Element
    where: str
    unit: float
    """The file's linear unit is this many metres."""
    points: Mapping[str, Element]

    def child(self, xml: Element, label: str) -> Self:
        return replace(self, xml=xml, where=f"{self.where}, {label}")

    def elements(self, path: str) -> Iterator[Self]:
        found = (each for each in self.xml.iterfind(path) if each.tag != "Feature")
        for number, each in enumerate(found, start=1):
            name = f' "{each.get("name")}"' if each.get("name") else ""
            yield self.child(each, f"element {number} <{each.tag}>{name}")

    def broken(self, cause: str) -> InputError:
        return InputError(f"{self.where}: {cause}. Correct it, or export the alignment again.")

    def unsupported(self, what: str, supported: str) -> InputError:
        return InputError(
            f"{self.where}: {what} is not supported, only {supported}. Export the axis as a table "
            "of chainage, easting, northing and elevation, and import that."
        )

    def given(self, key: str) -> float | None:
        return self.length(key) if self.xml.get(key) else None

    def length(self, key: str) -> float:
        if not self.xml.get(key):
            raise self.broken(f"it has no {key}")
        return self.figures(self.xml.attrib[key], key, 1)[0]

    def figures(self, text: str | None, what: str, count: int) -> list[float]:
        try:
            figures = [float(each) * self.unit for each in (text or "").split()]
        except ValueError:
            figures = []
        if len(figures) < count or not all(abs(each) < 1e10 for each in figures[:count]):
            numbers = "a number" if count == 1 else f"{count} numbers"
            raise self.broken(f'its {what}, "{text or ""}", is not {numbers}')
        return figures[:count]

    def has(self, tag: str) -> bool:
        return self.xml.find(tag) is not None

    def point(self, tag: str) -> complex:
        """Return a point as northing + i easting, which is the file's own order."""
        if (found := self.xml.find(tag)) is None:
            raise self.broken(f"it has no <{tag}>")
        if not found.text and (name := found.get("pntRef")):
            if name not in self.points:
                raise self.broken(f'its <{tag}> is the point "{name}", which the file lacks')
            found = self.points[name]
        return complex(*self.figures(found.text, f"<{tag}>", 2))

    @property
    def hand(self) -> int:
        if self.xml.get("rot") not in ("cw", "ccw"):
            raise self.broken('its rot is neither "cw" nor "ccw"')
        return 1 if self.xml.get("rot") == "cw" else -1

    def curvature(self, key: str) -> float:
        """Return 1/m, clockwise positive. Programs write a straight's radius as INF or as 0."""
        if self.xml.get(key, "").strip().upper().lstrip("+-") in ("INF", "INFINITY"):
            return 0.0
        return self.hand / radius if (radius := abs(self.length(key))) else 0.0


def read(name: str, text: str) -> list[Table]:
    """Return a table of one cell, which holds the parts of the file that an alignment needs."""
    try:
        root = _parsed(name, text.lstrip())
    except ParseError as error:
        raise InputError(f"{name} is not whole XML ({error}). Export it again.") from None
    except DefusedXmlException:
        raise InputError(
            f"{name} declares XML entities, which are not read. Export it again with no DOCTYPE."
        ) from None
    for node in root.iter():
        node.text, node.tail = " ".join((node.text or "").split()), None
    if root.tag != "LandXML" or root.find("Alignments/Alignment") is None:
        raise InputError(
            f"{name} is XML, but holds no LandXML <Alignment>. Export the design axis as LandXML, "
            "or as a table of chainage, easting, northing and elevation."
        )
    kept = Element(root.tag)
    kept.extend(node for node in root if node.tag in KEPT)
    return [Table(name, pl.DataFrame({DOCUMENT: [tostring(kept, "unicode")]}))]


def _parsed(name: str, text: str) -> Element:
    """Return the root, without namespaces. Surfaces and the like are dropped as they are read."""
    within: list[Element] = []
    kept = 0
    for event, node in iterparse(io.StringIO(text), ("start", "end")):
        if event == "start":
            node.tag = node.tag.rpartition("}")[2]
            within.append(node)
            kept += within[:2][-1].tag in KEPT
            check_limit(name, len(within), XML_DEPTH, "levels of XML", ALONE)
            check_limit(name, kept, XML_ELEMENTS, "points and elements", ALONE)
        else:
            root = within.pop()
            if len(within) > 1 and within[1].tag not in KEPT:
                within[-1].clear()
    return root


def is_landxml(table: Table) -> bool:
    return table.frame.columns == [DOCUMENT]


def read_design(table: Table, name: str | None, profile: str | None) -> Alignment:
    """Return the alignment of this name, with this profile. Either may be None if it is alone."""
    root, notes = fromstring(table.frame.item()), list[str]()
    name, chosen = _choose(root.findall("Alignments/Alignment"), name, "name", table.name, notes)
    points = {each.get("name", ""): each for each in root.iter("CgPoint")}
    where = f'{table.name}, alignment "{name}"'
    node = Node(chosen, where, _unit(root, table.name, notes), points)
    plan = _plan(node, notes)
    start, end = plan.stations[[0, -1]]
    levels = None
    if profiles := chosen.findall("Profile/ProfAlign"):
        profile, found = _choose(profiles, profile, "profile", where, notes)
        levels = _profile(node.child(found, f'profile "{profile}"'))
        first, last = levels.vertices[0].station, levels.vertices[-1].station
        if first > start + LEVEL_REACH or last < end - LEVEL_REACH:
            notes.append(
                f"{where}: the plan runs from station {start:.3f} to {end:.3f}, but the profile "
                f"from {first:.3f} to {last:.3f}, so the level is not known all along it."
            )
    stationing = Stationing(start, end, list(_equations(node, start, end)))
    return Alignment(where, Designed(plan, levels), stationing, notes)


def _choose(
    nodes: Sequence[Element], wanted: str | None, key: str, where: str, notes: list[str]
) -> tuple[str, Element]:
    named: dict[str, Element] = {}
    for number, node in enumerate(nodes, start=1):
        name = node.get("name") or str(number)
        named[f"{name} ({number})" if name in named else name] = node
    if wanted in named:
        return wanted, named[wanted]
    noun = "alignment" if key == "name" else key
    if len(named) > 1:
        raise InputError(
            f"{where} holds {len(named)} {noun}s: {quoted(named)}. "
            + f'None is named "{wanted}". ' * bool(wanted)
            + f'Choose one, as in --{noun} "{next(iter(named))}", or set alignment.{key} in '
            "drive.toml."
        )
    if wanted:
        notes.append(f'{where} has no {noun} "{wanted}", so its only one is used: {quoted(named)}.')
    return named.popitem()


def _unit(root: Element, file: str, notes: list[str]) -> float:
    units = root.find("Units/*[@linearUnit]")
    if units is None or (name := units.attrib["linearUnit"]) not in METRES:
        raise InputError(
            f"{file}, <Units>: it gives no linearUnit that is known. Set it to one of "
            f"{', '.join(METRES)}."
        )
    # The schema keeps elevationUnit for attributes such as ellipsoidHeight.
    other = units.get("elevationUnit", name)
    if other != name and not (other == "feet" and name in ("foot", "USSurveyFoot")):
        notes.append(
            f"{file}: levels are read in its linearUnit, {name}, although its elevationUnit is "
            f"{other}. Check one with `shieldcast alignment`."
        )
    return METRES[name]


def _equations(alignment: Node, start: float, end: float) -> Iterator[Equation]:
    found = enumerate(alignment.xml.findall("StaEquation"), start=1)
    nodes = [alignment.child(each, f"<StaEquation> {number}") for number, each in found]
    last, earliest = Equation(start, start), start - CLOSURE
    for node in sorted(nodes, key=lambda each: each.given("staInternal") or 0.0):
        station, back = node.given("staInternal"), node.given("staBack")
        if station is None:
            station = last.station + last.sign * (node.length("staBack") - last.ahead)
        if not earliest <= station <= end + CLOSURE:
            raise node.broken(
                f"its station, {station:.3f}, is not between {max(earliest, start):.3f} and the "
                f"alignment's end at {end:.3f}"
            )
        reached = last.ahead + last.sign * (station - last.station)
        if back is not None and abs(back - reached) > CLOSURE:
            raise node.broken(f"staBack is {back:.3f} m, but the chainage there is {reached:.3f}")
        sign = -1 if node.xml.get("staIncrement") == "decreasing" else 1
        last = Equation(max(station, start), node.length("staAhead"), sign)
        earliest = station + SLACK
        if station < end - SLACK:
            yield last


def _plan(alignment: Node, notes: list[str]) -> HorizontalAlignment:
    elements: list[PlanElement] = []
    for node in alignment.elements("CoordGeom/*"):
        if node.xml.tag not in SHAPES:
            raise node.unsupported("this element", "<Line>, <Curve> and <Spiral>")
        start, end = node.point("Start"), node.point("End")
        if elements and (gap := abs(start - elements[-1].end)) > CLOSURE:
            raise node.broken(f"it starts {gap:.3f} m from the end of the element before it")
        if abs(end - start) < SLACK and abs(node.given("length") or 0) < SLACK:
            continue  # It has no length, so there is nothing to leave out.
        element = SHAPES[node.xml.tag](node, start, end)
        if element.length <= 0:
            raise node.broken("its length is not above zero")
        if (miss := abs(element.end - end)) > CLOSURE:
            raise node.broken(f"followed from its <Start>, it misses its <End> by {miss:.3f} m")
        turn = element.azimuth - elements[-1].end_azimuth if elements else 0.0
        if (kink := abs(math.remainder(turn, math.tau))) > KINK:
            finding = f"it starts at {math.degrees(kink):.2f}° to the element before it"
            if kink > math.pi / 2:
                raise node.broken(finding)
            notes.append(f"{node.where}: {finding}. No shield can follow a corner, so check it.")
        elements.append(element)
    if not elements:
        raise alignment.broken("it has no <Line>, <Curve> or <Spiral> in a <CoordGeom>")
    plan = HorizontalAlignment(alignment.given("staStart") or 0.0, elements)
    stated, length = alignment.given("length"), plan.stations[-1] - plan.start
    if stated and abs(stated - length) > CLOSURE * len(elements):
        notes.append(
            f"{alignment.where}: its length is given as {stated:.3f} m, but its elements make "
            f"{length:.3f} m. Check that none is missing."
        )
    return plan


def _line(node: Node, start: complex, end: complex) -> PlanElement:
    return PlanElement(start, cmath.phase(end - start), node.given("length") or abs(end - start))


def _arc(node: Node, start: complex, end: complex) -> PlanElement:
    if not node.has("Center"):
        curvature = node.curvature("radius")
        return _aimed(PlanElement(start, 0.0, node.length("length"), curvature, curvature), end)
    spoke, last = start - node.point("Center"), end - node.point("Center")
    radius = abs(node.given("radius") or spoke)
    if not spoke or abs(radius - abs(spoke)) > CLOSURE:
        raise node.broken(f"its radius is {radius:.3f} m, but its <Center> is {abs(spoke):.3f} off")
    length = node.given("length")
    # By the chord definition, a stated length counts 100 ft chords and falls short of the arc.
    if not length or node.xml.get("crvType") == "chord":
        length = radius * (node.hand * cmath.phase(last / spoke) % math.tau)
    curvature = node.hand / radius
    return PlanElement(start, cmath.phase(spoke * node.hand * 1j), length, curvature, curvature)


def _spiral(node: Node, start: complex, end: complex) -> PlanElement:
    if (kind := node.xml.get("spiType", "clothoid")).lower() != "clothoid":
        raise node.unsupported(f'the spiral type "{kind}"', '"clothoid"')
    curvatures = map(node.curvature, ("radiusStart", "radiusEnd"))
    element = PlanElement(start, 0.0, node.length("length"), *curvatures)
    if node.has("PI"):
        return replace(element, azimuth=cmath.phase(node.point("PI") - start))
    return _aimed(element, end)


def _aimed(element: PlanElement, end: complex) -> PlanElement:
    """Turn an element that sets out northwards until its chord points at `end`."""
    if element.length <= 0:
        return element
    turn = cmath.phase(end - element.start) - cmath.phase(element.end - element.start)
    return replace(element, azimuth=turn)


SHAPES: dict[str, Callable[[Node, complex, complex], PlanElement]] = {
    "Line": _line,
    "Curve": _arc,
    "Spiral": _spiral,
}


def _profile(profile: Node) -> VerticalAlignment:
    nodes = list(profile.elements("*"))
    for node in nodes:
        if node.xml.tag not in ("PVI", "ParaCurve", "UnsymParaCurve", "CircCurve"):
            raise node.unsupported("this element", "<PVI>, and parabolic and circular curves")
    if len(nodes) < 2:
        raise profile.broken("it needs at least two points")
    corners = [node.figures(node.xml.text, "station and elevation", 2) for node in nodes]
    grades = []
    for node, (before, after) in zip(nodes[1:], pairwise(corners), strict=True):
        if after[0] <= before[0]:
            raise node.broken(f"its station, {after[0]:.3f}, is not beyond the one before it")
        grades.append((after[1] - before[1]) / (after[0] - before[0]))
    sides = pairwise([grades[0], *grades, grades[-1]])
    vertices = []
    for node, (station, level), (entry, exit) in zip(nodes, corners, sides, strict=True):
        if node.xml.tag != "PVI" and node in (nodes[0], nodes[-1]):
            raise node.broken("a curve needs a grade on each side, so a profile ends on a <PVI>")
        vertices.append(_vertex(node, station, level, entry, exit))
    for node, (last, vertex) in zip(nodes[1:], pairwise(vertices), strict=True):
        overlap = last.station + last.after - (vertex.station - vertex.before)
        if overlap > 10 * CLOSURE:
            raise node.broken(f"it overlaps the element before it by {overlap:.3f} m")
    return VerticalAlignment(vertices)


def _vertex(node: Node, station: float, level: float, entry: float, exit: float) -> Vertex:
    match node.xml.tag:
        case "ParaCurve":
            reach = [node.length("length") / 2] * 2
        case "UnsymParaCurve":
            reach = [node.length("lengthIn"), node.length("lengthOut")]
        case "CircCurve" if turn := abs(math.atan(exit) - math.atan(entry)):
            radius = abs(node.given("radius") or node.length("length") / turn)
            length = node.given("length") or radius * turn
            # A disagreement counts by how far it moves the curve at its middle.
            if abs(length - radius * turn) * turn / 8 > CLOSURE / 2:
                raise node.broken(
                    f"its length is {length:.3f} m, but its radius and grades make it "
                    f"{radius * turn:.3f} m"
                )
            return Vertex.circular(station, level, radius, entry, exit)
        case _:
            reach = [0.0, 0.0]
    if min(reach) < 0:
        raise node.broken("its length is below zero")
    return Vertex(station, level, reach[0], reach[1])
