//! Calls: what is being called, and which argument goes to which parameter.

use super::cpp;
use hotloop_ir::{Diagnostic, ErrorKind, Routine};
use hotloop_lower::binding::{Binding, Mismatch, Parameters};
use hotloop_syntax::ast::{self, ExprKind, Keyword, NodeId};

use super::builtins::{builtin_call, special_call};
use super::displays::{collect_into, display, list_comprehension, struct_value};
use super::macros::macro_call;
use super::members::{Base, base_of, c_member, is_python_name, kept, named_type, pointer_slice};
use super::rules::{
    argument_rule, best_candidate, call_function, call_method, call_object, call_pointer, cast,
    character_method, coerce, function_object, in_c, mutex_method, pointer_argument_rule,
    read_place, results, to_object, typed_result, view_method,
};
use super::{Context, ExprChecker, Result, Steps};
use crate::model::builtins::Builtin;
use crate::model::containers::method_result;
use crate::model::cpp::standard::is_text_class;
use crate::model::query::call_parts;
use crate::model::symbols::{FunctionKind, Symbol, Value as Literal};
use crate::model::types::Integer;
use crate::model::types::{Float, ObjectClass, Signature, Type};
use crate::resolve::unpacks;
use crate::typed::{Candidate, ContextOp, Expr, Functions, Kind, NumberOp, Test, Text};

/// The arguments of a call, as written.
#[derive(Clone, Copy)]
pub struct Arguments<'a> {
    /// The call itself.
    pub node: NodeId,
    pub positional: &'a [ast::Expr],
    pub keywords: &'a [Keyword],
}

/// What the arguments of a C call are bound to.
struct Prototype<'a> {
    signature: &'a Signature,
    names: &'a [&'a str],
    /// `None` while the arguments have yet to choose among specialisations.
    types: Option<&'a [Type]>,
    convert: fn(&Context, Expr, &Type) -> Result<Expr>,
}

impl<'a> Arguments<'a> {
    /// Anything but a call has none.
    pub fn of(call: &'a ast::Expr) -> Self {
        let (_, positional, keywords) = call_parts(call);
        Self { node: call.id, positional, keywords }
    }

    /// Whether there is a `*` or a `**`.
    pub fn are_unpacked(self) -> bool {
        unpacks(self.positional, self.keywords)
    }

    fn all(self) -> impl Iterator<Item = &'a ast::Expr> {
        self.positional.iter().chain(self.keywords.iter().map(|keyword| &keyword.value))
    }

    /// Binds them to parameters with these names, after the receiver if there is one.
    fn bind(self, names: &[&str], signature: &Signature, has_receiver: bool) -> Binding {
        let (positional, has_rest) = (signature.parameters.len(), signature.variadic);
        let count = positional + usize::from(has_rest);
        let position =
            |keyword: &Keyword| names.iter().position(|it| Some(*it) == keyword.arg.as_deref());
        let given = usize::from(has_receiver) + self.positional.len();
        let parameters = Parameters { count, positional, positional_only: 0, has_rest };
        parameters.bind(given, self.keywords.iter().map(position))
    }
}

