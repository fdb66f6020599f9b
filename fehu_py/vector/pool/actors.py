"""The transport to Ray actors, which may be on other machines. Importing this loads Ray."""

import contextlib
import math
import os
from collections.abc import Mapping, Sequence
from typing import Any

from fehu_py._core.errors import ArgumentError, StateError, describe_exception
from fehu_py._core.extras import needs_extra
from fehu_py.vector.errors import EnvError
from fehu_py.vector.pool.messages import MessageTransport, RequestHandler
from fehu_py.vector.pool.transport import GRACE_SECONDS, warn_of_stuck

with needs_extra("ray"):
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy


class _Actor(RequestHandler):
    def close(self) -> list[EnvError | None]:
        """Close the environments. In a list, Ray takes the failure for a plain result."""
        return [self.group.close()]

    def __ray_shutdown__(self) -> None:
        """Ray calls this once the last handle is gone, as after a forgotten `close`."""
        self.group.close()


class Actors(MessageTransport):
    """One actor for each share."""

    def __init__(self, shares: Sequence[range], timeout: float, options: Mapping[str, Any]) -> None:
        super().__init__(shares, timeout)
        self._options = options
        self._actors: list[Any] = []
        self._futures: list[Any] = []

    def start(self) -> None:
        """Start the actors."""
        _require_cluster()
        count = len(self.shares)
        leaves_placement_to_us = self._options.keys() <= {"runtime_env"}
        placements = _placements(count) if leaves_placement_to_us else [{}] * count
        # Left to itself, Ray places an actor only where a CPU is free, and reserves one for an
        # actor that asks for anything else. An actor that it restarted would have no environments.
        options = {"num_cpus": 0, **self._options, "max_restarts": 0}
        actor_class = ray.remote(_Actor)
        try:
            self._actors = [actor_class.options(**own, **options).remote() for own in placements]
        except (TypeError, ValueError) as error:
            raise ArgumentError(f"actor_options: {describe_exception(error)}") from error

    def close(self) -> EnvError | None:
        """Let each actor that is not stuck close its environments, and end them all."""
        actors, self._actors = self._actors, []
        if not actors or os.getpid() != self._owner or not ray.is_initialized():
            return None
        failures: list[EnvError | None] = []
        try:
            closings = [actor.close.remote() for actor in actors]
            busy = _unfinished(dict(enumerate(self._futures)), GRACE_SECONDS)
            able = {worker: each for worker, each in enumerate(closings) if worker not in busy}
            _unfinished(able, self._seconds_to_close_one * len(self.shares[0]))
            stuck = _unfinished(dict(enumerate(closings)), 0)
            for closing in closings:
                with contextlib.suppress(ray.exceptions.RayError):
                    failures += ray.get([closing], timeout=0)[0]
        finally:
            for actor in actors:
                ray.kill(actor)
        warn_of_stuck(stuck, self.shares, "and was killed before it had closed its environments")
        return next(filter(None, failures), None)

    def _send_bytes(self, requests: list[bytes]) -> None:
        _require_cluster()
        pairs = zip(self._actors, requests, strict=True)
        self._futures = [actor.answer.remote(request) for actor, request in pairs]

    def _receive_bytes(self) -> list[bytes]:
        _require_cluster()
        while True:
            try:
                return ray.get(self._futures, timeout=self._seconds_per_wait)
            except ray.exceptions.RayError:
                self._examine_actors()

    def _examine_actors(self) -> None:
        """Raise for an actor that is lost or silent, which Ray's error for a list does not name."""
        silent = []
        for worker, future in enumerate(self._futures):
            try:
                ray.get([future], timeout=0)
            except ray.exceptions.GetTimeoutError:
                silent.append(worker)
            except ray.exceptions.RayError as error:
                raise self._lost(worker, f"was lost: {describe_exception(error)}") from error
        if silent:
            self._count_wait(silent[0])


def _unfinished(futures: dict[int, Any], seconds: float) -> list[int]:
    """Wait for some workers' calls, and return the workers whose calls have not finished."""
    if not futures:
        return []
    timeout = None if seconds == math.inf else seconds
    _, pending = ray.wait(list(futures.values()), num_returns=len(futures), timeout=timeout)
    return [worker for worker, future in futures.items() if future in pending]


def _placements(count: int) -> list[dict[str, Any]]:
    """Deal actors out to the nodes, in proportion to their CPUs.

    Ray puts an actor that reserves nothing on a random node, under every strategy but a hard
    affinity. If each reserved a CPU, those past the cluster's number would never start.
    """
    turns = sorted(
        ((turn + 0.5) / cpus, node["NodeID"])
        for node in ray.nodes()
        if node["Alive"] and (cpus := node["Resources"].get("CPU"))
        for turn in range(count)
    )
    strategies = [NodeAffinitySchedulingStrategy(node, soft=False) for _, node in turns[:count]]
    return [{"scheduling_strategy": strategy} for strategy in strategies] or [{}] * count


def _require_cluster() -> None:
    # Without this check, Ray would start a cluster of its own.
    if not ray.is_initialized():
        raise StateError("RayVectorEnv needs a running Ray cluster: call ray.init first")
