//! The types that loops give their variables, where they run over a `list[T]` or its like.

use super::scopes::{Local, Names};
use crate::model::containers::{item_type, iterated_type, method_result, unpacked_type};
use crate::model::symbols::Symbol;
use crate::model::types::{ObjectClass, Type};
use hotloop_syntax::ast::{Expr, ExprKind};

impl Names<'_> {
    /// The type that a loop over `iterable` converts each item to, as over a `list[double]`.
    pub fn converted_item(&self, iterable: &Expr) -> Option<Type> {
        let item = iterated_type(self.declarations, &self.declared_type_of(iterable)?)?;
        (!matches!(item, Type::Object { class: ObjectClass::Any, .. })).then_some(item)
    }

    /// The names in `target` that a loop over `iterable` binds to objects with C members or items.
    pub fn loop_variables(&self, target: &Expr, iterable: &Expr) -> Vec<(String, Local)> {
        let iterable = self.declared_type_of(iterable);
        let item = iterable.and_then(|ty| iterated_type(self.declarations, &ty));
        item.map_or_else(Vec::new, |item| self.unpacked_variables(target, item.expected()))
    }

    fn unpacked_variables(&self, target: &Expr, ty: &Type) -> Vec<(String, Local)> {
        let has_members = matches!(ty, Type::Object { class: ObjectClass::Class(_), .. });
        match &target.kind {
            ExprKind::Name(name) if has_members || ty.contents().is_some() => {
                vec![(name.clone(), Local::Typed(ty.clone()))]
            }
            ExprKind::Tuple(parts) | ExprKind::List(parts) => {
                let leading =
                    parts.iter().take_while(|it| !matches!(it.kind, ExprKind::Starred(_)));
                let variables = leading.zip(0..).flat_map(|(part, position)| {
                    let item = unpacked_type(self.declarations, ty, position);
                    self.unpacked_variables(part, item.expected())
                });
                variables.collect()
            }
            _ => Vec::new(),
        }
    }

    /// The type of a declared variable, or of a field, an item or a call that follows from one.
    pub fn declared_type_of(&self, value: &Expr) -> Option<Type> {
        let declarations = self.declarations;
        match (self.symbol(value), &value.kind) {
            (Some(Symbol::Variable(id)), _) => Some(declarations[id].ty.clone()),
            (_, ExprKind::Name(name)) if let Some(Local::Typed(ty)) = self.local(name) => {
                Some(ty.clone())
            }
            (_, ExprKind::Attribute { value, attr }) => match self.declared_type_of(value)? {
                Type::Object { class: ObjectClass::Class(id), .. } => {
                    Some(declarations[id].field(attr)?.ty.clone())
                }
                _ => None,
            },
            (_, ExprKind::Subscript { value, slice }) => match slice.kind {
                ExprKind::Slice { .. } => self.declared_type_of(value)?.sliced(),
                _ => item_type(declarations, &self.declared_type_of(value)?, None),
            },
            (_, ExprKind::Call { func, args, .. }) => match (self.symbol(func), &func.kind) {
                (Some(Symbol::Function(ids)), _) if let [id] = *ids => {
                    Some(declarations[id].signature.result.clone())
                }
                (_, ExprKind::Attribute { value, attr }) if args.is_empty() => {
                    method_result(declarations, &self.declared_type_of(value)?, attr, None)
                }
                _ => None,
            },
            _ => None,
        }
    }
}
