"""NumPy, and array-api-strict on devices that refuse conversion to NumPy."""

import subprocess
import sys

import array_api_strict as strict
import numpy as np
import pytest

import fehu_py as fh
from fehu_py.vector.wrappers import ClipAction, ConvertArrays
from tests.batch import library_cases as cases
from tests.batch.envs import Puppet, Walkers
from tests.sample_spaces import Even

SECOND = strict.Device("device1")
DEVICES = strict.__array_namespace_info__().devices()
NARROW = [device for device in DEVICES if "no_x64" in repr(device)]


class OnSecondDevice:
    xp, device = strict, SECOND


class TestNumpy(cases.LibraryCases):
    pass


class TestNumpyConformance(cases.BatchEnvConformance):
    pass


class TestNumpyStack(cases.StackConformance):
    pass


class TestStrict(OnSecondDevice, cases.DeviceCases):
    pass


class TestStrictConformance(OnSecondDevice, cases.BatchEnvConformance):
    pass


class TestStrictStack(OnSecondDevice, cases.StackConformance):
    pass


@pytest.mark.skipif(not NARROW, reason="this array-api-strict has 64 bits on every device")
class TestNarrow(cases.NarrowCases):
    xp, device = strict, NARROW and NARROW[0]


@pytest.mark.parametrize(
    "make",
    [
        lambda: Walkers(2, xp=strict, device=SECOND),
        lambda: ClipAction(Walkers(2, xp=strict, device=SECOND)),
        lambda: ConvertArrays(Walkers(2), strict, SECOND),
    ],
)
def test_an_array_on_another_device_is_refused(make):
    envs, actions = make(), strict.zeros((2, 1))
    envs.reset()
    with pytest.raises(fh.ElementError, match=r"on .*device1.*got one on .*CPU_DEVICE"):
        envs.step(actions)
    with pytest.raises(fh.ArgumentError, match=r"mask: .*got one on .*CPU_DEVICE"):
        envs.reset(mask=strict.asarray([True, False]))
    assert envs.step(envs.xp.asarray(actions, device=envs.device)).infos == [{"steps": 1}] * 2


@pytest.mark.parametrize("given", [np.float32, np.float64])
@pytest.mark.parametrize("declared", [np.float32, np.float64])
def test_the_margin_on_a_device_follows_both_dtypes_as_numpys_does(given, declared):
    def verdict(envs, number):
        envs.show(np.array([0, number, 0], given))
        try:
            return np.from_dlpack(envs.reset()[0]).tolist()
        except fh.ObservationError as error:
            return str(error)

    space = fh.Box(-0.3, 0.9, (), declared)
    ours, plain = Puppet(space, xp=strict), Puppet(space)
    for number in (*cases.numbers_near(0.9, np.float32), *cases.numbers_near(0.9, np.float64)):
        assert verdict(ours, number) == verdict(plain, number)


def test_a_float_that_overflows_its_space_is_refused():
    envs = Puppet(fh.Box(-np.inf, np.inf, ()), xp=strict)
    envs.show(np.array([0, np.inf, 1e300]))
    with pytest.raises(fh.ObservationError, match=r"\[2\]: 1e\+300 does not fit float32"):
        envs.reset()


def test_a_space_that_only_python_can_check_is_refused_on_a_device():
    with pytest.raises(fh.UnsupportedSpaceError, match=r"from_spec\(space.spec\)"):
        Puppet(fh.Discrete(2), Even(), xp=strict)
    assert Puppet(fh.Discrete(2), fh.from_spec(Even().spec), xp=strict).reset()[0].shape == (3,)


def test_a_wrong_library_or_device_is_named():
    with pytest.raises(fh.ArgumentTypeError, match="xp must be an array module"):
        Walkers(2, xp="torch")
    for xp in (None, strict):
        with pytest.raises(fh.ArgumentError, match="on the device 'cuda'"):
            Walkers(2, xp=xp, device="cuda")


@pytest.mark.slow
def test_numpy_needs_no_extra_and_other_libraries_name_it():
    program = """
import sys
sys.modules["array_api_compat"] = None
import array_api_strict, numpy
from examples import cart_pole
cart_pole.main("numpy")
cart_pole.main("array_api_strict")
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "numpy: the last 100 episodes" in done.stdout
    assert 'pip install ".[arrays]"' in done.stderr
