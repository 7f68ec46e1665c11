//! Functions: statements, expressions and the entities that they name.

use std::collections::BTreeSet;
use std::hash::{Hash, Hasher};

use crate::origins::Origins;
use crate::{
    AtomicOp, BinaryOp, CompareOp, ExternalId, FunctionId, MathFn, OriginId, ReduceOp, Routine,
    Scalar, ShortFloat, SiteId, Span, TableId, Type, UnaryOp,
};

entity! {
    /// An immutable temporary, visible from its definition to the end of its block.
    Value
}

entity! {
    /// A mutable variable, visible from its `Stmt::Var` to the end of its block.
    Local
}

entity! {
    /// The name of a block or a loop, for the exits inside it.
    Label
}

pub type Block = Vec<Stmt>;

/// The right-hand side of a `Stmt::Let`. The result type is that of the value being defined.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Expr {
    /// These bits in every lane.
    Const(u64),
    Get(Local),
    Unary(UnaryOp, Value),
    Binary(BinaryOp, Value, Value),
    Compare(CompareOp, Value, Value),
    /// The condition has as many lanes as the result.
    Select(Value, Value, Value),
    /// `a * b + c`, rounded once.
    Fma(Value, Value, Value),
    /// Integers wrap; floats go to integers toward zero, saturating, with NaN as 0; anything goes
    /// to `bool` as `!= 0`; pointers go to and from 64-bit integers.
    Convert(Value),
    /// From a float to `i32` or `i64`, toward zero. NaN and whatever is out of range give the least
    /// integer, as x86's instructions do.
    ConvertOrLeast(Value),
    Bitcast(Value),
    /// From the `u16` bits of a short float to `f32`.
    Widen(ShortFloat, Value),
    /// From `f32` or `f64` to the `u16` bits of a short float, rounded once.
    Narrow(ShortFloat, Value),
    Math(MathFn, Vec<Value>),
    /// [`MathFn::routine`], called on two `f64`s for each active lane.
    Library(MathFn, Value, Value),
    /// The entry of a constant table at an unsigned index, modulo its length (a power of two).
    Lookup(TableId, Value),
    /// A pointer plus an `i64` number of bytes.
    Offset(Value, Value),
    /// Needs no alignment. A vector is read from consecutive elements at a scalar address, or
    /// gathered from a vector of addresses. Lanes outside the mask read nothing and yield zero.
    Load {
        address: Value,
        mask: Option<Value>,
    },
    /// The address of this many bytes of stack, until the end of the block. It is aligned to 16
    /// bytes, and to 64 if there are that many.
    /// Their contents are unspecified. With no bytes, it only tells how deep the stack is.
    Slot(u32),
    /// The address of a constant table.
    TableAddress(TableId),
    /// The address of a C function or a datum, found by name when the code is loaded.
    Symbol(ExternalId),
    /// The address of an exported function.
    FunctionAddress(FunctionId),
    /// The runtime's record of this call: its failure, its poll counter and its stack limit.
    Context,
    /// In a `catch` block, the number of the site that failed, as `u32`.
    CaughtSite,
    /// There, the first value of the failure, or zero, as `i64`.
    CaughtValue,
    /// A scalar in every lane.
    Splat(Value),
    /// 0, 1, 2 and so on.
    Iota,
    /// Whether any lane of a mask is set.
    Any(Value),
    /// Picks lanes, by number, from two vectors laid end to end.
    Shuffle(Value, Value, Vec<u32>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Callee {
    /// A function of this module. It may fail.
    Function(FunctionId),
    /// A C function that the compiler knows, with its signature and effects.
    Routine(Routine),
    /// A user's C function, found by name when the code is loaded. No poll follows this call, so
    /// the caller may hold a lock.
    Foreign(ExternalId),
    /// A C function at this address.
    Indirect(Value),
}

named_enum! {
    /// What may be assumed about the iterations of a counted loop.
    Schedule {
        Serial = "serial",
        /// No iteration reads what another writes, so they may run in lanes. The body sets only
        /// locals that it declares, and leaves the loop early only by failing.
        Independent = "independent",
        /// Iterations may run on several threads. The rules are those of an independent loop, but
        /// the body may update outer locals with `Stmt::Reduce`: each with one operation, and
        /// without reading it.
        Parallel = "parallel",
        /// A loop of an array statement, or one like it. No iteration of it, or of an elementwise loop
        /// inside it, touches memory that another writes. It may still turn out to fail or to call.
        Elementwise = "elementwise",
        /// No iteration touches memory that another writes, and each is long enough to be a task. They
        /// may run on several threads if that pays, even if one fails.
        Shareable = "shareable",
    }
}

named_enum! {
    /// Who can call a function from outside its module, and how.
    #[derive(Default)]
    Linkage {
        #[default]
        Private = "private",
        /// Takes the context pointer before its own parameters, and leaves a failure there.
        Entry = "entry",
        /// A plain C function. If it needs a context it makes a blank one, so it is never
        /// interrupted, and a failure that escapes it only makes it return zero.
        C = "c",
    }
}

/// `for index in (start..end).step_by(step)`, over `i64`.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct For {
    pub label: Label,
    pub index: Value,
    pub start: Value,
    pub end: Value,
    /// Positive. `end + step` must not overflow.
    pub step: u32,
    pub schedule: Schedule,
    pub body: Block,
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub enum Stmt {
    Let(Value, Expr),
    /// Declares a local with its first value. The narrower its block, the more often the
    /// vectoriser can keep it uniform.
    Var(Local, Value),
    Set(Local, Value),
    /// Folds a value into a local. A parallel loop may do so in any fixed order.
    Reduce(ReduceOp, Local, Value),
    /// The counterpart of `Expr::Load`. Of lanes that share an address, the highest wins.
    Store {
        address: Value,
        value: Value,
        mask: Option<Value>,
        origin: OriginId,
    },
    /// On a scalar at a naturally aligned address.
    Atomic {
        result: Value,
        op: AtomicOp,
        address: Value,
        operands: Vec<Value>,
    },
    Call {
        results: Vec<Value>,
        callee: Callee,
        arguments: Vec<Value>,
        origin: OriginId,
    },
    If {
        condition: Value,
        then: Block,
        otherwise: Block,
    },
    /// Does nothing, and says that its block seldom runs: a branch to it stays a branch, however
    /// short it is, and its code goes out of line.
    Rare,
    /// Does nothing, and says that the memory at this scalar address, which may be any, is about to
    /// be read. In lanes it stands for the memory of all, if they are neighbours.
    Prefetch(Value),
    /// Accounts for this many iterations of work (an `i64` from 0 up), and fails if the call has
    /// been cancelled. Passes insert it; front ends do not.
    Poll(Value),
    Block {
        label: Label,
        body: Block,
    },
    /// Repeats until something leaves it.
    Loop {
        label: Label,
        body: Block,
    },
    For(For),
    /// Goes to the end of a block or a loop.
    Break(Label),
    /// Goes to a loop's next iteration.
    Continue(Label),
    Return(Vec<Value>),
    /// Raises the site's exception, with `i64` values for its message.
    Fail {
        site: SiteId,
        values: Vec<Value>,
    },
    /// Runs `handler` if `body` fails.
    Try {
        body: Block,
        handler: Block,
    },
    /// In a `catch` block, fails again with what was caught.
    Reraise,
    /// Runs `cleanup` however `body` is left. Control can leave `cleanup` only at its end.
    Finally {
        body: Block,
        cleanup: Block,
    },
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Function {
    pub name: String,
    pub linkage: Linkage,
    /// Whether nothing writes the memory that the function reads through its first parameter.
    pub has_constant_frame: bool,
    /// Whether it does too little of a call's work to be worth optimising.
    pub is_cold: bool,
    pub parameters: Vec<Value>,
    pub results: Vec<Scalar>,
    pub body: Block,
    value_types: Vec<Type>,
    local_types: Vec<Type>,
    label_spans: Vec<Option<Span>>,
    /// See [`Self::make_fast`].
    fast_values: BTreeSet<Value>,
    fast_totals: BTreeSet<Local>,
    pub(crate) origins: Origins,
}

/// Covers all that decides the function's machine code, which its place in the source does not.
impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let Self {
            name,
            linkage,
            has_constant_frame,
            is_cold,
            parameters,
            results,
            body,
            value_types,
            local_types,
            label_spans,
            fast_values,
            fast_totals,
            origins: _,
        } = self;
        (fast_values, fast_totals).hash(state);
        (name, linkage, has_constant_frame, is_cold, parameters, results, body).hash(state);
        (value_types, local_types, Vec::from_iter(label_spans.iter().map(Option::is_some)))
            .hash(state);
    }
}

