//! Cuts a loop's body at one inner loop, so that the three parts can run in loops of their own.
//!
//! What a later part needs from the first is computed again if it is only arithmetic on indices.
//! Anything else passes through memory on the stack (*scalar expansion*).

use hotloop_ir::{Builder, For, Local, Scalar, Stmt, Value};
use rustc_hash::FxHashSet;

use super::writer::{Instance, Writer};
use crate::captures::Captures;
use crate::control::element;
use crate::loops::carried::assigned;
use crate::polynomial::Polynomial;

#[derive(Clone, Copy)]
pub(super) enum Saved {
    Value(Value),
    Local(Local),
}

pub(super) struct Phases<'a> {
    pub prologue: &'a [Stmt],
    pub inner: &'a For,
    pub epilogue: &'a [Stmt],
    pub recomputed: Vec<&'a Stmt>,
    pub saved: Vec<(Saved, Scalar)>,
    /// For each of those, its array on the stack.
    pub slots: Vec<Value>,
}

impl<'a> Phases<'a> {
    /// `None` unless the statement at `position` is a loop whose bounds are only arithmetic.
    pub fn new(builder: &Builder, body: &'a [Stmt], position: usize) -> Option<Self> {
        let (prologue, rest) = body.split_at_checked(position)?;
        let [Stmt::For(inner), epilogue @ ..] = rest else { return None };
        let used = Captures::of(rest, None);
        let (mut from_data, mut recomputed, mut saved) =
            (FxHashSet::default(), Vec::new(), Vec::new());
        for stmt in prologue {
            match *stmt {
                Stmt::Let(value, ref expr) => {
                    let mut is_arithmetic = expr.is_pure();
                    expr.operands(|operand| is_arithmetic &= !from_data.contains(operand));
                    if is_arithmetic {
                        recomputed.push(stmt);
                        continue;
                    }
                    from_data.insert(value);
                    if used.values.contains(&value) {
                        saved.push((Saved::Value(value), builder.scalar_of(value)));
                    }
                }
                Stmt::Var(local, _) if used.locals.contains(&local) => {
                    saved.push((Saved::Local(local), builder.function.local_type(local).scalar));
                }
                _ => {}
            }
        }
        let has_bounds = !from_data.contains(&inner.start) && !from_data.contains(&inner.end);
        has_bounds.then_some(Self {
            prologue,
            inner,
            epilogue,
            recomputed,
            saved,
            slots: Vec::new(),
        })
    }

    /// What one iteration keeps on the stack.
    pub fn bytes(&self) -> u32 {
        self.saved.iter().map(|saved| saved.1.bytes()).sum()
    }

    /// Makes room for this many iterations.
    pub fn reserve(&mut self, builder: &mut Builder, count: u32) {
        self.slots = self.saved.iter().map(|saved| builder.slot(count * saved.1.bytes())).collect();
    }

    /// Saves all that later parts need, at position `at`.
    pub fn save(&self, builder: &mut Builder, instance: &Instance, at: &Polynomial) {
        self.save_some(builder, instance, at, |_| true);
    }

    /// Saves what the inner loop changes.
    pub fn update(&self, builder: &mut Builder, instance: &Instance, at: &Polynomial) {
        let changed = assigned(&self.inner.body);
        self.save_some(
            builder,
            instance,
            at,
            |it| matches!(it, Saved::Local(it) if changed.contains(&it)),
        );
    }

    fn save_some(
        &self,
        builder: &mut Builder,
        instance: &Instance,
        at: &Polynomial,
        is_wanted: impl Fn(Saved) -> bool,
    ) {
        let at = at.emit(builder);
        for (&(saved, scalar), slot) in self.saved.iter().zip(&self.slots) {
            let value = match saved {
                _ if !is_wanted(saved) => continue,
                Saved::Value(value) => instance.value(value),
                Saved::Local(local) => builder.get(instance.renaming.locals[&local]),
            };
            let address = element(builder, *slot, at, scalar.bytes());
            builder.store(address, value);
        }
    }

    /// Repeats the prologue's arithmetic on indices.
    pub fn recompute(&self, writer: &mut Writer, instance: &mut Instance) {
        self.recomputed.iter().for_each(|stmt| writer.statement(instance, stmt));
    }

    /// Gives `instance` all that the prologue would.
    pub fn restore(&self, writer: &mut Writer, instance: &mut Instance, at: &Polynomial) {
        self.recompute(writer, instance);
        let (builder, renaming) = (&mut *writer.builder, &mut instance.renaming);
        let at = at.emit(builder);
        for (&(saved, scalar), slot) in self.saved.iter().zip(&self.slots) {
            let address = element(builder, *slot, at, scalar.bytes());
            let loaded = builder.load(scalar, address);
            match saved {
                Saved::Value(value) => _ = renaming.values.insert(value, loaded),
                Saved::Local(local) => _ = renaming.locals.insert(local, builder.var(loaded)),
            }
        }
    }
}
