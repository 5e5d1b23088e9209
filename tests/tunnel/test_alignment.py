import itertools
import re

import numpy as np
import polars as pl
import pytest
from scipy.integrate import cumulative_trapezoid

import shieldcast
from shieldcast import InputError, alignment_at
from shieldcast.drive.store import Drive
from shieldcast.sensing.drives import judged

# A straight, a clothoid into R 300 to the right, that arc, and a clothoid on to R 600.
ALONG = np.linspace(0, 300, 30_001)
CURVATURE = np.interp(ALONG, [100, 140, 240, 300], [0, 1 / 300, 1 / 300, 1 / 600])
AZIMUTH = np.radians(350) + cumulative_trapezoid(CURVATURE, ALONG, initial=0)
PLACE = 4e6 + 5e5j + cumulative_trapezoid(np.exp(1j * AZIMUTH), ALONG, initial=0)
GRADIENT = np.interp(ALONG, [120, 180], [-0.02, 0.01])
LEVEL = -10 + cumulative_trapezoid(GRADIENT, ALONG, initial=0)


def landxml(unit="meter", size=1.0, more="", name="East"):
    def point(tag, place):
        return f"<{tag}>{place.real / size:.5f} {place.imag / size:.5f}</{tag}>"

    def ends(first, last):
        return point("Start", PLACE[100 * first]) + point("End", PLACE[100 * last])

    centre = PLACE[14_000] + 300j * np.exp(1j * AZIMUTH[14_000])
    return f"""<?xml version="1.0"?>
<LandXML xmlns="http://www.landxml.org/schema/LandXML-1.2">
<Units><Metric linearUnit="{unit}" directionUnit="grads" angularUnit="decimal dd.mm.ss"/></Units>
<Alignments><Alignment name="{name}" staStart="{12_000 / size}"><CoordGeom>
<Line dir="11.1111">{ends(0, 100)}</Line>
<Spiral spiType="clothoid" rot="cw" length="{40 / size}" radiusStart="INF" radiusEnd="{300 / size}">
{ends(100, 140)}</Spiral>
<Curve name="C1" rot="cw" radius="{300 / size}">{ends(140, 240)}{point("Center", centre)}</Curve>
<Spiral rot="cw" length="{60 / size}" radiusStart="{300 / size}" radiusEnd="{600 / size}">
{ends(240, 300)}</Spiral></CoordGeom>{more}
<Profile><ProfAlign name="Axis"><PVI>{12_000 / size} {-10 / size}</PVI>
<ParaCurve length="{60 / size}">{12_150 / size} {-13 / size}</ParaCurve>
<PVI>{12_300 / size} {-11.5 / size}</PVI></ProfAlign></Profile>
</Alignment></Alignments></LandXML>"""


def points(every=1.0, places=3):
    at = slice(None, None, round(100 * every))
    columns = (12_000 + ALONG, PLACE.imag, PLACE.real, LEVEL)
    names = ("chainage", "easting", "northing", "elevation")
    return pl.DataFrame({n: c[at].round(places) for n, c in zip(names, columns, strict=True)})


@pytest.fixture
def load(tmp_path, write):
    def load(source, name="axis.xml", **options):
        source = write(name, source) if isinstance(source, str) else source
        return shieldcast.import_files(tmp_path / "east", source, **options)

    return load


@pytest.fixture
def east(tmp_path):
    return tmp_path / "east"


def assert_on_design(drive, within):
    for at in (0, 5_050, 12_525, 19_000, 27_010, 30_000):
        point = alignment_at(drive, 12_000 + ALONG[at])
        assert abs(complex(point.northing, point.easting) - PLACE[at]) < within
        assert point.elevation == pytest.approx(LEVEL[at], abs=within)
        assert point.azimuth == pytest.approx(np.degrees(AZIMUTH[at]) % 360, abs=30 * within)
        assert point.gradient == pytest.approx(1000 * GRADIENT[at], abs=300 * within)


