"""An MQTT broker, by subscription."""

import hashlib
import json
import platform
import ssl
import time
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import polars as pl
from paho.mqtt.client import Client, MQTTMessage, topic_matches_sub
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from shieldcast.channels import LOG, family, is_channel
from shieldcast.drive.store import Drive
from shieldcast.errors import InputError
from shieldcast.live.sources.source import (
    KEY_REMEDY,
    POLL_SECONDS,
    Credentials,
    Link,
    Reconnecting,
    Sample,
    login_refused,
    reading,
    refusal,
)
from shieldcast.phrases import Phrase
from shieldcast.readers.times import FIRST_YEAR, NUMBERINGS, as_time
from shieldcast.readers.units import Column
from shieldcast.settings.sources import MqttSettings

PAYLOAD_BYTES = 2**20
ABSENT = object()

KEEP_ALIVE = 15
CONNECT_SECONDS = 2.0
"""Connecting blocks, so this is also the longest that a stop may have to wait."""

BATCH = 100


class PayloadError(ValueError):
    """A message cannot be read. The one argument says why, and never quotes the payload."""


def value_in(payload: bytes | bytearray, tag: Column) -> float | None:
    """Read one bare number. `null`, `NaN` and nothing at all are a missing value."""
    raw = _parsed(payload) if payload.strip() else None
    if isinstance(raw, dict | list):
        raise PayloadError(Phrase("it is not a number"))
    return reading(raw, tag)


def samples_in(payload: bytes | bytearray, fields: Mapping[str, Column]) -> list[dict[str, Any]]:
    """Read an object, or a list of them. With no `fields`, keys are channel names."""
    parsed = _parsed(payload)
    objects = parsed if isinstance(parsed, list) else [parsed]
    if not all(isinstance(each, dict) for each in objects):
        raise PayloadError(Phrase("it is not a JSON object, or a list of them"))
    return [_sample(each, fields or _as_named(each)) for each in objects]


def _parsed(payload: bytes | bytearray) -> Any:
    if len(payload) > PAYLOAD_BYTES:
        raise PayloadError(Phrase("it is larger than 1 MB"))
    try:
        return json.loads(payload)
    except (ValueError, RecursionError):
        raise PayloadError(Phrase("it is not valid JSON")) from None


def _as_named(given: dict[str, Any]) -> dict[str, Column]:
    return {key: Column(channel=key) for key in given if is_channel(key) and family(key) in LOG}


def _sample(given: dict[str, Any], fields: Mapping[str, Column]) -> dict[str, Any]:
    sample = {
        column.channel: _moment(raw, column.unit) if column.is_time else reading(raw, column)
        for path, column in fields.items()
        if (raw := _at(given, path)) is not ABSENT
    }
    if not sample.keys() - {"time"}:
        raise PayloadError(Phrase("it holds no field that is mapped to a channel"))
    return sample


def _at(given: Any, path: str) -> Any:
    """Follow a path such as `jacks.0.pressure`. A key may itself have dots in it."""
    if isinstance(given, list):
        given = {str(at): each for at, each in enumerate(given)}
    if not isinstance(given, dict):
        return ABSENT
    if path in given:
        return given[path]
    first, dot, rest = path.partition(".")
    return _at(given.get(first), rest) if dot else ABSENT


def _moment(raw: object, order: str | None) -> datetime:
    """Read ISO 8601, Unix seconds or milliseconds, or a date as a logger spells it."""
    moment: datetime | None = None
    with suppress(TypeError, ValueError, OverflowError):
        count = float(raw)  # type: ignore[arg-type]
        for low, high, zero, milliseconds in NUMBERINGS:
            if zero.year == 1970 and low <= count <= high:
                return datetime.fromtimestamp(count * milliseconds / 1000, UTC)
    if isinstance(raw, str):
        try:
            moment = datetime.fromisoformat(raw)
        except ValueError:
            with suppress(InputError, pl.exceptions.PolarsError, ValueError):
                moment = as_time(pl.Series([raw]), None, order).item()
    if moment is None or moment.year < FIRST_YEAR:
        raise PayloadError(Phrase("its time cannot be read"))
    return moment


class MqttSource(Reconnecting):
    """A persistent session, in which a message is acknowledged only once it is stored."""

    def __init__(self, settings: MqttSettings, drive: Drive) -> None:
        self.settings = settings
        self.port = settings.port or (8883 if settings.tls else 1883)
        self.place = f"{settings.host}:{self.port}"
        here = f"{platform.node()} {drive.folder.resolve()}".encode(errors="replace")
        # Every broker takes 23 letters and digits.
        self.client_id = settings.client_id or f"shieldcast{hashlib.sha256(here).hexdigest()[:13]}"
        credentials = Credentials(settings, drive.folder)
        self._password = credentials.password()
        self._tls = _tls(settings, credentials) if settings.tls else None
        self.stored: deque[int] = deque(maxlen=10 * BATCH)
        """These hashes are of the last messages, whose acknowledgements may have been lost."""

    def session(self, link: Link) -> None:
        client = Client(
            CallbackAPIVersion.VERSION2,
            self.client_id,
            clean_session=False,
            reconnect_on_failure=False,
            manual_ack=True,
        )
        client.connect_timeout = CONNECT_SECONDS
        if self.settings.user is not None:
            client.username_pw_set(self.settings.user, self._password)
        if self._tls:
            client.tls_set_context(self._tls)
        try:
            client.connect(self.settings.host, self.port, KEEP_ALIVE)
            Subscriber(self, client, link).listen()
        finally:
            client.disconnect()


