"""Send a robot's typed observations to another process, which knows only their spec.

Run it with `make demo`, or `python examples/robot_link.py`.
"""

import dataclasses
import enum
import multiprocessing
from multiprocessing.connection import Connection
from typing import Annotated

import numpy as np
from annotated_types import Interval
from numpy.typing import NDArray

import fehu_py as fh
from fehu_py import wire


class Mode(enum.Enum):
    IDLE = enum.auto()
    DRIVE = enum.auto()
    DOCK = enum.auto()


@dataclasses.dataclass(frozen=True)
class Observation:
    position: Annotated[NDArray[np.float32], fh.Box(0, 10, (2,))]
    bumped: bool
    battery: Annotated[int, Interval(ge=0, le=100)]
    mode: Mode


@dataclasses.dataclass(frozen=True)
class NextYearsObservation(Observation):
    position: Annotated[NDArray[np.float32], fh.Box(0, 20, (2,))]


def monitor(link: Connection) -> None:
    """Rebuild the space from the first message, and answer each later one. It uses no class."""
    space = fh.from_spec(wire.spec_from_json(link.recv_bytes()).unwrap())
    link.send_bytes(f"rebuilt the spec {fh.fingerprint(space.spec)}".encode())
    codec = wire.Codec(space)
    while message := link.recv_bytes():
        match codec.decode(message):
            case fh.Ok(element):
                answer = f"accepted {len(message)} bytes, with battery {element['battery']}"
            case fh.Err() as error:
                answer = f"refused: {error}"
        link.send_bytes(answer.encode())


def send(link: Connection, message: bytes) -> None:
    link.send_bytes(message)
    print("  monitor:", link.recv_bytes().decode())


def main() -> None:
    space = fh.space_of(Observation)  # mypy knows the type of every sample.
    space.seed(0)

    print("Samples:")
    for _ in range(3):
        print(" ", space.sample())
    print("Edge values:")
    for edge in space.boundary_values():
        print(" ", space.unpack(edge).unwrap())

    print("A bad element is refused before it is sent:")
    lost = dataclasses.replace(space.sample(), position=np.array([3, 12.5], np.float32))
    print(" ", space.check(lost))

    context = multiprocessing.get_context("spawn")
    link, far_end = context.Pipe()
    process = context.Process(target=monitor, args=(far_end,), daemon=True)
    process.start()
    far_end.close()  # Now a monitor that dies makes `recv_bytes` raise, and not wait for ever.

    print(f"Sending the spec {fh.fingerprint(space.spec)}:")
    print(spec_text := wire.to_json(space.spec))
    send(link, spec_text.encode())

    print("Sending a stream of elements:")
    codec = wire.Codec(space)
    for _ in range(5):
        send(link, codec.encode(space.sample()))

    print("Sending a message that was damaged on its way:")
    send(link, codec.encode(space.sample())[:-4] + b"\xff\xff\xff\xff")

    print("Sending from a drifted spec:")
    drifted = fh.space_of(NextYearsObservation)
    for difference in fh.diff_spec(space.spec, drifted.spec):
        print(" ", difference)
    send(link, wire.Codec(drifted).encode(drifted.sample()))

    link.send_bytes(b"")
    process.join()


if __name__ == "__main__":
    main()
