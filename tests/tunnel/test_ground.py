import csv
from collections import defaultdict

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal

from shieldcast import export, import_files
from shieldcast.drive.store import Drive
from shieldcast.errors import InputError, NotEnoughDataError
from shieldcast.sensing.drives import review
from shieldcast.settings import document

NAN = np.nan
LAYERS = (
    "Borehole,From (m),To (m),Stratum\n"
    "BH1,0,4,Fill\n,4,11,Clay\n,11,30,Sand\nBH2,0,2,Fill\n,2,14,Clay\n,14,30,Sand\n"
)
STRATA = "Stratum,Unit weight (kN/m3),c (kPa)\nfill,17,5\nclay,18,30\nsand,20,0\n"
HOLES = "Borehole,Chainage,Ground level,Axis elevation\nBH-01,K1+000,10,-2\nBH-02,K1+100,12,-3\n"
AGS = """"GROUP","LOCA"
"HEADING","LOCA_ID","LOCA_GL","LOCA_CNGE"
"UNIT","","m",""
"TYPE","ID","2DP","X"
"DATA","A","5.00","0+100"

"GROUP","GEOL"
"HEADING","LOCA_ID","GEOL_TOP","GEOL_BASE","GEOL_DESC"
"UNIT","","cm","cm",""
"DATA","A","0","3000","Soft, grey CLAY"

"GROUP","LDEN"
"HEADING","LOCA_ID","SAMP_TOP","SPEC_DPTH","LDEN_BDEN"
"UNIT","","m","m","kg/m3"
"DATA","A","3.00","","2000"

"GROUP","CONS"
"HEADING","LOCA_ID","SAMP_TOP","CONS_IVR","CONS_INCF","CONS_INMV"
"UNIT","","m","","kPa","m2/MN"
"DATA","A","3.00","1.1","100","0.9"
"DATA","A","3.00","1.0","200","0.4"
"DATA","A","3.00","0.9","1","0.1"
"DATA","A","3.00","0.95","200","0.2"
"""


@pytest.fixture
def site(tmp_path):
    return tmp_path / "site"


@pytest.fixture
def ground(site, write):
    """Import texts or files, and set sections of drive.toml. Return the ground and its notes."""
    names = (f"{letter}.csv" for letter in "abcdefgh")

    def ground(*sources, columns=None, **sections):
        files = [write(next(names), each) if isinstance(each, str) else each for each in sources]
        import_files(site, *files, columns=columns)
        toml = (site / "drive.toml").read_text("utf-8")
        for section, values in sections.items():
            toml = document.with_values(toml, section, values)
        (site / "drive.toml").write_text(toml, "utf-8")
        drive = Drive.open(site)
        return drive.ground, "\n".join(review(drive))

    return ground


def along(ground, chainages):
    return ground.at(np.full(len(chainages), NAN), np.array(chainages, dtype=float))


def by_pixels(layers, axis_depth, diameter):
    """Average (top, base, value) over the pixels of a face, less those with no value."""
    grid = (np.arange(1500) + 0.5) / 1500 * diameter - diameter / 2
    inside = np.hypot(*np.meshgrid(grid, grid)) < diameter / 2
    values = np.full(len(grid), NAN)
    for top, base, value in layers:
        values[(axis_depth + grid >= top) & (axis_depth + grid < base)] = value
    pixels = np.broadcast_to(values[:, None], inside.shape)[inside]
    return np.nanmean(pixels) if np.isnan(pixels).mean() < 0.5 else NAN


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Ring,Cohesion\n1,10\n21,30\n", [10, 19, 20, 30, None]),
        ("From ring,To ring,Cohesion\n1,10,10\n11,21,30\n", [10, 10, 30, 30, None]),
        ("环号,黏聚力(MPa)\n1~10,0.01\n11-21,0.03\n", [10, 10, 30, 30, None]),
        ("Chainage,Cohesion\nK12+341,30\nK12+301,10\n", [10, 19, 20, 30, None]),
        (
            "起始里程,终止里程,粘聚力\nK12+300,K12+320,10\nK12+320,K12+341.5,30\n",
            [10, 10, 30, 30, None],
        ),
        ("From (m),To (m),c (kPa)\n12320,12300,10\n12342,12320,30\n", [10, 10, 30, 30, None]),
        ("里程,黏聚力\nK12+300~K12+320,10\nK12+320~K12+342,30\n", [10, 10, 30, 30, None]),
    ],
)
def test_tables_by_ring_or_chainage(ground, text, expected):
    ring = np.array([1.0, 10, 11, 21, 22])
    found = ground(text)[0].at(ring, 12299 + 2 * ring)
    assert found.to_dict(as_series=False) == {"cohesion": expected}


