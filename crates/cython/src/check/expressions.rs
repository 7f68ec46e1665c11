//! Expressions: the dispatch on their kind, conditions and casts.
//!
//! A condition that is known when compiling, such as `floating is float`, folds to a constant, and
//! the side that it rules out is never checked.

use super::cpp;
use hotloop_ir::{DType, Diagnostic, ErrorKind, Routine};
use hotloop_lower::{c::IntegerLiteral, dtype_of};
use hotloop_syntax::ast::{self, BoolOp, CType, CTypeKind, Constant, ExprKind, UnaryOp};
use hotloop_syntax::scoping::Mentions;

use super::Context;
use super::calls::{Arguments, call_expression};
use super::closures::closure;
use super::displays::{collect_into, dict_display, display, joined_string, list_comprehension};
use super::inner_functions::{generator_expression, lambda};
use super::macros::size_in_header;
use super::members::{named_type, shape_entry, slice_bound, target_of};
use super::operators::{comparison, fold_with_suffix, logical, operand_pair};
use super::rules::{
    binary, built, cast, checked_cast, choose, coerce, short_circuit, snapshot, to_object,
    truth_in_c, truth_of, unary, wrap_memory,
};
use super::targets::{Target, fetch, read_target, type_of_target, write_target};
use super::{Locals, Nodes, Result};
use crate::model::builtins::Builtin;
use crate::model::lookup::resolve_type;
use crate::model::symbols::Value as Literal;
use crate::model::types::{Float, Integer, Layout, ObjectClass, Type};
use crate::typed::{ContextOp, ObjectOp};
use crate::typed::{Expr, Gil, NumberOp, Repr, Test};
use crate::unit::tables;

#[derive(Clone, Copy)]
pub struct ExprChecker<'a> {
    pub locals: Locals<'a>,
    /// Only the type of an expression is wanted, so nothing within it need look ahead again.
    pub is_unevaluated: bool,
}

