"""Through a `BatchEnv` in any library, an element of a generated space comes back the same."""

import array_api_strict as strict
import numpy as np
import pytest
from hypothesis import settings

import fehu_py as fh
from fehu_py.spec.composites import has_leaves
from fehu_py.vector import BatchEnv
from fehu_py.vector.wrappers import ConvertArrays
from tests.routes.cases import cases
from tests.routes.typed_spaces import generated, same, typed_spaces


class Echoes(BatchEnv):
    """Observes its latest actions. Row 1 ends at every step."""

    def _reset(self, mask, options):
        self.batch = options["batch"]

    def _step(self, actions):
        self.batch, ends = actions, self.xp.asarray([False, True], device=self.device)
        return ends, ends, ends

    def _observe(self):
        return self.batch


@pytest.fixture(scope="module")
def typed_cases():
    found = generated(cases(typed_spaces()), settings().max_examples * 2)
    return [(space, pair) for space, pair in found if has_leaves(space.spec)]


@pytest.mark.parametrize(("xp", "device"), [(np, None), (strict, strict.Device("device1"))])
def test_an_element_comes_back_the_same_or_its_space_is_refused(typed_cases, xp, device):
    carried = 0
    for space, pair in typed_cases:
        try:
            inner = Echoes(
                2, observation_space=space, action_space=space, xp=xp, device=device, indices=True
            )
        except fh.UnsupportedSpaceError:
            assert xp is not np
            continue
        batch, envs = fh.concatenate(space, pair), ConvertArrays(inner, np)
        source = Echoes(2, observation_space=space, action_space=space, indices=True)
        on_device = ConvertArrays(source, xp, device).reset(
            options={"batch": batch}, keep_options=False
        )[0]
        envs.reset(options={"batch": on_device}, keep_options=True)
        step = envs.step(fh.concatenate(space, pair[::-1]))
        assert same(list(fh.iterate(space, step.final_observations)), pair[::-1]), space
        assert same(list(fh.iterate(space, step.observations)), [pair[1]] * 2), space
        assert same(step.infos[1]["final_observation"], pair[0]), space
        carried += 1
    assert carried >= len(typed_cases) / 2
