//! Constructors of the typed tree. They decide nothing, and so need no declarations or directives.

use hotloop_ir::{DType, Diagnostic, ErrorKind, Routine, Span, UnaryOp};

use crate::model::symbols::Value as Literal;
use crate::model::types::{Integer, ObjectClass, Type};
use crate::typed::{
    Block, Check, Coercion, Expr, Kind, MemoryOp, NumberOp, ObjectOp, Op, Repr, Stmt, StmtKind,
    Temporary, Test, VariableId, VariableOp,
};
use hotloop_lower::Arithmetic;

use crate::unit::tables::{Constant, Slot};

/// What must run before a value: see `after_steps`.
#[derive(Default)]
pub struct Steps(pub Vec<Expr>);

impl Steps {
    /// Evaluates `value` as the next step, and gives what can stand for it any number of times.
    pub fn bind(&mut self, mut value: Expr) -> Expr {
        self.pin(&mut value);
        value
    }

    /// As `bind_arguments`, in place.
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

#[derive(Clone, Copy)]
pub struct Nodes {
    /// What errors and tracebacks point at.
    pub span: Span,
}

impl Nodes {
    pub fn error(&self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(message, self.span)
    }

    pub fn node(&self, kind: Kind, ty: Type) -> Expr {
        Expr::new(kind, ty, self.span)
    }

    pub fn apply(&self, op: impl Into<Op>, ty: Type, operands: impl Into<Vec<Expr>>) -> Expr {
        self.node(Kind::Apply(op.into(), operands.into()), ty)
    }

    /// As [`Self::apply`], for an operation that gives no value.
    pub fn perform(&self, op: impl Into<Op>, operands: impl Into<Vec<Expr>>) -> Expr {
        self.apply(op, Type::Void, operands)
    }

    /// As [`Self::apply`], for a number that C computes in `dtype`. A number of two words has no
    /// dtype, and is computed as itself.
    pub fn compute(
        &self,
        op: impl Into<Op>,
        ty: Type,
        dtype: DType,
        operands: impl Into<Vec<Expr>>,
    ) -> Expr {
        let is_plain = ty.dtype() == Some(dtype) || ty.is_extended();
        let repr = if is_plain { Repr::Plain } else { Repr::Promoted(dtype) };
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
            && (value.dtype() == Some(dtype) || ty.is_extended())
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

    /// The value once Cython has put it in a C variable, which has Cython's type.
    pub fn stored(&self, value: Expr) -> Expr {
        match (value.repr, value.ty.dtype()) {
            (Repr::Promoted(_) | Repr::Suffixed(_) | Repr::BitField(_), Some(dtype)) => {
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

    pub fn temporary(&self, ty: Type) -> Expr {
        self.node(Kind::Temporary(Temporary::fresh()), ty)
    }

    pub fn on_variable(
        &self,
        op: VariableOp,
        id: VariableId,
        ty: Type,
        operands: impl Into<Vec<Expr>>,
    ) -> Expr {
        self.apply(Op::Variable(op, id), ty, operands)
    }

    /// An operation on two `Py_ssize_t`s, which checks nothing.
    pub fn on_indices(&self, operation: Arithmetic, operands: [Expr; 2]) -> Expr {
        self.apply(NumberOp::Arithmetic(operation), Type::SSIZE_T, operands)
    }

    /// The address of a member of type `ty`.
    pub fn field(&self, base: Expr, ty: &Type, offset: u32) -> Expr {
        self.apply(MemoryOp::Field(offset), ty.clone().pointer(), [base])
    }

    pub fn load(&self, ty: &Type, address: Expr) -> Expr {
        self.apply(MemoryOp::Load, ty.clone(), [address])
    }

    pub fn static_object(&self, slot: Slot) -> Expr {
        self.apply(ObjectOp::Static(slot), Type::OBJECT, [])
    }

    pub fn constant_object(&self, constant: Constant) -> Expr {
        self.static_object(Slot::Constant(constant))
    }

    /// A `char *` to these bytes.
    pub fn c_string(&self, text: &str) -> Expr {
        self.apply(MemoryOp::Text(text.into()), Type::Int(Integer::Char).pointer(), [])
    }

    pub fn string(&self, text: &str) -> Expr {
        self.constant_object(Constant::Str(text.into()))
    }

    pub fn builtin(&self, name: &str) -> Expr {
        self.static_object(Slot::Builtin(name.into()))
    }

    pub fn class_object(&self, class: ObjectClass) -> Expr {
        self.apply(ObjectOp::Class(class), Type::TYPE, [])
    }

    pub fn globals(&self) -> Expr {
        self.apply(ObjectOp::Globals, Type::OBJECT, [])
    }

    pub fn new_list(&self) -> Expr {
        self.apply(ObjectOp::Gather(Routine::BuildList), Type::LIST, [])
    }

    pub fn new_dict(&self) -> Expr {
        self.apply(Routine::PyDictNew, Type::DICT, [])
    }

    /// `complaint` is the `TypeError` for `None`.
    pub fn sequence_length(&self, sequence: Expr, complaint: &str) -> Expr {
        let sequence = self.check(sequence, Test::IsNone, ErrorKind::Type, complaint);
        self.apply(ObjectOp::Length, Type::SSIZE_T, [sequence])
    }

    /// A condition as a value.
    pub fn bint(&self, condition: Expr) -> Expr {
        match condition.constant() {
            Some(bits) => self.literal(Literal::Bool(bits != 0)),
            None => self.stored(condition),
        }
    }

    /// A soft complex number as a `double`, which fails unless it is real. Any other value stays.
    pub fn hardened(&self, value: Expr) -> Expr {
        if value.ty == Type::SoftComplex {
            self.apply(Coercion::Harden, Type::DOUBLE, [value])
        } else {
            value
        }
    }
}