impl ExprChecker<'_> {
    pub fn expression(&self, written: &ast::Expr) -> Result<Expr> {
        self.expression_for(written, None)
    }

    /// Checks and converts.
    pub fn expression_as(&self, written: &ast::Expr, ty: &Type) -> Result<Expr> {
        coerce(&self.at(written.span), self.expression_for(written, Some(ty))?, ty)
    }

    pub fn object_of(&self, written: &ast::Expr) -> Result<Expr> {
        to_object(&self.at(written.span), self.expression_for(written, Some(&Type::OBJECT))?)
    }

    pub fn object_or_null(&self, written: Option<&ast::Expr>) -> Result<Expr> {
        written.map_or(Ok(self.null()), |it| self.object_of(it))
    }

    /// Checks for a use that will convert the result to `wanted`, which some expressions heed.
    pub fn expression_for(&self, written: &ast::Expr, wanted: Option<&Type>) -> Result<Expr> {
        Ok(Expr { is_written: true, ..self.at(written.span).dispatch(written, wanted)? })
    }

    /// An expression that is not evaluated.
    pub fn unevaluated(&self, written: &ast::Expr) -> Result<Expr> {
        Self { is_unevaluated: true, ..self.under(Gil::Held) }.expression(written)
    }

    pub fn type_of(&self, written: &ast::Expr) -> Result<Type> {
        self.unevaluated(written).map(|value| value.ty)
    }

    pub fn resolve_type(&self, written: &CType) -> Result<Type> {
        match &written.kind {
            CTypeKind::TypeOf(operand) => self.type_of(operand),
            _ => resolve_type(self.declarations, self.function.environment(), written),
        }
    }

    fn dispatch(&self, written: &ast::Expr, wanted: Option<&Type>) -> Result<Expr> {
        match &written.kind {
            ExprKind::Subscript { value, slice }
                if let Some(entry) = shape_entry(self, value, slice)? =>
            {
                Ok(entry)
            }
            ExprKind::Name(_)
                if let Some(name) =
                    self.names.builtin(written).filter(|it| is_constant_builtin(it)) =>
            {
                Ok(self.builtin(name))
            }
            ExprKind::Name(_) | ExprKind::Attribute { .. } | ExprKind::Subscript { .. } => {
                fetch(self, written, target_of(self, written)?, true)
            }
            ExprKind::Constant(constant) => Ok(source_constant(self, constant)),
            ExprKind::Null => Ok(self.literal(Literal::Null)),
            &ExprKind::CInteger { value, unsigned: is_unsigned, longness } => {
                let integer = match (is_unsigned, longness) {
                    (false, ..2) => Integer::Long,
                    (true, ..2) => Integer::UnsignedLong,
                    (false, _) => Integer::LongLong,
                    (true, _) => Integer::UnsignedLongLong,
                };
                // Beside a suffix, the radix does not change the representation that C chooses.
                let literal = IntegerLiteral { value, is_decimal: true, is_unsigned, longness };
                let dtype = dtype_of(literal.ty().scalar()).unwrap_or(DType::UInt64);
                Ok(Expr {
                    repr: Repr::Suffixed(dtype),
                    ..self.constant(Type::Int(integer), value as i64)
                })
            }
            ExprKind::CCharacter(character) => {
                Ok(self.constant(Type::Int(Integer::Char), (*character).into()))
            }
            ExprKind::BinOp { left, op, right }
                if let Some(folded) = fold_with_suffix(self, left, *op, right) =>
            {
                Ok(folded)
            }
            ExprKind::BinOp { left, op, right } => {
                let [left, right] = operand_pair(self, left, right)?;
                let container = left.ty.after_operator(*op, &right.ty);
                let result = binary(self, *op, left, right, false, wanted)?;
                match container {
                    Some(ty) => coerce(self, result, &ty),
                    None => Ok(result),
                }
            }
            ExprKind::UnaryOp { op: UnaryOp::Not, operand }
                if let Some(value) = cpp::negation(self, operand)? =>
            {
                Ok(value)
            }
            ExprKind::UnaryOp { op: UnaryOp::Not, .. } => Ok(self.bint(self.condition(written)?)),
            ExprKind::UnaryOp { op, operand } => unary(self, *op, self.expression(operand)?),
            ExprKind::BoolOp { op, values } => logical(self, *op, values, wanted),
            ExprKind::Compare { left, ops, comparators } => {
                comparison(self, left, ops, comparators, false)
            }
            ExprKind::IfExp { test, body, orelse } => {
                let side = |side| move || self.expression_for(side, wanted);
                choose(self, self.condition(test)?, wanted, side(body), side(orelse))
            }
            ExprKind::NamedExpr { target, value } => {
                named_expression(self, target_of(self, target)?, value)
            }
            ExprKind::Call { func, .. } => {
                call_expression(self, func, Arguments::of(written), wanted)
            }
            ExprKind::Cast { target, operand, checked } => {
                cast_expression(self, target, operand, *checked)
            }
            ExprKind::AddressOf(operand) => super::cpp::address(self, operand),
            ExprKind::SizeOf(operand) => size_expression(self, operand),
            ExprKind::Tuple(items) => display(self, Type::TUPLE, items, wanted),
            ExprKind::List(items) => display(self, Type::LIST, items, wanted),
            ExprKind::Set(items) => {
                let items = display(self, Type::TUPLE, items, Some(&Type::OBJECT))?;
                Ok(self.apply(Routine::PySetNew, Type::SET, [to_object(self, items)?]))
            }
            ExprKind::Dict(items) => dict_display(self, items, wanted),
            ExprKind::ListComp { elt, generators } => list_comprehension(self, elt, generators),
            ExprKind::SetComp { elt, generators } => {
                let set = self.apply(Routine::PySetNew, Type::SET, [self.null()]);
                collect_into(self, set, Routine::PySetAdd, &[elt], generators)
            }
            ExprKind::DictComp { key, value, generators } => {
                let dict = self.new_dict();
                collect_into(self, dict, Routine::PyDictSetItem, &[key, value], generators)
            }
            ExprKind::JoinedStr(parts) => joined_string(self, parts),
            ExprKind::FormattedValue { value, conversion, format_spec } => {
                let conversion = self.constant(Type::INT, conversion.map_or(0, u32::from).into());
                let value = self.object_of(value)?;
                let format = self.object_or_null(format_spec.as_deref())?;
                Ok(self.apply(Routine::FormatValue, Type::STR, [value, conversion, format]))
            }
            ExprKind::Slice { lower, upper, step } => {
                let parts: Result<Vec<_>> = [lower, upper, step]
                    .into_iter()
                    .map(|part| self.object_or_null(part.as_deref()))
                    .collect();
                Ok(self.apply(Routine::PySliceNew, Type::builtin(Builtin::Slice), parts?))
            }
            ExprKind::Lambda(inner) if let Some(value) = lambda(self, written.id, inner)? => {
                Ok(value)
            }
            ExprKind::GeneratorExp { elt, generators }
                if let Some(value) = generator_expression(self, written, elt, generators)? =>
            {
                Ok(value)
            }
            ExprKind::Lambda(_) | ExprKind::GeneratorExp { .. } | ExprKind::TemplateStr(_) => {
                let body = vec![written.clone().into_return()];
                closure(self, written.id, body, &Mentions::of_expression(written), None)
            }
            ExprKind::Yield(item) if self.function.is_generator() => {
                let none = || to_object(self, self.literal(Literal::None));
                Ok(yielded(self, item.as_ref().map_or_else(none, |it| self.object_of(it))?, false))
            }
            ExprKind::YieldFrom(items) if self.function.is_generator() => {
                Ok(yielded(self, self.object_of(items)?, true))
            }
            ExprKind::Await(_) | ExprKind::Yield(_) | ExprKind::YieldFrom(_) => Err(self
                .error("a `cdef` function cannot be a generator or a coroutine")
                .with_help("make it a `def`")),
            ExprKind::Starred(_) => Err(self
                .error("a starred expression is not allowed here")
                .with_help("what a pointer points to is `p[0]`")),
            ExprKind::New(_) => {
                Err(self.error("`new` needs the arguments of a constructor, as in `new T()`"))
            }
            ExprKind::Type(_) => Err(self.error("this is a C type, and not a value")),
        }
    }

    /// The truth of an expression. Its temporaries are released.
    pub fn condition(&self, written: &ast::Expr) -> Result<Expr> {
        self.condition_by(written, truth_of)
    }

    fn condition_by(
        &self,
        written: &ast::Expr,
        truth: fn(&Context, Expr) -> Result<Expr>,
    ) -> Result<Expr> {
        let this = self.at(written.span);
        let value = match &written.kind {
            ExprKind::UnaryOp { op: UnaryOp::Not, operand }
                if let Some(value) = cpp::negation(&this, operand)? =>
            {
                value
            }
            ExprKind::UnaryOp { op: UnaryOp::Not, operand } => {
                return Ok(this.not(this.condition_by(operand, truth_in_c)?));
            }
            ExprKind::BoolOp { op, values } => {
                return values.iter().try_fold(this.flag(*op == BoolOp::And), |so_far, next| {
                    short_circuit(&this, *op, so_far, || this.condition(next))
                });
            }
            ExprKind::Compare { left, ops, comparators } => {
                comparison(&this, left, ops, comparators, true)?
            }
            _ => this.expression(written)?,
        };
        Ok(this.scoped(truth(&this, value)?))
    }

    /// `what` names the place, for the error if the truth is not known when compiling.
    pub fn constant_condition(&self, written: &ast::Expr, what: &str) -> Result<bool> {
        self.condition(written)?.known_truth().ok_or_else(|| {
            Diagnostic::new(format!("{what} must be known when compiling"), written.span)
        })
    }
}

