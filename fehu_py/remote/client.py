"""`connect`: a served environment as an ordinary `Env`."""

import contextlib
import os
import threading
from enum import Enum
from ssl import SSLContext
from typing import Any, NoReturn, final

import msgspec
from typing_extensions import TypeVar

from fehu_py._core.arguments import bool_argument, timeout_argument
from fehu_py._core.errors import (
    ElementError,
    FehuError,
    ObservationError,
    StateError,
    describe,
    printable,
)
from fehu_py._core.rng import inherited_seed
from fehu_py.env import Env, Info, Step
from fehu_py.env.environment import phase_of
from fehu_py.env.guards import in_observation
from fehu_py.env.lifecycle import require_open, wrong_phase
from fehu_py.remote import protocol
from fehu_py.remote.handshake import Endpoint
from fehu_py.remote.protocol import (
    BinaryEncoding,
    Failure,
    Hello,
    MalformedMessageError,
    Message,
    RemoteConnectionError,
    RemoteEnvError,
    RemoteIllegalActionError,
    read_message,
    write_binary,
)
from fehu_py.spaces.base import Space, is_builtin, space_argument
from fehu_py.spaces.kinds import from_spec, refuse_labels_like_indices
from fehu_py.spaces.typed.record_class import is_record_class
from fehu_py.spec import Spec
from fehu_py.spec.diff import require_equal_specs
from fehu_py.wire import EnvSpecs
from fehu_py.wire.documents.numbers import write_integer
from fehu_py.wire.documents.reading import read_document

M = TypeVar("M")

_GONE = "; its environment is gone, so connect again"
_IN_THE_LOG = " (the server's log has the traceback, and debug=True or --debug there sends it)"


Obs = TypeVar("Obs", default=Any)
Act = TypeVar("Act", default=Any)

_STARTED = msgspec.msgpack.Decoder(protocol.Started[bytes])
_STEPPED = msgspec.msgpack.Decoder(protocol.Stepped[bytes])
_RETURNED = msgspec.msgpack.Decoder(protocol.Returned[bytes])
_CLOSED = msgspec.msgpack.Decoder(protocol.Closed)

# A socket refuses a timeout that its clock cannot hold. This is over twenty days.
_LONGEST_TIMEOUT = 2_000_000

_USE_A_SPACE_OR_INDICES = (
    "with no action_space=, an action is an option's index. Give connect the action_space= to send "
    "options, or indices=True to send indices"
)


def connect(
    url: str,
    *,
    observation_space: Space[Obs] | None = None,
    action_space: Space[Act] | None = None,
    indices: bool = False,
    timeout: float | None = 60,
    ssl: SSLContext | None = None,
) -> Env[Obs, Act]:
    """Return an environment that a server makes for this connection alone. Closing it closes both.

    `render_mode`, `metadata["render_fps"]` and `out_of_bounds` are the server's. Under "warn", the
    warning comes in this process.

    Infos, options, frames and attributes travel as values. Arrays keep their dtype. A tuple arrives
    as a list, a NumPy scalar as a Python number, a record as a dict, and an Enum member as its
    name, or as its value for an `IntEnum` or a `StrEnum`. Anything else is refused with its path.

    The environment cannot be copied or pickled, or used from a forked child or by two threads at
    once. A seed may have up to 1,024 bits.

    Args:
        url: The server's URL. If it holds no token, `FEHU_TOKEN` gives that. Its path and other
            query parameters are sent too, for a gateway.
        observation_space: A space of the server's spec, whose types observations then have. By
            default it is built from that spec, with built-in types.
        action_space: The same, for actions.
        indices: Confirms that, with no `action_space`, an option is given by its index. It is
            needed where a label reads as another index, as in `Literal[-1, 0, 1]`.
        timeout: The seconds to wait for each answer, or None to wait for ever. A timeout ends
            the connection.
        ssl: A client's context, for a `wss://` URL whose certificate the system does not trust.

    >>> import gymnasium
    >>> from fehu_py.interop.gymnasium import from_gymnasium
    >>> from fehu_py.remote import serve
    >>> with serve(lambda: from_gymnasium(gymnasium.make("FrozenLake-v1"))) as server:
    ...     with connect(server.url) as env:
    ...         env.action_space, env.reset(seed=0)
    (Discrete(4), (0, {'prob': 1}))
    """
    if observation_space is not None:
        space_argument("observation_space", observation_space)
    if action_space is not None:
        space_argument("action_space", action_space)
    indices = bool_argument("indices", indices)
    seconds = timeout_argument(timeout)
    link = _Link(Endpoint(url, ssl, seconds if seconds <= _LONGEST_TIMEOUT else None))
    try:
        observed = _agreed_space(
            "observation_space", observation_space, link.specs.observation_space
        )
        actions = _agreed_space("action_space", action_space, link.specs.action_space)
        if action_space is None and not indices:
            refuse_labels_like_indices("action_space", actions, _USE_A_SPACE_OR_INDICES)
        return RemoteEnv(link, observed, actions)
    except BaseException:
        link.hang_up()
        raise


