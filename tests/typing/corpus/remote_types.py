"""What mypy must infer of a connection."""

from typing import Any, assert_type

import fehu_py as fh
from fehu_py.remote import connect


def connections(url: str) -> None:
    assert_type(connect(url), fh.Env[Any, Any])
    assert_type(connect(url, action_space=fh.Discrete(2)), fh.Env[Any, int])
    env = connect(url, observation_space=fh.Float(), action_space=fh.Text())
    assert_type(env.step("go").observation, float)
    env.step(1)  # error: arg-type
