//! Variables. Each has a local for every type that it takes, and the path says which is current.

use std::rc::Rc;

use hotloop_ir::ErrorKind;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::infer::context::Context;
use crate::infer::error::{Error, Result, refuse};
use crate::infer::loader::Source;
use crate::infer::solution::JoinPoint;
use crate::infer::walk::cells::clear_cell;
use crate::infer::walk::closures::{invalidate_closures, share};
use crate::infer::walk::joins::carry_to_handlers;
use crate::infer::walk::states::{Binding, State, States};
use crate::resolve::{Location, Resolution, Symbol};
use crate::typed::{Local, Operand, Stmt, Word};
use crate::{Internal, Type};

/// The locals of a function's body, or of a parallel loop's.
#[derive(Default)]
struct Storage {
    locals: Vec<Local>,
    by_type: FxHashMap<(Symbol, Type), Local>,
    bound_flags: FxHashMap<Symbol, Local>,
    /// The variables that have been made to own something.
    owning: FxHashSet<Symbol>,
}

pub struct Variables {
    /// What is known here of each variable, or `None` if no path leads here.
    pub path: Option<States>,
    /// Where the `try` statements around this place go on after a failure.
    pub handlers: Vec<JoinPoint>,
    /// Tells apart the copies of a statement in unrolled loops.
    pub copy: usize,
    /// Whether one of the user's loops is around this place.
    pub is_in_loop: bool,
    resolution: Rc<Resolution>,
    storage: Storage,
    /// That of the function, inside a parallel loop.
    outer: Option<Storage>,
}

impl Variables {
    pub fn new(source: &Source) -> Self {
        let (handlers, copy, storage, outer) = Default::default();
        Self {
            path: Some(States::default()),
            handlers,
            copy,
            is_in_loop: false,
            resolution: source.resolution.clone(),
            storage,
            outer,
        }
    }

    pub fn is_reached(&self) -> bool {
        self.path.is_some()
    }

    pub fn name(&self, symbol: Symbol) -> Rc<str> {
        self.resolution.variable(symbol).name.clone()
    }

    pub fn state(&self, symbol: Symbol) -> Option<&State> {
        self.path.as_ref()?.get(symbol)
    }

    pub fn binding(&self, symbol: Symbol) -> Option<Rc<Binding>> {
        self.path.as_ref()?.binding(symbol)
    }

    /// The allocation site of a variable's cell, if it has one.
    pub fn cell(&self, symbol: Symbol) -> Option<Location> {
        let State::Bound(binding) = self.state(symbol)? else { return None };
        if let Type::Internal(Internal::Nonlocal(site), _) = binding.value.ty {
            Some(site)
        } else {
            None
        }
    }

    pub fn set_state(&mut self, symbol: Symbol, state: impl Into<Option<State>>) {
        if let Some(path) = &mut self.path {
            path.set(symbol, state);
        }
    }

    pub fn begin_region(&mut self) {
        self.outer = Some(std::mem::take(&mut self.storage));
    }

    pub fn end_region(&mut self) -> Vec<Local> {
        std::mem::replace(&mut self.storage, self.outer.take().unwrap_or_default()).locals
    }

    pub fn local(&mut self, cx: &mut Context, symbol: Symbol, ty: &Type) -> Local {
        let (name, Storage { locals, by_type, .. }) = (self.name(symbol), &mut self.storage);
        *by_type.entry((symbol, ty.clone())).or_insert_with(|| {
            locals.push(cx.builder.new_local(name, ty.clone()));
            locals[locals.len() - 1]
        })
    }

    fn bound_flag(&mut self, cx: &mut Context, symbol: Symbol) -> Local {
        let (name, Storage { locals, bound_flags, .. }) = (self.name(symbol), &mut self.storage);
        *bound_flags.entry(symbol).or_insert_with(|| {
            locals.push(cx.builder.new_local(format!("{name}.is_bound").into(), Type::BOOL));
            locals[locals.len() - 1]
        })
    }

    pub fn set_bound(&mut self, cx: &mut Context, symbol: Symbol, is_bound: Operand) {
        let flag = self.bound_flag(cx, symbol);
        cx.builder.set(flag, is_bound);
    }

    /// The binding of a variable of which only the type is known.
    pub fn unknown(
        &mut self,
        cx: &mut Context,
        symbol: Symbol,
        ty: &Type,
        is_certain: bool,
    ) -> Binding {
        let (local, bound_flag) =
            (Some(self.local(cx, symbol, ty)), (!is_certain).then(|| self.bound_flag(cx, symbol)));
        Binding {
            value: Operand::new(ty.clone(), Vec::new()),
            local,
            bound_flag,
            is_inherited: false,
        }
    }

    /// The type of a variable that some path has not assigned, and whether this one has.
    pub fn if_assigned(&self, cx: &mut Context, symbol: Symbol) -> Option<(Type, Word)> {
        let Some(State::Bound(binding)) = self.state(symbol) else { return None };
        let is_plain = !binding.is_inherited && !cx.solution().is_peeled(symbol);
        let flag = binding.bound_flag.filter(|_| is_plain)?;
        Some((binding.value.ty.clone(), cx.builder.get(flag).words[0]))
    }

