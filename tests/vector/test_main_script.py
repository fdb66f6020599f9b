"""Workers give what `workers=0` gives, for classes of the main script and of a notebook."""

import subprocess
import sys
import textwrap

import pytest

from tests.leaks import ROOT, script

pytestmark = pytest.mark.slow

DEFINITIONS = """
    import dataclasses, enum, functools, threading, typing
    import msgspec
    import numpy as np
    import fehu_py as fh
    from fehu_py.vector import VectorEnv

    SCALE = 1
    NOTHING = object()

    class Planet(enum.Enum):
        MARS, VENUS = (3.7, "red"), (8.9, "white")

        def __init__(self, gravity, colour):
            self.gravity = gravity

    @dataclasses.dataclass(slots=True)
    class Note:
        planet: Planet

    class View(typing.NamedTuple):
        planet: Planet
        weight: typing.Annotated[float, msgspec.Meta(ge=0)]

    def weigh(planet, mass=NOTHING):
        return planet.gravity * SCALE * (1 if mass is NOTHING else -1)

    class Lander(fh.Env[View, Planet]):
        offset = 0

        @functools.cached_property
        def mass(self):
            return 2.0

        def _reset(self, seed, options):
            return View(Planet.MARS, 0.0), {}

        def _step(self, action):
            view = View(action, weigh(action) * self.mass + self.offset)
            info = {"note": Note(action)}
            return fh.Step(view, self.reward(action), action is Planet.VENUS, False, info)

        def reward(self, action):
            return 0.0

    def play(envs):
        step = envs.step(np.array([0, 1]))
        return step.final_observations["weight"].tolist(), step.rewards.tolist(), step.infos

    def compare(factory):
        import copy
        with VectorEnv([factory] * 2) as here, VectorEnv([factory] * 2, workers=1) as there:
            here.reset(), there.reset()
            expected = play(here)
            assert play(there) == expected, expected
            with copy.deepcopy(there) as twin:
                assert play(twin) == expected, expected
        print(*expected[:2])
"""


def output_of(tmp_path, source):
    with script(tmp_path, source) as process:
        output, errors = process.communicate(timeout=300)
    assert (process.returncode, errors) == (0, "")
    return output


def test_classes_of_the_main_script_exist_once_and_see_its_settings(tmp_path):
    source = """
    LOCK = threading.Lock()

    @functools.cache
    def is_red(planet):
        return planet is Planet.MARS

    class Rewarding(typing.Protocol):
        def reward(self, action): ...

    class Locking(Lander, Rewarding):
        def reward(self, action):
            with LOCK:
                return float(is_red(action)) + math.floor(BONUS)

    class Replaced(Lander):
        def reward(self, action):
            return 1.0

    if __name__ == "__main__":
        import math

        SCALE, BONUS, Lander.offset = 10, 5, 1000

        class Replaced(Lander):
            def reward(self, action):
                return 2.0

        compare(Locking)
        compare(lambda: Replaced())
    """
    assert output_of(tmp_path, DEFINITIONS + source).splitlines() == [
        "[1074.0, 1178.0] [6.0, 5.0]",
        "[1074.0, 1178.0] [2.0, 2.0]",
    ]


def test_settings_are_seen_beneath_any_decorator_or_else_refused_by_name(tmp_path):
    source = """
    import abc, multiprocessing, sys

    GRAVITY = WIND = 1
    LOG, LOCK = sys.stderr.buffer, multiprocessing.get_context("fork").Lock()

    def counted(function):
        def wrapper(*arguments):
            wrapper.calls += 1
            return function(*arguments)
        wrapper.calls = 0
        return wrapper

    class Traced:
        def __init__(self, function):
            self.function = function

        def __get__(self, instance, owner):
            return functools.partial(self.function, instance)

    class Decorated(Lander, abc.ABC):
        @counted
        @counted
        def reward(self, action):
            with LOCK:
                LOG.flush()
            return GRAVITY + self.drift()

        @Traced
        def drift(self):
            return WIND

    class Settings:
        def __init__(self):
            self.gravity, self.lock = 1, threading.Lock()

    SETTINGS, SETTINGS_LOCK = Settings(), threading.RLock()

    class Configured(Lander):
        def reward(self, action):
            with SETTINGS_LOCK:
                return SETTINGS.gravity

    if __name__ == "__main__":
        GRAVITY, WIND, SETTINGS.gravity = 9, 100, 5
        compare(Decorated)
        with VectorEnv([Lander], workers=1) as envs:
            calls = [lambda: envs.set_attr("offset", [Configured])] * 2
            for call in [*calls, lambda: VectorEnv([Configured], workers=1)]:
                try:
                    call()
                except fh.ArgumentTypeError as error:
                    print("the global SETTINGS cannot be pickled" in str(error))
        del SETTINGS.lock
        compare(Configured)
    """
    assert output_of(tmp_path, DEFINITIONS + source).splitlines() == [
        "[7.4, 17.8] [109.0, 109.0]",
        *["True"] * 3,
        "[7.4, 17.8] [5.0, 5.0]",
    ]


