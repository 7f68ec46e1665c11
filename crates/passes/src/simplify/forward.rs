//! The forward walk: it rebuilds a function, reusing what is already known at each statement.

use std::collections::BTreeMap;

use hotloop_ir::visit::{falls_through, walk};
use hotloop_ir::{Block, Builder, Expr, Function, Label, Local, Stmt, Type, Value, evaluate};
use rustc_hash::FxHashMap;

use super::structure;
use crate::{control, cost};

/// Both sides of a branch are computed, and the result selected, up to this many operations.
const MAX_SELECTED_OPERATIONS: u32 = 16;

pub(super) fn run(function: Function) -> Function {
    let locals = vec![None; function.local_count()];
    let (builder, body) = Builder::resume(function);
    let (replacements, definitions, available, in_scope, conditions, decided, overwritten) =
        Default::default();
    let mut simplifier = Simplifier {
        builder,
        replacements,
        definitions,
        available,
        in_scope,
        conditions,
        decided,
        locals,
        overwritten,
    };
    simplifier.statements(body);
    simplifier.builder.finish()
}

/// A pure expression with its type, and whether it is marked as fast.
type Operation = (Type, Expr, bool);

pub(super) struct Simplifier {
    pub builder: Builder,
    replacements: FxHashMap<Value, Value>,
    definitions: FxHashMap<Value, Expr>,
    /// The pure expressions in scope, and their keys in order of definition.
    available: FxHashMap<Operation, Value>,
    in_scope: Vec<Operation>,
    /// The outcomes of the branches that led here, and their conditions in order.
    conditions: FxHashMap<Value, bool>,
    decided: Vec<Value>,
    /// The value that each local is known to hold.
    locals: Vec<Option<Value>>,
    /// An undo log for `locals`, which the end of each block plays back.
    overwritten: Vec<(Local, Option<Value>)>,
}

impl Simplifier {
    pub fn definition(&self, value: Value) -> Option<&Expr> {
        self.definitions.get(&value)
    }

    /// A value that equals `expr`, new only if it must be.
    pub fn emit(&mut self, ty: Type, expr: Expr) -> Value {
        self.emit_marked(ty, expr, false)
    }

    /// As [`Self::emit`], for an operation that may be marked as fast.
    pub fn emit_marked(&mut self, ty: Type, mut expr: Expr, is_fast: bool) -> Value {
        let builder = &self.builder;
        let known = |value| Some((builder.scalar_of(value), builder.constant_of(value)?));
        if let Some(bits) = evaluate::lane(&expr, ty.scalar, known) {
            expr = Expr::Const(bits);
        }
        if let Expr::Get(local) = expr {
            return self.locals[local.index()].unwrap_or_else(|| {
                let value = self.builder.get(local);
                self.know(local, Some(value));
                value
            });
        }
        if !expr.is_pure() {
            return self.builder.emit(ty, expr);
        }
        let is_fast = is_fast && expr.may_be_fast(ty);
        let key = (ty, expr, is_fast);
        let known = self.available.get(&key).copied();
        if let Some(value) = known.or_else(|| self.apply_identity(ty, &key.1, is_fast)) {
            return value;
        }
        let value = self.builder.emit(ty, key.1.clone());
        self.builder.function.mark_fast_if(value, is_fast);
        self.definitions.insert(value, key.1.clone());
        self.in_scope.push(key.clone());
        self.available.insert(key, value);
        value
    }

    fn know(&mut self, local: Local, value: Option<Value>) {
        let before = std::mem::replace(&mut self.locals[local.index()], value);
        if before != value {
            self.overwritten.push((local, before));
        }
    }

    fn decide(&mut self, (condition, outcome): (Value, bool)) {
        self.conditions.insert(condition, outcome);
        self.decided.push(condition);
    }

    /// Returns whether control reaches the end.
    fn statements(&mut self, block: Block) -> bool {
        block.into_iter().all(|stmt| self.statement(stmt))
    }

    /// Simplifies a block of its own. What is known only inside it is then forgotten.
    fn block(&mut self, block: Block, condition: Option<(Value, bool)>) -> Block {
        let before = (self.in_scope.len(), self.decided.len(), self.overwritten.len());
        condition.into_iter().for_each(|known| self.decide(known));
        self.builder.open();
        self.statements(block);
        for key in self.in_scope.drain(before.0..) {
            self.available.remove(&key);
        }
        for condition in self.decided.drain(before.1..) {
            self.conditions.remove(&condition);
        }
        for (local, value) in self.overwritten.drain(before.2..).rev() {
            self.locals[local.index()] = value;
        }
        self.builder.close()
    }

