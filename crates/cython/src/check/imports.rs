//! `import` inside a function.

use hotloop_ir::Routine;
use hotloop_syntax::ast::{Alias, NodeId};

use super::targets::{named_target, write_target};
use super::{Locals, Nodes, Result, Steps};
use crate::model::types::Type;
use crate::typed::Expr;
use crate::unit::tables;

fn import_module(cx: &Nodes, name: &str, members: tables::Constant, level: u32) -> Expr {
    let arguments = [
        cx.string(name),
        cx.globals(),
        cx.null(),
        cx.constant_object(members),
        cx.constant(Type::INT, level.into()),
    ];
    cx.apply(Routine::PyImportImportModuleLevelObject, Type::OBJECT, arguments)
}

fn import_member(cx: &Nodes, module: Expr, name: &str) -> Expr {
    cx.apply(Routine::ImportFrom, Type::OBJECT, [module, cx.string(name)])
}

pub fn import(cx: &Locals, node: NodeId, alias: &Alias) -> Result<Expr> {
    let below = alias.name.split('.').skip(1).filter(|_| alias.asname.is_some());
    let module = below
        .fold(import_module(cx, &alias.name, tables::Constant::None, 0), |outer, name| {
            import_member(cx, outer, name)
        });
    write_target(cx, named_target(cx, node, alias.bound_name()), module)
}

pub fn import_from(
    cx: &Locals,
    node: NodeId,
    module: &str,
    names: &[Alias],
    level: u32,
) -> Result<Expr> {
    if names.iter().any(|alias| alias.name == "*") {
        return Err(cx.error("`import *` is allowed only at the top level of a module"));
    }
    let members = names.iter().map(|alias| tables::Constant::Str(alias.name.clone())).collect();
    let mut steps = Steps::default();
    let module = steps.bind(import_module(cx, module, tables::Constant::Tuple(members), level));
    for alias in names {
        let member = import_member(cx, module.clone(), &alias.name);
        steps.push(write_target(cx, named_target(cx, node, alias.bound_name()), member)?);
    }
    Ok(cx.sequence(steps))
}
