//! Signatures of functions, their specialisations, and definitions of what was declared before.

use std::sync::Arc;

use hotloop_ir::Diagnostic;

use super::parameters::{checked_result, is_assigned, parameter, type_among_locals};
use super::records::specialisations;
use super::{File, Result, redeclared};
use crate::directives::{Directives, Target};
use crate::library;
use crate::model::directives::apply_directives;
use crate::model::lookup::resolve_signature;
use crate::model::special;
use crate::model::symbols::{
    ClassId, Construct, Declarations, Declared, Environment, Function, FunctionId, FunctionKind,
    Origin, Parameter, ScopeId, Symbol,
};
use crate::model::typedefs::note_spelling;
use crate::model::types::{ObjectClass, Signature, Type};
use hotloop_syntax::ast::{self, CSignature, CType, ExprKind, FunctionDef, ParameterKind};
use hotloop_syntax::scoping::Mentions;
use hotloop_syntax::visit::walk_expressions;

/// Where a function is defined.
#[derive(Clone, Copy)]
pub(super) struct Home<'a> {
    pub scope: ScopeId,
    pub class: Option<ClassId>,
    pub enclosing: &'a [String],
    pub directives: Directives,
}

/// Whether the first parameter of this method is an instance.
pub(super) fn takes_self(definition: &FunctionDef) -> bool {
    !definition.has_decorator("staticmethod")
        && !definition.has_decorator("classmethod")
        && !matches!(&*definition.name, "__new__" | "__init_subclass__" | "__class_getitem__")
}

/// Whether this C method is the getter or the setter of a property.
pub(super) fn is_property(definition: &FunctionDef) -> bool {
    let mut decorators = definition.decorator_list.iter().filter_map(ast::Expr::as_path);
    decorators.any(|path| matches!(path[..], ["property"] | [_, "setter"]))
}

/// A `cdef` or `cpdef` function at the top level.
pub(super) fn c_function(
    declarations: &mut Declarations,
    file: File,
    definition: &Arc<FunctionDef>,
) -> Result {
    let functions = functions_of(declarations, file, definition, None, origin_of(definition))?;
    let ids = match declarations.lookup(file.scope, &definition.name) {
        Some(Symbol::Function(ids))
            if ids.iter().all(|id| declarations[*id].scope == file.scope) =>
        {
            define(declarations, &ids, functions, definition)?;
            ids
        }
        _ => add_functions(declarations, functions),
    };
    bind_functions(declarations, file.scope, definition, ids);
    Ok(())
}

pub(super) fn add_functions(
    declarations: &mut Declarations,
    functions: Vec<Function>,
) -> Arc<[FunctionId]> {
    functions.into_iter().map(|function| function.add_to(declarations)).collect()
}

pub(super) fn bind_functions(
    declarations: &mut Declarations,
    scope: ScopeId,
    definition: &FunctionDef,
    ids: Arc<[FunctionId]>,
) {
    expose(declarations, definition, &ids);
    declarations.bind(scope, &definition.name, Symbol::Function(ids));
}

/// Notes how the result is written, and marks a `cpdef` function for the interpreted code.
pub(super) fn expose(
    declarations: &mut Declarations,
    definition: &FunctionDef,
    ids: &Arc<[FunctionId]>,
) {
    if let Some(written) = definition.c.as_ref().and_then(|c| c.signature.result.as_ref())
        && let [id] = **ids
    {
        let signature = declarations[id].signature.clone();
        note_spelling(declarations, &definition.name, written, &signature.result);
    }
    if definition.c.as_ref().is_some_and(|c| c.overridable) {
        declarations.constructs.insert(definition.span, Construct::Native(ids.clone()));
    }
}

/// Gives bodies to functions that were declared before.
pub(super) fn define(
    declarations: &mut Declarations,
    ids: &[FunctionId],
    functions: Vec<Function>,
    definition: &FunctionDef,
) -> Result {
    let differs = || {
        Diagnostic::new(
            format!("`{}` was declared with another signature", definition.name),
            definition.span,
        )
    };
    if ids.len() != functions.len() {
        return Err(differs());
    }
    for (&id, mut function) in ids.iter().zip(functions) {
        let declared = &declarations[id];
        if !matches!(declared.origin, Origin::Imported) {
            return Err(redeclared(&definition.name, definition.span));
        }
        let (old, new) = (&declared.signature, &function.signature);
        let is_same = old.required() == new.required()
            && old.optional <= new.optional
            && declared.kind == function.kind
            && agree(old, new, 0);
        if !is_same {
            return Err(differs());
        }
        // Other modules know only the declaration.
        let (exceptions, nogil) = (old.exceptions.clone(), old.nogil || new.nogil);
        function.signature = Arc::new(Signature { exceptions, nogil, ..(**new).clone() });
        declarations[id] = function;
    }
    Ok(())
}

