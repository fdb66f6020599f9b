"""Send a robot's typed observations to another process, which knows only their spec.

Run it with `make demo`, or `python examples/robot_link.py`.
"""

import dataclasses
import enum
import multiprocessing
from multiprocessing.connection import Connection

import numpy as np
from numpy.typing import NDArray

import fehu_py as fh
from fehu_py import wire


class Mode(enum.Enum):
    IDLE = enum.auto()
    DRIVE = enum.auto()
    DOCK = enum.auto()


@dataclasses.dataclass(frozen=True)
class Observation:
    position: NDArray[np.float32]
    bumpers: NDArray[np.int8]
    battery: int
    mode: Mode


def observation_space(arena_size: float) -> fh.Space[Observation]:
    # mypy checks each field's space against the class, and knows the type of every sample.
    return fh.record(
        Observation(
            position=fh.field(fh.Box(0, arena_size, (2,))),
            bumpers=fh.field(fh.MultiBinary(4)),
            battery=fh.field(fh.Discrete(101)),
            mode=fh.field(fh.Choice(Mode)),
        )
    )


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
    space = observation_space(arena_size=10)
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
    drifted = observation_space(arena_size=20)
    for difference in fh.diff_spec(space.spec, drifted.spec):
        print(" ", difference)
    send(link, wire.Codec(drifted).encode(space.sample()))

    link.send_bytes(b"")
    process.join()


if __name__ == "__main__":
    main()
