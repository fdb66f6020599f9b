"""Who gets in, what they can reach, and how much they can take up."""

import contextlib
import hmac
import logging
import socket
import ssl
import threading
import traceback

import pytest
import websockets
import websockets.sync.client

import fehu_py as fh
from fehu_py.remote import RemoteConnectionError, connect, serve
from fehu_py.vector import VectorEnv
from tests.leaks import comes_true
from tests.remote.envs import Counter
from tests.remote.peers import (
    PATIENCE,
    ask,
    bare_socket,
    bytes_server,
    json_client,
    read_to_end,
    serve_counters,
)

pytestmark = pytest.mark.slow

TOKEN = "hunter2"


def http_get(server, target):
    with bare_socket(server.url) as sock:
        sock.sendall(f"GET {target} HTTP/1.1\r\nHost: here\r\n\r\n".encode())
        return read_to_end(sock)


def test_without_the_token_nothing_is_made_or_shown():
    with serve_counters(token=TOKEN) as (server, made):
        for wrong in ("hunter", "hunter22", "HUNTER2", "%ff", "é"):
            with pytest.raises(RemoteConnectionError, match="403: the token is missing or wrong"):
                connect(f"{server.address}?token={wrong}")
        with pytest.raises(fh.ArgumentError, match="the URL has no token"):
            connect(server.address)
        for target in ("/", "/?token=", f"/{TOKEN}"):
            reply = http_get(server, target)
            assert reply.startswith(b"HTTP/1.1 403")
            assert b"Discrete" not in reply
        assert http_get(server, f"/?token={TOKEN}").startswith(b"HTTP/1.1 400")
        assert made == []


def test_tokens_are_compared_in_constant_time_and_at_one_length(monkeypatch):
    compared = []
    monkeypatch.setattr(hmac, "compare_digest", lambda a, b: compared.append((len(a), len(b))))
    with serve(Counter, token=TOKEN) as server:
        for url in (server.url, f"{server.address}?token=x"):
            with pytest.raises(RemoteConnectionError, match="403"):  # Nothing else can say yes.
                connect(url)
    assert compared == [(32, 32), (32, 32)]


def test_the_token_is_random_or_given_or_from_the_environment(monkeypatch):
    with serve(Counter) as first, serve(Counter) as second:
        tokens = {server.url.partition("token=")[2] for server in (first, second)}
        assert [len(token) for token in tokens] == [32, 32]
    with serve(Counter, token="a&b #é+/%") as server:
        connect(server.url).close()
    monkeypatch.setenv("FEHU_TOKEN", TOKEN)
    with serve(Counter) as server:
        assert server.url.endswith(TOKEN)
        connect(server.address).close()
    monkeypatch.setenv("FEHU_TOKEN", "")
    with serve(Counter) as server, pytest.raises(RemoteConnectionError, match="403"):
        connect(f"{server.address}?token=x")


def test_the_token_shows_in_no_repr_error_or_log(caplog):
    def error_of(url, **options):
        with pytest.raises(fh.FehuError) as caught:
            connect(url, **options)
        return "".join(traceback.format_exception(caught.value))

    def quote_the_request(request):
        head = f"HTTP/1.1 404 Not Found\r\nContent-Length: {len(request)}\r\n\r\n"
        return head.encode() + request

    caplog.set_level(logging.DEBUG)
    with serve(Counter, token=TOKEN, max_clients=1) as server, connect(server.url) as env:
        url = server.url
        shown = [repr(server), repr(env), repr(vars(env)), error_of(url), error_of(url.encode())]
        for bad in (url.replace("ws:", "http:"), f"{url}#x", url.replace("/?", "x/?"), url[5:]):
            shown.append(error_of(bad))
    shown.append(error_of(url))
    with bytes_server(quote_the_request) as url:
        shown.append(error_of(url))
    assert "404: GET /?token=..." in shown[-1]
    assert TOKEN not in "".join([*shown, caplog.text])


