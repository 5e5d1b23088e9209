"""What holds for the library as a whole."""

import ast
import inspect
import re
import tomllib
import typing
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest
from polars.testing import assert_frame_equal

import shieldcast
from shieldcast import simulator

PACKAGE = Path(shieldcast.__file__).parent
PUBLIC = [getattr(module, name) for module in (shieldcast, simulator) for name in module.__all__]
FUNCTIONS = list(filter(inspect.isfunction, PUBLIC))


def name(each):
    return f"{each.__module__}.{each.__name__}"


def documented(each, section):
    """Return the names that a section of a NumPy-style docstring describes."""
    text = inspect.getdoc(each).partition(f"{section}\n{'-' * len(section)}\n")[2]
    entries = re.findall(r"^(\S.*?) : ", re.split(r"\n\w+\n---", text)[0], flags=re.M)
    return {word.strip(" *") for entry in entries for word in entry.split(",")}


def classes_in(hint):
    if inspect.isclass(hint) and hint.__module__.startswith("shieldcast"):
        yield hint
    for argument in typing.get_args(hint):
        yield from classes_in(argument)


@pytest.mark.parametrize("function", FUNCTIONS, ids=name)
def test_a_function_documents_each_parameter_and_has_an_example(function):
    assert documented(function, "Parameters") == set(inspect.signature(function).parameters)
    assert re.search(r"^(Returns|Yields)\n---", inspect.getdoc(function), flags=re.M)
    assert ">>> " in function.__doc__


@pytest.mark.parametrize("function", FUNCTIONS, ids=name)
def test_a_function_s_result_is_exported_with_an_example(function):
    returned = typing.get_type_hints(function, localns={"Served": shieldcast.Served})["return"]
    for result in classes_in(returned):
        assert result in PUBLIC
        assert ">>> " in result.__doc__


def test_the_version_is_the_project_s():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))
    assert shieldcast.__version__ == project["project"]["version"]


def test_no_class_name_has_two_meanings():
    trees = (ast.parse(path.read_text("utf-8")) for path in PACKAGE.rglob("*.py"))
    names = Counter(n.name for tree in trees for n in tree.body if isinstance(n, ast.ClassDef))
    assert len(names) > 100
    assert [name for name, count in names.items() if count > 1] == []


def test_pandas_frames_go_in_and_come_out(ring_log):
    found = shieldcast.forecast_attitude(ring_log.head(60).to_pandas()).frame()
    assert_frame_equal(found, shieldcast.forecast_attitude(ring_log.head(60)).frame())
    assert isinstance(found.to_pandas(), pd.DataFrame)
