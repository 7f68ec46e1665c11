//! Calls: finding the callee, binding its parameters, and specialising it for their types.

use std::rc::Rc;
use std::sync::Arc;

use hotloop_ir::{Callee, DType, Diagnostic};

use super::Lowering;
use super::numbers::Operation;
use super::values::{Origin, Term};
use crate::python::core::Number;
use crate::python::functions::compiler::{Key, Source};
use crate::python::functions::error::{Error, Result, refuse};
use crate::python::functions::{
    Container, Foreign, Handle, Internal, Static, TupleClass, Type, select,
};
use crate::python::syntax::ast::{Expr, ExprKind, Keyword, Parameter, ParameterKind};

/// These only read a list that is written out as their first argument, so it is made a tuple.
const TAKE_DISPLAYS: [&str; 12] = [
    "array",
    "asarray",
    "zeros",
    "ones",
    "empty",
    "full",
    "concatenate",
    "stack",
    "hstack",
    "vstack",
    "dstack",
    "column_stack",
];

#[derive(Clone, Default)]
pub(super) struct Arguments {
    pub positional: Vec<Term>,
    pub keywords: Vec<(String, Term)>,
}

impl From<Vec<Term>> for Arguments {
    fn from(positional: Vec<Term>) -> Self {
        Self { positional, keywords: Vec::new() }
    }
}

impl Arguments {
    pub fn each(&mut self) -> impl Iterator<Item = &mut Term> {
        self.positional.iter_mut().chain(self.keywords.iter_mut().map(|keyword| &mut keyword.1))
    }

    pub fn remove(&mut self, name: &str) -> Option<Term> {
        let position = self.keywords.iter().position(|keyword| keyword.0 == name)?;
        Some(self.keywords.remove(position).1)
    }

    fn describe(&self) -> String {
        let named = self.keywords.iter().map(|(name, term)| format!("{name}={}", term.ty));
        self.positional
            .iter()
            .map(|term| term.ty.to_string())
            .chain(named)
            .collect::<Vec<_>>()
            .join(", ")
    }
}

impl Lowering<'_, '_> {
    pub(super) fn call_expression(
        &mut self,
        func: &Expr,
        args: &[Expr],
        keywords: &[Keyword],
    ) -> Result<Term> {
        let outer = self.waiting.len();
        let callee = match &func.kind {
            ExprKind::Attribute { value, attr } => {
                let receiver = self.operand(value)?;
                let receiver = self.present(receiver);
                if matches!(receiver.ty, Type::Static(_)) {
                    self.at(func.span, |this| this.attribute(receiver, attr))?
                } else if let Type::Tuple(Some(class), _) = &receiver.ty
                    && class.fields.contains(attr)
                {
                    self.attribute(receiver, attr)?
                } else {
                    let arguments = self.arguments(Vec::new(), args, keywords)?;
                    self.waiting.truncate(outer);
                    return self.call_method(receiver, attr, arguments);
                }
            }
            _ => self.expression(func)?,
        };
        let name = if let Type::Static(Static::Library(name)) = &callee.ty { name } else { "" };
        let takes_display =
            name.strip_prefix("numpy.").is_some_and(|name| TAKE_DISPLAYS.contains(&name));
        let arguments = match args.first().map(|first| &first.kind) {
            Some(ExprKind::List(items)) if items.is_empty() && name.ends_with("array") => {
                let floats = self.new_container(Container::List, [Type::FLOAT].into())?;
                self.arguments(vec![floats], &args[1..], keywords)?
            }
            Some(ExprKind::List(_)) if takes_display => {
                let first = self.display_as_tuple(&args[0])?;
                self.arguments(vec![first], &args[1..], keywords)?
            }
            Some(
                ExprKind::GeneratorExp { elt, generators } | ExprKind::ListComp { elt, generators },
            ) if name == "builtins.tuple" => {
                let mut items = Vec::new();
                self.generate(generators, true, &mut |this| {
                    let item = this.expression(elt)?;
                    this.secure(&item);
                    items.push(item);
                    Ok(())
                })?;
                return Ok(Term::tuple(&items));
            }
            Some(ExprKind::GeneratorExp { elt, generators })
                if matches!(name, "builtins.any" | "builtins.all") && args.len() == 1 =>
            {
                return self.any_or_all(name == "builtins.any", elt, generators);
            }
            Some(ExprKind::GeneratorExp { elt, generators }) if name == "builtins.next" => {
                let first = self.at(args[0].span, |this| {
                    let list = this.comprehension(Container::List, &[elt], generators, true)?;
                    this.cursor(list)
                })?;
                self.arguments(vec![first], &args[1..], keywords)?
            }
            _ => self.arguments(Vec::new(), args, keywords)?,
        };
        self.waiting.truncate(outer);
        self.call(callee, arguments)
    }

