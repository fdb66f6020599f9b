"""The transport to Ray actors, which may be on other machines."""

from collections.abc import Mapping, Sequence
from typing import Any

from fehu_py._core.errors import ArgumentError, StateError, describe_exception
from fehu_py._core.extras import needs_extra
from fehu_py.vector.errors import timeout_error
from fehu_py.vector.pool.remote import GRACE_SECONDS, Remote, Server


class _ActorServer(Server):
    def __ray_shutdown__(self) -> None:
        """Ray calls this once the last handle is gone, as after a forgotten `close`."""
        self.end()


class Actors(Remote):
    """One actor for each share. Ray is an extra, so each method imports it for itself."""

    shares_memory = False

    def __init__(self, shares: Sequence[range], options: Mapping[str, Any]) -> None:
        with needs_extra("ray"):
            import ray

        super().__init__(shares)
        _require_cluster()
        leaves_placement_to_us = options.keys() <= {"runtime_env"}
        placements = _placements(len(shares)) if leaves_placement_to_us else [{}] * len(shares)
        # An actor that Ray restarted would have lost its environments.
        options = {**options, "max_restarts": 0}
        actor_class = ray.remote(_ActorServer)
        try:
            self._actors = [actor_class.options(**own, **options).remote() for own in placements]
        except (TypeError, ValueError) as error:
            raise ArgumentError(f"actor_options: {describe_exception(error)}") from error

    def release(self) -> None:
        """End every actor."""
        import ray

        actors, self._actors = self._actors, []
        if actors and ray.is_initialized():
            try:
                endings = [actor.end.remote() for actor in actors]
                ray.wait(endings, num_returns=len(endings), timeout=GRACE_SECONDS)
            finally:
                for actor in actors:
                    ray.kill(actor)

    def _exchange(self, requests: list[bytes], timeout: float | None) -> list[bytes]:
        import ray

        _require_cluster()
        pairs = zip(self._actors, requests, strict=True)
        futures = [actor.answer.remote(request) for actor, request in pairs]
        try:
            return ray.get(futures, timeout=timeout)
        except ray.exceptions.RayError:
            return self._examined(futures, timeout)

    def _examined(self, futures: list[Any], timeout: float | None) -> list[bytes]:
        """Find the worker at fault, which Ray's error for a list does not name."""
        import ray

        answers, late = [], []
        for worker, future in enumerate(futures):
            try:
                answers += ray.get([future], timeout=0)
            except ray.exceptions.GetTimeoutError:
                late.append(worker)
            except ray.exceptions.RayError as error:
                raise self._lost(worker, f"was lost: {describe_exception(error)}") from error
        if late:
            raise timeout_error(late[0], self._shares[late[0]], timeout)
        return answers


def _placements(count: int) -> list[dict[str, Any]]:
    """Deal actors out to the nodes, in proportion to their CPUs.

    Ray may put actors that reserve nothing all on one node, even if told to spread them. If each
    reserved a CPU, those past the cluster's number would never start.
    """
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    turns = sorted(
        ((turn + 0.5) / cpus, node["NodeID"])
        for node in ray.nodes()
        if node["Alive"] and (cpus := node["Resources"].get("CPU"))
        for turn in range(count)
    )
    strategies = [NodeAffinitySchedulingStrategy(node, soft=True) for _, node in turns[:count]]
    return [{"scheduling_strategy": strategy} for strategy in strategies] or [{}] * count


def _require_cluster() -> None:
    import ray

    # Without this check, Ray would start a cluster of its own.
    if not ray.is_initialized():
        raise StateError("RayVectorEnv needs a running Ray cluster: call ray.init first")
