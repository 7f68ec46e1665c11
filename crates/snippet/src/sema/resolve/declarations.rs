//! Enters declarations into the model. Function bodies and the initialisers of globals are not read
//! until they are used.

use hotloop_ir::limits::MAX_TYPE_BYTES;
use hotloop_ir::{Scalar, Span};
use hotloop_lower::c::NumberType;

use super::{instances, names, types, unknown};
use crate::error::{Fallible, error, unsupported};
use crate::library;
use crate::sema::builtins::is_predeclared;
use crate::sema::scopes::LIBRARY_FUNCTIONS;
use crate::sema::templates::{Definition, Instance, Specialization, Template};
use crate::sema::type_table::RecordBuilder;
use crate::sema::{
    Binding, Evaluator, Model, Overload, Qualified, RecordId, ScopeId, Spelling, Type,
};
use crate::syntax::ast::{self, Declaration, Path};

pub fn declare_all<'a>(
    cx: &mut impl Evaluator<'a>,
    scope: ScopeId,
    all: &'a [Declaration<'a>],
) -> Fallible<()> {
    all.iter().try_for_each(|declaration| declare(cx, scope, declaration))
}

/// Takes a variable to be a global or a static member. The caller handles locals and fields.
pub fn declare<'a>(
    cx: &mut impl Evaluator<'a>,
    scope: ScopeId,
    declaration: &Declaration<'a>,
) -> Fallible<()> {
    match *declaration {
        Declaration::Variable(variable) => {
            let (model, name) = (cx.model_mut(), variable.name);
            let binding =
                variable.template.map_or(Binding::Global(variable, scope), |parameters| {
                    let definition = Definition::Variable(variable);
                    model.templates.add(Template { name, scope, parameters, definition })
                });
            model.scopes.declare(scope, name, binding, variable.span)
        }
        Declaration::Function(function) => declare_function(cx, scope, function),
        Declaration::Alias(alias) => declare_alias(cx, scope, alias),
        Declaration::Record(record) => declare_record(cx, scope, record),
        Declaration::Enum(declared) => declare_enum(cx, scope, declared),
        Declaration::Namespace(path, members) => {
            cx.unit().budget.charge(path.qualifiers.len() * 64 + 1, path.span)?;
            let scopes = &mut cx.model_mut().scopes;
            let segments = path.qualifiers.iter().chain([&path.last]);
            let inner = segments.fold(scope, |outer, each| scopes.namespace(outer, each.name));
            declare_all(cx, inner, members)
        }
        Declaration::UsingNamespace(path) => {
            let Binding::Namespace(imported) = names::require(cx, scope, path)? else {
                return Err(error(format!("`{}` is not a namespace", path.last.name), path.span));
            };
            cx.model_mut().scopes.import(scope, imported);
            Ok(())
        }
        Declaration::Using(name, path) => declare_using(cx, scope, name, path),
        Declaration::StaticAssert(condition, message) => {
            if cx.constant_condition(scope, condition)? {
                return Ok(());
            }
            let colon = if message.is_empty() { "" } else { ": " };
            Err(error(format!("static assertion failed{colon}{message}"), condition.span))
        }
    }
}

fn declare_using<'a>(
    cx: &mut impl Evaluator<'a>,
    scope: ScopeId,
    name: &'a str,
    path: &Path<'a>,
) -> Fallible<()> {
    let (found, budget) = (names::resolve(cx, scope, path)?, &cx.unit().budget);
    let scopes = &mut cx.model_mut().scopes;
    match (found, scopes.declared(scope, name)) {
        (Some(Binding::Functions(_)), _) => {
            let overloads = scopes.overloads(found).to_vec();
            for overload in overloads {
                budget.charge(1, path.span)?;
                scopes.add_overload(scope, name, overload);
            }
        }
        (Some(found), None) => scopes.bind(scope, name, found),
        (None, _) if !is_predeclared(name) => return Err(unknown::path(cx, scope, path)),
        _ => {}
    }
    Ok(())
}

fn declare_alias<'a>(
    cx: &mut impl Evaluator<'a>,
    scope: ScopeId,
    &ast::Alias { name, span, ty, template }: &ast::Alias<'a>,
) -> Fallible<()> {
    let binding = match template {
        Some(parameters) => {
            let definition = Definition::Alias(ty);
            cx.model_mut().templates.add(Template { name, scope, parameters, definition })
        }
        None => Binding::Type(types::resolve(cx, scope, ty, span)?),
    };
    let scopes = &mut cx.model_mut().scopes;
    // As in `typedef struct A {...} A;`, an alias may repeat what its name already means.
    if let (Some(Binding::Type(a)), Binding::Type(b)) = (scopes.declared(scope, name), binding)
        && a == (Qualified { ty: a.ty, ..b })
        && a.ty.is_like(b.ty)
    {
        return Ok(());
    }
    scopes.declare(scope, name, binding, span)
}

