//! Cython's rules for values that have their types already: conversions, operators and calls.
//!
//! A rule takes typed operands and gives a typed node. It sees no variable and changes nothing.

mod arithmetic;
mod boxing;
mod calls;
mod coercion;
mod comparison;
mod division;
mod iteration;
mod overloads;
mod places;
pub mod results;
mod unboxed;
mod views;

use hotloop_ir::{CompareOp, DType, Diagnostic, ErrorKind, Sources, Span, UnaryOp};
use hotloop_lower::dtype_of;

use super::Result;
use crate::directives::Directives;
use crate::model::symbols::{Declarations, Function, FunctionId, Value as Literal};
use crate::model::types::{Integer, Type};
use crate::typed::{
    Block, Check, Coercion, Expr, Gil, Kind, NumberOp, Op, Repr, Stmt, StmtKind, Test,
};
pub use calls::SUBJECT;
pub use division::Division;
pub use iteration::Iteration;
pub use places::Place;

/// The point in a function at which the rules are applied.
#[derive(Clone, Copy)]
pub struct Rules<'a> {
    pub declarations: &'a Declarations,
    pub sources: &'a Sources,
    pub id: FunctionId,
    pub function: &'a Function,
    pub directives: &'a Directives,
    pub gil: Gil,
    pub is_parallel: bool,
    /// What errors and tracebacks point at.
    pub span: Span,
}

/// What must run before a value: see [`Rules::then`].
#[derive(Default)]
pub struct Steps(pub Vec<Expr>);

impl Steps {
    /// Evaluates `value` as the next step, and gives what can stand for it any number of times.
    pub fn bind(&mut self, mut value: Expr) -> Expr {
        self.pin(&mut value);
        value
    }

    /// As [`Self::bind`], in place.
    pub fn pin(&mut self, value: &mut Expr) {
        match &mut value.kind {
            Kind::Literal(_) | Kind::Temporary(_) => {}
            Kind::Display(items) => items.iter_mut().for_each(|item| self.pin(item)),
            Kind::Functions(functions) => functions.receiver.iter_mut().for_each(|it| self.pin(it)),
            _ => {
                if value.constant().is_none() {
                    self.0.push(value.hoist())
                }
            }
        }
    }

    /// Evaluates `value` only for its effects.
    pub fn push(&mut self, value: Expr) {
        if !matches!(value.kind, Kind::Literal(_) | Kind::Temporary(_))
            && value.constant().is_none()
        {
            self.0.push(value);
        }
    }
}