@pytest.mark.parametrize(
    ("query", "sent"),
    [
        ("key=s3cret%2F+&token=hunter2&flag", "key=s3cret%2F+&token=hunter2&flag"),
        ("key=s3cret", "key=s3cret&token=hunter2"),
        ("key=s3cret \x1b\x00", "key=s3cret%20%1B%00&token=hunter2"),
    ],
)
def test_a_gateways_parameters_are_sent_and_not_shown(query, sent, monkeypatch):
    def quote_the_request(request):
        requests.append(request)
        return b"HTTP/1.1 404 No\r\nContent-Length: %d\r\n\r\n%s" % (len(request), request)

    requests = []
    monkeypatch.setenv("FEHU_TOKEN", TOKEN)
    with bytes_server(quote_the_request) as url, pytest.raises(RemoteConnectionError) as caught:
        connect(f"{url.partition('?')[0]}sim/1?{query}")
    assert requests[0].startswith(f"GET /sim/1?{sent} HTTP/1.1\r\n".encode())
    assert "s3cret" not in str(caught.value)
    with serve(Counter) as server:
        connect(f"{server.address}sim/1?{query}").close()


def test_another_version_of_the_protocol_is_told_which_this_is():
    with (
        serve_counters() as (server, made),
        pytest.raises(websockets.InvalidStatus) as caught,
        websockets.sync.client.connect(server.url, subprotocols=["fehu.v2"], proxy=None),
    ):
        pass
    assert b"fehu.v1" in caught.value.response.body
    assert made == []


def test_a_host_beyond_loopback_needs_tls_or_consent(monkeypatch):
    create_server, asked = socket.create_server, []

    def on_loopback_instead(address, **options):
        asked.append(address[0])
        return create_server(("127.0.0.1", 0))

    monkeypatch.setattr(socket, "create_server", on_loopback_instead)
    for host in ("0.0.0.0", "", "::"):
        with pytest.raises(fh.ArgumentError, match=r"not loopback.*insecure=True"):
            serve(Counter, host=host)
    assert asked == []
    serve(Counter, host="0.0.0.0", insecure=True).close()
    serve(Counter, host="0.0.0.0", ssl=ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)).close()
    assert asked == ["0.0.0.0", "0.0.0.0"]


def test_only_exposed_attributes_can_be_read():
    with serve(lambda: fh.Wrapper(Counter()), expose=["total", "lock"]) as server:
        with fh.Wrapper(connect(server.url)) as env:
            env.reset(seed=4)
            assert env.get_wrapper_attr("total") == 4
            with pytest.raises(AttributeError, match="does not expose 'secret'"):
                env.get_wrapper_attr("secret")
            with pytest.raises(fh.ElementError, match="lock: no Value"):
                env.get_wrapper_attr("lock")
            assert env.step({"add": 1}).observation == 5
        with json_client(server.url) as (client, _):
            for name in ("secret", "__class__", "total.real", "env"):
                assert ask(client, type="get", name=name)["kind"] == "refused"


def test_a_full_server_refuses_until_a_client_leaves():
    with serve_counters(max_clients=2) as (server, made), connect(server.url):
        for _ in range(20):
            with connect(server.url), pytest.raises(RemoteConnectionError, match="2 clients"):
                connect(server.url)
        assert len(made) == 21


def test_idle_connections_are_limited_and_lock_nobody_out(monkeypatch):
    def threads():
        return sum(thread.name == "fehu client" for thread in threading.enumerate())

    monkeypatch.setattr("fehu_py.remote.server.SPARE_CONNECTIONS", 3)
    with serve(Counter, max_clients=2) as server, contextlib.ExitStack() as stack:
        before = stack.enter_context(connect(server.url))
        idle = [stack.enter_context(bare_socket(server.url)) for _ in range(40)]
        after = stack.enter_context(connect(server.url))
        assert threads() <= 2 + 2 + 3
        assert read_to_end(idle[0]) == b""
        assert before.reset(seed=1)[0] + after.reset(seed=2)[0] == 3


