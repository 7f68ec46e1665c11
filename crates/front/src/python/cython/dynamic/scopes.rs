//! Which names are local, and what must happen when a name with a C type is assigned.

use std::collections::HashMap;

use hotloop_ir::Span;

use super::super::entries::Access;
use super::super::symbols::{ScopeId, Symbol};
use super::super::types::{ObjectClass, Type};
use super::{Lowering, Result};
use crate::python::syntax::ast::*;
use crate::python::syntax::visit::{bound_names, walk_statements};

#[derive(Clone, Debug)]
pub(super) enum Local {
    Plain,
    /// Undeclared, but Cython may know that it is an instance of an extension class.
    Inferred,
    Typed(Type),
    /// Named in a `global` statement.
    Global,
}

#[derive(Default)]
pub(super) struct Scope {
    pub is_class: bool,
    /// The type of `self`, in an extension class.
    pub instance: Option<Type>,
    pub names: HashMap<String, Local>,
}

impl Scope {
    /// Every name that `body` binds, as yet without types.
    pub fn of(body: &[Stmt]) -> Self {
        let mut names = HashMap::new();
        bound_names(body, &mut |name| drop(names.insert(name.to_owned(), Local::Plain)));
        walk_statements(body, &mut |statement| match &statement.kind {
            StmtKind::Global(all) => names.extend(all.iter().map(|it| (it.clone(), Local::Global))),
            StmtKind::Nonlocal(all) => all.iter().for_each(|name| drop(names.remove(name))),
            _ => {}
        });
        Self { names, ..Self::default() }
    }
}

/// Where a value waits on its way into a C global.
fn temporary(name: &str) -> String {
    format!("__hotloop_{name}__")
}

impl Lowering<'_, '_> {
    pub(super) fn within<T>(&mut self, scope: Scope, lower: impl FnOnce(&mut Self) -> T) -> T {
        self.scopes.push(scope);
        let result = lower(self);
        self.scopes.pop();
        result
    }

    pub(super) fn local(&self, name: &str) -> Option<&Local> {
        let visible = self.scopes.iter().rev().enumerate().filter(|(depth, it)| *depth == 0 || !it.is_class);
        let found = visible.into_iter().find_map(|(_, scope)| scope.names.get(name));
        found.filter(|local| !matches!(local, Local::Global))
    }

    pub(super) fn in_function(&self) -> bool {
        self.scopes.iter().any(|scope| !scope.is_class)
    }

    /// The C symbol that a dotted name stands for here.
    pub(super) fn symbol(&self, expression: &Expr) -> Option<Symbol> {
        match &expression.kind {
            ExprKind::Name(name) => self.global_symbol(name),
            ExprKind::Attribute { value, attr } => self.declarations.member(&self.symbol(value)?, attr),
            _ => None,
        }
    }

    fn global_symbol(&self, name: &str) -> Option<Symbol> {
        self.declarations.lookup(ScopeId::MAIN, name).filter(|_| self.local(name).is_none())
    }

    /// Whether this is, or calls, a name in the `cython` module.
    pub(super) fn is_directive(&self, expression: &Expr) -> bool {
        self.declarations.special(ScopeId::MAIN, expression).is_some()
    }

    /// How a variable declared with this type is treated. Python needs no specialisations, so
    /// a fused type takes whatever it is given.
    pub(super) fn declared(&self, written: &CType) -> Result<Local> {
        let ty = self.declarations.generic_type(ScopeId::MAIN.into(), written)?;
        let mut fused = Vec::new();
        ty.collect_fused(&mut fused);
        Ok(match ty {
            _ if !fused.is_empty() => Local::Inferred,
            Type::Object { class: ObjectClass::Any, .. } => Local::Plain,
            Type::Object { class, .. } => Local::Typed(Type::Object { class, buffer: None }),
            ty => Local::Typed(ty),
        })
    }

    /// Whether Cython could know `value` to be an instance of an extension class.
    pub(super) fn may_be_typed(&self, value: &Expr) -> bool {
        match (self.symbol(value), &value.kind) {
            (Some(symbol), _) => !matches!(symbol, Symbol::Module(_)),
            (_, ExprKind::Name(name)) => {
                matches!(self.local(name), Some(Local::Inferred | Local::Typed(Type::Object { class: ObjectClass::Class(_), .. })))
            }
            (_, ExprKind::Cast { .. }) => true,
            (_, ExprKind::Attribute { value: inner, .. } | ExprKind::Call { func: inner, .. }) => {
                self.may_be_typed(inner)
            }
            (_, ExprKind::IfExp { body, .. }) => self.may_be_typed(body),
            _ => false,
        }
    }

    pub(super) fn infer(&mut self, target: &Expr, value: &Expr) {
        if let (Some(name), true) = (target.as_name(), self.may_be_typed(value))
            && let Some(scope) = self.scopes.last_mut()
            && let Some(local @ Local::Plain) = scope.names.get_mut(name)
        {
            *local = Local::Inferred;
        }
    }

    pub(super) fn convert(&mut self, ty: &Type, value: Expr) -> Result<Expr> {
        Ok(self.accessor(Access::Convert(ty), value.span)?.call([value]))
    }

    /// `value`, converted to the type of the local `name` if that has one.
    pub(super) fn convert_for(&mut self, name: &str, value: Expr) -> Result<Expr> {
        match self.local(name).cloned() {
            Some(Local::Typed(ty)) => self.convert(&ty, value),
            _ => Ok(value),
        }
    }

    /// The callable that stores into `target`, if that is a C global.
    pub(super) fn setter(&mut self, target: &Expr) -> Result<Option<Expr>> {
        match self.symbol(target) {
            Some(Symbol::Variable(id)) => self.accessor(Access::Set(id), target.span).map(Some),
            _ => Ok(None),
        }
    }

    /// Adds to `after` what must follow the binding of `name`. A C global is bound under another
    /// name first, which is returned.
    pub(super) fn bind(&mut self, name: &str, span: Span, after: &mut Vec<Stmt>) -> Result<Option<String>> {
        if let Some(Local::Typed(_)) = self.local(name) {
            let converted = self.convert_for(name, Expr::name(name, span))?;
            after.push(Expr::name(name, span).assign(converted));
            return Ok(None);
        }
        self.bind_global(&Expr::name(name, span), after)
    }

    fn bind_global(&mut self, target: &Expr, after: &mut Vec<Stmt>) -> Result<Option<String>> {
        let (Some(setter), Some(path)) = (self.setter(target)?, target.as_path()) else {
            return Ok(None);
        };
        let name = temporary(&path.join("_"));
        let held = Expr::name(&name, target.span);
        after.extend([setter.call([held.clone()]).into_statement(), held.delete()]);
        Ok(Some(name))
    }

    /// Lowers the target of an assignment, and adds to `after` what must follow that.
    pub(super) fn target(&mut self, target: &mut Expr, after: &mut Vec<Stmt>) -> Result {
        let renamed = match &target.kind {
            ExprKind::Name(name) => self.bind(name, target.span, after)?,
            ExprKind::Tuple(_) | ExprKind::List(_) | ExprKind::Starred(_) => {
                return super::try_each(|each| target.children_mut(each), |part| self.target(part, after));
            }
            _ if matches!(self.symbol(target), Some(Symbol::Variable(_))) => {
                self.bind_global(target, after)?
            }
            _ => return self.stored_into(target),
        };
        if let Some(name) = renamed {
            target.kind = ExprKind::Name(name);
        }
        Ok(())
    }
}
