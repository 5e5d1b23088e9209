import datetime as dt
import ipaddress
import socket
import threading
import time

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from shieldcast.drive.store import Drive
from shieldcast.errors import DriveError
from shieldcast.live.intake import open_source
from shieldcast.live.sources import source
from shieldcast.phrases import Phrase
from shieldcast.phrases import catalogue as translations

DEADLINE = 60


def wait_until(condition):
    end = time.monotonic() + DEADLINE
    while not (found := condition()):
        assert time.monotonic() < end, "the condition never came true"
        time.sleep(0.01)
    return found


class Recorder:
    """A sink, and the thread that fills it."""

    def __init__(self):
        self.samples, self.troubles, self.mark = [], [], None
        self.full, self.thread = False, None

    def deliver(self, samples, bookmark=None):
        if self.full:
            raise DriveError("The disk is full.")
        self.mark = bookmark or self.mark
        self.samples += samples

    def bookmark(self):
        return self.mark

    def link(self, trouble):
        self.troubles.append(trouble)

    def follow(self, source):
        self.stopping = threading.Event()
        self.troubles.clear()
        self.thread = threading.Thread(
            target=source.follow, args=(self, self.stopping), daemon=True
        )
        self.thread.start()

    def stop(self):
        if self.thread:
            self.stopping.set()
            self.thread.join(DEADLINE)
            assert not self.thread.is_alive()
        for trouble in filter(None, self.troubles):
            assert isinstance(trouble, Phrase)
            assert trouble.template in translations("zh")

    def column(self, channel):
        return [sample.get(channel) for sample in self.samples]

    def gets(self, **values):
        return self._until(lambda: [s for s in self.samples if values.items() <= s.items()])[0]

    def hears(self, words):
        return self._until(lambda: [t for t in self.troubles if t and words in t])[0]

    def sound(self):
        self._until(lambda: self.troubles[-1:] == [None])

    def _until(self, condition):
        try:
            return wait_until(condition)
        except AssertionError:
            pytest.fail(f"it heard {self.troubles[-5:]}, and got {self.samples[-3:]}")


@pytest.fixture
def until():
    return wait_until


@pytest.fixture
def sink(monkeypatch):
    monkeypatch.setattr(source, "FIRST_WAIT", 0.02)
    monkeypatch.setattr(source, "LONGEST_WAIT", 0.1)
    recorder = Recorder()
    yield recorder
    recorder.stop()


@pytest.fixture
def build(tmp_path):
    """Build the source that some lines under [source] describe."""
    return lambda lines: open_source(Drive(tmp_path, f"[source]\n{lines}"))


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    """A folder of self-signed NAME.pem and NAME.key for 127.0.0.1. The client's key is locked."""
    folder, now = tmp_path_factory.mktemp("certificates"), dt.datetime.now(dt.UTC)
    pem = serialization.Encoding.PEM
    for name in ("server", "client", "stranger"):
        key = rsa.generate_private_key(65_537, 2048)
        subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
        names = [
            x509.UniformResourceIdentifier(f"urn:test:{name}"),
            x509.IPAddress(ipaddress.ip_address("127.0.0.1")),
        ]
        day = dt.timedelta(days=1)
        certificate = (
            x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - day, now + day)
            .add_extension(x509.SubjectAlternativeName(names), critical=False)
            .sign(key, hashes.SHA256())
        )
        locked = serialization.BestAvailableEncryption(b"key-secret")
        lock = locked if name == "client" else serialization.NoEncryption()
        (folder / f"{name}.pem").write_bytes(certificate.public_bytes(pem))
        (folder / f"{name}.key").write_bytes(
            key.private_bytes(pem, serialization.PrivateFormat.PKCS8, lock)
        )
    return folder
