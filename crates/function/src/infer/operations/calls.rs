//! Calls, by the type of what is called.

use std::sync::Arc;

use hotloop_ir::DType;
use hotloop_lower::binding::{Mismatch, Parameters};

use crate::formula::Operation;
use crate::infer::context::Context;
use crate::infer::effects::note_write;
use crate::infer::error::{Result, refuse};
use crate::infer::literals::{call_implementation, find_implementation, literal_of};
use crate::infer::operations::arrays::assignment::assign_elements;
use crate::infer::operations::arrays::expression::{elementwise, unfused};
use crate::infer::operations::attributes::{attribute, host_attribute, known_attribute};
use crate::infer::operations::branches::each_alternative;
use crate::infer::operations::containers::items::constrain_by_method;
use crate::infer::operations::convert::{convert, force, present};
use crate::infer::operations::function_values::call_function_value;
use crate::infer::operations::instances;
use crate::infer::operations::invoke::{bind_defined, call_closure, call_scalar};
use crate::infer::operations::iteration::dict_view;
use crate::infer::operations::library::{call_library, try_library};
use crate::infer::operations::stencils::Stencil;
use crate::infer::operations::text::format_method;
use crate::infer::operations::times::construct_time;
use crate::rules::part_dtype;
use crate::typed::{Op, Operand, Origin};
use crate::{Foreign, Handle, Internal, Static, TupleClass, Type};

/// Where in the library the methods of a type are, in the order of the search.
fn method_prefixes(ty: &Type) -> Vec<&'static str> {
    match ty {
        Type::Array(_) => vec!["ndarray", "numpy"],
        Type::Str => vec!["str"],
        Type::Bytes => vec!["bytes"],
        _ if ty.is_number() || matches!(ty, Type::Time(_)) => vec!["number", "numpy"],
        _ if ty.is_generator() => vec!["Generator"],
        Type::Tuple(..) => vec!["tuple"],
        Type::Record(..) => vec!["record"],
        Type::Container(container, _) => vec![container.name()],
        _ => Vec::new(),
    }
}

#[derive(Clone, Default)]
pub struct Arguments {
    pub positional: Vec<Operand>,
    pub keywords: Vec<(String, Operand)>,
}

impl From<Vec<Operand>> for Arguments {
    fn from(positional: Vec<Operand>) -> Self {
        Self { positional, keywords: Vec::new() }
    }
}

impl Arguments {
    pub fn values(&self) -> impl Iterator<Item = &Operand> {
        self.positional.iter().chain(self.keywords.iter().map(|keyword| &keyword.1))
    }

    pub fn each(&mut self) -> impl Iterator<Item = &mut Operand> {
        self.positional.iter_mut().chain(self.keywords.iter_mut().map(|keyword| &mut keyword.1))
    }

    pub fn remove(&mut self, name: &str) -> Option<Operand> {
        let position = self.keywords.iter().position(|keyword| keyword.0 == name)?;
        Some(self.keywords.remove(position).1)
    }

    /// `position` finds a parameter by its name.
    pub fn bind(
        &self,
        parameters: Parameters,
        position: impl Fn(&str) -> Option<usize>,
    ) -> hotloop_lower::binding::Binding {
        parameters.bind(self.positional.len(), self.keywords.iter().map(|(name, _)| position(name)))
    }

    /// The names of the keywords, and the values of all the arguments.
    pub fn split(self) -> (Vec<String>, impl Iterator<Item = Operand>) {
        let (names, values): (_, Vec<_>) = self.keywords.into_iter().unzip();
        (names, self.positional.into_iter().chain(values))
    }

    pub fn describe(&self) -> String {
        let named = self.keywords.iter().map(|(name, operand)| format!("{name}={}", operand.ty));
        self.positional
            .iter()
            .map(|operand| operand.ty.to_string())
            .chain(named)
            .collect::<Vec<_>>()
            .join(", ")
    }
}

pub fn compute_all(cx: &mut Context, arguments: &mut Arguments) -> Result<()> {
    for operand in arguments.each() {
        *operand = force(cx, operand.clone())?;
    }
    Ok(())
}

