import numpy as np
import polars as pl
import pytest

from shieldcast.tunnel.log import advancing, is_advancing

LOG = pl.DataFrame({"row": range(6), "advance_speed": [30.0, 0.0, None, 0.9, 1.0, np.nan]})


def test_an_unknown_speed_is_no_standstill():
    assert advancing(LOG, "sample")["row"].to_list() == [0, 2, 4, 5]
    assert np.flatnonzero(is_advancing(LOG["advance_speed"].to_numpy())).tolist() == [0, 2, 4, 5]
    assert advancing(LOG.with_columns(advance_speed=None), "sample").height == 6


@pytest.mark.parametrize(("log", "cadence"), [(LOG, "ring"), (LOG.select("row"), "sample")])
def test_a_log_by_ring_or_without_speeds_has_no_standstill(log, cadence):
    assert advancing(log, cadence).height == 6
