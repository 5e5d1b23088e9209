import signal
import subprocess
import sys
from pathlib import Path

import pytest
from asyncua.client.client import Client

from shieldcast.errors import DriveError
from shieldcast.settings.sources import KEY_PASSWORD, PASSWORD

TAGS = """
[source.tags]
"ns=2;s=Ring" = {channel = "ring"}
"nsu=urn:tbm;s=DY" = {channel = "head_vertical", unit = "m", sign = -1}
"""


class Server:
    def __init__(self, port):
        self.port, self.process = port, None

    def start(self, *more):
        script = Path(__file__).with_name("opcua_server.py")
        self.process = subprocess.Popen(
            [sys.executable, script, str(self.port), *more],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def set(self, name, value=0, quality="Good"):
        print(name, value, quality, file=self.process.stdin, flush=True)
        assert self.process.stdout.readline()

    def kill(self):
        if self.process:
            with self.process:
                self.process.kill()


@pytest.fixture
def server(port):
    server = Server(port)
    yield server
    server.kill()


@pytest.fixture
def source(build, port):
    opening = f"kind = 'opcua'\nurl = 'opc.tcp://127.0.0.1:{port}'\nperiod = 0.05\n"
    return lambda lines: build(opening + lines + TAGS)


def test_no_bad_or_old_value_passes_for_a_good_one(server, source, sink, until):
    server.start()
    server.set("Ring", 1)
    sink.follow(source("security = 'none'\ntimeout = 1"))
    sink.hears("refuses nsu=urn:tbm;s=DY")
    sink.gets(ring=1, head_vertical=None)
    for ring, quality in enumerate(["UncertainLastUsableValue", "BadSensorFailure"], start=2):
        server.set("DY", 0.5)
        until(lambda: sink.column("head_vertical")[-1] == -500)
        server.set("DY", 0.7, quality)
        server.set("Ring", ring)
        sink.gets(ring=ring, head_vertical=None)
    assert set(sink.column("head_vertical")) == {None, -500}

    server.set("subscriptions")
    server.set("Ring", 4)
    sink.gets(ring=4)

    if hasattr(signal, "SIGSTOP"):
        sink.troubles.clear()
        server.process.send_signal(signal.SIGSTOP)
        sink.hears("No link")
    server.kill()
    sink.hears("connection refused")
    sink.samples.clear()
    server.start()
    server.set("DY", 0.25)
    sink.gets(ring=None, head_vertical=-250)
    server.set("Ring", 5)
    sink.gets(ring=5)
    assert set(sink.column("ring")) == {None, 5}


def test_a_secured_session(server, source, sink, certificates, monkeypatch, caplog):
    caplog.set_level("DEBUG")
    server.start(certificates)

    def secured(security="encrypt", pinned="server.pem", password="hunter2"):
        monkeypatch.setenv(PASSWORD, password)
        return source(
            f"security = '{security}'\nuser = 'crew'\ntimeout = 2\n"
            f"server_certificate = '{certificates / pinned}'\n"
            f"certificate = '{certificates / 'client.pem'}'\n"
            f"private_key = '{certificates / 'client.key'}'"
        )

    with pytest.raises(DriveError, match=rf"source\.private_key: .*{KEY_PASSWORD}"):
        secured()
    monkeypatch.setenv(KEY_PASSWORD, "key-secret")
    with pytest.raises(DriveError, match=r"source\.server_certificate: .*cannot be used"):
        secured(pinned="server.key")

    server.set("Ring", 1)
    for wrong, words in [
        ({"pinned": "stranger.pem"}, "certificate"),
        ({"password": "hunter3"}, "password"),
    ]:
        sink.follow(secured(**wrong))
        assert "hunter" not in sink.hears(words)
        sink.stop()
    assert not sink.samples
    for ring, security in enumerate(["sign", "encrypt"], start=2):
        sink.follow(secured(security))
        server.set("Ring", ring)
        sink.gets(ring=ring)
        sink.stop()
    assert "hunter" not in caplog.text


@pytest.mark.skipif(not hasattr(signal, "SIGSTOP"), reason="A process cannot be paused here.")
def test_a_stop_while_the_session_is_closing_leaves_no_socket_open(
    server, source, sink, monkeypatch
):
    server.start()
    server.set("Ring", 1)
    disconnect = Client.disconnect

    async def unanswered(client):
        transports.append(client.uaclient.protocol.transport)
        sink.stopping.set()
        await disconnect(client)

    transports = []
    monkeypatch.setattr(Client, "disconnect", unanswered)
    sink.follow(source("security = 'none'\ntimeout = 0.5"))
    sink.gets(ring=1)
    server.process.send_signal(signal.SIGSTOP)
    assert sink.stopping.wait(60)
    sink.stop()
    assert [transport.is_closing() for transport in transports] == [True]