fn declare_enum<'a>(
    cx: &mut impl Evaluator<'a>,
    scope: ScopeId,
    declared: &'a ast::Enum<'a>,
) -> Fallible<()> {
    let span = declared.span;
    let underlying = declared.underlying.map(|ty| types::resolve(cx, scope, ty, span));
    let fixed = match underlying.transpose()?.map(|underlying| underlying.ty) {
        None => declared.scoped.then_some(Scalar::I32),
        Some(Type::Number(scalar, _)) if !scalar.is_float() => Some(scalar),
        Some(_) => return Err(error("an enum must be based on an integer type", span)),
    };
    // Without a fixed underlying type, an enum takes the first that holds every value.
    let holding = |values: &[i64]| {
        let holds = |ty: &NumberType| values.iter().all(|value| ty.holds(*value));
        let least = [NumberType::Int, NumberType::UnsignedInt].into_iter().find(holds);
        fixed.unwrap_or(least.unwrap_or(NumberType::LongLong).scalar())
    };
    let (inner, mut values) = (cx.model_mut().scopes.new_scope(scope), Vec::<i64>::new());
    for (name, value) in declared.enumerators {
        let value = match value {
            Some(value) => cx.constant_integer(inner, value)?,
            None => values.last().map_or(0, |last| last.wrapping_add(1)),
        };
        // Until the closing brace, an enumerator is a plain integer.
        let scalar = holding(&[value]);
        let constant = Binding::Constant(Type::number(scalar), scalar.truncate(value as u64));
        cx.model_mut().scopes.bind(inner, name, constant);
        values.push(value);
    }
    let (scalar, scopes) = (holding(&values), &mut cx.model_mut().scopes);
    let ty = Type::Number(scalar, Spelling::Enum(inner));
    scopes.declare(scope, declared.name, Binding::Type(ty.into()), span)?;
    for ((name, _), value) in declared.enumerators.iter().zip(values) {
        let constant = Binding::Constant(ty, scalar.truncate(value as u64));
        scopes.bind(inner, name, constant);
        if !declared.scoped {
            scopes.declare(scope, name, constant, span)?;
        }
    }
    Ok(())
}

fn declare_function<'a>(
    cx: &mut impl Evaluator<'a>,
    scope: ScopeId,
    written: &'a ast::Function<'a>,
) -> Fallible<()> {
    let (unit, name, span) = (cx.unit(), written.path.last.name, written.path.span);
    if written.path.qualifiers.iter().any(|segment| segment.arguments.is_some()) {
        let help = "define it inside the template's braces";
        return Err(unsupported("a method defined outside its class template", help, span));
    }
    let scope = match names::resolve_qualifier(cx, scope, &written.path)? {
        Some(qualifier) => names::members_of(cx.model(), qualifier)
            .ok_or_else(|| unknown::name(cx, scope, Some(qualifier), name, span))?,
        None => scope,
    };
    let Model { scopes, types, .. } = cx.model_mut();
    let record = scopes.record_of(scope);
    let home = match record {
        Some(record) if written.specifiers.is_friend => types.record(record).friends,
        None if span.source == library::SOURCE => LIBRARY_FUNCTIONS,
        _ => scope,
    };
    let before = scopes.declared(home, name);
    if !matches!(before, None | Some(Binding::Functions(_))) {
        return Err(error(format!("`{name}` is already declared"), span));
    }
    // A definition takes its default arguments, and `static`, from an earlier declaration.
    let earlier = scopes.overloads(before);
    unit.budget.spend(earlier.len() / 8);
    let declaration = (earlier.iter().map(|overload| overload.written))
        .find(|other| other.body.is_none() && other.parameters.len() == written.parameters.len())
        .unwrap_or(written);
    let is_free = written.specifiers.is_friend || declaration.specifiers.is_static;
    let owner = record.filter(|_| !is_free);
    scopes.add_overload(home, name, unit.alloc(Overload { written, declaration, scope, owner }));
    unit.budget.charge(1, span)
}

