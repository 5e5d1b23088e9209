import pytest
from drives import COLUMNS, surveyed

import shieldcast


@pytest.mark.parametrize(
    ("name", "steps", "lacks"),
    [
        ("zj_rings.csv", 3089, "no times"),
        ("tsjy_uplift_rings.csv", 615, "one row per ring"),
        ("microtunnel_protocol.csv", 376, "no ring numbers"),
        ("plc_export.csv", 260, "cannot see the steering"),
        ("minute_log.xlsx", 4319, "no deviations"),
    ],
)
def test_each_public_log_runs_and_says_what_it_does_not_allow(
    tmp_path, real_drives, name, steps, lacks
):
    run = shieldcast.run(tmp_path, real_drives / name, columns=COLUMNS[name])
    assert run.assessment.quality.steps == steps
    assert lacks in " ".join(run.assessment.quality.limits)
    assert lacks in run.report.read_text("utf-8")


def test_zj_keeps_its_skill_on_the_validation_rings(tmp_path, real_drives):
    shieldcast.import_files(tmp_path, real_drives / "zj_rings.csv", columns=COLUMNS["zj_rings.csv"])
    score = (
        shieldcast.backtest_attitude(tmp_path, from_ring=2163, to_ring=2620)
        .groups["position"]
        .overall
    )
    assert score.skill > 0.2
    assert 0.87 < score.coverage < 0.93


@pytest.mark.usefixtures("real_drives")
def test_uplift_beats_every_moving_average_on_the_surveyed_drive(tmp_path):
    shieldcast.import_files(tmp_path, *surveyed())
    found = shieldcast.backtest_uplift(tmp_path, from_ring=400, to_ring=700)
    assert found.overall.count == 246
    assert found.averages[5] == pytest.approx(7.46, abs=0.01)
    assert found.overall.mae < 0.95 * min(found.averages.values())
    assert 0.85 <= found.overall.coverage <= 0.95
