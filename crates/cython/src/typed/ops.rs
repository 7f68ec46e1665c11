//! The operations of the typed tree. Each one's comment gives its operands, in brackets. The type
//! of its result is that of its node.

use std::rc::Rc;
use std::sync::Arc;

use crate::headers::cpp::Invocation;
use crate::model::types::Exceptions;
use hotloop_ir::{BinaryOp, CompareOp, ErrorKind, MathFn, Routine, UnaryOp};
use hotloop_lower::Arithmetic;
use hotloop_lower::prange::Update;

use super::{Candidate, VariableId};
use crate::headers::wrappers::Wrapper;
use crate::model::object_layout::Member;
use crate::model::symbols;
use crate::model::types::{Layout, ObjectClass, Signature};
use crate::unit::{InterpretedClosure, tables};

macro_rules! operations {
    ($($(#[$doc:meta])* $family:ident($member:ty),)*) => {
        #[derive(Clone, Debug)]
        pub enum Op {
            Variable(VariableOp, VariableId),
            $($(#[$doc])* $family($member),)*
        }

        $(impl From<$member> for Op { fn from(member: $member) -> Self { Self::$family(member) } })*
    };
}

operations! {
    Context(ContextOp),
    Coerce(Coercion),
    Number(NumberOp),
    Memory(MemoryOp),
    View(ViewOp),
    Object(ObjectOp),
    /// A routine that needs the GIL, on its own parameters. It fails with null if the node is an
    /// object, and otherwise with a negative status if it gives one.
    Python(Routine),
    Call(Call),
    Check(Check),
}

impl From<CompareOp> for Op {
    fn from(op: CompareOp) -> Self {
        NumberOp::Compare(op).into()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum VariableOp {
    /// Gives it storage, to the end of the statement. Numbers and pointers start as zero.
    Declare,
    /// Sets aside room for the cell that all rounds of a comprehension share.
    Reserve,
    /// `[cell]`. Declares a variable that lives in a cell or a `bytearray` of an outer function.
    Share,
    /// `[value]`. Declares a variable that is never assigned to.
    Alias,
    Read,
    /// Reads a memoryview, and fails if it was never assigned.
    ReadAssigned,
    /// `[value]`.
    Assign,
    /// `[item]`. Assigns a loop's item, which has no further use.
    Take,
    /// `[value]`. Contributes to a reduction.
    Reduce(Update),
    /// `[old value, addend]`. Gives their sum, and may reuse the variable's string for it.
    Concatenate,
    Unbind,
    IsBound,
    Address,
    /// The cell or `bytearray` in which it lives.
    Cell,
}

/// What code can ask about the call and the thread that run it.
#[derive(Clone, Copy, Debug)]
pub enum ContextOp {
    Argument(usize),
    /// Whether the caller gave the optional argument of this rank.
    IsGiven(usize),
    /// Whether a `cpdef` method must look for an override in Python.
    MayBeOverridden,
    ThreadNumber,
    ThreadCount,
    /// `[object]`. Gives the caller of a generator an item, or else an iterable to delegate to.
    Offer {
        delegates: bool,
    },
    /// Returns to that caller. Gives what the next one sends, borrowed.
    Suspend,
}

/// Each has one operand, and converts it to the type of its node.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Coercion {
    /// The same bits.
    Same,
    /// C's cast between numbers, or between a pointer and an integer of its size.
    Convert,
    /// An integer as a `bint`, which is an `int` and so keeps its value. One that is too wide for
    /// that stays true.
    ToBint,
    /// A soft complex number as a `double`, which fails unless it is real.
    Harden,
    /// By the run-time description of the type.
    ToObject,
    FromObject,
    /// Fails unless an object is `None` or of the class. A number of another kind is converted.
    Downcast,
}

#[derive(Clone, Copy, Debug)]
pub enum NumberOp {
    /// The bits of a real number or a pointer.
    Constant(u64),
    /// `[real, imaginary]`.
    Complex,
    /// `[complex]`. The real part, or the imaginary one.
    Part(usize),
    Negate,
    Abs,
    /// On real numbers, as the IR defines them.
    Unary(UnaryOp),
    Binary(BinaryOp),
    Math(MathFn),
    IsInfinite,
    IsFinite,
    SignBit,
    /// `[a, b]`, held alike.
    Arithmetic(Arithmetic),
    /// It fails if it overflows.
    Checked(Arithmetic),
    /// With its count taken as x86-64 takes it.
    Shift(Arithmetic),
    /// With the message for a zero divisor, if it fails on one.
    Divide {
        operation: Arithmetic,
        by_zero: Option<&'static str>,
        checks_overflow: bool,
    },
    /// `[base, integer]`, by multiplication.
    IntegerPower,
    Power,
    /// `[a, b]`: numbers that are held alike, integers of any sign, or addresses. That of a
    /// memoryview is its owner, which is null if it is `None`.
    Compare(CompareOp),
    /// `[condition, a, b]`.
    Select,
    /// `[a, b]`.
    Max,
}

/// The value of a struct, an array or a C tuple is its address.
#[derive(Clone, Debug)]
pub enum MemoryOp {
    /// The address of a C global.
    Global(symbols::VariableId),
    /// `[base]`. The address at this offset.
    Field(u32),
    /// `[pointer, index]`. The address of an element, with this many bytes from one to the next.
    Element(i64),
    /// `[address]`.
    Load,
    /// `[value, address]`. Memory owns the object or the memoryview in it.
    Store,
    /// `[value]`. The address of a copy.
    Copy,
    /// `[members]`, at these offsets. A static one outlasts the call.
    Record { offsets: Vec<u32>, is_static: bool },
    /// The address of a C string.
    Text(Vec<u8>),
    /// `[text]`.
    TextLength,
    /// `[address, count]`.
    Run,
    /// `[run]`.
    RunLength,
    /// `[source, run]`, whose elements have this size.
    CopyToRun(u32),
    /// `[]`, or `[receiver]` for a virtual method.
    Function(Candidate),
}

/// What is done to an index before it is used.
#[derive(Clone, Copy, Debug)]
pub struct Indexing {
    pub wraps: bool,
    pub is_checked: bool,
}

/// One item of a memoryview's subscript.
#[derive(Clone, Copy, Debug)]
pub enum Axis {
    Index(Indexing),
    /// Whether it has a start, a stop and a step.
    Slice([bool; 3]),
    /// `...`, which stands for this many axes.
    Skip(usize),
    New,
}

/// The first operand is the memoryview, unless the comment says otherwise.
#[derive(Clone, Debug)]
pub enum ViewOp {
    /// `[]`.
    None,
    /// `[address, extents]`. A view of memory that something else owns.
    Wrap,
    /// `[view, indices]`. The address of an element.
    Element(Vec<Indexing>),
    /// `[view, indices and bounds]`. A view, or an element's address if no axis is left.
    Slice(Vec<Axis>),
    Transpose,
    Extent(usize),
    Stride(usize),
    /// The number of its elements.
    Size,
    IsDense(Layout),
    Copy,
    /// `[source, view]`.
    Assign,
    /// `[value, view]`.
    Fill,
    /// Keeps its buffer alive for the rest of the statement.
    Hold,
}

/// The strings whose items are C integers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Text {
    Bytes,
    ByteArray,
    Str,
}

#[derive(Clone, Debug)]
pub enum ObjectOp {
    /// A constant, a builtin or a helper, which the module's state holds.
    Static(tables::Slot),
    Class(ObjectClass),
    /// The module's dictionary.
    Globals,
    /// `[object]`.
    IsNone,
    /// `[sequence]`, which is not `None`.
    Length,
    /// `[container]`, which counts them in this field.
    HasItems(Member),
    /// `[text, index]`. The index is always checked.
    Character(Text),
    /// `[str]`. The address of its characters.
    TextData,
    /// `[str]`. The number of bytes in each.
    TextWidth,
    /// `[byte, bytearray, index]`.
    SetByte,
    /// `[object]`. Whether it is exactly a `float`.
    IsFloat,
    /// `[float]`.
    FloatValue,

    // The rest need the GIL.
    /// `[object]`. Keeps it alive for the rest of the statement.
    Hold,
    /// `[receiver, name]`. The method in Python that overrides a `cpdef` one, or null.
    FindOverride,
    /// `[object]`. The value of an `int` that fits 64 bits, or else the least `long`.
    SmallInteger,
    Hash,
    LoadGlobal(String),
    /// `[object]`.
    GetAttribute(String),
    /// `[value, object]`.
    SetAttribute(String),
    /// `[function, arguments]`, of which the last are passed by these names.
    Call(Vec<String>),
    /// `[receiver, arguments]`.
    CallMethod(String, Vec<String>),
    /// `[items]`, which this routine takes as an array.
    Gather(Routine),
    /// `[iterable]`. The address of an array of its items.
    Unpack {
        count: u32,
        starred: Option<usize>,
    },
    /// The function that Python's compiler makes of a piece of this one.
    Closure(Rc<InterpretedClosure>),
    /// The object of an inner function that has been lifted. It takes the environment first.
    InnerFunction(Rc<symbols::Function>),
}

/// `[arguments]`, converted and in the order of the parameters, after the address if there is one.
#[derive(Clone, Debug)]
pub struct Call {
    pub callee: Callee,
    pub signature: Arc<Signature>,
    pub skips_override: bool,
}

#[derive(Clone, Debug)]
pub enum Callee {
    Function(Candidate),
    /// A variadic C function, which has no one signature to be declared with.
    Variadic(String),
    /// A function of the shim, made for the types of this call.
    Wrapper(Arc<Wrapper>),
    Routine(Routine),
    /// `sigsetjmp`, which may return a second time.
    Setjmp,
    Cpp(Arc<CppCall>),
    Pointer,
}

/// A C++ wrapper. The call's signature says only whether Cython tests for an exception after it.
#[derive(Clone, Debug)]
pub struct CppCall {
    pub invocation: Invocation,
    /// How the C++ function itself reports a Python exception.
    pub exceptions: Exceptions,
}

/// `[value]`. Gives the value, unless it fails the test.
#[derive(Clone, Debug)]
pub struct Check {
    pub fails_if: Test,
    pub kind: ErrorKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Test {
    /// An integer or an address, against a constant.
    Compares(CompareOp, i64),
    /// An object or a memoryview.
    IsNone,
    /// The address of a memoryview that was never assigned.
    IsUnset,
}

impl Test {
    pub const IS_ZERO: Self = Self::Compares(CompareOp::Eq, 0);
    pub const IS_NEGATIVE: Self = Self::Compares(CompareOp::Lt, 0);
}
