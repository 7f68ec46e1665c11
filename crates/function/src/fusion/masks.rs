//! Turns an assignment through a mask, of elements that the same mask has picked, into one loop.
//!
//! The picked arrays all have one length and one order, so the element at each place that the mask
//! picks depends only on those at that place.
//!
//! ```text
//! z[m] = z[m] * z[m] + c[m]     =>    for each place: if m: z = z * z + c
//! ```

use hotloop_ir::{Schedule, Span};
use rustc_hash::FxHashSet;

use super::Functions;
use super::lifetimes::Lifetimes;
use super::memory::{Memory, name_of};
use super::recipe::{Producer, Recipe, element_type, load_all, view_type};
use super::sequence::rewrite_each;
use crate::typed::{
    Arm, Block, Elements, Function, Header, Op, Operand, Pure, Role, Stmt, Value, Word, any,
    walk_mut,
};
use crate::{Layout, Type};

/// Says whether it has changed anything.
pub fn run(function: &mut Function, functions: &mut Functions) -> bool {
    if !any(&function.body.body, |it| matches!(it, Stmt::Let { op: Op::Placed, .. })) {
        return false;
    }
    let (memory, lifetimes) = (Memory::of(function, functions), Lifetimes::of(function));
    let (mut body, mut has_changed) = (std::mem::take(&mut function.body.body), false);
    let mut merger = Merger { function, functions, memory, lifetimes };
    rewrite_each(&mut body, &[], &mut |sequence, result| {
        for position in 0..sequence.slots.len() {
            has_changed |= merger.merge(&mut sequence.slots, position, result).is_some();
        }
    });
    function.body.body = body;
    has_changed
}

/// The operands of a slot's [`Op::Picked`] or [`Op::Placed`]: the array, the mask and the vector.
fn marked(slot: &Block, is_placed: bool) -> Option<(&[Operand; 3], Span)> {
    slot.iter().find_map(|statement| match statement {
        Stmt::Let { op: op @ (Op::Picked | Op::Placed), operands, span, .. }
            if matches!(op, Op::Placed) == is_placed =>
        {
            operands[..].try_into().ok().zip(*span)
        }
        _ => None,
    })
}

fn value_of(word: Word) -> Option<Value> {
    if let Word::Of(value, _) = word { Some(value) } else { None }
}

struct Merger<'a, 'p> {
    function: &'a mut Function,
    functions: &'a mut Functions<'p>,
    memory: Memory,
    lifetimes: Lifetimes,
}

