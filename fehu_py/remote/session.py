"""One client's conversation with its environment, on the server."""

import contextlib
import logging
import math
import numbers
import threading
import traceback
from collections.abc import Callable, Iterator
from typing import Any, assert_never

from msgspec import Struct, msgpack

from fehu_py._core.arguments import int_argument
from fehu_py._core.errors import (
    ArgumentError,
    ElementError,
    Err,
    FehuError,
    IllegalAction,
    ObservationError,
    StateError,
    describe_exception,
    format_problem,
    printable,
    under,
)
from fehu_py.env import Env, Info
from fehu_py.env.environment import (
    env_argument,
    metadata_of,
    silence_bounds_warnings,
    swap_out_of_bounds,
)
from fehu_py.env.layers import depth_of, layers_of
from fehu_py.env.lifecycle import wrong_phase
from fehu_py.remote import protocol
from fehu_py.remote.connection import Connection
from fehu_py.remote.protocol import (
    BinaryEncoding,
    Encoding,
    Failure,
    FailureKind,
    JsonEncoding,
    Message,
    read_message,
    write_json,
)
from fehu_py.spaces.out_of_bounds import OutOfBounds
from fehu_py.wire.documents.numbers import read_integer
from fehu_py.wire.documents.writing import specs_of, write_document

# Texts in an error are cut to this, so that the error itself can always be sent.
_LONGEST_TEXT = 2**15

_BINARY_REQUESTS = msgpack.Decoder(protocol.BinaryRequest)

_log = logging.getLogger("fehu_py.remote")


class Environments:
    """Makes the clients' environments, and sees that no two clients get the same one."""

    def __init__(
        self, factory: Callable[[], Env[Any, Any]], exposed: list[str], debug: bool
    ) -> None:
        self.exposed, self.debug = exposed, debug
        self._factory = factory
        self._lock = threading.Lock()
        self._in_use: set[int] = set()  # The `id` of the innermost layer of each.

    @contextlib.contextmanager
    def new(self) -> Iterator[Env[Any, Any]]:
        """Make an environment, and close it at the end of the block."""
        env = env_argument("what the factory returns", self._factory())
        innermost = id(layers_of(env)[-1])
        with self._lock:
            if innermost in self._in_use:
                raise ArgumentError(
                    f"the factory returned the {env!r} that another client is using: "
                    "make a new environment in each call"
                )
            self._in_use.add(innermost)
        try:
            silence_bounds_warnings(env)  # The client warns.
            yield env
        finally:
            try:
                env.close()
            except BaseException:  # The client has gone, so only the log can tell.
                _log.exception("%r failed in close", env)
            with self._lock:
                self._in_use.remove(innermost)


def run_session(
    connection: Connection, environments: Environments, stopping: threading.Event
) -> None:
    """Make an environment, and answer requests until the client or the server is done."""
    with contextlib.ExitStack() as stack:
        try:
            session = _Session(stack.enter_context(environments.new()), environments)
            hello = write_json(session.hello())
        except BaseException as error:
            connection.send(_failure_in("making the environment", error, environments.debug))
            return
        connection.send(hello)
        while not session.is_closed and not stopping.is_set():
            connection.send(session.answer(connection.receive()))


