"""Whether the elements of a space have the type that it is attached to."""

import collections.abc
import types
from itertools import islice
from typing import Any, Literal, get_args, get_origin

import numpy as np

from fehu_py.spaces.base import Space
from fehu_py.spaces.dict import Dict
from fehu_py.spaces.optional import Optional
from fehu_py.spaces.same_data import same_data
from fehu_py.spaces.sequence import Sequence
from fehu_py.spaces.tuple import Tuple
from fehu_py.spaces.typed.annotations.forms import Peeled, peel, union_members
from fehu_py.spaces.typed.choice import Choice
from fehu_py.spaces.typed.derived import Derived
from fehu_py.spaces.typed.record_class import is_typed_dict
from fehu_py.spaces.typed.templates import is_required_key
from fehu_py.spaces.typed.union import Union
from fehu_py.spec.composites import is_finite
from fehu_py.spec.subspec import is_subspec


def fits(space: Space[Any], wanted: Peeled) -> bool:
    """Say whether every element is of the wanted type. What Python cannot judge is let through."""
    if isinstance(space, Choice):
        return all(_value_fits(option, wanted) for option in space.options)
    if not all(_lies_within(space, other) for other in spaces_around(wanted)):
        return False
    wanted = wanted._replace(metadata=())
    if isinstance(space, Optional):
        return _value_fits(None, wanted) and fits(space.base, wanted)
    if isinstance(space, Union):
        return all(fits(branch, wanted) for branch in space)
    if wanted.is_union:
        return any(fits(space, member) for member in union_members(wanted))
    if wanted.origin is Literal:
        if space._is_partial or not is_finite(space.spec):
            return False
        # One more element than there are options cannot all be among them.
        some = islice(space.elements(), len(wanted.arguments) + 1)
        return all(_value_fits(x, wanted) for x in some)
    if not all(_class_fits(cls, wanted.origin) for cls in space._element_classes()):
        return False
    return isinstance(space, Derived) or _parts_fit(space, wanted)


def spaces_around(form: Peeled) -> list[Space[Any]]:
    """Return the spaces that `Annotated` attaches to a type, the innermost first."""
    return [item for item in form.metadata if isinstance(item, Space)]


def _lies_within(space: Space[Any], other: Space[Any]) -> bool:
    # A partial space refuses more than its spec says, in a way that only its own class repeats.
    refuses_alike = not other._is_partial or same_data(space._type_key(), other._type_key())
    return refuses_alike and is_subspec(space.spec, other.spec)


def _value_fits(x: object, wanted: Peeled) -> bool:
    if not all(x in space for space in spaces_around(wanted)):
        return False
    if wanted.is_union:
        return any(_value_fits(x, member) for member in union_members(wanted))
    if wanted.origin is Literal:
        return any(type(x) is type(option) and x == option for option in wanted.arguments)
    return _class_fits(type(x), wanted.origin)


def _class_fits(cls: type, wanted: Any) -> bool:
    if wanted is Any or not isinstance(wanted, type):
        return True
    if wanted is float and cls is int:  # As type checkers have it.
        return True
    try:
        return issubclass(cls, dict if is_typed_dict(wanted) else wanted)
    except TypeError:  # A Protocol need not say at run time.
        return cls is not types.NoneType


def _parts_fit(space: Space[Any], wanted: Peeled) -> bool:
    origin, arguments = wanted.origin, wanted.arguments
    if isinstance(space, Dict) and isinstance(origin, type) and is_typed_dict(origin):
        known = origin.__annotations__
        required = {key for key in known if is_required_key(origin, key)}
        return required <= space.keys() <= known.keys()
    if origin is np.ndarray and arguments and space.dtype is not None:
        [scalar] = get_args(arguments[-1]) or [Any]
        peeled = peel(scalar, wanted.scope)
        members = union_members(peeled) if peeled.is_union else [peeled]
        return any(_dtype_fits(space.dtype, member.origin) for member in members)
    if origin not in (tuple, list, collections.abc.Sequence) or not get_origin(wanted.type):
        return True
    is_fixed = origin is tuple and Ellipsis not in arguments
    if isinstance(space, Tuple):
        each = arguments if is_fixed else arguments[:1] * len(space)
        pairs = zip(space, each, strict=False)
        return len(each) == len(space) and all(fits(s, peel(a, wanted.scope)) for s, a in pairs)
    if isinstance(space, Sequence) and not space.stack:
        if is_fixed and not space.min_length == space.max_length == len(arguments):
            return False
        each = arguments if is_fixed else arguments[:1]
        return all(fits(space.base, peel(argument, wanted.scope)) for argument in each)
    return True


def _dtype_fits(dtype: np.dtype[Any], scalar: Any) -> bool:
    return scalar is Any or not isinstance(scalar, type) or np.issubdtype(dtype, scalar)
