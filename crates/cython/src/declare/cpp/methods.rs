//! The methods of a `cppclass` that the module defines. Each becomes a `cdef` function, whose address
//! the module gives to the class in the shim before it runs anything else.
//!
//! ```text
//! cdef cppclass Square:                cdef double Square.area(Square *this):
//!     double side                =>        return this.side * this.side
//!     double area():
//!         return side * side           set_method<Square, 0>(<void *>Square.area)
//! ```

use std::collections::HashSet;
use std::sync::Arc;

use hotloop_ir::Diagnostic;
use hotloop_syntax::ast::{
    CFunction, CSignature, CType, CTypeKind, ExceptionSpec, Expr, ExprKind, FunctionDef, Parameter,
    ParameterKind, Stmt, StmtKind,
};
use hotloop_syntax::build::prepend;
use hotloop_syntax::deeper;
use hotloop_syntax::scoping::bound_names;
use hotloop_syntax::visit::walk_statements;

use crate::declare::functions::c_function;
use crate::declare::{File, Result};
use crate::model::cpp::{CONSTRUCTOR, CppType, DESTRUCTOR, Member, Overload};
use crate::model::symbols::{Declarations, ScopeId, Symbol};
use crate::model::types::Type;

/// `body` is the module's, which gets the statements that give away the addresses.
pub fn lift_methods(declarations: &mut Declarations, file: File, body: &mut Vec<Stmt>) -> Result {
    let own = |(name, symbol): (&String, &Symbol)| match symbol {
        Symbol::Type(Type::Cpp(ty)) if declarations[ty.class].name == *name => {
            Some((vec![name.clone()], ty.clone()))
        }
        _ => None,
    };
    let mut pending: Vec<_> = declarations[ScopeId::MAIN].symbols.iter().filter_map(own).collect();
    let mut starts = Vec::new();
    while let Some((path, ty)) = {
        pending.sort_by(|a, b| a.0.cmp(&b.0));
        pending.pop()
    } {
        let class = &declarations[ty.class];
        if !class.is_own || class.scope != ScopeId::MAIN {
            continue;
        }
        let class = class.clone();
        for (name, member) in &class.members {
            if let Member::Class(inner) = member {
                let inner = CppType { outer: Some(ty.clone()), ..CppType::named(*inner) };
                pending.push(([&path[..], std::slice::from_ref(name)].concat(), inner.into()));
            }
        }
        if !class.parameters.is_empty() {
            let error = Diagnostic::new("a template cannot be defined in Cython code", class.span);
            return Err(error.with_help("define it in the verbatim C++ of a `cdef extern` block"));
        }
        for (position, method) in class.methods.iter().enumerate() {
            if method.body.is_empty() {
                return Err(Diagnostic::new(
                    format!("`{}` is declared and not defined", method.name),
                    method.span,
                ));
            }
            let name = format!("{}.{}.{position}", path.join("."), method.name);
            let function = as_function(declarations, &path, &ty, method, &name)?;
            c_function(declarations, file, &function.into())?;
            starts.push(giving_address(declarations, &ty, position, &name, method));
        }
    }
    prepend(body, starts);
    Ok(())
}

fn as_function(
    declarations: &Declarations,
    path: &[String],
    ty: &Arc<CppType>,
    method: &FunctionDef,
    name: &str,
) -> Result<FunctionDef> {
    let (mut function, span) = (FunctionDef { name: name.into(), ..method.clone() }, method.span);
    if let (CONSTRUCTOR | DESTRUCTOR, Some(c)) = (&*method.name, &mut function.c) {
        c.signature.result = Some(CType::named("void", span));
        if matches!(c.signature.exception, ExceptionSpec::Unspecified) {
            c.signature.exception = ExceptionSpec::Never;
        }
    }
    if method.has_decorator("staticmethod") {
        function.decorator_list.retain(|it| it.as_name() != Some("staticmethod"));
        return Ok(function);
    }
    let mut members = HashSet::new();
    for (ancestor, _) in declarations.ancestors(ty)? {
        let all = declarations[ancestor.class].members.iter();
        members.extend(
            all.filter(|it| matches!(it.1, Member::Field(_) | Member::Methods(_)))
                .map(|it| &**it.0),
        );
    }
    method.parameters.iter().for_each(|parameter| _ = members.remove(&*parameter.name));
    // An assignment makes a variable, as in any function.
    bound_names(&method.body, &mut |name| _ = members.remove(name));
    walk_statements(&method.body, &mut |statement| {
        if let StmtKind::CVariables(variables) = &statement.kind {
            variables.iter().for_each(|variable| _ = members.remove(&*variable.name));
        }
    });
    qualify_members(&mut function.body, &members);
    let class = CType { kind: CTypeKind::Named(path.into()), span };
    function
        .parameters
        .insert(0, parameter("this", CType { kind: CTypeKind::Pointer(class.into()), span }));
    Ok(function)
}

fn parameter(name: &str, c_type: CType) -> Parameter {
    Parameter {
        name: name.into(),
        kind: ParameterKind::PositionalOrKeyword,
        annotation: None,
        default: None,
        accepts_none: None,
        span: c_type.span,
        c_type: Some(c_type),
    }
}

/// Writes `this.name` for each of these names.
fn qualify_members(body: &mut [Stmt], members: &HashSet<&str>) {
    fn qualify(expression: &mut Expr, members: &HashSet<&str>) {
        match expression.as_name().filter(|name| members.contains(name)) {
            Some(name) => *expression = Expr::name("this", expression.span).attribute(name),
            None => deeper(|| expression.children_mut(|child| qualify(child, members))),
        }
    }
    for statement in body {
        statement.expressions_mut(|expression| qualify(expression, members));
        statement.blocks_mut(|block| deeper(|| qualify_members(block, members)));
    }
}

/// The statement that gives the shim the address of the function `name`.
fn giving_address(
    declarations: &mut Declarations,
    ty: &Arc<CppType>,
    position: usize,
    name: &str,
    method: &FunctionDef,
) -> Stmt {
    let (span, setter) = (method.span, format!("{name}.set"));
    let class = declarations.spell_cpp(&Type::Cpp(ty.clone())).unwrap_or_default();
    let address = CType { kind: CTypeKind::Pointer(CType::named("void", span).into()), span };
    let c = CFunction {
        signature: CSignature { result: Some(CType::named("void", span)), ..CSignature::default() },
        c_name: Some(format!("hotloop::set_method<{class}, {position}>")),
        ..CFunction::default()
    };
    let parameters = vec![parameter("address", address.clone())];
    let definition =
        FunctionDef { c: Some(c), ..FunctionDef::new(&setter, parameters, Vec::new(), span) };
    let overload = Overload { definition: definition.into(), scope: ScopeId::MAIN, class: None };
    declarations.bind(ScopeId::MAIN, &setter, Symbol::Overloads([overload].into()));
    let cast = ExprKind::Cast {
        target: address.into(),
        operand: Expr::name(name, span).into(),
        checked: false,
    };
    Expr::name(setter, span).call([Expr::new(cast, span)]).into_statement()
}
