"""Write what a release's users would have stored: `python -m tests.stored.write`.

Run it once for each release, with that release installed. A file that exists is never rewritten.
"""

import base64
import json
import pickle
from pathlib import Path

import numpy as np

import fehu_py as fh
from tests.stored import subjects

DRAWS = 4


def pickled(x):
    return base64.b64encode(pickle.dumps(x)).decode()


def stored_space(space):
    """Pickle a space when it is new, once it has been used, and part way along its own stream."""
    entry, codec = {"new": pickled(space)}, fh.wire.Codec(space)
    rng = np.random.default_rng(0)
    samples = [space.sample(rng=rng) for _ in range(DRAWS)]
    entry["elements"] = pickled(samples)
    entry["plain"] = [fh.wire.to_plain(space, x) for x in samples]
    entry["messages"] = [codec.encode(x).hex() for x in samples]
    entry["fingerprint"] = fh.fingerprint(space.spec)
    space.boundary_values(), fh.concatenate(space, samples)
    if space.is_np_flattenable:
        fh.flatten(space, samples[0])
    entry["used"], entry["codec"] = pickled(space), pickled(codec)
    space.seed(7)
    space.sample()
    entry["seeded"] = pickled(space)
    entry["next_draws"] = pickled([space.sample() for _ in range(DRAWS)])
    return entry


def main():
    spaces = {name: subjects.spaces()[name] for name in subjects.spaces()}  # They share no part.
    stored = {
        "spaces": {name: stored_space(space) for name, space in spaces.items()},
        "twin_records": stored_space(subjects.twin_records()),
        "objects": {name: pickled(x) for name, x in subjects.objects().items()},
        "errors": {name: pickled(error) for name, error in subjects.errors().items()},
    }
    with Path(__file__).with_name(f"{fh.__version__}.json").open("x", encoding="utf-8") as file:
        print(json.dumps(stored, indent=1), file=file)


if __name__ == "__main__":
    main()
