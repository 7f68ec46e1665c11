"""Dataclasses and classes with annotated fields, against the undecorated functions."""

from __future__ import annotations

import copy
from dataclasses import InitVar, dataclass, field, replace
from enum import Enum
from functools import cached_property
from typing import ClassVar

import numpy as np
import pytest
from struct_fixtures import no_leak  # noqa: F401

import hotloop as hl


@dataclass(frozen=True, order=True, slots=True)
class Vector:
    x: float
    y: float = 0.0
    UNIT: ClassVar[float] = 2.0

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y)

    @classmethod
    def diagonal(cls, size):
        return cls(size * cls.UNIT, size)


@dataclass
class Body:
    position: Vector
    trail: list[float] = field(default_factory=list)
    leader: Body | None = field(default=None, compare=False)
    offset: InitVar[float] = 0.0

    def __post_init__(self, offset):
        self.position += Vector(offset)

    def move(self, step):
        self.position = self.position + step
        self.trail.append(self.position.x)


class Model:
    steps: int = 0
    damping = 0.5

    def __init__(self, size):
        self.state = np.ones(size)

    def advance(self):
        self.state = self.state * self.damping
        self.steps += 1

    @property
    def energy(self):
        return (self.state**2).sum()


class Stiff(Model):
    def __init__(self, size):
        super().__init__(size + 1)

    def advance(self):
        Model.advance(self)
        super().advance()
        self.state += 1


@dataclass
class Table:
    cells: np.ndarray
    label: str
    notes: dict = field(default_factory=dict)


def state_of(value):
    """The numbers in an object, with each link as the position of its object."""
    if isinstance(value, list | tuple):
        return [state_of(item) for item in value]
    if isinstance(value, Body):
        return [
            value.position.x,
            value.position.y,
            value.trail,
            value.leader and value.leader.trail,
        ]
    return [value.state, value.steps] if isinstance(value, Model) else value


def move_bodies(bodies, step):
    for body in bodies:
        body.move(step + Vector.diagonal(1.0))
    follower = Body(Vector(y=1.0, x=2.0), leader=bodies[0], offset=0.5)
    follower.leader.move(follower.position)
    bodies.append(follower)
    positions = {body.position for body in bodies}
    return follower, len(positions), min(positions) <= step, bodies[0] == bodies[1]


def advance_models(model, other):
    made = Stiff(3)
    for _ in range(3):
        model.advance()
        other.advance()
        made.advance()
    return made, model.energy, isinstance(made, Model), isinstance(model, Stiff)


def models():
    other = Stiff(2)
    other.damping = 0.25
    return Model(4), other


def bodies():
    first = Body(Vector(1.0))
    return [first, Body(Vector(3.0, 1.0), [9.0], first), first], Vector(0.5, 1.0)


@pytest.mark.parametrize(("function", "make"), [(move_bodies, bodies), (advance_models, models)])
def test_results_and_writes(function, make, tier):
    ours, theirs = make(), make()
    results = tier(hl.njit(function))(*ours), function(*theirs)
    np.testing.assert_equal(state_of([results[0], ours]), state_of([results[1], theirs]))


def test_an_object_keeps_its_identity_through_cycles_and_long_chains():
    @hl.njit
    def close_ring(body):
        last = body
        while last.leader is not None:
            last = last.leader
        last.leader = Body(last.position, leader=body)
        return last

    first = last = Body(Vector(0.0))
    for _ in range(20_000):
        first = Body(first.position, leader=first)
    assert close_ring(first) is last
    assert last.leader.leader is first
    assert hl.njit(lambda a, b: a.leader.leader is b)(last, first)


def test_a_write_before_an_exception_is_kept():
    model = Model(2)
    with pytest.raises(IndexError):
        hl.njit(lambda model: model.advance() or model.state[2])(model)
    assert (model.steps, model.state.tolist()) == (1, [0.5, 0.5])


def test_an_open_field_has_the_type_of_its_value():
    total = hl.njit(lambda table: (table.cells.sum(), table.label))
    assert total(Table(np.ones((2, 2), np.int8), "a")) == (4, "a")
    assert total(Table(np.ones(3) / 2, "b")) == (1.5, "b")
    with pytest.raises(hl.CompileError, match=r"'notes' of Table has no type.*typed\.Dict"):
        hl.njit(lambda table: len(table.notes))(Table(np.ones(1), ""))


def test_a_missing_attribute_raises():
    model = copy.copy(Body(Vector(1.0)))
    del model.position
    with pytest.raises(AttributeError, match="'position' of Body"):
        hl.njit(lambda body: body.position.x)(model)