impl Merger<'_, '_> {
    /// Rewrites the assignment that the slot at `placed` ends, if there is one and it has that form.
    fn merge(&mut self, slots: &mut [Block], placed: usize, result: &[Word]) -> Option<()> {
        let ([target, mask, vector], span) =
            marked(&slots[placed], true).map(|it| (it.0.clone(), it.1))?;
        let fill = (0..placed).rev().find_map(|at| match slots[at].last()? {
            Stmt::Nested(Header::Elements(elements), body)
                if elements.role.stores() && name_of(&elements.arrays[0]) == name_of(&vector) =>
            {
                Some((at, Producer::new(elements, body, self.functions)))
            }
            _ => None,
        });
        let (filled, producer) = match fill {
            Some((at, producer)) => (Some(at), Some(producer.filter(|it| it.tables.is_empty())?)),
            None => (None, None),
        };
        let picked = producer.as_ref().map_or(vec![vector.clone()], |it| it.sources.clone());
        // A mark follows its call, and both go.
        let (mut dropped, mut sources) =
            (Vec::from_iter([placed - 1, placed].into_iter().chain(filled)), Vec::new());
        let mut starts = Vec::new();
        for vector in &picked {
            let (at, [array, ..]) = (0..placed).rev().find_map(|at| {
                let (operands @ [_, own, result], _) = marked(&slots[at], false)?;
                (name_of(result) == name_of(vector) && name_of(own) == name_of(&mask))
                    .then_some((at, operands))
            })?;
            dropped.extend([at - 1, at]);
            sources.push(array.clone());
            starts.push(at);
        }
        let is_call =
            |at: usize| any(&slots[at], |it| matches!(it, Stmt::Let { op: Op::Call(_), .. }));
        starts.iter().chain([&placed]).all(|mark| is_call(mark - 1)).then_some(())?;
        let first = *dropped.iter().min().filter(|_| !sources.is_empty())?;
        let vectors = picked.iter().chain([&vector]).map(|it| value_of(name_of(it)));
        let mut gone = vectors.collect::<Option<FxHashSet<_>>>()?;
        let read = self.memory.all(sources.iter().chain([&mask]));
        for (at, slot) in slots.iter().enumerate().skip(first) {
            let is_gone = |word: &Word| value_of(*word).is_some_and(|value| gone.contains(&value));
            let is_use = |it: &Stmt| {
                !matches!(it, Stmt::Own { .. } | Stmt::Let { op: Op::Keep, .. }) && it.uses(is_gone)
            };
            match &slot[..] {
                _ if dropped.contains(&at) => {}
                [
                    Stmt::Let {
                        value,
                        op: op @ (Op::Broadcast | Op::CheckStretch(_) | Op::Allocate),
                        operands,
                        ..
                    },
                ] if operands.iter().flat_map(|it| &it.words).all(is_gone)
                    && (gone.contains(value) || !matches!(op, Op::Allocate)) =>
                {
                    gone.insert(*value);
                    dropped.push(at);
                }
                _ if any(slot, is_use) => return None,
                _ if at < placed && self.memory.writes(slot, self.functions).may_meet(&read) => {
                    return None;
                }
                _ => {}
            }
        }
        let is_gone = |word: &Word| value_of(*word).is_some_and(|value| gone.contains(&value));
        let is_defined = |value: &Value| {
            dropped.iter().any(|at| {
                any(&slots[*at], |it| matches!(it, Stmt::Let { value: own, .. } if own == value))
            })
        };
        if result.iter().any(is_gone) || !gone.iter().all(is_defined) {
            return None;
        }
        let recipe = producer.map(|producer| producer.extract(self.function, self.functions));
        if recipe.iter().flat_map(|it| &it.captured).flat_map(|it| &it.words).any(is_gone) {
            return None;
        }

        for at in dropped {
            slots[at].retain(|statement| matches!(statement, Stmt::Own { .. }));
        }
        for slot in &mut slots[first..] {
            walk_mut(slot, &mut |it| {
                it.words_mut(|word| *word = if is_gone(word) { Word::ZERO } else { *word })
            });
        }
        let arrays = [&target, &mask].into_iter().chain(&sources);
        let arrays = arrays.map(|it| it.clone().with_shape(target.shape())).collect();
        let assignment = self.assignment(arrays, recipe, span);
        self.memory.note(self.function, std::slice::from_ref(&assignment), self.functions);
        slots[placed].insert(0, assignment);
        for (start, source) in starts.into_iter().zip(sources.chunks(1)) {
            self.lifetimes.extend(self.function, slots, start..=placed, source);
        }
        Some(())
    }

    /// `arrays` are the target, the mask and the sources. Without a recipe, the one source is copied.
    fn assignment(&mut self, arrays: Vec<Operand>, recipe: Option<Recipe>, span: Span) -> Stmt {
        let function = &mut *self.function;
        let (views, all) = function.new_value(Type::tuple(arrays.iter().map(view_type)));
        let (all, mut body, mut then) = (all.members(), Vec::new(), Vec::new());
        let condition =
            function.push(&mut body, Op::Load, vec![all[1].clone()], Type::BOOL).words[0];
        // Loads need no mask in vector code, and so come first.
        let loaded = load_all(function, &mut body, all[2..].into());
        let mut element = match recipe {
            Some(recipe) => recipe.apply(function, &mut then, loaded),
            None => loaded[0].clone(),
        };
        let ty = element_type(&all[0]);
        if element.ty != ty {
            element = function.push(&mut then, Op::Pure(Pure::Cast), vec![element], ty);
        }
        function.push(&mut then, Op::Store, vec![all[0].clone(), element], Type::None);
        let arms = Box::new([then, Vec::new()].map(|body| Arm { body, result: Operand::none() }));
        body.push(Stmt::If { condition, arms, value: function.new_value(Type::None).0 });
        let elements = Elements {
            label: function.new_label(),
            span,
            shape: Operand::ints(arrays[0].shape()),
            layout: arrays[0].array().map_or(Layout::Any, |ty| ty.layout),
            arrays,
            views,
            schedule: Schedule::Elementwise,
            role: Role::assign(true),
            window: None,
        };
        Stmt::Nested(Header::Elements(elements), body)
    }
}
