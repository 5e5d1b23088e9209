"""The public logs, and the `--map` options that each needs."""

import os
from pathlib import Path

import polars as pl

DATA = Path(os.environ.get("SHIELDCAST_DATA", Path(__file__).parents[2] / "shared" / "data"))

SLURRY_SHIELD = {
    "DX_DS_1": "head_horizontal",
    "DX_DS_2": "head_vertical",
    "DX_DW_1": "tail_horizontal",
    "DX_DW_2": "tail_vertical",
    **{f"YG_{group}_2": f"jack_pressure_{number}" for number, group in enumerate("ABCDEF", 1)},
}

COLUMNS = {
    "zj_rings.csv": SLURRY_SHIELD,
    "tsjy_uplift_rings.csv": SLURRY_SHIELD,
    "microtunnel_protocol.csv": {
        "1": "date",
        "2": "time",
        "3": "chainage",
        "4": "tail_horizontal",
        "5": "tail_vertical",
        "6": "head_horizontal",
        "7": "head_vertical",
        "17": "advance_speed",
    },
    "plc_export.csv": {},
    "minute_log.xlsx": {},
}


GROUTING = {
    "DX_JD_2": "front_pitch",
    "DJ_1": "thrust",
    "DJ_4": "torque",
    "KWC_YL_3": "face_pressure",
    "ZZJL": "grout_volume",
    **{f"ZJ_A_JL_{port}": f"grout_volume_{port}" for port in range(1, 9)},
    **{f"ZJ_A_YL_{port}": f"grout_pressure_{port}" for port in range(1, 9)},
    "volume_weight": "unit_weight",
    "frictional_angle": "friction_angle",
    "cohesion": "cohesion",
}


def steered(name):
    """Return a slurry shield's rings, deviations and jack pressures, in channel names."""
    table = pl.read_csv(path(name), infer_schema_length=None)
    return table.select("ring", *SLURRY_SHIELD).rename(SLURRY_SHIELD)


def surveyed():
    """Return the TSJY log in channel names, and its readings.

    A fractional `detect_ring` marks an interpolated row. One that is not 1 to 30 rings ahead is a
    slip, and is taken as 10.
    """
    table = pl.read_csv(path("tsjy_uplift_rings.csv"), infer_schema_length=None)
    names = SLURRY_SHIELD | GROUTING
    ahead = pl.col("detect_ring") - pl.col("ring")
    read_at = pl.col("ring") + pl.when(ahead.is_between(1, 30)).then(ahead).otherwise(10)
    survey = table.filter(ahead % 1 == 0).select("ring", uplift="label", shield_ring=read_at)
    return table.select("ring", *names).rename(names), survey.drop_nulls()


def path(name):
    return DATA / "drives" / name
