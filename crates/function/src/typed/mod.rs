//! The typed tree: what inference hands to emission.
//!
//! A [`Function`] is one variant of a Python function. Every value has one type, every call names
//! its callee, every conversion and every check is written out, and branches on constants are gone.
//! Loops and branches nest as in the source. Expressions do not: each step has a [`Value`] of its
//! own (A-normal form), so the order of evaluation is the order of the statements.
//!
//! ```text
//! def total(a):              def total(a: int32[::1]) -> int64:
//!     s = 0                      s = 0
//!     for x in a:                for L1 v1 in range(0, %a.shape[0], 1):
//!         s += x                     v2: int32[()] = Subscript(%a, v1)
//!     return s                       v3: int32 = Load(v2)
//!                                    v4: int64 = s
//!                                    v5: int64 = Cast(v3)
//!                                    v6: int64 = Add(v4, v5)
//!                                    s = v6
//!                                v7: int64 = s
//!                                return v7
//! ```
//!
//! The tree has no addresses, strides or reference counts. It says only how long a reference must
//! last, by [`Stmt::Own`], [`Op::Keep`] and [`Header::Temporaries`].

mod builder;
mod op;
mod operand;
mod print;
mod pure;
mod text;
mod visit;

use std::rc::Rc;

use hotloop_ir::{Schedule, Sources, Span};
use hotloop_lower::prange::Update;

pub use builder::Builder;
pub use op::{Access, Op};
pub use operand::{Number, Operand, Origin, Strength, Word};
pub use pure::{Parts, Pure, range_of, slice_of};
pub use visit::{Substitution, any, retain, walk, walk_mut};

use crate::resolve::Symbol;
use crate::{GeneratorId, Layout, Raise, Static, Type, with_room};

/// A position in [`Program::functions`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FunctionId(pub usize);

/// The result of one statement, or a parameter. It is visible to the end of its block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(pub u32);

/// Mutable storage of one type. A variable has one for each type that it takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Local(pub usize);

/// The name by which a jump finds a block or a loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Label(pub usize);

/// A generator function, whose [`Function::result`] is the type of its items.
#[derive(Clone, Copy, Debug)]
pub struct Generator {
    pub id: GeneratorId,
    pub function: FunctionId,
    /// Whether its frame starts again after an exception, where any other is finished.
    pub restarts: bool,
}

pub struct Program {
    /// Some are left over from passes of inference before the last, and are never called.
    pub functions: Vec<Function>,
    pub entry: FunctionId,
    /// The generators that the interpreter may resume, each with the type of its frame.
    pub escaping: Vec<(Type, Generator)>,
    pub sources: Sources,
    /// Whether it may free memory of a container among the entry's arguments.
    pub frees_in_containers: bool,
    /// The same for the fields of shared structs alone.
    pub frees_in_structs: bool,
}

#[derive(Clone)]
pub struct Function {
    pub name: String,
    pub parameters: Vec<(Rc<str>, Value)>,
    pub result: Type,
    /// The type of each [`Value`].
    pub values: Vec<Type>,
    /// The name and the type of each [`Local`].
    pub locals: Vec<(Rc<str>, Type)>,
    /// How many [`Label`]s it has.
    pub labels: usize,
    pub body: Region,
    pub fastmath: bool,
    /// Whether it is one of the prelude's.
    pub is_library: bool,
}

/// A function's body or one iteration of a parallel loop. Its locals start as zero, and the
/// references that it holds are released however it is left.
#[derive(Clone, Default)]
pub struct Region {
    pub locals: Vec<Local>,
    pub body: Block,
}

pub type Block = Vec<Stmt>;

#[derive(Clone)]
pub enum Stmt {
    /// `span` is where a failure of the operation points, and `place` where it is written.
    Let {
        value: Value,
        op: Op,
        operands: Vec<Operand>,
        span: Option<Span>,
        place: Option<Span>,
    },
    /// Declares a local that belongs to no region, with its first value.
    Declare(Local, Operand),
    Set(Local, Operand),
    /// Folds a contribution into the local of a reduction.
    Reduce(Update, Local, Operand),
    /// Makes a variable keep `value` alive, in place of what it kept before. With `may_move`, it
    /// may take over the reference of a temporary.
    Own {
        variable: Symbol,
        name: Rc<str>,
        value: Operand,
        may_move: bool,
    },
    /// `value` is the result of the arm that ran.
    If {
        condition: Word,
        arms: Box<[Arm; 2]>,
        value: Value,
    },
    Nested(Header, Block),
    Region(Region),
    /// The first handler that matches a failure runs, and must end in a jump.
    Try {
        body: Block,
        handlers: Vec<Handler>,
    },
    Finally {
        body: Block,
        cleanup: Block,
    },
    /// Goes to the end of a block or a loop.
    Break(Label),
    Continue(Label),
    /// In a generator, it has no value and means that there are no more items.
    Return(Operand),
    Yield(Operand),
    Raise {
        raise: Raise,
        arguments: Operand,
        span: Option<Span>,
    },
    /// In a handler, raises again what it has caught.
    Reraise,
}

#[derive(Clone)]
pub struct Arm {
    pub body: Block,
    pub result: Operand,
}

#[derive(Clone)]
pub struct Handler {
    pub classes: Vec<Static>,
    /// The host's record for `isinstance`, which tests what the interpreter has raised.
    pub isinstance: usize,
    pub body: Block,
    pub span: Option<Span>,
}

