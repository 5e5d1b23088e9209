"""An OPC UA server, by subscription."""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from asyncua import ua
from asyncua.client.client import Client
from asyncua.common.node import Node
from asyncua.common.subscription import DataChangeNotif, Subscription
from asyncua.crypto import security_policies
from asyncua.ua import uaerrors
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey

from shieldcast.drive.store import Drive
from shieldcast.live.sources.source import (
    KEY_REMEDY,
    Credentials,
    Gather,
    LinkError,
    Periodic,
    Values,
    login_refused,
    reading,
    reason,
)
from shieldcast.phrases import Phrase
from shieldcast.settings.sources import OpcUaSettings

SESSION_MILLISECONDS = 30_000
"""A PLC allows few sessions, so one left by a cut cable must lapse soon."""

CLOSING_SECONDS = 0.5
"""A server is given this long to close the session."""

MODES = {"sign": ua.MessageSecurityMode.Sign, "encrypt": ua.MessageSecurityMode.SignAndEncrypt}
LOGIN_REFUSALS = (
    uaerrors.BadUserAccessDenied,
    uaerrors.BadIdentityTokenRejected,
    uaerrors.BadIdentityTokenInvalid,
)
PEM = b"-----BEGIN"


class OpcUaSource(Periodic):
    """A server whose tags are monitored for changes, and sampled once in each period."""

    def __init__(self, settings: OpcUaSettings, drive: Drive) -> None:
        # Its faults are told through the link, and its debug lines hold whole login requests.
        logging.getLogger("asyncua").setLevel(logging.CRITICAL)
        self.settings, self.place, self.period = settings, settings.url, settings.period
        credentials = Credentials(settings, drive.folder)
        self._password = credentials.password()
        self._identity = None if settings.security == "none" else _identity(credentials)

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[Gather]:
        client = self._client()
        try:
            await self._connect(client)
            items = MonitoredItems(client, self.settings)
            await items.start()
            yield items.gather
        finally:
            closing = asyncio.create_task(client.disconnect())
            try:
                await asyncio.wait([closing], timeout=CLOSING_SECONDS)
            finally:  # A stop cancels the wait too.
                client.disconnect_socket()

    async def _connect(self, client: Client) -> None:
        try:
            await client.connect()
        except LOGIN_REFUSALS as error:
            raise login_refused(self.place, type(error).__name__) from None
        except (TimeoutError, ConnectionError, uaerrors.UaError) as error:
            if not self._identity or isinstance(error, ConnectionRefusedError):
                raise
            # A server that does not hold the pinned key can only hang up, or keep silent.
            raise LinkError(
                Phrase(
                    "No secure link to {place}: {reason}. Check server_certificate, and that the "
                    "server trusts ours.",
                    place=self.place,
                    reason=reason(error),
                )
            ) from None

    def _client(self) -> Client:
        settings = self.settings
        client = Client(settings.url, settings.timeout, watchdog_intervall=settings.timeout)
        client.name = client.description = "shieldcast"
        client.session_timeout = max(SESSION_MILLISECONDS, round(3000 * settings.timeout))
        if settings.user is not None:
            client.set_user(settings.user)
            client.set_password(self._password or "")
        if self._identity:
            server, own, key = self._identity
            # A server turns away a client whose URI is not the one in its certificate.
            with suppress(x509.ExtensionNotFound, IndexError):
                names = own.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
                uris = names.get_values_for_type(x509.UniformResourceIdentifier)
                client.application_uri = uris[0]
            policy = getattr(security_policies, f"SecurityPolicy{settings.policy}")
            client.security_policy = policy(server, own, key, MODES[settings.security])
            client.uaclient.set_security(client.security_policy)
        return client


