//! Expressions, and the order in which their operands are computed.

use hotloop_ir::DType;
use hotloop_ir::limits::{MAX_DIMENSIONS, MAX_TYPE_NESTING, MAX_TYPE_PARTS};
use hotloop_syntax::ast;
use hotloop_syntax::ast::{BoolOp, CmpOp, Expr, ExprKind, UnaryOp};

use crate::infer::context::Context;
use crate::infer::error::{Result, refuse};
use crate::infer::operations::attributes::attribute;
use crate::infer::operations::convert::{convert, force, present, truth};
use crate::infer::operations::iteration::{is_iterator, known_items, resumable};
use crate::infer::operations::operators::{binary, comparison, unary};
use crate::infer::operations::subscripts::new_slice;
use crate::infer::operations::text::formatting::Format;
use crate::infer::solution::Joined;
use crate::infer::walk::Walker;
use crate::resolve::fold_literals;
use crate::typed::{Number, Operand, Word};
use crate::{Container, Internal, Type};

impl Walker<'_, '_, '_> {
    pub(super) fn expression(&mut self, expr: &Expr) -> Result<Operand> {
        let operand = self.lazy(expr)?;
        self.at(expr, |this| resumable(this.cx, operand))
    }

    /// As `expression`, for a value that is used once. An iterator needs no frame or cursor then.
    pub(super) fn used_once(&mut self, expr: &Expr) -> Result<Operand> {
        match self.lazy(expr)? {
            iterator if is_iterator(&iterator.ty) => Ok(iterator),
            other => self.at(expr, |this| force(this.cx, other)),
        }
    }

    /// As `expression`, but an array expression or an f-string is left for its user to compute.
    pub(super) fn lazy(&mut self, expr: &Expr) -> Result<Operand> {
        self.at(expr, |this| {
            this.cx.variants.charge(1)?;
            let operand = this.operands(|this| this.expression_kind(expr))?;
            this.check_size(&operand.ty, 0, &mut 0).map_err(|error| match operand.ty {
                Type::Internal(Internal::Closure(..) | Internal::Choice, _) => this
                    .cx
                    .error("this closure captures too much, as when a loop wraps one in itself")
                    .help("loop over the calls, or use recursion"),
                _ => error,
            })?;
            Ok(operand)
        })
    }

    /// A type that is put into itself again and again doubles each time, and later stages walk it.
    fn check_size(&self, ty: &Type, depth: usize, parts: &mut usize) -> Result<()> {
        *parts += 1;
        if *parts > MAX_TYPE_PARTS {
            refuse!(self.cx, "this tuple is too large"; "use a list or an array");
        } else if depth > MAX_TYPE_NESTING {
            refuse!(self.cx, "the tuples or containers in this value are nested too deeply");
        } else if matches!(ty, Type::Array(array) if array.ndim > MAX_DIMENSIONS) {
            refuse!(self.cx, "an array has at most {MAX_DIMENSIONS} dimensions");
        }
        ty.inner().iter().try_for_each(|inner| self.check_size(inner, depth + 1, parts))
    }

    /// An operand that later ones follow. It is computed at once only if the last pass saw one of
    /// those write to an array.
    pub(super) fn operand(&mut self, expr: &Expr) -> Result<Operand> {
        let operand = self.lazy(expr)?;
        if !operand.ty.has_owners() || (operand.is_stable && operand.ty == operand.computed_type())
        {
            return Ok(operand);
        } else if !self.cx.solution().eager.contains(&expr.id) {
            self.cx.waiting.push(expr.id);
            return Ok(operand);
        }
        let operand = force(self.cx, operand)?;
        self.cx.keep(&operand);
        Ok(operand)
    }

    /// Runs `walk`, which evaluates operands for something that is about to use them.
    pub(super) fn operands<T>(&mut self, walk: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.cx.waiting.len();
        let outcome = walk(self);
        self.cx.waiting.truncate(outer);
        outcome
    }

    /// The values of a display or of a call's arguments, with starred tuples spread out.
    pub(super) fn lazy_items(&mut self, exprs: &[Expr]) -> Result<Vec<Operand>> {
        let mut items = Vec::new();
        for expr in exprs {
            let ExprKind::Starred(inner) = &expr.kind else {
                items.push(self.operand(expr)?);
                continue;
            };
            let whole = self.used_once(inner)?;
            match known_items(self.cx, &whole) {
                Some(spread) => items.extend(spread),
                None => {
                    self.cx.location.span = expr.span;
                    refuse!(self.cx, "only a tuple can be spread with a star, not {}", whole.ty);
                }
            }
        }
        Ok(items)
    }

    pub(super) fn items(&mut self, exprs: &[Expr]) -> Result<Vec<Operand>> {
        self.operands(|this| this.lazy_items(exprs))?
            .into_iter()
            .map(|item| resumable(self.cx, item))
            .collect()
    }

    fn expression_kind(&mut self, expr: &Expr) -> Result<Operand> {
        match &expr.kind {
            ExprKind::Name(name) => self.name(expr, name),
            ExprKind::Constant(constant) => literal(self.cx, constant),
            _ if let Some(constant) = fold_literals(expr) => literal(self.cx, &constant),
            ExprKind::UnaryOp { op: UnaryOp::Not, .. } => self.truth_of(expr).map(Operand::bool),
            ExprKind::UnaryOp { op, operand } => {
                let operand = self.lazy(operand)?;
                unary(self.cx, *op, operand)
            }
            ExprKind::BinOp { left, op, right } => {
                let (left, right) = (self.operand(left)?, self.lazy(right)?);
                binary(self.cx, *op, left, right)
            }
            ExprKind::BoolOp { op, values } => self.first_deciding(*op, values),
            ExprKind::Compare { left, ops, comparators } => {
                let left = self.operand(left)?;
                self.chain(left, ops, comparators)
            }
            ExprKind::IfExp { test, body, orelse } => {
                let condition = self.truth_of(test)?;
                match condition.bits() {
                    Some(truth) => self.lazy(if truth != 0 { body } else { orelse }),
                    None => self.choose(
                        condition,
                        |this| this.expression(body),
                        |this| this.expression(orelse),
                    ),
                }
            }
            ExprKind::NamedExpr { target, value } => {
                if self.source.resolution.is_nested_walrus(expr) {
                    refuse!(
                        self.cx, ":= cannot be compiled inside a comprehension";
                        "write a loop"
                    );
                }
                let value = self.expression(value)?;
                self.assign(target, value.clone(), false).map(|()| value)
            }
            ExprKind::Call { func, args, keywords } => self.call_expression(func, args, keywords),
            ExprKind::Attribute { value, attr } => {
                let value = self.lazy(value)?;
                attribute(self.cx, value, attr)
            }
            ExprKind::Subscript { value, slice } => self.subscript(value, slice),
            ExprKind::Slice { lower, upper, step } => {
                let mut bound = |given: &Option<Box<Expr>>| {
                    given.as_ref().map_or(Ok(Operand::none()), |given| self.expression(given))
                };
                let bounds = [bound(lower)?, bound(upper)?, bound(step)?];
                new_slice(self.cx, bounds)
            }
            ExprKind::Tuple(items) => Ok(Operand::tuple(&self.items(items)?)),
            ExprKind::List(items) => self.display(Container::List, items),
            ExprKind::Set(items) => self.display(Container::Set, items),
            ExprKind::Dict(entries) => self.dict_display(entries),
            ExprKind::GeneratorExp { generators, .. } => {
                self.generator_expression(expr, &generators[0].iter)
            }
            ExprKind::ListComp { elt, generators } => {
                self.comprehension(Container::List, &[elt], generators)
            }
            ExprKind::SetComp { elt, generators } => {
                self.comprehension(Container::Set, &[elt], generators)
            }
            ExprKind::DictComp { key, value, generators } => {
                self.comprehension(Container::Dict, &[key, value], generators)
            }
            ExprKind::Lambda(_) => {
                let closure = self.open_closure(expr.id)?;
                self.close(closure, &mut Vec::new())
            }
            ExprKind::JoinedStr(pieces) => self.formatted(pieces).map(Format::finish),
            ExprKind::Yield(item) => self.yield_expression(item.as_deref()),
            ExprKind::YieldFrom(_) => {
                refuse!(self.cx, "`yield from` has no value in compiled code"; "make it a statement")
            }
            _ => refuse!(self.cx, "this expression cannot be compiled"),
        }
    }

    /// `a or b` and `a and b` as values.
    fn first_deciding(&mut self, op: BoolOp, values: &[Expr]) -> Result<Operand> {
        let first = self.expression(&values[0])?;
        values[1..].iter().try_fold(first, |so_far, next| self.either(op, so_far, next))
    }

    fn either(&mut self, op: BoolOp, first: Operand, second: &Expr) -> Result<Operand> {
        let holds = truth(self.cx, first.clone())?;
        let goes_on = if op == BoolOp::Or { self.cx.builder.not(holds) } else { holds };
        let is_truth = first.ty == Type::BOOL;
        let mut known = None;
        let rest = |this: &mut Self| {
            let rest = this.expression(second)?;
            known = rest.constant_int().filter(|_| is_truth && rest.ty == Type::BOOL);
            Ok(rest)
        };
        let decided =
            |this: &mut Self| Ok(if op == BoolOp::Or { present(this.cx, first) } else { first });
        let value = self.choose(goes_on, rest, decided)?;
        Ok(if known == Some((op == BoolOp::Or).into()) {
            Operand::bool(op == BoolOp::Or)
        } else {
            value
        })
    }

    fn chain(&mut self, left: Operand, ops: &[CmpOp], comparators: &[Expr]) -> Result<Operand> {
        let right = match (ops[0], &comparators[0].kind) {
            (CmpOp::In | CmpOp::NotIn, ExprKind::List(items) | ExprKind::Set(items)) => {
                Operand::tuple(&self.items(items)?)
            }
            _ => self.lazy(&comparators[0])?,
        };
        let holds = comparison(self.cx, ops[0], left, right.clone())?;
        if ops.len() == 1 {
            return Ok(holds);
        }
        let holds = truth(self.cx, holds)?;
        let rest = |this: &mut Self| {
            let holds = this.chain(right, &ops[1..], &comparators[1..])?;
            truth(this.cx, holds)
        };
        self.short_circuit(BoolOp::And, holds, rest).map(Operand::bool)
    }

    pub(super) fn subscripted(&mut self, whole: &Expr, index: &Expr) -> Result<(Operand, Operand)> {
        let whole = self.expression(whole)?;
        let whole = present(self.cx, whole);
        Ok((whole, self.expression(index)?))
    }

    /// A list display as a tuple, nested ones too, where nothing could tell the difference.
    pub(super) fn display_as_tuple(&mut self, expr: &Expr) -> Result<Operand> {
        let is_plain = |item: &Expr| !matches!(item.kind, ExprKind::Starred(_));
        let ExprKind::List(items) = &expr.kind else { return self.expression(expr) };
        if items.is_empty() || !items.iter().all(is_plain) {
            return self.expression(expr);
        }
        let items =
            items.iter().map(|item| self.display_as_tuple(item)).collect::<Result<Vec<_>>>()?;
        let tuple = Operand::tuple(&items);
        // NumPy's rules, not those of a variable, say what an array of mixed signs holds.
        match Joined::common_type(&items).filter(|ty| !ty.contains(&Type::is_either_sign)) {
            Some(ty) => convert(self.cx, tuple, &Type::tuple(vec![ty; items.len()])),
            None => Ok(tuple),
        }
    }

    /// The truth of an expression, whose temporaries are then released.
    pub(super) fn condition(&mut self, test: &Expr) -> Result<Word> {
        self.scoped(|this| this.truth_of(test))
    }

    /// Under `and`, `or` and `not` only truth matters, so the operands' types need not agree.
    pub(super) fn truth_of(&mut self, test: &Expr) -> Result<Word> {
        self.at(test, |this| match &test.kind {
            ExprKind::BoolOp { op, values } => this.truth_of_all(*op, values),
            ExprKind::UnaryOp { op: UnaryOp::Not, operand } => {
                let truth = this.truth_of(operand)?;
                Ok(this.cx.builder.not(truth))
            }
            _ => {
                let operand = this.expression(test)?;
                truth(this.cx, operand)
            }
        })
    }

    fn truth_of_all(&mut self, op: BoolOp, values: &[Expr]) -> Result<Word> {
        let mut truth = Word::from(op == BoolOp::And);
        for value in values {
            truth = self.short_circuit(op, truth, |this| this.truth_of(value))?;
        }
        Ok(truth)
    }

    /// `first and rest`, or `first or rest`. It is constant if either decides it.
    pub(super) fn short_circuit(
        &mut self,
        op: BoolOp,
        first: Word,
        rest: impl FnOnce(&mut Self) -> Result<Word>,
    ) -> Result<Word> {
        let (deciding, mut known) = (op == BoolOp::Or, None);
        let goes_on = if deciding { self.cx.builder.not(first) } else { first };
        let rest = |this: &mut Self| {
            let truth = rest(this)?;
            known = truth.bits();
            Ok(Operand::bool(truth))
        };
        let truth = self.choose(goes_on, rest, |_| Ok(Operand::bool(deciding)))?.words[0];
        Ok(if known == Some(deciding.into()) { Word::from(deciding) } else { truth })
    }

    /// A condition with an error is taken as unknown, for the code under it may determine its
    /// types.
    pub(super) fn lenient_condition(&mut self, test: &Expr) -> Word {
        self.attempt(|this| this.condition(test))
            .unwrap_or_else(|| self.cx.builder.placeholder(&Type::BOOL).words[0])
    }

    fn formatted(&mut self, pieces: &[Expr]) -> Result<Format> {
        let mut format = Format::default();
        for piece in pieces {
            let (value, conversion, spec) = match &piece.kind {
                ExprKind::FormattedValue { value, conversion, format_spec } => {
                    (self.operand(value)?, *conversion, format_spec.as_ref().map(|it| &it.kind))
                }
                _ => (self.lazy(piece)?, None, None),
            };
            let spec = match spec {
                Some(ExprKind::JoinedStr(pieces)) => self.formatted(pieces)?,
                _ => Format::default(),
            };
            format.push(self.cx, value, conversion, spec)?;
        }
        Ok(format)
    }
}

fn literal(cx: &Context, constant: &ast::Constant) -> Result<Operand> {
    use ast::Constant::*;
    let number: Operand = match *constant {
        None => return Ok(Operand::none()),
        Ellipsis => return Ok(Operand::internal(Internal::Ellipsis, &[])),
        Str(ref text) => return Ok(Operand::string(text)),
        Bool(holds) => Operand::bool(holds),
        Int(value) if let Ok(value) = i64::try_from(value) => value.into(),
        Int(value) if let Ok(value) = u64::try_from(value) => {
            Number::real(DType::UInt64, Word::Constant(value)).into()
        }
        Int(_) | BigInt(_) => {
            refuse!(cx, "this integer does not fit in 64 bits"; "write it as a float")
        }
        Float(value) => Number::float(value).into(),
        Imaginary(value) => Operand::new(
            Type::Number(DType::Complex128),
            vec![Word::ZERO, Number::float(value).real],
        ),
        CodePoints(ref codes) => return Ok(Operand::text(Type::Str, codes)),
        Bytes(ref bytes) => {
            let codes = Vec::from_iter(bytes.iter().copied().map(u32::from));
            return Ok(Operand::text(Type::Bytes, &codes));
        }
    };
    Ok(number.literal_if(true))
}