/// Whether Cython's C has the builtin as a constant, so that no use of it looks it up.
fn is_constant_builtin(name: &str) -> bool {
    matches!(
        name,
        "Ellipsis"
            | "NotImplemented"
            | "bool"
            | "bytearray"
            | "bytes"
            | "complex"
            | "dict"
            | "float"
            | "frozenset"
            | "int"
            | "list"
            | "set"
            | "slice"
            | "str"
            | "tuple"
            | "type"
    )
}

fn source_constant(cx: &Nodes, constant: &Constant) -> Expr {
    cx.written(match constant.clone() {
        Constant::None => Literal::None,
        Constant::Bool(flag) => Literal::Bool(flag),
        Constant::Int(number) => Literal::Int(number),
        Constant::Float(number) => Literal::Float(number),
        Constant::Str(text) => Literal::Str(text),
        Constant::Bytes(bytes) => Literal::Bytes(bytes),
        Constant::Imaginary(number) => {
            let parts = [0, number.to_bits()].map(|bits| cx.constant(Type::DOUBLE, bits as i64));
            return cx.apply(NumberOp::Complex, Type::Complex(Float::Double), parts);
        }
        Constant::Ellipsis => return cx.constant_object(tables::Constant::Ellipsis),
        Constant::BigInt(text) => {
            return Expr {
                ty: Type::BIG_INTEGER,
                ..cx.constant_object(tables::Constant::BigInt(text))
            };
        }
        Constant::CodePoints(points) => {
            return cx.constant_object(tables::Constant::CodePoints(points));
        }
    })
}