pub(super) fn functions_of(
    declarations: &Declarations,
    file: File,
    definition: &FunctionDef,
    class: Option<ClassId>,
    origin: Origin,
) -> Result<Vec<Function>> {
    let enclosing: Vec<_> = class.iter().map(|class| declarations[*class].name.clone()).collect();
    let directives =
        class.map_or(declarations[file.scope].directives, |class| declarations[class].directives);
    specialise(
        declarations,
        Home { scope: file.scope, class, enclosing: &enclosing, directives },
        definition,
        origin,
    )
}

/// Whether it is a `__pow__` with a modulus that only casts `self` or passes it on. For
/// `pow(2, 3, instance)` Cython calls the method with 2 as `self`, which such a one can be given.
fn takes_any_base(definition: &FunctionDef) -> bool {
    let ("__pow__", [receiver, _, _]) = (&*definition.name, &definition.parameters[..]) else {
        return false;
    };
    let (mut mentions, mut harmless) = (0, 0);
    let is_receiver = |it: &&ast::Expr| it.as_name() == Some(&receiver.name);
    walk_expressions(&definition.body, &mut |expression| match &expression.kind {
        ExprKind::Cast { operand, .. } => harmless += usize::from(is_receiver(&&**operand)),
        ExprKind::Call { args, .. } => harmless += args.iter().filter(is_receiver).count(),
        _ => {
            mentions +=
                usize::from(is_receiver(&expression) || expression.as_name() == Some("super"))
        }
    });
    let is_captured = Mentions::of(&definition.body).deferred.contains(&*receiver.name);
    receiver.c_type.is_none() && mentions == harmless && !is_captured
}