    fn arguments(
        &mut self,
        first: Vec<Term>,
        args: &[Expr],
        keywords: &[Keyword],
    ) -> Result<Arguments> {
        let mut arguments = Arguments::from([first, self.lazy_items(args)?].concat());
        for keyword in keywords {
            let Some(name) = &keyword.arg else { refuse!(self, "** cannot be compiled in a call") };
            arguments.keywords.push((name.clone(), self.operand(&keyword.value)?));
        }
        Ok(arguments)
    }

    pub(super) fn force_all(&mut self, arguments: &mut Arguments) -> Result<()> {
        for term in arguments.each() {
            *term = self.force(term.clone())?;
        }
        Ok(())
    }

    pub(super) fn call(&mut self, callee: Term, mut arguments: Arguments) -> Result<Term> {
        let callee = self.present(callee);
        match &callee.ty {
            Type::Static(Static::Function(function)) => self.call_function(*function, arguments),
            Type::Static(Static::Library(name)) => self.call_library(name, arguments),
            Type::Static(Static::Type(ty)) => self.construct(ty, arguments),
            Type::Static(Static::TupleClass(class)) => self.named_tuple(class, arguments),
            Type::Static(Static::Foreign(function)) => self.call_foreign(function, arguments),
            Type::Static(opaque @ Static::Opaque(object)) => {
                self.force_all(&mut arguments)?;
                if let Some(function) = self.implementation(opaque, &arguments)? {
                    return self.call_function(function, arguments);
                }
                let object = self.compiler.host.describe(*object);
                refuse!(
                    self, "compiled code cannot call {object}";
                    "if it is yours, decorate it with njit; if not, call it outside or give it an overload"
                )
            }
            Type::Internal(Internal::Choice, _) => {
                self.force_all(&mut arguments)?;
                self.each_alternative(&callee, &|this, one| this.call(one, arguments.clone()))
            }
            Type::Internal(Internal::Closure(span, captured), _) => {
                let (source, _) =
                    self.compiler.closures.get(span).cloned().ok_or(Error::Consequent)?;
                let mut members = callee.members();
                let values = members.split_off(members.len() - captured.len());
                let names =
                    source.tree.parameters.iter().filter(|parameter| parameter.default.is_some());
                let defaults: Vec<_> =
                    names.map(|parameter| parameter.name.clone()).zip(members).collect();
                let bound = self.bind(&source, arguments, &|_, name| {
                    defaults
                        .iter()
                        .find(|default| default.0 == name)
                        .map(|default| default.1.clone())
                })?;
                self.invoke(&source, [bound, values].concat(), captured.clone(), None)
            }
            other => refuse!(self, "{other} cannot be called"),
        }
    }

    pub(super) fn implementation(
        &mut self,
        callee: &Static,
        arguments: &Arguments,
    ) -> Result<Option<Handle>> {
        let positional: Vec<_> = arguments.positional.iter().map(Term::computed_type).collect();
        let keywords: Vec<_> = arguments
            .keywords
            .iter()
            .map(|(name, term)| (name.clone(), term.computed_type()))
            .collect();
        let found = self.compiler.host.implementation(callee, &positional, &keywords);
        self.answer(found)
    }

    pub(super) fn method<const N: usize>(
        &mut self,
        receiver: Term,
        name: &str,
        arguments: [Term; N],
    ) -> Result<Term> {
        self.call_method(receiver, name, Vec::from(arguments).into())
    }

