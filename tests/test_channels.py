import pytest

from shieldcast import channels
from shieldcast.errors import InputError


def test_twelve_attitude_channels_each_belong_to_one_group():
    grouped = [name for names in channels.GROUPS.values() for name in names]
    assert len(set(channels.ATTITUDE)) == 12
    assert sorted(grouped) == sorted(channels.ATTITUDE)


def test_numbered_channels_share_their_family_unit():
    assert channels.channel("jack_pressure_12").unit == "bar"
    assert channels.channel("grout_volume_3").unit == channels.channel("grout_volume").unit == "m³"


@pytest.mark.parametrize(
    "name", ["jack_pressure", "jack_pressure_0", "jack_pressure_N", "thrust_1"]
)
def test_a_number_is_needed_where_it_belongs_and_nowhere_else(name):
    assert not channels.is_channel(name)


def test_channels_sort_by_glossary_and_then_by_number():
    names = ["jack_pressure_10", "tail_gap_1", "jack_pressure_2", "ring", "time"]
    ordered = ["time", "ring", "jack_pressure_2", "jack_pressure_10", "tail_gap_1"]
    assert channels.in_order(names) == ordered
    assert channels.numbered("jack_pressure", names) == ("jack_pressure_2", "jack_pressure_10")


@pytest.mark.parametrize(
    ("name", "remedy"), [("tail_verticle", "Did you mean tail_vertical"), ("xyz", "lists them")]
)
def test_an_unknown_name_is_given_a_remedy(name, remedy):
    with pytest.raises(InputError, match=remedy):
        channels.channel(name)


def test_a_covariate_is_a_channel_under_any_name_of_its_own():
    names = ["covariate_water_head", "thrust", "covariate_grout_mix", "ring"]
    assert channels.covariates(names) == ("covariate_grout_mix", "covariate_water_head")
    assert not any(map(channels.is_channel, ["covariate_", "covariate_NAME", "covariate"]))
