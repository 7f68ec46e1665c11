"""`jitclass`, against the same classes without the decorator."""

import copy
import operator
import pickle
import threading
from dataclasses import dataclass
from types import SimpleNamespace

import cloudpickle
import numpy as np
import pytest
from struct_fixtures import no_leak  # noqa: F401

import hotloop as hl
from hotloop import float64, int32, int64, prange
from hotloop._hotloop import live_blocks
from hotloop.experimental import jitclass
from hotloop.typed import Dict, List
from support import python


def define(jitclass):
    @jitclass([("items", float64[::1]), ("__pushes", int32)])
    class Stack:
        size: int

        def __init__(self, room=1, *, first=None):
            self.items, self.size, self.__pushes = np.zeros(room), 0, 0
            if first is not None:
                self.push(first)

        def push(self, item):
            if self.size == len(self.items):
                self.items = self.doubled(self.items)
            self.items[self.size] = item
            self.size += 1
            self.__pushes += 1

        @staticmethod
        def doubled(items):
            return np.concatenate((items, np.zeros(len(items))))

        @property
        def values(self):
            return self.items[: self.size].copy()

        @values.setter
        def values(self, values):
            self.items, self.size = values.copy(), len(values)

        def replace(self, old):
            self.items = np.full(len(old), -1.0)
            return (np.full(len(old), 7.0) + old).sum()

        def __len__(self):
            return self.size

        def __getitem__(self, position):
            return self.items[position]

        def __setitem__(self, position, item):
            self.items[position] = item

        def __contains__(self, item):
            return (self.values == item).any()

        def __call__(self, scale=1):
            return scale * self.__pushes

    @jitclass({})
    class Money:
        cents: int

        def __init__(self, cents):
            self.cents = cents

        def __add__(self, other):
            return Money(self.cents + other.cents) if isinstance(other, Money) else NotImplemented

        def __rmul__(self, times):
            return Money(times * self.cents)

        def __neg__(self):
            return type(self)(cents=-self.cents) if self.cents else self.__class__(0)

        def __isub__(self, other):
            self.cents -= other.cents
            return self

        def __lt__(self, other):
            return self.cents < other.cents

        def __eq__(self, other):
            return self.cents == other.cents

        def __hash__(self):
            return self.cents

        def __index__(self):
            return self.cents

    def use_stack(n):
        stack = Stack(first=0.5)
        for i in range(n):
            stack.push(i)
        stack[1] += 10
        stack.values += 1
        total = 0.0
        for item in stack.items:
            stack.items = np.full(len(stack.items), 2.0)
            total += item
        found = 2 in stack, 3 not in stack, bool(stack), not Stack(3)
        return total, found, len(stack), stack(scale=2), stack.replace(stack.items), stack.values

    def use_money(cents):
        a, b = Money(cents), Money(5)
        same = total = a + 3 * b
        total -= -a
        a += b
        counts = {a: 1, b: 2}
        counts[Money(5)] += 1
        order = a < b, a > b, a != b, a is a, a is b, min(a, b).cents
        ordered = [it.cents for it in sorted([a, total, b])]
        return order, ordered, same.cents, float(a), hash(b), counts[b], isinstance(cents, Money)

    return SimpleNamespace(**locals())


OURS, PLAIN = define(jitclass), define(lambda spec: lambda cls: cls)


@jitclass
class Node:
    value: int
    next: "Node | None"

    def __init__(self, value, next):
        self.value, self.next = value, next

    def total(self):
        result, node = 0, self
        while node is not None:
            result, node = result + node.value, node.next
        return result


@hl.njit
def chain(count):
    head = Node(0, None)
    for value in range(1, count):
        head = Node(value, head)
    return head


@pytest.mark.parametrize("name", ["use_stack", "use_money"])
def test_members_and_operators(name, tier):
    expected = getattr(PLAIN, name)(9)
    np.testing.assert_equal(tier(hl.njit(getattr(OURS, name)))(9), expected)


@pytest.mark.parametrize("name", ["use_stack", "use_money"])
def test_the_same_from_the_interpreter(name):
    np.testing.assert_equal(getattr(OURS, name)(9), getattr(PLAIN, name)(9))


