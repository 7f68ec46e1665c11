//! Expressions: the dispatch on their kind, conditions, casts and closures.
//!
//! A condition that is known when compiling, such as `floating is float`, folds to a constant, and
//! the side that it rules out is never checked.

use hotloop_ir::{CompareOp, DType, Diagnostic, ErrorKind, Routine};
use hotloop_lower::{c::IntegerLiteral, dtype_of};
use hotloop_syntax::ast::{
    self, BoolOp, CType, CTypeKind, CmpOp, Constant, ExprKind, NodeId, Operator, UnaryOp,
};
use hotloop_syntax::scoping::Mentions;

use super::rules::Steps;
use super::targets::Target;
use super::{Checker, Purpose, Result};
use crate::model::builtins::Builtin;
use crate::model::constants;
use crate::model::symbols::{Symbol, Value as Literal};
use crate::model::types::{Float, Integer, Layout, ObjectClass, Type};
use crate::resolve::is_private_to_threads;
use crate::typed::{Expr, Gil, NumberOp, Repr, Test, VariableOp};
use crate::unit::{Capture, Passing, tables};

impl Checker<'_> {
    pub(super) fn expression(&self, written: &ast::Expr) -> Result<Expr> {
        self.expression_for(written, None)
    }

    /// Checks and converts.
    pub(super) fn expression_as(&self, written: &ast::Expr, ty: &Type) -> Result<Expr> {
        self.at(written.span).coerce(self.expression_for(written, Some(ty))?, ty)
    }

    pub(super) fn object_of(&self, written: &ast::Expr) -> Result<Expr> {
        self.at(written.span).object(self.expression_for(written, Some(&Type::OBJECT))?)
    }

    /// Checks for a use that will convert the result to `wanted`, which some expressions heed.
    pub(super) fn expression_for(
        &self,
        written: &ast::Expr,
        wanted: Option<&Type>,
    ) -> Result<Expr> {
        Ok(Expr { is_written: true, ..self.at(written.span).dispatch(written, wanted)? })
    }

    /// An expression that is not evaluated.
    pub(super) fn unevaluated(&self, written: &ast::Expr) -> Result<Expr> {
        Self { purpose: Purpose::Type, ..self.under(Gil::Held) }.expression(written)
    }

    pub(super) fn type_of(&self, written: &ast::Expr) -> Result<Type> {
        self.unevaluated(written).map(|value| value.ty)
    }

    pub(super) fn resolve_type(&self, written: &CType) -> Result<Type> {
        match &written.kind {
            CTypeKind::TypeOf(operand) => self.type_of(operand),
            _ => self.declarations.resolve_type(self.function.environment(), written),
        }
    }

    fn dispatch(&self, written: &ast::Expr, wanted: Option<&Type>) -> Result<Expr> {
        match &written.kind {
            ExprKind::Subscript { value, slice }
                if let Some(entry) = self.shape_entry(value, slice)? =>
            {
                Ok(entry)
            }
            ExprKind::Name(_) | ExprKind::Attribute { .. } | ExprKind::Subscript { .. } => {
                self.fetch(written, self.target(written)?, true)
            }
            ExprKind::Constant(constant) => Ok(self.source_constant(constant)),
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
                if let Some(folded) = self.fold_with_suffix(left, *op, right) =>
            {
                Ok(folded)
            }
            ExprKind::BinOp { left, op, right } => {
                let [left, right] = self.operand_pair(left, right)?;
                let container = left.ty.after_operator(*op, &right.ty);
                let result = self.binary(*op, left, right, false, wanted)?;
                match container {
                    Some(ty) => self.coerce(result, &ty),
                    None => Ok(result),
                }
            }
            ExprKind::UnaryOp { op: UnaryOp::Not, .. } => Ok(self.bint(self.condition(written)?)),
            ExprKind::UnaryOp { op, operand } => self.unary(*op, self.expression(operand)?),
            ExprKind::BoolOp { op, values } => self.logical(*op, values, wanted),
            ExprKind::Compare { left, ops, comparators } => {
                self.comparison(left, ops, comparators, false)
            }
            ExprKind::IfExp { test, body, orelse } => self.choose(
                self.condition(test)?,
                wanted,
                || self.expression_for(body, wanted),
                || self.expression_for(orelse, wanted),
            ),
            ExprKind::NamedExpr { target, value } => {
                self.named_expression(self.target(target)?, value)
            }
            ExprKind::Call { func, args, keywords } => self.call_expression(
                func,
                super::calls::Arguments { node: written.id, positional: args, keywords },
                wanted,
            ),
            ExprKind::Cast { target, operand, checked } => {
                self.cast_expression(target, operand, *checked)
            }
            ExprKind::AddressOf(operand) => self.address_of(self.target(operand)?),
            ExprKind::SizeOf(operand) => self.size_expression(operand),
            ExprKind::Tuple(items) => self.display(Type::TUPLE, items, wanted),
            ExprKind::List(items) => self.display(Type::LIST, items, wanted),
            ExprKind::Set(items) => Ok(self.apply(
                Routine::PySetNew,
                Type::SET,
                [self.object(self.display(Type::TUPLE, items, Some(&Type::OBJECT))?)?],
            )),
            ExprKind::Dict(items) => self.dict_display(items, wanted),
            ExprKind::ListComp { elt, generators } => self.list_comprehension(elt, generators),
            ExprKind::SetComp { elt, generators } => self.collect(
                self.apply(Routine::PySetNew, Type::SET, [self.null()]),
                Routine::PySetAdd,
                &[elt],
                generators,
            ),
            ExprKind::DictComp { key, value, generators } => {
                self.collect(self.new_dict(), Routine::PyDictSetItem, &[key, value], generators)
            }
            ExprKind::JoinedStr(parts) => self.joined_string(parts),
            ExprKind::FormattedValue { value, conversion, format_spec } => {
                let conversion = self.constant(Type::INT, conversion.map_or(0, u32::from).into());
                Ok(self.apply(
                    Routine::FormatValue,
                    Type::STR,
                    [
                        self.object_of(value)?,
                        conversion,
                        self.object_or_null(format_spec.as_deref())?,
                    ],
                ))
            }
            ExprKind::Slice { lower, upper, step } => {
                let parts: Result<Vec<_>> = [lower, upper, step]
                    .into_iter()
                    .map(|part| self.object_or_null(part.as_deref()))
                    .collect();
                Ok(self.apply(Routine::PySliceNew, Type::builtin(Builtin::Slice), parts?))
            }
            ExprKind::Lambda(_) | ExprKind::GeneratorExp { .. } | ExprKind::TemplateStr(_) => self
                .closure(
                    written.id,
                    vec![written.clone().into_return()],
                    &Mentions::of_expression(written),
                    None,
                ),
            ExprKind::Await(_) | ExprKind::Yield(_) | ExprKind::YieldFrom(_) => Err(self
                .error("a `cdef` function cannot be a generator or a coroutine")
                .with_help("make it a `def`")),
            ExprKind::Starred(_) => Err(self
                .error("a starred expression is not allowed here")
                .with_help("what a pointer points to is `p[0]`")),
            ExprKind::Type(_) => Err(self.error("this is a C type, and not a value")),
        }
    }

    pub(super) fn object_or_null(&self, written: Option<&ast::Expr>) -> Result<Expr> {
        written.map_or(Ok(self.null()), |it| self.object_of(it))
    }

    fn source_constant(&self, constant: &Constant) -> Expr {
        self.written(match constant.clone() {
            Constant::None => Literal::None,
            Constant::Bool(flag) => Literal::Bool(flag),
            Constant::Int(number) => Literal::Int(number),
            Constant::Float(number) => Literal::Float(number),
            Constant::Str(text) => Literal::Str(text),
            Constant::Bytes(bytes) => Literal::Bytes(bytes),
            Constant::Imaginary(number) => {
                return self.apply(
                    NumberOp::Complex,
                    Type::Complex(Float::Double),
                    [0, number.to_bits()].map(|bits| self.constant(Type::DOUBLE, bits as i64)),
                );
            }
            Constant::Ellipsis => return self.constant_object(tables::Constant::Ellipsis),
            Constant::BigInt(text) => {
                return Expr {
                    ty: Type::BIG_INTEGER,
                    ..self.constant_object(tables::Constant::BigInt(text))
                };
            }
            Constant::CodePoints(points) => {
                return self.constant_object(tables::Constant::CodePoints(points));
            }
        })
    }

    /// The value of an expression such as `1U << 40`, if Cython folds it to a Python `int`. It
    /// keeps a C type only if a literal ends in `LL`, or both end in `U`.
    fn fold_with_suffix(&self, left: &ast::Expr, op: Operator, right: &ast::Expr) -> Option<Expr> {
        let literal = |side: &ast::Expr| match side.kind {
            ExprKind::Constant(Constant::Int(value)) => Some((Literal::Int(value), false)),
            ExprKind::CInteger { value, unsigned, longness: ..2 } => {
                Some((Literal::Int(value.into()), unsigned))
            }
            _ => None,
        };
        let ((a, is_a_unsigned), (b, is_b_unsigned)) = (literal(left)?, literal(right)?);
        let folded = self.written(constants::binary(op, &a, &b)?);
        (folded.ty.is_object() && !(is_a_unsigned && is_b_unsigned)).then_some(folded)
    }

    /// The two sides of an operator. `a or b` takes the type of the operator around it, so that
    /// each of `a` and `b` is converted straight to that.
    fn operand_pair(&self, left: &ast::Expr, right: &ast::Expr) -> Result<[Expr; 2]> {
        let adapts = |side: &ast::Expr| matches!(side.kind, ExprKind::BoolOp { .. });
        let shared = if (adapts(left) || adapts(right))
            && self.purpose != Purpose::Type
            && let [Ok(a), Ok(b)] = [self.type_of(left), self.type_of(right)]
            && a.is_integer()
            && b.is_integer()
        {
            Some(a.widest(&b).widest(&Type::INT))
        } else {
            None
        };
        let check = |side| self.expression_for(side, shared.as_ref().filter(|_| adapts(side)));
        Ok([check(left)?, check(right)?])
    }

    fn named_expression(&self, target: Target, value: &ast::Expr) -> Result<Expr> {
        let ty = self.type_of_target(&target);
        let value = self.built(self.expression_for(value, ty.as_ref())?)?;
        if ty.is_none() {
            return self.write_target(target, value.clone()).map(|_| value);
        }
        let assignment = self.write_target(target.clone(), value)?;
        Ok(self.snapshot(self.read_target(target)?)?.after(vec![assignment]))
    }

    fn cast_expression(
        &self,
        target: &CType,
        operand: &ast::Expr,
        is_checked: bool,
    ) -> Result<Expr> {
        if let CTypeKind::MemoryView { element, axes } = &target.kind
            && axes.iter().any(|axis| matches!(axis.kind, ExprKind::Slice { upper: Some(_), .. }))
        {
            return self.view_of_pointer(self.resolve_type(element)?, axes, operand);
        }
        let ty = self.resolve_type(target)?;
        // Unlike an assignment, a cast to a number has no say in how its operand is computed. Only
        // `int(x)` need not make an object.
        let wanted =
            Some(&ty).filter(|ty| ty.is_number() && matches!(operand.kind, ExprKind::Call { .. }));
        self.cast(self.expression_for(operand, wanted)?, &ty, is_checked)
    }

    /// `<element[:rows, :columns]>pointer`.
    fn view_of_pointer(
        &self,
        element: Type,
        axes: &[ast::Expr],
        pointer: &ast::Expr,
    ) -> Result<Expr> {
        let address = self.coerce(self.expression(pointer)?, &element.clone().pointer())?;
        let address = self.check(
            address,
            Test::Compares(CompareOp::Eq, 0),
            ErrorKind::Value,
            "Cannot create cython.array from NULL pointer",
        );
        let extent = |axis: &ast::Expr| {
            let ExprKind::Slice { lower: None, upper, .. } = &axis.kind else {
                return Err(self.error("each axis must be `:length`"));
            };
            let extent =
                self.slice_bound(upper)?.ok_or_else(|| self.error("each axis needs its length"))?;
            Ok(self.check(
                extent,
                Test::Compares(CompareOp::Lt, 0),
                ErrorKind::Value,
                "Invalid shape: an axis has a negative length",
            ))
        };
        let is_fortran =
            matches!(axes, [ast::Expr { kind: ExprKind::Slice { step: Some(_), .. }, .. }, _, ..]);
        self.wrap_memory(
            element,
            address,
            axes.iter().map(extent).collect::<Result<_>>()?,
            if is_fortran { Layout::Fortran } else { Layout::C },
        )
    }

    pub(super) fn size_expression(&self, operand: &ast::Expr) -> Result<Expr> {
        let size = match (self.named_type(operand), &operand.kind) {
            (Some(Type::Object { class: ObjectClass::Class(id), .. }), _) => {
                self.declarations[id].size
            }
            (Some(ty), _) => self.size_of(&ty)?,
            (_, ExprKind::Type(written)) => self.size_of(&self.resolve_type(written)?)?,
            // It is the C compiler that answers, by the type in which it would compute.
            _ => match self.unevaluated(operand)? {
                Expr { repr: Repr::Promoted(dtype) | Repr::Suffixed(dtype), .. } => {
                    dtype.bytes() as u32
                }
                value => self.size_of(&value.ty)?,
            },
        };
        Ok(self.constant(Type::SIZE_T, size.into()))
    }

    /// The truth of an expression. Its temporaries are released.
    pub(super) fn condition(&self, written: &ast::Expr) -> Result<Expr> {
        let this = self.at(written.span);
        let value = match &written.kind {
            ExprKind::UnaryOp { op: UnaryOp::Not, operand } => {
                return Ok(this.not(this.condition(operand)?));
            }
            ExprKind::BoolOp { op, values } => {
                return values.iter().try_fold(this.flag(*op == BoolOp::And), |so_far, next| {
                    this.short_circuit(*op, so_far, || this.condition(next))
                });
            }
            ExprKind::Compare { left, ops, comparators } => {
                this.comparison(left, ops, comparators, true)?
            }
            _ => this.expression(written)?,
        };
        Ok(this.scoped(this.truth(value)?))
    }

    /// `what` names the place, for the error if the truth is not known when compiling.
    pub(super) fn constant_condition(&self, written: &ast::Expr, what: &str) -> Result<bool> {
        self.condition(written)?.known_truth().ok_or_else(|| {
            Diagnostic::new(format!("{what} must be known when compiling"), written.span)
        })
    }

    /// `and` or `or`, for the operand that it yields.
    fn logical(&self, op: BoolOp, operands: &[ast::Expr], wanted: Option<&Type>) -> Result<Expr> {
        let (first, rest) =
            operands.split_first().ok_or_else(|| self.error("an operand is missing"))?;
        let (first, mut steps) = (self.expression(first)?, Steps::default());
        // Each operand that the result can be is converted by itself.
        let converted = |operand: Expr| match wanted {
            Some(&Type::BINT) => self.cast(operand, &Type::BINT, false),
            Some(ty)
                if ty.is_number()
                    && operand.ty.is_number()
                    && ty.is_integer() == operand.ty.is_integer() =>
            {
                self.coerce(operand, ty)
            }
            _ => Ok(operand),
        };
        if rest.is_empty() {
            return converted(first);
        }
        let first = steps.bind(self.built(first)?);
        let truth = self.truth(first.clone())?;
        let goes_on = if op == BoolOp::And { truth } else { self.not(truth) };
        self.then(
            steps,
            self.choose(goes_on, wanted, || self.logical(op, rest, wanted), || converted(first))?,
        )
    }

    /// A chain of comparisons. With `as_truth` the result is a `bint` even for objects.
    fn comparison(
        &self,
        left: &ast::Expr,
        ops: &[CmpOp],
        others: &[ast::Expr],
        as_truth: bool,
    ) -> Result<Expr> {
        let ([op], [right]) = (ops, others) else {
            return self.chain(self.expression(left)?, ops, others, as_truth);
        };
        if let Some(holds) = self.type_comparison(left, *op, right) {
            return Ok(self.literal(Literal::Bool(holds)));
        }
        let [left, right] = self.operand_pair(left, right)?;
        self.compare(*op, left, right, as_truth)
    }

    fn chain(
        &self,
        left: Expr,
        ops: &[CmpOp],
        others: &[ast::Expr],
        as_truth: bool,
    ) -> Result<Expr> {
        let ([op, ops @ ..], [right, others @ ..]) = (ops, others) else { return Ok(left) };
        let (right, mut steps) = (self.expression(right)?, Steps::default());
        if ops.is_empty() {
            return self.compare(*op, left, right, as_truth);
        }
        let (left, right) = (steps.bind(left), steps.bind(self.built(right)?));
        let link = steps.bind(self.compare(*op, left, right.clone(), as_truth)?);
        self.then(
            steps,
            self.choose(
                self.truth(link.clone())?,
                None,
                || self.chain(right, ops, others, as_truth),
                || Ok(link),
            )?,
        )
    }

    /// The answer to `T is U` or `T in F`, where `T` is a fused type.
    fn type_comparison(&self, left: &ast::Expr, op: CmpOp, right: &ast::Expr) -> Option<bool> {
        let fused = if let Some(Symbol::Type(Type::Fused(id))) = self.names.symbol(right) {
            Some(*id)
        } else {
            None
        };
        let is_generic = |side| matches!(self.names.symbol(side), Some(Symbol::Type(ty)) if ty.specialise(&self.function.specialisation) != *ty);
        if !is_generic(left) && !is_generic(right) && fused.is_none() {
            return None;
        }
        let ty = self.named_type(left)?;
        let holds = match (op, fused, &right.kind) {
            (CmpOp::In | CmpOp::NotIn, Some(id), _) => {
                self.declarations[id].members.iter().any(|(_, member)| *member == ty)
            }
            (CmpOp::In | CmpOp::NotIn, _, ExprKind::Tuple(types) | ExprKind::List(types)) => {
                types.iter().any(|one| self.named_type(one).as_ref() == Some(&ty))
            }
            (CmpOp::Is | CmpOp::IsNot | CmpOp::Eq | CmpOp::NotEq, ..) => {
                self.named_type(right)? == ty
            }
            _ => return None,
        };
        Some(holds == matches!(op, CmpOp::Eq | CmpOp::Is | CmpOp::In))
    }

    /// The result of `body`, which Python's compiler handles. It gets the variables that it
    /// mentions: in their cells if they have those, and else by value.
    pub(super) fn closure(
        &self,
        node: NodeId,
        body: Vec<ast::Stmt>,
        mentions: &Mentions,
        subject: Option<Expr>,
    ) -> Result<Expr> {
        let mut given = Vec::new();
        for &name in &mentions.names {
            let Some(id) = self
                .names
                .variable_at(node, name)
                .filter(|id| !self.names[*id].is_inferred() || self.known_type(*id).is_some())
            else {
                continue;
            };
            let (ty, is_in_cell) = (
                self.variable_type(id),
                self.variables.borrow().get(id).is_in_cell && self.known_type(id).is_some(),
            );
            if matches!(ty, Type::View(_)) && mentions.assigned.contains(name) {
                return Err(self.error(format!("the memoryview `{name}` cannot be `nonlocal`")));
            }
            let (passing, value) =
                if is_in_cell && !(self.is_parallel && is_private_to_threads(&ty)) {
                    let passing = if matches!(ty, Type::Object { .. } | Type::View(_)) {
                        Passing::Cell
                    } else {
                        Passing::Memory
                    };
                    (passing, self.on_variable(VariableOp::Cell, id, Type::OBJECT, []))
                } else {
                    (Passing::Value, self.read_variable(id)?)
                };
            given.push((Capture { name: name.into(), ty, passing }, value));
        }
        self.call_closure(body, given, subject)
    }
}