pub fn call_expression(
    cx: &ExprChecker,
    callee: &ast::Expr,
    arguments: Arguments,
    wanted: Option<&Type>,
) -> Result<Expr> {
    if let Some(result) = cpp::call(cx, callee, arguments)? {
        return Ok(result);
    }
    let symbol = |written| cx.names.symbol(written);
    let function = match (symbol(callee), &callee.kind) {
        (Some(Symbol::Special(name)), _) => return special_call(cx, name, arguments),
        (Some(Symbol::Type(ty)), _)
            if let Some(value) =
                construct(cx, ty.specialise(&cx.function.specialisation), callee, arguments)? =>
        {
            return Ok(value);
        }
        _ if let Some(name) = cx.names.builtin(callee)
            && let Some(result) = builtin_call(cx, name, arguments, wanted)? =>
        {
            return Ok(result);
        }
        (None, ExprKind::Attribute { value, attr })
            if let Some(call) = unbound_text_method(cx, callee, value, attr, arguments)? =>
        {
            return Ok(call);
        }
        (None, ExprKind::Attribute { value, attr })
            if !matches!(symbol(value), Some(Symbol::Type(_)))
                && (is_python_name(cx, value)
                    || !matches!(symbol(value), Some(Symbol::Module(_)))) =>
        {
            let base = receiver_of(cx, value, attr)?;
            if let Some(result) = cpp::method_call(cx, &base.value, attr, arguments)? {
                return Ok(result);
            }
            if arguments.all().next().is_none()
                && let Some(result) = c_method(cx, &base.value, attr)?
            {
                return Ok(result);
            }
            let Some(member) = c_member(cx, &base, attr)? else {
                return python_method(cx, base, attr, arguments);
            };
            read_place(cx, member)?
        }
        (_, ExprKind::Attribute { value, attr })
            if attr == "__new__"
                && let ([class], []) = (arguments.positional, arguments.keywords)
                && let Some(Symbol::Type(
                    ty @ Type::Object { class: ObjectClass::Class(_), .. },
                )) = symbol(value)
                && named_type(cx, class).as_ref() == Some(ty) =>
        {
            return Ok(cx.apply(Routine::AllocateObject, ty.clone(), [cx.object_of(value)?]));
        }
        _ => cx.expression(callee)?,
    };
    match (&function.kind, function.ty.pointee().cloned()) {
        (Kind::Functions(functions), _) if !arguments.are_unpacked() => {
            call_functions(cx, functions, arguments)
        }
        (_, Some(Type::Function(signature))) if function.is_concrete() => {
            let mut steps = Steps::default();
            let types = Some(&signature.parameters[..]);
            let convert = pointer_argument_rule(&signature);
            let names = Vec::from_iter(signature.names.iter().map(String::as_str));
            let callee = Prototype { signature: &signature, names: &names, types, convert };
            let values = bind_arguments(cx, callee, None, arguments, &mut steps)?;
            Ok(call_pointer(cx, function, signature, values)?.after(steps.0))
        }
        _ if function.ty.as_class().is_some() => cpp::call_value(cx, function, arguments),
        _ => call_python(cx, to_object(cx, function)?, arguments),
    }
}

/// A call such as `bytes.decode(data)`, if `data` is declared to be of that class.
fn unbound_text_method(
    cx: &ExprChecker,
    callee: &ast::Expr,
    class: &ast::Expr,
    method: &str,
    arguments: Arguments,
) -> Result<Option<Expr>> {
    let class = cx.names.builtin(class).and_then(Builtin::named).map(Type::builtin);
    let (Some(class), [first, ..]) =
        (class.filter(|it| Text::of(it).is_some()), arguments.positional)
    else {
        return Ok(None);
    };
    if matches!(method, "fromhex" | "maketrans")
        || arguments.are_unpacked()
        || cx.type_of(first)? != class
    {
        return Ok(None);
    }
    let (mut values, names) = python_arguments(cx, arguments, false)?;
    let name = cx.declarations.type_name(&class);
    let message =
        format!("descriptor '{method}' requires a '{name}' object but received a 'NoneType'");
    values[0] = cx.check(values[0].clone(), Test::IsNone, ErrorKind::Type, message);
    let result = call_object(cx, cx.expression(callee)?, values, names)?;
    typed_result(cx, result, results::of_method(&class, method)).map(Some)
}

/// What a method is called on. For `decode`, a `char *` is `bytes` whatever `c_string_type`
/// says, and a slice of one can count from its end.
fn receiver_of(cx: &ExprChecker, value: &ast::Expr, method: &str) -> Result<Base> {
    let base = match &value.kind {
        ExprKind::Subscript { value: text, slice }
            if method == "decode"
                && matches!(slice.kind, ExprKind::Slice { .. })
                && cx.type_of(text)?.decayed().is_string() =>
        {
            pointer_slice(cx, cx.expression(text)?, slice, true)?.into()
        }
        _ => base_of(cx, value)?,
    };
    if method == "decode"
        && (base.value.ty.decayed().is_string() || is_text_class(cx.declarations, &base.value.ty))
    {
        return coerce(cx, base.value, &Type::BYTES).map(Base::from);
    }
    Ok(base)
}

/// A method, without arguments, of a memoryview, a mutex or a number.
fn c_method(cx: &Context, value: &Expr, name: &str) -> Result<Option<Expr>> {
    let precision = match (&value.ty, name) {
        _ if let Some(call) = mutex_method(cx, value, name) => return Ok(Some(call)),
        (Type::View(view), _) => return view_method(cx, value, view, name),
        (Type::Int(Integer::Ucs4), _) if name != "conjugate" => {
            return character_method(cx, value, name);
        }
        (ty, "conjugate") if ty.is_real() => return Ok(Some(value.clone())),
        (Type::Complex(precision), "conjugate") => *precision,
        (Type::SoftComplex, "conjugate") => Float::Double,
        _ => return Ok(None),
    };
    let (mut steps, part) = (Steps::default(), Type::Float(precision));
    let number = steps.bind(value.clone());
    let [real, imaginary] =
        [0, 1].map(|at| cx.apply(NumberOp::Part(at), part.clone(), [number.clone()]));
    let imaginary = cx.apply(NumberOp::Negate, part, [imaginary]);
    Ok(Some(cx.apply(NumberOp::Complex, number.ty, [real, imaginary]).after(steps.0)))
}

