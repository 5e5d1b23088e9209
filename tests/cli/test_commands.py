import json
import os
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import shieldcast

pytestmark = pytest.mark.usefixtures("one_worker")


def strict_json(text):
    return json.loads(text, parse_constant=pytest.fail)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_one_command_goes_from_a_site_s_file_to_a_report(shell, ring_log):
    ring_log.with_columns(pl.col("head_vertical") / -1000).rename(
        {"head_vertical": "Z1", "ring": "环号"}
    ).write_csv("log.csv")
    status, out, _ = shell("run east log.csv --map Z1=-head_vertical:m")
    assert status == 0
    assert "x -1000" in out
    assert "Forecast from ring 250" in out
    assert Path("east/report.html").stat().st_size > 1e6
    level = strict_json(shell("attitude forecast east --json").out)["channels"][1]["level"]
    assert level == pytest.approx(ring_log["head_vertical"][-1])


@pytest.mark.usefixtures("few_forecasts")
@pytest.mark.parametrize(
    "line",
    [
        "run d",
        "report d --rings 2:3",
        "import d",
        "attitude fit d",
        "attitude forecast d",
        "attitude backtest d",
        "attitude explain d",
        "demo d --rings 1",
    ],
)
def test_every_result_from_a_simulated_drive_says_so_in_text_and_json(shell, configure, line):
    assert "SIMULATED" in shell("simulate d --rings 3").out
    configure("d", "forecast", horizon=1)
    assert "SIMULATED" in shell(line).out
    result = strict_json(shell(f"{line} --json").out)
    assert result.get("assessment", result)["simulated"] is True


def test_files_written_from_a_simulated_drive_say_so_too(shell):
    shell("simulate d --rings 4")
    shell("attitude backtest d --horizon 2 --predictions made.csv")
    assert strict_json(shell("export d log log.parquet --json").out)["rows"] > 400
    assert pl.read_csv("made.csv")["simulated"].all()
    assert pl.read_csv("made.csv")["step"].max() == 2
    assert pl.read_parquet("log.parquet")["simulated"].all()


def test_the_shell_and_python_agree_and_repeat_themselves(shell, ring_log):
    ring_log.write_csv("log.csv")
    shell("run d log.csv")
    before = contents("d")
    shell("run d log.csv")
    assert contents("d") == before
    scores = strict_json(shell("attitude backtest d --json").out)["groups"]["position"]["overall"]
    assert scores["mae"] == pytest.approx(
        shieldcast.backtest_attitude(ring_log).groups["position"].overall.mae
    )


BAD_LOGS = {
    "is empty": b"",
    "no rows of data": b"ring,head_vertical\n",
    "no attitude channel": b"ring,thrust\n" + b"".join(b"%d,9000\n" % n for n in range(99)),
    "not a table": bytes(range(256)) * 9,
    "too short": b"ring,head_vertical\n1,2.5\n2,3.5\n",
}


@pytest.mark.parametrize("cause", BAD_LOGS)
def test_a_log_that_cannot_be_used_gets_one_message_and_makes_no_drive(shell, cause):
    Path("bad.csv").write_bytes(BAD_LOGS[cause])
    status, out, err = shell("run d bad.csv")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert cause in err
    assert "bad.csv" in err
    assert not Path("d").exists()


@pytest.mark.parametrize("cause", list(BAD_LOGS)[:-1])
def test_it_leaves_an_existing_drive_as_it_was(shell, ring_log, cause):
    shieldcast.run("d", ring_log.head(50))
    before = contents("d")
    Path("bad.csv").write_bytes(BAD_LOGS[cause])
    assert shell("run d bad.csv").status == 2
    assert contents("d") == before


def test_simulating_never_replaces_a_real_drive(shell, ring_log):
    shieldcast.import_files("d", ring_log)
    before = contents("d")
    assert shell("demo d --rings 3").status == 2
    assert contents("d") == before


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("report nowhere", "There is no drive in nowhere"),
        ("report d --rings 5-9", "as in 100:200"),
        ("run d log.csv --map head", "COLUMN=channel"),
        ("export d soil out.csv", "Choose from: log"),
        ("simulate d --rings 0", "rings"),
    ],
)
def test_a_slip_gets_its_remedy(shell, line, words):
    status, _, err = shell(line)
    assert status == 2
    assert words in err


def test_channels_and_version_are_listed(shell):
    assert "jack_pressure_N" in shell("channels").out
    assert shell("--version").out.startswith("shieldcast 0.")


def test_help_loads_no_numerical_library():
    line = [sys.executable, "-X", "importtime", "-m", "shieldcast", "--help"]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    assert "typer" in done.stderr
    assert not {"numpy", "polars", "plotly"} & set(done.stderr.split())


def test_a_console_that_cannot_show_chinese_still_gets_its_result(tmp_path, ring_log):
    ring_log.rename({"ring": "环号"}).write_csv(tmp_path / "log.csv")
    line = [sys.executable, "-m", "shieldcast", "import", "d", "log.csv"]
    done = subprocess.run(
        line, cwd=tmp_path, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True
    )
    assert (done.returncode, done.stderr) == (0, b"")
    assert b"250 rows" in done.stdout


def test_networks_are_fitted_tuned_and_costed_from_the_shell(shell, configure, monkeypatch):
    monkeypatch.setattr("shieldcast.research.attitude_study.TIMED_BATCHES", 1)
    shell("simulate d --rings 5")
    configure("d", "forecast", horizon=1)
    assert "stays out of the default" in shell("attitude fit d --model cnn-patchtst").out
    tuned = shell("attitude tune d --model direct --trials 2 --epochs 2").out
    assert "2 trials of direct" in tuned
    assert "azimuth weight" in tuned
    assert "37 trainings" in shell("attitude study d --full --estimate").out
    assert "no-gate" in shell("attitude models").out


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("demo --port 9000", "Add --live"),
        ("import site --as survey", "Name the files"),
        ("import site a.csv --map A=thrust --map A=torque", "given twice"),
        ("uplift what-if site grout_density=1.8 grout_density=1.9", "given twice"),
    ],
)
def test_an_option_that_would_have_no_effect_is_refused(shell, line, said):
    outcome = shell(line)
    assert outcome.status
    assert said in outcome.err