fn declare_record<'a>(
    cx: &mut impl Evaluator<'a>,
    scope: ScopeId,
    written: &'a ast::Record<'a>,
) -> Fallible<()> {
    let (unit, name, span) = (cx.unit(), written.path.last.name, written.path.span);
    if written.path.last.arguments.is_some() {
        let found = names::resolve_uninstantiated(cx, scope, &written.path)?;
        let template = (found.and_then(|found| instances::template_of(cx.model(), found)))
            .ok_or_else(|| error(format!("`{name}` is not a class template"), span))?;
        if written.members.is_some() {
            cx.model_mut().templates.specialize(template, Specialization { written, scope });
        }
        return Ok(());
    }
    let model = cx.model_mut();
    let id = match (written.template, model.scopes.declared(scope, name)) {
        (Some(_), Some(Binding::Template(template))) => {
            return model.templates.redeclare(unit, template, written);
        }
        (Some(parameters), _) => {
            let definition = Definition::Record(written);
            let template = model.templates.add(Template { name, scope, parameters, definition });
            return model.scopes.declare(scope, name, template, span);
        }
        (None, Some(Binding::Type(Qualified { ty: Type::Record(id), .. })))
            if written.members.is_none() || !model.types.record(id).is_complete =>
        {
            id
        }
        (None, _) => {
            let id = new_record(model, scope, name, None);
            model.scopes.declare(scope, name, Binding::Type(Type::Record(id).into()), span)?;
            id
        }
    };
    define_record(cx, scope, id, written)
}

/// Defines the type of a lambda, whose `members` are its captures and its `operator()`.
pub fn define_closure<'a>(
    cx: &mut impl Evaluator<'a>,
    scope: ScopeId,
    members: &'a [Declaration<'a>],
    span: Span,
) -> Fallible<RecordId> {
    const NAME: &str = "(lambda)";
    let model = cx.model_mut();
    let id = new_record(model, scope, NAME, None);
    model.scopes.set_closure(model.types.record(id).scope);
    let (path, members) = (Path::simple(NAME, span), Some(members));
    let written =
        ast::Record { path, template: None, is_union: false, alignment: None, base: None, members };
    define_record(cx, scope, id, cx.unit().alloc(written)).map(|()| id)
}

/// An incomplete record inside `parent`.
pub(super) fn new_record<'a>(
    model: &mut Model<'a>,
    parent: ScopeId,
    name: &'a str,
    instance_of: Option<Instance<'a>>,
) -> RecordId {
    let (scope, friends) = (model.scopes.new_scope(parent), model.scopes.new_scope(parent));
    let id = model.types.declare_record(name, scope, friends, instance_of);
    model.scopes.set_record(scope, id);
    id
}

/// Completes a record, unless `written` is a forward declaration.
pub(super) fn define_record<'a>(
    cx: &mut impl Evaluator<'a>,
    parent: ScopeId,
    id: RecordId,
    written: &'a ast::Record<'a>,
) -> Fallible<()> {
    let Some(members) = written.members else { return Ok(()) };
    let (unit, scope, span) = (cx.unit(), cx.model().types.record(id).scope, written.path.span);
    let itself = Binding::Type(Type::Record(id).into());
    cx.model_mut().scopes.bind(scope, written.path.last.name, itself);
    let mut builder = RecordBuilder::new(&cx.model().types, id, written.is_union);
    if let Some(base) = written.base {
        let ty = types::resolve(cx, parent, base, span)?.ty;
        let Model { scopes, types, .. } = cx.model_mut();
        let Type::Record(base) = ty else {
            return Err(error(format!("`{}` cannot be a base class", types.describe(ty)), span));
        };
        types.require_complete(ty, span)?;
        unit.budget.charge(types.ancestors(base).count() * 16, span)?;
        scopes.import(scope, types.record(base).scope);
        builder.add_base(types, base, span)?;
    }
    for member in members {
        match *member {
            Declaration::Variable(variable) if !variable.specifiers.is_static => {
                let ty = types::resolve(cx, scope, variable.ty, variable.span)?;
                let field = builder.add_field(&cx.model().types, variable, ty)?;
                let binding = Binding::Field(unit.alloc(field));
                cx.model_mut().scopes.declare(scope, variable.name, binding, variable.span)?;
            }
            _ => declare(cx, scope, member)?,
        }
    }
    if let Some(alignment) = written.alignment {
        let bytes = u32::try_from(cx.constant_integer(parent, alignment)?).ok();
        let is_valid = |bytes: &u32| bytes.is_power_of_two() && *bytes <= MAX_TYPE_BYTES as u32;
        let invalid = || error("an alignment must be a small power of two", alignment.span);
        builder.align_to(bytes.filter(is_valid).ok_or_else(invalid)?);
    }
    let has_constructor = !cx.model().constructors(id).is_empty();
    builder.finish(&mut cx.model_mut().types, has_constructor);
    Ok(())
}