def test_an_instance_shares_its_fields_and_keeps_its_arrays():
    stack, items = OURS.Stack(), np.arange(3.0)
    stack.items = items
    again = hl.njit(lambda stacks: stacks[0])(List([stack]))
    again.size = 2.9
    assert (stack.size, again.items is items, isinstance(again, OURS.Stack)) == (2, True, True)
    del items
    assert stack.items.tolist() == [0, 1, 2]
    assert hl.typeof(stack) == OURS.Stack.class_type.instance_type
    with pytest.raises(AttributeError):
        stack.other = 1
    with pytest.raises(hl.CompileError, match=r"field 'items' of Stack is float64\[::1\], not int"):
        stack.items = np.arange(3)


def test_a_long_chain_is_walked_and_freed_without_recursion():
    before, head = live_blocks(), chain(1_000_000)
    assert (head.total(), head.next.value) == (999_999 * 500_000, 999_998)
    assert live_blocks() == before + 1_000_000


def test_an_exception_drops_the_instances():
    @hl.njit
    def attempts(count):
        caught = 0
        for i in range(count):
            try:
                nodes = {i: Node(i, Node(i, None))}
                caught += nodes[i].next.next.value
            except TypeError:
                caught += 1
        return chain(5).value // (caught - count)

    with pytest.raises(ZeroDivisionError):
        attempts(10_000)


def test_a_deferred_type_links_a_class_to_itself():
    link = hl.deferred_type()

    @jitclass({"children": hl.types.ListType(link), "parent": hl.optional(link)})
    class Tree:
        def __init__(self):
            self.children = List.empty_list(link)

        def size(self):
            total = 1
            for child in self.children:
                total += child.size()
            return total

    with pytest.raises(hl.CompileError, match="deferred type is used before"):
        Tree()
    link.define(Tree.class_type.instance_type)
    root = Tree()
    root.children.extend([Tree(), Tree()])
    root.children[0].children.append(Tree())
    assert (root.size(), root.parent) == (4, None)


def test_a_field_that_was_never_set():
    spec = {"number": int64, "array": float64[:], "pair": hl.types.UniTuple(hl.typeof([1]), 2)}

    @jitclass(spec | {"table": hl.types.DictType(int64, int64), "point": float64[()]})
    class Empty:
        node: Node

    empty = Empty()
    assert (empty.number, empty.array.shape) == (0, (0,))
    uses = {
        "pair": lambda it: len(it.pair[1]),
        "table": lambda it: len(it.table),
        "point": lambda it: it.point[()],
        "node": lambda it: sum([it.node.value for _ in range(3)]),
    }
    for name, use in uses.items():
        for function in use, hl.njit(use):
            with pytest.raises(AttributeError, match=f"'{name}' of Empty has not been given"):
                function(empty)


def test_a_class_may_have_more_arrays_than_a_cell_describes():
    names = [f"a{number}" for number in range(150)]
    instance = jitclass(type("Wide", (), {}), dict.fromkeys(names, float64[:, :]))()
    instance.__setstate__({name: np.full((2, at), 1.0) for at, name in enumerate(names)})
    assert [getattr(instance, name).sum() for name in names] == list(range(0, 300, 2))
    assert hl.njit(lambda it: it.a149.sum() + it.a75.sum())(instance) == 448


def test_a_loop_over_fields_runs_in_lanes():
    def scale(stack, other):
        for i in range(stack.size):
            stack.items[i] = other.items[i] * stack.size

    text = str(hl.njit(scale).optimize().explain(OURS.Stack(), OURS.Stack()))
    assert "lanes (" in text


def test_a_prange_runs_in_order_only_if_it_replaces_a_shared_field():
    Stack = OURS.Stack

    @hl.njit
    def meet(seen):
        """The first thread looks for a second, at most `seen[0]` times."""
        seen[1 + hl.get_thread_id()] = 1
        while seen.copy()[1:].sum() < 2 and seen[0] > 0 and hl.get_thread_id() == 0:
            seen[0] -= 1

    @hl.njit(parallel=True)
    def private(stack, out, seen):
        for i in prange(len(out)):
            own = Stack()
            for _ in range(3):
                own.push(stack[0] + i)
            out[i] = own[2]
            meet(seen)

    @hl.njit(parallel=True)
    def shared(stack, count):
        for i in prange(count):
            stack.push(i + hl.get_thread_id())

    stack, out, threads = Stack(first=1.0), np.zeros(2000), hl.get_num_threads()
    seen = np.array([10**7 * (threads > 1)] + [0] * threads)
    private(stack, out, seen)
    assert seen[1:].sum() >= min(threads, 2)
    assert out.tolist() == list(range(1, 2001))
    shared(stack, 200_000)
    assert stack.values.tolist() == [1, *range(200_000)]


