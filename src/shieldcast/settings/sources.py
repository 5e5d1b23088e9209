"""The [source] section of drive.toml: where live samples come from."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    field_validator,
    model_validator,
)

from shieldcast.channels import LOG, family
from shieldcast.readers.units import Column
from shieldcast.settings.document import Section

PASSWORD = "SHIELDCAST_SOURCE_PASSWORD"
KEY_PASSWORD = "SHIELDCAST_SOURCE_KEY_PASSWORD"
"""These environment variables hold the user's password, and that of a locked private key."""

Port = Annotated[int, Field(ge=1, le=65_535)]
Address = Annotated[int, Field(ge=0, le=65_535)]
Seconds = Annotated[float, Field(ge=0.01, le=3600)]
WordOrder = Literal["big", "little"]


def _matching(pattern: str, remedy: str) -> AfterValidator:
    """Check text without repeating it, since a mistyped address may hold a password."""

    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(remedy)
        return text

    return AfterValidator(check)


Host = Annotated[
    str, _matching(r"[\w.-]+|[\da-fA-F]*:[\da-fA-F]*:[\w:.%]*", "give a bare name or IP address.")
]
Url = Annotated[
    str,
    _matching(r"opc\.tcp://[^@\s/]+(/\S*)?", 'write it as "opc.tcp://HOST:4840", with no login.'),
]
Node = Annotated[
    str,
    _matching(
        r"(ns=\d+;|nsu=[^;]+;)?(i=\d+|[sgb]=.+)", 'write a node as "ns=2;s=Name" or "ns=2;i=17".'
    ),
]
Topic = Annotated[str, _matching(r"[^+#\0]+", "give one whole topic, with no + or #.")]
Filter = Annotated[
    str,
    _matching(
        r"(?=.)(([^+#/\0]*|\+)/)*([^+#/\0]*|\+|#)",
        "give a topic, in which + is a whole level, and # the whole last one.",
    ),
]


def _logged(column: Column) -> Column:
    if family(column.channel) not in LOG:
        raise ValueError(f"{column.channel} is not a channel of the log. Delete this line.")
    return column


def _measured(column: Column) -> Column:
    if column.is_time:
        raise ValueError("these samples are timed by this computer's clock. Delete this line.")
    return _logged(column)


Tag = Annotated[Column, AfterValidator(_measured)]


def _once_each(tags: Iterable[Column], lacking: str | None = None) -> None:
    counts = Counter(tag.channel for tag in tags)
    if lacking and not counts:
        raise ValueError(f"it reads nothing. {lacking}")
    if twice := [name for name, count in counts.items() if count > 1]:
        raise ValueError(f"two lines are mapped to {twice[0]}. Change or delete one.")


class Login(Section):
    user: str | None = None
    certificate: Path | None = None
    private_key: Path | None = None
    password: None = Field(default=None, exclude=True, repr=False)

    @field_validator("password", mode="before")
    @classmethod
    def _not_here(cls, _: object) -> None:
        raise ValueError(f"delete this line, and set the environment variable {PASSWORD}.")

    @model_validator(mode="after")
    def _paired(self) -> Self:
        if (self.certificate is None) != (self.private_key is None):
            raise ValueError("give both certificate and private_key, or neither.")
        return self


class OpcUaSettings(Login):
    kind: Literal["opcua"] = "opcua"
    url: Url
    period: Seconds = 1.0
    timeout: Seconds = 5.0
    security: Literal["encrypt", "sign", "none"] = "encrypt"
    policy: Literal["Basic256Sha256", "Aes128Sha256RsaOaep", "Aes256Sha256RsaPss"] = (
        "Basic256Sha256"
    )
    server_certificate: Path | None = None
    tags: dict[Node, Tag] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check(self) -> Self:
        _once_each(self.tags.values(), "List nodes under [source.tags].")
        if self.security != "none" and not (self.server_certificate and self.certificate):
            raise ValueError(
                'give server_certificate, certificate and private_key, or set security = "none".'
            )
        if self.security == "none" and (self.server_certificate or self.certificate):
            raise ValueError('security = "none" uses no certificates. Delete it, or them.')
        return self