impl Function {
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    pub fn new_value(&mut self, ty: impl Into<Type>) -> Value {
        self.value_types.push(ty.into());
        Value::new(self.value_types.len() - 1)
    }

    pub fn new_local(&mut self, ty: impl Into<Type>) -> Local {
        self.local_types.push(ty.into());
        Local::new(self.local_types.len() - 1)
    }

    /// A loop of the user's gives its place in the source, for `explain`.
    pub fn new_label(&mut self, span: Option<Span>) -> Label {
        self.label_spans.push(span);
        Label::new(self.label_spans.len() - 1)
    }

    pub fn type_of(&self, value: Value) -> Type {
        self.value_types[value.index()]
    }

    pub fn local_type(&self, local: Local) -> Type {
        self.local_types[local.index()]
    }

    pub fn label_span(&self, label: Label) -> Option<Span> {
        self.label_spans[label.index()]
    }

    pub fn value_count(&self) -> usize {
        self.value_types.len()
    }

    pub fn local_count(&self) -> usize {
        self.local_types.len()
    }

    pub fn label_count(&self) -> usize {
        self.label_spans.len()
    }

    /// Lets the passes trade accuracy for speed in all the arithmetic that the function has so far.
    ///
    /// Each operation bears its own mark, so that it keeps the rules of the function that it was
    /// written in, wherever it is inlined. A pass that drops a mark loses only speed.
    pub fn make_fast(&mut self) {
        let Self { body, value_types, fast_values, fast_totals, .. } = self;
        crate::visit::walk(body, &mut |stmt| match stmt {
            Stmt::Let(value, expr) if expr.may_be_fast(value_types[value.index()]) => {
                fast_values.insert(*value);
            }
            Stmt::Reduce(_, total, _) => _ = fast_totals.insert(*total),
            _ => {}
        });
    }

