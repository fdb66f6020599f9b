import pickle

import numpy as np
import pytest

import fehu_py as fh

PAD = fh.MultiDiscrete.from_ranges([[0, 4], [0, 1], [0, 1]])
NO_ZERO = fh.MultiDiscrete.from_ranges([[0, 4], [1, 3]])
BUTTONS = {0: [0, 0, 0], 1: [1, 0, 0], 2: [3, 0, 0], 3: [2, 0, 0], 4: [2, 1, 0], 5: [2, 0, 1]}

ADAPTERS = [
    fh.DiscreteToMultiDiscrete(PAD),
    fh.DiscreteToMultiDiscrete(PAD, [0, 2]),
    fh.DiscreteToMultiDiscrete(PAD, BUTTONS),
    fh.BoxToMultiDiscrete(PAD),
    fh.BoxToMultiDiscrete(PAD, [2, 0]),
]


@pytest.mark.parametrize(
    ("options", "actions"),
    [
        (None, [[0, 0, 0], [4, 0, 0], [0, 1, 0], [0, 0, 1]]),
        ([0, 2], [[0, 0, 0], [4, 0, 0], [0, 0, 1]]),
        (BUTTONS, list(BUTTONS.values())),
        ({1: [1, 1, 1], 0: [2, 0, 0]}, [[2, 0, 0], [1, 1, 1]]),
    ],
)
def test_discrete_configurations(options, actions):
    adapter = fh.DiscreteToMultiDiscrete(PAD, options)
    assert [adapter(action).tolist() for action in adapter.elements()] == actions
    with pytest.raises(fh.ElementError):
        adapter(-1)


def test_box_configurations():
    whole, part = fh.BoxToMultiDiscrete(PAD), fh.BoxToMultiDiscrete(PAD, [2, 0])
    assert whole.spec == fh.Box(0, [4, 1, 1]).spec
    assert part.spec == fh.Box(0, [1, 4]).spec
    assert whole([2.560453, 0.3523456, 0.674546]).tolist() == [3, 0, 1]
    assert part(np.array([0.7412057, 3.0174142])).tolist() == [3, 0, 1]


def test_a_box_action_is_clamped_and_nan_is_refused():
    adapter = fh.BoxToMultiDiscrete(PAD)
    assert adapter(np.array([1e300, -np.inf, 7])).tolist() == [4, 0, 1]
    for bad in ([np.nan, 0, 0], [0, 0], 1.0):
        with pytest.raises(fh.ElementError):
            adapter(bad)
    huge = fh.BoxToMultiDiscrete(fh.MultiDiscrete([2**63]))
    assert huge(huge.high).tolist() == [2**63 - 1]


@pytest.mark.parametrize("adapter", ADAPTERS, ids=repr)
def test_adapters_are_real_spaces(adapter):
    copy, x = pickle.loads(pickle.dumps(adapter)), adapter.sample(rng=np.random.default_rng(0))
    assert repr(copy) == repr(adapter)
    assert eval(repr(adapter), vars(fh)) == adapter
    assert adapter(x) in PAD
    assert adapter(x).dtype == PAD.dtype
    assert np.array_equal(copy(fh.unflatten(adapter, fh.flatten(adapter, x))), adapter(x))


def test_a_returned_action_is_the_callers_own():
    adapter = fh.DiscreteToMultiDiscrete(PAD, BUTTONS)
    adapter(1)[:] = 9
    assert adapter(1).tolist() == [1, 0, 0]


@pytest.mark.parametrize(
    ("adapter", "arguments", "words"),
    [
        (fh.DiscreteToMultiDiscrete, (NO_ZERO,), "axis 1"),
        (fh.DiscreteToMultiDiscrete, (NO_ZERO, [1]), "axis 1"),
        (fh.BoxToMultiDiscrete, (NO_ZERO, [0]), "axis 1"),
        (fh.DiscreteToMultiDiscrete, (PAD, [3]), "axis"),
        (fh.BoxToMultiDiscrete, (PAD, [-1]), "axis"),
        (fh.BoxToMultiDiscrete, (PAD, [0, 0]), "twice"),
        (fh.BoxToMultiDiscrete, (PAD, BUTTONS), "mapping"),
        (fh.DiscreteToMultiDiscrete, (PAD, {0: [0, 0, 0], 2: [0, 0, 0]}), "key"),
        (fh.DiscreteToMultiDiscrete, (PAD, {0: [5, 0, 0]}), r"options\[0\]\[0\]"),
        (fh.DiscreteToMultiDiscrete, (PAD, {}), "at least one"),
        (fh.DiscreteToMultiDiscrete, (fh.Discrete(2),), "multi_discrete"),
        (fh.BoxToMultiDiscrete, (fh.MultiDiscrete([[2], [2]]),), "one row"),
    ],
)
def test_bad_construction(adapter, arguments, words):
    with pytest.raises(fh.FehuError, match=words):
        adapter(*arguments)


def test_an_axis_with_no_zero_may_be_driven():
    assert fh.BoxToMultiDiscrete(NO_ZERO, [1])([0.0]).tolist() == [0, 1]
    assert fh.DiscreteToMultiDiscrete(NO_ZERO, {0: [0, 2]})(0).tolist() == [0, 2]


def test_adapters_are_equal_only_if_they_convert_alike():
    alike = [*ADAPTERS, fh.DiscreteToMultiDiscrete(PAD, [2, 0]), fh.BoxToMultiDiscrete(PAD, [1, 0])]
    spaces = [*alike, fh.DiscreteToMultiDiscrete(fh.MultiDiscrete([9, 2, 2])), fh.Discrete(4)]
    for i, first in enumerate(spaces):
        assert [first == second for second in spaces] == [i == j for j in range(len(spaces))]
        assert pickle.loads(pickle.dumps(first)) == first
