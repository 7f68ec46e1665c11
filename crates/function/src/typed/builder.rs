//! Builds a typed function statement by statement, folding constants on the way.

use std::rc::Rc;

use hotloop_ir::{CompareOp, DType, Schedule, Span};
use hotloop_lower::Arithmetic;

use super::{
    Block, Function, Header, Label, Local, Number, Op, Operand, Pure, Region, Stmt, Value, Word,
};
use crate::Type;

/// Appends statements to the innermost open block.
#[derive(Default)]
pub struct Builder {
    parameters: Vec<(Rc<str>, Value)>,
    values: Vec<Type>,
    locals: Vec<(Rc<str>, Type)>,
    labels: usize,
    current: Block,
    /// For each open block, the statement that it will belong to and the block around that.
    outer: Vec<(Option<Header>, Block)>,
    /// Whether the current source statement has made or moved a reference.
    has_references: bool,
    /// Where the operations that come next are written.
    pub place: Option<Span>,
}

/// A source statement that is being built.
#[must_use]
pub struct Statement {
    depth: usize,
    start: usize,
    outer_has_references: bool,
}

impl Builder {
    /// `locals` are those of the function's own region.
    pub fn finish(
        self,
        name: String,
        result: Type,
        locals: Vec<Local>,
        fastmath: bool,
    ) -> Function {
        let body = Region { locals, body: self.current };
        let Self { parameters, values, locals, labels, .. } = self;
        let is_library = false;
        let mut function = Function {
            name,
            parameters,
            result,
            values,
            locals,
            labels,
            body,
            fastmath,
            is_library,
        };
        function.remove_unread_locals();
        function
    }

    /// A value that no statement defines yet, with the operand that stands for it.
    pub fn new_value(&mut self, ty: Type) -> (Value, Operand) {
        let value = Value(self.values.len() as u32);
        let words = (0..ty.word_count() as u32).map(|word| Word::Of(value, word)).collect();
        self.values.push(ty.clone());
        (value, Operand::new(ty, words))
    }

    /// Some value of this type, for statements that are only typed and then thrown away.
    pub fn placeholder(&mut self, ty: &Type) -> Operand {
        self.new_value(ty.clone()).1
    }

    pub fn parameter(&mut self, name: Rc<str>, ty: &Type) -> Operand {
        let (value, operand) = self.new_value(ty.clone());
        self.parameters.push((name, value));
        operand
    }

    /// The position of the parameter that an operand is, if any.
    pub fn parameter_position(&self, operand: &Operand) -> Option<usize> {
        let Some(Word::Of(value, 0)) = operand.words.first() else { return None };
        let position = self.parameters.iter().position(|parameter| parameter.1 == *value);
        position.filter(|_| self.values[value.0 as usize] == operand.ty)
    }

    /// Gives a new container its item types, which are found after it is made.
    pub fn retype(&mut self, container: &mut Operand, ty: Type) {
        if let Word::Of(value, _) = container.words[0] {
            self.values[value.0 as usize] = ty.clone();
        }
        container.ty = ty;
    }

    pub fn new_local(&mut self, name: Rc<str>, ty: Type) -> Local {
        self.locals.push((name, ty));
        Local(self.locals.len() - 1)
    }

    pub fn new_label(&mut self) -> Label {
        self.labels += 1;
        Label(self.labels - 1)
    }

    pub fn push(&mut self, statement: Stmt) {
        self.has_references |= match &statement {
            Stmt::Let { op: Op::Keep, .. } => true,
            Stmt::Let { op, value, .. } => {
                op.gives_references() && self.values[value.0 as usize].has_owners()
            }
            Stmt::Own { value, .. } | Stmt::Return(value) => value.ty.has_owners(),
            Stmt::Raise { raise, .. } => raise.is_in_block,
            _ => false,
        };
        self.current.push(statement);
    }

    pub fn extend(&mut self, block: Block) {
        self.current.extend(block);
    }

    /// The number of open blocks.
    pub fn depth(&self) -> usize {
        self.outer.len()
    }

    /// Opens the block of a statement, which [`Self::end`] appends.
    pub fn begin(&mut self, header: Header) {
        self.outer.push((Some(header), std::mem::take(&mut self.current)));
    }

    /// Ends the statements that have begun since the depth was `depth`.
    pub fn end(&mut self, depth: usize) {
        for (header, outer) in self.outer.drain(depth..).rev() {
            let body = std::mem::replace(&mut self.current, outer);
            self.current.extend(header.map(|header| Stmt::Nested(header, body)));
        }
    }

    /// Changes the schedule of the loop over a range that has just begun. Says whether there is one.
    pub fn reschedule(&mut self, new: Schedule) -> bool {
        let Some((Some(Header::For { schedule, .. }), _)) = self.outer.last_mut() else {
            return false;
        };
        *schedule = new;
        true
    }

    /// Opens a block that belongs to no statement yet. Gives what [`Self::close`] needs.
    pub fn open(&mut self) -> usize {
        self.outer.push((None, std::mem::take(&mut self.current)));
        self.depth()
    }

    pub fn close(&mut self, depth: usize) -> Block {
        self.end(depth);
        let block = std::mem::take(&mut self.current);
        self.end(depth - 1);
        block
    }

    pub fn begin_statement(&mut self) -> Statement {
        let outer_has_references = std::mem::take(&mut self.has_references);
        Statement { depth: self.depth(), start: self.current.len(), outer_has_references }
    }

