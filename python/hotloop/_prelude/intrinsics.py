"""What the library cannot say in Python. The compiler knows each of these by its name."""

from __future__ import annotations

from hotloop._prelude import Array, Const, Elements, Number, Type, Value


def kind(x: Value) -> Const:
    """One of "none", "bool", "int", "uint", "float", "complex", "datetime", "timedelta", "str",
    "bytes", "array", "record", "tuple", "list", "dict", "set", "range", "slice", "struct",
    "optional", "type", "function" and "iterator"."""


def layout(a: Array) -> Const:
    """What the array's type promises: "C", "F", or "A" for any strides."""


def is_expression(a: Elements) -> Const:
    """Whether the array is an expression, whose elements are not in memory."""


def piece(a: Value, start: int, count: int, most: Const = ...) -> Array:
    """A contiguous vector of `count` elements, from position `start` in C order on, of an array
    or its `flat`. It may only be read, within this statement. Nothing is checked.

    It is a view if the elements lie in that order. Otherwise they are copied or computed, on the
    stack if there are at `most` so many. An array that a function reads only through pieces, each
    once, need never be stored.
    """


def in_lanes() -> None:
    """As the first statement of a short loop over a range: say that no iteration touches memory
    that another writes. The loop must assign no variable."""


def on_threads() -> None:
    """The same, for a loop whose iterations each take a few microseconds or more."""


def element_views(*arrays: Array) -> Value:
    """An iterator over arrays of one shape, in C order. It gives a view with no dimensions of each
    element, or for several arrays a tuple of such views."""


def on_stack(shape: Const, dtype: Type) -> Array:
    """Like `np.empty`, for a small array that nothing uses after the end of this block."""


def out_of_line() -> None:
    """Mark this branch as the long way to do the same job. The code around it is optimised as if
    the branch were not there, and a loop leaves its vector lanes to take it."""


def is_constant(x: Value) -> Const:
    """Whether the compiler knows the value."""


def evaluate(function: Const, *arguments: Const) -> Const:
    """What a function of the interpreter gives for some constants. It runs while compiling."""
    return function(*arguments)


def type_of(x: Value) -> Type:
    """The type of a value."""


def item_type(iterable: Value) -> Type:
    """The type of what a loop over it gives. Nothing is consumed."""


def item_types(container: Value) -> Type:
    """The parameters of a container or of cells, as a tuple."""


def common_type(*types: Type) -> Type:
    """The type that a variable has where paths with these types join."""


def cast(x: Value, to: Type) -> Value:
    """The value, converted as by an assignment."""


def zero(of: Type) -> Value:
    """The value whose words are all zero. Storing it in a cell releases what the cell held."""


def view(
    base: Array,
    byte_offset: int,
    shape: Value,
    strides: Value,
    layout: Const,
    dtype: Type = ...,
    writable: Const = ...,
) -> Array:
    """An array in the memory of `base`, which also gives the defaults. Nothing is checked."""


def cells(of: Type, count: int) -> Value:
    """Zeroed storage for values of any type. It has `len` and unchecked indexing."""


def new_like(container: Value, *types: Type) -> Value:
    """An empty container of the same kind, with the same parameters or the given ones."""


def new_list(of: Type) -> Value:
    """An empty list."""


def new_typed_list(of: Type) -> Value:
    """An empty `typed.List`."""


def is_typed_list(x: Value) -> Const:
    """Whether it is a `typed.List`, whose kind is "list" too."""


def new_set(of: Type) -> Value:
    """An empty set."""


def new_dict(key: Type, value: Type) -> Value:
    """An empty dict."""


def new_struct(of: Type, *members: Value) -> Value:
    """A mutable struct whose fields have no values, or an inline struct with these members."""


def struct_members(x: Value) -> Value:
    """The members of an inline struct, as a tuple."""


def initialize_field(x: Value, position: Const, value: Value) -> None:
    """Assign to a field of a mutable struct, even of a frozen one."""


def identity(x: Value) -> Number:
    """The address of a mutable struct, as `int64`."""


def tuple_set(items: Value, index: int, item: Value) -> Value:
    """A copy of a tuple with one item replaced. The index need not be constant."""


def bitcast(x: Value, dtype: Type) -> Number:
    """The same bits as another dtype."""


def mul_high(a: Number, b: Number) -> Number:
    """The upper half of the product of two integers."""


def leading_zeros(x: Number) -> Number:
    """How many bits lie above an integer's highest set bit."""


def operation(name: Const, *operands: Number) -> Number:
    """A unary or binary operation of the IR, by its name there, in the first operand's dtype."""


def atomic(name: Const, a: Array, *operands: Number) -> Number:
    """Change the first element by an atomic operation of the IR, and return what it was."""


def prefetch(a: Array) -> None:
    """Say that the first element will soon be read. It need not exist."""


def at_address(address: Number) -> Array:
    """The byte at an address, as an array with no dimensions, from which `view` can start."""


def fma(a: Number, b: Number, c: Number) -> Number:
    """`a * b + c`, rounded once."""


def address(a: Array) -> Number:
    """Where the first element lies, as `uint64`."""


def allocation(a: Array) -> Value:
    """Where the block that holds the array starts and ends, as two `int64`. They are equal unless
    compiled code has allocated it."""


def text_width(text: Value) -> Number:
    """The bytes that each code point of a string takes: 1, 2 or 4, or perhaps 0 if it has none."""


def byte_array(data: Value) -> Array:
    """Bytes as a read-only array of `uint8`. Anything else is unchanged."""


def borrowed_bytes(a: Array) -> Value:
    """A contiguous array of `uint8` as bytes, which must not be used once the array has changed."""


def call_routine(symbol: Const, result: Type, *arguments: Value) -> Value:
    """Call a routine of the runtime on numbers, strings and bytes. Nothing checks `result`."""


def call_python(name: Const, result: Type, *arguments: Value) -> Value:
    """Call the interpreter's function of this library name, which takes the GIL."""


def thread_state() -> Array:
    """This thread's 2048 `uint64` words. At first and after a fork, all but four are zero: the
    first four are random."""


def call_exported(module: Const, name: Const, result: Type, *arguments: Value) -> Value:
    """Call a routine that an extension module provides, with arguments as Fortran takes them: an
    array's data pointer, a number's address, or the address of a one-letter string's letter."""


def sort_with(function: Const, vector: Value, length: int) -> None:
    """Sort the start of a contiguous, aligned vector with a result of `find_vector_sort`."""


def unsupported(message: Const, help: Const = "") -> Value:
    """Raise `CompileError` at the user's line, if this call is reached during typing."""