class MqttSettings(Login):
    kind: Literal["mqtt"] = "mqtt"
    host: Host
    port: Port | None = None
    tls: bool = True
    ca_certificate: Path | None = None
    client_id: str | None = Field(default=None, min_length=1)
    period: Seconds = 1.0
    timeout: Seconds = 10.0
    """A value on a topic of its own stands for this long."""
    topics: tuple[Filter, ...] = ()
    """These topics carry JSON objects, or lists of them."""
    fields: dict[str, Annotated[Column, AfterValidator(_logged)]] = Field(default_factory=dict)
    tags: dict[Topic, Tag] = Field(default_factory=dict)
    """These topics carry one value each."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        _once_each(self.fields.values())
        _once_each(self.tags.values(), None if self.topics else "Give topics, or [source.tags].")
        if self.fields and not self.topics:
            raise ValueError("give the topics whose messages hold [source.fields].")
        if not self.tls and (self.ca_certificate or self.certificate):
            raise ValueError("tls = false uses no certificates. Delete it, or them.")
        return self


class Register(Column):
    type: Literal["int16", "uint16", "int32", "uint32", "int64", "uint64", "float32", "float64"] = (
        "int16"
    )
    scale: float = Field(default=1.0, allow_inf_nan=False)
    """One count is this much, in `unit`."""
    word_order: WordOrder | None = None

    @property
    def words(self) -> int:
        return int(self.type[-2:]) // 16


Registers = dict[Address, Annotated[Register, AfterValidator(_measured)]]


class ModbusSettings(Section):
    kind: Literal["modbus"] = "modbus"
    host: Host
    port: Port = 502
    device: int = Field(default=1, ge=0, le=255)
    period: Seconds = 1.0
    timeout: Seconds = 3.0
    word_order: WordOrder = "big"
    holding: Registers = Field(default_factory=dict)
    input: Registers = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check(self) -> Self:
        _once_each(
            [*self.holding.values(), *self.input.values()],
            "List registers under [source.holding] or [source.input].",
        )
        for name, table in (("holding", self.holding), ("input", self.input)):
            for address, register in table.items():
                taken = range(address + 1, address + register.words)
                if any(each in table or each > 65_535 for each in taken):
                    raise ValueError(
                        f"{name}.{address} takes {register.words} registers as {register.type}, "
                        "and runs into the next or off the end. Check its type and address."
                    )
        return self


class FileSettings(Section):
    kind: Literal["files"] = "files"
    path: Path
    pattern: Annotated[str, _matching(r"[^/\\]+", 'give names alone, as in "*.csv".')] = "*.csv"
    period: Seconds = 1.0
    backlog: bool = True
    """If it is true, the first start reads the rows that are already there."""


class ReplaySettings(Section):
    kind: Literal["replay"] = "replay"
    drive: Path
    speed: NonNegativeFloat = 1.0
    longest_pause: NonNegativeFloat = 5.0
    """A standstill or a gap lasts no more than this many seconds of real time."""
    rate: PositiveFloat = 1.0
    """A log without times is played at this many rows a second."""
    from_ring: int | None = None


AnySource = OpcUaSettings | MqttSettings | ModbusSettings | FileSettings | ReplaySettings
KINDS = {section.model_fields["kind"].default: section for section in get_args(AnySource)}


def columns_of(source: AnySource | None) -> list[Column]:
    """Return what a source's own tags, fields and registers hold."""
    tables = (getattr(source, key, {}) for key in ("tags", "fields", "holding", "input"))
    return [column for table in tables for column in table.values()]


class _Chosen(BaseModel):
    kind: Annotated[str, _matching("|".join(KINDS), f"it should be one of {', '.join(KINDS)}.")]


def _by_kind(given: Any) -> Any:
    """Pydantic's own tagged union would put the kind into the key that an error names."""
    if given is None or given == {} or isinstance(given, AnySource):
        return given or None
    if not isinstance(given, dict):
        raise ValueError("write it as a [source] section, with a kind.")
    return KINDS[_Chosen.model_validate(given).kind].model_validate(given)


SourceSection = Annotated[AnySource | None, BeforeValidator(_by_kind)]
