//! The typed tree: a function's body with every name, member and call resolved, and every
//! conversion and run-time check written out.
//!
//! ```text
//! cdef int i; cdef double x; x = i + 1
//!
//! Assign x(Convert(Add(i: int, 1: long as int32): long as int32): double)
//! ```
//!
//! Most nodes apply an [`Op`] to operands, which are evaluated from left to right. A value that is
//! used twice, or out of that order, is named by a [`Kind::Let`]. The tree says nothing of storage
//! or reference counts: an object lives to the end of its statement, or of its [`Kind::Scoped`].

#![allow(clippy::large_enum_variant, reason = "the large enums lie in boxed loops and handlers")]

pub mod bounds;
mod fold;
mod ops;
mod print;
mod visit;

use hotloop_ir::{DType, ErrorKind, ReduceOp, Span};
use hotloop_lower::scopes::Exit;
use hotloop_syntax::ast::{BoolOp, NodeId};

use crate::model::header::Pointee;
use crate::model::symbols::{FunctionId, Value as Literal};
use crate::model::types::{Signature, Type};
pub use crate::resolve::{Usage, VariableId};
pub use bounds::Bounds;
pub use ops::*;
pub use visit::Node;

#[derive(Debug)]
pub struct Body {
    pub variables: Vec<Variable>,
    /// Takes the arguments and declares the variables. What it makes lasts as long as the call.
    pub prologue: Vec<Expr>,
    pub statements: Block,
    pub has_parallel_code: bool,
}

#[derive(Clone, Debug)]
pub struct Variable {
    /// Empty if the program does not name it.
    pub name: String,
    pub ty: Type,
    pub usage: Usage,
    /// Closures share it: an object through a Python cell, and a C value through a `bytearray`.
    pub is_in_cell: bool,
    /// It belongs to the function around this one.
    pub is_free: bool,
    /// The memoryview beside an `ndarray[...]`, through which it is indexed.
    pub buffer: Option<VariableId>,
}

/// The `TypeError` for a loop over a string that is `None`.
pub const NOT_ITERABLE: &str = "'NoneType' is not iterable";

/// The same for any other container.
pub const NO_ITEMS: &str = "'NoneType' object is not iterable";

/// The `TypeError` for a slice of a memoryview that is `None`.
pub const NO_SLICE: &str = "Cannot slice None memoryview slice";

/// The name of a value that is computed once.
pub type Temporary = NodeId;

#[derive(Clone, Debug)]
pub struct Expr {
    /// Cython's type for it.
    pub ty: Type,
    pub repr: Repr,
    pub kind: Kind,
    /// What its errors and tracebacks point at.
    pub span: Span,
    /// It is a whole expression of the source, whose operands are released once it has its value.
    pub is_written: bool,
}

/// How a value is held, where its type does not say.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Repr {
    Plain,
    /// A real number that C computes in another type than Cython gives it. Cython's type decides
    /// what it is boxed and inferred as, but Cython writes its C without casts. The two differ
    /// mostly over literals:
    ///
    /// | With `int i`, `float f` | Cython's type | The C | Computed as |
    /// |---|---|---|---|
    /// | `i + 1` | `long` | `i + 1` | `int` |
    /// | `i + -1` | `long` | `i + -1L` | `long` |
    /// | `f / 3` | `float` | `f / 3.0` | `double` |
    ///
    /// A condition is a `bint` that is held as a `bool`.
    Promoted(DType),
    /// An integer literal with a suffix, such as `3U`, in the type that C gives it.
    Suffixed(DType),
    /// An integer that C computes in the type of a wide bit field. It is held as an `int64`.
    BitField(Width),
    /// A Python `int` that needs no object: see [`bounds`].
    Unboxed(Bounds),
    /// `pointer[start:stop]`, an address and a count, with that count if it is a constant.
    Run(Option<u64>),
    /// A pointer that a header makes point to something else than its type says.
    PointsTo(Pointee),
    /// A value of a C++ class that is not a plain lvalue.
    Class(Category),
}

/// Of two, C converts to the greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Width {
    /// More than 32, and fewer than 64.
    pub bits: u8,
    pub is_unsigned: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Category {
    /// It lasts to the end of its statement, and nothing else names it.
    Temporary,
    /// It may be moved from, as the result of `move` may.
    Expiring,
    Const,
}

