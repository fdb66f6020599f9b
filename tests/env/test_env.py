"""The guards, the random streams and `Step`."""

import asyncio
import copy
import pickle

import gymnasium
import numpy as np
import pytest

import fehu_py as fh
from tests.env.scripted import Dice, Scripted, rolls, started
from tests.sample_spaces import every_space, same_element


def test_a_step_unpacks_matches_and_names_its_fields():
    step = fh.Step("seen", 2, truncated=True, info={"a": 1})
    assert step == ("seen", 2.0, False, True, {"a": 1})
    assert (step.observation, step.reward, step.terminated, step.truncated, step.info) == step
    match step:
        case fh.Step("seen", 2.0, truncated=True):
            pass
        case _:
            pytest.fail("no match")
    assert eval(repr(step), {"Step": fh.Step}) == step


@pytest.mark.parametrize("reward", [1, True, np.float16(1), np.uint8(1), np.array(1.0)])
@pytest.mark.parametrize("flag", [np.True_, 1, np.array(True)])
def test_a_step_converts_scalars(reward, flag):
    assert same_element(tuple(fh.Step(0, reward, flag, flag)), (0, 1.0, True, True, {}))


@pytest.mark.parametrize(
    ("field", "bad"),
    [
        *(("reward", bad) for bad in ("1", None, np.ones(2), [1.0], 1j, 10**400)),
        *(("terminated", bad) for bad in (None, "no", 2, {})),
        ("truncated", np.array([True, False])),
        ("info", [("a", 1)]),
    ],
    ids=lambda x: type(x).__name__,
)
def test_a_step_refuses_a_field_of_another_kind(field, bad):
    with pytest.raises(fh.ElementError) as caught:
        fh.Step(0, **{field: bad})
    assert caught.value.path == (field,)


def test_each_step_and_reset_has_an_info_of_its_own():
    shared = {"a": 1}
    fh.Step(0, info=shared).info["b"] = 2
    fh.Step(0).info["b"] = 2
    env = Scripted()
    env.start = 0, shared
    env.reset()[1]["b"] = 2
    assert (shared, fh.Step(0).info) == ({"a": 1}, {})


def test_a_step_survives_pickling():
    step = fh.Step((1, 2), 3.0, True, info={"a": 1})
    assert same_element(pickle.loads(pickle.dumps(step)), step)


def test_a_step_before_reset_names_the_environment():
    with pytest.raises(fh.StateError, match=r"Scripted has not been reset"):
        Scripted().step(0)


@pytest.mark.parametrize("ending", ["terminated", "truncated"])
def test_an_episode_that_has_ended_needs_a_reset(ending):
    env = started(Scripted())
    env.result = fh.Step(1, **{ending: True})
    env.step(0)
    with pytest.raises(fh.StateError, match="Scripted has ended its episode"):
        env.step(0)
    started(env).step(1)
    assert env.actions == [0, 1]


def test_a_closed_environment_refuses_all_but_close():
    with started(Scripted()) as env:
        assert env.render() == "picture"
    for call in (env.reset, env.render, lambda: env.step(0)):
        with pytest.raises(fh.StateError, match="Scripted is closed"):
            call()
    env.close()
    assert env.closes == 1


def test_a_refused_action_has_its_path_and_leaves_the_episode_as_it_was():
    env = started(Scripted(action_space=fh.Dict(arm=fh.Box(-1, 1, (2,)))))
    with pytest.raises(fh.ElementError) as caught:
        env.step({"arm": [0, 5]})
    assert str(caught.value) == (
        "arm[1]: 5.0 is above the upper bound 1.0 "
        "(in an action for Scripted; the ClipAction wrapper clips such actions)"
    )
    assert env.actions == []
    assert env.step({"arm": [0, 1]}).observation == 1


def test_clip_action_is_named_only_where_it_would_help():
    env = started(Scripted(action_space=fh.Box(-1, 1, (1,))))
    with pytest.raises(fh.ElementError, match="ClipAction"):
        env.step([2.0])
    for bad in ([np.nan], [0.0, 0.0]):
        with pytest.raises(fh.ElementError) as caught:
            env.step(bad)
        assert "ClipAction" not in str(caught.value)


def test_a_bad_observation_has_its_path_and_ends_the_episode():
    env = Scripted(fh.Tuple(fh.Discrete(3)))
    env.start, env.result = ((7,), {}), fh.Step((-1,))
    with pytest.raises(fh.ElementError, match=r"^\[0\]: 7 is above .* observation from Scripted"):
        env.reset()
    env.start = (0,), {}
    with pytest.raises(fh.ElementError, match=r"^\[0\]: -1 is below .* observation from Scripted"):
        started(env).step(0)
    with pytest.raises(fh.StateError, match="gave a bad step"):
        env.step(0)


