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

use hotloop_syntax::ast::{
    CFunction, CSignature, CType, CTypeKind, Constant, ExceptionSpec, Expr, ExprKind, FunctionDef,
    Parameter, ParameterKind, Stmt, StmtKind,
};
use hotloop_syntax::build::prepend;
use hotloop_syntax::deeper;
use hotloop_syntax::scoping::bound_names;
use hotloop_syntax::visit::walk_statements;

use super::instances::OwnClasses;
use super::mentions::{Mention, Walker};
use crate::declare::functions::c_function;
use crate::declare::{File, Result};
use crate::model::cpp::members::{ancestors_of, class_name, generic_name};
use crate::model::cpp::spelling::spell_cpp;
use crate::model::cpp::{CONSTRUCTOR, CppType, DESTRUCTOR, Generics, Member, Overload};
use crate::model::symbols::{Declarations, ScopeId, Symbol};
use crate::model::types::Type;

/// `body` is the module's, which gets the statements that give away the addresses.
pub fn lift_methods(declarations: &mut Declarations, file: File, body: &mut Vec<Stmt>) -> Result {
    let (mut classes, mut starts) = (OwnClasses::of(declarations, body), Vec::new());
    while let Some(ty) = classes.next(declarations)? {
        let levels = std::iter::successors(Some(&ty), |it| it.outer.as_ref());
        let mut path: Vec<_> = levels.map(|it| class_name(declarations, it)).collect();
        path.reverse();
        // One that is only declared is an error where it is called.
        let methods = declarations[ty.class].methods.clone().into_iter().enumerate();
        for (position, method) in methods.filter(|(_, it)| !it.body.is_empty()) {
            let name = format!("{}.{}.{}", path.join("."), method.name, starts.len());
            let mut function = as_function(declarations, &ty, &method, &name)?;
            classes.add_from(declarations, &mut function);
            c_function(declarations, file, &function.into())?;
            starts.push(giving_address(declarations, &ty, position, &name, &method));
        }
    }
    // A statement is known by its span, which the instances of a template share. So these are one.
    if let Some(span) = starts.first().map(|first| first.span) {
        let test = Expr::constant(Constant::Bool(true), span);
        prepend(body, [Stmt::new(StmtKind::If { test, body: starts, orelse: Vec::new() }, span)]);
    }
    Ok(())
}

fn as_function(
    declarations: &mut Declarations,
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
    let mut variables: HashSet<_> = method.parameters.iter().map(|it| it.name.clone()).collect();
    // An assignment makes a variable, as in any function.
    bound_names(&method.body, &mut |name| _ = variables.insert(name.into()));
    walk_statements(&method.body, &mut |statement| {
        if let StmtKind::CVariables(all) = &statement.kind {
            variables.extend(all.iter().map(|it| it.name.clone()));
        }
    });
    qualify_types(declarations, ty, &mut function, &variables);
    if method.has_decorator("staticmethod") {
        function.decorator_list.retain(|it| it.as_name() != Some("staticmethod"));
        return Ok(function);
    }
    let mut members = HashSet::new();
    for (ancestor, _) in ancestors_of(declarations, ty)? {
        let all = declarations[ancestor.class].members.iter();
        members.extend(
            all.filter(|it| matches!(it.1, Member::Field(_) | Member::Methods(_)))
                .map(|it| &**it.0),
        );
    }
    members.retain(|name| !variables.contains(*name));
    qualify_members(&mut function.body, &members);
    let class = CType::named(&alias(declarations, name, "this", Type::Cpp(ty.clone())), span);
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

/// Gives a type a name in the module that only the function `function` uses.
fn alias(declarations: &mut Declarations, function: &str, name: &str, ty: Type) -> String {
    let alias = format!("{function}.{name}");
    declarations.bind(ScopeId::MAIN, &alias, Symbol::Type(ty));
    alias
}

/// Replaces the names of types that only the class has: its template's parameters, and its members.
fn qualify_types(
    declarations: &mut Declarations,
    ty: &Arc<CppType>,
    function: &mut FunctionDef,
    variables: &HashSet<String>,
) {
    let (generics, home, span) = (Generics::of(ty), function.name.clone(), function.span);
    let mut qualify = |mention: Mention| {
        let name = match mention {
            Mention::Type(CType { kind: CTypeKind::Named(path), .. }) => &mut path[0],
            Mention::Expression(Expr { kind: ExprKind::Name(name), .. })
                if !variables.contains(name) =>
            {
                name
            }
            _ => return,
        };
        let found = generic_name(declarations, &generics, std::slice::from_ref(name), span);
        let Ok(Some(found)) = found else { return };
        // A template's own name stays, since it may be given other arguments.
        let is_template =
            |it: &Arc<CppType>| declarations[it.class].name == *name && it.outer.is_none();
        if !found.as_class().is_some_and(is_template) {
            *name = alias(declarations, &home, name, found);
        }
    };
    Walker(&mut qualify).function(function);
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
    let class = spell_cpp(declarations, &Type::Cpp(ty.clone())).unwrap_or_default();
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
