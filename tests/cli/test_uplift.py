import json

import polars as pl
import pytest

import shieldcast

pytestmark = pytest.mark.usefixtures("one_worker")


@pytest.fixture(scope="module")
def drive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("floating")
    shieldcast.simulate(folder, rings=100, seed=4)
    return folder


@pytest.mark.parametrize(
    ("command", "more", "said"),
    [
        ("fit", "", "stable readings"),
        ("predict", "--horizon 3 --ring 80", "\n  83 "),
        ("backtest", "--model sma", "would have done as well"),
        ("explain", "--rings 60:80", "In rings 60 to 80"),
        ("advise", "", "below the axis"),
        ("what-if", "grout_density=1.8", "change the uplift by"),
    ],
)
def test_each_command_speaks_and_gives_json(shell, drive, command, more, said):
    outcome = shell(f"uplift {command}", drive, *more.split())
    assert outcome.out.startswith("SIMULATED DATA")
    assert said in outcome.out
    assert json.loads(shell(f"uplift {command} --json", drive, *more.split()).out)["simulated"]


def test_the_study_takes_the_researcher_s_choices(shell, drive):
    line = (
        "uplift study --test-share 0.25 --seed 7 --case 50:55 --set bp.epochs=2 "
        "--set xgboost-published.trees=5 --set grnn.sigma=3e-1 --out mine --workers 1"
    )
    said = shell(line, drive).out
    assert said.startswith("SIMULATED DATA")
    assert "walking forward" in said
    design = dict(pl.read_csv("mine/design.csv")["choice", "value"].rows())
    chosen = [design[key] for key in ("test share, later rings", "seed", "case 1")]
    assert chosen == ["0.25", "7", "50 to 55"]
    used = " ".join(pl.read_csv("mine/table2_settings.csv")["settings"])
    assert all(each in used for each in ("2 epochs", "5 trees", "sigma 0.3"))


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("--case 50", "write the first and last ring"),
        ("--set sigma=1", "write it as MODEL.NAME=VALUE"),
        ("--set grnn.sigma=1 --set grnn.sigma=2", "is given twice"),
        ("--set bp.epochs=2.5", "bp.epochs: it should be a valid integer"),
        ("--test-share 2", "it should be less than 1"),
    ],
)
def test_a_bad_choice_for_the_study_is_one_message(shell, drive, options, said):
    outcome = shell(f"uplift study {options}", drive)
    assert (outcome.status, said in " ".join(outcome.err.split())) == (2, True)


def test_a_column_mapped_to_a_covariate_is_fitted_and_explained_by_name(shell):
    head = [10 + ring * 7 % 5 for ring in range(50)]
    table = {"ring": range(1, 51), "thrust": 20_000, "WH": head, "uplift": [3 * h for h in head]}
    pl.DataFrame(table).write_csv("rings.csv")
    shell("import wet rings.csv --map WH=covariate_water_head")
    assert "Features: water head" in shell("uplift fit wet").out
    ranking = json.loads(shell("uplift explain wet --rings 45:50 --json").out)["ranking"]
    assert (ranking[0]["feature"], ranking[0]["cause"]) == ("covariate_water_head", "covariate")


def test_tables_are_written_with_their_columns(shell, drive):
    shell("uplift backtest --from-ring 50 --to-ring 70 --predictions p.csv", drive)
    written = pl.read_csv("p.csv")
    assert written.columns[:5] == ["ring", "forecast", "lower", "upper", "actual"]
    assert written["ring"].to_list() == list(range(50, 71))
    shell("export", drive, "rings", "r.csv")
    assert pl.read_csv("r.csv")["uplift"][49:70].to_list() == written["actual"].to_list()


def test_a_mistyped_setting_is_one_message(shell, drive):
    outcome = shell("uplift what-if", drive, "grout_density=1,9")
    assert (outcome.status, "with a decimal point" in outcome.err) == (2, True)
    assert "xgboost-published" in shell("uplift models").out


def test_steering_commands_speak_and_give_json(shell, drive):
    assert "for half a ring" in shell("steer", drive).out
    assert len(json.loads(shell("steer --json", drive).out)["groups"]) == 6
    assert "your pressures" in shell("steer --plan 90,100,110,120,110,100", drive).out
    assert "one pressure for each" in shell("steer --plan high", drive).err
    assert "mm a ring" in shell("response --rings 20:90", drive).out


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("--backtest --plan 90,100,110,120,110,100", "takes no --plan"),
        ("--backtest --ring 0", "takes no --ring"),
        ("--from-ring 0", "need --backtest"),
        ("--to-ring 80", "need --backtest"),
        ("--backtest --from-ring 80 --to-ring 70", "Give the earlier first"),
    ],
)
def test_a_steering_backtest_refuses_options_that_do_not_fit(shell, drive, options, said):
    outcome = shell(f"steer {options}", drive)
    assert (outcome.status, said in outcome.err) == (2, True)