def test_both_sides_get_the_declared_type():
    env = Scripted(fh.Box(0, 1, (1,)), fh.Tuple(fh.Discrete(2), fh.Box(0, 1, (1,))))
    env.start, env.result = ([0.5], {}), fh.Step(np.array([0.5]), 2.0, info={"a": 1})
    half = np.array([0.5], np.float32)
    assert same_element(env.reset()[0], half)
    assert same_element(env.step([np.int8(1), np.array([0.5])]), fh.Step(half, 2.0, info={"a": 1}))
    assert same_element(env.actions, [(1, half)])


@every_space
def test_members_of_every_kind_pass_the_guards_unchanged(space):
    x = space.sample(rng=np.random.default_rng(0))
    env = Scripted(space, space)
    env.start, env.result = (x, {}), fh.Step(x)
    assert same_element([env.reset()[0], env.step(x).observation, *env.actions], [x, x, x])


def test_five_plain_values_are_taken_as_a_step():
    env = started(Scripted())
    env.result = 1, np.float32(2), False, np.True_, {}
    assert same_element(env.step(0), fh.Step(1, 2.0, truncated=True))
    env.result = 1, None, False, False, {}
    with pytest.raises(fh.ElementError, match=r"^reward: .* from Scripted"):
        started(env).step(0)


@pytest.mark.parametrize("result", [None, 1, (1, 0.0, False, {})])
def test_a_hook_that_returns_something_else_is_named(result):
    env = started(Scripted())
    env.start = env.result = result
    with pytest.raises(fh.ArgumentTypeError, match="_step of Scripted must return a Step"):
        env.step(0)
    with pytest.raises(fh.ArgumentTypeError, match="_reset of Scripted must return"):
        env.reset()


@pytest.mark.parametrize("bad", [{"seed": -1}, {"seed": 1.0}, {"seed": True}, {"options": 3}])
def test_a_bad_reset_argument_is_named_and_changes_nothing(bad):
    env = started(Scripted())
    with pytest.raises(fh.FehuError, match=next(iter(bad))):
        env.reset(**bad)
    assert (len(env.resets), env.step(0).observation) == (1, 1)


def test_reset_passes_on_a_plain_seed_and_the_options():
    env = Scripted()
    fh.Wrapper(env).reset(seed=np.uint8(3), options={"level": 2})
    assert same_element(env.resets, [(3, {"level": 2})])


@pytest.mark.parametrize("name", ["reset", "step", "render", "close"])
def test_the_guards_cannot_be_overridden(name):
    mixin = type("Mixin", (), {name: lambda self: None})
    for bases, members in [((Scripted,), {name: lambda self: None}), ((mixin, Scripted), {})]:
        with pytest.raises(fh.ArgumentTypeError, match=f"overrides {name}.*define.* _{name}"):
            type("Mine", bases, members)


def test_a_forgotten_super_init_is_named():
    class Forgetful(Scripted):
        def __init__(self):
            pass

    for call in (Forgetful().reset, lambda: Forgetful().step(0)):
        with pytest.raises(fh.StateError, match=r"Forgetful.__init__ must call super"):
            call()


def test_gymnasiums_objects_are_pointed_to_the_bridge():
    with pytest.raises(fh.ArgumentTypeError, match=r"observation_space .* from_gymnasium"):
        Scripted(gymnasium.spaces.Discrete(2))
    with pytest.raises(fh.ArgumentTypeError, match=r"env must be .* from_gymnasium"):
        fh.Wrapper(gymnasium.make("CartPole-v1"))


def test_a_seed_alone_reproduces_an_opponent_that_samples_a_seeded_space():
    env = Dice()
    env.action_space.seed(0)
    assert rolls(env, seed=1) == rolls(env, seed=1) == rolls(Dice(), seed=1) != rolls(env, seed=2)


def test_an_opponent_leaves_the_agents_stream_alone():
    env, alone = started(Dice()), fh.Discrete(10**9)
    env.action_space.seed(0)
    alone.seed(0)
    env.step(0)
    assert env.action_space.sample() == alone.sample()


def test_a_reset_with_no_seed_goes_on_with_the_stream():
    env, twin = Dice(), Dice()
    first = rolls(env, seed=1)
    assert rolls(twin, seed=1) == first != rolls(env) == rolls(twin)


@pytest.mark.parametrize("make", [Dice, lambda: fh.Wrapper(Dice())])
def test_the_first_reset_with_no_seed_follows_the_scope(make):
    def scoped(seed):
        env = make()
        with fh.rng_scope(seed):
            env.reset()
        return rolls(env)

    assert scoped(1) == scoped(1) != scoped(2)
    assert rolls(make()) != rolls(make())


def test_a_crash_does_not_leave_spaces_on_the_environments_stream():
    class Crashing(Scripted):
        def _step(self, action):
            raise KeyError("boom")

    env = started(Crashing())
    with pytest.raises(KeyError, match="boom"):
        env.step(0)
    assert env.action_space.np_random is not env.rng


def test_each_layer_has_its_own_stream_and_the_innermost_is_unchanged():
    outer = started(fh.Wrapper(fh.Wrapper(Scripted())))
    draws = [layer.rng.random() for layer in (outer, outer.env, outer.unwrapped)]
    assert len(set(draws)) == 3
    assert draws[-1] == np.random.default_rng(0).random()


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_goes_on_from_the_same_state(clone):
    env = started(fh.Wrapper(Dice()))
    assert clone(env).step(0) == env.step(0)