    /// Puts a source statement in a scope for its temporaries, if it has any.
    pub fn end_statement(&mut self, statement: Statement, falls_through: bool) {
        self.end(statement.depth);
        if std::mem::replace(&mut self.has_references, statement.outer_has_references) {
            let body = self.current.split_off(statement.start);
            self.current.push(Stmt::Nested(Header::Temporaries { falls_through }, body));
        }
    }

    pub fn op(&mut self, op: Op, operands: Vec<Operand>, ty: Type, span: Option<Span>) -> Operand {
        let (value, result) = self.new_value(ty);
        self.push(Stmt::Let { value, op, operands, span, place: self.place });
        result
    }

    pub fn pure(&mut self, op: Pure, operands: Vec<Operand>, ty: Type) -> Operand {
        if let (Pure::Select, Some(&Word::Constant(truth))) = (op, operands[0].words.first()) {
            return Operand::new(ty, operands[if truth != 0 { 1 } else { 2 }].words.clone());
        }
        match op.fold(&operands, &ty) {
            Some(words) => Operand::new(ty, words),
            None => self.op(Op::Pure(op), operands, ty, None),
        }
    }

    /// A local that is no variable of the user's.
    pub fn declare(&mut self, name: &str, value: Operand) -> Local {
        let local = self.new_local(name.into(), value.ty.clone());
        self.push(Stmt::Declare(local, value));
        local
    }

    pub fn get(&mut self, local: Local) -> Operand {
        self.op(Op::Get(local), Vec::new(), self.locals[local.0].1.clone(), None)
    }

    pub fn set(&mut self, local: Local, value: Operand) {
        self.push(Stmt::Set(local, value));
    }

    /// An operation on numbers that gives a number.
    pub fn numeric(&mut self, op: Pure, operands: &[Number], dtype: DType) -> Number {
        let operands = operands.iter().copied().map(Operand::from).collect();
        let words = self.pure(op, operands, Type::Number(dtype)).words;
        Number { dtype, real: words[0], imaginary: words.get(1).copied() }
    }

    pub fn cast(&mut self, number: Number, to: DType) -> Number {
        if number.dtype == to { number } else { self.numeric(Pure::Cast, &[number], to) }
    }

    /// Compares a number with a small integer.
    pub fn compare_with(&mut self, op: CompareOp, number: Number, constant: i64) -> Word {
        let constant = Number::constant(number.dtype, constant);
        self.numeric(Pure::Compare(op), &[number, constant], DType::Bool).real
    }

    pub fn is_zero(&mut self, number: Number) -> Word {
        let is_true = self.cast(number, DType::Bool).real;
        self.not(is_true)
    }

    fn on_words(&mut self, op: Pure, words: &[Word], from: Type, to: Type) -> Word {
        let operands = words.iter().map(|word| Operand::new(from.clone(), vec![*word]));
        self.pure(op, operands.collect(), to).words[0]
    }

    /// Arithmetic on two `int64`. The methods below take `int64` or `bool` too.
    pub fn arithmetic(&mut self, op: Arithmetic, a: Word, b: Word) -> Word {
        self.on_words(Pure::Arithmetic(op), &[a, b], Type::INT, Type::INT)
    }

    pub fn add(&mut self, a: Word, b: Word) -> Word {
        self.arithmetic(Arithmetic::Add, a, b)
    }

    pub fn sub(&mut self, a: Word, b: Word) -> Word {
        self.arithmetic(Arithmetic::Subtract, a, b)
    }

    pub fn mul(&mut self, a: Word, b: Word) -> Word {
        self.arithmetic(Arithmetic::Multiply, a, b)
    }

    pub fn product(&mut self, factors: &[Word]) -> Word {
        factors.iter().copied().reduce(|a, b| self.mul(a, b)).unwrap_or(Word::ONE)
    }

    pub fn compare(&mut self, op: CompareOp, a: Word, b: Word) -> Word {
        self.on_words(Pure::Compare(op), &[a, b], Type::INT, Type::BOOL)
    }

    pub fn is_outside(&mut self, position: Word, length: Word) -> Word {
        self.on_words(Pure::IsOutside, &[position, length], Type::INT, Type::BOOL)
    }

    pub fn select(&mut self, condition: Word, a: Word, b: Word) -> Word {
        let operands = vec![Operand::bool(condition), Operand::int(a), Operand::int(b)];
        self.pure(Pure::Select, operands, Type::INT).words[0]
    }

    pub fn min(&mut self, a: Word, b: Word) -> Word {
        let is_less = self.compare(CompareOp::Lt, a, b);
        self.select(is_less, a, b)
    }

    pub fn not(&mut self, a: Word) -> Word {
        self.on_words(Pure::Invert, &[a], Type::BOOL, Type::BOOL)
    }

    pub fn and(&mut self, a: Word, b: Word) -> Word {
        self.on_words(Pure::Arithmetic(Arithmetic::And), &[a, b], Type::BOOL, Type::BOOL)
    }

    pub fn or(&mut self, a: Word, b: Word) -> Word {
        self.on_words(Pure::Arithmetic(Arithmetic::Or), &[a, b], Type::BOOL, Type::BOOL)
    }

    /// Appends `statement` under a condition.
    pub fn when(&mut self, condition: Word, statement: Stmt) {
        let depth = self.open();
        self.push(statement);
        let arms = [self.close(depth), Vec::new()];
        let arms = Box::new(arms.map(|body| super::Arm { body, result: Operand::none() }));
        let value = self.new_value(Type::None).0;
        self.push(Stmt::If { condition, arms, value });
    }
}
