"""A served environment behaves as the local one does."""

import os
import ssl
import subprocess
import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium.utils import env_checker
from hypothesis import example, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import from_dtype

import fehu_py as fh
from fehu_py import value, wire
from fehu_py.interop.gymnasium import from_gymnasium, to_gymnasium
from fehu_py.remote import RemoteConnectionError, connect, serve
from fehu_py.testing import check_env
from fehu_py.wrappers import TimeLimit
from tests.cli.test_commands import fehu
from tests.remote.envs import Corridor, Counter, Echo, Item, Move
from tests.remote.peers import ask, fehu_serve, json_client
from tests.routes.typed_spaces import same

pytestmark = pytest.mark.slow

OPTIONS = {"goal": np.array([1.5, -0.0], np.float16), "level": {"name": "é", "rooms": [1, None]}}


def play(env, steps=30, seed=7):
    """List all that an environment gives. Later episodes are unseeded, so the stream must go on."""
    rng = np.random.default_rng(0)
    seen = [env.reset(seed=seed, options=OPTIONS)]
    for _ in range(steps):
        step = env.step(env.action_space.sample(rng=rng))
        seen += [tuple(step), env.render()]
        if step.terminated or step.truncated:
            seen.append(env.reset())
    return tuple(seen)


def assert_plays_as(local, url, steps=30, **options):
    spaces = {"observation_space": local.observation_space, "action_space": local.action_space}
    with local, connect(url, **spaces, **options) as served:
        assert served.render_mode == local.render_mode
        assert same(play(served, steps), play(local, steps))


def test_every_kind_with_infos_options_and_frames():
    with serve(Echo) as server:
        assert_plays_as(Echo(), server.url)


def test_every_kind_in_json_frames():
    with serve(Echo) as server, json_client(server.url) as (client, _), Echo() as local:
        observation, _ = local.reset(seed=3)
        answer = ask(client, type="reset", seed=3)
        for _ in range(3):
            assert same(
                wire.from_plain(local.observation_space, answer["observation"]).unwrap(),
                observation,
            )
            observation, reward, terminated, truncated, _ = local.step(observation[1])
            answer = ask(client, type="step", action=answer["observation"][1])
            assert answer["reward"] == reward
            if terminated or truncated:
                break


def test_over_tls(certificate):
    pem, key = certificate
    served = "tests.remote.envs:Echo", "--host", "localhost", "--certificate", pem, "--key", key
    with fehu_serve(*served) as (_, url):
        assert url.startswith("wss://localhost:")
        with pytest.raises(RemoteConnectionError, match=r"verify failed.*cafile="):
            connect(url)
        with pytest.raises(RemoteConnectionError, match="starts with wss://"):
            connect(url.replace("wss:", "ws:"))
        trusting = ssl.create_default_context(cafile=pem)
        with pytest.raises(RemoteConnectionError, match="mismatch"):
            connect(url.replace("localhost", "127.0.0.1"), ssl=trusting)
        assert_plays_as(Echo(), url, ssl=trusting)
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("SSL_CERT_FILE", str(pem))
            connect(url).close()


@pytest.mark.skipif("FEHU_OLD_PYTHON" not in os.environ, reason="make test-versions runs it")
def test_a_server_on_the_oldest_numpy():
    python = os.environ["FEHU_OLD_PYTHON"]
    version = subprocess.check_output([python, "-c", "import numpy; print(numpy.__version__)"])
    assert version.startswith(b"2.0.")
    assert not np.__version__.startswith("2.0.")
    with fehu_serve("tests.remote.envs:Echo", python=python) as (_, url):
        assert_plays_as(Echo(), url, steps=200)


def test_a_gymnasium_environment():
    with fehu_serve("gym:FrozenLake-v1", "--arg", "render_mode=ansi") as (_, url):
        assert_plays_as(from_gymnasium(gymnasium.make("FrozenLake-v1", render_mode="ansi")), url)


def test_gymnasium_takes_a_connection_with_its_frame_rate():
    with (
        serve(lambda: from_gymnasium(gymnasium.make("FrozenLake-v1"))) as server,
        to_gymnasium(connect(server.url)) as env,
    ):
        assert env.metadata["render_fps"] == 4
        with warnings.catch_warnings(action="ignore"):  # It has no registered spec.
            env_checker.check_env(env, skip_render_check=True)
        with pytest.raises(fh.StateError, match=r"on the server: use reset\(seed"):
            env.np_random = np.random.default_rng(0)


def test_spaces_that_are_left_out_are_the_servers():
    with serve(Corridor) as server, connect(server.url) as env:
        assert env.action_space.spec == Corridor().action_space.spec
        env.reset()
        assert env.step(1) == (1, 0.0, False, False, {"left": 1})


def test_a_space_that_differs_is_refused_with_the_diff():
    with serve(Counter, max_clients=1) as server:
        with pytest.raises(fh.ArgumentError, match=r"add: n changed from 4 to 10 \(wider\)"):
            connect(server.url, action_space=fh.Dict(add=fh.Discrete(4)))
        connect(server.url).close()  # The refused one has left its place.


