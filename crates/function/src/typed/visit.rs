//! What the passes over the typed tree need in order to inspect and rewrite statements.

use rustc_hash::FxHashMap;

use super::{
    Block, Elements, Function, Header, Label, Local, Op, Operand, Stmt, Value, Word, Yields,
};
use crate::{Type, with_room};

/// Writes the traversal once for both kinds of reference.
macro_rules! uses {
    ($operands:ident, $words:ident, $iter:ident $(, $mut:tt)?) => {
        /// Calls `visit` on each operand of this statement itself.
        pub fn $operands(&$($mut)? self, mut visit: impl FnMut(&$($mut)? Operand)) {
            match self {
                Self::Let { operands, .. } => operands.$iter().for_each(visit),
                Self::If { arms, .. } => arms.$iter().for_each(|arm| visit(&$($mut)? arm.result)),
                Self::Nested(Header::Elements(Elements { shape, arrays, window, .. }), _) => {
                    [shape].into_iter().chain(arrays).chain(window).for_each(visit)
                }
                Self::Declare(_, operand)
                | Self::Set(_, operand)
                | Self::Reduce(_, _, operand)
                | Self::Own { value: operand, .. }
                | Self::Return(operand)
                | Self::Yield(operand)
                | Self::Raise { arguments: operand, .. }
                | Self::Nested(
                    Header::For { range: operand, .. }
                    | Header::Yields(Yields { arguments: operand, .. }),
                    _,
                ) => visit(operand),
                Self::Nested(
                    Header::Block(_)
                    | Header::Loop(..)
                    | Header::InOrderIf(_)
                    | Header::Temporaries { .. },
                    _,
                )
                | Self::Region(_)
                | Self::Try { .. }
                | Self::Finally { .. }
                | Self::Break(_)
                | Self::Continue(_)
                | Self::Reraise => {}
            }
        }

        /// Calls `visit` on each word that this statement itself uses.
        pub fn $words(&$($mut)? self, mut visit: impl FnMut(&$($mut)? Word)) {
            if let Self::If { condition, .. } | Self::Nested(Header::InOrderIf(condition), _) = self {
                visit(condition);
            }
            self.$operands(|operand| operand.words.$iter().for_each(&mut visit));
        }
    };
}

impl Stmt {
    uses!(operands, words, iter);
    uses!(operands_mut, words_mut, iter_mut, mut);

    /// Whether one of the words that this statement itself uses passes `test`.
    pub fn uses(&self, test: impl Fn(&Word) -> bool) -> bool {
        let mut found = false;
        self.words(|word| found |= test(word));
        found
    }

    pub fn definition_mut(&mut self) -> Option<&mut Value> {
        match self {
            Self::Let { value, .. }
            | Self::If { value, .. }
            | Self::Nested(
                Header::For { item: value, .. }
                | Header::Elements(Elements { views: value, .. })
                | Header::Yields(Yields { item: value, .. }),
                _,
            ) => Some(value),
            _ => None,
        }
    }

    pub fn local_mut(&mut self) -> Option<&mut Local> {
        match self {
            Self::Let { op: Op::Get(local), .. }
            | Self::Declare(local, _)
            | Self::Set(local, _)
            | Self::Reduce(_, local, _) => Some(local),
            _ => None,
        }
    }

    pub fn label_mut(&mut self) -> Option<&mut Label> {
        match self {
            Self::Break(label)
            | Self::Continue(label)
            | Self::Nested(
                Header::Block(label)
                | Header::Loop(label, _)
                | Header::For { label, .. }
                | Header::Elements(Elements { label, .. })
                | Header::Yields(Yields { label, .. }),
                _,
            ) => Some(label),
            _ => None,
        }
    }

    /// Whether its block may run many times.
    pub fn is_loop(&self) -> bool {
        use Header::{Elements, For, Loop, Yields};
        matches!(self, Self::Nested(Loop(..) | For { .. } | Elements(_) | Yields(_), _))
    }
}

/// Calls `visit` on each statement at any depth, parents first.
pub fn walk<'a>(block: &'a [Stmt], visit: &mut impl FnMut(&'a Stmt)) {
    for statement in block {
        visit(statement);
        statement.blocks(|inner| with_room(|| walk(inner, visit)));
    }
}

pub fn walk_mut(block: &mut [Stmt], visit: &mut impl FnMut(&mut Stmt)) {
    for statement in block {
        visit(statement);
        statement.blocks_mut(|inner| with_room(|| walk_mut(inner, visit)));
    }
}

/// Whether a statement at any depth passes `test`.
pub fn any(block: &[Stmt], mut test: impl FnMut(&Stmt) -> bool) -> bool {
    let mut found = false;
    walk(block, &mut |statement| found = found || test(statement));
    found
}

/// Drops the statements, at any depth, that fail `test`.
pub fn retain(block: &mut Block, test: &mut impl FnMut(&Stmt) -> bool) {
    block.retain(|statement| test(statement));
    for statement in block {
        statement.blocks_mut(|inner| with_room(|| retain(inner, test)));
    }
}

/// Words that stand for others.
#[derive(Default)]
pub struct Substitution(FxHashMap<Word, Word>);

impl Substitution {
    pub fn insert(&mut self, old: Word, new: Word) {
        self.0.insert(old, new);
    }

    /// Makes `words` stand for those of `value`.
    pub fn define(&mut self, value: Value, words: &[Word]) {
        (0..).zip(words).for_each(|(at, word)| self.insert(Word::Of(value, at), *word));
    }

    pub fn get(&self, word: Word) -> Word {
        self.0.get(&word).copied().unwrap_or(word)
    }

    /// Applies to one statement, and not to those inside it.
    pub fn apply_to(&self, statement: &mut Stmt) {
        if !self.0.is_empty() {
            statement.words_mut(|word| *word = self.get(*word));
        }
    }

    pub fn apply(&self, block: &mut [Stmt]) {
        walk_mut(block, &mut |statement| self.apply_to(statement));
    }
}

impl Function {
    /// A value that no statement defines yet, with the operand that stands for it.
    pub fn new_value(&mut self, ty: Type) -> (Value, Operand) {
        let value = Value(self.values.len() as u32);
        self.values.push(ty);
        (value, self.operand(value))
    }

    pub fn operand(&self, value: Value) -> Operand {
        let ty = self.type_of(value).clone();
        let words = (0..ty.word_count() as u32).map(|at| Word::Of(value, at)).collect();
        Operand::new(ty, words)
    }

    pub fn new_label(&mut self) -> Label {
        self.labels += 1;
        Label(self.labels - 1)
    }

    /// Appends an operation that cannot fail to `block`, and gives its result.
    pub fn push(&mut self, block: &mut Block, op: Op, operands: Vec<Operand>, ty: Type) -> Operand {
        let (value, result) = self.new_value(ty);
        block.push(Stmt::Let { value, op, operands, span: None, place: None });
        result
    }
}