class Subscriber:
    """One connection. It is not read while the sink is busy, so the broker does the queuing.

    What waited in that queue is old. It has drained once a subscription is answered with no message
    in between, and until then only messages that state their time are taken.
    """

    def __init__(self, source: MqttSource, client: Client, link: Link) -> None:
        self.source, self.settings, self.client, self.link = source, source.settings, client, link
        # A single value is superseded before long, so none is queued.
        qos = dict.fromkeys(self.settings.topics, 1) | dict.fromkeys(self.settings.tags, 0)
        self.topics = list(qos.items())
        self.latest: dict[str, tuple[float, float | None]] = {}
        self.gathered = time.monotonic()
        self.behind, self.received, self.drain_deadline = True, False, 0.0
        self.refused: list[str] = []
        # The callbacks hold these alone, so that the client is freed, and its sockets closed.
        messages: list[MQTTMessage] = []
        connacks: list[ReasonCode] = []
        subacks: list[list[ReasonCode]] = []
        client.on_message = lambda _, __, message: messages.append(message)
        client.on_connect = lambda _, __, ___, code, ____: connacks.append(code)
        client.on_subscribe = lambda _, __, ___, codes, ____: subacks.append(codes)
        self.messages, self.connacks, self.subacks = messages, connacks, subacks

    def listen(self) -> None:
        while True:
            self.link.wait()
            self._receive()
            began = time.monotonic()
            self._take()
            self._gather()
            if self.connacks or time.monotonic() - began > self.settings.timeout:
                self.connacks.clear()
                self.behind, self.drain_deadline = True, time.monotonic() + self.settings.timeout
                self._subscribe()
            elif self.subacks:
                self._subscribed(self.subacks.pop())
            if not self.behind:
                self.link.report(refusal(self.source.place, self.refused))

    def _receive(self) -> None:
        wait, size = min(POLL_SECONDS, self.settings.period), 0
        for count in range(BATCH):
            failed = self.client.loop(0 if count else wait)
            if self.connacks and self.connacks[0].is_failure:
                raise login_refused(self.source.place, str(self.connacks[0]))
            if failed and not self.messages:
                raise ConnectionError(Phrase("the connection was lost"))
            if len(self.messages) == count:
                return
            size += len(self.messages[-1].payload)
            if size > PAYLOAD_BYTES:
                return

    def _subscribe(self) -> None:
        self.received = False
        self.subacks.clear()
        self.client.subscribe(self.topics)

    def _subscribed(self, codes: list[ReasonCode]) -> None:
        answers = zip(self.topics, codes, strict=False)
        self.refused = [topic for (topic, _), code in answers if code.is_failure]
        if self.received and time.monotonic() < self.drain_deadline:
            self._subscribe()
        else:
            self.behind = False

    def _take(self) -> None:
        samples: list[Sample] = []
        hashes = []
        for message in self.messages:
            digest = hash((message.mid, message.topic, message.payload))
            self.received |= not message.retain
            if message.retain or (message.dup and digest in self.source.stored):
                continue
            hashes.append(digest)
            try:
                samples += self._read(message)
            except PayloadError as error:
                self.link.notice(
                    Phrase(
                        "A message on {topic} was left out: {reason}.",
                        topic=message.topic[:100],
                        reason=error.args[0],
                    )
                )
        if samples:
            self.link.send(samples)
        self.source.stored.extend(hashes)
        for message in self.messages:
            self.client.ack(message.mid, message.qos)
        self.messages.clear()

    def _read(self, message: MQTTMessage) -> list[dict[str, Any]]:
        if tag := self.settings.tags.get(message.topic):
            if not self.behind:
                self.latest.pop(tag.channel, None)
                self.latest[tag.channel] = time.monotonic(), value_in(message.payload, tag)
            return []
        # The broker also remembers topics that drive.toml no longer lists.
        if not any(topic_matches_sub(each, message.topic) for each in self.settings.topics):
            return []
        samples = samples_in(message.payload, self.settings.fields)
        if any("time" not in sample for sample in samples):
            if self.behind:
                raise PayloadError(Phrase("it was held up, and does not state its time"))
            if len(samples) > 1:
                raise PayloadError(Phrase("each object in a list must state its time"))
        return [{"time": datetime.now(UTC)} | sample for sample in samples]

    def _gather(self) -> None:
        """Send the single values as one sample, if the period brought any."""
        now, since = time.monotonic(), self.gathered
        if now - since < self.settings.period:
            return
        self.gathered = now
        oldest = now - max(self.settings.timeout, 2 * self.settings.period)
        fresh = {name: value for name, (at, value) in self.latest.items() if at >= oldest}
        if fresh and any(at >= since for at, _ in self.latest.values()):
            values = {tag.channel: fresh.get(tag.channel) for tag in self.settings.tags.values()}
            self.link.send([{"time": datetime.now(UTC), **values}])


class _Socket(ssl.SSLSocket):
    def do_handshake(self, block: bool = False) -> None:
        """Close the socket when a handshake fails, since paho leaves it open."""
        try:
            super().do_handshake(block)
        except OSError:
            self.close()
            raise


def _tls(settings: MqttSettings, credentials: Credentials) -> ssl.SSLContext:
    """Return a context that checks the broker's certificate and its name."""
    if settings.ca_certificate:
        with credentials.file("ca_certificate", "Export it as PEM.") as authority:
            context = ssl.create_default_context(cafile=authority)
    else:
        context = ssl.create_default_context()
    if settings.certificate:
        remedy = f"Both it and the certificate must be PEM. {KEY_REMEDY}"
        with credentials.file("certificate") as own, credentials.file("private_key", remedy) as key:
            # With no password at all, OpenSSL would ask for one at the terminal.
            context.load_cert_chain(own, key, credentials.key_password() or b"")
    context.sslsocket_class = _Socket
    return context
