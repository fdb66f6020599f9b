"""`serve`: listen, accept the clients that have the token, and give each a thread."""

import atexit
import contextlib
import ipaddress
import logging
import os
import secrets
import selectors
import socket
import threading
import time
import warnings
from collections.abc import Callable, Iterable
from http import HTTPStatus
from ssl import PROTOCOL_TLS_CLIENT, SSLContext, SSLSocket
from typing import Any, Self, final

from websockets.frames import CloseCode
from websockets.http11 import Request, Response
from websockets.server import ServerProtocol

from fehu_py._core.arguments import (
    bool_argument,
    function_argument,
    int_argument,
    ordered_argument,
    text_argument,
)
from fehu_py._core.errors import ArgumentError, ArgumentTypeError, describe, printable
from fehu_py.env import Env
from fehu_py.remote.connection import NO_LOG, Connection
from fehu_py.remote.handshake import (
    TOKEN_VARIABLE,
    is_same_token,
    token_from_environment,
    token_in,
    token_query,
)
from fehu_py.remote.protocol import MAX_MESSAGE_SIZE, SUBPROTOCOL, MalformedMessageError
from fehu_py.remote.session import Environments, run_session

# A connection has this long to finish its handshake.
HANDSHAKE_SECONDS = 10.0
# Connections with no environment, in their handshake or on their way out, may outnumber
# `max_clients` by this many. So a whole set of clients can always connect at once.
SPARE_CONNECTIONS = 64
# How long `close` waits for environments that are in the middle of a call.
CLOSE_SECONDS = 60.0

_log = logging.getLogger("fehu_py.remote")


def serve(
    factory: Callable[[], Env[Any, Any]],
    *,
    host: str = "127.0.0.1",
    port: int = 0,
    token: str | None = None,
    ssl: SSLContext | None = None,
    insecure: bool = False,
    max_clients: int = 64,
    expose: Iterable[str] = (),
    debug: bool = False,
) -> "Server":
    """Start a server in the background, which gives each connection an environment of its own.

    Args:
        factory: Makes a new environment. It is called once the client has shown the token. Each
            environment is made, stepped and closed in its connection's thread.
        host: The address to listen on. One that is not loopback needs `ssl` or `insecure`.
        port: The port to listen on. With 0, the system picks a free one.
        token: What a client must show. By default it is `FEHU_TOKEN`, or else random.
        ssl: A server's context, with its certificate loaded, to encrypt the connections.
        insecure: Listen beyond loopback with no encryption, on a network that you trust.
        max_clients: The most environments at one time. Further clients are refused. Connections
            that have no environment yet may outnumber it by 64, and then the oldest is dropped.
        expose: The names of the attributes that clients may read by `get_wrapper_attr`.
        debug: Send clients the traceback of an exception, which shows lines of the source.
            Either way it is logged to "fehu_py.remote", at the level INFO for an `IllegalAction`.

    >>> import gymnasium
    >>> from fehu_py.interop.gymnasium import from_gymnasium
    >>> from fehu_py.remote import connect
    >>> with serve(lambda: from_gymnasium(gymnasium.make("FrozenLake-v1"))) as server:
    ...     with connect(server.url) as env:
    ...         env.reset(seed=0)
    (0, {'prob': 1})
    """
    function_argument("factory", factory, "a class or a function that makes a new environment")
    names = [text_argument("each of expose", name) for name in ordered_argument("expose", expose)]
    max_clients = int_argument("max_clients", max_clients, 1)
    if token is None:
        token = token_from_environment() or secrets.token_urlsafe(24)
    elif not isinstance(token, str) or not token:  # The message must not show what it got.
        raise ArgumentError("token must be a string that is not empty, or None for a random one")
    if ssl is not None and (not isinstance(ssl, SSLContext) or ssl.protocol == PROTOCOL_TLS_CLIENT):
        raise ArgumentTypeError(
            "ssl must be a server's context: make it with "
            "ssl.create_default_context(ssl.Purpose.CLIENT_AUTH), and call its load_cert_chain"
        )
    host, port = text_argument("host", host), int_argument("port", port, 0, 65535)
    may_leave_loopback = bool_argument("insecure", insecure) or ssl is not None
    environments = Environments(factory, names, bool_argument("debug", debug))
    listener = _listen(host, port, may_leave_loopback)
    return Server(listener, host, token, ssl, max_clients, environments)


