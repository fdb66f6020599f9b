"""Each way that an element can travel.

A route takes a space and rows, and returns what arrives. `ROUTES` lists them.
"""

import copy
import json
import tempfile
from functools import partial

import gymnasium

import fehu_py as fh
from fehu_py import wire
from fehu_py.episodes import Recorder, load
from fehu_py.interop.gymnasium import from_gymnasium, to_gymnasium
from fehu_py.remote import connect, serve
from fehu_py.spec.composites import has_leaves
from fehu_py.vector import VectorEnv
from fehu_py.wire import Codec, from_plain, to_plain
from tests.routes.typed_spaces import same

MOST_FLAT_NUMBERS = 10**5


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


def json_documents(space, rows):
    texts = [wire.to_json(space.pack(x)) for x in rows]
    return [space.unpack(wire.value_from_json(text).unwrap()).unwrap() for text in texts]


def binary_documents(space, rows):
    documents = [wire.to_bytes(space.pack(x)) for x in rows]
    return [space.unpack(wire.value_from_bytes(data).unwrap()).unwrap() for data in documents]


def codec(space, rows):
    writer, reader = Codec(space), Codec(copy.deepcopy(space))
    messages = [writer.encode(x) for x in rows]
    assert writer.max_size is None or max(map(len, messages)) <= writer.max_size
    return [reader.decode(message).unwrap() for message in messages]


def plain_data(space, rows):
    texts = [json.dumps(to_plain(space, x), allow_nan=False) for x in rows]
    return [from_plain(space, json.loads(text)).unwrap() for text in texts]


def flat_vectors(space, rows):
    if fh.flatdim(space) >= MOST_FLAT_NUMBERS:
        raise fh.UnsupportedSpaceError("this test allocates no vector of that size")
    return [fh.unflatten(space, fh.flatten(space, x)) for x in rows]


def padded_arrays(space, rows):
    padded, each = fh.pad_space(space), [fh.pad(space, x) for x in rows]
    assert all(arrays in padded for arrays in each)
    if has_leaves(space.spec):
        batch = fh.pad_batch(space, fh.concatenate(space, rows))
        assert same(batch, fh.concatenate(padded, each))
    return [fh.unpad(space, arrays) for arrays in each]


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


def serving(space, rows):
    spaces = {"observation_space": space, "action_space": space}
    with serve(partial(Echo, space, rows[0])) as server, connect(server.url, **spaces) as env:
        return _echoed(env, rows)


def recording(space, rows):
    """The episode is read twice: from the journal, and from the Parquet file that replaces it."""
    spaces = {"observation_space": space, "action_space": space}
    with tempfile.TemporaryDirectory() as folder:
        with Recorder(Echo(space, rows[0]), folder) as env:
            _echoed(env, rows)
            env.reset()
            [from_journal] = load(folder, **spaces)
        [episode] = load(folder, **spaces)
        assert episode == from_journal
        actions, steps = zip(*episode.steps(), strict=True)
        observations = [step.observation for step in steps]
        assert same([episode.first_observation, *actions], [rows[0], *observations])
        return observations


def never(space, error):
    return False


def without_leaves(space, error):
    return not has_leaves(space.spec)


def without_a_flat_form(space, error):
    is_flat = space.is_np_flattenable and fh.flatdim(space) < MOST_FLAT_NUMBERS
    return not is_flat or "would round" in str(error)


def without_a_padded_form(space, error):
    return isinstance(error, fh.UnsupportedSpaceError) and "padded" in str(error)


def without_a_fixed_size(space, error):
    return not (space.is_np_flattenable and has_leaves(space.spec))


def without_a_gymnasium_form(space, error):
    return isinstance(error, fh.UnsupportedSpaceError) or "cannot stand in" in str(error)


# Each route, and when it may refuse a member of a space.
ROUTES = {
    guards: never,
    values: never,
    json_documents: never,
    binary_documents: never,
    codec: never,
    plain_data: never,
    migration: never,
    flat_vectors: without_a_flat_form,
    padded_arrays: without_a_padded_form,
    batches: without_leaves,
    shared_memory: without_a_fixed_size,
    vector: without_leaves,
    bridge: without_a_gymnasium_form,
    serving: never,
    recording: never,
}

# These open a socket or write files for each space.
SLOW = {serving, recording}

# These take an element apart and build it again, and check it on the way.
REBUILDING = [values, codec, plain_data, flat_vectors, padded_arrays, batches]