class MonitoredItems:
    """One session's subscription, and the last value that it told of for each tag."""

    subscription: Subscription

    def __init__(self, client: Client, settings: OpcUaSettings) -> None:
        self.client, self.settings = client, settings
        self.latest: dict[ua.NodeId, object] = {}
        self.nodes: dict[str, ua.NodeId] = {}
        self.notified = asyncio.Event()
        self.ended = False
        self.next_try = 0.0
        self.interval = min(settings.period / 2, settings.timeout / 10)

    async def start(self) -> None:
        keep_alive = math.ceil(self.settings.timeout / 2 / self.interval)
        parameters = ua.CreateSubscriptionParameters(
            RequestedPublishingInterval=1000 * self.interval,
            RequestedMaxKeepAliveCount=keep_alive,
            RequestedLifetimeCount=10 * keep_alive,
        )
        self.subscription = await self.client.create_subscription(parameters, self)
        self.first_id = self.subscription.subscription_id
        await self._subscribe()
        if self.nodes:
            await asyncio.wait_for(self.notified.wait(), self.settings.timeout)

    async def gather(self) -> tuple[Values, list[str]]:
        """Return the latest values, once the server shows that its silence means no change."""
        if self.refused and time.monotonic() >= self.next_try:
            await self._subscribe()  # A server that is starting up gains its nodes late.
        state = await self.client.nodes.server_state.read_value()
        place = self.settings.url
        if state != ua.ServerState.Running:
            raise LinkError(Phrase("{place} answers, but is not running.", place=place))
        # asyncua remakes a silent subscription, but keeps quiet about tags that it loses thereby.
        if self.ended or self.subscription.subscription_id != self.first_id:
            raise LinkError(Phrase("{place} stopped sending values. Trying again.", place=place))
        raw = {name: self.latest.get(node) for name, node in self.nodes.items()}
        tags = self.settings.tags
        values = {tag.channel: reading(raw.get(name), tag) for name, tag in tags.items()}
        return values, self.refused

    @property
    def refused(self) -> list[str]:
        return [name for name in self.settings.tags if name not in self.nodes]

    def datachange_notification(self, node: Node, value: object, data: DataChangeNotif) -> None:
        quality = data.monitored_item.Value.StatusCode
        self.latest[node.nodeid] = value if quality is None or quality.is_good() else None
        self.notified.set()

    def status_change_notification(self, _: ua.StatusChangeNotification) -> None:
        self.ended = True

    async def _subscribe(self) -> None:
        self.next_try = time.monotonic() + self.settings.timeout
        spaces = await self.client.get_namespace_array()
        nodes = {}
        for name in self.refused:
            with suppress(ValueError, uaerrors.UaError):
                nodes[name] = self.client.get_node(_numbered(name, spaces))
        if nodes:
            answers = await self.subscription.subscribe_data_change(
                nodes.values(), sampling_interval=ua.Double(1000 * self.interval)
            )
            for (name, node), answer in zip(nodes.items(), answers, strict=True):
                if not isinstance(answer, ua.StatusCode):
                    self.nodes[name] = node.nodeid


def _numbered(node: str, spaces: list[str]) -> str:
    """Replace a namespace's URI by its number, which may differ after each restart."""
    if not node.startswith("nsu="):
        return node
    uri, _, identifier = node.removeprefix("nsu=").partition(";")
    return f"ns={spaces.index(uri)};{identifier}"


def _identity(credentials: Credentials) -> tuple[x509.Certificate, x509.Certificate, RSAPrivateKey]:
    """Return the server's certificate, and our own with its key. Each may be PEM or DER."""
    server, own = (_certificate(credentials, key) for key in ("server_certificate", "certificate"))
    with credentials.file("private_key", KEY_REMEDY) as path:
        content = path.read_bytes()
        pem, der = serialization.load_pem_private_key, serialization.load_der_private_key
        key = (pem if PEM in content else der)(content, credentials.key_password())
    if not isinstance(key, RSAPrivateKey) or key.public_key() != own.public_key():
        raise credentials.fault("private_key", "give the RSA key that goes with the certificate.")
    return server, own, key


def _certificate(credentials: Credentials, key: str) -> x509.Certificate:
    with credentials.file(key) as path:
        content = path.read_bytes()
        pem, der = x509.load_pem_x509_certificate, x509.load_der_x509_certificate
        return (pem if PEM in content else der)(content)
