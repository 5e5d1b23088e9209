import getpass
import json
import os
import shutil
import socket
import subprocess
from contextlib import suppress
from datetime import UTC, datetime

import pytest
from paho.mqtt import publish
from paho.mqtt.client import Client

from shieldcast.errors import DriveError
from shieldcast.settings.sources import KEY_PASSWORD, PASSWORD

MOSQUITTO = shutil.which("mosquitto", path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin"]))
pytestmark = pytest.mark.skipif(not MOSQUITTO, reason="the mosquitto broker is not installed")

PLAIN = "tls = false\ntopics = ['tbm/+']\n"


class Broker:
    def __init__(self, folder, port, until):
        self.folder, self.port, self.until, self.process = folder, port, until, None
        self.login = {}

    def start(self, *lines):
        lines = [f"user {getpass.getuser()}", f"listener {self.port} 127.0.0.1", *lines]
        (config := self.folder / "broker.conf").write_text("\n".join(lines) + "\n")
        self.process = subprocess.Popen([MOSQUITTO, "-c", config], stderr=subprocess.DEVNULL)
        self.until(self.listens)

    def listens(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True

    def kill(self):
        self.process.kill()
        self.process.wait()

    def say(self, *payloads, topic="tbm/log", retain=False):
        texts = [each if isinstance(each, str | bytes) else json.dumps(each) for each in payloads]
        messages = [(topic, text, 1, retain) for text in texts]
        publish.multiple(messages, "127.0.0.1", self.port, **self.login)


def timed(ring):
    return {"time": 1_700_000_000 + ring, "ring": ring}


@pytest.fixture
def broker(tmp_path, port, until):
    broker = Broker(tmp_path, port, until)
    broker.start("allow_anonymous true")
    yield broker
    broker.kill()


@pytest.fixture
def source(build, port):
    return lambda lines: build(f"kind = 'mqtt'\nhost = '127.0.0.1'\nport = {port}\n{lines}")


def test_fields_are_mapped_and_a_retained_message_is_not_fresh(broker, source, sink):
    broker.say({"at": "2024-03-01T07:00", "dy": 9}, retain=True)
    sink.follow(
        source(
            PLAIN + "[source.fields]\nat = {channel = 'time', unit = 'dmy'}\n"
            "dy = {channel = 'head_vertical', unit = 'm', sign = -1}\n"
            "'jacks.1.p' = {channel = 'jack_pressure_2', unit = 'MPa'}"
        )
    )
    sink.sound()
    broker.say(
        [{"at": "02/03/2024 08:00", "dy": 0.5}, {"at": 1_700_000_000_000, "dy": "bad"}],
        {"jacks": [{"p": 1}, {"p": "12"}]},
    )
    assert sink.gets(jack_pressure_2=120)["time"].tzinfo is UTC
    assert sink.samples[:-1] == [
        {"time": datetime(2024, 3, 2, 8), "head_vertical": -500},
        {"time": datetime.fromtimestamp(1_700_000_000, UTC), "head_vertical": None},
    ]


def test_bad_payloads_are_reported_and_do_not_stop_it(broker, source, sink):
    sink.follow(source(PLAIN))
    sink.sound()
    bad = {
        "not valid JSON": b"\xff\xfe{",
        "larger than": " " * 2**21,
        "not a JSON object": "[1]",
        "no field": "{}",
        "time cannot be read": {"time": "soon", "ring": 1},
        "in a list must state": [{"ring": 1}, {"ring": 2}],
    }
    broker.say(*bad.values(), "[" * 50_000, '{"ring": 7.0, "thrust": NaN, "torque": 1e999}')
    assert sink.gets(ring=7, thrust=None, torque=None) == sink.samples[0]
    assert all(map(sink.hears, bad))


def test_single_values_are_gathered_and_expire(broker, source, sink, until):
    broker.say("99", topic="ring", retain=True)
    tags = "tags.ring = {channel = 'ring'}\ntags.f = {channel = 'thrust', unit = 'MN'}"
    sink.follow(source(f"tls = false\nperiod = 0.02\ntimeout = 0.5\n{tags}"))
    sink.sound()

    def shows(said, **values):
        for topic, text in said.items():
            broker.say(text, topic=topic)
        return any(values.items() <= sample.items() for sample in sink.samples)

    until(lambda: shows({"ring": "4", "f": "1.5"}, ring=4, thrust=1500))
    until(lambda: shows({"f": "2"}, ring=None, thrust=2000))
    assert 99 not in sink.column("ring")


def test_it_subscribes_again_after_the_broker_is_killed(broker, source, sink):
    sink.follow(source(PLAIN))
    sink.sound()
    broker.kill()
    sink.hears("No link to 127.0.0.1")
    broker.start("allow_anonymous true")
    sink.sound()
    broker.say(timed(1))
    sink.gets(ring=1)


def test_what_was_not_stored_comes_again_but_never_as_new(broker, source, sink):
    sink.follow(source(PLAIN))
    sink.sound()
    sink.full = True
    broker.say(timed(0))
    sink.hears("The disk is full")
    sink.stop()
    broker.say(*map(timed, range(1, 60)), {"ring": 999}, timed(60))
    sink.full = False
    sink.follow(source(PLAIN + "timeout = 600"))
    sink.gets(ring=60)
    sink.hears("held up")
    assert sink.column("ring") == list(range(61))


def test_a_lost_acknowledgement_makes_no_duplicate(broker, source, sink, monkeypatch):
    ack = Client.ack

    def cut(client, *_):
        monkeypatch.setattr(Client, "ack", ack)
        client.socket().shutdown(socket.SHUT_RDWR)

    sink.follow(source(PLAIN))
    sink.sound()
    monkeypatch.setattr(Client, "ack", cut)
    broker.say(timed(1))
    sink.hears("No link")
    broker.say(timed(2))
    sink.gets(ring=2)
    assert sink.column("ring") == [1, 2]


def test_tls_and_login(broker, source, sink, certificates, tmp_path, monkeypatch, caplog):
    caplog.set_level("DEBUG")
    users = tmp_path / "users"
    subprocess.run(["mosquitto_passwd", "-c", "-b", users, "crew", "hunter2"], check=True)
    broker.kill()
    broker.start(
        f"password_file {users}",
        f"certfile {certificates / 'server.pem'}",
        f"keyfile {certificates / 'server.key'}",
        f"cafile {certificates / 'client.pem'}",
        "require_certificate true",
    )
    own = {"certfile": certificates / "client.pem", "keyfile": certificates / "client.key"}
    broker.login = {
        "auth": {"username": "crew", "password": "hunter2"},
        "tls": {"ca_certs": certificates / "server.pem", "keyfile_password": "key-secret", **own},
    }

    def trusting(name, password):
        monkeypatch.setenv(PASSWORD, password)
        return source(
            f"topics = ['tbm/#']\nuser = 'crew'\nca_certificate = '{certificates / name}.pem'\n"
            f"certificate = '{own['certfile']}'\nprivate_key = '{own['keyfile']}'"
        )

    with pytest.raises(DriveError, match=rf"source\.private_key: .*{KEY_PASSWORD}"):
        trusting("server", "hunter2")
    monkeypatch.setenv(KEY_PASSWORD, "key-secret")
    for name, password, words in [
        ("stranger", "hunter2", "certificate verify failed"),
        ("server", "hunter3", "turns us away"),
    ]:
        sink.follow(trusting(name, password))
        assert "hunter" not in sink.hears(words) + caplog.text
        sink.stop()
    sink.follow(trusting("server", "hunter2"))
    sink.sound()
    broker.say(timed(1))
    sink.gets(ring=1)