def test_stretches_may_name_a_stratum_and_a_later_file_holds(ground):
    found, _ = ground("Rings,Stratum\n1-5,Clay\n6-9,Sand\n", STRATA, "Rings,Cohesion\n5-6,7\n")
    rows = found.at(np.array([4.0, 5, 6, 7]), np.full(4, NAN)).rows()
    assert rows == [(30, 18), (7, 18), (7, 20), (0, 20)]


def test_layers_are_weighed_by_their_share_of_the_face(ground):
    found, notes = ground(HOLES, STRATA, LAYERS, machine={"diameter": 8})
    table = along(found, [1025, 999, NAN])
    # A quarter of the way along, the axis is at -2.25 m: 12.25 m down one hole, 14.25 the other.
    first = by_pixels([(4, 11, 30), (11, 30, 0)], 12.25, 8)
    second = by_pixels([(2, 14, 30), (14, 30, 0)], 14.25, 8)
    assert table.row(0, named=True) == pytest.approx(
        {
            "cohesion": 0.75 * first + 0.25 * second,
            "unit_weight": 20 - (0.75 * first + 0.25 * second) / 15,
            "overburden": 0.75 * (4 * 17 + 4.25 * 18) + 0.25 * (2 * 17 + 8.25 * 18),
            "depth": 10.5 + 2.25 - 4,
        },
        rel=2e-3,
    )
    assert table[1:].rows() == [(None,) * 4] * 2
    assert notes == ""


def test_the_tunnel_s_level_is_a_separate_input(ground):
    holes = "Borehole,Chainage,Elevation,Depth\nBH1,0,10,30\nBH2,100,10,30\n"
    found, notes = ground(LAYERS, STRATA, holes, machine={"diameter": 8})
    assert "The tunnel's depth is not known at BH1, BH2" in notes
    assert found.at(np.ones(1), np.ones(1), axis_elevation=np.array([-10.0]))["depth"][0] == 16
    assert along(ground(ground={"axis_depth": 9})[0], [50])["depth"][0] == 5
    assert along(ground("Chainage,Cover\n0,6\n100,8\n")[0], [50])["overburden"][0] == 7 * 18 - 3


def test_each_missing_piece_is_named_with_what_to_set(ground):
    log = "Ring,Head vertical\n1,5\n2,6\n"
    assert "Boreholes with no chainage are not used: BH1, BH2" in ground(log, LAYERS)[1]
    notes = ground(HOLES + "BH3,K1+200,12,-3\n")[1]
    for remedy in ("machine.diameter", "machine.first_ring_chainage", "no layers: BH3", "Fill, Cl"):
        assert remedy in notes
    machine = {"diameter": 8, "ring_width": 2, "first_ring_chainage": 999}
    assert "does not cover 1 of the log's 2 rings" in ground(STRATA, machine=machine)[1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Borehole,Top,Base\nA,0,5\nA,4,9\n", r"a\.csv, row 3 \(A, 4.0 to 9.0 m\): the layer over"),
        ("Borehole,Top,Base\nA,12,5\n", "must be depths"),
        ("From,To,Cohesion\n1,50,20\n", "From=chainage_from"),
        ("Borehole,Rig\nA,5\n", "not recognised as ground"),
        (AGS.replace('"0","3000",', '"0",'), "line 10: it does not match"),
        ('"**PROJ"\n"*PROJ_ID"\n', "AGS3"),
    ],
)
def test_a_mistake_is_refused_with_its_place(ground, text, message):
    with pytest.raises(InputError, match=message):
        ground(text)


def test_layers_may_be_known_by_their_chainage_alone(ground):
    text = "里程,层底深度,含水率\n100,10,20\n,30,40\n200,30,50\n"
    found, _ = ground(text, machine={"diameter": 6}, ground={"axis_depth": 10})
    assert along(found, [100, 150])["water_content"].to_list() == pytest.approx([30, 40])


@pytest.mark.parametrize("ending", ["\n", " \r\n"])
def test_ags_units_are_honoured(ground, ending):
    found, _ = ground(
        AGS.replace("\n", ending),
        machine={"diameter": 6},
        ground={"axis_elevation": -8, "reach": 20},
    )
    assert along(found, [115]).row(0, named=True) == pytest.approx(
        {"unit_weight": 19.6133, "compression_coefficient": 0.8, "overburden": 196.133, "depth": 10}
    )


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet"])
@pytest.mark.parametrize("mixed", [False, True])
def test_an_export_imports_again_as_the_same_ground(ground, site, tmp_path, suffix, mixed):
    more = [LAYERS, STRATA, HOLES, "Rings,Cohesion\n3-4,7\n"] * mixed
    first, _ = ground("Chainage,Saturation\n1000,90\n1100,95\n", *more, machine={"diameter": 8})
    table = export(site, "ground", out := tmp_path / f"out{suffix}")
    assert import_files(site, out).added == []
    site.rename(tmp_path / "first")
    second, _ = ground(out, machine={"diameter": 8})
    ring = np.arange(60.0)
    assert_frame_equal(second.at(ring, 995 + 2 * ring), first.at(ring, 995 + 2 * ring))
    assert_frame_equal(export(site, "ground"), table)


