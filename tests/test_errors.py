"""Results, exceptions and the wording of places."""

import pickle

import pytest

import fehu_py as fh
from fehu_py._core.extras import needs_extra

BUILTIN_OF = {
    fh.ArgumentError: ValueError,
    fh.ArgumentTypeError: TypeError,
    fh.ElementError: ValueError,
    fh.EmptyMaskError: ValueError,
    fh.MissingExtraError: ImportError,
    fh.StateError: RuntimeError,
    fh.UnsupportedSpaceError: TypeError,
}


@pytest.mark.parametrize(("kind", "builtin"), BUILTIN_OF.items())
def test_errors_are_builtins_too_and_survive_pickling(kind, builtin):
    error = pickle.loads(pickle.dumps(kind("wrong", (1,)).under("goal", "pos")))
    assert type(error) is kind
    assert isinstance(error, fh.FehuError)
    assert isinstance(error, builtin)
    assert (error.path, error.reason) == (("goal", "pos", 1), "wrong")
    assert str(error) == "goal.pos[1]: wrong"


@pytest.mark.parametrize("result", [fh.Ok(1), fh.Err(("a",), "wrong")])
def test_a_result_is_frozen_data_with_no_truth(result):
    assert pickle.loads(pickle.dumps(result)) == result
    with pytest.raises(TypeError, match="neither true nor false"):
        bool(result)


def test_unwrap_gives_the_value_or_raises_with_the_path():
    assert fh.Ok(3).unwrap() == 3
    with pytest.raises(fh.ElementError, match=r"^\[0\]\.a: wrong$") as caught:
        fh.Err((0, "a"), "wrong").unwrap()
    assert caught.value.path == (0, "a")


@pytest.mark.parametrize("text", ["\x1b[2J", "a\nb", "\u202e", "x" * 10_000], ids=len)
def test_users_text_stays_short_and_printable(text):
    refusals = [
        fh.Dict({text: fh.Discrete(2)}).check({text: 5}),
        fh.Dict().check({text: 5}),
        fh.Discrete(2).check(text),
        fh.Text(charset="ab").check(text),
        fh.Choice([text]).check("other"),
    ]
    for refusal in refusals:
        assert isinstance(refusal, fh.Err)
        assert str(refusal).isprintable()
        assert len(str(refusal)) < 300


def test_a_missing_extra_names_its_install_command():
    with pytest.raises(fh.MissingExtraError, match=r"pip install .*\[ray\]"), needs_extra("ray"):
        __import__("a_module_that_is_not_installed")
