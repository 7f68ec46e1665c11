//! Follows the uses of an array, to see whether each could compute the elements that it reads.

use rustc_hash::FxHashSet;

use super::Functions;
use super::memory::name_of;
use super::recipe::{element_word, only_loads, position_among};
use super::summary::cost;
use crate::typed::{Elements, Function, FunctionId, Header, Op, Operand, Stmt, Substitution, Word};
use crate::with_room;

/// How often a statement may run for one array.
#[derive(Clone, Copy, PartialEq)]
pub enum Repeats {
    Once,
    /// The library takes each piece of an array once, so a loop of its own may read pieces.
    ForEachPiece,
    Often,
}

/// What the uses so far come to.
#[derive(Clone, Copy, Default)]
pub struct Reads {
    /// The most times that any path computes each element.
    pub count: u32,
    pub is_any: bool,
    /// Whether a loop over several axes may turn out to broadcast the array.
    pub may_broadcast: bool,
    /// The most arrays, and the highest cost, of any loop that reads it.
    pub arrays: usize,
    pub cost: u32,
}

pub struct Readers<'a> {
    functions: &'a Functions<'a>,
    is_library: bool,
    /// The names of the array and of its views.
    pub names: FxHashSet<Word>,
    /// In a callee, what its parameters are in the function that has made the array.
    arguments: Substitution,
    pub reads: Reads,
}

impl<'a> Readers<'a> {
    pub fn new(array: &Operand, function: &Function, functions: &'a Functions) -> Self {
        let (names, (arguments, reads)) =
            (FxHashSet::from_iter([name_of(array)]), Default::default());
        Self { functions, is_library: function.is_library, names, arguments, reads }
    }

    /// Takes the count of reads on the way to `block`, and gives that on the way out. `None` if
    /// something needs the array in memory.
    pub fn block(&mut self, block: &[Stmt], repeats: Repeats, before: u32) -> Option<u32> {
        let each = |count, statement| {
            let count = self.statement(statement, repeats, count)?;
            self.reads.count = self.reads.count.max(count);
            Some(count)
        };
        with_room(|| block.iter().try_fold(before, each))
    }

    fn has(&self, array: &Operand) -> bool {
        self.names.contains(&name_of(array))
    }

    fn statement(&mut self, statement: &Stmt, repeats: Repeats, before: u32) -> Option<u32> {
        let is_use = |this: &Self| statement.uses(|word| this.names.contains(word));
        let in_loop = match repeats {
            Repeats::Once | Repeats::ForEachPiece if self.is_library => Repeats::ForEachPiece,
            _ => Repeats::Often,
        };
        match statement {
            Stmt::If { arms, .. } => {
                let mut counts = arms.iter().map(|arm| self.arm(&arm.body, repeats, before));
                let count = counts.try_fold(0, |most, count| Some(count?.max(most)))?;
                (!is_use(self)).then_some(count)
            }
            Stmt::Nested(Header::Elements(elements), body) => {
                let own = self.elements(elements, body, repeats)?;
                self.block(body, in_loop, before + own)
            }
            Stmt::Own { .. } | Stmt::Let { op: Op::Keep, .. } => Some(before),
            Stmt::Let { value, op, operands, .. } if is_use(self) => match op {
                Op::Subscript => {
                    self.names.insert(Word::Of(*value, 1));
                    Some(before)
                }
                Op::Piece if repeats != Repeats::Often => {
                    self.reads.is_any = true;
                    Some(before + 1)
                }
                Op::Call(callee) => Some(before + self.call(*callee, operands, repeats)?),
                _ => None,
            },
            _ if is_use(self) => None,
            Stmt::Return(_) | Stmt::Raise { .. } => Some(0),
            _ => {
                let (repeats, mut count) =
                    (if statement.is_loop() { in_loop } else { repeats }, Some(before));
                statement
                    .blocks(|inner| count = count.and_then(|it| self.block(inner, repeats, it)));
                count
            }
        }
    }

    /// The reads in a branch that seldom runs do not count.
    fn arm(&mut self, body: &[Stmt], repeats: Repeats, before: u32) -> Option<u32> {
        let (most, count) = (self.reads.count, self.block(body, repeats, before)?);
        if !matches!(body.first(), Some(Stmt::Let { op: Op::Rare, .. })) {
            return Some(count);
        }
        self.reads.count = most;
        Some(count.min(before))
    }

    /// How many views of the array a loop reads.
    fn elements(&mut self, elements: &Elements, body: &[Stmt], repeats: Repeats) -> Option<u32> {
        let mut views = Vec::new();
        for (position, array) in elements.arrays.iter().enumerate() {
            if !self.has(array) || position_among(&views, array).is_some() {
                continue;
            }
            let may_repeat = repeats == Repeats::ForEachPiece && elements.window.is_some();
            let same =
                (position..elements.arrays.len()).filter(|at| self.has(&elements.arrays[*at]));
            let mut same = same.map(|at| element_word(elements, at));
            let shape = &elements.shape.words;
            if !(repeats == Repeats::Once || may_repeat)
                || !same.all(|element| only_loads(body, element))
                || array.shape().len() < shape.len()
            {
                return None;
            }
            for (own, wanted) in array.shape().iter().zip(shape) {
                match [own, wanted].map(|extent| self.arguments.get(*extent)) {
                    [own, wanted] if own == wanted => {}
                    [Word::ONE, _] => return None,
                    _ => self.reads.may_broadcast |= shape.len() > 1,
                }
            }
            views.push(array.clone());
        }
        if !views.is_empty() {
            let steps = &body[..body.len() - usize::from(elements.role.stores())];
            self.reads.is_any = true;
            self.reads.arrays = self.reads.arrays.max(elements.arrays.len());
            self.reads.cost = self.reads.cost.max(cost(steps, self.functions).unwrap_or(0));
        }
        Some(views.len() as u32)
    }

    fn call(&mut self, callee: FunctionId, arguments: &[Operand], repeats: Repeats) -> Option<u32> {
        let (callee, functions) = (self.functions.finished(callee)?, self.functions);
        let (mut names, mut passed) = (FxHashSet::default(), Substitution::default());
        for ((_, parameter), argument) in callee.parameters.iter().zip(arguments) {
            for (at, word) in (0..).zip(&argument.words) {
                passed.insert(Word::Of(*parameter, at), self.arguments.get(*word));
                names.extend(self.names.contains(word).then_some(Word::Of(*parameter, at)));
            }
        }
        let (is_library, reads) = (callee.is_library, Reads { count: 0, ..self.reads });
        let mut inner = Self { functions, is_library, names, arguments: passed, reads };
        inner.block(&callee.body.body, repeats, 0)?;
        self.reads = Reads { count: self.reads.count, ..inner.reads };
        Some(inner.reads.count)
    }
}
