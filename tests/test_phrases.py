import ast
import copy
import json
import pickle
import tomllib
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from string import Formatter
from typing import get_args, get_type_hints

import pytest
from jinja2 import Environment, nodes

import shieldcast
from shieldcast import channels
from shieldcast import wording as say
from shieldcast.attitude import features
from shieldcast.attitude.attribution import BLEND
from shieldcast.channels import Fault, label
from shieldcast.phrases import Phrase, catalogue, listed, sentences, to_json, translated
from shieldcast.tunnel.alignment import SECTIONS
from shieldcast.uplift.features import FEATURES, Cause
from shieldcast.uplift.grouting import Verdict

SOURCE = Path(shieldcast.__file__).parent
STEPS = ("sample", "reading", "ring", "minute", "step")
TERMS = (
    *(name.replace("_N", "_1") for name in channels.GLOSSARY),
    *channels.STATIONS,
    *channels.BODIES,
    *channels.PLANES,
    *channels.GROUPS,
    *SECTIONS,
    *FEATURES,
    *get_args(Cause),
    *get_args(Verdict),
    *(fault.name.lower() for fault in Fault if fault),
    *get_args(get_type_hints(features.Feature)["group"]),
    *(features.jack_difference(plane).name for plane in channels.PLANES),
    *(features.bend(plane, at).name for plane in channels.PLANES for at in ("here", "ahead")),
    BLEND.name,
    "deg",
    "steering",
)


def calls():
    """Yield each call in the code and the templates: its name, and its literal arguments."""
    for file in SOURCE.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Call):
                name = getattr(node.func, "id", None) or getattr(node.func, "attr", None)
                yield name, [a.value if isinstance(a, ast.Constant) else None for a in node.args]
    for file in SOURCE.rglob("*.html"):
        for node in Environment().parse(file.read_text(encoding="utf-8")).find_all(nodes.Call):
            name = getattr(node.node, "name", None) or getattr(node.node, "attr", None)
            yield name, [a.value if isinstance(a, nodes.Const) else None for a in node.args]


@pytest.fixture(scope="module")
def literals():
    found = list(calls())

    def given(*names, at=0):
        chosen = (args[at] for name, args in found if name in names and len(args) > at)
        return {each for each in chosen if isinstance(each, str)}

    return given


@pytest.fixture(scope="module")
def needed(literals):
    made = [*map(label, TERMS), *map(say.plural, STEPS), *(say.count(2, step) for step in STEPS)]
    return literals("Phrase", "_") | {phrase.template for phrase in made}


def placeholders(template):
    return {(name, spec) for _, name, spec, _ in Formatter().parse(template) if name is not None}


def test_every_phrase_has_a_translation(needed):
    assert sorted(needed - catalogue("zh").keys()) == []


def test_every_translation_is_used(needed, literals):
    """`label` and `count` also serve the terminal, so their words may have one but need not."""
    made = [*map(label, literals("label")), *(say.count(2, n) for n in literals("count", at=1))]
    assert sorted(catalogue("zh").keys() - needed - {phrase.template for phrase in made}) == []


def test_translations_keep_their_placeholders():
    assert [en for en, zh in catalogue("zh").items() if placeholders(en) != placeholders(zh)] == []


def test_nothing_is_translated_twice():
    files = (SOURCE / "locale" / "zh").iterdir()
    keys = Counter(key for file in files for key in tomllib.loads(file.read_text(encoding="utf-8")))
    assert [key for key, times in keys.items() if times > 1] == []


def test_a_phrase_is_plain_english_until_it_is_translated():
    names = listed([label("jack_pressure_3").capitalize(), label("tail_vertical_movement")])
    said = sentences(names, None, say.count(1200, "ring"))
    assert json.dumps(said) == '"Jack pressure 3, tail vertical movement 1,200 rings"'
    for same in (said, copy.deepcopy(said), pickle.loads(pickle.dumps(said))):
        assert translated(same, "en") == said
        assert translated(same, "zh") == "3 区推进油压、盾尾垂直偏差变化量1,200 环"


def test_a_users_text_is_neither_a_template_nor_translated():
    assert translated("tail", "zh") == "tail"
    assert translated(Phrase("{title} (simulated)", title="{tail}"), "zh").startswith("{tail}")
    assert label("{0.real}") == translated(label("{0.real}"), "zh") == "{0.real}"


def test_a_result_becomes_json_in_one_language_or_in_both():
    @dataclass
    class Result:
        name: str
        values: tuple[float, ...]
        times: dict[str, datetime]
        model: object = field(repr=False)

    result = Result(label("tail"), (1.5, float("nan")), {"tail": datetime(2024, 5, 1)}, object())
    rest = {"values": [1.5, None], "times": {"tail": "2024-05-01T00:00:00"}}
    assert to_json(result) == {"name": "tail", **rest}
    assert to_json(result, "zh") == {"name": "盾尾", **rest}
    assert to_json(result, bilingual=True) == {"name": {"en": "tail", "zh": "盾尾"}, **rest}
