//! The states of a function's variables on one path.
//!
//! Every statement keeps a copy to go back to, and every join compares those of its paths. So
//! copies share the chunks in which nothing has changed.

use std::rc::Rc;

use crate::Type;
use crate::resolve::Symbol;
use crate::typed::{Builder, Local, Operand};

const CHUNK: usize = 32;

#[derive(Clone)]
pub enum State {
    Bound(Rc<Binding>),
    /// Paths give it types that have nothing in common.
    Conflict(Rc<[Type; 2]>),
    /// A parallel loop has assigned it, and no iteration's value is the last.
    Racy,
    /// It holds a closure with a copy of this variable, which has been assigned since.
    Stale(Symbol),
    /// An `objmode` block has assigned it, and gives no type for it.
    Undeclared,
    /// Its statement has an error.
    Failed,
}

#[derive(Clone)]
pub struct Binding {
    /// It has its words only if they are visible here. Otherwise they are read from `local`.
    pub value: Operand,
    pub local: Option<Local>,
    /// If some path leaves it unbound, the local that says whether this one did not.
    pub bound_flag: Option<Local>,
    /// Whether a parallel loop assigns it, and no path of this iteration has yet. It then has the
    /// value from before the loop, where a serial loop would see that of an earlier iteration.
    pub is_inherited: bool,
}

impl Binding {
    /// Its value, whether or not it is bound.
    pub fn read(&self, builder: &mut Builder) -> Operand {
        match self.local.filter(|_| self.value.words.len() != self.value.ty.word_count()) {
            Some(local) => Operand { words: builder.get(local).words, ..self.value.clone() },
            None => self.value.clone(),
        }
    }
}

impl From<Binding> for State {
    fn from(binding: Binding) -> Self {
        Self::Bound(Rc::new(binding))
    }
}

/// Whether two paths have one binding, which neither has changed since they parted.
pub fn is_same_binding(a: Option<&State>, b: Option<&State>) -> bool {
    matches!((a, b), (Some(State::Bound(a)), Some(State::Bound(b))) if Rc::ptr_eq(a, b))
}

#[derive(Clone, Default)]
pub struct States(Rc<Vec<Rc<[Option<State>; CHUNK]>>>);

impl States {
    pub fn get(&self, symbol: Symbol) -> Option<&State> {
        self.0.get(symbol.0 / CHUNK)?[symbol.0 % CHUNK].as_ref()
    }

    pub fn binding(&self, symbol: Symbol) -> Option<Rc<Binding>> {
        if let State::Bound(binding) = self.get(symbol)? { Some(binding.clone()) } else { None }
    }

    pub fn set(&mut self, symbol: Symbol, state: impl Into<Option<State>>) {
        let chunks = Rc::make_mut(&mut self.0);
        chunks.resize_with(chunks.len().max(symbol.0 / CHUNK + 1), Rc::default);
        Rc::make_mut(&mut chunks[symbol.0 / CHUNK])[symbol.0 % CHUNK] = state.into();
    }

    pub fn bindings(&self) -> Vec<(Symbol, Rc<Binding>)> {
        (0..self.0.len() * CHUNK)
            .map(Symbol)
            .filter_map(|it| Some((it, self.binding(it)?)))
            .collect()
    }

    /// Every variable whose states here and there differ, and perhaps some that have no binding.
    pub fn differences(&self, other: &Self) -> Vec<Symbol> {
        let is_shared =
            |at| self.0.get(at).zip(other.0.get(at)).is_some_and(|(a, b)| Rc::ptr_eq(a, b));
        let chunks = (0..self.0.len().max(other.0.len())).filter(|at: &usize| !is_shared(*at));
        let differs = |it: &Symbol| {
            self.get(*it).or(other.get(*it)).is_some()
                && !is_same_binding(self.get(*it), other.get(*it))
        };
        chunks.flat_map(|at| at * CHUNK..(at + 1) * CHUNK).map(Symbol).filter(differs).collect()
    }

    /// Takes over the variables that only `other` has.
    pub fn fill_from(&mut self, other: &Self) {
        for symbol in self.differences(other) {
            if self.get(symbol).is_none() {
                self.set(symbol, other.get(symbol).cloned());
            }
        }
    }
}
