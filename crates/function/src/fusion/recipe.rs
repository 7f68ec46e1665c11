//! Makes a function of the body of a loop that stores to an array.

use hotloop_ir::{DType, Scalar, Span};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Functions;
use super::memory::name_of;
use super::summary::cost;
use crate::typed::{
    Block, Elements, Function, FunctionId, Op, Operand, Stmt, Value, Word, any, retain, walk,
    walk_mut,
};
use crate::{ArrayType, Element, Layout, Type};

/// The type of a view of one of an array's elements.
pub fn view_type(array: &Operand) -> Type {
    part_type(array, 0, Layout::C)
}

/// The type of a view of some of them.
pub fn part_type(array: &Operand, ndim: usize, layout: Layout) -> Type {
    let Some(whole) = array.array() else { unreachable!("{} is an array", array.ty) };
    let part = ArrayType::new(whole.element.clone(), ndim, layout);
    Type::Array(ArrayType { writable: whole.writable, ..part })
}

pub fn element_type(array: &Operand) -> Type {
    array.array().map_or(Type::None, |ty| ty.element.ty())
}

/// The address of the current element of a loop's array at this position.
pub fn element_word(elements: &Elements, position: usize) -> Word {
    Word::Of(elements.views, 2 * position as u32 + 1)
}

/// Whether `body` does nothing with the element at this address but load it.
pub fn only_loads(body: &[Stmt], element: Word) -> bool {
    !any(body, |it| {
        !matches!(it, Stmt::Let { op: Op::Load, .. }) && it.uses(|word| *word == element)
    })
}

/// A loop that computes each element of its first array from those of the others, and cannot fail.
pub struct Producer<'a> {
    elements: &'a Elements,
    /// Its body but for the store at the end.
    steps: &'a [Stmt],
    result: &'a Operand,
    /// The arrays that it reads an element of, each once.
    pub sources: Vec<Operand>,
    /// The arrays that it reads anywhere, as it does the table of a gather.
    pub tables: Vec<Operand>,
    /// About how many additions one element is worth, with the loads of its sources.
    pub cost: u32,
}

impl<'a> Producer<'a> {
    pub fn new(elements: &'a Elements, body: &'a Block, functions: &Functions) -> Option<Self> {
        let (Stmt::Let { op: Op::Store, operands, .. }, steps) = body.split_last()? else {
            return None;
        };
        let is_plain =
            |array: &Operand| matches!(element_type(array), Type::Number(_) | Type::Time(_));
        let has_variables = any(steps, |it| matches!(it, Stmt::Declare(..) | Stmt::Nested(..)));
        if !elements.role.stores()
            || elements.window.is_some()
            || has_variables
            || !elements.arrays.iter().all(is_plain)
            || !(0..elements.arrays.len()).all(|at| only_loads(steps, element_word(elements, at)))
        {
            return None;
        }
        let mut sources: Vec<Operand> = Vec::new();
        for array in &elements.arrays[1..] {
            sources.extend(position_among(&sources, array).is_none().then(|| array.clone()));
        }
        let (mut defined, mut tables) = (FxHashSet::from_iter([elements.views]), Vec::new());
        walk(steps, &mut |statement| {
            if let Stmt::Let { value, .. } | Stmt::If { value, .. } = statement {
                defined.insert(*value);
            }
        });
        let is_outer = |word: Word| !matches!(word, Word::Of(it, _) if defined.contains(&it));
        walk(steps, &mut |statement| {
            statement.operands(|operand| {
                tables
                    .extend(super::memory::pointers(operand).any(is_outer).then(|| operand.clone()))
            })
        });
        // A source is loaded once however often it is named, and a strided one is slower.
        let is_strided =
            |source: &&Operand| source.array().is_some_and(|ty| ty.layout == Layout::Any);
        let loads = sources.len() + sources.iter().find(is_strided).iter().len();
        let cost = cost(steps, functions)?.saturating_sub(elements.arrays.len() as u32 - 1);
        Some(Self {
            elements,
            steps,
            result: &operands[1],
            sources,
            tables,
            cost: cost + loads as u32,
        })
    }