pub fn call(cx: &mut Context, callee: Operand, mut arguments: Arguments) -> Result<Operand> {
    let callee = present(cx, callee);
    match &callee.ty {
        Type::Static(Static::Function(function)) => call_function(cx, *function, arguments),
        Type::Static(Static::Library(name)) => call_library(cx, name, arguments),
        Type::Static(Static::Type(ty)) => construct(cx, ty, arguments),
        Type::Static(Static::TupleClass(class)) => named_tuple(cx, class, arguments),
        Type::Static(Static::Foreign(function)) => call_foreign(cx, function, arguments),
        Type::Static(opaque @ Static::Opaque(object)) => {
            compute_all(cx, &mut arguments)?;
            if let Some(function) = find_implementation(cx, opaque, &arguments)? {
                return call_implementation(cx, opaque, function, arguments);
            }
            let object = cx.variants.host.describe(*object);
            refuse!(cx, "compiled code cannot call {object}";
                "if it is yours, decorate it with njit; if not, call it outside or give it an overload"
            )
        }
        Type::Function(ty) => call_function_value(cx, &callee, ty, arguments),
        Type::Internal(Internal::Choice, _) => {
            compute_all(cx, &mut arguments)?;
            each_alternative(cx, &callee, &|cx, one| call(cx, one, arguments.clone()))
        }
        Type::Internal(Internal::Closure(closure), _) => {
            call_closure(cx, closure, callee.members(), arguments)
        }
        Type::Internal(Internal::Stencil, _) => Stencil::new(callee.members()).apply(cx, arguments),
        other @ (Type::Array(_) | Type::Container(..) | Type::Tuple(..)) => {
            refuse!(cx, "{other} cannot be called"; "an index goes in square brackets")
        }
        ty if ty.is_nominal() => instances::call_method(cx, callee, "__call__", arguments),
        other => refuse!(cx, "{other} cannot be called"),
    }
}

pub fn implementation_of(
    cx: &mut Context,
    callee: &Static,
    arguments: &Arguments,
    skipped: usize,
) -> Result<Option<Handle>> {
    let positional: Vec<_> = arguments.positional.iter().map(Operand::computed_type).collect();
    let keywords: Vec<_> = arguments
        .keywords
        .iter()
        .map(|(name, operand)| (name.clone(), operand.computed_type()))
        .collect();
    let values: Vec<_> = arguments.values().map(literal_of).collect();
    cx.ask(|host| host.implementation(callee, &positional, &keywords, &values, skipped))
}

pub fn call_method(
    cx: &mut Context,
    receiver: Operand,
    name: &str,
    arguments: impl Into<Arguments>,
) -> Result<Operand> {
    if receiver.ty.is_nominal() {
        return instances::call_method(cx, receiver, name, arguments.into());
    }
    let error = match try_method(cx, receiver.clone(), name, arguments.into()) {
        Ok(Some(result)) => return Ok(result),
        Ok(None) => cx.error(format!("{} has no method '{name}' in compiled code", receiver.ty)),
        Err(error) => error,
    };
    Err(match known_attribute(cx, &receiver, name) {
        Ok(Some(_)) => error.help(format!("'{name}' is an attribute, so leave out the call")),
        _ => error,
    })
}

/// `None` if there is no such method.
pub fn try_method(
    cx: &mut Context,
    receiver: Operand,
    name: &str,
    mut arguments: Arguments,
) -> Result<Option<Operand>> {
    constrain_by_method(cx, &receiver, name, &arguments.positional)?;
    if let Some(view) = dict_view(&receiver, name).filter(|_| arguments.each().next().is_none()) {
        return Ok(Some(view));
    }
    let ty = receiver.computed_type();
    if let (Type::Tuple(Some(class), _), "_replace") = (&ty, name) {
        return replace_fields(cx, class, &receiver, arguments).map(Some);
    }
    if ty == Type::Str && name == "format" {
        return format_method(cx, receiver, arguments).map(Some);
    }
    arguments.positional.insert(0, receiver);
    for prefix in method_prefixes(&ty) {
        if let result @ Some(_) = try_library(cx, &format!("{prefix}.{name}"), arguments.clone())? {
            return Ok(result);
        }
    }
    Ok(None)
}

/// Whether the library has such a method, whatever its arguments are.
pub fn has_method(cx: &mut Context, receiver: &Operand, name: &str) -> bool {
    let arguments = Arguments::from(vec![receiver.clone()]);
    method_prefixes(&receiver.computed_type()).into_iter().any(|prefix| {
        let method = Static::Library(format!("{prefix}.{name}").into());
        matches!(implementation_of(cx, &method, &arguments, 0), Ok(Some(_)))
    })
}

/// Calls a function that has a definition. `arguments` may be arrays even if it is a ufunc.
pub fn call_function(
    cx: &mut Context,
    function: Handle,
    mut arguments: Arguments,
) -> Result<Operand> {
    let source = cx.load(function)?;
    if let Some(options) = &source.definition.options.stencil {
        let members = [vec![Static::Function(function).into()], Operand::from(options).members()];
        return Stencil::new(members.concat()).apply(cx, arguments);
    } else if !source.definition.options.elementwise {
        return call_scalar(cx, function, arguments);
    }
    let is_extra = arguments.positional.len() > source.scope.tree.parameters.len();
    let out = if is_extra { arguments.positional.pop() } else { arguments.remove("out") };
    let operands = bind_defined(cx, &source, arguments)?;
    let result = elementwise(cx, Operation::Call(function), operands)?;
    deliver(cx, result, out)
}

