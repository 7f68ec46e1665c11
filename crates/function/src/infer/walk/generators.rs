//! `yield`, `yield from` and generator expressions.

use hotloop_syntax::ast::Expr;

use crate::infer::effects::note_write;
use crate::infer::error::{Result, refuse};
use crate::infer::operations::calls::call;
use crate::infer::operations::iteration::{begin_iteration, unrolled_items};
use crate::infer::walk::Walker;
use crate::infer::walk::closures::{copied_variables, share};
use crate::typed::{Operand, Origin, Stmt};

impl Walker<'_, '_, '_> {
    /// Nothing can be sent to a compiled generator, so the expression's own value is `None`.
    pub(super) fn yield_expression(&mut self, item: Option<&Expr>) -> Result<Operand> {
        let item = item.map_or(Ok(Operand::none()), |item| self.expression(item))?;
        self.yield_item(item).map(|()| Operand::none())
    }

    pub(super) fn yield_from(&mut self, iterable: &Expr) -> Result<()> {
        let iterable = self.iterable_expression(iterable)?;
        self.cx.keep(&iterable);
        match unrolled_items(self.cx, &iterable) {
            Some(items) => self.each_copy(items, Self::yield_item),
            None => self.nested(|this| {
                let (item, _) = begin_iteration(this.cx, &iterable)?;
                this.scoped(|this| this.yield_item(item))
            }),
        }
    }

    fn yield_item(&mut self, item: Operand) -> Result<()> {
        // The consumer may keep a closure while this function goes on to assign its variables.
        for symbol in copied_variables(self.cx, &item.ty) {
            share(self.cx, symbol);
        }
        let item = self.as_result(item, "yields")?;
        // The consumer may change any array that an earlier operand reads.
        note_write(self.cx, Origin::Fresh);
        self.cx.builder.push(Stmt::Yield(item));
        Ok(())
    }

    pub(super) fn generator_expression(&mut self, whole: &Expr, first: &Expr) -> Result<Operand> {
        if self.source.resolution.function(whole.id).is_none() {
            refuse!(self.cx, "`tuple` is not the builtin here"; "give that function another name");
        }
        let (iterable, function) = (self.iterable_expression(first)?, self.open_closure(whole.id)?);
        let function = self.close(function, &mut Vec::new())?;
        call(self.cx, function, [iterable].into())
    }
}
