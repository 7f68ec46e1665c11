"""`structref`, against Numba's documented behaviour."""

import operator
import pickle

import numpy as np
import pytest
from struct_fixtures import no_leak  # noqa: F401

import hotloop as hl
from hotloop import types
from hotloop.experimental import structref
from hotloop.extending import overload, overload_attribute, overload_method


@structref.register
class SeriesType(types.StructRef):
    def preprocess_fields(self, fields):
        return tuple((name, types.float64 if name == "shift" else it) for name, it in fields)


class Series(structref.StructRefProxy):
    @property
    def values(self):
        return hl.njit(lambda series: series.values)(self)


structref.define_proxy(Series, SeriesType, ["values", "shift"])


@overload_method(SeriesType, "move")
def _move(series, by=1):
    def move(series, by=1):
        series.shift += by

    return move


@overload_attribute(SeriesType, "total")
def _total(series):
    return lambda series: (series.values + series.shift).sum()


@overload(operator.getitem)
def _getitem(series, position):
    if isinstance(series, SeriesType):
        return lambda series, position: series.values[position] + series.shift


@overload(len)
def _len(series):
    if isinstance(series, SeriesType):
        return lambda series: len(series.values)


def test_overloads_give_a_struct_its_members():
    @hl.njit
    def use(given):
        made = Series(shift=1, values=np.ones(2, np.int32))
        made.move(by=0.5)
        given.move()
        return made, made.total, given[1], len(given), made is made

    values = np.arange(3.0)
    given = Series(values, 2)
    made, *rest = use(given)
    assert rest == [5.0, 4.0, 3, True]
    assert (type(made), made.values.dtype, given.values is values) == (Series, np.int32, True)
    assert hl.typeof(given) == SeriesType([("values", hl.float64[::1]), ("shift", hl.int8)])
    assert use(pickle.loads(pickle.dumps(given)))[2] == 5.0


def test_new_makes_a_struct_that_needs_boxing_to_leave():
    @structref.register
    class CounterType(types.StructRef):
        pass

    counter_type = CounterType([("count", hl.int8)])

    @hl.njit
    def make():
        counter = structref.new(counter_type)
        counter.count += 200
        return counter.count, counter

    with pytest.raises(TypeError, match="define_boxing"):
        make()
    structref.define_boxing(CounterType, structref.StructRefProxy)
    assert make()[0] == 200 - 256
    with pytest.raises(ValueError, match="for field type"):
        CounterType([("count", int)])
