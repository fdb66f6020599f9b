"""The token that a client must show, and the client's way from a URL to an open connection."""

import contextlib
import dataclasses
import hashlib
import hmac
import os
import socket
import string
import urllib.parse
from http import HTTPStatus
from ssl import PROTOCOL_TLS_SERVER, SSLCertVerificationError, SSLContext, create_default_context
from typing import Final

from websockets.client import ClientProtocol
from websockets.exceptions import InvalidURI
from websockets.http11 import Response
from websockets.uri import WebSocketURI, parse_uri

from fehu_py._core.errors import ArgumentError, ArgumentTypeError, describe, printable
from fehu_py.remote.connection import NO_LOG, Connection
from fehu_py.remote.protocol import (
    MAX_MESSAGE_SIZE,
    SUBPROTOCOL,
    MalformedMessageError,
    RemoteConnectionError,
    RemoteTimeoutError,
)

TOKEN_VARIABLE: Final = "FEHU_TOKEN"


def token_from_environment() -> str | None:
    """Return `FEHU_TOKEN`. An empty one counts as unset."""
    return os.environ.get(TOKEN_VARIABLE) or None


def token_query(token: str) -> str:
    """Return the query that holds a token."""
    return urllib.parse.urlencode({"token": token}, errors="surrogateescape")


def token_in(query: str) -> str | None:
    """Return the token of a URL's query."""
    return dict(urllib.parse.parse_qsl(query, errors="surrogateescape")).get("token")


def is_same_token(given: str, expected: str) -> bool:
    """Compare in constant time. Digests are compared, so that the length does not show either."""
    return hmac.compare_digest(_digest(given), _digest(expected))


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="surrogateescape")).digest()


_LONGEST_QUOTE = 300


class Endpoint:
    """Where a server is, and how long to wait for it. Its text and its errors hold no token."""

    def __init__(self, url: object, ssl: object, timeout: float | None) -> None:
        uri = _parse(url)
        token = token_in(uri.query) or token_from_environment()
        if token is None:
            raise ArgumentError(
                f"the URL has no token: use the server's whole URL, or set {TOKEN_VARIABLE}"
            )
        self.timeout = timeout
        self._token = token
        # A gateway may have signed its own parameters, so they keep their order and spelling.
        query = urllib.parse.quote(uri.query, safe=string.punctuation)
        if token_in(query) is None:
            query = f"{query}&{token_query(token)}".removeprefix("&")
        self._uri = dataclasses.replace(uri, query=query)
        self._ssl = _client_context(ssl, uri.secure)

    def __str__(self) -> str:
        uri = self._uri
        host = f"[{uri.host}]" if ":" in uri.host else uri.host
        return printable(f"{'wss' if uri.secure else 'ws'}://{host}:{uri.port}/")

    def open(self) -> Connection:
        """Connect. Raises what `lost` can explain."""
        uri = self._uri
        protocol = ClientProtocol(
            uri, subprotocols=[SUBPROTOCOL], max_size=MAX_MESSAGE_SIZE, logger=NO_LOG
        )
        with contextlib.ExitStack() as on_failure:
            sock = on_failure.enter_context(
                socket.create_connection((uri.host, uri.port), self.timeout)
            )
            if self._ssl is not None:
                sock = self._ssl.wrap_socket(sock, server_hostname=uri.host)
                on_failure.enter_context(sock)
            connection = Connection(sock, protocol)
            connection.allow(self.timeout)
            protocol.send_request(protocol.connect())
            connection.flush()
            try:
                response = connection.next_event()
            except ConnectionError as error:
                hint = "" if uri.secure else "; if the server has TLS, its URL starts with wss://"
                raise ConnectionError(f"{error}{hint}") from None
            assert isinstance(response, Response)  # Nothing comes before it.
            if response.status_code != HTTPStatus.SWITCHING_PROTOCOLS:
                text = bytes(response.body or b"").decode(errors="replace")
                raise ConnectionError(f"it answered HTTP {response.status_code}: {text}")
            if protocol.handshake_exc is not None or protocol.subprotocol != SUBPROTOCOL:
                raise ConnectionError(f"it does not speak {SUBPROTOCOL}")
            on_failure.pop_all()
        return connection

    def lost(self, doing: str, error: Exception, advice: str = "") -> RemoteConnectionError:
        """Say why the connection failed."""
        # The kernel has timeouts of its own, and those have an error number.
        if isinstance(error, TimeoutError) and error.errno is None:
            return RemoteTimeoutError(
                f"{self} did not answer {doing} within {self.timeout:g} seconds{advice}; "
                "if it is only slow, give connect a longer timeout"
            )
        if isinstance(error, SSLCertVerificationError):
            advice = (
                "; to trust a certificate of your own, pass "
                "ssl=ssl.create_default_context(cafile=...), or name its file in SSL_CERT_FILE"
            )
        elif isinstance(error, ConnectionRefusedError):
            advice = "; is the server running, on that host and port?"
        cause = str(error)
        if isinstance(error, MalformedMessageError):
            cause = f"it sent a malformed message: {cause}"
        # Another program's error page may quote the URL that it was asked for.
        for secret in (self._uri.query, token_query(self._token)):
            cause = cause.replace(secret, "token=...")
        cause = cause.replace(f"={self._token}", "=...")
        cause = printable(cause[:_LONGEST_QUOTE].strip())
        return RemoteConnectionError(f"{self} failed in {doing}: {cause}{advice}")


def _parse(url: object) -> WebSocketURI:
    if not isinstance(url, str):
        raise ArgumentTypeError(f"url must be a string, such as server.url, got {describe(url)}")
    with contextlib.suppress(InvalidURI, ValueError):  # Their messages hold the token.
        uri = parse_uri(url.strip())
        if uri.host.encode("idna") and uri.path.isprintable() and " " not in uri.path:
            return uri
    raise ArgumentError(
        "url must be as the server gives it: ws://HOST:PORT/?token=TOKEN, or wss:// with TLS"
    )


def _client_context(ssl: object, is_secure: bool) -> SSLContext | None:
    if ssl is None:
        return create_default_context() if is_secure else None
    if not isinstance(ssl, SSLContext) or ssl.protocol == PROTOCOL_TLS_SERVER:
        raise ArgumentTypeError(
            "ssl must be a client's context: make it with ssl.create_default_context(cafile=...)"
        )
    if not is_secure:
        raise ArgumentError("ssl was given, but a ws:// URL is not encrypted: use wss://")
    return ssl
