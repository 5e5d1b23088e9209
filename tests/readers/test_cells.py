import pytest


def column(load, header, cells, separator=";", **options):
    rows = "".join(f"{ring}{separator}5{separator}{cell}\n" for ring, cell in enumerate(cells))
    log, notes = load(f"ring{separator}head_vertical{separator}{header}\n{rows}", **options)
    return log.to_series(2 if "hainage" not in header else 1).to_list(), notes


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["−2.5", "2.5-", "(2.5)", "+2.5", "２．５", "1e3"], [-2.5, -2.5, -2.5, 2.5, 2.5, 1000]),
        (["1,234.5", "1,234", "1'234", "1 234"], [1234.5, 1234, 1234, 1234]),
        (["1.234,5", "1.234", "1,234", "1.234.567"], [1234.5, 1234, 1.234, 1234567]),
        (["12 MN", "900kN", "3"], [12000, 900, 3]),
    ],
)
def test_spellings_of_numbers(load, cells, expected):
    assert column(load, "thrust", cells)[0] == expected


def test_what_is_no_number_is_missing_and_reported(load):
    values, notes = column(load, "thrust", ["#DIV/0!", "12 34", "inf", "5 mm", "", "900"])
    assert values == [None] * 5 + [900]
    assert '(4, such as "#DIV/0!")' in notes


def test_a_column_with_decimal_points_keeps_them_among_decimal_commas(load):
    log, _ = load("ring;head_vertical;chainage\n1;2,5;0.875\n2;3,5;1.125\n")
    assert log["chainage"].to_list() == [0.875, 1.125]


@pytest.mark.parametrize(("separator", "value"), [(";", 12.345), ("\t", 12345)])
def test_a_comma_that_could_mean_either_is_reported(load, separator, value):
    values, notes = column(load, "thrust", ["12,345"], separator)
    assert values == [value]
    assert f'"12,345" means. It is read as {value}' in notes


@pytest.mark.parametrize("header", ["Chainage", "Chainage (km)"])
def test_chainage_in_kilometres_plus_metres(load, header):
    cells = ["K12+340.5", "YDK3+020", "k0+7,25", "12+340", "12+34"]
    assert column(load, header, cells)[0] == [12340.5, 3020, 7.25, 12340, None]


def test_a_flipped_sign_applies_to_cells_with_their_own_unit(load):
    values, _ = column(load, "x", ["2 cm", "3"], columns={"x": "-tail_vertical"})
    assert values == [-20, -3]