fn python_method(cx: &ExprChecker, base: Base, name: &str, arguments: Arguments) -> Result<Expr> {
    let ty = base.value.ty.clone();
    // Cython still gives a declared `dict` the methods of Python 2.
    let is_dict = ty.builtin_class() == Some(Builtin::Dict);
    let name = match name {
        "iteritems" | "viewitems" if is_dict => "items",
        "iterkeys" | "viewkeys" if is_dict => "keys",
        "itervalues" | "viewvalues" if is_dict => "values",
        _ => name,
    };
    let (known, receiver) = (results::of_method(&ty, name), kept(cx, base)?);
    if arguments.are_unpacked() {
        let name = cx.string(&cx.function.mangled(name));
        let method = cx.apply(Routine::PyObjectGetAttr, Type::OBJECT, [receiver, name]);
        return typed_result(cx, call_python(cx, method, arguments)?, known);
    }
    let default = match arguments.positional {
        [_, default] if is_dict && ty.contents().is_some() => Some(cx.type_of(default)?),
        _ => None,
    };
    // These methods take one item at a time, so the generator may look at what they have added.
    let adds_one = match (ty.builtin_class(), name) {
        (Some(Builtin::List), "extend") => Some(Routine::PyListAppend),
        (Some(Builtin::Set), "update") => Some(Routine::PySetAdd),
        _ => None,
    };
    if let (Some(routine), [only], []) = (adds_one, arguments.positional, arguments.keywords)
        && let ExprKind::GeneratorExp { elt, generators } = &only.kind
    {
        let message = format!("'NoneType' object has no attribute '{name}'");
        let receiver = cx.check(receiver, Test::IsNone, ErrorKind::Attribute, message);
        let filled = collect_into(cx, receiver, routine, &[elt], generators)?;
        return Ok(to_object(cx, cx.literal(Literal::None))?.after(vec![filled]));
    }
    let is_consumed = name == "join" && Text::of(&ty).is_some();
    let (values, names) = match (Text::of(&ty), name, arguments.keywords) {
        (Some(_), "decode" | "encode", []) => {
            (arguments.all().map(|it| codec_argument(cx, it)).collect::<Result<_>>()?, Vec::new())
        }
        (Some(Text::ByteArray), "append", []) => {
            (arguments.all().map(|it| byte_argument(cx, it)).collect::<Result<_>>()?, Vec::new())
        }
        _ => python_arguments(cx, arguments, is_consumed)?,
    };
    let result = call_method(cx, receiver, name, values, names)?;
    match method_result(cx.declarations, &ty, name, default.as_ref()) {
        Some(item) => coerce(cx, result, &item),
        None => typed_result(cx, result, known),
    }
}

/// Cython passes the name of a codec or of an error handler as a C string, so it may be one.
fn codec_argument(cx: &ExprChecker, written: &ast::Expr) -> Result<Expr> {
    let value = cx.expression(written)?;
    match value.as_literal() {
        Some(Literal::Bytes(name)) => Ok(cx.string(&String::from_utf8_lossy(name))),
        _ if value.ty.decayed().is_string() => coerce(cx, value, &Type::STR),
        _ => to_object(cx, value),
    }
}

/// What `bytearray.append` takes: a character stands for its code, and a `char` has no sign.
fn byte_argument(cx: &ExprChecker, written: &ast::Expr) -> Result<Expr> {
    let value = cx.expression(written)?;
    to_object(
        cx,
        match value.as_character() {
            Some(code) => cx.literal(Literal::Int(code)),
            None if value.ty == Type::Int(Integer::Char) => {
                cast(cx, value, &Type::Int(Integer::UnsignedChar))?
            }
            None => value,
        },
    )
}

