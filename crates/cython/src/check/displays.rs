//! Tuples, lists, sets, dicts and f-strings, written out or by comprehension.

use hotloop_ir::{Diagnostic, Routine};
use hotloop_syntax::ast::{self, Comprehension, ExprKind};

use super::rules::Steps;
use super::{Checker, Result};
use crate::model::symbols::{StructId, Value as Literal};
use crate::model::types::Type;
use crate::resolve::VariableId;
use crate::typed::{Block, Expr, Kind, ObjectOp, VariableOp};

impl Checker<'_> {
    /// A tuple or a list. Without a `*` it is built only if an object is wanted of it.
    pub(super) fn display(
        &self,
        ty: Type,
        items: &[ast::Expr],
        wanted: Option<&Type>,
    ) -> Result<Expr> {
        if !items.iter().any(|item| matches!(item.kind, ExprKind::Starred(_))) {
            let each = wanted
                .and_then(|ty| if ty.is_object() { Some(&Type::OBJECT) } else { ty.pointee() });
            return Ok(self.node(
                Kind::Display(
                    items
                        .iter()
                        .map(|item| self.expression_for(item, each))
                        .collect::<Result<_>>()?,
                ),
                ty,
            ));
        }
        let mut steps = Steps::default();
        let list = steps.bind(self.new_list());
        for item in items {
            steps.push(match &item.kind {
                ExprKind::Starred(iterable) => {
                    self.add_to(&list, Routine::ExtendList, &[iterable])?
                }
                _ => self.add_to(&list, Routine::PyListAppend, &[item])?,
            });
        }
        Ok(if ty == Type::LIST { list } else { self.apply(Routine::PyListAsTuple, ty, [list]) }
            .after(steps.0))
    }

    /// Calls a routine with a container and the values of `operands`.
    fn add_to(&self, container: &Expr, routine: Routine, operands: &[&ast::Expr]) -> Result<Expr> {
        let operands: Result<Vec<_>> = [Ok(container.clone())]
            .into_iter()
            .chain(operands.iter().map(|it| self.object_of(it)))
            .collect();
        Ok(self.scoped(self.apply(routine, Type::Void, operands?)))
    }

    pub(super) fn new_dict(&self) -> Expr {
        self.apply(Routine::PyDictNew, Type::DICT, [])
    }

    pub(super) fn dict_display(
        &self,
        items: &[(Option<ast::Expr>, ast::Expr)],
        wanted: Option<&Type>,
    ) -> Result<Expr> {
        let members =
            items.iter().map(|(key, value)| (key.as_ref().and_then(ast::Expr::as_str), value));
        if let Some(Type::Struct(id)) = wanted
            && members.clone().all(|(name, _)| name.is_some())
        {
            return self.struct_value(*id, members);
        }
        let mut steps = Steps::default();
        let dict = steps.bind(self.new_dict());
        for (key, value) in items {
            steps.push(match key {
                Some(key) => self.add_to(&dict, Routine::PyDictSetItem, &[key, value])?,
                None => self.add_to(&dict, Routine::UpdateDict, &[value])?,
            });
        }
        Ok(dict.after(steps.0))
    }

    /// A struct with these values in the fields of these names.
    pub(super) fn struct_value<'e>(
        &self,
        id: StructId,
        members: impl Iterator<Item = (Option<&'e str>, &'e ast::Expr)>,
    ) -> Result<Expr> {
        let record = &self.declarations[id];
        let members = members.map(|(name, value)| {
            let field = record.fields.iter().find(|field| Some(&*field.name) == name);
            let field = field.ok_or_else(|| {
                Diagnostic::new(format!("`{}` has no field for this", record.name), value.span)
            })?;
            Ok(((field.ty.clone(), field.offset), self.expression_for(value, Some(&field.ty))?))
        });
        self.record(&Type::Struct(id), members.collect::<Result<Vec<_>>>()?)
    }

    pub(super) fn list_comprehension(
        &self,
        element: &ast::Expr,
        loops: &[Comprehension],
    ) -> Result<Expr> {
        self.collect(self.new_list(), Routine::PyListAppend, &[element], loops)
    }

    /// A comprehension that gives `elements` to a new container, by a routine.
    pub(super) fn collect(
        &self,
        container: Expr,
        routine: Routine,
        elements: &[&ast::Expr],
        loops: &[Comprehension],
    ) -> Result<Expr> {
        let mut steps = Steps::default();
        let container = steps.bind(container);
        steps.push(self.block(self.comprehension(loops, &|| {
            Ok(vec![self.evaluate(self.add_to(&container, routine, elements)?)])
        })?));
        Ok(container.after(steps.0))
    }

    fn own_variables(&self, target: &ast::Expr) -> Vec<VariableId> {
        match target.kind {
            ExprKind::Tuple(_) | ExprKind::List(_) | ExprKind::Starred(_) => {
                let mut all = Vec::new();
                target.children(|part| all.extend(self.own_variables(part)));
                all
            }
            _ => self.names.variable(target).into_iter().collect(),
        }
    }

    /// `innermost`, inside the loops.
    pub(super) fn comprehension(
        &self,
        loops: &[Comprehension],
        innermost: &dyn Fn() -> Result<Block>,
    ) -> Result<Block> {
        // All the rounds of a loop have one variable, so closures that outlive a round share a
        // cell.
        let variables = loops.iter().flat_map(|each| self.own_variables(&each.target));
        let shared = variables.filter(|id| self.names[*id].needs_cell(&Type::OBJECT));
        let cells =
            shared.map(|id| self.on_variable(VariableOp::Reserve, id, Type::Void, [])).collect();
        Ok(vec![self.evaluate(self.block(self.nested_loops(loops, innermost)?).after(cells))])
    }

    fn nested_loops(
        &self,
        loops: &[Comprehension],
        innermost: &dyn Fn() -> Result<Block>,
    ) -> Result<Block> {
        let [first, rest @ ..] = loops else { return innermost() };
        if first.is_async {
            return Err(self.error("`async for` needs an `async def`"));
        }
        let hidden =
            self.names.variable(&first.target).and_then(|id| match self.names[id].origin {
                crate::resolve::Origin::Comprehension { hides } => self.declared_type(hides?),
                _ => None,
            });
        let mut steps = Steps::default();
        let iteration = self.source(&first.iter, hidden.as_ref(), &mut steps)?;
        self.own_variables(&first.target)
            .into_iter()
            .for_each(|id| self.variables.borrow_mut().open(id));
        let repeated = iteration.repeat(self, Vec::new(), |item| {
            let assignment = self.assign(&first.target, item, VariableOp::Take)?;
            Ok(vec![
                self.evaluate(
                    self.block(self.filtered(&first.ifs, &|| self.nested_loops(rest, innermost))?)
                        .after(vec![assignment]),
                ),
            ])
        })?;
        Ok(vec![self.prepared(steps, repeated)])
    }

    fn filtered(&self, tests: &[ast::Expr], body: &dyn Fn() -> Result<Block>) -> Result<Block> {
        let [first, rest @ ..] = tests else { return body() };
        let passes = self.condition(first)?;
        let then = if passes.known_truth() == Some(false) {
            Vec::new()
        } else {
            self.filtered(rest, body)?
        };
        Ok(vec![self.when(passes, then)])
    }

    pub(super) fn joined_string(&self, parts: &[ast::Expr]) -> Result<Expr> {
        match parts {
            [] => Ok(self.literal(Literal::Str(String::new()))),
            [only] => self.expression(only),
            _ => Ok(self.apply(
                ObjectOp::Gather(Routine::JoinStrings),
                Type::STR,
                parts.iter().map(|part| self.object_of(part)).collect::<Result<Vec<_>>>()?,
            )),
        }
    }
}
