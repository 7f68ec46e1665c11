//! What is known at one point of a function, apart from its variables.

use hotloop_ir::{Diagnostic, Sources};

use super::{Nodes, Result};
use crate::directives::Directives;
use crate::model::convertible::{is_convertible, unconvertible_error};
use crate::model::cpp::layout::check_class;
use crate::model::symbols::{Declarations, Function, FunctionId};
use crate::model::types::Type;
use crate::typed::{Expr, Gil, Stmt, StmtKind};

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub nodes: Nodes,
    pub declarations: &'a Declarations,
    pub sources: &'a Sources,
    pub id: FunctionId,
    pub function: &'a Function,
    pub directives: &'a Directives,
    pub gil: Gil,
    pub is_parallel: bool,
}

impl Context<'_> {
    pub fn has_gil(&self) -> bool {
        self.gil == Gil::Held
    }

    pub fn mismatch(&self, from: &Type, to: &Type) -> Diagnostic {
        let [from, to] = [from, to].map(|ty| self.declarations.type_name(ty));
        self.error(format!("`{from}` cannot be converted to `{to}`"))
    }

    /// The size of a type that values can have.
    pub fn size_of(&self, ty: &Type) -> Result<u32> {
        if let Type::Struct(id) = ty
            && let Some(error) = self.declarations[*id].why_unusable()
        {
            return Err(crate::used_at(&error, self.span));
        }
        if ty.holds_class() {
            check_class(self.declarations, ty, self.span)?;
        }
        let size = self.declarations.size_of(ty);
        let is_complete = matches!(ty, Type::Struct(id) if self.declarations[*id].is_complete);
        if size == 0 && !is_complete && !matches!(ty, Type::Array(..)) {
            return Err(self
                .error(format!("the size of `{}` is not known", self.declarations.type_name(ty))));
        }
        Ok(size)
    }

    pub fn require_shape(&self, ty: &Type) -> Result<()> {
        if is_convertible(self.declarations, ty) {
            Ok(())
        } else {
            Err(unconvertible_error(self.declarations, ty, self.span))
        }
    }

    pub fn with_gil(&self, body: impl FnOnce(&Self) -> Result<Expr>) -> Result<Stmt> {
        let body = vec![self.evaluate(body(&self.under(Gil::Held))?)];
        Ok(self.statement(StmtKind::Gil { acquire: true, body }))
    }
}
