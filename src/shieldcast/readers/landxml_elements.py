"""The elements of a LandXML alignment, each checked against itself and its neighbours.

Directions are taken from coordinates. Programs disagree on where `dir` is measured from, so it and
the other angles are never used, and may be in any unit.
"""

import cmath
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self
from xml.etree import ElementTree

from shieldcast.errors import InputError
from shieldcast.geometry.plan import Element, HorizontalAlignment
from shieldcast.geometry.profile import Vertex, VerticalAlignment
from shieldcast.geometry.stationing import SLACK

CLOSURE = 0.01
"""Figures that should agree may differ by this many metres, as rounding can make them."""

KINK = math.radians(0.1)


@dataclass(frozen=True)
class Node:
    """A piece of the file, with what is needed to read it and to name it."""

    xml: ElementTree.Element
    where: str
    unit: float
    """Metres in the file's linear unit."""
    points: Mapping[str, ElementTree.Element]

    def child(self, xml: ElementTree.Element, label: str) -> Self:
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
        """The file puts the northing first, as `geometry.plan` does."""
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
        """Programs write a straight's radius as INF or as 0."""
        if self.xml.get(key, "").strip().upper().lstrip("+-") in ("INF", "INFINITY"):
            return 0.0
        return self.hand / radius if (radius := abs(self.length(key))) else 0.0


def read_plan(alignment: Node, notes: list[str]) -> HorizontalAlignment:
    elements: list[Element] = []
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


def _line(node: Node, start: complex, end: complex) -> Element:
    return Element(start, cmath.phase(end - start), node.given("length") or abs(end - start))


def _arc(node: Node, start: complex, end: complex) -> Element:
    if not node.has("Center"):
        curvature = node.curvature("radius")
        return _aimed(Element(start, 0.0, node.length("length"), curvature, curvature), end)
    spoke, last = start - node.point("Center"), end - node.point("Center")
    radius = abs(node.given("radius") or spoke)
    if not spoke or abs(radius - abs(spoke)) > CLOSURE:
        raise node.broken(f"its radius is {radius:.3f} m, but its <Center> is {abs(spoke):.3f} off")
    length = node.given("length")
    # By the chord definition, a stated length counts 100 ft chords and falls short of the arc.
    if not length or node.xml.get("crvType") == "chord":
        length = radius * (node.hand * cmath.phase(last / spoke) % math.tau)
    curvature = node.hand / radius
    return Element(start, cmath.phase(spoke * node.hand * 1j), length, curvature, curvature)


def _spiral(node: Node, start: complex, end: complex) -> Element:
    if (kind := node.xml.get("spiType", "clothoid")).lower() != "clothoid":
        raise node.unsupported(f'the spiral type "{kind}"', '"clothoid"')
    curvatures = map(node.curvature, ("radiusStart", "radiusEnd"))
    element = Element(start, 0.0, node.length("length"), *curvatures)
    if node.has("PI"):
        return replace(element, azimuth=cmath.phase(node.point("PI") - start))
    return _aimed(element, end)


def _aimed(element: Element, end: complex) -> Element:
    """Turn an element that sets out northwards until its chord points at `end`."""
    if element.length <= 0:
        return element
    turn = cmath.phase(end - element.start) - cmath.phase(element.end - element.start)
    return replace(element, azimuth=turn)


SHAPES: dict[str, Callable[[Node, complex, complex], Element]] = {
    "Line": _line,
    "Curve": _arc,
    "Spiral": _spiral,
}


def read_profile(profile: Node) -> VerticalAlignment:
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