    fn call_method(
        &mut self,
        receiver: Term,
        name: &str,
        mut arguments: Arguments,
    ) -> Result<Term> {
        self.learn_from(&receiver, name, &arguments.positional)?;
        let (ty, is_array) = (receiver.ty.clone(), receiver.array().is_some());
        arguments.positional.insert(0, receiver);
        let prefixes: &[&str] = match &ty {
            _ if is_array => &["ndarray", "numpy"],
            Type::Number(_) => &["number", "numpy"],
            Type::Tuple(Some(class), _) if class.fields == ["_bitgen"] => &["Generator"],
            Type::Tuple(..) => &["tuple"],
            Type::Container(container, _) => &[container.facts().0],
            Type::Str | Type::Text(..) => return self.string_method(name, arguments),
            _ => &[],
        };
        for prefix in prefixes {
            if let Some(result) =
                self.try_library(&format!("{prefix}.{name}"), arguments.clone())?
            {
                return Ok(result);
            }
        }
        refuse!(self, "{ty} has no method '{name}' in compiled code")
    }

    /// Calls a function that has a definition. `arguments` may be arrays even if it is a ufunc.
    pub(super) fn call_function(
        &mut self,
        function: Handle,
        mut arguments: Arguments,
    ) -> Result<Term> {
        let source = self.compiler.source(function, Some(self.span))?;
        if !source.definition.options.elementwise {
            return self.call_scalar(function, arguments);
        }
        let is_extra = arguments.positional.len() > source.tree.parameters.len();
        let out = if is_extra { arguments.positional.pop() } else { arguments.remove("out") };
        let operands = self.bind_defined(&source, arguments)?;
        let result = self.elementwise(Operation::Call(function), operands)?;
        self.deliver(result, out)
    }

    /// The result of a ufunc, written to `out` if that is given.
    pub(super) fn deliver(&mut self, result: Term, out: Option<Term>) -> Result<Term> {
        match out.filter(|out| out.ty != Type::None) {
            Some(out) => self.assign_elements(&out, result).map(|()| out),
            None => Ok(result),
        }
    }

    /// Calls a function as it is written, with no loop over elements around it.
    pub(super) fn call_scalar(&mut self, function: Handle, arguments: Arguments) -> Result<Term> {
        let source = self.compiler.source(function, Some(self.span))?;
        let mut bound = self.bind_defined(&source, arguments)?;
        let signatures = &source.definition.signatures;
        if signatures.is_empty() {
            return self.invoke(&source, bound, Arc::default(), None);
        }
        bound = bound.into_iter().map(|term| self.force(term)).collect::<Result<_>>()?;
        let given = Term::tuple(&bound);
        let Some(signature) = select(signatures, given.ty.members()) else {
            let first = Type::tuple(signatures[0].parameters.clone());
            let name = &source.tree.name;
            refuse!(self, "{name} has no signature for {}", given.ty; "its first is {first}");
        };
        let converted = self.convert(given, &Type::tuple(signature.parameters.clone()))?;
        self.invoke(&source, converted.members(), Arc::default(), signature.result.clone())
    }

    fn bind_defined(&mut self, source: &Source, arguments: Arguments) -> Result<Vec<Term>> {
        self.bind(source, arguments, &|this, name| {
            let default = source.definition.defaults.iter().find(|default| default.0 == name)?;
            Some(this.frozen(&default.1))
        })
    }

    /// One value for each parameter.
    fn bind(
        &mut self,
        source: &Source,
        mut arguments: Arguments,
        default: &dyn Fn(&mut Self, &str) -> Option<Term>,
    ) -> Result<Vec<Term>> {
        let (name, given) = (&source.tree.name, arguments.positional.len());
        let name = if source.definition.options.is_library { "this function" } else { name };
        let mut positional = std::mem::take(&mut arguments.positional).into_iter();
        let mut bound = Vec::new();
        for Parameter { name: parameter, kind, .. } in &source.tree.parameters {
            let value = match kind {
                ParameterKind::VarPositional => {
                    let rest = positional.by_ref().map(|item| self.force(item));
                    Some(Term::tuple(&rest.collect::<Result<Vec<_>>>()?))
                }
                ParameterKind::VarKeyword => {
                    refuse!(self, "{name} has **{parameter}, which cannot be compiled")
                }
                ParameterKind::PositionalOnly => positional.next(),
                ParameterKind::KeywordOnly => arguments.remove(parameter),
                ParameterKind::PositionalOrKeyword => {
                    positional.next().or_else(|| arguments.remove(parameter))
                }
            };
            match value.or_else(|| default(self, parameter)) {
                Some(value) => bound.push(value),
                None => refuse!(self, "{name} is missing its argument '{parameter}'"),
            }
        }
        if positional.next().is_some() {
            refuse!(self, "{name} does not take {given} positional arguments");
        } else if let Some((keyword, _)) = arguments.keywords.first() {
            refuse!(self, "{name} got an unexpected or repeated argument '{keyword}'");
        }
        Ok(bound)
    }