/// One function for each combination of the fused types in the parameters.
pub(super) fn specialise(
    declarations: &Declarations,
    home: Home,
    definition: &FunctionDef,
    origin: Origin,
) -> Result<Vec<Function>> {
    let directives = apply_directives(
        declarations,
        home.scope,
        home.directives,
        &definition.decorator_list,
        Target::Function,
    )?;
    let home = Home { directives, ..home };
    let kind = match &definition.c {
        None => FunctionKind::Def,
        Some(c) if c.overridable => FunctionKind::Cpdef,
        Some(_) => FunctionKind::Cdef,
    };
    let takes_operands = kind == FunctionKind::Def
        && special::is_binary_operator(&definition.name)
        && home.class.is_some_and(|class| {
            declarations[class].directives.c_api_binop_methods || takes_any_base(definition)
        });
    let is_method = home.class.is_some() && takes_self(definition) && !takes_operands;
    // The receiver is no argument to Cython, so a keyword of its name is just another keyword.
    let has_receiver = home.class.is_some() && !definition.has_decorator("staticmethod");
    let (mut types, mut parameters, mut fused) = (Vec::new(), Vec::new(), Vec::new());
    for (position, written) in definition.parameters.iter().enumerate() {
        let is_named =
            !matches!(written.kind, ParameterKind::VarPositional | ParameterKind::VarKeyword);
        if kind != FunctionKind::Def && (!is_named || written.kind == ParameterKind::KeywordOnly) {
            return Err(Diagnostic::new("a C function takes neither `*` nor `**`", written.span));
        }
        let (ty, accepts_none) = match home.class {
            Some(class) if is_method && position == 0 && is_named => (Type::instance(class), false),
            Some(_)
                if position == 0
                    && is_named
                    && written.c_type.is_none()
                    && definition.has_decorator("classmethod") =>
            {
                (Type::TYPE, false)
            }
            // `*args` is known to be a tuple only while nothing else is assigned to it.
            _ if !is_named && is_assigned(&written.name, definition) => (Type::OBJECT, true),
            _ if let Some(c_type) =
                type_among_locals(declarations, home.scope, definition, written) =>
            {
                parameter(
                    declarations,
                    home,
                    &ast::Parameter { c_type: Some(c_type), ..written.clone() },
                    true,
                )?
            }
            _ => parameter(declarations, home, written, definition.body.is_empty())?,
        };
        if ty != Type::Void {
            let known = fused.len();
            ty.collect_fused(&mut fused);
            // The function itself converts an object to a C++ class.
            types.push(if kind == FunctionKind::Def && ty.needs_cpp() { Type::OBJECT } else { ty });
            let (name, default) = (written.name.clone(), written.default.clone());
            parameters.push(Parameter {
                name,
                kind: match written.kind {
                    ParameterKind::PositionalOrKeyword if has_receiver && position == 0 => {
                        ParameterKind::PositionalOnly
                    }
                    kind => kind,
                },
                decides: fused[known..].to_vec(),
                default,
                accepts_none,
                span: written.span,
            });
        }
    }
    let optional = match kind {
        FunctionKind::Def => 0,
        _ => parameters.iter().rev().take_while(|parameter| parameter.default.is_some()).count(),
    };
    let is_extern = matches!(origin, Origin::Extern(_));
    let has_mode = optional > 0
        || (kind == FunctionKind::Cpdef && !is_extern)
        || (kind == FunctionKind::Cdef && home.class.is_some() && !is_property(definition));
    let slot_result = special::result_type(&definition.name).filter(|_| is_method);
    let result = slot_result.map(|name| CType::named(name, definition.span));
    let of_def = CSignature { result, ..CSignature::default() };
    let written = definition.c.as_ref().map_or(&of_def, |c| &c.signature);
    let checked_result =
        checked_result(declarations, definition).filter(|_| kind == FunctionKind::Def);
    let one = |specialisation: Vec<_>| {
        let environment = Environment { specialisation: &specialisation, ..home.scope.into() };
        let types = types.iter().map(|ty| ty.specialise(&specialisation)).collect();
        // A method with a body is no declaration of C's, though it stands among them.
        let is_inline = declarations.headers.is_in_block
            && matches!(origin, Origin::Defined(_))
            && !library::is_module(&declarations[home.scope].name);
        let never_raises = is_extern
            || (directives.legacy_implicit_noexcept && kind != FunctionKind::Def && !is_inline);
        let signature = resolve_signature(
            declarations,
            environment,
            types,
            written,
            never_raises,
            definition.span,
        )?;
        if signature.result.specialise(&[])
            != signature.result.substitute(&mut |_| Some(Type::Void))
        {
            return Err(Diagnostic::new(
                "a fused result must be among the parameters' types",
                definition.span,
            ));
        }
        let result = checked_result.clone().unwrap_or_else(|| signature.result.clone());
        Ok(Function {
            name: definition.name.clone(),
            span: definition.span,
            kind,
            scope: home.scope,
            class: home.class,
            enclosing: home.enclosing.to_vec(),
            enclosure: None,
            signature: Arc::new(Signature { optional, has_mode, result, ..signature }),
            parameters: parameters.clone(),
            origin: origin.clone(),
            specialisation,
            directives,
        })
    };
    specialisations(declarations, &fused, definition.span)?.into_iter().map(one).collect()
}

pub(super) fn origin_of(definition: &Arc<FunctionDef>) -> Origin {
    if definition.body.is_empty() { Origin::Imported } else { Origin::Defined(definition.clone()) }
}

/// Whether the results, and the parameters that both have after the first `skip`, are alike.
pub(super) fn agree(old: &Signature, new: &Signature, skip: usize) -> bool {
    let alike = |(a, b): (&Type, &Type)| match (a, b) {
        (Type::Pointer { target: a, .. }, Type::Pointer { target: b, .. }) => {
            a == b || matches!((&**a, &**b), (Type::Function(_), Type::Function(_)))
        }
        (Type::Reference { .. }, _) | (Type::Cpp(_), _) => a.is_like(b),
        (Type::View(a), Type::View(b)) => {
            (&a.element, a.ndim, a.layout) == (&b.element, b.ndim, b.layout)
        }
        (Type::Object { class: a, .. }, Type::Object { class: b, .. }) => {
            a == b || *a == ObjectClass::Any
        }
        _ => a == b,
    };
    let narrows = old.result.is_object() && new.result.is_object();
    (narrows || alike((&old.result, &new.result)))
        && old.parameters.iter().zip(&new.parameters).skip(skip).all(alike)
}
