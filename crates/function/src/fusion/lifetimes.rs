//! Keeps an array alive when it comes to be read later than it was.

use std::ops::RangeInclusive;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::resolve::Symbol;
use crate::typed::{Block, Function, Op, Operand, Stmt, Value, Word, any, walk};

/// The words of an operand that are owners.
pub fn owners(operand: &Operand) -> impl Iterator<Item = Word> {
    let both = operand.ty.parts().into_iter().zip(operand.words.iter().copied());
    both.filter(|(part, _)| part.is_owner).map(|it| it.1)
}

/// Who holds the references of a function.
#[derive(Default)]
pub struct Lifetimes {
    /// For the owner of each view, that of the array which it was first taken from.
    bases: FxHashMap<Word, Word>,
    /// The names of the variables that hold each owner.
    holders: FxHashMap<Word, Vec<Rc<str>>>,
    /// The owners that may outlast their variables to the end of a statement.
    kept: FxHashSet<Word>,
    parameters: FxHashSet<Value>,
    /// The arrays that have no block on the heap.
    ownerless: FxHashSet<Value>,
}

impl Lifetimes {
    pub fn of(function: &Function) -> Self {
        let parameters = function.parameters.iter().map(|it| it.1).collect();
        let mut this = Self { parameters, ..Self::default() };
        this.note(function, &function.body.body);
        this
    }

    /// Takes in some statements of `function`.
    pub fn note(&mut self, function: &Function, block: &[Stmt]) {
        walk(block, &mut |statement| match statement {
            Stmt::Let { value, op, operands, .. } if function.type_of(*value).has_owners() => {
                let own = Word::Of(*value, 0);
                match op {
                    Op::Subscript | Op::Strided | Op::Stretch => {
                        self.bases.insert(own, self.base(operands[0].words[0]));
                    }
                    Op::Get(local) => {
                        self.hold(&function.operand(*value), &function.locals[local.0].0)
                    }
                    Op::OnStack | Op::Unallocated => _ = self.ownerless.insert(*value),
                    _ => {}
                }
            }
            Stmt::Let { op: Op::Keep, operands, .. } => {
                let kept = Vec::from_iter(owners(&operands[0]).map(|owner| self.base(owner)));
                self.kept.extend(kept);
            }
            Stmt::Own { name, value, .. } => self.hold(value, name),
            _ => {}
        });
    }

    fn hold(&mut self, value: &Operand, name: &Rc<str>) {
        for owner in owners(value) {
            self.holders.entry(self.base(owner)).or_default().push(name.clone());
        }
    }

    fn base(&self, owner: Word) -> Word {
        self.bases.get(&owner).copied().unwrap_or(owner)
    }

    /// Whether an owner needs no reference in this function.
    pub fn lasts(&self, owner: Word) -> bool {
        match self.base(owner) {
            Word::Of(value, _) => {
                self.parameters.contains(&value) || self.ownerless.contains(&value)
            }
            Word::Constant(_) => true,
        }
    }

    /// Makes `arrays` last through a range of slots. They are alive at its start.
    pub fn extend(
        &self,
        function: &mut Function,
        slots: &mut [Block],
        range: RangeInclusive<usize>,
        arrays: &[Operand],
    ) {
        let is_safe = |owner: Word| {
            let (base, slots) = (self.base(owner), &slots[range.clone()]);
            let is_held = |names: &Vec<Rc<str>>| {
                let lets_go =
                    |it: &Stmt| matches!(it, Stmt::Own { name, .. } if names.contains(name));
                !self.kept.contains(&base) && !slots.iter().any(|slot| any(slot, lets_go))
            };
            self.lasts(owner) || self.holders.get(&base).is_some_and(is_held)
        };
        let at_risk = arrays.iter().filter(|array| !owners(array).all(is_safe));
        let at_risk = Vec::from_iter(at_risk.cloned());
        if !at_risk.is_empty() {
            // No variable of the source has so high a number.
            let variable = Symbol(usize::MAX - function.new_label().0);
            let own =
                |value| Stmt::Own { variable, name: "<operands>".into(), value, may_move: false };
            slots[*range.start()].insert(0, own(Operand::tuple(&at_risk)));
            slots[*range.end()].push(own(Operand::none()));
        }
    }
}
