//! Displays and comprehensions.

use std::sync::Arc;

use hotloop_syntax::ast::{BoolOp, Comprehension, Expr};

use crate::infer::error::{Error, Result, refuse};
use crate::infer::operations::containers::items::empty_container;
use crate::infer::operations::containers::{add_row, filled_container};
use crate::infer::operations::iteration::{begin_iteration, known_items, unrolled_items};
use crate::infer::walk::Walker;
use crate::infer::walk::closures::{copied_variables, share};
use crate::resolve::Symbol;
use crate::rules::unify;
use crate::typed::{Operand, Word};
use crate::{Container, Type};

/// Walks the innermost part of a comprehension.
type Each<'a, W> = &'a mut dyn FnMut(&mut W) -> Result<()>;

impl Walker<'_, '_, '_> {
    pub(super) fn display(&mut self, container: Container, items: &[Expr]) -> Result<Operand> {
        let rows = self.items(items)?.into_iter().map(|item| vec![item]).collect();
        filled_container(self.cx, container, rows)
    }

    pub(super) fn dict_display(&mut self, entries: &[(Option<Expr>, Expr)]) -> Result<Operand> {
        let row = |(key, value): &(Option<Expr>, Expr)| match key {
            Some(key) => Ok(vec![self.expression(key)?, self.expression(value)?]),
            None => refuse!(self.cx, "** cannot be compiled in a dict display"; "use update"),
        };
        let rows = entries.iter().map(row).collect::<Result<_>>()?;
        filled_container(self.cx, Container::Dict, rows)
    }

    pub(super) fn comprehension(
        &mut self,
        container: Container,
        row: &[&Expr],
        generators: &[Comprehension],
    ) -> Result<Operand> {
        let (mut whole, site) = (empty_container(self.cx, container, None)?, self.cx.location.node);
        let mut add = |this: &mut Self| {
            let row = row.iter().map(|item| this.expression(item)).collect::<Result<Vec<_>>>()?;
            this.cx
                .provenance
                .note_first_items(site, row.iter().map(|item| item.ty.clone()).collect());
            let Type::Container(_, held) = &whole.ty else { return Err(Error::Consequent) };
            let wider: Option<Arc<[Type]>> =
                held.iter().zip(&row).map(|(held, item)| unify(held, &item.ty)).collect();
            let wider = wider.unwrap_or_else(|| row.iter().map(|item| item.ty.clone()).collect());
            if matches!(held[0], Type::Unknown(_)) {
                // Nothing has been put in it, and an empty container is the same for any type.
                this.cx.solution().record_items(site, &wider);
            } else {
                this.cx.variants.constrain(site, &wider);
            }
            this.cx.builder.retype(&mut whole, Type::Container(container, wider));
            this.check_closures(&whole.ty, generators)?;
            add_row(this.cx, container, &whole, row)
        };
        self.generate(generators, false, &mut add)?;
        Ok(whole)
    }

    /// Appends the loops and conditions of a comprehension around what `each` appends. With
    /// `unrolls`, there must be no loop or branch at run time.
    pub(super) fn generate(
        &mut self,
        generators: &[Comprehension],
        unrolls: bool,
        each: Each<Self>,
    ) -> Result<()> {
        let Some((generator, inner)) = generators.split_first() else { return each(self) };
        let iterable = self.iterable_expression(&generator.iter)?;
        let outer = self.variables.path.clone();
        for symbol in self.targets(generators) {
            if let Some(&site) = self.cx.solution().shared().get(&symbol)
                && self.variables.cell(symbol).is_none()
            {
                self.scoped(|this| this.declare_cell(symbol, site, false))?;
            }
        }
        let mut visit = |this: &mut Self, item: Operand| {
            this.assign(&generator.target, item, false)?;
            let mut holds = Word::from(true);
            for test in &generator.ifs {
                holds = this.short_circuit(BoolOp::And, holds, |this| this.condition(test))?;
            }
            if unrolls && holds.bits().is_none() {
                refuse!(
                    this.cx, "a tuple's length must be known when the function is compiled";
                    "use a list"
                );
            }
            this.branch(holds, |this| this.generate(inner, unrolls, each), |_| Ok(()))
        };
        match if unrolls {
            known_items(self.cx, &iterable)
        } else {
            unrolled_items(self.cx, &iterable)
        } {
            Some(items) => self.each_copy(items, visit)?,
            None if unrolls => {
                refuse!(
                    self.cx, "a tuple's length must be known when the function is compiled";
                    "use a list"
                )
            }
            None => self.nested(|this| {
                let (item, _) = begin_iteration(this.cx, &iterable)?;
                this.scoped(|this| visit(this, item))
            })?,
        }
        self.variables.path = outer;
        Ok(())
    }

    fn targets(&self, generators: &[Comprehension]) -> Vec<Symbol> {
        let mut symbols = Vec::new();
        for Comprehension { target, .. } in generators {
            target.walk(&mut |name| symbols.extend(self.source.resolution.symbol(name)));
        }
        symbols
    }

    /// Shares the comprehension's variables that a closure in one of its items would copy.
    pub(super) fn check_closures(
        &mut self,
        item: &Type,
        generators: &[Comprehension],
    ) -> Result<()> {
        let targets = self.targets(generators);
        let copied = copied_variables(self.cx, item).into_iter().find(|it| targets.contains(it));
        copied.map_or(Ok(()), |symbol| Err(share(self.cx, symbol)))
    }
}
