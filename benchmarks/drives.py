"""The public logs, and the `--map` options that each needs."""

import os
from pathlib import Path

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


def path(name):
    return DATA / "drives" / name
