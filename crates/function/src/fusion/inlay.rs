//! Rewrites the uses of an array that is no longer stored, so that each computes what it reads.
//!
//! A view of the array becomes the same view of each source. A callee is copied, and the copy is given
//! the sources too.

use hotloop_ir::Schedule;
use rustc_hash::FxHashMap;

use super::Functions;
use super::memory::name_of;
use super::recipe::{
    Recipe, element_type, element_word, load_all, parameter, part_type, position_among, view_type,
};
use crate::typed::{
    Block, Elements, Function, FunctionId, Header, Op, Operand, Role, Stmt, Substitution, Value,
    Word, retain,
};
use crate::{Layout, Type, with_room};

/// Tells which of the views that inlays have made in one function are the same.
#[derive(Default)]
pub struct Views {
    /// The name of the first view with each type and operands.
    first: FxHashMap<Vec<(Type, Vec<Word>)>, Word>,
    /// For the name of each later one, that name.
    same: FxHashMap<Word, Word>,
}

impl Views {
    fn name(&self, view: &Operand) -> Word {
        self.same.get(&name_of(view)).copied().unwrap_or(name_of(view))
    }

    fn note(&mut self, view: &Operand, operands: &[Operand]) {
        let mut key =
            vec![(view.ty.clone(), [&[self.name(&operands[0])], operands[0].shape()].concat())];
        key.extend(operands[1..].iter().map(|it| (it.ty.clone(), it.words.clone())));
        self.same.insert(name_of(view), *self.first.entry(key).or_insert(name_of(view)));
    }

    fn are_same(&self, a: &Operand, b: &Operand) -> bool {
        self.name(a) == self.name(b) && a.ty == b.ty && a.shape() == b.shape()
    }
}

/// What the array, or a view of it, is computed from.
#[derive(Clone)]
pub struct Sources {
    pub arrays: Vec<Operand>,
    /// Whether they have the shape of the view, and are not only broadcast to it.
    pub are_views: bool,
}

impl Sources {
    /// The arrays, for a use at which the extents come first in `words`.
    fn at(&self, words: &[Word]) -> Vec<Operand> {
        let shaped = |array: &Operand| match self.are_views {
            true => array.clone().with_shape(&words[..array.shape().len()]),
            false => array.clone(),
        };
        self.arrays.iter().map(shaped).collect()
    }
}

pub struct Inlay<'a, 'p> {
    pub function: &'a mut Function,
    pub functions: &'a mut Functions<'p>,
    pub views: &'a mut Views,
    pub recipe: Recipe,
    /// By the name of the array, and of each view of it.
    pub sources: FxHashMap<Word, Sources>,
}

impl Inlay<'_, '_> {
    pub fn block(&mut self, block: &mut Block) {
        for mut statement in std::mem::take(block) {
            statement.blocks_mut(|inner| with_room(|| self.block(inner)));
            if statement.uses(|word| self.sources.contains_key(word)) {
                match &mut statement {
                    Stmt::Let { value, op: Op::Subscript, operands, .. } => {
                        self.subscript(*value, operands, block)
                    }
                    Stmt::Let { value, op: Op::Piece, operands, .. } => {
                        statement = self.piece(*value, operands, block)
                    }
                    Stmt::Let { op: Op::Call(callee), operands, .. } => {
                        *callee = self.call(*callee, operands)
                    }
                    _ => {}
                }
                if let Stmt::Nested(Header::Elements(elements), body) = &mut statement {
                    self.elements(elements, body);
                }
            }
            block.push(statement);
        }
    }

    fn sources_of(&self, array: &Operand) -> Option<Vec<Operand>> {
        Some(self.sources.get(&name_of(array))?.at(array.shape()))
    }

    fn view(&mut self, block: &mut Block, op: Op, operands: Vec<Operand>, ty: Type) -> Operand {
        let view = self.function.push(block, op, operands.clone(), ty);
        self.views.note(&view, &operands);
        view
    }

    fn subscript(&mut self, value: Value, operands: &[Operand], block: &mut Block) {
        let (whole, part) = (&operands[0], self.function.operand(value));
        let layout_of = |array: &Operand| array.array().map_or(Layout::Any, |ty| ty.layout);
        let mut arrays = self.sources_of(whole).unwrap_or_default();
        for source in &mut arrays {
            if source.shape() != whole.shape() {
                let ty = part_type(source, whole.shape().len(), Layout::Any);
                let operands = vec![source.clone(), Operand::ints(whole.shape())];
                *source = self.view(block, Op::Stretch, operands, ty).with_shape(whole.shape());
            }
            let is_alike = layout_of(source) == layout_of(whole);
            let layout = if is_alike { layout_of(&part) } else { Layout::Any };
            let ty = part_type(source, part.shape().len(), layout);
            *source = self.view(
                block,
                Op::Subscript,
                [std::slice::from_ref(source), &operands[1..]].concat(),
                ty,
            );
        }
        self.sources.insert(name_of(&part), Sources { arrays, are_views: true });
    }