def _listen(host: str, port: int, may_leave_loopback: bool) -> socket.socket:
    try:
        found = socket.getaddrinfo(host or "0.0.0.0", port, type=socket.SOCK_STREAM)
        # A name such as localhost may have an address of each family, and more clients reach IPv4.
        family, _, _, _, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
        if may_leave_loopback or ipaddress.ip_address(address[0]).is_loopback:
            return socket.create_server(address, family=family, backlog=socket.SOMAXCONN)
    except (OSError, UnicodeError) as error:
        raise ArgumentError(
            f"cannot listen on port {port} of {describe(host)}: {printable(str(error))}; "
            "choose an address of this machine and a free port, or port 0 for any"
        ) from None
    raise ArgumentError(
        f"{describe(host)} is not loopback, so the token and the data would cross a network in the "
        "clear: pass ssl= (--certificate), or insecure=True (--insecure) on a network you trust"
    )


@final
class Server:
    """A running server, which only `serve` makes. Leaving its `with` block closes it.

    Args:
        listener: A listening socket, which the server now owns.
        host: The name that clients know that socket by.
        token: What a client must show.
        ssl: The context that encrypts each connection, if any.
        max_clients: The most environments at one time.
        environments: What makes them.
    """

    def __init__(
        self,
        listener: socket.socket,
        host: str,
        token: str,
        ssl: SSLContext | None,
        max_clients: int,
        environments: Environments,
    ) -> None:
        self._listener, self._token, self._ssl = listener, token, ssl
        self._max_clients, self._environments = max_clients, environments
        address, port = listener.getsockname()[:2]
        if ipaddress.ip_address(address).is_unspecified:
            host = socket.gethostname()
        host = f"[{host}]" if ":" in host else host
        self._address = f"{'ws' if ssl is None else 'wss'}://{host}:{port}/"

        self._lock = threading.Lock()  # It guards the next two.
        self._threads: dict[Connection, threading.Thread] = {}  # Oldest first.
        self._clients: set[Connection] = set()  # Those that were accepted, and may have an env.
        self._stopping = threading.Event()
        self._process = os.getpid()
        self._wake_up, self._woken = socket.socketpair()
        self._acceptor = threading.Thread(target=self._accept_all, name="fehu server", daemon=True)
        self._acceptor.start()
        atexit.register(self.close)

    @property
    def url(self) -> str:
        """What to pass to `connect`. It holds the token, so treat it as a password."""
        return f"{self._address}?{token_query(self._token)}"

    @property
    def address(self) -> str:
        """The URL without the token, for logs and for clients that have `FEHU_TOKEN`."""
        return self._address

    def serve_forever(self) -> None:
        """Block until another thread calls `close`. Ctrl-C closes the server, and is raised."""
        with self:
            while not self._stopping.wait(1):  # On Windows, Ctrl-C cannot end an endless wait.
                pass

    def close(self) -> None:
        """Stop listening, end every connection, and wait for its environment to close.

        It waits up to 60 seconds for an environment that is in a call, and then warns.
        """
        if os.getpid() != self._process:  # A forked child shares the sockets, but owns none.
            return
        atexit.unregister(self.close)
        self._stopping.set()
        with contextlib.suppress(OSError):  # A second call finds it closed.
            self._wake_up.send(b"!")
        self._acceptor.join()
        # At first only reading is cut, so that clients are told why. One that does not read
        # would keep its thread in a write for ever.
        self._cut_and_wait(socket.SHUT_RD, 1.0)
        if stuck := self._cut_and_wait(socket.SHUT_RDWR, CLOSE_SECONDS):
            warnings.warn(
                f"{stuck} of the environments of {self!r} did not return from a call within "
                f"{CLOSE_SECONDS:g} seconds. Each is closed if it ever does",
                RuntimeWarning,
                stacklevel=2,
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Server at {printable(self._address)}>"

    def _cut_and_wait(self, how: int, seconds: float) -> int:
        """Cut every connection, and return how many threads still run after `seconds`."""
        with self._lock:
            threads = dict(self._threads)
        for connection in threads:
            connection.cut(how)
        deadline = time.monotonic() + seconds
        # An environment may close its own server, and cannot wait for itself.
        others = set(threads.values()) - {threading.current_thread()}
        for thread in others:
            thread.join(max(0, deadline - time.monotonic()))
        return sum(thread.is_alive() for thread in others)

    def _accept_all(self) -> None:
        with self._listener, self._wake_up, self._woken, selectors.DefaultSelector() as selector:
            self._listener.setblocking(False)
            selector.register(self._listener, selectors.EVENT_READ)
            selector.register(self._woken, selectors.EVENT_READ)
            while selector.select() and not self._stopping.is_set():
                try:
                    self._accept()
                except (BlockingIOError, ConnectionError):
                    pass  # The client has left already.
                except (OSError, RuntimeError) as error:  # No file descriptor or thread is left.
                    _log.warning("%r cannot accept a connection: %s", self, error)
                    self._stopping.wait(0.1)

    def _accept(self) -> None:
        self._make_room()
        sock, _ = self._listener.accept()
        sock.setblocking(True)
        if self._ssl is not None:
            sock = self._ssl.wrap_socket(sock, server_side=True, do_handshake_on_connect=False)
        protocol = ServerProtocol(
            subprotocols=[SUBPROTOCOL], max_size=MAX_MESSAGE_SIZE, logger=NO_LOG
        )
        connection = Connection(sock, protocol)
        thread = threading.Thread(
            target=self._serve_connection,
            args=(connection, protocol),
            name="fehu client",
            daemon=True,
        )
        with self._lock:
            try:
                thread.start()
            except RuntimeError:
                connection.close()
                raise
            self._threads[connection] = thread

    def _make_room(self) -> None:
        """At the limit, drop the oldest connection that has no environment.

        Refusing the newest would let anyone lock the clients out, by opening idle connections.
        """
        with self._lock:
            idle = [connection for connection in self._threads if connection not in self._clients]
            if len(idle) < self._max_clients + SPARE_CONNECTIONS:
                return
            idle[0].cut()
            thread = self._threads[idle[0]]
        thread.join(1)

    def _serve_connection(self, connection: Connection, protocol: ServerProtocol) -> None:
        """Run one connection from its handshake to its end, in a thread of its own."""
        code, reason = CloseCode.NORMAL_CLOSURE, ""
        try:
            if self._shake_hands(connection, protocol):
                run_session(connection, self._environments, self._stopping)
        except MalformedMessageError as error:
            code, reason = CloseCode.INVALID_DATA, str(error)
        except OSError:
            pass  # The client has gone, or has been told already what it did wrong.
        finally:
            if self._stopping.is_set():
                code, reason = CloseCode.GOING_AWAY, "the server is shutting down"
            # The place is freed first, so a client that waits for the end can connect again.
            with self._lock:
                self._clients.discard(connection)
            connection.finish(code, reason)
            connection.close()
            with self._lock:
                del self._threads[connection]

    def _shake_hands(self, connection: Connection, protocol: ServerProtocol) -> bool:
        """Answer the HTTP request, and say whether the client was accepted."""
        connection.allow(HANDSHAKE_SECONDS)
        if isinstance(connection.socket, SSLSocket):
            connection.socket.do_handshake()
        request = connection.next_event()
        assert isinstance(request, Request)  # Nothing comes before it.
        if protocol.close_expected():  # A frame came along, unasked, and was a bad or a last one.
            return False
        response = self._respond(connection, protocol, request)
        protocol.send_response(response)
        connection.flush()
        connection.allow(None)
        return response.status_code == HTTPStatus.SWITCHING_PROTOCOLS

    def _respond(
        self, connection: Connection, protocol: ServerProtocol, request: Request
    ) -> Response:
        if not is_same_token(token_in(request.path.partition("?")[2]) or "", self._token):
            return protocol.reject(
                HTTPStatus.FORBIDDEN,
                f"the token is missing or wrong: use the server's whole URL, or {TOKEN_VARIABLE}",
            )
        response = protocol.accept(request)
        if response.status_code != HTTPStatus.SWITCHING_PROTOCOLS:
            return protocol.reject(
                HTTPStatus.BAD_REQUEST,
                f"expected a WebSocket that speaks {SUBPROTOCOL}: {protocol.handshake_exc}",
            )
        with self._lock:
            if len(self._clients) < self._max_clients:
                self._clients.add(connection)
                return response
        return protocol.reject(
            HTTPStatus.SERVICE_UNAVAILABLE,
            f"it has {self._max_clients} clients already: close one, or raise its max_clients",
        )
