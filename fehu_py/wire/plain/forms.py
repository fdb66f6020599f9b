"""The plain form of each shape of space, chosen once for a space and a style."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, assert_never

import numpy as np

from fehu_py._core.errors import ElementError, FehuError, each_item, located, under
from fehu_py._core.numbers import COPY, MEMBER, plain_items
from fehu_py.spaces.base import Space
from fehu_py.spaces.box import Box
from fehu_py.spaces.discrete import Discrete
from fehu_py.spaces.graph import GraphInstance
from fehu_py.spaces.typed.choice import Choice
from fehu_py.structure import (
    Characters,
    Network,
    Numbers,
    Product,
    Repeat,
    Sum,
    View,
    admit,
    admitter_under,
    batched,
    crossing_of,
    plan,
    view_of,
)
from fehu_py.wire.plain.advice import expected, wanted, wrong_branch, wrong_keys, wrong_option
from fehu_py.wire.plain.leaf_forms import Form, Style, array_form, label_form, number_form

# One row of a graph's `edge_links`. The graph checks that both nodes exist.
LINK = Box(0, np.inf, (2,), np.int32)


def form_of(space: Space[Any], style: Style) -> Form:
    """Return the plain form of a space's own elements."""

    def make(_: object) -> Form:
        view = view_of(space)
        form = _choose_form(view, style)
        if view.conversion is None:
            return form
        if isinstance(space, Choice) and not style.indices:
            return _option_form(space, form, *view.conversion)
        return _converted(form, *view.conversion)

    return plan(space, (Form, *style), make)


def _choose_form(view: View, style: Style) -> Form:
    match view:
        case Numbers() if view.labels and not style.indices:
            return label_form(view, view.labels)
        case Numbers():
            make = array_form if view.python_type is None else number_form
            return make(view, style.setting)
        case Characters():
            return _text_form(view)
        case Product():
            return _product_form(view, [form_of(part, style) for part in view.parts], style)
        case Sum() if view.is_optional:
            return _or_null(form_of(view.branches[1], style))
        case Sum():
            return _sum_form(view, style)
        case Repeat() if not view.is_stacked:
            return _sequence_form(view, style)
        case Repeat():
            return _checked_whole(view.space, _batch_form(view.item, style), style)
        case Network():
            return _checked_whole(view.space, _graph_form(view, style), style)
        case _:
            assert_never(view)


def _converted(inner: Form, down: Callable[[Any], Any], up: Callable[[Any], Any]) -> Form:
    write, read = inner.write, inner.read
    return Form(lambda x: write(down(x)), lambda data: up(read(data)))


def _option_form(
    space: Choice[Any], labels: Form, down: Callable[[Any], Any], up: Callable[[Any], Any]
) -> Form:
    write, read_label = labels.write, labels.read

    def read(data: Any) -> Any:
        try:
            return up(read_label(data))
        except ElementError:
            raise wrong_option(data, dict(zip(space.labels, space.options, strict=True))) from None

    return Form(lambda x: write(down(x)), read)


def _or_null(inner: Form) -> Form:
    write, read_inner = inner.write, inner.read

    def read(data: Any) -> Any:
        try:
            return None if data is None else read_inner(data)
        except ElementError as error:
            if error.path:
                raise
            raise ElementError(f"{error.reason}; null is allowed too") from None

    return Form(lambda x: None if x is None else write(x), read)


def _text_form(view: Characters) -> Form:
    admit_text = view.admit

    def read(data: Any) -> Any:
        if isinstance(data, str):
            return admit_text(data, MEMBER)
        raise expected(wanted(view.space, indices=False), data)

    return Form(lambda x: admit_text(x, MEMBER), read)


def _product_form(view: Product, parts: Sequence[Form], style: Style) -> Form:
    steps, split, join = view.steps, view.split, view.join
    writes, reads = [part.write for part in parts], [part.read for part in parts]
    placed = list(zip(range(len(parts)), steps, writes, strict=True))

    # These loops are quicker than comprehensions, `map` or `zip` on a few parts.
    def write_fields(x: Any) -> Any:
        items, data = split(x), {}
        for position, key, write_part in placed:
            data[key] = write_part(items[position])
        return data

    def write_items(x: Any) -> Any:
        items, data = split(x), []
        for position, _, write_part in placed:
            data.append(write_part(items[position]))
        return data

    def read_items(data: Any) -> Any:
        if not isinstance(data, (list, tuple)) or len(data) != len(reads):
            raise expected(wanted(view.space, indices=style.indices), data)
        items: list[Any] = []
        try:
            for read_part in reads:
                items.append(read_part(data[len(items)]))
        except FehuError as error:
            error.under(len(items))
            raise
        return join(items)

    if view.is_keyed:
        return Form(write_fields, _fields_reader(view, reads, style))
    return Form(write_items, read_items)


