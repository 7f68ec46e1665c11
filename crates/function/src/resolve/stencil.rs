//! Where a stencil's kernel indexes its parameters, and by how much.
//!
//! The offsets say how wide a border the stencil leaves. They are read from the text, as in Numba,
//! so a branch counts even if inference drops it.

use hotloop_syntax::ast::{Constant, Expr, ExprKind, Operator, StmtKind, UnaryOp};
use hotloop_syntax::visit::{walk_expressions, walk_statements};

use super::{FunctionScope, Resolution, Symbol, fold_literals};

/// How many variables and operators are followed to find an offset. It also ends a cycle.
const MAX_STEPS: usize = 64;

pub struct Kernel<'a> {
    pub resolution: &'a Resolution,
    pub scope: &'a FunctionScope,
}

/// Gives the value of a parameter or a global that an expression names, if that is a known integer.
pub type Lookup<'a> = &'a mut dyn FnMut(&Expr) -> Option<i64>;

impl<'a> Kernel<'a> {
    /// The index of each subscript of a parameter.
    pub fn indices_of(&self, parameter: Symbol) -> Vec<&'a Expr> {
        let mut indices = Vec::new();
        walk_expressions(&self.scope.tree.body, &mut |expr| {
            if let ExprKind::Subscript { value, slice } = &expr.kind
                && self.resolution.symbol(value) == Some(parameter)
            {
                indices.push(&**slice);
            }
        });
        indices
    }

    /// A target that is an element or a slice of a parameter.
    pub fn store_to(&self, parameter: Symbol) -> Option<&'a Expr> {
        let targets = self.assignments().into_iter().flat_map(|(target, _)| items_of(target));
        targets.into_iter().find(|target| match &target.kind {
            ExprKind::Subscript { value, .. } => self.resolution.symbol(value) == Some(parameter),
            _ => false,
        })
    }

    /// Whether a parameter is assigned, or can be reached by another name. A subscript could then
    /// not be told to be relative by looking at it.
    pub fn is_renamed(&self, parameter: Symbol) -> bool {
        let variable = self.resolution.variable(parameter);
        let mut values = self.assignments().into_iter().flat_map(|(_, value)| items_of(value));
        variable.is_captured
            || !variable.has_one_binding
            || values.any(|value| self.resolution.symbol(value) == Some(parameter))
    }

    /// The offset along each axis, if all are constant.
    pub fn offsets(&self, index: &'a Expr, look_up: Lookup) -> Option<Vec<i64>> {
        let items = match &self.definition(index).unwrap_or(index).kind {
            ExprKind::Tuple(items) => &items[..],
            _ => std::slice::from_ref(index),
        };
        items.iter().map(|item| self.integer(item, look_up, &mut { MAX_STEPS })).collect()
    }

    fn integer(&self, expr: &'a Expr, look_up: Lookup, steps: &mut usize) -> Option<i64> {
        *steps = steps.checked_sub(1)?;
        match &expr.kind {
            _ if let Some(Constant::Int(value)) = fold_literals(expr) => value.try_into().ok(),
            _ if let Some(value) = self.definition(expr) => self.integer(value, look_up, steps),
            ExprKind::Name(_) => look_up(expr),
            ExprKind::UnaryOp { op: UnaryOp::USub, operand } => {
                self.integer(operand, look_up, steps)?.checked_neg()
            }
            ExprKind::BinOp { left, op, right } => {
                let left = self.integer(left, look_up, steps)?;
                let right = self.integer(right, look_up, steps)?;
                match op {
                    Operator::Add => left.checked_add(right),
                    Operator::Sub => left.checked_sub(right),
                    Operator::Mult => left.checked_mul(right),
                    _ => None,
                }
            }
            _ => None,
        }
    }

    /// The one expression that is ever assigned to the variable that `name` is.
    fn definition(&self, name: &Expr) -> Option<&'a Expr> {
        let symbol = self.resolution.symbol(name)?;
        let variable = self.resolution.variable(symbol);
        let is_it = |(target, _): &(&Expr, _)| self.resolution.symbol(target) == Some(symbol);
        let (_, value) = self.assignments().into_iter().find(is_it)?;
        (variable.has_one_binding && variable.cell.is_none()).then_some(value)
    }

    /// Each target, with the value that is assigned to it or that updates it.
    fn assignments(&self) -> Vec<(&'a Expr, &'a Expr)> {
        let mut found = Vec::new();
        walk_statements(&self.scope.tree.body, &mut |statement| match &statement.kind {
            StmtKind::Assign { targets, value } => {
                found.extend(targets.iter().map(|target| (target, value)))
            }
            StmtKind::AugAssign { target, value, .. }
            | StmtKind::AnnAssign { target, value: Some(value), .. } => found.push((target, value)),
            _ => {}
        });
        found
    }
}

/// The items of a display, at any depth, or else the expression itself.
fn items_of(expr: &Expr) -> Vec<&Expr> {
    match &expr.kind {
        ExprKind::Tuple(items) | ExprKind::List(items) => items.iter().flat_map(items_of).collect(),
        _ => vec![expr],
    }
}