    /// Makes its function. `outer` is the one that the loop is in.
    pub fn extract(&self, outer: &Function, functions: &mut Functions) -> Recipe {
        let mut function = Function { fastmath: outer.fastmath, ..Function::empty() };
        (function.name, function.result) = ("element".into(), self.result.ty.clone());
        let mut words = FxHashMap::default();
        let items = Vec::from_iter(
            self.sources.iter().map(|it| parameter(&mut function, element_type(it))),
        );
        let mut body = [self.steps, &[Stmt::Return(self.result.clone())]].concat();
        retain(&mut body, &mut |statement| {
            let Stmt::Let { value, op: Op::Load, operands, .. } = statement else { return true };
            let positions = 0..self.elements.arrays.len();
            let mut positions =
                positions.filter(|at| element_word(self.elements, *at) == name_of(&operands[0]));
            let source =
                positions.find_map(|at| position_among(&self.sources, &self.elements.arrays[at]));
            let loaded = source.iter().flat_map(|source| &items[*source].words);
            words.extend((0..).map(|at| Word::Of(*value, at)).zip(loaded.copied()));
            source.is_none()
        });
        walk_mut(&mut body, &mut |statement| {
            if let Some(value) = statement.definition_mut() {
                let (own, operand) = function.new_value(outer.type_of(*value).clone());
                words.extend((0..).map(|at| Word::Of(*value, at)).zip(operand.words));
                *value = own;
            }
        });
        let mut captured = Vec::new();
        walk_mut(&mut body, &mut |statement| {
            statement.words_mut(|word| {
                let Word::Of(value, at) = *word else { return };
                *word = *words.entry(*word).or_insert_with(|| {
                    let Some(argument) = capture(outer, value, at) else { return Word::ZERO };
                    let own = parameter(&mut function, argument.ty.clone()).words;
                    captured.push(argument);
                    own[own.len() - 1]
                });
            })
        });
        function.body.body = body;
        let (result, span) = (function.result.clone(), self.elements.span);
        Recipe { function: functions.add(function), result, captured, span }
    }
}

pub fn position_among(arrays: &[Operand], array: &Operand) -> Option<usize> {
    arrays.iter().position(|known| known.words[1..] == array.words[1..] && known.ty == array.ty)
}

pub fn parameter(function: &mut Function, ty: Type) -> Operand {
    let (value, operand) = function.new_value(ty);
    function.parameters.push(("operand".into(), value));
    operand
}

/// An operand that ends in this word of a value. An owner has none, since a recipe counts no references.
fn capture(function: &Function, value: Value, at: u32) -> Option<Operand> {
    let (part, word) = (function.type_of(value).parts()[at as usize], Word::Of(value, at));
    if part.scalar == Scalar::Ptr {
        let byte = Type::Array(ArrayType::new(Element::Number(DType::UInt8), 0, Layout::C));
        return (!part.is_owner).then(|| Operand::new(byte, vec![Word::ZERO, word]));
    }
    let dtype = DType::ALL.iter().find(|it| it.part() == part.scalar && it.part_count() == 1)?;
    Some(Operand::new(Type::Number(*dtype), vec![word]))
}

/// How to compute an element of an array from those of its sources.
#[derive(Clone)]
pub struct Recipe {
    /// It takes an element of each source, and then what it has captured.
    pub function: FunctionId,
    pub result: Type,
    pub captured: Vec<Operand>,
    /// The expression that it was made from.
    pub span: Span,
}

impl Recipe {
    /// Appends the code for an element to `block`, given that of each source.
    pub fn apply(
        &self,
        function: &mut Function,
        block: &mut Block,
        items: Vec<Operand>,
    ) -> Operand {
        let arguments = [items, self.captured.clone()].concat();
        function.push(block, Op::Call(self.function), arguments, self.result.clone())
    }
}

/// Appends the loads of some views' elements to `block`.
pub fn load_all(function: &mut Function, block: &mut Block, views: Vec<Operand>) -> Vec<Operand> {
    let load = |view: Operand| {
        let ty = element_type(&view);
        function.push(block, Op::Load, vec![view], ty)
    };
    views.into_iter().map(load).collect()
}