def test_what_libraries_put_in_a_class_neither_hides_a_setting_nor_is_refused(tmp_path):
    first = """
    import attrs, pydantic

    @attrs.frozen
    class Fuel:
        litres: float = attrs.field(default=1, converter=float, validator=attrs.validators.gt(0))
    """
    source = """
    class Engine(pydantic.BaseModel):
        thrust: float = 2.0
        _starts: int = pydantic.PrivateAttr(0)

        @pydantic.field_validator("thrust")
        def scaled(cls, thrust):
            return thrust * SCALE

    class Leg(msgspec.Struct):
        length: float = 4.0

    class Cargo(typing.TypedDict):
        mass: float

    class Built(Lander):
        def reward(self, action):
            return Fuel().litres + Engine(thrust=2).thrust + Leg().length + Cargo(mass=8)["mass"]

    if __name__ == "__main__":
        SCALE = 10
        compare(Built)
    """
    assert output_of(tmp_path, first + DEFINITIONS + source) == "[74.0, 178.0] [33.0, 33.0]\n"


def test_a_script_may_be_run_by_another_program(tmp_path):
    # As under IPython's `%run`, multiprocessing has been imported before the script is `__main__`.
    inner = textwrap.dedent(DEFINITIONS) + "if __name__ == '__main__': compare(Lander)"
    (tmp_path / "inner.py").write_text(inner)
    source = "import multiprocessing, runpy; runpy.run_path('inner.py', run_name='__main__')"
    assert output_of(tmp_path, source) == "[7.4, 17.8] [0.0, 0.0]\n"