/// What a statement with one block does with it. A loop's span is for reports about that loop.
#[derive(Clone)]
pub enum Header {
    Block(Label),
    /// Repeats it until something leaves it.
    Loop(Label, Span),
    /// Runs it for each `int64` of a range.
    For {
        label: Label,
        span: Span,
        range: Operand,
        item: Value,
        schedule: Schedule,
    },
    Elements(Elements),
    Yields(Yields),
    /// Keeps the parallel loops in it on one thread if the condition holds.
    InOrderIf(Word),
    /// Releases, at its end, the references that operations in it have made. Its values stay
    /// visible.
    Temporaries {
        falls_through: bool,
    },
}

/// A loop over the elements of some arrays, which are broadcast to one shape.
#[derive(Clone)]
pub struct Elements {
    pub label: Label,
    pub span: Span,
    pub shape: Operand,
    /// The order of the visits.
    pub layout: Layout,
    pub arrays: Vec<Operand>,
    /// A tuple with the current element of each array, as a view with no dimensions.
    pub views: Value,
    pub schedule: Schedule,
    pub role: Role,
    /// `(start, count)`, if it visits only that many elements, from that position in C order on. The
    /// first array is then a vector with one element for each.
    pub window: Option<Operand>,
}

/// What a loop over elements does with its first array.
#[derive(Clone)]
pub enum Role {
    /// Anything, as with the others.
    Visit,
    /// Its last statement stores to it, and nothing else does. The array is new.
    Fill,
    /// The same for any array, with the result that copies of the others would give.
    Assign {
        /// The positions of the arrays that may overlap it, itself among them. `fusion` finds them.
        suspects: Vec<usize>,
        /// Whether the store lies in a branch.
        is_masked: bool,
    },
}

impl Role {
    pub fn assign(is_masked: bool) -> Self {
        Self::Assign { suspects: Vec::new(), is_masked }
    }

    pub fn stores(&self) -> bool {
        !matches!(self, Self::Visit)
    }
}

/// A loop over what an unstarted generator yields. Its label can only be continued.
#[derive(Clone)]
pub struct Yields {
    pub label: Label,
    pub span: Span,
    pub generator: Generator,
    pub arguments: Operand,
    pub item: Value,
}

/// Writes the traversal once for both kinds of reference.
macro_rules! blocks {
    ($name:ident, $iter:ident $(, $mut:tt)?) => {
        /// Calls `visit` on each block directly inside this statement.
        pub fn $name<'a>(&'a $($mut)? self, mut visit: impl FnMut(&'a $($mut)? Block)) {
            match self {
                Self::If { arms, .. } => arms.$iter().for_each(|Arm { body, .. }| visit(body)),
                Self::Nested(_, body) | Self::Region(Region { body, .. }) => visit(body),
                Self::Try { body, handlers } => {
                    visit(body);
                    handlers.$iter().for_each(|Handler { body, .. }| visit(body));
                }
                Self::Finally { body, cleanup } => [body, cleanup].into_iter().for_each(visit),
                _ => {}
            }
        }
    };
}

impl Stmt {
    blocks!(blocks, iter);
    blocks!(blocks_mut, iter_mut, mut);

    /// The function whose code this statement needs.
    pub fn callee(&self) -> Option<FunctionId> {
        match self {
            Self::Let { op: Op::Call(callee), .. } => Some(*callee),
            Self::Let { op: Op::Start(generator) | Op::Resume(generator), .. }
            | Self::Nested(Header::Yields(Yields { generator, .. }), _) => Some(generator.function),
            _ => None,
        }
    }
}

impl Function {
    /// One that has not been inferred.
    pub fn empty() -> Self {
        Builder::default().finish(String::new(), Type::None, Vec::new(), false)
    }

    pub fn type_of(&self, value: Value) -> &Type {
        &self.values[value.0 as usize]
    }

    /// Drops the locals that nothing reads, with the assignments to them. Inference cannot know at
    /// an assignment whether a later loop or join will need the variable in a local.
    fn remove_unread_locals(&mut self) {
        fn sweep(block: &mut Block, is_read: &[bool]) {
            block.retain(|it| !matches!(it, Stmt::Set(local, _) if !is_read[local.0]));
            for statement in block {
                if let Stmt::Region(region) = statement {
                    region.locals.retain(|local| is_read[local.0]);
                }
                statement.blocks_mut(|inner| with_room(|| sweep(inner, is_read)));
            }
        }
        let mut is_read = vec![false; self.locals.len()];
        walk(&self.body.body, &mut |statement| {
            if let Stmt::Let { op: Op::Get(local), .. } | Stmt::Reduce(_, local, _) = statement {
                is_read[local.0] = true;
            }
        });
        self.body.locals.retain(|local| is_read[local.0]);
        sweep(&mut self.body.body, &is_read);
    }
}

impl Program {
    /// The entry and the functions that it can reach, in the order of their first calls.
    pub fn reached(&self) -> Vec<FunctionId> {
        let escaping = self.escaping.iter().map(|(_, generator)| generator.function);
        let (mut reached, mut next) = (Vec::from_iter([self.entry].into_iter().chain(escaping)), 0);
        let mut is_reached = vec![false; self.functions.len()];
        reached.iter().for_each(|id| is_reached[id.0] = true);
        while let Some(&id) = reached.get(next) {
            walk(&self.functions[id.0].body.body, &mut |statement| {
                if let Some(callee) = statement.callee()
                    && !std::mem::replace(&mut is_reached[callee.0], true)
                {
                    reached.push(callee);
                }
            });
            next += 1;
        }
        reached
    }
}