    /// Whether the operation that defines `value` may be fused, reordered or approximated.
    pub fn is_fast(&self, value: Value) -> bool {
        self.fast_values.contains(&value)
    }

    pub fn has_fast_values(&self) -> bool {
        !self.fast_values.is_empty()
    }

    pub fn mark_fast_if(&mut self, value: Value, is_fast: bool) {
        self.fast_values.extend(is_fast.then_some(value));
    }

    /// Whether each `Stmt::Reduce` into `total` is a fast operation.
    pub fn is_fast_total(&self, total: Local) -> bool {
        self.fast_totals.contains(&total)
    }

    pub fn mark_fast_total_if(&mut self, total: Local, is_fast: bool) {
        self.fast_totals.extend(is_fast.then_some(total));
    }
}

impl Expr {
    /// Whether [`Function::make_fast`] bears on this operation, whose result has the type `ty`.
    pub fn may_be_fast(&self, ty: Type) -> bool {
        ty.scalar.is_float() && matches!(self, Self::Binary(..) | Self::Math(..))
    }

    /// Whether the result depends on the operands alone, so that equal expressions can be merged
    /// and moved.
    pub fn is_pure(&self) -> bool {
        !matches!(
            self,
            Self::Get(_) | Self::Load { .. } | Self::Slot(_) | Self::CaughtSite | Self::CaughtValue
        )
    }
}