def test_classes_of_a_notebook_travel_by_value():
    # As in a notebook, there is no file for a worker to import.
    source = textwrap.dedent(DEFINITIONS) + "SCALE = 10\ncompare(Lander)"
    done = subprocess.run(
        [sys.executable, "-W", "error", "-c", source], cwd=ROOT, capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == ("[74.0, 178.0] [0.0, 0.0]\n", "")


def test_the_conformance_suite_passes_on_classes_of_the_main_script(tmp_path):
    source = """
    import dataclasses, enum, itertools, threading
    import numpy as np
    import fehu_py as fh
    from fehu_py.vector import VectorEnv

    LOCK = threading.Lock()

    class Gait(enum.Enum):
        WALK, STAND = 1, 0

    @dataclasses.dataclass(slots=True)
    class State:
        position: float
        steps: int = 0
        gait: Gait = Gait.WALK

        def seen(self):
            return np.array([self.position, self.steps], np.float32)

    class OwnWalker(fh.Env):
        def __init__(self, gait):
            super().__init__(
                observation_space=fh.Box(-100, 100, (2,)), action_space=fh.Box(-1, 1, (1,))
            )
            self.stride = float(gait is Gait.WALK)

        def _reset(self, seed, options):
            self.state = State(options["start"] if options else 0)
            return self.state.seen(), {"state": self.state}

        def _step(self, action):
            with LOCK:
                state = self.state
                state.position += float(action[0]) * self.stride
                state.steps += 1
            info = {"steps": state.steps, "state": state}
            return fh.Step(state.seen(), action[0], state.position >= 2, state.steps >= 4, info)

        def scaled(self, factor):
            return self.stride * factor

    if __name__ == "__main__":
        import inspect
        from tests.vector.conformance import Conformance, N, Pair

        suite = Conformance()
        tests = [test for name, test in inspect.getmembers(suite) if name.startswith("test_")]
        for test, mode in zip(tests, itertools.cycle(suite.modes)):
            with VectorEnv([lambda: OwnWalker(Gait.WALK)] * N, workers=2, autoreset=mode) as envs:
                test(*[Pair(suite, envs), mode][: len(inspect.signature(test).parameters)])
            print("passed")
    """
    assert output_of(tmp_path, source).count("passed") >= 10


def test_a_memory_map_of_the_main_script_is_mapped_by_the_worker_and_not_copied(tmp_path):
    program = """
        import numpy as np
        import fehu_py as fh
        from fehu_py.vector import VectorEnv

        class Scribe(fh.Env[int, int]):
            def _reset(self, seed, options):
                TABLE[1, 0] = TABLE[0, 2] + 1
                return 0, {}

            def _step(self, action):
                return fh.Step(0)

        if __name__ == "__main__":
            TABLE = np.lib.format.open_memmap("table", "w+", "i8", (2, 3), fortran_order=True)
            TABLE[0, 2] = 7
            with VectorEnv([Scribe], workers=1) as envs:
                envs.reset()
            print(TABLE.tolist())
    """
    assert output_of(tmp_path, program) == "[[0, 0, 7], [8, 0, 0]]\n"


def test_a_setting_in_a_nested_class_is_seen(tmp_path):
    source = """
    class Configured(Lander):
        class Config:
            class Mode(enum.Enum):
                EASY = 1

            class Wind:
                speed = 1

            gravity = 1

        def reward(self, action):
            return self.Config.gravity + self.Config.Wind.speed

    if __name__ == "__main__":
        Configured.Config.gravity, Configured.Config.Wind.speed = 9, 100
        compare(Configured)
    """
    assert output_of(tmp_path, DEFINITIONS + source) == "[7.4, 17.8] [109.0, 109.0]\n"


def test_a_setting_is_seen_in_a_function_that_no_code_calls_by_name(tmp_path):
    source = """
    import attrs

    A = B = C = D = E = 0

    @functools.singledispatch
    def bonus(x):
        return 0

    @bonus.register(int)
    def _(x):
        return A

    def shifted(x):
        return x + B

    @attrs.frozen
    class Fuel:
        litres: int = attrs.field(factory=lambda: C, converter=shifted)

    class Indirect(Lander):
        def reward(self, action, first=lambda: D, *, second=lambda: E):
            return bonus(0) + Fuel().litres + first() + second()

    if __name__ == "__main__":
        A, B, C, D, E = 1, 2, 4, 8, 16
        compare(Indirect)
    """
    assert output_of(tmp_path, DEFINITIONS + source) == "[7.4, 17.8] [31.0, 31.0]\n"


def test_a_setting_in_a_default_argument_is_seen_and_a_sentinel_stays_itself(tmp_path):
    source = """
    import types

    CONFIG, TABLE, REBOUND = types.SimpleNamespace(bonus=0), {"bonus": [0]}, [0]

    def adding(amounts):
        def decorate(function):
            def wrapper(*arguments, amounts=amounts):
                return function(*arguments) + sum(amounts)
            return wrapper
        return decorate

    class Defaults(Lander):
        @adding(TABLE["bonus"])
        @adding([4])
        def reward(self, action, unset=NOTHING, config=CONFIG, *, old=REBOUND):
            return config.bonus + old[0] + REBOUND[0] + 100 * (unset is not NOTHING)

    if __name__ == "__main__":
        CONFIG.bonus, TABLE["bonus"][0], REBOUND = 1, 2, [8]
        compare(Defaults)
    """
    assert output_of(tmp_path, DEFINITIONS + source) == "[7.4, 17.8] [15.0, 15.0]\n"


def test_a_default_argument_that_cannot_be_pickled_is_refused_by_name(tmp_path):
    source = """
    class Guarded(Lander):
        def reward(self, action, guards=[threading.Lock()]):
            return 0.0

    if __name__ == "__main__":
        try:
            compare(Guarded)
        except fh.FehuError as error:
            print(error)
    """
    assert "the default argument reward(guards) in Guarded" in output_of(
        tmp_path, DEFINITIONS + source
    )