#[derive(Clone, Debug)]
pub enum Kind {
    Apply(Op, Vec<Expr>),
    /// A condition and two branches, which have the type of the whole.
    Conditional(Box<[Expr; 3]>),
    /// `and` or `or`, of two conditions.
    ShortCircuit(BoolOp, Box<[Expr; 2]>),
    /// Steps, of which the last gives the value.
    Sequence(Vec<Expr>),
    /// Names a value for the steps that follow.
    Let(Temporary, Box<Expr>),
    Temporary(Temporary),
    /// Releases the objects that its operand makes. That gives no object.
    Scoped(Box<Expr>),
    Block(Block),
    /// Whether a [`StmtKind::Found`] in the block holds.
    Search {
        body: Block,
        stops_early: bool,
    },

    // The next three take the type that their use asks for, and a coercion replaces them. One
    // that stays in a finished tree has no use, and is evaluated only for its effects.
    /// Never a tuple.
    Literal(Literal),
    /// A tuple or a list that has not been built, since C values may be wanted of it.
    Display(Vec<Expr>),
    Functions(Box<Functions>),
}

/// A C function or method that has been named and not yet called.
#[derive(Clone, Debug)]
pub struct Functions {
    /// One for each specialisation.
    pub candidates: Vec<Candidate>,
    pub receiver: Option<Expr>,
    /// It was named through its class, as in `Base.method(self)`.
    pub skips_override: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Candidate {
    pub function: FunctionId,
    /// For a virtual call: where the receiver holds its table, and the method's position in its class.
    pub dispatch: Option<(u32, u32)>,
}

pub type Block = Vec<Stmt>;

#[derive(Clone, Debug)]
pub struct Stmt {
    pub kind: StmtKind,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum StmtKind {
    Evaluate(Expr),
    /// Where the test is a constant, the branch that cannot run is empty.
    If {
        test: Expr,
        then: Block,
        otherwise: Block,
    },
    Loop(Box<Loop>),
    /// Gives a C number to a variable that `body` does not assign to.
    Pinned {
        variable: VariableId,
        value: Expr,
        body: Block,
    },
    Return(Option<Expr>),
    /// `break` or `continue`.
    Jump(Exit),
    /// Raises a builtin exception with a constant message, or else the one that has been set.
    Fail(ErrorKind, String),
    /// Code that seldom runs.
    Rare(Block),
    /// With `python -O`, neither part has any effect.
    Assert {
        test: Expr,
        failure: Block,
    },
    /// Runs `body` with the GIL or without it, whatever its state is here.
    Gil {
        acquire: bool,
        body: Block,
    },
    Try(Box<Try>),
    Finally {
        body: Block,
        last: Block,
    },
    With(Box<With>),
    /// The body of the first case whose test holds.
    Cases(Vec<(Expr, Block)>),
    /// See [`Kind::Search`].
    Found(Expr),
    /// `with parallel()`, cut after each `prange`.
    Team {
        threads: Option<Expr>,
        phases: Vec<(Sharing, Block)>,
    },
    /// Parallel code that one thread runs, as a team of one.
    Alone(Block),
}

#[derive(Clone, Debug)]
pub struct Loop {
    pub source: Source,
    /// The temporary that holds each item.
    pub item: Option<Expr>,
    /// The one that counts the items, for `enumerate`.
    pub ordinal: Option<Temporary>,
    pub body: Block,
    pub orelse: Block,
}

#[derive(Clone, Debug)]
pub enum Source {
    /// `step` runs after each iteration, even one that ends in `continue`.
    While { test: Expr, step: Option<Expr> },
    /// The start, the stop and the step are `long`s.
    Range { bounds: Box<[Expr; 3]>, is_reversed: bool, schedule: Schedule },
    /// The objects that Python's iterator gives.
    Iterator(Expr),
    /// The positions in a `bytearray`, whose length may change as the loop runs.
    Bytes(Expr),
    /// The positions below a length that is evaluated again for each.
    Growing(Expr),
}

#[derive(Clone, Debug)]
pub enum Schedule {
    Serial,
    /// Each member of the team takes its share. With a `chunk`, they take that many in turn.
    Shared {
        chunk: Option<Expr>,
    },
    Parallel(Box<Parallel>),
}

#[derive(Clone, Debug)]
pub struct Parallel {
    pub threads: Option<Expr>,
    /// A team shares the iterations, as in [`Schedule::Shared`], and the pool does not choose.
    pub is_static: bool,
    pub chunk: Option<Expr>,
    pub sharing: Sharing,
    /// It runs before the `else` clause.
    pub epilogue: Block,
}

/// What the threads of parallel code do with the variables that they assign to.
#[derive(Clone, Debug, Default)]
pub struct Sharing {
    pub private: Vec<VariableId>,
    /// The private variables that keep their value from the last iteration.
    pub last: Vec<VariableId>,
    /// Those that keep it from the highest iteration that assigned to them.
    pub highest: Vec<VariableId>,
    pub reductions: Vec<(VariableId, ReduceOp)>,
}

#[derive(Clone, Debug)]
pub struct Try {
    pub body: Block,
    /// The exception that is being handled.
    pub exception: Temporary,
    pub handlers: Handlers,
    pub orelse: Block,
}

#[derive(Clone, Debug)]
pub enum Handlers {
    /// The first clause whose test holds runs.
    Except(Vec<Clause>),
    /// `except*`: after `start`, each clause whose test holds runs. If one raises, `failed` runs
    /// with that as the exception. Unless `outcome` is `None`, it is then raised.
    Star { start: Expr, clauses: Vec<Clause>, failed: Expr, outcome: Expr },
}

#[derive(Clone, Debug)]
pub struct Clause {
    pub test: Expr,
    /// Gives the exception to the name after `as`, which loses it again after the body.
    pub binding: Option<Expr>,
    pub unbinds: Option<VariableId>,
    pub body: Block,
}

#[derive(Clone, Debug)]
pub struct With {
    /// The address at which `enter` leaves the bound `__exit__`.
    pub exit: Temporary,
    pub enter: Vec<Expr>,
    pub body: Block,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gil {
    Held,
    Released,
    /// In a `nogil` function, whose caller may hold it or not.
    Unknown,
}

impl Gil {
    /// Its state at the start of a function's body.
    pub fn on_entry(signature: &Signature) -> Self {
        if signature.nogil && !signature.with_gil { Self::Unknown } else { Self::Held }
    }

