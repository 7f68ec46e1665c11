//! Finds the pointer parameters through which a function may write.
//!
//! Each pointer gets a set of *origins*: the pointer parameters of its function that it may derive
//! from, or new memory. Sets ignore control flow, but a callee is summarised in terms of its own
//! parameters, so two calls of it are not confused.
//!
//! What a C function writes is seen only if it is a routine that copies or sorts. The prelude gives BLAS and
//! LAPACK only new arrays to write to, or ones that its own code writes to as well.

use std::ops::{BitOr, BitOrAssign};

use crate::{
    CallGraph, Callee, Effect, Expr, Function, FunctionId, Module, Scalar, Stmt, Value, visit,
};

/// A bit for each pointer parameter. The last two stand for all further ones, and for [`NEW`].
type Roots = u128;

/// Memory that the call has allocated.
const NEW: Roots = 1 << 127;

fn root(pointer: usize) -> Roots {
    1 << pointer.min(126)
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Origins {
    /// The roots that it may point into.
    direct: Roots,
    /// Those that it may have been loaded from, in one step or several.
    loaded: Roots,
}

impl Origins {
    fn of(direct: Roots) -> Self {
        Self { direct, loaded: 0 }
    }

    fn roots(self) -> Roots {
        self.direct | self.loaded
    }

    fn load(self) -> Self {
        Self { direct: 0, loaded: self.roots() }
    }
}

impl BitOr for Origins {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self { direct: self.direct | other.direct, loaded: self.loaded | other.loaded }
    }
}

impl BitOrAssign for Origins {
    fn bitor_assign(&mut self, other: Self) {
        *self = *self | other;
    }
}

#[derive(Clone, Default, PartialEq)]
struct Summary {
    written: Origins,
    /// The pointers that are put in memory.
    stored: Origins,
    results: Vec<Origins>,
}

/// The pointer parameters through which a function may write.
pub struct Writes(Roots);

impl Writes {
    pub fn of(module: &Module, function: FunctionId) -> Self {
        let order = CallGraph::new(module).callees_first([function]);
        let mut summaries = vec![Summary::default(); module.functions.len()];
        // Only recursion needs more than one round.
        let mut is_fixed_point = false;
        while !std::mem::replace(&mut is_fixed_point, true) {
            for id in &order {
                let summary = summarise(module.function(*id), &summaries);
                is_fixed_point &= summary == summaries[id.index()];
                summaries[id.index()] = summary;
            }
        }
        let Summary { written, stored, .. } = summaries[function.index()];
        // A pointer that was loaded may be any that was stored.
        Self(written.roots() | if written.loaded == 0 { 0 } else { stored.roots() })
    }

    /// Whether it may write to what its pointer parameter with this number leads to.
    pub fn through(&self, pointer: usize) -> bool {
        self.0 & root(pointer) != 0
    }
}

fn summarise(function: &Function, summaries: &[Summary]) -> Summary {
    let is_pointer = |value: &Value| function.type_of(*value).scalar == Scalar::Ptr;
    let mut values = vec![Origins::default(); function.value_count()];
    let mut locals = vec![Origins::default(); function.local_count()];
    let pointers = function.parameters.iter().filter(|value| is_pointer(value));
    pointers
        .enumerate()
        .for_each(|(pointer, value)| values[value.index()] = Origins::of(root(pointer)));
    let results = vec![Origins::default(); function.results.len()];
    let mut summary = Summary { results, ..Summary::default() };
    // Values are defined before they are used, so only a local can carry news backward.
    let mut is_fixed_point = false;
    while !std::mem::replace(&mut is_fixed_point, true) {
        visit::walk(&function.body, &mut |stmt| match stmt {
            Stmt::Let(value, expr) => {
                values[value.index()] = match expr {
                    Expr::Get(local) => locals[local.index()],
                    Expr::Slot(_) => Origins::of(NEW),
                    Expr::Load { address, .. } if is_pointer(value) => {
                        values[address.index()].load()
                    }
                    Expr::Load { .. } | Expr::Compare(..) => Origins::default(),
                    Expr::Offset(base, _) => values[base.index()],
                    _ => {
                        let mut all = Origins::default();
                        expr.operands(|operand| all |= values[operand.index()]);
                        all
                    }
                }
            }
            Stmt::Var(local, value) | Stmt::Set(local, value) => {
                let wider = locals[local.index()] | values[value.index()];
                is_fixed_point &= wider == std::mem::replace(&mut locals[local.index()], wider);
            }
            Stmt::Store { address, value, .. } => {
                summary.written |= values[address.index()];
                if is_pointer(value) {
                    summary.stored |= values[value.index()];
                }
            }
            Stmt::Atomic { address, .. } => summary.written |= values[address.index()],
            Stmt::Call {
                callee: callee @ (Callee::Routine(_) | Callee::Foreign(_)),
                arguments,
                results,
                ..
            } => {
                if callee.has(Effect::Copies) || callee.has(Effect::Rearranges) {
                    summary.written |= values[arguments[0].index()];
                }
                for result in results.iter().filter(|value| is_pointer(value)) {
                    values[result.index()] = Origins::of(NEW);
                }
            }
            Stmt::Call { callee: Callee::Function(id), arguments, results, .. } => {
                let passed = arguments.iter().filter(|value| is_pointer(value));
                let passed: Vec<_> = passed.map(|value| values[value.index()]).collect();
                let here = |theirs: Roots| {
                    let meant = passed.iter().enumerate().filter(|(at, _)| theirs & root(*at) != 0);
                    meant.fold(Origins::of(theirs & NEW), |all, (_, own)| all | *own)
                };
                let here = |theirs: Origins| here(theirs.direct) | here(theirs.loaded).load();
                let callee = &summaries[id.index()];
                summary.written |= here(callee.written);
                summary.stored |= here(callee.stored);
                for (result, theirs) in results.iter().zip(&callee.results) {
                    values[result.index()] = here(*theirs);
                }
            }
            Stmt::Return(returned) => {
                for (all, value) in summary.results.iter_mut().zip(returned) {
                    *all |= values[value.index()];
                }
            }
            _ => {}
        });
    }
    summary
}
