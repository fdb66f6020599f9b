"""The laws of spaces, flat vectors and batches hold for generated typed spaces too."""

import io
import pickle

import numpy as np
import pytest
from hypothesis import settings

import fehu_py as fh
from tests.routes.annotations import annotated_types
from tests.routes.typed_spaces import KINDS, generated, same, typed_spaces
from tests.spaces import test_laws as space_laws
from tests.transforms import test_laws as transform_laws


@pytest.fixture(scope="module")
def annotations():
    return generated(annotated_types(), settings().max_examples)


@pytest.fixture(scope="module", params=["typed", "annotated"])
def spaces(request, annotations):
    if request.param == "annotated":
        return [fh.space_of(annotation) for annotation, _ in annotations]
    count = settings().max_examples // 8
    return [
        space
        for kind in dict.fromkeys(KINDS)
        for space in generated(typed_spaces(kind=kind), count)
    ]


class KeepsClasses:
    """Stands in for `pickle`. A generated class has no name to be found by, so it is kept here."""

    def __init__(self):
        self.classes = []

    def dumps(self, x):
        pickler = type("Pickler", (pickle.Pickler,), {"persistent_id": self.number})
        pickler(file := io.BytesIO()).dump(x)
        return file.getvalue()

    def number(self, x):
        if isinstance(x, type) and x.__name__ in ("Item", "Say", "Drop"):
            self.classes.append(x)
            return len(self.classes) - 1
        return None

    def loads(self, data):
        unpickler = type(
            "Unpickler", (pickle.Unpickler,), {"persistent_load": self.classes.__getitem__}
        )
        return unpickler(io.BytesIO(data)).load()


@pytest.fixture(autouse=True)
def compare_every_sort_of_record(monkeypatch):
    for module in (space_laws, transform_laws):
        monkeypatch.setattr(module, "same_element", same)
    monkeypatch.setattr(space_laws, "pickle", KeepsClasses())


def test_an_annotation_gives_its_spec(annotations):
    for annotation, spec in annotations:
        assert fh.space_of(annotation).spec == spec, annotation


@space_laws.every_law
def test_the_laws_of_spaces(law, spaces):
    for space in spaces:
        law(space)


def test_the_laws_of_batches_and_flat_vectors(spaces):
    for space in spaces:
        rng = np.random.default_rng(0)
        rows = [space.sample(rng=rng) for _ in range(2)]
        transform_laws.check_batch_laws(space, rows)
        if space.is_np_flattenable and fh.flatdim(space) < 10**5:
            transform_laws.check_flat_laws(space, rows)
