//! The subscripts whose meaning depends on how they are written.

use hotloop_syntax::ast::{Expr, ExprKind};

use crate::infer::error::Result;
use crate::infer::operations::convert::{present, weaken_literals};
use crate::infer::operations::library::try_library;
use crate::infer::operations::stencils::shifted;
use crate::infer::operations::subscripts::item_of;
use crate::infer::walk::Walker;
use crate::typed::Operand;
use crate::{Internal, Static, Type};

impl Walker<'_, '_, '_> {
    /// Reads `whole[index]`.
    pub(super) fn subscript(&mut self, whole: &Expr, index: &Expr) -> Result<Operand> {
        let binding =
            self.source.resolution.symbol(whole).and_then(|it| self.variables.binding(it));
        let is_relative = |ty: &Type| matches!(ty, Type::Internal(Internal::Relative, _));
        if let Some(binding) = binding.filter(|binding| is_relative(&binding.value.ty))
            && let [array, position] = &binding.read(&mut self.cx.builder).members()[..]
        {
            let index = self.expression(index)?;
            let index = shifted(self.cx, index, &position.words)?;
            return item_of(self.cx, array.clone(), index);
        }
        let whole = self.expression(whole)?;
        let whole = present(self.cx, whole);
        let Type::Static(Static::Library(name)) = &whole.ty else {
            let index = self.expression(index)?;
            return item_of(self.cx, whole, index);
        };
        let key = self.key(index)?;
        match try_library(self.cx, &format!("{name}.__getitem__"), [key.clone()].into())? {
            Some(item) => Ok(item),
            None => item_of(self.cx, whole, key),
        }
    }

    /// The index of an object such as `np.mgrid`, whose slices may have any numbers as bounds.
    fn key(&mut self, index: &Expr) -> Result<Operand> {
        match &index.kind {
            ExprKind::Tuple(items) => {
                let items = items.iter().map(|item| self.key(item));
                let mut items = items.collect::<Result<Vec<_>>>()?;
                weaken_literals(self.cx, &mut items, |_| true);
                Ok(Operand::tuple(&items))
            }
            ExprKind::Slice { lower, upper, step } => {
                let bounds = [lower, upper, step].into_iter().map(|bound| {
                    bound.as_ref().map_or(Ok(Operand::none()), |bound| self.expression(bound))
                });
                Ok(Operand::compose(&bounds.collect::<Result<Vec<_>>>()?, Type::Slice))
            }
            _ => {
                let item = self.expression(index)?;
                self.cx.keep(&item);
                Ok(item)
            }
        }
    }
}