@pytest.mark.parametrize(
    ("unit", "size"),
    [("meter", 1), ("foot", 0.3048), ("USSurveyFoot", 1200 / 3937), ("millimeter", 0.001)],
)
def test_landxml_gives_the_design_in_the_file_s_own_units(load, east, unit, size):
    imported = load(landxml(unit, size))
    assert (imported.kinds, imported.notes, imported.left_out) == (["alignment"], [], [])
    assert_on_design(east, 1e-4)
    assert alignment_at(east, "K12+190").radius == pytest.approx(300)
    assert alignment_at(east, "K12+270").radius == pytest.approx(400)
    assert alignment_at(east, "K12+050").radius is None


@pytest.mark.parametrize(
    "curve",
    [
        '<CircCurve radius="-2000" length="60">12150 -13</CircCurve>',
        '<CircCurve length="60">12150 -13</CircCurve>',
        '<UnsymParaCurve lengthIn="30" lengthOut="30">12150 -13</UnsymParaCurve>',
    ],
)
def test_each_kind_of_vertical_curve_is_read(load, east, curve):
    load(re.sub("<ParaCurve.*</ParaCurve>", curve, landxml()))
    assert_on_design(east, 0.001)


def test_named_points_no_centre_no_profile_and_falling_chainage_are_read(load, east):
    falling = '<StaEquation staInternal="12000" staAhead="900" staIncrement="decreasing"/>'
    text = re.sub("<Center>.*</Center>|(?s:<Profile>.*</Profile>)", "", landxml(more=falling))
    origin = '<CgPoints><CgPoint name="P1">4000000 500000</CgPoint></CgPoints><Alignments>'
    text = re.sub("<Start>.*?</Start>", '<Start pntRef="P1"/>', text, count=1)
    text = text.replace("<Alignments>", origin).replace('name="C1"', 'length="100"')
    assert "gives no levels" in load(text).notes[0]
    point = alignment_at(east, 700)
    assert (point.easting, point.elevation) == pytest.approx((PLACE[20_000].imag, None), abs=1e-4)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gb18030"])
def test_landxml_is_read_in_any_encoding(load, east, tmp_path, encoding):
    (tmp_path / "axis.xml").write_text(landxml(name="地铁三号线区间隧道左线"), encoding=encoding)
    load(tmp_path / "axis.xml")
    assert "左线" in alignment_at(east, 12_000).alignment


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("clothoid", "bloss", 'element 2 <Spiral>: the spiral type "bloss" is not supported'),
        ("</CoordGeom>", "<Chain>1 2</Chain></CoordGeom>", "element 5 <Chain>: this element is"),
        ('radius="300.0"', 'radius="310"', 'element 3 <Curve> "C1": its radius is 310'),
        ('radius="300.0"', 'radius="x"', '<Curve> "C1": its radius, "x", is not a number'),
        ('"C1" rot="cw"', '"C1" rot="ccw"', '"C1": it starts at 180.00° to the element before'),
        ('"C1" rot="cw"', '"C1"', '"C1": its rot is neither'),
        ('length="40.0"', 'length="41"', "element 2 <Spiral>: followed .* misses its <End>"),
        ('length="40.0"', 'length="0"', "element 2 <Spiral>: its length is not above zero"),
        ('length="40.0"', "", "element 2 <Spiral>: it has no length"),
        ("<Curve.*</Curve>", "", "element 3 <Spiral>: it starts 99.5.* m from the end"),
        ("<Start>4000000.0", "<Start>nan ", "element 1 <Line>: its <Start>"),
        ("ParaCurve", "Spline", 'profile "Axis", element 2 <Spline>: this element is not'),
        ('Curve length="60.0"', 'Curve length="400"', "element 2 <ParaCurve>: it overlaps"),
        ("<PVI>12300", "<PVI>12100", "element 3 <PVI>: its station, 12100.000, is not beyond"),
        ("<Profile>", '<StaEquation staInternal="9" staAhead="1"/><Profile>', "<StaEquation> 1"),
        ('"meter"', '"cubit"', "no linearUnit that is known"),
        ("</LandXML>", "", "is not whole XML"),
        ("Alignments", "Surfaces", "holds no LandXML <Alignment>"),
        ("<LandXML ", '<!DOCTYPE a [<!ENTITY b "c">]><LandXML ', "declares XML entities"),
    ],
)
def test_a_broken_or_unsupported_element_is_refused_by_name(load, east, old, new, message):
    with pytest.raises(InputError, match=f"axis.xml.*{message}"):
        load(re.sub(old, new, landxml()))
    assert not east.exists()