    /// Makes the piece a buffer, and gives the loop that would copy the array's elements to it.
    fn piece(&mut self, value: Value, operands: &[Operand], block: &mut Block) -> Stmt {
        let [array, start, count, room @ ..] = operands else {
            unreachable!("a piece has operands")
        };
        let op = if room.is_empty() { Op::Allocate } else { Op::OnStack };
        let operands = [&[Operand::ints(&count.words)], room].concat();
        let span = Some(self.recipe.span);
        block.push(Stmt::Let { value, op, operands, span, place: span });
        let arrays = vec![self.function.operand(value), array.clone()];
        let (views, all) = self.function.new_value(Type::tuple(arrays.iter().map(view_type)));
        let (all, mut body) = (all.members(), Vec::new());
        let element =
            self.function.push(&mut body, Op::Load, vec![all[1].clone()], element_type(array));
        self.function.push(&mut body, Op::Store, vec![all[0].clone(), element], Type::None);
        let elements = Elements {
            label: self.function.new_label(),
            span: self.recipe.span,
            shape: Operand::ints(array.shape()),
            layout: Layout::C,
            arrays,
            views,
            schedule: Schedule::Elementwise,
            role: Role::Fill,
            window: Some(Operand::tuple(&[start.clone(), count.clone()])),
        };
        Stmt::Nested(Header::Elements(elements), body)
    }

    fn elements(&mut self, elements: &mut Elements, body: &mut Block) {
        let (mut arrays, mut positions) = (Vec::new(), Vec::new());
        // The target stays first, and apart from any source that is the same view.
        let first_source = usize::from(elements.role.stores());
        for array in &elements.arrays {
            let mut place = |array: Operand| {
                let mut known = arrays.iter().skip(first_source);
                let known = known.position(|it| self.views.are_same(it, &array));
                known.map(|at| at + first_source).unwrap_or_else(|| {
                    arrays.push(array);
                    arrays.len() - 1
                })
            };
            let own = self.sources_of(array).unwrap_or_else(|| vec![array.clone()]);
            positions.push(Vec::from_iter(own.into_iter().map(&mut place)));
        }
        let (views, all) = self.function.new_value(Type::tuple(arrays.iter().map(view_type)));
        let (all, mut names, mut start) = (all.members(), Substitution::default(), Vec::new());
        // For each of the loop's arrays that is computed, the element.
        let mut computed: Vec<Option<Operand>> = Vec::new();
        for ((at, array), positions) in (0..).zip(&elements.arrays).zip(positions) {
            let own = Vec::from_iter(positions.into_iter().map(|position| all[position].clone()));
            let earlier = position_among(&elements.arrays[..at as usize], array);
            computed.push(match earlier {
                _ if !self.sources.contains_key(&name_of(array)) => {
                    let words = (2 * at..).map(|word| Word::Of(elements.views, word));
                    words.zip(&own[0].words).for_each(|(old, new)| names.insert(old, *new));
                    None
                }
                Some(earlier) => computed[earlier].clone(),
                None => {
                    let items = load_all(self.function, &mut start, own);
                    Some(self.recipe.apply(self.function, &mut start, items))
                }
            });
        }
        retain(body, &mut |statement| {
            let Stmt::Let { value, op: Op::Load, operands, .. } = statement else { return true };
            let mut each = computed.iter().enumerate();
            let found = each.find(|it| element_word(elements, it.0) == name_of(&operands[0]));
            let element = found.and_then(|it| it.1.as_ref());
            element.inspect(|element| names.define(*value, &element.words)).is_none()
        });
        names.apply(body);
        body.splice(0..0, start);
        (elements.arrays, elements.views) = (arrays, views);
    }

    /// Adds what the recipe needs to `arguments`, and gives a copy of the callee that takes it.
    fn call(&mut self, callee: FunctionId, arguments: &mut Vec<Operand>) -> FunctionId {
        let mut function = self.functions.all[callee.0].clone();
        // The callee's word for each of the caller's. One that is passed twice gets one name.
        let (mut passed, mut names, mut met) =
            (FxHashMap::default(), Substitution::default(), Vec::new());
        for ((_, parameter), argument) in function.parameters.iter().zip(&*arguments) {
            for (at, word) in argument.words.iter().enumerate() {
                let own = Word::Of(*parameter, at as u32);
                let first =
                    if word.bits().is_some() { *word } else { *passed.entry(*word).or_insert(own) };
                names.insert(own, first);
                let sources = self.sources.get(word).filter(|_| first == own);
                met.extend(sources.map(|it| (own, it.at(&argument.words[at + 1..]))));
            }
        }
        let mut body = std::mem::take(&mut function.body.body);
        names.apply(&mut body);
        let mut pass = |operand: &Operand| {
            let mut operand = operand.clone();
            if let Type::Array(_) = operand.ty {
                // The caller keeps it alive.
                operand.words[0] = Word::ZERO;
            }
            if operand.words.iter().any(|word| word.bits().is_none() && !passed.contains_key(word))
            {
                let own = parameter(&mut function, operand.ty.clone()).words;
                let both = operand.words.iter().zip(own).filter(|it| it.0.bits().is_none());
                both.for_each(|(word, own)| _ = passed.entry(*word).or_insert(own));
                arguments.push(operand.clone());
            }
            operand.words.iter_mut().for_each(|word| *word = *passed.get(word).unwrap_or(word));
            operand
        };
        let captured = self.recipe.captured.iter().map(&mut pass).collect();
        let sources = met.into_iter().map(|(name, arrays)| {
            (name, Sources { arrays: arrays.iter().map(&mut pass).collect(), are_views: false })
        });
        let (sources, recipe) = (sources.collect(), Recipe { captured, ..self.recipe.clone() });
        let (views, functions) = (&mut Views::default(), &mut *self.functions);
        Inlay { function: &mut function, functions, views, recipe, sources }.block(&mut body);
        function.body.body = body;
        self.functions.add(function)
    }
}
