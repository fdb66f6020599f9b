"""`RayVectorEnv` on real clusters. test_ray.py runs these, cut off from the network."""

import gc
import os
import signal
import socket
import threading
from functools import partial

import pytest
import ray
from ray.cluster_utils import Cluster

import fehu_py as fh
from fehu_py.vector import EnvError, RayVectorEnv, WorkerError, WorkerTimeoutError
from tests.leaks import comes_true, is_running
from tests.vector.envs import Counter, Faulty, SlowToClose
from tests.vector.making import maker
from tests.vector.pool_conformance import (
    EVERY_KIND,
    PoolConformance,
    assert_follows_the_definition,
    assert_has_failed,
)

pytestmark = [
    pytest.mark.skipif(
        [name for _, name in socket.if_nameindex()] != ["lo"],
        reason="Ray is started only where there is nothing but loopback: run test_ray.py",
    ),
    # Ray leaves its log files and its subprocess handles to the garbage collector.
    pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::FutureWarning:ray"),
]

MEMORY = 200 << 20


def start_ray():
    ray.init(
        num_cpus=2,
        num_gpus=1,  # Ray only counts these, so none need be there.
        include_dashboard=False,
        _node_ip_address="127.0.0.1",
        object_store_memory=MEMORY,
    )


@pytest.fixture(scope="class")
def one_node():
    start_ray()
    yield
    ray.shutdown()


@pytest.fixture
def make():
    yield from maker(RayVectorEnv, workers=2)


def have_ended(pids):
    return comes_true(lambda: not any(map(is_running, pids)))


@pytest.mark.usefixtures("one_node")
class TestConformance(PoolConformance):
    starts_slowly = True

    @pytest.mark.parametrize("workers", [1, 3])
    def test_the_trajectory_is_the_same_for_any_number_of_actors(self, make, workers):
        assert_follows_the_definition(partial(make, workers=workers), EVERY_KIND, "same_step")


@pytest.mark.usefixtures("one_node")
class TestActors:
    def test_close_ends_them(self, make):
        envs = make([Counter] * 2)
        pids = envs.call("pid")
        assert len({os.getpid(), *pids}) == 3
        envs.close()
        assert have_ended(pids)

    def test_a_forgotten_close_ends_them_and_closes_the_environments(self, tmp_path):
        pids = RayVectorEnv([partial(Counter, mark=tmp_path / "closed")]).call("pid")
        gc.collect()
        assert have_ended(pids)
        assert (tmp_path / "closed").exists()

    def test_a_killed_one_is_named_at_once_though_another_hangs(self, make):
        envs = make([partial(Faulty, "hanging")] * 4, timeout=None)
        envs.reset()
        pids = envs.call("pid")
        threading.Timer(0.5, os.kill, (pids[3], signal.SIGKILL)).start()
        with (
            pytest.warns(RuntimeWarning, match="^worker 0 .* stuck"),
            pytest.raises(WorkerError, match=r"worker 1 \(environments 2 to 3\) was lost"),
        ):
            envs.step([3, 0, 3, 0])
        assert have_ended(pids)
        assert_has_failed(envs, "was lost")

    def test_a_timeout_is_an_error_and_no_late_result_follows(self, make):
        envs = make([partial(Faulty, "hanging")] * 2, timeout=2)
        envs.reset()
        pids = envs.call("pid")
        with (
            pytest.warns(RuntimeWarning, match="^worker 1 .* stuck"),
            pytest.raises(WorkerTimeoutError, match=r"worker 1 .* within 2 seconds"),
        ):
            envs.step([0, 3])
        assert have_ended(pids)
        assert_has_failed(envs, "did not answer")

    def test_ctrl_c_ends_them_once_those_that_can_have_closed(self, make, tmp_path):
        envs = make([partial(SlowToClose, "hanging", tmp_path / str(i), 1) for i in range(8)])
        envs.reset()
        pids = envs.call("pid")
        threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
        with pytest.warns(RuntimeWarning, match="^worker 1 "), pytest.raises(KeyboardInterrupt):
            envs.step([0] * 7 + [3])
        assert sorted(mark.name for mark in tmp_path.iterdir()) == ["0", "1", "2", "3"]
        assert have_ended(pids)
        assert_has_failed(envs, "KeyboardInterrupt")

    def test_an_info_that_cannot_be_pickled_names_its_environment(self, make):
        envs = make([partial(Faulty, "unpicklable_info")] * 2)
        envs.reset()
        with pytest.raises(EnvError, match="environment 1 failed in pickling"):
            envs.step([0, 3])

    def test_they_start_on_a_full_node_and_reserve_only_what_is_asked_for(self, make):
        holder = ray.remote(num_cpus=2)(type("Holder", (), {"ready": lambda self: True})).remote()
        try:
            ray.get(holder.ready.remote())
            for options in (None, {"num_gpus": 0.25}):
                assert make([Counter] * 2, actor_options=options).call("goal") == [5, 5]
        finally:
            ray.kill(holder)

    def test_options_reach_them(self, make):
        class Reading(Counter):
            def flavour(self):
                return os.environ["FLAVOUR"]

        options = {"runtime_env": {"env_vars": {"FLAVOUR": "mint"}}}
        assert make([Reading], actor_options=options).call("flavour") == ["mint"]
        with pytest.raises(fh.ArgumentError, match=r"actor_options.*num_tpus"):
            make([Counter], actor_options={"num_tpus": 1})


class Placed(Counter):
    def node(self):
        return ray.get_runtime_context().get_node_id()


class TestTwoNodes:
    @pytest.fixture
    def nodes(self):
        cluster = Cluster()
        options = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "object_store_memory": MEMORY}
        try:
            nodes = [cluster.add_node(include_dashboard=False, **options) for _ in range(2)]
            ray.init(address=cluster.address, _node_ip_address="127.0.0.1")
            yield cluster, nodes
        finally:
            ray.shutdown()
            cluster.shutdown()

    def test_the_actors_are_dealt_out_to_the_nodes_in_turn(self, nodes, make):
        in_turn = sorted(node.node_id for node in nodes[1]) * 4
        assert make([Placed] * 8, workers=8).call("node") == in_turn

    def test_the_trajectory_is_the_same_and_a_lost_node_is_an_error(self, nodes, make):
        cluster, (head, other) = nodes
        assert_follows_the_definition(make, EVERY_KIND, "next_step")
        envs = make([Placed] * 2)
        places = envs.call("node")
        assert set(places) == {head.node_id, other.node_id}
        envs.reset()
        cluster.remove_node(other)
        with pytest.raises(WorkerError, match="was lost") as caught:
            envs.step([1, 1])
        assert caught.value.worker == places.index(other.node_id)
        assert_has_failed(envs, "was lost")


class TestNoCluster:
    def test_none_is_ever_started(self):
        with pytest.raises(fh.StateError, match=r"call ray\.init"):
            RayVectorEnv([Counter])
        start_ray()
        try:
            stepped, closed = RayVectorEnv([Counter]), RayVectorEnv([Counter])
        finally:
            ray.shutdown()
        with pytest.raises(fh.StateError, match=r"call ray\.init"):
            stepped.reset()
        closed.close()
        assert not ray.is_initialized()