/// The result of a ufunc, written to `out` if that is given.
pub fn deliver(cx: &mut Context, result: Operand, out: Option<Operand>) -> Result<Operand> {
    let out = out.map(|out| match &out.ty {
        Type::Tuple(_, items) if items.len() == 1 => out.members().swap_remove(0),
        _ => out,
    });
    match out.filter(|out| out.ty != Type::None) {
        Some(out) => assign_elements(cx, &out, unfused(result)).map(|()| out),
        None => Ok(result),
    }
}

/// A call of a dtype or a type object, which casts.
fn construct(cx: &mut Context, ty: &Type, arguments: Arguments) -> Result<Operand> {
    match (ty, &arguments.positional[..]) {
        (Type::Tuple(Some(class), _), _) => named_tuple(cx, class, arguments),
        _ if ty.is_nominal() => instances::construct(cx, ty, arguments),
        _ if !arguments.keywords.is_empty() => {
            refuse!(cx, "a cast takes no keyword arguments")
        }
        (Type::Time(time), _) => construct_time(cx, *time, arguments),
        (Type::Number(_), []) => Ok(Operand::zero(ty)),
        (Type::Number(dtype), [value]) => {
            elementwise(cx, Operation::Cast(*dtype), vec![value.clone()])
        }
        (Type::Number(dtype), [_, _]) if part_dtype(*dtype) != *dtype => {
            let number = call_library(cx, "builtins.complex", arguments)?;
            convert(cx, number, ty)
        }
        (_, [value]) => convert(cx, value.clone(), ty),
        _ => refuse!(cx, "a cast to {ty} takes one argument"),
    }
}

fn named_tuple(
    cx: &mut Context,
    class: &Arc<TupleClass>,
    mut arguments: Arguments,
) -> Result<Operand> {
    compute_all(cx, &mut arguments)?;
    let fields = &class.fields;
    let position = |name: &str| fields.iter().position(|field| field == name);
    let binding = arguments.bind(Parameters::plain(fields.len()), position);
    let (mut items, _) = binding.arrange(arguments.split().1);
    for (item, field) in items.iter_mut().zip(fields.iter()).filter(|(item, _)| item.is_none()) {
        *item = host_attribute(cx, &Static::TupleClass(class.clone()), field)?;
    }
    let missing = binding.missing(|at| items[at].is_some());
    match missing.or(binding.surplus()).or(binding.stray_keyword()) {
        Some(Mismatch::Missing(at)) => {
            refuse!(cx, "{} is missing its field '{}'", class.name, fields[at])
        }
        Some(_) => refuse!(cx, "{} has only the fields {}", class.name, fields.join(", ")),
        None => {}
    }
    let items: Vec<_> = items.into_iter().flatten().collect();
    Ok(Operand::compose(&items, |types| Type::Tuple(Some(class.clone()), types)))
}

/// `original._replace(field=value, ...)`.
fn replace_fields(
    cx: &mut Context,
    class: &Arc<TupleClass>,
    original: &Operand,
    mut arguments: Arguments,
) -> Result<Operand> {
    if !arguments.positional.is_empty() {
        refuse!(cx, "_replace takes only keyword arguments");
    }
    let fields = class.fields.iter().zip(original.members());
    let items = fields.map(|(field, old)| arguments.remove(field).unwrap_or(old)).collect();
    named_tuple(cx, class, Arguments { positional: items, ..arguments })
}

pub fn call_foreign(
    cx: &mut Context,
    function: &Arc<Foreign>,
    arguments: Arguments,
) -> Result<Operand> {
    if arguments.positional.len() != function.parameters.len() || !arguments.keywords.is_empty() {
        refuse!(cx, "this C function takes {} positional arguments", function.parameters.len());
    }
    note_write(cx, Origin::Unknown);
    let mut parts = Vec::new();
    for (mut argument, dtype) in arguments.positional.into_iter().zip(&function.parameters) {
        if matches!(argument.ty, Type::Internal(Internal::Flags, _)) && *dtype == DType::UInt64 {
            argument = attribute(cx, argument, "data")?;
        }
        parts.push(convert(cx, argument, &Type::Number(*dtype))?);
    }
    Ok(cx.op(
        Op::CallForeign(function.clone()),
        parts,
        function.result.map_or(Type::None, Type::Number),
    ))
}

impl<const N: usize> From<[Operand; N]> for Arguments {
    fn from(positional: [Operand; N]) -> Self {
        Vec::from(positional).into()
    }
}