def test_one_of_several_alignments_and_profiles_is_chosen_by_name(load, east):
    west = re.search("<Alignment .*</Alignment>", landxml(name="West"), re.S)[0]
    rail = (
        '<Profile><ProfAlign name="Rail"><PVI>12000 1</PVI><PVI>12300 1</PVI></ProfAlign></Profile>'
    )
    text = landxml(more=rail).replace("</Alignments>", f"{west}</Alignments>")
    with pytest.raises(InputError, match=r'2 alignments: "East", "West".*--alignment'):
        load(text)
    with pytest.raises(InputError, match=r'2 profiles: "Rail", "Axis".*None is named "Road"'):
        load(text, alignment="East", profile="Road")
    load(text, alignment="East", profile="Rail")
    assert alignment_at(east, 12_000).elevation == 1
    shieldcast.import_files(east, profile="Axis")
    assert alignment_at(east, 12_000).elevation == -10


@pytest.mark.parametrize(
    ("ahead", "refused", "cause"), [(13_000, 12_500, "gap"), (12_190, 12_195, "comes twice")]
)
def test_a_station_equation_moves_chainages_and_nothing_else(load, east, ahead, refused, cause):
    load(landxml(more=f'<StaEquation staInternal="12200" staBack="12200" staAhead="{ahead}"/>'))
    again = east.with_name("again")
    shieldcast.import_files(again, shieldcast.export(east, "alignment"))
    for drive in (east, again):
        point = alignment_at(drive, ahead + 50)
        assert (point.easting, point.elevation) == pytest.approx(
            (PLACE[25_000].imag, LEVEL[25_000]), abs=1e-4
        )
        assert np.diff(
            judged(Drive.open(drive)).route.distance([12_150, ahead + 50])
        ) == pytest.approx(100)
        with pytest.raises(InputError, match=cause):
            alignment_at(drive, refused)


@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1)])
def test_a_table_of_points_gives_the_design_in_either_order(load, east, order):
    rows = points()[order].iter_rows()
    lines = (f"K{c // 1000:.0f}+{c % 1000:07.3f},{n},{e},{z},350" for c, e, n, z in rows)
    imported = load("\n".join(["里程,北坐标(N),东坐标(E),高程,方位角", *lines]), "axis.csv")
    assert imported.kinds == ["alignment"]
    assert_on_design(east, 0.001)


@pytest.mark.parametrize("every", [0.2, 1, 5])
def test_rounded_points_give_a_smooth_heading_and_steady_sections(load, east, every):
    load(points(every))
    route = judged(Drive.open(east)).route
    distance = route.distance(12_000 + ALONG[::100])
    error = np.diff(route.heading(distance)[:, 0] - 1000 * AZIMUTH[::100])
    assert np.abs(error[np.r_[5:85, 155:225]]).max() < 0.04
    assert np.abs(error).max() < 0.2
    sections = [name for name, _ in itertools.groupby(route.section(distance))]
    assert sections == ["straight", "transition", "right curve", "transition"]


def test_points_scattered_by_millimetres_still_give_steady_sections(load, east):
    noise = np.random.default_rng(0).normal(0, 0.003, (2, 301))
    load(points().with_columns(pl.col("easting") + noise[0], pl.col("northing") + noise[1]))
    route = judged(Drive.open(east)).route
    assert set(route.section(12_000 + np.arange(75))) == {"straight"}
    assert set(route.section(12_000 + np.arange(165, 215))) == {"right curve"}


@pytest.mark.parametrize(
    ("column", "slip", "message"),
    [
        ("northing", 1.0, "rows 50 and 51"),
        ("chainage", 1000.0, "rows 50 and 51"),
        ("easting", 0.1, "row 51.*to one side"),
        ("elevation", 1.0, "row 51.*above or below"),
    ],
)
def test_a_mistyped_axis_point_is_refused_by_row(load, column, slip, message):
    with pytest.raises(InputError, match=message):
        load(points().with_columns(pl.col(column) + slip * (pl.int_range(pl.len()) == 50)))


