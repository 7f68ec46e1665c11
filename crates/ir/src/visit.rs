//! Generic traversal: the operands of an expression, and the operands and blocks of a statement.

use crate::{Block, Callee, Expr, Function, Label, Local, Routine, Stmt, Value};

/// Writes each traversal once for shared and once for mutable access.
macro_rules! traversals {
    ($operands:ident, $definitions:ident, $blocks:ident $(, $mutable:tt)?) => {
        impl Expr {
            pub fn $operands(&$($mutable)? self, mut visit: impl FnMut(&$($mutable)? Value)) {
                match self {
                    Self::Const(_)
                    | Self::Get(_)
                    | Self::Slot(_)
                    | Self::TableAddress(_)
                    | Self::Symbol(_)
                    | Self::FunctionAddress(_)
                    | Self::Context
                    | Self::CaughtSite
                    | Self::CaughtValue
                    | Self::Iota => {}
                    Self::Unary(_, a)
                    | Self::Convert(a)
                    | Self::ConvertOrLeast(a)
                    | Self::Bitcast(a)
                    | Self::Widen(_, a)
                    | Self::Narrow(_, a)
                    | Self::Lookup(_, a)
                    | Self::Splat(a)
                    | Self::Any(a) => visit(a),
                    Self::Binary(_, a, b)
                    | Self::Compare(_, a, b)
                    | Self::Library(_, a, b)
                    | Self::Offset(a, b)
                    | Self::Shuffle(a, b, _) => [a, b].into_iter().for_each(visit),
                    Self::Select(a, b, c) | Self::Fma(a, b, c) => {
                        [a, b, c].into_iter().for_each(visit)
                    }
                    Self::Math(_, arguments) => arguments.into_iter().for_each(visit),
                    Self::Load { address, mask } => {
                        [address].into_iter().chain(mask).for_each(visit)
                    }
                }
            }
        }

        impl Stmt {
            /// The values that this statement reads, not counting the blocks inside it.
            pub fn $operands(&$($mutable)? self, mut visit: impl FnMut(&$($mutable)? Value)) {
                match self {
                    Self::Let(_, expr) => expr.$operands(visit),
                    Self::Var(_, value) | Self::Set(_, value) | Self::Reduce(_, _, value) => {
                        visit(value)
                    }
                    Self::If { condition: value, .. } => visit(value),
                    Self::Poll(value) | Self::Prefetch(value) => visit(value),
                    Self::Store { address, value, mask, .. } => {
                        [address, value].into_iter().chain(mask).for_each(visit)
                    }
                    Self::Atomic { address, operands, .. } => {
                        [address].into_iter().chain(operands).for_each(visit)
                    }
                    Self::Call { callee, arguments, .. } => {
                        if let Callee::Indirect(address) = callee {
                            visit(address);
                        }
                        arguments.into_iter().for_each(visit)
                    }
                    Self::For(counted) => {
                        visit(&$($mutable)? counted.start);
                        visit(&$($mutable)? counted.end);
                    }
                    Self::Return(values) | Self::Fail { values, .. } => {
                        values.into_iter().for_each(visit)
                    }
                    Self::Block { .. }
                    | Self::Loop { .. }
                    | Self::Break(_)
                    | Self::Continue(_)
                    | Self::Try { .. }
                    | Self::Rare
                    | Self::Reraise
                    | Self::Finally { .. } => {}
                }
            }

            /// The values that this statement defines, a loop's index among them.
            pub fn $definitions(&$($mutable)? self, mut visit: impl FnMut(&$($mutable)? Value)) {
                match self {
                    Self::Let(result, _) | Self::Atomic { result, .. } => visit(result),
                    Self::Call { results, .. } => results.into_iter().for_each(visit),
                    Self::For(counted) => visit(&$($mutable)? counted.index),
                    _ => {}
                }
            }

            /// The blocks directly inside this statement.
            pub fn $blocks(&$($mutable)? self) -> impl Iterator<Item = &$($mutable)? Block> {
                let (first, second) = match self {
                    Self::If { then: a, otherwise: b, .. }
                    | Self::Try { body: a, handler: b }
                    | Self::Finally { body: a, cleanup: b } => (Some(a), Some(b)),
                    Self::Block { body, .. } | Self::Loop { body, .. } => {
                        (Some(body), None)
                    }
                    Self::For(counted) => (Some(&$($mutable)? counted.body), None),
                    _ => (None, None),
                };
                first.into_iter().chain(second)
            }
        }
    };
}

