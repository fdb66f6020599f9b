"""The batched cart-pole beside Gymnasium's and EnvPool's, and each vector wrapper beside its twin.

Every guard is on. Actions are random, so about one episode in 22 ends at each step. Rows for
EnvPool, torch and JAX appear where those are installed, as in `.venv-clients`.
"""

import importlib
import importlib.util
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium
import numpy as np
from gymnasium.wrappers import vector as theirs

import fehu_py as fh
from benchmarks.timing import Case
from examples.cart_pole import CartPoles
from fehu_py.interop.gymnasium import from_gymnasium, to_gymnasium
from fehu_py.vector import BaseVectorEnv, VectorEnv, VectorStep
from fehu_py.vector import wrappers as ours

SIZES = (16, 256, 4096, 65536)
WARM_UP = 40  # Until then, all the episodes end at about the same time.

FLOATS = fh.Box(-2, 2, (4,))
ROBOT = fh.Dict(grip=fh.Discrete(3), joints=fh.Box(-3, 3, (37,)))
# A name, the number of rows, and the spaces of observations and actions.
WRAPPED = [
    ("16 rows of 4", 16, FLOATS, FLOATS),
    ("4,096 rows of 4", 4096, FLOATS, FLOATS),
    ("256 rows of 348", 256, fh.Box(-9, 9, (348,), np.float64), fh.Box(-0.4, 0.4, (17,))),
]


def cases() -> Iterator[Case]:
    yield from _cart_poles()
    yield from _other_libraries()
    yield from _wrappers()
    yield from _stacks()


def _cart_poles() -> Iterator[Case]:
    envpool = _if_installed("envpool")
    for n in SIZES:
        name, step = f"{n:,} CartPoles", _stepper(CartPoles(n))
        native = _stepper(gymnasium.make_vec("CartPole-v1", n))
        yield Case("BatchEnv", name, step, native)
        yield Case("BatchEnv, base class", name, step, _bare_hooks(n), "its bare hooks")
        if envpool:
            pool = envpool.make_gymnasium("CartPole-v1", num_envs=n)
            yield Case("BatchEnv", name, step, _stepper(pool, n), "EnvPool")
        for mode in ("next_step", "disabled"):
            other = _stepper(CartPoles(n, autoreset=mode))
            yield Case("BatchEnv, other modes", f"{name}, {mode}", other, native)


def _stacks() -> Iterator[Case]:
    """What a training run steps: statistics and both normalisers, in each side's default mode."""

    def stacked(envs: Any, wrappers: Any) -> Callable[[], object]:
        normalized = wrappers.NormalizeObservation(wrappers.RecordEpisodeStatistics(envs))
        return _stepper(wrappers.NormalizeReward(normalized))

    for n in (48, 3000):
        native = gymnasium.make_vec("CartPole-v1", n)
        name = f"{n:,} batched CartPoles"
        yield Case("training stack", name, stacked(CartPoles(n), ours), stacked(native, theirs))
        bridged = _stepper(to_gymnasium(CartPoles(n, autoreset="next_step")))
        yield Case("BatchEnv, through to_gymnasium", name, bridged, _stepper(native))
    pool = VectorEnv([lambda: from_gymnasium(gymnasium.make("CartPole-v1"))] * 12)
    looped = gymnasium.make_vec("CartPole-v1", 12, "sync")
    name = "12 single CartPoles"
    yield Case("training stack", name, stacked(pool, ours), stacked(looped, theirs))


def _other_libraries() -> Iterator[Case]:
    for library in ("torch", "jax.numpy"):
        if xp := _if_installed(library):
            for n in SIZES:
                name, step = f"{n:,} CartPoles, {library}", _stepper(CartPoles(n, xp=xp))
                native = _stepper(gymnasium.make_vec("CartPole-v1", n))
                yield Case("BatchEnv, other libraries", name, step, native)
                group = "BatchEnv, other libraries' base class"
                yield Case(group, name, step, _bare_hooks(n, xp), "its bare hooks")


def _if_installed(module: str) -> Any:
    if importlib.util.find_spec(module.partition(".")[0]) is None:
        print(f"{module} is not installed, so its rows are left out")
        return None
    return importlib.import_module(module)


def _random_actions(n: int, xp: Any) -> Iterator[Any]:
    return itertools.cycle(map(xp.asarray, np.random.default_rng(0).integers(2, size=(61, n))))