def _fields_reader(
    view: Product, reads: Sequence[Callable[[Any], Any]], style: Style
) -> Callable[[Any], Any]:
    spaces = dict(zip(map(str, view.steps), view.parts, strict=True))
    fields, join = list(zip(spaces, reads, strict=True)), view.join
    defaults = {} if view.notes is None else view.notes.defaults

    def require_keys(data: Mapping[Any, Any]) -> None:
        missing = [key for key in spaces if key not in data and key not in defaults]
        if missing or not data.keys() <= spaces.keys():
            wants = {key: wanted(space, indices=style.indices) for key, space in spaces.items()}
            raise wrong_keys(data, wants, missing) from None

    def default_of(key: str) -> Any:
        try:
            return admit(spaces[key], defaults[key](), COPY)
        except ElementError as error:
            reason = f"it must be given, since its default is no member: {error}"
            raise ElementError(reason) from None

    def read(data: Any) -> Any:
        if type(data) is not dict and not isinstance(data, Mapping):
            raise expected(wanted(view.space, indices=style.indices), data)
        items, known = [], len(fields)
        try:
            for key, read_part in fields:
                if key in data:
                    items.append(read_part(data[key]))
                else:
                    items.append(default_of(key))
                    known -= 1
        except (FehuError, KeyError) as error:
            require_keys(data)  # A wrong key is the first thing to correct.
            if isinstance(error, FehuError):
                error.under(key)
            raise
        if len(data) != known:
            require_keys(data)
        return join(items)

    return read


def _sum_form(view: Sum, style: Style) -> Form:
    forms = [form_of(branch, style) for branch in view.branches]
    choose, wrap = view.choose, view.wrap
    labels = None if style.indices else view.labels
    by_label = {label: (index, forms[index].read) for index, label in enumerate(labels or ())}
    read_index = form_of(Discrete(len(forms)), style).read

    def write(x: Any) -> Any:
        index, item = choose(x, MEMBER)
        data = forms[index].write(item)
        return [index, data] if labels is None else {labels[index]: data}

    def read_by_label(data: Any) -> Any:
        if isinstance(data, dict) and len(data) == 1:
            [label] = data
            if label in by_label:
                index, read_item = by_label[label]
                try:
                    return wrap(index, read_item(data[label]))
                except FehuError as error:
                    error.under(label)
                    raise
        raise wrong_branch(view, data)

    def read_by_index(data: Any) -> Any:
        if not isinstance(data, (list, tuple)) or len(data) != 2:
            raise expected(wanted(view.space, indices=True), data)
        try:
            index = read_index(data[0])
        except ElementError as error:
            raise ElementError(f"no such branch: {error.reason}", (0,)) from None
        with under(*view.paths[index]):
            return wrap(index, forms[index].read(data[1]))

    return Form(write, read_by_index if labels is None else read_by_label)


def _sequence_form(view: Repeat, style: Style) -> Form:
    item = form_of(view.item, style)
    read_item, require_length, element = item.read, view.require_length, view.element

    def write(x: Any) -> Any:
        x = plain_items(x) if isinstance(x, (tuple, list)) else x
        require_length(view.length_of(x))
        return list(map(item.write, x))

    def read(data: Any) -> Any:
        if not isinstance(data, (list, tuple)):
            raise expected(wanted(view.space, indices=style.indices), data)
        require_length(len(data := plain_items(data)))
        items: list[Any] = []
        try:
            for each in data:
                items.append(read_item(each))
        except FehuError as error:
            error.under(len(items))
            raise
        return element(items)

    return Form(write, read)


def _batch_form(rows: Space[Any], style: Style) -> Form:
    """Spell a batch as the products of a row, with a list in the place of each leaf."""
    builtin = crossing_of(rows).builtin
    view = view_of(builtin)
    if isinstance(view, Product):
        return _product_form(view, [_batch_form(part, style) for part in view.parts], style)
    row = form_of(builtin, style)
    is_one_array = isinstance(view, Numbers) and (style.indices or not view.labels)

    def write(column: Any) -> Any:
        if is_one_array:
            return form_of(batched(builtin, len(column)), style).write(column)
        return list(map(row.write, column))

    def read(data: Any) -> Any:
        if not isinstance(data, (list, tuple, np.ndarray)):
            each = wanted(builtin, indices=style.indices)
            raise expected(f"a list with one item for each row, each item {each}", data)
        if is_one_array:
            return form_of(batched(builtin, len(data)), style).read(data)
        items = each_item(row.read, data)
        return np.array(items, view.dtype) if isinstance(view, Numbers) else tuple(items)

    return Form(write, read)


def _graph_form(view: Network, style: Style) -> Form:
    keys = GraphInstance._fields
    edges = _NO_EDGES if view.edges is None else _or_null(_batch_form(view.edges, style))
    parts = _batch_form(view.nodes, style), edges, _or_null(_batch_form(LINK, style))

    def write(x: GraphInstance) -> Any:
        return {key: part.write(item) for key, part, item in zip(keys, parts, x, strict=True)}

    def read(data: Any) -> Any:
        if not isinstance(data, dict) or data.keys() != set(keys):
            raise expected(wanted(view.space, indices=style.indices), data)
        items = (part.read(data[key]) for key, part in zip(keys, parts, strict=True))
        return GraphInstance(*located(keys, items))

    return Form(write, read)


def _only_null(data: object) -> None:
    if data is not None:
        raise expected("null, since the Graph has no edge_space", data)


_NO_EDGES = Form(_only_null, _only_null)


def _checked_whole(space: Space[Any], batches: Form, style: Style) -> Form:
    """Add what no single list can check: that lengths agree, and that each row is a member."""
    check, crossing = admitter_under(space, style.setting), crossing_of(space)
    return _converted(
        batches,
        lambda x: check(crossing.lower(x), MEMBER),
        lambda x: crossing.lift(check(x, MEMBER)),
    )
