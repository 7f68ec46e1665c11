//! Statements, assignment above all.

use hotloop_ir::{CompareOp, ErrorKind};
use hotloop_lower::scopes::Exit;
use hotloop_syntax::ast;
use hotloop_syntax::ast::{Expr, ExprKind, Operator, StmtKind};

use crate::Type;
use crate::infer::error::{Error, Result, refuse};
use crate::infer::loader::Source;
use crate::infer::operations::arrays::indexing::Selection;
use crate::infer::operations::arrays::views::require_writable;
use crate::infer::operations::attributes::{assign_attribute, attribute};
use crate::infer::operations::calls::call_method;
use crate::infer::operations::convert::present;
use crate::infer::operations::convert::{convert, force};
use crate::infer::operations::instances::field_named;
use crate::infer::operations::iteration::is_iterator;
use crate::infer::operations::iteration::{
    as_iterable, is_generated, item_at, length_of, resumable,
};
use crate::infer::operations::library::call_library;
use crate::infer::operations::operators::in_place;
use crate::infer::operations::subscripts::{assign_item_of, item_of};
use crate::infer::solution::Joined;
use crate::infer::walk::Walker;
use crate::infer::walk::states::State;
use crate::typed::{Operand, Origin, Stmt, Word};

impl Walker<'_, '_, '_> {
    pub(super) fn statements(&mut self, body: &[ast::Stmt]) {
        for statement in body {
            if !self.variables.is_reached() {
                return;
            }
            let walk = |this: &mut Self| this.scoped(|this| this.statement(statement));
            if self.attempt(|this| this.at(statement, walk)).is_some() {
                continue;
            }
            for symbol in self.changes(std::slice::from_ref(statement), None).assigned {
                self.variables.set_state(symbol, State::Failed);
            }
            if let StmtKind::Return(_) | StmtKind::Raise { .. } = statement.kind {
                self.variables.path = None;
            }
        }
    }

    fn statement(&mut self, statement: &ast::Stmt) -> Result<()> {
        if let Some(outcome) = self.contribute(statement) {
            return outcome;
        }
        match &statement.kind {
            StmtKind::Assign { targets, value } => self.assignment(targets, value),
            StmtKind::AnnAssign { target, value: Some(value), .. } => {
                self.assignment(std::slice::from_ref(target), value)
            }
            StmtKind::AugAssign { target, op, value } => self.augmented(target, *op, value),
            StmtKind::Expr(Expr { kind: ExprKind::YieldFrom(iterable), .. }) => {
                self.yield_from(iterable)
            }
            StmtKind::Expr(expr) => self.expression_statement(expr),
            StmtKind::Return(value) => {
                let value =
                    value.as_ref().map_or(Ok(Operand::none()), |value| self.expression(value))?;
                self.return_value(value)
            }
            StmtKind::If { test, body, orelse } => self.if_statement(test, body, orelse),
            StmtKind::While { test, body, orelse } => {
                self.while_statement(statement, test, body, orelse)
            }
            StmtKind::For { target, iter, body, orelse, is_async: false } => {
                self.for_statement(target, iter, body, orelse)
            }
            StmtKind::Break => self.jump(Exit::Break),
            StmtKind::Continue => self.jump(Exit::Continue),
            StmtKind::Raise { exc, .. } => self.raise_statement(exc.as_ref()),
            StmtKind::Assert { test, msg } => self.assert(test, msg.as_ref()),
            StmtKind::Try { body, handlers, orelse, finalbody, is_star: false } => {
                self.try_statement(statement, body, handlers, orelse, finalbody)
            }
            StmtKind::FunctionDef(function) => {
                let closure = self.open_closure(statement.id)?;
                let closure = self.decorated(closure, &function.decorator_list)?;
                let symbol = self.source.scope.symbol_named(&function.name);
                self.assign_name(symbol.ok_or(Error::Consequent)?, closure, false)
            }
            StmtKind::Delete(targets) => targets.iter().try_for_each(|target| self.delete(target)),
            StmtKind::Pass | StmtKind::AnnAssign { .. } => Ok(()),
            StmtKind::Global(_) | StmtKind::Nonlocal(_) => {
                match self.source.resolution.outer_assignment(statement) {
                    Some(name) => {
                        refuse!(
                            self.cx, "compiled code cannot assign to the outer variable '{name}'";
                            "return the new value, or keep it in an array"
                        )
                    }
                    None => Ok(()),
                }
            }
            StmtKind::Import(_) | StmtKind::ImportFrom { .. } => {
                refuse!(self.cx, "compiled code cannot import"; "import at the top of the module")
            }
            StmtKind::With { items, body, is_async: false } => {
                self.with_statement(statement, items, body)
            }
            StmtKind::Match { .. } => {
                refuse!(self.cx, "compiled code has no match statement"; "use if")
            }
            _ => {
                refuse!(self.cx, "this statement cannot be compiled"; "move it out of the function")
            }
        }
    }

    /// NumPy's functions are also methods, and those named like a list's change no array.
    fn expression_statement(&mut self, expr: &Expr) -> Result<()> {
        if self.lazy(expr)?.array().is_some()
            && let ExprKind::Call { func, .. } = &expr.kind
            && let ExprKind::Attribute { value, attr } = &func.kind
            && ["append", "delete", "insert", "resize"].contains(&attr.as_str())
            && !matches!(self.block(|this| this.lazy(value))?.1.ty, Type::Static(_))
        {
            refuse!(self.cx,
                "an array cannot change its size in place";
                "use a list, or assign the result, as in a = np.{attr}(a, ...)"
            );
        }
        Ok(())
    }

    /// Converts what is returned or yielded to the type that holds every such value.
    pub(super) fn as_result(&mut self, value: Operand, verb: &str) -> Result<Operand> {
        let found = Joined::of(&value);
        let ty = match self.cx.solution().widen_result(found) {
            Ok(ty) => ty,
            Err(earlier) => {
                refuse!(self.cx, "this {verb} {}, but another path {verb} {earlier}", value.ty;
                    "give it one type on every path"
                )
            }
        };
        let own = value.strength.stored();
        let so_far =
            self.cx.effects.strength.as_ref().map_or(own.clone(), |earlier| earlier.join(&own));
        self.cx.effects.strength = self.cx.solution().result_strength(so_far);
        // A signature that says `void` drops the result.
        if ty == Type::None { Ok(Operand::none()) } else { convert(self.cx, value, &ty) }
    }

    pub(super) fn return_value(&mut self, value: Operand) -> Result<()> {
        let value = match self.source.scope.is_generator {
            true => Operand::none(),
            false => self.as_result(value, "returns")?,
        };
        self.cx.effects.may_alias |= value.ty.has_owners() && value.origin != Origin::Fresh;
        let constants = value.words.iter().map(|word| word.bits());
        self.cx.effects.constants = Some(match self.cx.effects.constants.take() {
            Some(earlier) => constants.zip(earlier).map(|(a, b)| a.filter(|_| a == b)).collect(),
            None => constants.collect(),
        });
        self.cx.builder.push(Stmt::Return(value));
        self.variables.path = None;
        Ok(())
    }

    fn assignment(&mut self, targets: &[Expr], value: &Expr) -> Result<()> {
        let value = match (targets, &value.kind) {
            ([Expr { kind: ExprKind::Subscript { .. }, .. }], ExprKind::List(_)) => {
                return self.assign_display(&targets[0], value);
            }
            ([Expr { kind: ExprKind::Subscript { value: whole, slice }, .. }], _) => {
                let (value, (whole, index)) = self.operands(|this| {
                    Ok::<_, Error>((this.operand(value)?, this.subscripted(whole, slice)?))
                })?;
                return self.at(&targets[0], |this| assign_item_of(this.cx, whole, index, value));
            }
            ([Expr { kind: ExprKind::Name(_), .. }], ExprKind::Lambda(_)) => {
                self.open_closure(value.id)?
            }
            ([_], _) => self.used_once(value)?,
            _ => self.expression(value)?,
        };
        if targets.len() > 1 {
            self.cx.keep(&value);
        }
        targets.iter().try_for_each(|target| self.assign(target, value.clone(), targets.len() == 1))
    }

    /// `a[i] = [x, y]`, which makes no list if `a` is an array.
    fn assign_display(&mut self, target: &Expr, display: &Expr) -> Result<()> {
        let symbol = match &target.kind {
            ExprKind::Subscript { value, .. } => self.source.resolution.symbol(value),
            _ => None,
        };
        let binding = symbol.and_then(|symbol| self.variables.binding(symbol));
        let is_array = binding.is_some_and(|binding| binding.value.array().is_some());
        let value =
            if is_array { self.display_as_tuple(display)? } else { self.expression(display)? };
        self.assign(target, value, false)
    }

    /// With `may_move`, a variable may take a temporary's reference for its own.
    pub(super) fn assign(&mut self, target: &Expr, value: Operand, may_move: bool) -> Result<()> {
        self.at(target, |this| match &target.kind {
            _ if let Some(symbol) = this.source.resolution.symbol(target) => {
                let Source { resolution, scope, .. } = this.source;
                let is_used_once = is_iterator(&value.ty) && resolution.is_read_once(scope, symbol);
                let value = if is_used_once { value } else { resumable(this.cx, value)? };
                this.assign_name(symbol, value, may_move)
            }
            ExprKind::Tuple(targets) | ExprKind::List(targets) => this.unpack(targets, value),
            ExprKind::Subscript { value: whole, slice } => {
                let (whole, index) = this.subscripted(whole, slice)?;
                assign_item_of(this.cx, whole, index, value)
            }
            ExprKind::Attribute { value: whole, attr } => {
                let (value, whole) = (resumable(this.cx, value)?, this.expression(whole)?);
                assign_attribute(this.cx, whole, attr, value)
            }
            _ => refuse!(this.cx, "this cannot be assigned to"),
        })
    }

    fn augmented(&mut self, target: &Expr, op: Operator, value: &Expr) -> Result<()> {
        let update = |this: &mut Self, old: Operand| {
            // A string is copied out of its array before the value can change it.
            let old = force(this.cx, old)?;
            let value = this.lazy(value)?;
            let new = in_place(this.cx, op, old, value)?;
            force(this.cx, new)
        };
        match &target.kind {
            ExprKind::Subscript { value: whole, slice } => {
                let (whole, index) = self.subscripted(whole, slice)?;
                if whole.array().is_some() && index.ty != Type::Str {
                    require_writable(self.cx, &whole)?;
                    let selection = Selection::new(self.cx, &whole, &index)?;
                    let old = selection.read(self.cx)?;
                    let new = update(self, old)?;
                    // A view has been updated in place.
                    return if let Selection::View(_) = selection {
                        Ok(())
                    } else {
                        selection.write(self.cx, new)
                    };
                }
                let old = item_of(self.cx, whole.clone(), index.clone())?;
                let is_array = old.array().is_some() && !whole.ty.is_nominal();
                let new = update(self, old)?;
                if is_array { Ok(()) } else { assign_item_of(self.cx, whole, index, new) }
            }
            ExprKind::Attribute { value: whole, attr } => {
                let whole = self.expression(whole)?;
                let whole = present(self.cx, whole);
                let old = attribute(self.cx, whole.clone(), attr)?;
                // A property may have computed its array, which only its setter can keep.
                let is_property = whole.ty.is_nominal() && field_named(&whole, attr).is_none();
                let is_array = old.array().is_some() && !is_property;
                let new = update(self, old)?;
                if is_array { Ok(()) } else { assign_attribute(self.cx, whole, attr, new) }
            }
            _ => {
                let old = self.expression(target)?;
                let may_change = self.source.resolution.symbol(target).is_some_and(|symbol| {
                    self.source.resolution.variable(symbol).is_walrus_target
                        || self.variables.cell(symbol).is_some()
                });
                let is_in_place =
                    matches!(old.ty, Type::Array(_) | Type::Container(..)) && !may_change;
                let new = update(self, old)?;
                if is_in_place { Ok(()) } else { self.assign(target, new, true) }
            }
        }
    }

    fn delete(&mut self, target: &Expr) -> Result<()> {
        match &target.kind {
            _ if let Some(symbol) = self.source.resolution.symbol(target) => {
                self.lazy(target)?;
                self.variables.unbind(self.cx, symbol)
            }
            ExprKind::Tuple(targets) => targets.iter().try_for_each(|target| self.delete(target)),
            ExprKind::Subscript { value, slice } => {
                let (whole, index) = self.subscripted(value, slice)?;
                call_method(self.cx, whole, "__delitem__", [index]).map(drop)
            }
            _ => refuse!(self.cx, "this cannot be deleted"),
        }
    }

    pub(super) fn unpack(&mut self, targets: &[Expr], value: Operand) -> Result<()> {
        let mut value = as_iterable(self.cx, value)?;
        if is_generated(&value.ty) {
            let count = Operand::from(targets.len() as i64 + 1);
            value = call_library(self.cx, "iterator._take", [value, count].into())?;
        }
        let star = targets.iter().position(|target| matches!(target.kind, ExprKind::Starred(_)));
        let (wanted, mut items) = (targets.len(), value.members());
        if !matches!(value.ty, Type::Tuple(..)) {
            if star.is_some() {
                refuse!(self.cx, "only a tuple can be unpacked with a star, not {}", value.ty);
            }
            let length = length_of(self.cx, &value)?;
            let differs = self.cx.builder.compare(CompareOp::Ne, length, Word::int(wanted as i64));
            let message = format!("expected {wanted} values to unpack, but there are {{0}}");
            self.cx.fail_if(differs, ErrorKind::Value, &message, &[length]);
            let item = |position| {
                let position = Word::int(position);
                item_at(self.cx, &value, position)
            };
            items = (0..wanted as i64).map(item).collect::<Result<_>>()?;
        } else if let Some(star) = star.filter(|_| items.len() + 1 >= wanted) {
            let rest: Vec<_> = items.drain(star..star + items.len() + 1 - wanted).collect();
            items.insert(star, Operand::tuple(&rest));
        }
        if items.len() != wanted {
            refuse!(self.cx, "{} cannot be unpacked into {wanted} targets", value.ty);
        }
        items.iter().for_each(|item| self.cx.keep(item));
        targets.iter().zip(items).try_for_each(|(target, item)| match &target.kind {
            ExprKind::Starred(inner) => self.assign(inner, item, false),
            _ => self.assign(target, item, false),
        })
    }

    pub(super) fn if_statement(
        &mut self,
        test: &Expr,
        body: &[ast::Stmt],
        orelse: &[ast::Stmt],
    ) -> Result<()> {
        let condition = self.lenient_condition(test);
        let [then, otherwise] = [body, orelse].map(|block| {
            move |this: &mut Self| {
                this.statements(block);
                Ok(())
            }
        });
        self.branch(condition, then, otherwise)
    }
}