    pub fn after(acquire: bool) -> Self {
        if acquire { Self::Held } else { Self::Released }
    }
}

impl Expr {
    /// The dtype that holds it, if it is a number.
    pub fn dtype(&self) -> Option<DType> {
        match self.repr {
            Repr::Promoted(dtype) | Repr::Suffixed(dtype) => Some(dtype),
            Repr::BitField(_) => Some(DType::Int64),
            Repr::Unboxed(bounds) => bounds.dtype(),
            Repr::Plain | Repr::Run(_) | Repr::Class(_) | Repr::PointsTo(_) => self.ty.dtype(),
        }
    }

    pub fn as_literal(&self) -> Option<&Literal> {
        if let Kind::Literal(literal) = &self.kind { Some(literal) } else { None }
    }

    /// Whether it is a literal, with a suffix or without.
    pub fn is_literal(&self) -> bool {
        self.as_literal().is_some() || matches!(self.repr, Repr::Suffixed(_))
    }

    pub fn is_none(&self) -> bool {
        self.as_literal() == Some(&Literal::None)
    }

    pub fn is_run(&self) -> bool {
        matches!(self.repr, Repr::Run(_))
    }

    /// Whether it is a pointer, or an array that acts as one.
    pub fn is_address(&self) -> bool {
        self.ty.pointee().is_some() && !self.is_run()
    }

    /// Whether it has a value of its type, as a literal or a display does not until it is coerced.
    pub fn is_concrete(&self) -> bool {
        !matches!(self.kind, Kind::Literal(_) | Kind::Display(_) | Kind::Functions(_))
    }

    /// Whether its value is a reference to an object.
    pub fn is_reference(&self) -> bool {
        self.ty.is_object() && self.repr == Repr::Plain && self.is_concrete()
    }

    /// Takes its place, and gives the [`Kind::Let`] that must run before.
    pub fn hoist(&mut self) -> Self {
        let (name, span) = (Temporary::fresh(), self.span);
        let stand_in = Self {
            ty: self.ty.clone(),
            repr: self.repr,
            kind: Kind::Temporary(name),
            span,
            is_written: false,
        };
        Self::new(Kind::Let(name, std::mem::replace(self, stand_in).into()), Type::Void, span)
    }

    pub fn new(kind: Kind, ty: Type, span: Span) -> Self {
        Self { ty, repr: Repr::Plain, kind, span, is_written: false }
    }

    /// Evaluates `steps` first.
    pub fn after(mut self, mut steps: Vec<Self>) -> Self {
        if steps.is_empty() {
            return self;
        }
        let (ty, repr, span, is_written) =
            (self.ty.clone(), self.repr, self.span, std::mem::take(&mut self.is_written));
        steps.push(self);
        Self { ty, repr, kind: Kind::Sequence(steps), span, is_written }
    }
}
