"""Each way that an element can travel. A route takes a space and rows, and returns what arrives."""

import copy
import json
from functools import partial

import gymnasium

import fehu_py as fh
from fehu_py.interop.gymnasium import from_gymnasium, to_gymnasium
from fehu_py.vector import VectorEnv
from fehu_py.wire import Codec, from_plain, to_plain


class Echo(fh.Env):
    """Observes the action that it is given, and then ends the episode if it was told to."""

    def __init__(self, space, first, ends=False):
        super().__init__(observation_space=space, action_space=space)
        self.first, self.ends = first, ends

    def _reset(self, seed, options):
        return self.first, {}

    def _step(self, action):
        return fh.Step(action, terminated=self.ends)


def _echoed(env, rows):
    env.reset(seed=0)
    return [env.step(x).observation for x in rows]


def guards(space, rows):
    return _echoed(fh.Wrapper(Echo(space, rows[0])), rows)


def values(space, rows):
    return [space.unpack(space.pack(x)).unwrap() for x in rows]


def codec(space, rows):
    reader = Codec(copy.deepcopy(space))
    return [reader.decode(Codec(space).encode(x)).unwrap() for x in rows]


def plain_data(space, rows):
    texts = [json.dumps(to_plain(space, x)) for x in rows]
    return [from_plain(space, json.loads(text)).unwrap() for text in texts]


def flat_vectors(space, rows):
    if fh.flatdim(space) > 10**5:
        raise fh.UnsupportedSpaceError("this test allocates no vector of that size")
    return [fh.unflatten(space, fh.flatten(space, x)) for x in rows]


def batches(space, rows):
    out = fh.create_empty_array(space, len(rows))
    return list(fh.iterate(space, fh.concatenate(space, rows, out)))


def shared_memory(space, rows):
    with fh.SharedBatch(space, len(rows)) as shared, copy.deepcopy(shared) as writer:
        for i, x in enumerate(rows):
            writer.write(i, x)
        return list(fh.iterate(space, shared.read()))


def bridge(space, rows):
    # The Gymnasium wrapper keeps the two bridges from cancelling out.
    theirs = gymnasium.Wrapper(to_gymnasium(Echo(space, rows[0])))
    return _echoed(from_gymnasium(theirs, observation_space=space, action_space=space), rows)


def vector(space, rows, workers=0):
    """The last row ends its episode, so it comes back as a final observation."""
    echo = partial(Echo, space, rows[0])
    factories = [echo] * (len(rows) - 1) + [partial(echo, ends=True)]
    with VectorEnv(factories, workers=workers, indices=True) as envs:
        envs.reset(seed=0)
        observations, _, _, _, infos = envs.step(fh.concatenate(space, rows))
    return [*list(fh.iterate(space, observations))[:-1], infos[-1]["final_observation"]]


def migration(space, rows):
    builtin, migrate = fh.from_spec(space.spec), fh.migration(space.spec, space)
    return [migrate(builtin.unpack(space.pack(x)).unwrap()).unwrap() for x in rows]


ROUTES = [
    *(guards, values, codec, plain_data, flat_vectors),
    *(batches, shared_memory, bridge, vector, migration),
]