TESTS = {
    "water_content": (1, "LNMC_MC", "LDEN_MC", "CONG_MCI"),
    "unit_weight": (9.80665, "LDEN_BDEN", "CONG_BDEN", "TRIT_BDEN", "TRET_BDEN"),
    "cohesion": (1, "SHBG_PCOH", "TREG_COH"),
    "friction_angle": (1, "SHBG_PHI", "TREG_PHI"),
    "saturation": (1, "CONG_SATR"),
}


def ags_groups(path):
    groups = defaultdict(list)
    for kind, *cells in filter(None, csv.reader(path.read_text("utf-8-sig").splitlines())):
        if kind == "GROUP":
            rows = groups[cells[0]]
        elif kind == "HEADING":
            headings = cells
        elif kind == "DATA":
            rows.append(dict(zip(headings, cells, strict=True)))
    return groups


def ags_layers(groups, hole, name):
    """Return (top, base, value): the mean of a layer's tests, or else of all like layers'."""
    size, *headings = TESTS[name]
    results = {
        (row["LOCA_ID"], float(row["SPEC_DPTH"] or row["SAMP_TOP"]), size * float(row[heading]))
        for heading in headings
        for row in groups[heading[:4]]
        if row[heading]
    }
    layers = [
        (row["LOCA_ID"], float(row["GEOL_TOP"]), float(row["GEOL_BASE"]), row["GEOL_LEG"])
        for row in groups["GEOL"]
    ]
    own = {
        layer: [v for at, depth, v in results if at == layer[0] and layer[1] <= depth < layer[2]]
        for layer in layers
    }
    for layer in layers:
        alike = [value for other in layers if other[3] == layer[3] for value in own[other]]
        if layer[0] == hole:
            yield layer[1], layer[2], np.mean(own[layer] or alike or NAN)


def test_the_public_investigation_matches_a_separate_calculation(ground, real_drives):
    path = real_drives.parent / "ground" / "boreholes.ags"
    chainages = {"MBH02": 100, "MBH04": 160, "MBH05": 250, "MBH07": 300}
    holes = pl.DataFrame(
        {"borehole": [*chainages, "PST01"], "chainage": [*chainages.values(), 200]}
    )
    found, notes = ground(path, holes, machine={"diameter": 6}, ground={"axis_elevation": 4})
    assert "end above the tunnel's axis are not used: PST01" in notes

    groups = ags_groups(path)
    depth = {r["LOCA_ID"]: float(r["LOCA_GL"]) - 4 for r in groups["LOCA"]}
    at_holes = defaultdict(list)
    for hole in chainages:
        for name in TESTS:
            at_holes[name].append(by_pixels(ags_layers(groups, hole, name), depth[hole], 6))
        cover = depth[hole] - 3
        slices = np.linspace(0, cover, 20_000)
        weights = np.full(len(slices), NAN)
        for top, base, weight in ags_layers(groups, hole, "unit_weight"):
            weights[(slices >= top) & (slices < base)] = weight
        at_holes["overburden"].append(np.nanmean(weights) * cover)
        at_holes["depth"].append(cover)

    rings = np.arange(100.75, 300, 1.5)
    table = along(found, rings)
    for name, values in at_holes.items():
        expected = np.interp(rings, list(chainages.values()), values)
        sure = ~np.isnan(expected)
        assert sure.all() or name in ("saturation", "cohesion", "friction_angle")
        assert_allclose(table[name].to_numpy()[sure], expected[sure], rtol=3e-3, err_msg=name)


def test_a_logger_s_export_is_not_taken_for_ground(site):
    frame = pl.DataFrame({"ring": [1], "cohesion": [20]} | {f"DX_{n}": [n] for n in range(20)})
    with pytest.raises(NotEnoughDataError, match="no attitude channel"):
        import_files(site, frame)
    import_files(site, frame, kind="ground")
    notes = import_files(site, columns={"DX_1": "head_vertical"}).notes
    assert "is read as ground, which has no use for head_vertical" in notes[0]
