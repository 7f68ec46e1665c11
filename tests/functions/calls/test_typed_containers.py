"""`typed.List` and `typed.Dict` from the interpreter, against `list` and `dict`."""

import pickle
from collections.abc import MutableMapping, MutableSequence

import numpy as np
import pytest

import hotloop as hl
from hotloop import types
from hotloop.typed import Dict, List


def outcome(statement, container):
    scope = {"c": container}
    try:
        exec(statement, scope)
    except (IndexError, KeyError, ValueError) as error:
        return type(error)
    return scope.get("r")


def test_a_list_behaves_as_a_list():
    ours, theirs = List(), []
    assert isinstance(ours, MutableSequence)
    for statement in [
        *("r = c.pop()", "r = c[0]", "r = list(c[:2])", "r = 1 in c", "c.sort()", "c.append(4)"),
        *("c.extend(range(5))", "c += c", "c.insert(-2, 9)", "r = c[-1], list(c[7:1:-2])"),
        *("c[3] = 8", "c[1:3] = [7]", "del c[0]", "del c[::3]", "r = c.pop(1), c.pop()"),
        *("r = c.index(0), c.count(2), 9 in c", "c.remove(77)", "c.reverse()", "c[99] = 0"),
        *("c.sort(key=lambda x: x % 3)", "r = list(c.copy()), str(c), c < [5]", "c.clear()"),
    ]:
        assert outcome(statement, ours) == outcome(statement, theirs), statement
        assert ours == theirs, statement


def test_a_loop_over_a_list_sees_what_is_assigned_ahead_of_it():
    for items in [1, 2, 3], List([1, 2, 3]):
        for position, item in enumerate(items):
            items[min(position + 1, 2)] += item
        assert list(items) == [1, 3, 12]


def test_a_dict_behaves_as_a_dict():
    ours, theirs = Dict(), {}
    assert isinstance(ours, MutableMapping)
    for statement in [
        *("r = c['a']", "r = c.get('a'), 'a' in c", "c.popitem()", "c['a'] = 1.5", "del c['z']"),
        *("c.update(b=2.0, c=3.0)", "r = c.setdefault('d', 4.0), c.get('z', 0)", "r = c['z']"),
        *("del c['b']", "r = c.pop('a'), c.pop('z', None)", "c['b'] = 0.5", "r = c.popitem()"),
        *("r = list(c.values()), dict(c.copy()), len(c)", "c.clear()"),
    ]:
        assert outcome(statement, ours) == outcome(statement, theirs), statement
        assert list(ours.items()) == list(theirs.items()), statement


def test_compiled_code_and_the_interpreter_share_them():
    @hl.njit
    def group(groups, values):
        for value in values:
            if value % 2 not in groups:
                groups[value % 2] = List.empty_list(types.float32)
            groups[value % 2].append(value)

    groups = Dict.empty(key_type=hl.int64, value_type=types.ListType(hl.float32))
    group(groups, List([1, 2, 3]))
    odd = groups[1]
    odd.append(0.1)
    group(groups, [5])
    assert odd == [1, 3, float(np.float32(0.1)), 5]
    assert repr(groups[0]) == "ListType[float32]([2.0])"


def test_an_item_of_the_wrong_type_changes_nothing():
    numbers = List([1.0, 2.0])
    with pytest.raises(hl.CompileError):
        numbers.append("three")
    with pytest.raises(hl.CompileError):
        numbers[:1] = [0.0, "three"]
    assert numbers == [1, 2]


def test_they_pickle_with_their_types():
    for container in List.empty_list(hl.int8), List([(1, "a")]), Dict({2: List([0.5])}):
        loaded = pickle.loads(pickle.dumps(container))
        assert (loaded, hl.typeof(loaded)) == (container, hl.typeof(container))


def test_a_declared_dict_converts_beside_an_inferred_one_of_its_types():
    @hl.njit
    def fill(given):
        inferred, declared = {1: 2}, Dict.empty(hl.int64, hl.int64)
        given[0] = declared[0] = 2.5
        return given[0], declared[0], inferred[1]

    assert fill(Dict.empty(hl.int64, hl.int64)) == (2, 2, 2)