def test_a_lone_jump_in_chainage_is_taken_for_an_equation_and_said_to_be(load, east):
    jumped = points().with_columns(pl.col("chainage") + 500 * (pl.col("chainage") >= 12_200))
    assert "row 201: the chainage jumps by 500.00" in load(jumped).notes[0]
    assert alignment_at(east, 12_750).easting == pytest.approx(PLACE[25_000].imag, abs=0.001)


def test_x_and_y_are_never_guessed(load, east):
    table = points().rename({"easting": "Y", "northing": "X"})
    with pytest.raises(InputError, match="swap left and right"):
        load(table)
    load(table, columns={"X": "northing", "Y": "easting"})
    assert_on_design(east, 0.001)


def test_a_drive_against_chainage_meets_the_mirror_image(load, east):
    load(landxml())
    along = judged(Drive.open(east)).route
    load(pl.DataFrame({"chainage": [12_290, 0, 12_288, 12_287, 12_286], "head_vertical": 1.0}))
    against = judged(Drive.open(east)).route
    chainage = np.array([12_400, 12_200, 12_050, np.nan])
    ahead, back = (each.heading(each.distance(chainage)) for each in (along, against))
    assert np.diff(against.distance(chainage))[:2] == pytest.approx([200, 150])
    assert (back - ahead)[:3, 0] % (2000 * np.pi) == pytest.approx(1000 * np.pi)
    assert back[:, 1] == pytest.approx([-10, -10, 20, np.nan], nan_ok=True)
    assert against.section(against.distance(chainage)).tolist() == [
        "off the alignment",
        "left curve",
        "straight",
        "off the alignment",
    ]
    assert alignment_at(east, 12_200).radius == pytest.approx(-300)
    assert along.digest != against.digest == judged(Drive.open(east)).route.digest


def test_a_later_alignment_replaces_the_earlier_until_that_is_imported_again(load, east):
    load(landxml())
    moved = points().with_columns(pl.col("easting") + 0.05)
    assert "the data frame replaces axis.xml" in load(moved).notes[0]
    assert alignment_at(east, 12_000).easting == pytest.approx(500_000.05, abs=1e-6)
    assert "axis.xml replaces the data frame" in load(landxml()).notes[0]
    assert alignment_at(east, 12_000).easting == 500_000
    assert load(landxml()).notes == []
    assert load(shieldcast.export(east, "alignment")).added == []


def test_boreholes_with_coordinates_are_ground_and_take_their_depth_from_the_axis(load, east):
    holes = points(150).with_columns(borehole=pl.Series(["A", "B", "C"]), elevation=5.0)
    assert load(holes).kinds == ["ground"]
    load(landxml())
    toml = east / "drive.toml"
    toml.write_text(toml.read_text("utf-8").replace("# diameter = 8.84", "diameter = 6"), "utf-8")
    depth = Drive.open(east).ground.at(np.zeros(2), np.array([12_000.0, 12_100]))["depth"]
    assert depth.to_list() == pytest.approx([12, 14])


@pytest.mark.parametrize("name", ["stn01", "stn02"])
def test_public_alignments_meet_their_published_tables(real_drives, load, east, name):
    folder = real_drives.parent / "alignment" / name
    assert load(next(folder.glob("*.xml"))).notes == []
    shape = judged(Drive.open(east)).alignment.shape
    plan, levels = (
        pl.read_csv(folder / f"Alignment_{plane}.csv") for plane in ("horizontal", "vertical")
    )
    starts = (plan["Start Point Y"].to_numpy() + 1j * plan["Start Point X"].to_numpy())[1:]
    ends = np.array([each.end for each in shape.plan.elements[:-1]])
    assert np.abs(ends - starts).max() < 0.001
    pose = shape.at(shape.plan.start + levels["Start Dist Along"].to_numpy())
    assert pose.elevation == pytest.approx(levels["Start Height"].to_numpy(), abs=0.001)