    /// Readies an argument, and says which of its parts the callee is specialised for.
    fn pass(
        &mut self,
        term: &mut Term,
        parameter: Option<&Parameter>,
        is_library: bool,
    ) -> Result<Vec<Option<u64>>> {
        let annotation =
            parameter.filter(|_| is_library).and_then(|known| known.annotation.as_ref()?.as_name());
        if annotation != Some("Elements") || term.array().is_none() {
            *term = self.force(term.clone())?;
        }
        if is_library
            && parameter.is_some_and(|known| known.name == "dtype")
            && let Some(ty) = self.try_type(term)
        {
            *term = Term::class(ty);
        }
        let is_fixed = annotation == Some("Const")
            || (is_library && [Type::BOOL, Type::Str].contains(&term.ty));
        let constant = self.as_constant(term).filter(|_| is_fixed);
        Ok(constant.map_or(vec![None; term.parts.len()], |known| {
            known.words.into_iter().map(Some).collect()
        }))
    }

    fn invoke(
        &mut self,
        source: &Rc<Source>,
        mut arguments: Vec<Term>,
        captured: Arc<[String]>,
        result: Option<Type>,
    ) -> Result<Term> {
        let (is_library, mut constants) = (source.definition.options.is_library, Vec::new());
        for (position, argument) in arguments.iter_mut().enumerate() {
            constants.extend(self.pass(
                argument,
                source.tree.parameters.get(position),
                is_library,
            )?);
        }
        let is_nested = self.options().is_library;
        let key = Key {
            function: (source.handle, source.tree.span),
            captured,
            arguments: arguments.iter().map(|argument| argument.ty.clone()).collect(),
            constants,
            result,
            call_site: if is_nested { self.call_site } else { Some(self.span) }
                .filter(|_| is_library),
        };
        let instance = self
            .compiler
            .instance(source, key)
            .map_err(|error| error.edit(|diagnostic| self.trace(diagnostic, source, &arguments)))?;
        self.effects.names_call_site |= instance.effects.names_call_site;
        if instance.effects.writes {
            self.note_write(Term::tuple(&arguments).origin);
        }
        for resized in &instance.effects.resized {
            let holds = |term: &Term| term.ty.contains(&|ty| ty == resized);
            let may_be_shared = |term: &Term| term.origin != Origin::Fresh || term.ty != *resized;
            if arguments
                .iter()
                .any(|term| holds(term) && may_be_shared(term) && !self.is_iterations_own(term))
            {
                self.effects.note_resized(resized);
            }
        }
        if instance.effects.resizes_arguments {
            let mut containers = arguments
                .iter()
                .filter(|term| term.ty.contains(&|ty| matches!(ty, Type::Container(..))));
            // The library's methods resize only the container that they belong to.
            let count = if is_library { 1 } else { usize::MAX };
            containers
                .by_ref()
                .take(count)
                .try_for_each(|container| self.note_resize(container))?;
        }
        let parts = arguments.iter().flat_map(|argument| argument.parts.clone()).collect();
        let mut parts = match instance.effects.is_constant {
            true => self.zero(&instance.result).parts,
            false => {
                self.builder.call(Callee::Function(instance.id), parts, &instance.result.scalars())
            }
        };
        for (part, bits) in parts.iter_mut().zip(instance.effects.constants) {
            *part =
                bits.map_or(*part, |bits| self.builder.constant(self.builder.type_of(*part), bits));
        }
        let origin = if instance.effects.may_alias { Origin::Unknown } else { Origin::Fresh };
        let result = Term { origin, ..Term::new(instance.result, parts) };
        self.park(&result);
        Ok(result)
    }

