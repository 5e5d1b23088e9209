import pytest

from shieldcast.channels import GLOSSARY
from shieldcast.errors import InputError
from shieldcast.readers.headers import recognise
from shieldcast.readers.kinds import KINDS

KNOWN = {
    "Date/Time": "time",
    "Date (dd/mm/yyyy)": "date",
    "Ring No. [-]": "ring",
    "掘进环号": "ring",
    "切口里程": "chainage",
    "HeadHorizontalDev": "head_horizontal",
    "head_h": "head_horizontal",
    "head_h_m": "head_horizontal:m",
    "Tail vertical in mm": "tail_vertical:mm",
    "盾尾垂直偏差mm": "tail_vertical:mm",
    "铰接水平偏差【m】": "articulation_horizontal:m",
    "后盾俯仰角(mm/m)": "rear_pitch:mm/m",
    "方位角": "front_azimuth",
    "[22]刀盘扭矩": "torque",
    "Cutterhead RPM": "cutter_speed",
    "Total thrust force, MN": "thrust:MN",
    "A组推进压力(MPa)": "jack_pressure_1:MPa",
    "H组推进压力": "jack_pressure_8",
    "Left jack pressure": "jack_pressure_4",
    "切口水压": "face_pressure",
    "Friction angle": "friction_angle",
}


@pytest.mark.parametrize("header", KNOWN)
def test_headers_are_recognised_with_their_units(header):
    guess = recognise(header)
    assert ":".join(filter(None, [guess.channel, guess.unit])) == KNOWN[header]


def test_every_channel_is_recognised_by_its_own_name():
    for entry in GLOSSARY:
        words = next(k.vocabulary for k in KINDS.values() if entry in k.vocabulary.channels)
        guess = recognise(name := entry.replace("_NAME", "_mix").replace("_N", "_12"), words)
        assert (guess.channel, guess.unit, guess.sure) == (name, None, True)


@pytest.mark.parametrize(
    "header",
    [
        "shield left pressure",
        "Station",
        "刀盘压力",
        "Cutterhead pressure",
        "铰接水平角度",
        "Head vertical angle",
        "Head vertical force",
        "tail horizontal deviation limit",
        "推进速度设置",
        "Jack pressure 0",
        "Jack top left pressure",
    ],
)
def test_look_alikes_are_not_recognised(header):
    assert recognise(header) is None


@pytest.mark.parametrize(
    ("headers", "channels", "note"),
    [
        ("Pitch,x", ["front_pitch"], '"Pitch" is taken for front_pitch'),
        ("speed,x", ["advance_speed"], '"speed" is taken for advance_speed'),
        ("Jack stroke M,x", ["jack_stroke_1"], "is taken for jack_stroke_1 in M"),
        ("俯仰角,前盾俯仰角", ["front_pitch"], '"前盾俯仰角" is used for front_pitch, and not'),
        ("Speed (rpm),Speed (mm/min)", ["advance_speed"], '"Speed (rpm)" is not in a unit of'),
        ("Pitch,pitch", [], "could each be front_pitch, so none is used"),
        ("Thrust (kips),x", [], '--map "Thrust (kips)=thrust:UNIT"'),
        ("Station,x", [], '--map "Station=chainage:UNIT"'),
        ("Vertical deviation,x", [], "not clearly of the head or the tail"),
    ],
)
def test_every_uncertain_header_gets_a_note(load, headers, channels, note):
    log, notes = load(f"ring,head_vertical,{headers}\n1,5,3,2\n")
    assert log.columns[2:] == channels
    assert note in notes


def test_an_unknown_unit_in_the_units_row_is_not_taken_for_the_usual_one(load):
    log, notes = load("Ring,Head vertical,Thrust\n-,mm,kips\n1,5,3000\n")
    assert "thrust" not in log.columns
    assert "Thrust (kips)" in notes


def test_map_sets_channel_unit_and_sign_whatever_the_case(load):
    asked = {"dx": "-Head_Vertical", "P": "jack_pressure_2:MPa", "thrust": "ignore"}
    log, _ = load("Ring,DX (m),P,Thrust\n1,0.5,12,900\n", columns=asked)
    assert log.row(0, named=True) == {"ring": 1, "head_vertical": -500, "jack_pressure_2": 120}


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"DX2": "head_vertical"}, 'The nearest are "DX1"'),
        ({"DX1": "head_verticle"}, "Did you mean head_vertical"),
        ({"DX1": "head_vertical:bar"}, "not one of its units: mm"),
        ({"DX1": "time:mm"}, "The unit of a date is its order"),
        ({"DX1": "head_vertical", "Ring": "head_vertical"}, "both mapped to head_vertical"),
    ],
)
def test_a_wrong_map_is_explained(load, asked, message):
    with pytest.raises(InputError, match=message):
        load("Ring,DX1\n1,5\n", columns=asked)


def test_deviations_like_metres_need_their_unit_stated(load):
    text = "ring,tail_vertical\n" + "".join(f"{ring},0.03\n" for ring in range(12))
    with pytest.raises(InputError, match="looks like metres"):
        load(text)
    assert load(text, columns={"tail_vertical": "tail_vertical:m"})[0]["tail_vertical"][0] == 30
    assert "tail_vertical is often about 0.03 mm" in load("ring,tail_vertical\n1,0.03\n")[1]


@pytest.mark.parametrize(
    ("header", "name"),
    [
        ("covariate_mix", "covariate_mix"),
        ("COVARIATE_WaterHead", "covariate_waterhead"),
        ("covariate_head_m", "covariate_head_m"),
        ("covariate_head_m (mm)", "covariate_head_m"),
        ("Covariate_Load [kips]", "covariate_load"),
        ("covariate_水位（米）", "covariate_水位"),
        ("covariate_flow (l/(m s))", "covariate_flow"),
        ("covariate_ring_load", "covariate_ring_load"),
    ],
)
def test_a_covariate_keeps_its_whole_name_and_its_values(load, header, name):
    log, notes = load(f"ring,head_vertical,{header}\n1,5,2.5\n2,6,3000000\n")
    assert (log[name].to_list(), notes) == ([2.5, 3_000_000], "")


def test_a_unit_in_the_row_below_a_covariate_is_ignored(load):
    log, _ = load("Ring,Head vertical,covariate_head\n-,mm,cm\n1,5,2.5\n")
    assert log["covariate_head"].to_list() == [2.5]


@pytest.mark.parametrize("asked", ["Water head", "Water head (m)"])
def test_a_header_with_a_unit_is_mapped_to_a_covariate_unconverted(load, asked):
    log, _ = load("ring,head_vertical,Water head (m)\n1,5,2.5\n", columns={asked: "-covariate_x"})
    assert log["covariate_x"].to_list() == [-2.5]