/// The value of `yield object`, or of `yield from object`.
fn yielded(cx: &Nodes, object: Expr, delegates: bool) -> Expr {
    let sent = cx.apply(ContextOp::Suspend, Type::OBJECT, []);
    let offer = cx.scoped(cx.perform(ContextOp::Offer { delegates }, [object]));
    cx.apply(ObjectOp::Hold, Type::OBJECT, [sent]).after(vec![offer])
}

fn named_expression(cx: &ExprChecker, target: Target, value: &ast::Expr) -> Result<Expr> {
    let ty = type_of_target(cx, &target);
    let value = built(cx, cx.expression_for(value, ty.as_ref())?)?;
    if ty.is_none() {
        return write_target(cx, target, value.clone()).map(|_| value);
    }
    let assignment = write_target(cx, target.clone(), value)?;
    Ok(snapshot(cx, read_target(cx, target)?)?.after(vec![assignment]))
}

fn cast_expression(
    cx: &ExprChecker,
    target: &CType,
    operand: &ast::Expr,
    is_checked: bool,
) -> Result<Expr> {
    if let CTypeKind::MemoryView { element, axes } = &target.kind
        && axes.iter().any(|axis| matches!(axis.kind, ExprKind::Slice { upper: Some(_), .. }))
    {
        return view_of_pointer(cx, cx.resolve_type(element)?, axes, operand);
    }
    let ty = cx.resolve_type(target)?;
    // Unlike an assignment, a cast to a number has no say in how its operand is computed. Only
    // `int(x)` need not make an object.
    let wanted =
        Some(&ty).filter(|ty| ty.is_number() && matches!(operand.kind, ExprKind::Call { .. }));
    let value = cx.expression_for(operand, wanted)?;
    if is_checked && ty.is_object() { checked_cast(cx, value, &ty) } else { cast(cx, value, &ty) }
}

/// `<element[:rows, :columns]>pointer`.
fn view_of_pointer(
    cx: &ExprChecker,
    element: Type,
    axes: &[ast::Expr],
    pointer: &ast::Expr,
) -> Result<Expr> {
    let address = coerce(cx, cx.expression(pointer)?, &element.clone().pointer())?;
    let message = "Cannot create cython.array from NULL pointer";
    let address = cx.check(address, Test::IS_ZERO, ErrorKind::Value, message);
    let extent = |axis: &ast::Expr| {
        let ExprKind::Slice { lower: None, upper, .. } = &axis.kind else {
            return Err(cx.error("each axis must be `:length`"));
        };
        let extent =
            slice_bound(cx, upper)?.ok_or_else(|| cx.error("each axis needs its length"))?;
        let message = "Invalid shape: an axis has a negative length";
        Ok(cx.check(extent, Test::IS_NEGATIVE, ErrorKind::Value, message))
    };
    let is_fortran =
        matches!(axes, [ast::Expr { kind: ExprKind::Slice { step: Some(_), .. }, .. }, _, ..]);
    let layout = if is_fortran { Layout::Fortran } else { Layout::C };
    wrap_memory(cx, element, address, axes.iter().map(extent).collect::<Result<_>>()?, layout)
}

pub fn size_expression(cx: &ExprChecker, operand: &ast::Expr) -> Result<Expr> {
    let size = match (named_type(cx, operand), &operand.kind) {
        (Some(Type::Object { class: ObjectClass::Class(id), .. }), _) => cx.declarations[id].size,
        (Some(ty), _) => cx.size_of(&ty)?,
        (_, ExprKind::Type(written)) => cx.size_of(&cx.resolve_type(written)?)?,
        _ if let Some(size) = size_in_header(cx, operand) => size,
        // It is the C compiler that answers, by the type in which it would compute.
        _ => match cx.unevaluated(operand)? {
            Expr { repr: Repr::Promoted(dtype) | Repr::Suffixed(dtype), .. } => {
                dtype.bytes() as u32
            }
            Expr { repr: Repr::BitField(_), .. } => 8,
            value => cx.size_of(&value.ty)?,
        },
    };
    Ok(cx.constant(Type::SIZE_T, size.into()))
}