def test_a_wrapper_passes_everything_through():
    inner = Scripted(render_mode="ansi")
    with fh.Wrapper[int, int](fh.Wrapper(inner)) as env:
        assert (env.reset(), env.step(1), env.render()) == ((0, {}), inner.result, "picture")
        assert (env.unwrapped, env.render_mode) == (inner, "ansi")
        assert env.action_space is inner.action_space
        assert repr(env) == "Wrapper(Wrapper(Scripted))"
    assert inner.closes == 1


def test_get_wrapper_attr_finds_the_outermost():
    env = fh.Wrapper(fh.Wrapper(Scripted()))
    assert env.get_wrapper_attr("closes") == 0
    env.env.closes = "middle"
    assert env.get_wrapper_attr("closes") == "middle"
    with pytest.raises(AttributeError, match="absent"):
        env.get_wrapper_attr("absent")


def test_what_a_users_wrapper_changes_in_place_is_checked():
    class Doubling(fh.Wrapper):
        def _step(self, action):
            action *= 2
            step = super()._step(action)
            step.observation[...] *= 2
            return step

    inner = Scripted(fh.Box(0, 1, (1,)), fh.Box(0, 1, (1,)))
    inner.start, inner.result = ([0], {}), fh.Step(np.ones(1, np.float32))
    env = started(Doubling(inner))
    with pytest.raises(fh.ElementError, match="action for Scripted"):
        env.step(np.ones(1, np.float32))
    with pytest.raises(fh.ElementError, match=r"observation from Doubling\(Scripted\)"):
        env.step(np.zeros(1, np.float32))


def test_an_assigned_generator_is_kept_until_a_seed_is_given():
    env = Dice()
    env.rng = np.random.default_rng(3)
    assert env.reset() == Dice().reset(seed=3)
    assert env.reset(seed=4) == Dice().reset(seed=4)
    with pytest.raises(fh.ArgumentTypeError, match="Generator"):
        env.rng = np.random.RandomState(0)


def test_a_leftover_call_of_super_reset_is_named():
    class Ported(Scripted):
        def _reset(self, seed, options):
            super().reset(seed=seed)

    with pytest.raises(RecursionError) as caught:
        Ported().reset()
    assert caught.value.__notes__ == ["reset calls _reset, so _reset must not call super().reset"]


def test_set_wrapper_attr_sets_the_outermost_and_invents_nothing():
    env = fh.Wrapper(fh.Wrapper(Scripted()))
    env.set_wrapper_attr("closes", 5)
    assert (env.unwrapped.closes, hasattr(env, "closes")) == (5, False)
    env.env.closes = "middle"
    env.set_wrapper_attr("closes", 6)
    assert (env.env.closes, env.unwrapped.closes) == (6, 5)
    with pytest.raises(AttributeError, match="closs"):
        env.set_wrapper_attr("closs", 1)


def test_a_vector_environment_or_a_class_is_told_apart():
    advice = r"vector environment: .*vector.wrappers"
    with fh.vector.VectorEnv([Dice]) as envs, pytest.raises(fh.ArgumentTypeError, match=advice):
        fh.Wrapper(envs)
    with pytest.raises(fh.ArgumentTypeError, match="the class Dice; call it"):
        fh.Wrapper(Dice)


def test_an_exception_from_the_users_step_leaves_the_episode_open():
    class Picky(Scripted):
        def _step(self, action):
            return fh.Step(1 // action)

    env = started(fh.Wrapper(Picky()))
    with pytest.raises(ZeroDivisionError):
        env.step(0)
    assert env.step(1).observation == 1


def test_a_call_at_the_wrong_time_is_named_before_a_bad_action():
    with pytest.raises(fh.StateError, match="has not been reset"):
        Scripted().step("up")


@pytest.mark.parametrize("base", [Scripted, fh.Wrapper, fh.vector.BatchEnv])
@pytest.mark.parametrize("hook", ["_reset", "_step", "_render", "_close"])
def test_an_async_hook_is_refused_where_it_is_defined(base, hook):
    async def method(self, *arguments):
        pass

    with pytest.raises(fh.ArgumentTypeError, match=rf"^Waiting\.{hook} is async.*asyncio\.run"):
        type("Waiting", (base,), {hook: method})


def test_a_plain_hook_can_run_a_coroutine():
    class Waiting(Scripted):
        async def ask(self):
            return fh.Step(2)

        def _step(self, action):
            return asyncio.run(self.ask())

    assert started(Waiting()).step(0).observation == 2


def test_a_close_that_raised_is_tried_again():
    class Stuck(Scripted):
        def _close(self):
            super()._close()
            if self.closes == 1:
                raise OSError("the disk is full")

    env = fh.Wrapper(Stuck())
    with pytest.raises(OSError, match="full"):
        env.close()
    env.close()
    env.close()
    assert env.unwrapped.closes == 2