traversals!(operands, definitions, blocks);
traversals!(operands_mut, definitions_mut, blocks_mut, mut);

impl Stmt {
    /// The label of a block or a loop.
    pub fn label(&self) -> Option<Label> {
        match self {
            Self::Block { label, .. } | Self::Loop { label, .. } => Some(*label),
            Self::For(counted) => Some(counted.label),
            _ => None,
        }
    }

    /// The local that this statement declares, reads or updates.
    pub fn local_mut(&mut self) -> Option<&mut Local> {
        match self {
            Self::Var(local, _)
            | Self::Set(local, _)
            | Self::Reduce(_, local, _)
            | Self::Let(_, Expr::Get(local)) => Some(local),
            _ => None,
        }
    }

    /// The label that this statement bears or leaves by.
    pub fn label_mut(&mut self) -> Option<&mut Label> {
        match self {
            Self::Block { label, .. }
            | Self::Loop { label, .. }
            | Self::Break(label)
            | Self::Continue(label) => Some(label),
            Self::For(counted) => Some(&mut counted.label),
            _ => None,
        }
    }

    pub fn is_loop(&self) -> bool {
        matches!(self, Self::Loop { .. } | Self::For(_))
    }

    /// Whether this statement itself sends control elsewhere.
    pub fn is_exit(&self) -> bool {
        use Stmt::*;
        matches!(self, Break(_) | Continue(_) | Return(_) | Fail { .. } | Reraise)
    }

    /// Whether this redirects an array statement's stores to a stand-in, or copies that back. Without
    /// both, the stores go straight to the elements that they reach in the end.
    pub fn is_about_stand_in(&self) -> bool {
        use Routine::{CopyBack, StandIn};
        let calls = |it: &Self| {
            matches!(it, Self::Call { callee: Callee::Routine(StandIn | CopyBack), .. })
        };
        matches!(self, Self::If { then, .. } if then.iter().any(calls))
    }

    /// Whether control can reach the statement after this one.
    pub fn falls_through(&self) -> bool {
        let breaks_to = |label, body| any(body, &mut |stmt| *stmt == Self::Break(label));
        match self {
            Self::If { then: a, otherwise: b, .. } | Self::Try { body: a, handler: b } => {
                falls_through(a) || falls_through(b)
            }
            Self::Block { label, body } => falls_through(body) || breaks_to(*label, body),
            Self::Loop { label, body } => breaks_to(*label, body),
            Self::Finally { body, .. } => falls_through(body),
            _ => !self.is_exit(),
        }
    }
}

/// Whether control can reach the end of `block`.
pub fn falls_through(block: &[Stmt]) -> bool {
    block.iter().rev().all(Stmt::falls_through)
}

/// Visits every statement at every depth, outer ones first.
pub fn walk<'a>(block: &'a [Stmt], visit: &mut impl FnMut(&'a Stmt)) {
    for stmt in block {
        visit(stmt);
        stmt.blocks().for_each(|inner| walk(inner, visit));
    }
}

/// Visits every statement at every depth, outer ones first.
pub fn walk_mut(block: &mut [Stmt], visit: &mut impl FnMut(&mut Stmt)) {
    for stmt in block {
        visit(stmt);
        stmt.blocks_mut().for_each(|inner| walk_mut(inner, visit));
    }
}

/// Whether a statement at any depth passes `test`.
pub fn any(block: &[Stmt], test: &mut impl FnMut(&Stmt) -> bool) -> bool {
    block.iter().any(|stmt| test(stmt) || stmt.blocks().any(|inner| any(inner, test)))
}

impl Function {
    /// Whether any statement reads `value`.
    pub fn reads(&self, value: Value) -> bool {
        any(&self.body, &mut |stmt| {
            let mut found = false;
            stmt.operands(|operand| found |= *operand == value);
            found
        })
    }
}
