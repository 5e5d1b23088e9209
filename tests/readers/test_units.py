import pint
import pytest

from shieldcast.channels import GLOSSARY
from shieldcast.errors import InputError
from shieldcast.readers.units import factor, is_unit

UNITS = pint.UnitRegistry()

IN_PINT = {
    ("mm", "mm"): {"m": "m", "CM": "cm", "km": "km", "in": "inch", "ft": "foot", "毫米": "mm"},
    ("bar", "bar"): {
        "MPa": "MPa",
        "kPa": "kPa",
        "Pa": "Pa",
        "mbar": "mbar",
        "psi": "psi",
        "kg/cm²": "kgf/cm**2",
        "kN/m^2": "kN/m**2",
    },
    ("deg", "deg"): {"°": "deg", "gon": "grade", "rad": "rad", "mm/m": "mrad", "%": "crad"},
    ("mm/m", "mrad"): {"deg": "deg", "‰": "mrad"},
    ("kN", "kN"): {"MN": "MN", "N": "N", "t": "force_metric_ton"},
    ("kN·m", "kN*m"): {"MN-m": "MN*m", "N.m": "N*m", "t·m": "force_metric_ton*m", "KNm": "kN*m"},
    ("mm/min", "mm/min"): {"cm/min": "cm/min", "m/min": "m/min", "mm/s": "mm/s", "m/h": "m/hour"},
    ("m³", "m**3"): {"L": "litre"},
    ("t/m³", "tonne/m**3"): {"kg/m3": "kg/m**3", "g/cm³": "g/cm**3"},
    ("kN/m³", "kN/m**3"): {"t/m3": "force_metric_ton/m**3"},
    ("1/MPa", "1/MPa"): {"kPa-1": "1/kPa"},
}


@pytest.mark.parametrize(("target", "in_pint"), IN_PINT)
def test_factors_agree_with_pint(target, in_pint):
    for spelling, unit in IN_PINT[target, in_pint].items():
        expected = UNITS.Quantity(1, unit).to(in_pint).magnitude
        assert factor(spelling, target) == pytest.approx(expected, rel=1e-8), spelling


def test_every_unit_of_the_glossary_is_known():
    assert all(is_unit(entry.unit) for entry in GLOSSARY.values() if entry.unit)


@pytest.mark.parametrize(("unit", "target"), [("bar", "mm"), ("deg", "%"), ("m", "")])
def test_a_unit_of_another_kind_is_refused(unit, target):
    with pytest.raises(InputError, match="not one of its units"):
        factor(unit, target)