class _Session:
    """Turns each request into its answer. Only a malformed one raises."""

    def __init__(self, env: Env[Any, Any], environments: Environments) -> None:
        self.is_closed = False
        self._env, self._exposed, self._debug = env, environments.exposed, environments.debug
        self._binary = BinaryEncoding(env.observation_space, env.action_space, env.out_of_bounds)
        self._json = JsonEncoding(env.observation_space, env.action_space, env.out_of_bounds)
        # A client that never saw the result of a step or a reset must not step on from there.
        self._client_missed_a_result = False
        # Each layer's own `out_of_bounds`, while the client has them all set to "raise".
        self._own_settings: list[OutOfBounds] | None = None

    def hello(self) -> protocol.Hello:
        env = self._env
        return protocol.Hello(
            name=printable(repr(env)),
            specs=write_document(specs_of(env), binary=False),
            render_mode=env.render_mode,
            render_fps=_render_fps(env),
            out_of_bounds=env.out_of_bounds,
            exposed=self._exposed,
            depth=depth_of(env),
        )

    def answer(self, frame: Message) -> Message:
        """Return the answer to a request, in the same kind of frame, or else an error."""
        encoding: Encoding[Any] = self._json if isinstance(frame, str) else self._binary
        request: protocol.Request = read_message(frame, protocol.Request, _BINARY_REQUESTS)
        try:
            match request:
                case protocol.Step():
                    return self._step(request, encoding)
                case protocol.Reset():
                    return self._reset(request, encoding)
                case protocol.Render():
                    return _returned("frame", self._env.render(), encoding)
                case protocol.Get(name):
                    if name not in self._exposed:
                        return _failure("refused", FehuError(protocol.not_exposed(name)))
                    return _returned(name, self._env.get_wrapper_attr(name), encoding)
                case protocol.Bounds(strict):
                    if strict != (self._own_settings is not None):
                        before = swap_out_of_bounds(self._env, self._own_settings)
                        self._own_settings = before if strict else None
                    return _returned("bounds", None, encoding)
                case protocol.Close():
                    self.is_closed = True
                    self._env.close()
                    return encoding.write(protocol.Closed())
                case _:
                    assert_never(request)
        except BaseException as error:  # Even `sys.exit` in an environment ends only this call.
            return _failure_in(str(request.__struct_config__.tag), error, self._debug)

    def _reset(self, request: protocol.Reset[Any], encoding: Encoding[Any]) -> Message:
        seed, options = request.seed, request.options
        try:
            with under("seed"):
                seed = None if seed is None else _read_seed(seed)
            options = None if options is None else encoding.read_dict("options", options)
        except FehuError as error:
            return _failure("refused", error)
        observation, info = self._env.reset(seed=seed, options=options)
        return self._result(protocol.Started, observation, (), info, encoding)

    def _step(self, request: protocol.Step[Any], encoding: Encoding[Any]) -> Message:
        if self._client_missed_a_result:
            raise wrong_phase(self._env, "failed")
        action = encoding.read_action(request.action)
        if isinstance(action, Err):
            return _failure("refused", action)
        step = self._env.step(action.value)
        return self._result(protocol.Stepped, step[0], step[1:4], step[4], encoding)

    def _result(
        self,
        answer: Callable[..., Struct],
        observation: object,
        reward_and_flags: tuple[object, ...],
        info: Info,
        encoding: Encoding[Any],
    ) -> Message:
        self._client_missed_a_result = True
        try:
            payload = encoding.write_observation(observation)
            frame = encoding.write(answer(payload, *reward_and_flags, encoding.write_info(info)))
        except FehuError as error:
            return _failure("unsendable", error)
        self._client_missed_a_result = False
        return frame


def _read_seed(data: int | str) -> int:
    seed = int_argument("it", read_integer(data), 0)
    if seed.bit_length() > protocol.MAX_SEED_BITS:
        raise ArgumentError(
            f"it has {seed.bit_length()} bits, and a server takes {protocol.MAX_SEED_BITS} at "
            "most: send a hash of it"
        )
    return seed


def _render_fps(env: Env[Any, Any]) -> float | None:
    """Return the frame rate that a client's video needs. The rest of `metadata` stays here."""
    fps = metadata_of(env).get("render_fps")
    return float(fps) if isinstance(fps, numbers.Real) and 0 < float(fps) < math.inf else None


def _returned(name: str, data: object, encoding: Encoding[Any]) -> Message:
    try:
        return encoding.write(protocol.Returned(encoding.write_data(name, data)))
    except FehuError as error:
        return _failure("unsendable", error)


def _failure_in(doing: str, error: BaseException, debug: bool) -> Message:
    """Log an exception from the environment's side, and describe it for the client.

    A traceback quotes the server's source, so the client gets it only with `debug`.
    """
    if doing == "step" and isinstance(error, ElementError) and error.changed_nothing:
        return _failure("refused", error)  # By the guard of an inner layer.
    is_illegal = doing == "step" and isinstance(error, IllegalAction)
    lines = "".join(traceback.format_exception(error))[-_LONGEST_TEXT:].splitlines()
    text = "\n".join(map(printable, lines))
    # An illegal move is part of the game, and an agent may make millions.
    _log.log(logging.INFO if is_illegal else logging.ERROR, "failed in %s:\n%s", doing, text)
    sent = text if debug else ""
    if isinstance(error, StateError | ObservationError):
        kind: FailureKind = "state" if isinstance(error, StateError) else "observation"
        return _failure(kind, error, sent)
    return write_json(
        Failure("environment", f"failed in {doing}: {_summary(error)}", [], sent, is_illegal)
    )


def _summary(error: BaseException) -> str:
    """Return an exception's class and message."""
    if not isinstance(error, FehuError):
        return describe_exception(error)
    # The `str` of an error from a pool's worker, or from another server, ends in a traceback.
    problem = format_problem(error.path, error.reason)
    return printable(f"{type(error).__name__}: {problem}"[:_LONGEST_TEXT])


def _failure(kind: FailureKind, cause: FehuError | Err, traceback: str = "") -> Message:
    """Return the error to send. A fault in a request or in its result needs no traceback."""
    path = [step[:_LONGEST_TEXT] if isinstance(step, str) else int(step) for step in cause.path]
    return write_json(Failure(kind, printable(cause.reason[:_LONGEST_TEXT]), path, traceback))
