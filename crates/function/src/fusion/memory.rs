//! Says which memory each array of a function may lie in, and which a statement may write to.

use hotloop_ir::Scalar;
use rustc_hash::FxHashMap;

use super::Functions;
use crate::typed::{Function, Header, Op, Operand, Stmt, Value, Word, walk};

/// The bit of [`Roots::outside`] for global arrays. The one below it stands for all later parameters.
const GLOBALS: usize = 63;

/// The places from which some memory may come.
#[derive(Clone, Default, PartialEq)]
pub struct Roots {
    /// A bit for each parameter. Any two of these may be the same memory.
    outside: u64,
    /// The operations that have made it in this function.
    pub sites: Vec<Value>,
    /// Whether it may be any, as what is read from a container may.
    pub is_unknown: bool,
}

impl Roots {
    pub fn unknown() -> Self {
        Self { is_unknown: true, ..Self::default() }
    }

    fn outside(bit: usize) -> Self {
        Self { outside: 1 << bit, ..Self::default() }
    }

    fn site(value: Value) -> Self {
        Self { sites: vec![value], ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn has_outside(&self) -> bool {
        self.outside != 0
    }

    pub fn add(&mut self, other: &Self) {
        self.outside |= other.outside;
        self.is_unknown |= other.is_unknown;
        for site in &other.sites {
            self.sites.extend((!self.sites.contains(site)).then_some(*site));
        }
    }

    pub fn may_meet(&self, other: &Self) -> bool {
        (self.is_unknown && !other.is_empty())
            || (other.is_unknown && !self.is_empty())
            || (self.has_outside() && other.has_outside())
            || self.sites.iter().any(|site| other.sites.contains(site))
    }
}

/// The words of an operand that point into memory. Owners are not among them.
pub fn pointers(operand: &Operand) -> impl Iterator<Item = Word> {
    let parts = if operand.dtype().is_some() { Vec::new() } else { operand.ty.parts() };
    let both = parts.into_iter().zip(operand.words.iter().copied());
    both.filter(|(part, _)| part.scalar == Scalar::Ptr && !part.is_owner).map(|it| it.1)
}

/// The word that names an array: the address of its first element.
pub fn name_of(array: &Operand) -> Word {
    array.words[1]
}

/// It ignores the order of statements, so all that one operation ever makes counts as one place.
pub struct Memory {
    pointers: FxHashMap<Word, Roots>,
    locals: Vec<Roots>,
}

impl Memory {
    pub fn of(function: &Function, functions: &Functions) -> Self {
        let locals = vec![Roots::default(); function.locals.len()];
        let mut this = Self { pointers: FxHashMap::default(), locals };
        for (position, (_, value)) in function.parameters.iter().enumerate() {
            this.define(function, *value, |_| Roots::outside(position.min(GLOBALS - 1)));
        }
        // Values are defined before they are used, so only a local can carry news backward.
        loop {
            let before = this.locals.clone();
            this.note(function, &function.body.body, functions);
            if this.locals == before {
                return this;
            }
        }
    }

    fn define(&mut self, function: &Function, value: Value, roots: impl FnOnce(&Self) -> Roots) {
        if function.type_of(value).has_owners() {
            let roots = roots(self);
            self.pointers.extend(pointers(&function.operand(value)).map(|it| (it, roots.clone())));
        }
    }

    /// Takes in the values that some statements of `function` define.
    pub fn note(&mut self, function: &Function, block: &[Stmt], functions: &Functions) {
        for statement in block {
            if let Stmt::Nested(Header::Elements(elements), _) = statement {
                for (at, array) in (0..).zip(&elements.arrays) {
                    self.pointers.insert(Word::Of(elements.views, 2 * at + 1), self.roots(array));
                }
            }
            statement.blocks(|inner| crate::with_room(|| self.note(function, inner, functions)));
            match statement {
                Stmt::Let { value, op, operands, .. } => self
                    .define(function, *value, |this| this.result(*value, op, operands, functions)),
                Stmt::If { value, arms, .. } => {
                    self.define(function, *value, |it| it.all(arms.iter().map(|arm| &arm.result)))
                }
                Stmt::Declare(local, value) | Stmt::Set(local, value) => {
                    let roots = self.roots(value);
                    self.locals[local.0].add(&roots);
                }
                _ => {}
            }
        }
    }

    fn result(&self, value: Value, op: &Op, operands: &[Operand], functions: &Functions) -> Roots {
        match op {
            Op::Allocate | Op::OnStack | Op::Unallocated | Op::ThreadState => Roots::site(value),
            Op::Get(local) => self.locals[local.0].clone(),
            _ if op.gives_view() || matches!(op, Op::Pure(_) | Op::Pick) => self.all(operands),
            Op::Call(callee) if let Some(summary) = functions.summary(*callee) => {
                let mut roots = self.at_call(&summary.result, operands);
                roots.sites.extend(summary.result.sites.first().map(|_| value));
                roots
            }
            _ => Roots::unknown(),
        }
    }

    /// What a callee's roots are to its caller, apart from those that the callee makes.
    fn at_call(&self, theirs: &Roots, arguments: &[Operand]) -> Roots {
        let is_meant = |it: &(usize, _)| theirs.outside >> it.0.min(GLOBALS - 1) & 1 != 0;
        let mut roots = self.all(arguments.iter().enumerate().filter(is_meant).map(|it| it.1));
        roots.outside |= theirs.outside & 1 << GLOBALS;
        roots.is_unknown |= theirs.is_unknown;
        roots
    }

    pub fn roots(&self, operand: &Operand) -> Roots {
        self.all([operand])
    }

    pub fn all<'a>(&self, operands: impl IntoIterator<Item = &'a Operand>) -> Roots {
        let mut roots = Roots::default();
        for word in operands.into_iter().flat_map(pointers) {
            match (word, self.pointers.get(&word)) {
                (_, Some(known)) => roots.add(known),
                (Word::ZERO, _) => {}
                (Word::Constant(_), _) => roots.add(&Roots::outside(GLOBALS)),
                (Word::Of(..), None) => roots.is_unknown = true,
            }
        }
        roots
    }

    /// The elements of arrays that some statements may change.
    pub fn writes(&self, block: &[Stmt], functions: &Functions) -> Roots {
        let mut written = Roots::default();
        walk(block, &mut |statement| {
            written.add(&match statement {
                Stmt::Let { op, operands, .. } => match op {
                    Op::Store | Op::Atomic(_) => self.roots(&operands[0]),
                    Op::CallFortran(_) | Op::Sort(_) | Op::CallRoutine(_) => self.all(operands),
                    Op::Call(callee) if let Some(summary) = functions.summary(*callee) => {
                        self.at_call(&summary.writes, operands)
                    }
                    _ if op.leaves_arrays_alone() => return,
                    _ => Roots::unknown(),
                },
                Stmt::Yield(_) | Stmt::Nested(Header::Yields(_), _) => Roots::unknown(),
                _ => return,
            });
        });
        written
    }

    /// The memory to which this statement itself may leave a reference where no root shows it, as in a
    /// container. The library takes addresses only to look at them.
    pub fn kept_by(&self, statement: &Stmt, is_library: bool, functions: &Functions) -> Roots {
        let keeps = match statement {
            Stmt::Let { op: Op::Call(callee), .. } => {
                functions.summary(*callee).is_none_or(|summary| summary.keeps_arguments)
            }
            Stmt::Let { op: Op::Address, .. } => !is_library,
            Stmt::Let { op, .. } => !op.only_borrows(),
            Stmt::Yield(_) | Stmt::Raise { .. } | Stmt::Nested(Header::Yields(_), _) => true,
            _ => false,
        };
        let mut kept = Roots::default();
        if keeps {
            statement.operands(|operand| kept.add(&self.roots(operand)));
        }
        kept
    }
}