    fn forget_assignments(&mut self, stmt: &Stmt) {
        walk(std::slice::from_ref(stmt), &mut |inner| {
            if let Stmt::Set(local, _) | Stmt::Reduce(_, local, _) = inner {
                self.know(*local, None);
            }
        });
    }

    /// Appends a statement whose blocks are simplified, and says whether control passes it.
    fn finish(&mut self, stmt: Stmt) -> bool {
        self.forget_assignments(&stmt);
        let continues = stmt.falls_through();
        self.builder.push(stmt);
        continues
    }

    fn statement(&mut self, mut stmt: Stmt) -> bool {
        stmt.operands_mut(|value| {
            while let Some(replacement) = self.replacements.get(value) {
                *value = *replacement;
            }
        });
        match stmt {
            Stmt::Let(value, expr) => {
                self.builder.function.follow(self.builder.function.origin_of(value));
                let replacement = self.emit_marked(
                    self.builder.type_of(value),
                    expr,
                    self.builder.function.is_fast(value),
                );
                self.replacements.insert(value, replacement);
                true
            }
            Stmt::Var(local, value) | Stmt::Set(local, value) => {
                self.know(local, Some(value));
                self.builder.push(stmt);
                true
            }
            Stmt::If { condition, then, otherwise } => self.branch(condition, then, otherwise),
            Stmt::Block { label, body } => self.labelled(label, body),
            _ => {
                // A loop's body, a handler or a cleanup may start after any assignment in here.
                self.forget_assignments(&stmt);
                for inner in stmt.blocks_mut() {
                    *inner = self.block(std::mem::take(inner), None);
                }
                self.finish(stmt)
            }
        }
    }

    fn labelled(&mut self, label: Label, body: Block) -> bool {
        let (before, inside) = structure::shrink_block(label, body);
        if !self.statements(before) {
            return false;
        }
        inside.is_empty() || {
            let body = self.block(inside, None);
            self.finish(Stmt::Block { label, body })
        }
    }

    fn branch(&mut self, condition: Value, then: Block, otherwise: Block) -> bool {
        let earlier = self.conditions.get(&condition).copied();
        if let Some(outcome) = self.builder.constant_of(condition).map(|bits| bits != 0).or(earlier)
        {
            return self.statements(if outcome { then } else { otherwise });
        }
        let then = self.block(then, Some((condition, true)));
        let otherwise = self.block(otherwise, Some((condition, false)));
        if is_selectable(&then, &otherwise) {
            self.select_between(condition, [then, otherwise]);
            return true;
        }
        match (falls_through(&then), falls_through(&otherwise)) {
            (true, true) => {}
            (outcome, _) => self.decide((condition, outcome)),
        }
        self.finish(Stmt::If { condition, then, otherwise })
    }

    /// Computes both branches, and then sets each local that either would have set.
    fn select_between(&mut self, condition: Value, branches: [Block; 2]) {
        let mut outcomes: BTreeMap<Local, [Option<Value>; 2]> = BTreeMap::new();
        let mut declared = Vec::new();
        for (side, branch) in branches.into_iter().enumerate() {
            // Reads that follow an assignment have been forwarded, so assignments can wait.
            for stmt in branch {
                match stmt {
                    Stmt::Var(local, _) => declared.push(local),
                    Stmt::Set(local, _) if declared.contains(&local) => {}
                    Stmt::Set(local, value) => {
                        outcomes.entry(local).or_default()[side] = Some(value)
                    }
                    _ => drop(self.statement(stmt)),
                }
            }
        }
        for (local, sides) in outcomes {
            let ty = self.builder.function.local_type(local);
            let [a, b] = sides.map(|side| side.unwrap_or_else(|| self.emit(ty, Expr::Get(local))));
            let lanes =
                if ty.is_vector() { Expr::Splat(condition) } else { Expr::Bitcast(condition) };
            let condition = self.emit(ty.with_scalar(hotloop_ir::Scalar::Bool), lanes);
            let selected = self.builder.function.new_value(ty);
            self.statement(Stmt::Let(selected, Expr::Select(condition, a, b)));
            self.statement(Stmt::Set(local, selected));
        }
    }
}

fn is_selectable(then: &[Stmt], otherwise: &[Stmt]) -> bool {
    let is_plain = |stmt: &Stmt| match stmt {
        Stmt::Let(_, expr) => control::is_cheap(expr),
        _ => matches!(stmt, Stmt::Var(..) | Stmt::Set(..)),
    };
    then.iter().chain(otherwise).all(is_plain)
        && cost::of_block(then).operations + cost::of_block(otherwise).operations
            <= MAX_SELECTED_OPERATIONS
}
