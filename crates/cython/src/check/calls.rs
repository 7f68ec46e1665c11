//! Calls: what is being called, and which argument goes to which parameter.

use hotloop_ir::{Diagnostic, ErrorKind, Routine};
use hotloop_lower::binding::{Binding, Mismatch, Parameters};
use hotloop_syntax::ast::{self, ExprKind, Keyword, NodeId};

use super::members::Base;
use super::rules::{Steps, results};
use super::{Checker, Result};
use crate::model::builtins::Builtin;
use crate::model::symbols::{FunctionKind, Symbol};
use crate::model::types::{Float, ObjectClass, Signature, Type};
use crate::resolve::{method_consumes, unpacks};
use crate::typed::{ContextOp, Expr, Functions, Kind, NumberOp, Test};

/// The arguments of a call, as written.
#[derive(Clone, Copy)]
pub struct Arguments<'a> {
    /// The call itself.
    pub node: NodeId,
    pub positional: &'a [ast::Expr],
    pub keywords: &'a [Keyword],
}

impl<'a> Arguments<'a> {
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
        Parameters { count, positional, positional_only: 0, has_rest }.bind(
            usize::from(has_receiver) + self.positional.len(),
            self.keywords.iter().map(position),
        )
    }
}

impl Checker<'_> {
    pub(super) fn call_expression(
        &self,
        callee: &ast::Expr,
        arguments: Arguments,
        wanted: Option<&Type>,
    ) -> Result<Expr> {
        let symbol = |written| self.names.symbol(written);
        let function = match (symbol(callee), &callee.kind) {
            (Some(Symbol::Special(name)), _) => return self.special_call(name, arguments),
            (Some(Symbol::Type(ty)), _)
                if let Some(value) = self.construct(
                    ty.specialise(&self.function.specialisation),
                    callee,
                    arguments,
                )? =>
            {
                return Ok(value);
            }
            _ if let Some(name) = self.names.builtin(callee)
                && let Some(result) = self.builtin_call(name, arguments, wanted)? =>
            {
                return Ok(result);
            }
            (None, ExprKind::Attribute { value, attr })
                if !matches!(symbol(value), Some(Symbol::Type(_)))
                    && (self.is_python_name(value)
                        || !matches!(symbol(value), Some(Symbol::Module(_)))) =>
            {
                let base = self.receiver(value, attr)?;
                if arguments.all().next().is_none()
                    && let Some(result) = self.c_method(&base.value, attr)?
                {
                    return Ok(result);
                }
                let Some(member) = self.c_member(&base, attr)? else {
                    return self.python_method(base, attr, arguments);
                };
                self.read(member)?
            }
            (_, ExprKind::Attribute { value, attr })
                if attr == "__new__"
                    && let ([class], []) = (arguments.positional, arguments.keywords)
                    && let Some(Symbol::Type(
                        ty @ Type::Object { class: ObjectClass::Class(_), .. },
                    )) = symbol(value)
                    && self.named_type(class).as_ref() == Some(ty) =>
            {
                return Ok(self.apply(
                    Routine::AllocateObject,
                    ty.clone(),
                    [self.object_of(value)?],
                ));
            }
            _ => self.expression(callee)?,
        };
        match (&function.kind, function.ty.pointee().cloned()) {
            (Kind::Functions(functions), _) if !arguments.are_unpacked() => {
                self.call_functions(functions, arguments)
            }
            (_, Some(Type::Function(signature))) if function.is_concrete() => {
                let mut steps = Steps::default();
                let values = self.bind(
                    &[],
                    Some(&signature.parameters),
                    &signature,
                    None,
                    arguments,
                    &mut steps,
                )?;
                Ok(self.call_pointer(function, signature, values)?.after(steps.0))
            }
            _ => self.call_python(self.object(function)?, arguments),
        }
    }

    /// What a method is called on. For `decode`, a `char *` is `bytes` whatever `c_string_type`
    /// says, and a slice of one can count from its end.
    fn receiver(&self, value: &ast::Expr, method: &str) -> Result<Base> {
        let base = match &value.kind {
            ExprKind::Subscript { value: text, slice }
                if method == "decode"
                    && matches!(slice.kind, ExprKind::Slice { .. })
                    && self.type_of(text)?.decayed().is_string() =>
            {
                self.run(self.expression(text)?, slice, true)?.into()
            }
            _ => self.base(value)?,
        };
        if method == "decode" && base.value.ty.decayed().is_string() {
            return self.coerce(base.value, &Type::BYTES).map(Base::from);
        }
        Ok(base)
    }

    /// A method, without arguments, of a memoryview or a number.
    fn c_method(&self, value: &Expr, name: &str) -> Result<Option<Expr>> {
        let precision = match (&value.ty, name) {
            (Type::View(view), _) => return self.view_method(value, view, name),
            (ty, "conjugate") if ty.is_real() => return Ok(Some(value.clone())),
            (Type::Complex(precision), "conjugate") => *precision,
            (Type::SoftComplex, "conjugate") => Float::Double,
            _ => return Ok(None),
        };
        let (mut steps, part) = (Steps::default(), Type::Float(precision));
        let number = steps.bind(value.clone());
        let [real, imaginary] =
            [0, 1].map(|at| self.apply(NumberOp::Part(at), part.clone(), [number.clone()]));
        Ok(Some(
            self.apply(
                NumberOp::Complex,
                number.ty,
                [real, self.apply(NumberOp::Negate, part, [imaginary])],
            )
            .after(steps.0),
        ))
    }

    fn python_method(&self, base: Base, name: &str, arguments: Arguments) -> Result<Expr> {
        let ty = base.value.ty.clone();
        // Cython still gives a declared `dict` the methods of Python 2.
        let is_dict = ty.builtin_class() == Some(Builtin::Dict);
        let name = match name {
            "iteritems" if is_dict => "items",
            "iterkeys" if is_dict => "keys",
            "itervalues" if is_dict => "values",
            _ => name,
        };
        let (known, receiver) = (results::of_method(&ty, name), self.kept(base)?);
        if arguments.are_unpacked() {
            let method = self.apply(
                Routine::PyObjectGetAttr,
                Type::OBJECT,
                [receiver, self.string(&self.function.mangled(name))],
            );
            return self.typed_result(self.call_python(method, arguments)?, known);
        }
        let default = match arguments.positional {
            [_, default] if is_dict && ty.contents().is_some() => Some(self.type_of(default)?),
            _ => None,
        };
        let (values, names) = self.python_arguments(arguments, method_consumes(name))?;
        let result = self.call_method(receiver, name, values, names)?;
        match self.declarations.method_result(&ty, name, default.as_ref()) {
            Some(item) => self.coerce(result, &item),
            None => self.typed_result(result, known),
        }
    }

    fn call_python(&self, function: Expr, arguments: Arguments) -> Result<Expr> {
        if !arguments.are_unpacked() {
            let (values, names) = self.python_arguments(arguments, false)?;
            return self.call_object(function, values, names);
        }
        let (positional, mut steps) = (
            self.object(self.display(Type::TUPLE, arguments.positional, Some(&Type::OBJECT))?)?,
            Steps::default(),
        );
        let keywords =
            if arguments.keywords.is_empty() { self.null() } else { steps.bind(self.new_dict()) };
        for Keyword { arg, value, .. } in arguments.keywords {
            let (keywords, value) = (keywords.clone(), self.object_of(value)?);
            steps.push(match arg {
                Some(name) => self.apply(
                    Routine::AddKeyword,
                    Type::Void,
                    [keywords, self.string(name), value],
                ),
                None => self.apply(Routine::MergeKeywords, Type::Void, [keywords, value]),
            });
        }
        Ok(self.apply(
            Routine::PyObjectCall,
            Type::OBJECT,
            [function, positional, keywords.after(steps.0)],
        ))
    }

    /// The values, and the names of the last of them. With `is_consumed`, the first argument is run
    /// through at once.
    pub(super) fn python_arguments(
        &self,
        arguments: Arguments,
        is_consumed: bool,
    ) -> Result<(Vec<Expr>, Vec<String>)> {
        let values = arguments.all().enumerate().map(|(position, value)| match &value.kind {
            ExprKind::GeneratorExp { elt, generators } if is_consumed && position == 0 => {
                self.list_comprehension(elt, generators)
            }
            _ => self.object_of(value),
        });
        Ok((
            values.collect::<Result<_>>()?,
            arguments.keywords.iter().filter_map(|keyword| keyword.arg.clone()).collect(),
        ))
    }

    /// A call of a type. `None` if it is an ordinary call of an object.
    fn construct(
        &self,
        ty: Type,
        callee: &ast::Expr,
        arguments: Arguments,
    ) -> Result<Option<Expr>> {
        Ok(Some(match ty {
            Type::Object { class: ObjectClass::Class(_), .. } => {
                Expr { ty, ..self.call_python(self.object_of(callee)?, arguments)? }
            }
            Type::Struct(id) => {
                let names = self.declarations[id]
                    .fields
                    .iter()
                    .map(|field| Some(&*field.name))
                    .chain(std::iter::repeat(None));
                let named = arguments
                    .keywords
                    .iter()
                    .map(|keyword| (keyword.arg.as_deref(), &keyword.value));
                self.struct_value(id, names.zip(arguments.positional).chain(named))?
            }
            Type::Enum(id, _) if self.declarations[id].is_visible => return Ok(None),
            _ if ty.is_number()
                && let ([only], []) = (arguments.positional, arguments.keywords) =>
            {
                self.cast(self.expression(only)?, &ty, false)?
            }
            _ => return Ok(None),
        }))
    }

    pub(super) fn call_functions(
        &self,
        functions: &Functions,
        arguments: Arguments,
    ) -> Result<Expr> {
        let first = functions
            .candidates
            .first()
            .ok_or_else(|| self.error("this fused function has no specialisations"))?;
        let (function, has_receiver) =
            (&self.declarations[first.function], functions.receiver.is_some());
        let (signature, mut steps) = (&function.signature, Steps::default());
        let names: Vec<_> = function.parameters.iter().map(|parameter| &*parameter.name).collect();
        let has_python_form = function.kind == FunctionKind::Cpdef && self.has_gil();
        // C can leave out only the last arguments, and Python any.
        if has_python_form
            && arguments.bind(&names, signature, has_receiver).reach()
                > usize::from(has_receiver) + arguments.all().count()
        {
            return self.call_python(self.function_object(functions.clone())?, arguments);
        }
        let types = (functions.candidates.len() == 1).then_some(&signature.parameters[..]);
        let mut values =
            self.bind(&names, types, signature, functions.receiver.clone(), arguments, &mut steps)?;
        // A method takes its receiver not to be `None`, even if it is called through its class.
        if let (false, Some(_), Some(first), Some(receiver)) =
            (has_receiver, function.class, function.parameters.first(), values.first_mut())
            && !first.accepts_none
            && receiver.ty.is_object()
        {
            *receiver = self.check(
                self.object(receiver.clone())?,
                Test::IsNone,
                ErrorKind::Type,
                format!("descriptor '{}' cannot be applied to None", function.name),
            );
        }
        let result = match self.best_candidate(&functions.candidates, &values) {
            Ok(_)
                if self.declarations[function.scope].name == "openmp"
                    && let Some(number) = self.openmp_number(&function.name)? =>
            {
                number
            }
            Ok(candidate) => self.call_function(candidate, values, functions.skips_override)?,
            // Its Python function can choose by what the objects turn out to be.
            Err(_) if has_python_form => {
                let receiver = has_receiver.then(|| values.remove(0));
                self.call_object(
                    self.function_object(Functions { receiver, ..functions.clone() })?,
                    values,
                    Vec::new(),
                )?
            }
            Err(error) => return Err(error),
        };
        Ok(result.after(steps.0))
    }

    /// The value of a function of OpenMP, if it depends on the parallel code around the call.
    fn openmp_number(&self, name: &str) -> Result<Option<Expr>> {
        let op = match name {
            "omp_get_thread_num" => ContextOp::ThreadNumber,
            "omp_get_num_threads" if self.is_parallel || !self.function.signature.nogil => {
                ContextOp::ThreadCount
            }
            "omp_get_num_threads" => {
                return Err(self
                    .error("`omp_get_num_threads` cannot see the parallel code of a caller")
                    .with_help("call it there, and pass the number"));
            }
            _ => return Ok(None),
        };
        Ok(Some(self.apply(op, Type::INT, [])))
    }

    /// The arguments in the order of the parameters. If that is another than theirs, `steps`
    /// evaluates them.
    fn bind(
        &self,
        names: &[&str],
        types: Option<&[Type]>,
        signature: &Signature,
        receiver: Option<Expr>,
        arguments: Arguments,
        steps: &mut Steps,
    ) -> Result<Vec<Expr>> {
        let binding = arguments.bind(names, signature, receiver.is_some());
        let (least, most, reach) =
            (signature.required(), signature.parameters.len(), binding.reach());
        let span = self.span;
        let refuse = |mismatch| {
            let (message, span) = match mismatch {
                Mismatch::Unknown(at) => (
                    "the C function has no parameter of this name".into(),
                    arguments.keywords[at].span,
                ),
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
                Some(ty) => self.expression_as(written, ty)?,
                None => self.hardened(self.in_c(self.expression(written)?)),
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
}