fn call_python(cx: &ExprChecker, function: Expr, arguments: Arguments) -> Result<Expr> {
    if !arguments.are_unpacked() {
        let (values, names) = python_arguments(cx, arguments, false)?;
        return call_object(cx, function, values, names);
    }
    let positional = display(cx, Type::TUPLE, arguments.positional, Some(&Type::OBJECT))?;
    let (positional, mut steps) = (to_object(cx, positional)?, Steps::default());
    let keywords =
        if arguments.keywords.is_empty() { cx.null() } else { steps.bind(cx.new_dict()) };
    for Keyword { arg, value, .. } in arguments.keywords {
        let (keywords, value) = (keywords.clone(), cx.object_of(value)?);
        steps.push(match arg {
            Some(name) => cx.perform(Routine::AddKeyword, [keywords, cx.string(name), value]),
            None => cx.perform(Routine::MergeKeywords, [keywords, value]),
        });
    }
    let keywords = keywords.after(steps.0);
    Ok(cx.apply(Routine::PyObjectCall, Type::OBJECT, [function, positional, keywords]))
}

/// The values, and the names of the last of them. With `is_consumed`, the first argument is run
/// through at once.
pub fn python_arguments(
    cx: &ExprChecker,
    arguments: Arguments,
    is_consumed: bool,
) -> Result<(Vec<Expr>, Vec<String>)> {
    let values = arguments.all().enumerate().map(|(position, value)| match &value.kind {
        ExprKind::GeneratorExp { elt, generators } if is_consumed && position == 0 => {
            list_comprehension(cx, elt, generators)
        }
        _ => cx.object_of(value),
    });
    let names = arguments.keywords.iter().filter_map(|keyword| keyword.arg.clone());
    Ok((values.collect::<Result<_>>()?, names.collect()))
}

/// A call of a type. `None` if it is an ordinary call of an object.
fn construct(
    cx: &ExprChecker,
    ty: Type,
    callee: &ast::Expr,
    arguments: Arguments,
) -> Result<Option<Expr>> {
    Ok(Some(match ty {
        Type::Object { class: ObjectClass::Class(_), .. } => {
            Expr { ty, ..call_python(cx, cx.object_of(callee)?, arguments)? }
        }
        Type::Struct(id) => {
            let names = cx.declarations[id]
                .fields
                .iter()
                .map(|field| Some(&*field.name))
                .chain(std::iter::repeat(None));
            let named =
                arguments.keywords.iter().map(|keyword| (keyword.arg.as_deref(), &keyword.value));
            struct_value(cx, id, names.zip(arguments.positional).chain(named))?
        }
        Type::Enum(id, _) if cx.declarations[id].is_visible => return Ok(None),
        _ if ty.is_number()
            && let ([only], []) = (arguments.positional, arguments.keywords) =>
        {
            cast(cx, cx.expression(only)?, &ty)?
        }
        _ => return Ok(None),
    }))
}

pub fn call_functions(
    cx: &ExprChecker,
    functions: &Functions,
    arguments: Arguments,
) -> Result<Expr> {
    if let [only] = functions.candidates[..]
        && let Some(result) =
            super::jumps::setjmp_call(cx, &cx.declarations[only.function], arguments)?
    {
        return Ok(result);
    }
    if let Some(result) = macro_call(cx, functions, arguments)? {
        return Ok(result);
    }
    let first = functions
        .candidates
        .first()
        .ok_or_else(|| cx.error("this fused function has no specialisations"))?;
    let (function, has_receiver) = (&cx.declarations[first.function], functions.receiver.is_some());
    let (signature, mut steps) = (&function.signature, Steps::default());
    let names: Vec<_> = function.parameters.iter().map(|parameter| &*parameter.name).collect();
    let has_python_form = function.kind == FunctionKind::Cpdef && cx.has_gil();
    // C can leave out only the last arguments, and Python any.
    let binding = arguments.bind(&names, signature, has_receiver);
    if let Some(Mismatch::Missing(at)) = binding.missing(|at| at >= binding.reach()) {
        if has_python_form {
            return call_python(cx, function_object(cx, functions.clone())?, arguments);
        }
        // Cython's `array` is a Python class. The defaults of ours are literals, so the caller can pass them.
        if cx.declarations[function.scope].name == "cython.view"
            && let Some(skipped) = function.parameters.get(at)
            && let Some(value) = skipped.default.clone()
        {
            let added = Keyword { arg: Some(skipped.name.clone()), value, span: cx.span };
            let keywords = &[arguments.keywords, &[added]].concat();
            return call_functions(cx, functions, Arguments { keywords, ..arguments });
        }
    }
    let types = (functions.candidates.len() == 1).then_some(&signature.parameters[..]);
    let receiver = functions.receiver.clone();
    let convert = argument_rule(function);
    let callee = Prototype { signature, names: &names, types, convert };
    let mut values = bind_arguments(cx, callee, receiver, arguments, &mut steps)?;
    // A method takes its receiver not to be `None`, even if it is called through its class.
    if let (false, Some(_), Some(first), Some(receiver)) =
        (has_receiver, function.class, function.parameters.first(), values.first_mut())
        && !first.accepts_none
        && receiver.ty.is_object()
    {
        let message = format!("descriptor '{}' cannot be applied to None", function.name);
        let object = to_object(cx, receiver.clone())?;
        *receiver = cx.check(object, Test::IsNone, ErrorKind::Type, message);
    }
    let result = match best_candidate(cx, &functions.candidates, &values) {
        Ok(Candidate { function, .. })
            if let own =
                &cx.declarations[*cx.declarations.aliases.get(&function).unwrap_or(&function)]
                && cx.declarations[own.scope].name == "openmp"
                && let Some(number) = openmp_number(cx, &own.name)? =>
        {
            number
        }
        Ok(candidate) => call_function(cx, candidate, values, functions.skips_override)?,
        // Its Python function can choose by what the objects turn out to be.
        Err(_) if has_python_form => {
            let receiver = has_receiver.then(|| values.remove(0));
            let function = function_object(cx, Functions { receiver, ..functions.clone() })?;
            call_object(cx, function, values, Vec::new())?
        }
        Err(error) => return Err(error),
    };
    Ok(result.after(steps.0))
}

