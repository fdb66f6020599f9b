"""Two small environments: one that is told what to give, and one that draws it."""

import fehu_py as fh


class Scripted(fh.Env):
    """Returns what it is told to, and records what it is given."""

    def __init__(self, observation_space=None, action_space=None, **options):
        super().__init__(
            observation_space=fh.Discrete(3) if observation_space is None else observation_space,
            action_space=fh.Discrete(2) if action_space is None else action_space,
            **options,
        )
        self.start, self.result = (0, {}), fh.Step(1)
        self.resets, self.actions, self.closes = [], [], 0

    def _reset(self, seed, options):
        self.resets.append((seed, options))
        return self.start

    def _step(self, action):
        self.actions.append(action)
        return self.result

    def _render(self):
        return "picture"

    def _close(self):
        self.closes += 1


class Dice(fh.Env):
    """Its observations are an opponent's moves, sampled from the action space."""

    def __init__(self):
        moves = fh.Discrete(10**9)
        super().__init__(observation_space=moves, action_space=moves)

    def _reset(self, seed, options):
        return int(self.rng.integers(10**9)), {}

    def _step(self, action):
        return fh.Step(self.action_space.sample())


def started(env):
    env.reset(seed=0)
    return env


def rolls(env, seed=None):
    return [env.reset(seed=seed)[0], *(env.step(env.action_space.sample())[0] for _ in range(5))]