def test_seeds_of_any_size_and_what_becomes_of_options():
    options = {"item": Item.BOX, "move": Move(0.5), "pair": (1, np.float32(2))}
    with serve(Echo) as server, connect(server.url) as env:
        assert env.reset(seed=2**128 + 1, options=options)[1] == {
            "seed": 2**128 + 1,
            "options": {"item": "BOX", "move": {"dx": 0.5}, "pair": [1, 2.0]},
        }
        assert env.reset(options={})[1] == {"seed": None, "options": {}}


SCALARS = st.one_of(
    *(st.none(), st.booleans(), st.integers(), st.floats(), st.text()),
    *(from_dtype(np.dtype(code)) for code in "?bilLefd"),
)


def test_infos_of_scalars_arrive_as_their_values_would():
    class Reporting(Corridor):
        def _reset(self, seed, options):
            return 0, infos.pop()

    @given(st.dictionaries(st.text(), SCALARS))
    @example({"large": 2**64, "small": -(2**63) - 1})
    def check(info):
        infos.append(info)
        assert repr(env.reset()[1]) == repr(value.to_python(value.of(info)))

    infos = [{1: 2}, {"a": "\ud800"}]
    with serve(Reporting) as server, connect(server.url) as env:
        for words in ("info.a: .*surrogate", "info: a key must be a string"):
            with pytest.raises(fh.ElementError, match=words):
                env.reset()
        check()


def test_a_scope_reaches_the_server_and_nothing_else_gives_a_seed():
    def first_seed():
        with connect(server.url) as env:
            return env.reset()[1]["seed"]

    with serve(Echo) as server:
        assert first_seed() is None
        with fh.rng_scope(1):
            seed = first_seed()
        with fh.rng_scope(1):
            assert first_seed() == seed is not None


class Noise(fh.Wrapper):
    def _reset(self, seed, options):
        observation, info = self.env.reset(seed=seed, options=options)
        return observation, {"draws": [*info.get("draws", []), self.rng.random()]}


def test_wrappers_on_both_sides_draw_as_they_would_on_one():
    with serve(lambda: Noise(Corridor())) as server, Noise(connect(server.url)) as env:
        assert env.reset(seed=0) == Noise(Noise(Corridor())).reset(seed=0)


class Overshooting(fh.Env):
    def __init__(self, out_of_bounds):
        super().__init__(
            observation_space=fh.Dict(speed=fh.Box(0, 1, (1,))),
            action_space=fh.Discrete(1),
            out_of_bounds=out_of_bounds,
        )

    def _reset(self, seed, options):
        return {"speed": [0.5]}, {}

    def _step(self, action):
        return fh.Step({"speed": [3.0]}, reward=-np.inf)


def test_warn_travels_and_only_the_client_warns_once():
    with serve(lambda: TimeLimit(Overshooting("warn"), 9)) as server, connect(server.url) as env:
        assert env.out_of_bounds == "warn"
        env.reset()
        with warnings.catch_warnings(record=True) as caught:  # It sees the server's thread too.
            warnings.simplefilter("always")
            speeds = [env.step(0).observation["speed"].item() for _ in range(3)]
        assert speeds == [3, 3, 3]
        [warning] = caught
        assert warning.category is fh.BoundsWarning
        assert "speed[0]" in str(warning.message)
        assert check_env(env, episodes=1, max_steps=2).findings[0].path == ("speed", 0)
        with json_client(server.url) as (client, hello):
            assert hello["out_of_bounds"] == "warn"
            ask(client, type="reset")
            answer = ask(client, type="step", action=0)
            assert (answer["observation"], answer["reward"]) == ({"speed": [3.0]}, "-inf")


def test_clip_and_raise_travel():
    with serve(lambda: Overshooting("clip")) as server, connect(server.url) as env:
        env.reset()
        step = env.step(0)
        assert (env.out_of_bounds, step.observation["speed"], step.reward) == ("clip", 1, -np.inf)
    with serve(lambda: Overshooting("raise")) as server, connect(server.url) as env:
        env.reset()
        with pytest.raises(fh.ObservationError, match="out_of_bounds") as caught:
            env.step(0)
        assert caught.value.path == ("speed", 0)


def test_an_option_that_reads_as_another_index_needs_a_space_or_consent():
    space = fh.Dict(turn=fh.Choice([-1, 0, 1]))
    with serve(lambda: Echo(space), max_clients=1) as server:
        with pytest.raises(fh.ArgumentError, match=r"^action_space\.turn: .*indices=True"):
            connect(server.url)
        for way_out, turn in [({"action_space": space}, 0), ({"indices": True}, -1)]:
            with connect(server.url, observation_space=fh.Tuple(space, space), **way_out) as env:
                env.reset()
                assert env.step({"turn": 0}).observation[0] == {"turn": turn}
        assert "no findings" in fehu(f"check {server.url} --episodes 1 --max-steps 5").stdout
    with serve(lambda: Echo(fh.Choice([0, 1, 10]))) as server:
        connect(server.url).close()


@pytest.mark.parametrize("cls", [Move, Item, Move | Item])
def test_an_action_of_ones_own_class_needs_its_space(cls):
    space = fh.space_of(cls)
    action = space.sample(rng=np.random.default_rng(0))
    with serve(lambda: Echo(space)) as server:
        with connect(server.url) as env:
            env.reset()
            with pytest.raises(fh.ElementError, match="action_space="):
                env.step(action)
        with connect(server.url, action_space=space) as env:
            env.reset()
            env.step(action)