def test_threads_that_share_an_instance_lose_no_update():
    stack = OURS.Stack()

    @hl.njit
    def fill(stack):
        for i in range(50_000):
            stack.push(i)

    threads = [threading.Thread(target=fill, args=(stack,)) for _ in range(3)]
    for step in threading.Thread.start, threading.Thread.join:
        list(map(step, threads))
    assert len(stack) == 150_000


def test_a_dataclass_may_be_decorated():
    @jitclass
    @dataclass(order=True)
    class Version:
        major: int
        minor: int = 2

    assert (Version(1) < Version(1, minor=3), Version(1) == Version(1, 2)) == (True, True)


@jitclass
class Graph:
    nodes: list[Node]
    names: dict[int, float]


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it))])
def test_a_copy_keeps_what_is_shared(clone):
    graph, last = Graph(), Node(1, None)
    graph.nodes = List([Node(2, last), Node(3, last)])
    last.next = last
    other = clone(graph)
    first, second = (node.next for node in other.nodes)
    first.value = 7
    assert (second.next.value, last.value, first == last) == (7, 1, False)
    assert not hasattr(other, "names")
    first.next = last.next = None
    graph.names = Dict.empty(int64, float64)
    assert copy.copy(graph).nodes[0] == graph.nodes[0]


def test_the_first_format_of_a_pickle_loads_and_a_later_one_is_refused():
    stored = b"chotloop._functions.classes.stored\n_allocate\n(I%d\nc%s\nNode\ntR(Vvalue\nI7\ndb."
    assert pickle.loads(stored % (1, __name__.encode())).total() == 7
    with pytest.raises(ValueError, match="newer hotloop"):
        pickle.loads(stored % (2, __name__.encode()))


def test_iteration_by_each_protocol():
    def run(jitclass, jit):
        @jitclass({"left": int64})
        class Countdown:
            def __init__(self, left):
                self.left = left

            def __iter__(self):
                return self

            def __next__(self):
                if self.left == 0:
                    raise StopIteration
                self.left -= 1
                return self.left

        @jitclass({"items": float64[:]})
        class Growing:
            def __init__(self):
                self.items = np.ones(2)

            def __getitem__(self, position):
                return self.items[position]

            def stages(self):
                for _ in range(3):
                    yield self.items
                    self.items = self.items + 1

        return jit(lambda: (list(Countdown(3)), sum(Growing()), list(Growing().stages())))()

    np.testing.assert_equal(run(jitclass, hl.njit), run(lambda _: lambda it: it, lambda it: it))


def test_a_class_without_a_name_is_pickled_by_value():
    stack = OURS.Stack(first=2.0)
    kind = hl.typeof(stack)
    assert pickle.loads(pickle.dumps(kind)) is kind
    pickles = [pickle.dumps((stack, OURS.Money(3))), cloudpickle.dumps(OURS.Money(4))]
    script = f"""
        import pickle
        (stack, a), b = map(pickle.loads, {pickles})
        stack.push(1)
        print(stack.values, (a + b).cents)
    """
    assert python(script, "") == "[2. 1.] 7"


@pytest.mark.parametrize(
    ("body", "spec", "error", "message"),
    [
        ({}, {"x": int}, TypeError, "type instances"),
        ({"x": lambda self: 0}, {"x": int64}, NameError, "name shadowing: x"),
        ({"limit": 3}, {}, TypeError, "not yet supported: limit"),
        ({"__del__": lambda self: 0}, {}, TypeError, "Method '__del__'"),
        ({"__annotations__": {"x": np.ndarray}}, {}, hl.CompileError, "does not give a type"),
    ],
)
def test_a_faulty_class_is_refused(body, spec, error, message):
    with pytest.raises(error, match=message):
        jitclass(type("Faulty", (), body), spec)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda node: node.size, "Node has no attribute 'size'"),
        (lambda node: node.size(), "Node has no method 'size'"),
        (lambda node: node + 1, r"\+ is not defined for Node and int64"),
        (lambda node: operator.lt(node, node), "Node cannot be compared with Node"),
        (lambda node: node[0], "Node has no method '__getitem__'"),
        (lambda node: Node(1), "missing its argument 'next'"),
    ],
)
def test_a_faulty_use_is_refused(function, message):
    with pytest.raises(hl.CompileError, match=message) as caught:
        hl.njit(function)(chain(1))
    assert __file__ in str(caught.value)