def _warmed(step: Callable[[], object]) -> Callable[[], object]:
    for _ in range(WARM_UP):
        step()
    return step


def _stepper(envs: Any, n: int | None = None) -> Callable[[], object]:
    actions = _random_actions(n or envs.num_envs, getattr(envs, "xp", np))
    envs.reset()

    def step_and_reset() -> None:
        step = envs.step(next(actions))
        envs.reset(mask=step.terminated | step.truncated)

    if getattr(envs, "autoreset", None) == "disabled":
        return _warmed(step_and_reset)
    return _warmed(lambda: envs.step(next(actions)))


def _bare_hooks(n: int, xp: Any = np) -> Callable[[], object]:
    """Only the environment's own code, called as same-step resets need it."""
    envs, actions = CartPoles(n, xp=xp), _random_actions(n, xp)
    envs.reset()

    def step() -> None:
        _, terminated, truncated = envs._step(next(actions))
        envs._observe()
        if (ended := terminated | truncated).any():
            envs._reset(ended, None)
            envs._observe()

    return _warmed(step)


class _Canned(BaseVectorEnv[Any, Any]):
    """Gives steps that were made beforehand, so that only the wrapper around it is timed."""

    _gives_stepped = True

    def __init__(self, n: int, observations: fh.Space[Any], actions: fh.Space[Any]) -> None:
        super().__init__(
            n, observation_space=observations, action_space=actions, autoreset="next_step"
        )
        rng = np.random.default_rng(0)
        self.batch, no = self.observation_space.sample(rng=rng), np.zeros(n, bool)
        self.steps = itertools.cycle(
            [
                VectorStep(
                    self.batch, rng.random(n), rng.random(n) < 1 / 22, no, [{}] * n, None, ~no
                )
                for _ in range(61)
            ]
        )

    def _reset_rows(self, *arguments: Any) -> Any:
        return self.batch, [{}] * self.num_envs

    def _send(self, actions: Any) -> None:
        pass

    def _receive(self) -> VectorStep:
        return next(self.steps)

    def _get_attr(self, name: str, *arguments: Any) -> Any:
        raise AttributeError(name)

    _set_attr = _call = _get_attr


class _CannedForGymnasium(gymnasium.vector.VectorEnv):
    def __init__(self, canned: _Canned) -> None:
        self.canned, self.num_envs = canned, canned.num_envs
        self.metadata = {"autoreset_mode": gymnasium.vector.AutoresetMode.NEXT_STEP}
        bridged = to_gymnasium(canned)
        for name in ("observation_space", "action_space"):
            setattr(self, name, getattr(bridged, name))
            setattr(self, f"single_{name}", getattr(bridged, f"single_{name}"))

    def reset(self, **arguments: Any) -> Any:
        return self.canned.batch, {}

    def step(self, actions: Any) -> Any:
        return *self.canned.step(actions)[:4], {}


def _wrappers() -> Iterator[Case]:
    torch = importlib.import_module("torch") if importlib.util.find_spec("torch") else None
    for size, *form in WRAPPED:
        for name in ("NormalizeObservation", "NormalizeReward", "RecordEpisodeStatistics"):
            yield _wrapper_case(name, size, form)
        yield _wrapper_case("ClipAction", size, form)
        yield _wrapper_case("RescaleAction", size, form, -1, 1)
        yield _wrapper_case("FlattenObservation", size, form)
        if torch:
            yield _wrapper_case("ConvertArrays", size, form, torch)
    yield _wrapper_case("FlattenObservation", "256 rows of a Dict", [256, ROBOT, FLOATS])


def _wrapper_case(name: str, size: str, form: list[Any], *arguments: Any) -> Case:
    canned = _Canned(*form)
    canned.reset()
    own, peer = getattr(ours, name)(_Canned(*form), *arguments), _CannedForGymnasium(canned)
    if name == "ConvertArrays":
        peer = theirs.NumpyToTorch(peer)
    else:
        peer = getattr(theirs, name)(peer, *arguments)
    own.reset(), peer.reset()
    actions = own.xp.asarray(own.action_space.sample(rng=np.random.default_rng(0)))
    return Case(
        "wrappers of vectors",
        f"{name}, {size}",
        lambda: own.step(actions),
        lambda: peer.step(actions),
    )