impl Rules<'_> {
    pub fn at(&self, span: Span) -> Self {
        Self { span, ..*self }
    }

    pub fn has_gil(&self) -> bool {
        self.gil == Gil::Held
    }

    pub fn error(&self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(message, self.span)
    }

    pub fn mismatch(&self, from: &Type, to: &Type) -> Diagnostic {
        let [from, to] = [from, to].map(|ty| self.declarations.type_name(ty));
        self.error(format!("`{from}` cannot be converted to `{to}`"))
    }

    /// The size of a type that values can have.
    pub fn size_of(&self, ty: &Type) -> Result<u32> {
        let size = self.declarations.size_of(ty);
        let is_complete = matches!(ty, Type::Struct(id) if self.declarations[*id].is_complete);
        if size == 0 && !is_complete && !matches!(ty, Type::Array(..)) {
            return Err(self
                .error(format!("the size of `{}` is not known", self.declarations.type_name(ty))));
        }
        Ok(size)
    }

    pub fn node(&self, kind: Kind, ty: Type) -> Expr {
        Expr::new(kind, ty, self.span)
    }

    pub fn apply(&self, op: impl Into<Op>, ty: Type, operands: impl Into<Vec<Expr>>) -> Expr {
        self.node(Kind::Apply(op.into(), operands.into()), ty)
    }

    /// As [`Self::apply`], for a number that C computes in `dtype`.
    pub fn compute(
        &self,
        op: impl Into<Op>,
        ty: Type,
        dtype: DType,
        operands: impl Into<Vec<Expr>>,
    ) -> Expr {
        let repr = if ty.dtype() == Some(dtype) { Repr::Plain } else { Repr::Promoted(dtype) };
        Expr { repr, ..self.apply(op, ty, operands) }
    }

    /// As [`Self::apply`], for a condition.
    pub fn test(&self, op: impl Into<Op>, operands: impl Into<Vec<Expr>>) -> Expr {
        self.compute(op, Type::BINT, DType::Bool, operands)
    }

    pub fn flag(&self, holds: bool) -> Expr {
        self.test(NumberOp::Constant(holds.into()), [])
    }

    pub fn not(&self, condition: Expr) -> Expr {
        self.test(NumberOp::Unary(UnaryOp::Not), [condition])
    }

    /// An integer, or a null pointer or object.
    pub fn constant(&self, ty: Type, value: i64) -> Expr {
        self.apply(NumberOp::Constant(value as u64), ty, [])
    }

    pub fn index(&self, value: i64) -> Expr {
        self.constant(Type::SSIZE_T, value)
    }

    pub fn null(&self) -> Expr {
        self.constant(Type::OBJECT, 0)
    }

    /// The same bits as another type.
    pub fn retype(&self, value: Expr, ty: &Type) -> Expr {
        if value.ty == *ty && value.repr == Repr::Plain {
            value
        } else {
            self.apply(Coercion::Same, ty.clone(), [value])
        }
    }

    /// A C number after a cast to `dtype`, with `ty` as Cython's type for it.
    pub fn convert(&self, value: Expr, ty: &Type, dtype: DType) -> Expr {
        let is_same = value.ty == *ty
            && value.dtype() == Some(dtype)
            && matches!(value.repr, Repr::Plain | Repr::Promoted(_));
        let value = match value.as_literal().and_then(|literal| value.ty.bits(literal)) {
            Some(bits) => self.apply(NumberOp::Constant(bits), value.ty, []),
            None => value,
        };
        if is_same {
            return value;
        }
        let converted = self.compute(Coercion::Convert, ty.clone(), dtype, [value]);
        converted
            .constant()
            .map_or(converted, |bits| self.compute(NumberOp::Constant(bits), ty.clone(), dtype, []))
    }

    /// A C number, cast to another type of number.
    pub fn number_as(&self, value: Expr, to: &Type) -> Result<Expr> {
        let dtype = to.dtype().ok_or_else(|| self.mismatch(&value.ty, to))?;
        if !value.ty.is_number() {
            return Err(self.mismatch(&value.ty, &Type::DOUBLE));
        }
        Ok(self.convert(value, to, dtype))
    }

    /// The value once Cython has put it in a C variable, which has Cython's type.
    pub fn stored(&self, value: Expr) -> Expr {
        match (value.repr, value.ty.dtype()) {
            (Repr::Promoted(_) | Repr::Suffixed(_), Some(dtype)) => {
                let ty = value.ty.clone();
                self.convert(value, &ty, dtype)
            }
            _ => value,
        }
    }

    /// `value`, unless it fails the test.
    pub fn check(
        &self,
        value: Expr,
        fails_if: Test,
        kind: ErrorKind,
        message: impl Into<String>,
    ) -> Expr {
        let (ty, repr) = (value.ty.clone(), value.repr);
        Expr { repr, ..self.apply(Check { fails_if, kind, message: message.into() }, ty, [value]) }
    }

    /// As [`Self::check`], for a number that must fit an `unsigned char`.
    pub fn check_byte(&self, number: Expr, kind: ErrorKind, message: &str) -> Result<Expr> {
        let unsigned = self.number_as(number, &Type::SIZE_T)?;
        Ok(self.check(unsigned, Test::Compares(CompareOp::Ge, 256), kind, message))
    }

    /// The steps, and then `value`.
    pub fn then(&self, steps: Steps, value: Expr) -> Result<Expr> {
        if steps.0.is_empty() || value.is_concrete() {
            return Ok(value.after(steps.0));
        }
        let ty = value.ty.clone();
        Ok(self.coerce(value, &ty)?.after(steps.0))
    }

    /// Steps that give no value.
    pub fn sequence(&self, Steps(mut steps): Steps) -> Expr {
        match steps.pop() {
            Some(last) if last.ty == Type::Void => last.after(steps),
            last => self.block(Vec::new()).after(steps.into_iter().chain(last).collect()),
        }
    }

    pub fn scoped(&self, inner: Expr) -> Expr {
        let (ty, repr) = (inner.ty.clone(), inner.repr);
        Expr { repr, ..self.node(Kind::Scoped(inner.into()), ty) }
    }

    pub fn block(&self, body: Block) -> Expr {
        self.node(Kind::Block(body), Type::Void)
    }

    pub fn statement(&self, kind: StmtKind) -> Stmt {
        Stmt { kind, span: self.span }
    }

    pub fn evaluate(&self, value: Expr) -> Stmt {
        self.statement(StmtKind::Evaluate(value))
    }

    /// The steps, and then a statement that may use their values.
    pub fn prepared(&self, steps: Steps, kind: StmtKind) -> Stmt {
        if steps.0.is_empty() {
            return self.statement(kind);
        }
        self.evaluate(self.block(vec![self.statement(kind)]).after(steps.0))
    }

    pub fn when(&self, test: Expr, then: Block) -> Stmt {
        self.statement(StmtKind::If { test, then, otherwise: Vec::new() })
    }

    pub fn with_gil(&self, body: impl FnOnce(&Self) -> Result<Expr>) -> Result<Stmt> {
        let body = vec![self.evaluate(body(&Self { gil: Gil::Held, ..*self })?)];
        Ok(self.statement(StmtKind::Gil { acquire: true, body }))
    }

    pub fn tuple(&self, items: Vec<Expr>) -> Expr {
        self.node(Kind::Display(items), Type::TUPLE)
    }

    pub fn literal(&self, literal: Literal) -> Expr {
        let ty = match literal {
            Literal::Null => Type::Void.pointer(),
            Literal::Bool(_) => Type::BINT,
            Literal::Int(number) if i64::try_from(number).is_ok() => Type::LONG,
            Literal::Int(number) if u64::try_from(number).is_ok() => {
                Type::Int(Integer::UnsignedLong)
            }
            Literal::None | Literal::Int(_) => Type::OBJECT,
            Literal::Float(_) => Type::DOUBLE,
            Literal::Str(_) => Type::STR,
            Literal::Bytes(_) => Type::BYTES,
            Literal::Tuple(items) => {
                return self.tuple(items.into_iter().map(|it| self.literal(it)).collect());
            }
        };
        self.node(Kind::Literal(literal), ty)
    }

    /// A literal of the program's. If C's `int` cannot hold an integer, Cython leaves it to Python.
    pub fn written(&self, literal: Literal) -> Expr {
        match literal {
            Literal::Int(number) if i32::try_from(number).is_err() => {
                self.node(Kind::Literal(literal), Type::BIG_INTEGER)
            }
            _ => self.literal(literal),
        }
    }
}

/// The dtype in which C computes with numbers of these dtypes. A complex operand has already been
/// converted to the type of the operation.
fn common(a: DType, b: DType) -> DType {
    dtype_of(hotloop_lower::c::common(a.part(), b.part()))
        .filter(|_| a.part_count() == 1)
        .unwrap_or(a)
}

impl Expr {
    /// The code of a string literal of one character.
    pub fn as_character(&self) -> Option<i128> {
        self.as_literal()
            .filter(|it| matches!(it, Literal::Bytes(_) | Literal::Str(_)))?
            .as_code()
            .as_integer()
    }

    /// Whether it is declared to be one of Python's sequences that store their length.
    pub fn is_sequence(&self) -> bool {
        self.ty.is_sequence() && self.is_reference()
    }
}