def _agreed_space(name: str, given: Space[Any] | None, served: Spec) -> Space[Any]:
    if given is None:
        return from_spec(served)
    heading = (
        f"the server's {name} is not the one given. Pass an equal one, or leave it out to get "
        "the server's. From yours to the server's:"
    )
    require_equal_specs(heading, given.spec, served)
    return given


@final
class RemoteEnv(Env[Obs, Act]):
    """Passes each call to the server. Its own guards check what comes back, as any `Env`'s do."""

    _forwards_actions = True
    _is_built = False

    def __init__(
        self, link: "_Link", observation_space: Space[Obs], action_space: Space[Act]
    ) -> None:
        hello = link.hello
        self._link = link
        self._encoding = BinaryEncoding(observation_space, action_space, hello.out_of_bounds)
        self._was_reset = False
        # After an answer that could not be read, the server is a step ahead of the caller.
        self._missed_a_result = False
        super().__init__(
            observation_space=observation_space,
            action_space=action_space,
            render_mode=hello.render_mode,
            out_of_bounds=hello.out_of_bounds,
        )
        self.metadata = {} if hello.render_fps is None else {"render_fps": hello.render_fps}
        self._is_built = True

    def get_wrapper_attr(self, name: str) -> Any:
        """Read an attribute that the server exposes, or else one that every `Env` has."""
        if name in self._link.hello.exposed:
            require_open(self, phase_of(self))
            return self._returned("get_wrapper_attr", protocol.Get(name), name)
        try:
            return super().get_wrapper_attr(name)
        except AttributeError:
            raise AttributeError(protocol.not_exposed(name)) from None

    def set_wrapper_attr(self, name: str, value: object) -> NoReturn:
        """Refuse, since a client can only read the server's attributes."""
        raise AttributeError(
            f"{describe(name)} cannot be set on the server from {self!r}: give it to the "
            "constructor there (--arg), or pass it in reset's options"
        )

    def __setattr__(self, name: str, value: object) -> None:
        # Otherwise `env.unwrapped.gravity = 1` would land here, and the simulator never know.
        if name == "rng":
            # Before the first reset, it gives the server a seed.
            if self._was_reset and value is not self.rng:
                raise StateError(f"the stream of {self!r} is on the server: use reset(seed=...)")
        elif self._is_built and not name.startswith("_") and name != "out_of_bounds":
            self.set_wrapper_attr(name, value)
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        return f"<{printable(self._link.hello.name[:200])} at {self._link.endpoint}>"

    def __reduce_ex__(self, protocol: object) -> NoReturn:
        raise StateError(
            f"{self!r} cannot be copied or pickled, since its state is on the server: "
            "connect again, or give a worker a function that connects"
        )

    def _reset(self, seed: int | None, options: Info | None) -> tuple[Obs, Info]:
        if seed is None and not self._was_reset:
            seed = inherited_seed()  # The scope in force here does not reach the server.
        request = protocol.Reset(
            None if seed is None else write_integer(seed),
            None if options is None else self._encoding.write_data("options", options),
        )
        answer = self._link.ask("reset", request, _STARTED)
        self._was_reset, self._missed_a_result = True, False
        return self._observation_and_info(answer)

    def _step(self, action: Act) -> Step[Obs]:
        if self._missed_a_result:
            raise wrong_phase(self, "failed")
        request = protocol.Step(self._encoding.actions.encode(action))
        answer = self._link.ask("step", request, _STEPPED)
        observation, info = self._observation_and_info(answer)
        return Step(observation, answer.reward, answer.terminated, answer.truncated, info)

    def _render(self) -> Any:
        return self._returned("render", protocol.Render(), "frame")

    def _close(self) -> None:
        self._link.close()

    def _pass_on_strictness(self, is_strict: bool) -> None:
        with contextlib.suppress(RemoteConnectionError):  # The next reset or step tells of that.
            self._returned("check_env", protocol.Bounds(is_strict), "bounds")

    def _advice_on(self, action: object, error: ElementError) -> str:
        is_typed = isinstance(action, Enum) or is_record_class(type(action))
        if is_typed and is_builtin(self.action_space):
            return "; to send your own classes, give connect their space as action_space="
        return super()._advice_on(action, error)

    def _stream_depth(self) -> int:
        return self._link.hello.depth

    def _observation_and_info(
        self, answer: protocol.Started[bytes] | protocol.Stepped[bytes]
    ) -> tuple[Obs, Info]:
        try:
            try:
                observation = self._encoding.observations.decode(answer.observation).unwrap()
            except ElementError as error:
                raise in_observation(error, self) from None
            info = answer.info
            if isinstance(info, bytes):
                info = self._encoding.read_dict("info", info)
        except BaseException:
            self._missed_a_result = True
            raise
        return observation, info

    def _returned(self, doing: str, request: msgspec.Struct, name: str) -> Any:
        answer = self._link.ask(doing, request, _RETURNED)
        return self._encoding.read_data(name, answer.value)


