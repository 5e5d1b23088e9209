import ast
import re
from pathlib import Path

import pytest

from shieldcast import errors, phrases
from shieldcast.errors import DriveError, MissingExtraError
from shieldcast.live.intake import SOURCES
from shieldcast.live.sources import source
from shieldcast.settings import sources
from shieldcast.settings.schema import parse_settings
from shieldcast.settings.sources import PASSWORD

MQTT = 'kind = "mqtt"\nhost = "127.0.0.1"\ntopics = ["a"]\n'
MODBUS = 'kind = "modbus"\nhost = "127.0.0.1"\n'
OPCUA = 'kind = "opcua"\nurl = "opc.tcp://127.0.0.1:4840"\ntags."i=1" = {channel = "ring"}\n'


def test_an_empty_section_is_no_source(build):
    assert build("") is None
    assert set(SOURCES) == set(sources.KINDS)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ('kind = "s7"', "source.kind: it should be one of opcua, mqtt"),
        ('path = "a"', "source.kind: Field required"),
        ('kind = "replay"\ndrive = "a"\nspeed = -1', "source.speed: it should be greater"),
        ('kind = "replay"\ndrive = "a"', "source.drive: There is no drive"),
        ('kind = "replay"\ndrive = "."', "source.drive: a drive cannot replay itself"),
        (MQTT + 'password = "hunter2"', f"source.password: .*{PASSWORD}"),
        (MQTT + 'user = "crew"', f"source.user: set the environment variable {PASSWORD}"),
        (MQTT + 'ca_certificate = "ca.pem"', "source.ca_certificate: there is no file"),
        (MQTT + 'certificate = "a.pem"', "give both certificate and private_key"),
        (MQTT + 'fields.a = {channel = "thrust", unit = "m"}', "source.fields.a: .*units"),
        (MQTT + 'fields.a = {channel = "easting"}', "source.fields.a: .*not a channel of the log"),
        (MQTT + 'tags."a/#" = {channel = "ring"}', "source.tags.a/#.*one whole topic"),
        (MQTT.replace('"a"', '"a/#/b"'), "source.topics.0: "),
        (MQTT.replace("127", "crew:hunter2@127"), "source.host: "),
        (OPCUA.replace("//", "//crew:hunter2@"), "source.url: .*no login"),
        (OPCUA, "source: give server_certificate"),
        (OPCUA + 'tags.Ring = {channel = "thrust"}', "source.tags.Ring.*write a node as"),
        (OPCUA + 'tags."i=2" = {channel = "ring"}', "two lines are mapped to ring"),
        (MODBUS, "source: it reads nothing"),
        (MODBUS + 'input.1 = {channel = "time"}', "source.input.1: .*clock"),
        (MODBUS + 'input.1 = {channel = "ring", type = "real"}', "source.input.1.type: "),
        (MODBUS + 'input.65535 = {channel = "ring", type = "int32"}', "takes 2 registers"),
    ],
)
def test_a_fault_names_its_key_and_no_secret(build, monkeypatch, lines, message):
    monkeypatch.delenv(PASSWORD, raising=False)
    with pytest.raises(DriveError, match=message) as caught:
        build(lines)
    assert "hunter2" not in str(caught.value)


def test_only_machine_links_need_the_extra(build, monkeypatch):
    monkeypatch.setattr(errors, "find_spec", lambda _: None)
    assert build('kind = "files"\npath = "a"')
    with pytest.raises(MissingExtraError, match='"mqtt" needs the "live" extra'):
        build(MQTT)


def test_every_phrase_is_in_chinese_too():
    for path in Path(source.__file__).parents[1].rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "Phrase":
                english = node.args[0].value
                said = phrases.catalogue("zh")[english]
                assert set(re.findall(r"{\w+}", said)) == set(re.findall(r"{\w+}", english))


def test_the_examples_in_the_docs_are_valid(tmp_path):
    page = (Path(__file__).parents[3] / "docs" / "sources.md").read_text("utf-8")
    examples = re.findall(r"^```toml\n(.*?)^```", page, flags=re.S | re.M)
    kinds = {parse_settings(text, tmp_path).source.kind for text in examples}
    assert kinds == set(SOURCES)