def test_a_value_must_fit_its_annotation():
    with pytest.raises(TypeError, match="in the field 'x' of Vector: expected float64, not None"):
        hl.njit(lambda vector: vector.y)(Vector(None))

    @dataclass
    class Settings:
        counts: list[int]
        is_on: bool

    read = hl.njit(lambda settings: (settings.counts[0], settings.is_on))
    assert read(Settings([2.0, np.int8(1), np.True_], 1)) == (2, True)
    with pytest.raises(TypeError, match=r"'counts' of Settings: expected int64, not 2\.5"):
        read(Settings([2.5], True))
    with pytest.raises(TypeError, match="'is_on' of Settings: expected bool, not 5"):
        read(Settings([2], 5))


def assign_fraction(body, model):
    model.steps = 0.5


def assign_frozen(body, model):
    body.position.x = 1.0


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (assign_fraction, "'steps' of Model is int64, not float64"),
        (assign_frozen, "Vector is frozen"),
        (lambda body, model: {1: body}, "cannot keep a"),
        (lambda body, model: print(body), "cannot be handed to Python"),
    ],
)
def test_what_would_lose_a_write_is_refused(function, message):
    with pytest.raises(hl.CompileError, match=message):
        hl.njit(function)(Body(Vector(1.0)), Model(1))


def test_frozen_instances_are_keys():
    def look_up(vector):
        seen = {(Vector(1.0), 0), (Vector(2.0), 0)}
        seen.remove((Vector(2.0), 0))
        return {Vector(1.0): 5}[vector] + len(seen)

    compiled = hl.njit(look_up)
    assert compiled(Vector(1.0)) == look_up(Vector(1.0))
    with pytest.raises(KeyError):
        compiled(Vector(3.0))


@dataclass
class Tagged:
    tag: object
    name: str = "it's"
    hidden: int = field(default=0, repr=False)

    def size(self):
        return 1

    @cached_property
    def twice(self):
        return 2


def test_an_attribute_that_hides_a_method_is_refused():
    size, tagged = hl.njit(lambda it: it.size()), Tagged(1)
    tagged.unrelated = 3
    assert size(tagged) == 1
    tagged.size = lambda: 2
    with pytest.raises(hl.CompileError, match="'size' that hides its method"):
        size(tagged)


@dataclass
class Padded:
    inner: Vector

    def __format__(self, spec):
        return spec + "!"


def test_a_dataclass_can_be_shown_and_replaced():
    def show(it, padded):
        texts = str(it), repr(it), f"{it} {it!s:>40} {padded:wide} {padded} {padded!r}"
        return texts, replace(it, tag=2), replace(padded.inner, y=4.0)

    arguments = Tagged(1.5, hidden=3), Padded(Vector(1.0))
    assert hl.njit(show)(*arguments) == show(*arguments)


def assign_tag(it, tag):
    it.tag = tag


Colour = Enum("Colour", "RED GREEN")


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (lambda it: it.size, [Tagged(1)], "'size' is a method of Tagged"),
        (lambda it: it.twice, [Tagged(1)], "is a cached_property"),
        (lambda items: 0, [[Tagged(1), Tagged(2.5)]], "'tag' is int64 in one Tagged and float64"),
        (assign_tag, [Tagged(Colour.RED), Colour.GREEN], "is a constant in compiled code"),
        (assign_tag, [Tagged(np.ones(4)), np.ones(4)[::2]], "assign a copy"),
        (lambda key: {key: 1}, [Colour.RED], "cannot be a key"),
    ],
)
def test_a_refusal_names_its_cause(function, arguments, message):
    with pytest.raises(hl.CompileError, match=message):
        hl.njit(function)(*arguments)


@dataclass
class Ledger:
    totals: dict[str, float]
    entries: list[float]
    arrays: dict


def test_lists_and_dicts_in_fields_change_only_where_the_call_changes_them():
    def post(ledger, other, name):
        ledger.totals[name] = ledger.totals.get(name, 0.0) + 0.5
        other.totals.pop("old", 0.0)
        ledger.entries[0] = 5.5
        ledger.entries.insert(0, 6.5)
        ledger.arrays[1][0] = len(ledger.totals)
        return ledger.totals, 1 // (len(name) - 1)

    def outcome(function, totals, name):
        ledger = Ledger(totals, [1, 2, 3.0], {1: np.zeros(1)})
        try:
            assert function(ledger, replace(ledger), name)[0] is totals
        except ZeroDivisionError:
            assert len(name) == 1
        return repr(ledger)

    compiled = hl.njit(post)
    for totals in {}, {"old": 1, "kept": 2, "rent": 3, "zero": -0.0}:
        for name in "rent", "x":
            assert outcome(compiled, dict(totals), name) == outcome(post, dict(totals), name)
    with pytest.raises(TypeError, match="in the field 'totals' of Ledger: expected float64"):
        outcome(compiled, {"a": "b"}, "rent")
    with pytest.raises(hl.CompileError, match="cannot hold Python's lists"):
        hl.njit(lambda ledger: len(ledger.arrays))(Ledger({}, [], {1: [2]}))
    for unused in {1: [2]}, {1: 2, 3: "4"}:
        assert hl.njit(lambda ledger: len(ledger.totals))(Ledger({}, [], unused)) == 0