@pytest.mark.parametrize("tls", [False, True])
def test_a_handshake_that_trickles_is_dropped_at_its_deadline(monkeypatch, tls):
    def is_dropped():
        try:
            sock.sendall(b"a")
        except ConnectionError:
            return True

    monkeypatch.setattr("fehu_py.remote.server.HANDSHAKE_SECONDS", 0.1)
    monkeypatch.setattr("fehu_py.remote.connection._LINGER_SECONDS", 0.1)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH) if tls else None
    with serve(Counter, ssl=context) as server, bare_socket(server.url) as sock:
        sock.sendall(b"\x16\x03\x01\x3f\xff" if tls else b"GET /")  # Both promise more.
        assert comes_true(is_dropped, seconds=20)


@pytest.mark.parametrize(
    ("message", "code", "reason"),
    [
        ("{", 1007, "not valid JSON"),
        ("[" * 100_000, 1007, "nests too deeply"),
        ('{"type": "reset", "sede": 1}', 1007, "unknown field `sede`"),
        ('{"type": "reset", "seed": 1, "seed": 2}', 1007, "appears twice"),
        ('{"type": "step"}', 1007, "`action`"),
        ('{"type": "\\ud800"}', 1007, ""),
        ('{"type": "%s"}' % ("é" * 500), 1007, "Invalid value"),
        (b"", 1007, "truncated"),
        (b"\x80\x04\x95pickle", 1007, "missing required field `type`"),
        ([b"\x81\x82\0\0\0\0\xff\xfe"], 1007, "not UTF-8"),
        ([b"\x82\x01x"], 1002, "incorrect masking"),
        ([b"\x82\xff" + (2**26 + 1).to_bytes(8) + bytes(2**20)], 1009, "67108864"),
    ],
    ids=lambda x: x if isinstance(x, int) else "",
)
def test_a_malformed_or_oversized_frame_ends_that_connection_alone(message, code, reason):
    with serve_counters() as (server, made), connect(server.url) as other:
        other.reset(seed=5)
        with json_client(server.url) as (client, _):
            if isinstance(message, list):
                client.socket.sendall(*message)
            else:
                client.send(message)
            with pytest.raises(websockets.ConnectionClosedError) as caught:
                client.recv(PATIENCE)
        assert caught.value.rcvd.code == code
        assert reason in caught.value.rcvd.reason
        assert made[1].was_closed.wait(PATIENCE)
        assert other.step({"add": 1}).observation == 6


def test_fragments_and_pings_are_taken_as_any_websocket_takes_them():
    with serve(Counter) as server, json_client(server.url) as (client, _):
        assert client.ping().wait(PATIENCE)
        client.send(['{"type": "re', "", 'set", "seed": "0x10"}'])
        assert '"observation":16' in client.recv(PATIENCE)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"factory": Counter()}, "a class or a function"),
        ({"token": ""}, "token must be"),
        ({"expose": "total"}, "expose must be a list"),
        ({"max_clients": 0}, "at least 1"),
        ({"port": 70000}, "at most 65535"),
        ({"ssl": ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)}, "CLIENT_AUTH"),
        ({"insecure": "no"}, "True or False"),
    ],
)
def test_bad_arguments_of_serve(options, words):
    with pytest.raises(fh.FehuError, match=words):
        serve(**{"factory": Counter} | options)


def test_a_port_that_is_taken():
    with serve(Counter) as server, pytest.raises(fh.ArgumentError, match="or port 0"):
        serve(Counter, port=int(server.address.rpartition(":")[2].strip("/")))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"timeout": 0}, "above 0"),
        ({"timeout": float("nan")}, "above 0"),
        ({"ssl": True}, "a client's context"),
        ({"ssl": ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)}, "not encrypted"),
        ({"action_space": 3}, "action_space"),
    ],
)
def test_bad_arguments_of_connect(options, words):
    with serve_counters() as (server, made), pytest.raises(fh.FehuError, match=words):
        connect(server.url, **options)
    assert made == []


def test_a_url_in_the_wrong_place_does_not_show_its_token():
    url = "ws://127.0.0.1:1/?token=hush-hush"
    for call in (lambda: VectorEnv([url]), lambda: connect(url, timeout=url), lambda: serve(url)):
        with pytest.raises(TypeError, match=r"127.0.0.1:1/\?token=\.\.\.") as caught:
            call()
        assert "hush" not in str(caught.value)