    /// Adds this call to an error inside its callee. One inside the library is moved to the call.
    fn trace(&self, diagnostic: &mut Diagnostic, callee: &Source, arguments: &[Term]) {
        let (sources, name) = (&self.compiler.sources, &callee.tree.name);
        let types = Arguments::from(arguments.to_vec()).describe();
        let is_inside = |span: &hotloop_ir::Span| {
            span.source == callee.tree.span.source
                && (callee.tree.span.start..callee.tree.span.end).contains(&span.start)
        };
        if !callee.definition.options.is_library || !diagnostic.span.as_ref().is_some_and(is_inside)
        {
            if !self.options().is_library {
                diagnostic.notes.push(format!(
                    "{name}({types}) is called from {}",
                    sources.location(self.span)
                ));
            }
            return;
        }
        if let Some(span) =
            diagnostic.span.replace(self.span).filter(|_| diagnostic.notes.is_empty())
        {
            let file = sources.name(span.source).rsplit('/').next().unwrap_or_default();
            diagnostic.notes.push(format!(
                "in hotloop's {name}({types}), {file}, line {}",
                sources.line_number(span)
            ));
        }
    }

    /// A call of a dtype or a type object, which casts.
    fn construct(&mut self, ty: &Type, arguments: Arguments) -> Result<Term> {
        match (ty, &arguments.positional[..]) {
            (Type::Tuple(Some(class), _), _) => self.named_tuple(class, arguments),
            _ if !arguments.keywords.is_empty() => {
                refuse!(self, "a cast takes no keyword arguments")
            }
            (Type::Number(_), []) => Ok(self.zero(ty)),
            (Type::Number(dtype), [value]) => {
                self.elementwise(Operation::Cast(*dtype), vec![value.clone()])
            }
            (Type::Number(dtype), [_, _]) if Number::part_dtype(*dtype) != *dtype => {
                let number = self.call_library("builtins.complex", arguments)?;
                self.convert(number, ty)
            }
            (_, [value]) => self.convert(value.clone(), ty),
            _ => refuse!(self, "a cast to {ty} takes one argument"),
        }
    }

    fn named_tuple(&mut self, class: &Arc<TupleClass>, mut arguments: Arguments) -> Result<Term> {
        self.force_all(&mut arguments)?;
        let mut items = std::mem::take(&mut arguments.positional);
        for field in class.fields.iter().skip(items.len()) {
            let default = self.compiler.host.attribute(&Static::TupleClass(class.clone()), field);
            let default = self.answer(default)?.map(|default| self.frozen(&default));
            let Some(item) = arguments.remove(field).or(default) else {
                refuse!(self, "{} is missing its field '{field}'", class.name);
            };
            items.push(item);
        }
        if items.len() > class.fields.len() || !arguments.keywords.is_empty() {
            refuse!(self, "{} has only the fields {}", class.name, class.fields.join(", "));
        }
        Ok(Term::compose(&items, |types| Type::Tuple(Some(class.clone()), types)))
    }

    fn call_foreign(&mut self, function: &Foreign, arguments: Arguments) -> Result<Term> {
        if arguments.positional.len() != function.parameters.len() || !arguments.keywords.is_empty()
        {
            refuse!(
                self,
                "this C function takes {} positional arguments",
                function.parameters.len()
            );
        }
        self.note_write(Origin::Unknown);
        let mut parts = Vec::new();
        for (mut argument, dtype) in arguments.positional.into_iter().zip(&function.parameters) {
            if matches!(argument.ty, Type::Internal(Internal::Flags, _)) && *dtype == DType::UInt64
            {
                argument = self.attribute(argument, "data")?;
            }
            parts.extend(self.convert(argument, &Type::Number(*dtype))?.parts);
        }
        let (address, ty) =
            (self.address(function.address), function.result.map_or(Type::None, Type::Number));
        let parts = self.builder.call(Callee::Indirect(address), parts, &ty.scalars());
        Ok(Term::new(ty, parts))
    }
}