class _Link:
    """An open connection, and the server's `hello` with the `specs` in it.

    Whatever stops a request before its answer, Ctrl-C too, ends the link. Otherwise that answer
    would arrive later, and be taken for the next request's.
    """

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self._process = os.getpid()
        self._in_use = threading.Lock()
        self._why_ended: str | None = None
        try:
            self._connection = endpoint.open()
            try:
                self.hello, self.specs = self._receive_hello()
            except BaseException:
                self._connection.close()
                raise
        except (OSError, MalformedMessageError) as error:
            raise endpoint.lost("connect", error) from None

    def ask(self, doing: str, request: msgspec.Struct, decoder: msgspec.msgpack.Decoder[M]) -> M:
        """Send a request, and return its answer, or raise the error that came in its place."""
        if os.getpid() != self._process:
            raise StateError(
                f"the connection to {self.endpoint} belongs to the process that this one was "
                "forked from: connect again in this one"
            )
        if not self._in_use.acquire(blocking=False):
            raise StateError(
                f"another thread is waiting for {self.endpoint}: give each thread a connection"
            )
        try:
            answer = self._exchange(doing, write_binary(request), decoder)
        finally:
            self._in_use.release()
        if isinstance(answer, Failure):
            raise self._error_of(answer)
        return answer

    def close(self) -> None:
        """Ask the server to close the environment, if it can still be asked, and hang up."""
        if os.getpid() != self._process:  # The parent goes on using the connection.
            self._connection.close()
        elif self._in_use.locked():  # Another thread is waiting: make its request raise.
            self._connection.cut()
            if self._in_use.acquire(timeout=1):
                self._connection.close()
                self._in_use.release()
        elif self._why_ended is None:
            try:
                self.ask("close", protocol.Close(), _CLOSED)
            except RemoteConnectionError as error:
                # A server that has gone holds nothing. One that is stuck may.
                if isinstance(error, TimeoutError):
                    raise
            finally:
                self.hang_up()

    def hang_up(self) -> None:
        """End the connection in good order. The server then closes the environment."""
        try:
            self._connection.finish()
        finally:
            self._connection.close()

    def _exchange(
        self, doing: str, request: Message, decoder: msgspec.msgpack.Decoder[M]
    ) -> M | Failure:
        if self._why_ended is not None:
            raise RemoteConnectionError(self._why_ended)
        connection = self._connection
        self._why_ended = "a call was interrupted while it waited for the server" + _GONE
        try:
            if connection.has_message():
                raise MalformedMessageError("an answer came with no request")
            connection.allow(self.endpoint.timeout)
            connection.send(request)
            answer: M | Failure = read_message(connection.receive(), Failure, decoder)
            self._why_ended = None
        except (OSError, MalformedMessageError) as error:
            lost = self.endpoint.lost(doing, error, _GONE)
            self._why_ended = lost.reason
            raise lost from None
        finally:
            if self._why_ended is not None:
                connection.close()
        return answer

    def _receive_hello(self) -> tuple[Hello, EnvSpecs]:
        greeting: Hello | Failure = read_message(self._connection.receive(), Hello | Failure, None)
        if isinstance(greeting, Failure):
            raise self._error_of(greeting)
        try:
            return greeting, read_document(greeting.specs, EnvSpecs)
        except FehuError as error:
            raise MalformedMessageError(error.under("specs")) from None

    def _error_of(self, failure: Failure) -> FehuError:
        """Return what the environment would raise if it were here, where that is one of ours."""
        reason, path = printable(failure.reason), tuple(failure.path)
        if failure.illegal:
            return RemoteIllegalActionError(f"{self.endpoint} {reason}", failure.traceback)
        if failure.kind == "environment":
            advice = "" if failure.traceback else _IN_THE_LOG
            return RemoteEnvError(f"{self.endpoint} {reason}{advice}", failure.traceback)
        error_type = {"state": StateError, "observation": ObservationError}.get(failure.kind)
        error = (error_type or ElementError)(f"{reason} (on the server {self.endpoint})", path)
        if isinstance(error, ElementError):
            error.changed_nothing = failure.kind == "refused"
        if failure.traceback:
            error.add_note("\n".join(map(printable, failure.traceback.splitlines())))
        return error