/// The value of a function of OpenMP, if it depends on the parallel code around the call.
fn openmp_number(cx: &Context, name: &str) -> Result<Option<Expr>> {
    let op = match name {
        "omp_get_thread_num" => ContextOp::ThreadNumber,
        "omp_get_num_threads" if cx.is_parallel || !cx.function.signature.nogil => {
            ContextOp::ThreadCount
        }
        "omp_get_num_threads" => {
            return Err(cx
                .error("`omp_get_num_threads` cannot see the parallel code of a caller")
                .with_help("call it there, and pass the number"));
        }
        _ => return Ok(None),
    };
    Ok(Some(cx.apply(op, Type::INT, [])))
}

/// The arguments in the order of the parameters. If that is another than theirs, `steps`
/// evaluates them.
fn bind_arguments(
    cx: &ExprChecker,
    Prototype { signature, names, types, convert }: Prototype,
    receiver: Option<Expr>,
    arguments: Arguments,
    steps: &mut Steps,
) -> Result<Vec<Expr>> {
    let binding = arguments.bind(names, signature, receiver.is_some());
    let (least, most, reach) = (signature.required(), signature.parameters.len(), binding.reach());
    let span = cx.span;
    let refuse = |mismatch| {
        let (message, span) = match mismatch {
            Mismatch::Unknown(at) => {
                ("the C function has no parameter of this name".into(), arguments.keywords[at].span)
            }
            Mismatch::Repeated(at) => {
                ("this argument is given twice".into(), arguments.keywords[at].value.span)
            }
            Mismatch::Missing(at) if reach >= least => {
                (format!("the argument `{}` is missing", names.get(at).unwrap_or(&"")), span)
            }
            Mismatch::Missing(_) | Mismatch::Surplus => {
                let expected =
                    if least == most { most.to_string() } else { format!("{least} to {most}") };
                (format!("the C function takes {expected} arguments, not {reach}"), span)
            }
        };
        Err(Diagnostic::new(message, span))
    };
    if let Some(mismatch) = binding.stray_keyword() {
        return refuse(mismatch);
    }
    let mut values = Vec::from_iter(receiver);
    for written in arguments.all() {
        values.push(match binding.parameter(values.len()).and_then(|at| types?.get(at)) {
            Some(ty) => {
                convert(&cx.at(written.span), cx.expression_for(written, Some(ty.referent()))?, ty)?
            }
            None => cx.hardened(in_c(cx, cx.expression(written)?)),
        });
    }
    // C can leave out only the last arguments.
    if let Some(mismatch) = binding.surplus().or(binding.missing(|at| at >= least.max(reach))) {
        return refuse(mismatch);
    }
    if !(0..values.len()).filter_map(|at| binding.parameter(at)).is_sorted() {
        values.iter_mut().for_each(|value| steps.pin(value));
    }
    let (declared, variadic) = binding.arrange(values);
    Ok(declared.into_iter().flatten().chain(variadic).collect())
}