    /// A variable's value, or its cell if it has one.
    pub fn read(&self, cx: &mut Context, symbol: Symbol) -> Result<Operand> {
        let name = self.name(symbol);
        match self.state(symbol) {
            Some(State::Bound(binding)) if !binding.is_inherited => {
                if let Some(flag) = binding.bound_flag {
                    let problem = match cx.solution().is_peeled(symbol) {
                        true => {
                            "has no value, as a loop ended before it could change its type; \
                            give it that type before the loop"
                        }
                        false => "has no value here",
                    };
                    let (is_bound, message) =
                        (cx.builder.get(flag), format!("the variable '{name}' {problem}"));
                    cx.fail_unless(is_bound.words[0], ErrorKind::UnboundLocal, &message, &[]);
                }
                Ok(binding.read(&mut cx.builder))
            }
            Some(State::Conflict(types)) => {
                cx.solution().read_in_conflict.insert(symbol);
                refuse!(
                    cx, "'{name}' is {} on one path to here and {} on another", types[0], types[1];
                    "give it one type on every path, or use two names"
                )
            }
            Some(State::Bound(_)) if cx.solution().carried_in_parallel.insert(symbol) => {
                cx.solution().has_changed = true;
                Err(Error::Consequent)
            }
            Some(State::Racy | State::Bound(_)) => refuse!(
                cx, "'{name}' would get its value from another iteration of a prange loop";
                "update it only by one of += -= *= /= &= |= ^= min max and read it after the \
                loop, or assign it first in each iteration, or use range"
            ),
            Some(State::Stale(captured)) => Err(share(cx, *captured)),
            Some(State::Undeclared) => refuse!(
                cx, "'{name}' is assigned in an objmode block, which gives no type for it";
                "add one, as in objmode({name}=\"float64\")"
            ),
            Some(State::Failed) => Err(Error::Consequent),
            None if self.resolution.variable(symbol).function == cx.source().scope.id => {
                let error = cx.error(format!("'{name}' is read before it is given a value"));
                let help = "assign to it first; if it is meant to be a global, pass it in and \
                    return its new value";
                Err(error.help(help).undetermined())
            }
            None => refuse!(cx, "the name '{name}' is not defined"),
        }
    }

    /// Makes a variable own what its new value needs, and let go of the rest.
    fn own(&mut self, cx: &mut Context, variable: Symbol, value: &Operand, may_move: bool) {
        let needs_owning = !value.is_stable && value.ty.has_owners();
        if needs_owning || self.storage.owning.contains(&variable) {
            self.storage.owning.insert(variable);
            let value = if needs_owning { value.clone() } else { Operand::none() };
            cx.builder.push(Stmt::Own { variable, name: self.name(variable), value, may_move });
        }
    }

    /// `is_final` says that nothing assigns it again. With `may_move`, the variable may take a
    /// temporary's reference for its own.
    pub fn bind(
        &mut self,
        cx: &mut Context,
        symbol: Symbol,
        mut value: Operand,
        is_final: bool,
        may_move: bool,
    ) -> Result<()> {
        self.own(cx, symbol, &value, may_move);
        // What is assigned once, outside every block, stays visible and needs no local.
        let local =
            (!is_final || cx.builder.depth() > 0).then(|| self.local(cx, symbol, &value.ty));
        if let Some(local) = local {
            cx.builder.set(local, value.clone());
            if self.binding(symbol).is_none_or(|old| old.bound_flag.is_some()) {
                self.set_bound(cx, symbol, Operand::bool(true));
            }
        }
        (value.is_stable, value.strength) = (value.is_stable || is_final, value.strength.stored());
        self.set_state(
            symbol,
            State::from(Binding { value, local, bound_flag: None, is_inherited: false }),
        );
        carry_to_handlers(cx, self, symbol)
    }

    /// Gives an iteration of a parallel loop its own copy of a variable.
    pub fn inherit(&mut self, cx: &mut Context, symbol: Symbol) {
        let Some(outer) = self.binding(symbol) else { return };
        let (value, local) = (outer.read(&mut cx.builder), self.local(cx, symbol, &outer.value.ty));
        let own = self.unknown(cx, symbol, &value.ty, outer.bound_flag.is_none());
        cx.builder.set(local, value);
        let is_bound = outer.bound_flag.map_or(Operand::bool(true), |flag| cx.builder.get(flag));
        self.set_bound(cx, symbol, is_bound);
        self.set_state(symbol, State::from(Binding { is_inherited: true, ..own }));
    }

    /// Takes away a variable's value, if it has one.
    pub fn unbind(&mut self, cx: &mut Context, symbol: Symbol) -> Result<()> {
        if self.cell(symbol).is_some() {
            let cell = self.read(cx, symbol)?;
            return clear_cell(cx, &self.name(symbol), &cell);
        }
        self.path.iter_mut().for_each(|path| invalidate_closures(cx, path, symbol));
        self.own(cx, symbol, &Operand::none(), false);
        self.set_bound(cx, symbol, Operand::bool(false));
        self.set_state(symbol, None);
        Ok(())
    }
}
