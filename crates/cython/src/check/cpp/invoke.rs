//! One C++ operation on its way to a wrapper: how its operands are passed, and what it gives.

use std::sync::Arc;

use hotloop_ir::Diagnostic;

use super::overloads::conduct;
use super::values::{address_of, categorised, dereferenced, is_lvalue};
use crate::check::rules::{Place, cast, coerce, in_c, peek_place, pointer_type};
use crate::check::{Context, Result, Steps};
use crate::headers::Reply;
use crate::headers::cpp::{
    Evaluation, Expression, Form, Handler, Invocation, Mode, Operand, Outcome, Question,
};
use crate::headers::probes::Class;
use crate::model::cpp::Argument;
use crate::model::cpp::layout::ask_cpp;
use crate::model::cpp::spelling::{spell_argument, spell_cpp};
use crate::model::cpp::standard::{cpp_converts, is_text_class, standard_class};
use crate::model::symbols::{Function, Value as Literal};
use crate::model::types::{Exceptions, Integer, Signature, Type};
use crate::typed::{Call, Callee, Category, Coercion, CppCall, Expr, Kind, MemoryOp, Op, Repr};

#[derive(Clone, Debug)]
pub struct Invoke {
    form: Form,
    operands: Vec<Operand>,
    values: Vec<Expr>,
    /// As it is declared.
    result: Argument,
    pub conduct: Conduct,
    /// See [`Invocation::result_name`].
    pub result_name: Option<String>,
}

/// What a declaration says of exceptions and of the GIL.
#[derive(Clone, Debug)]
pub struct Conduct {
    pub handler: Handler,
    /// The further argument that the handler takes.
    pub handler_operand: Option<Expr>,
    /// How it reports a Python exception.
    pub exceptions: Exceptions,
    /// Cython tests for an exception after it, and so keeps its result in a variable.
    pub is_checked: bool,
    pub nogil: bool,
}

impl Conduct {
    pub const PLAIN: Self = Self {
        handler: Handler::Standard,
        handler_operand: None,
        exceptions: Exceptions::Never,
        is_checked: false,
        nogil: true,
    };
}

pub(super) fn spell(cx: &Context, argument: &Argument) -> Result<String> {
    spell_argument(cx.declarations, argument).ok_or_else(|| {
        cx.error(format!("C++ has no type for `{}`", cx.declarations.type_name(&argument.ty)))
    })
}

pub(super) fn spell_type(cx: &Context, ty: &Type) -> Result<String> {
    spell(cx, &ty.clone().into())
}

/// What a reference refers to, with the names of its typedefs.
fn referent(argument: &Argument) -> Argument {
    let Type::Reference { target, is_const, .. } = &argument.ty else { return argument.clone() };
    let spelled = argument.spelled.as_deref().map(|it| it.trim_end_matches(['&', ' ']));
    let spelled = spelled.map(|it| if *is_const { it.trim_end_matches(" const") } else { it });
    Argument { ty: (**target).clone(), is_const: *is_const, spelled: spelled.map(Into::into) }
}

impl Invoke {
    pub fn new(form: Form, result: impl Into<Argument>) -> Self {
        Self {
            form,
            operands: Vec::new(),
            values: Vec::new(),
            result: result.into(),
            conduct: Conduct::PLAIN,
            result_name: None,
        }
    }

    /// With further operands, of their own types.
    pub fn on(mut self, cx: &Context, values: impl IntoIterator<Item = Expr>) -> Result<Self> {
        values.into_iter().try_for_each(|value| self.pass(cx, value, None)).map(|()| self)
    }

    /// With a further operand for a parameter of this type.
    pub fn given(mut self, cx: &Context, value: Expr, parameter: &Argument) -> Result<Self> {
        self.pass(cx, value, Some(parameter)).map(|()| self)
    }

    /// With the arguments of a function, which have been converted to the types of its signature.
    fn with_arguments(
        mut self,
        cx: &Context,
        signature: &Signature,
        values: &[Expr],
    ) -> Result<Self> {
        for (at, value) in values.iter().enumerate() {
            let parameter = signature.parameters.get(at).cloned().map(Argument::from);
            // An argument for a reference is an address by now.
            self.pass(cx, dereferenced(cx, value.clone()), parameter.as_ref())?;
        }
        Ok(self)
    }

    /// The same, and with the conduct of a function of this type.
    pub fn called_as(self, cx: &Context, signature: &Signature, values: &[Expr]) -> Result<Self> {
        let (exceptions, nogil) = (signature.exceptions.clone(), signature.nogil);
        let is_checked = exceptions != Exceptions::Never;
        let conduct = Conduct { is_checked, exceptions, nogil, ..Conduct::PLAIN };
        Self { conduct, ..self }.with_arguments(cx, signature, values)
    }

    /// Cython's C++ has no cast on a C value, so only an object takes the type of its parameter.
    fn pass(&mut self, cx: &Context, value: Expr, parameter: Option<&Argument>) -> Result<()> {
        let declared = parameter.map(referent);
        let (by_reference, takes_lvalue) = match parameter.map(|it| &it.ty) {
            // The result may be the argument itself, as that of `max` is.
            Some(Type::Reference { is_const: true, .. }) => {
                (matches!(self.result.ty, Type::Reference { is_const: true, .. }), false)
            }
            Some(Type::Reference { is_rvalue, .. }) => (is_lvalue(&value), !is_rvalue),
            _ => (false, false),
        };
        let is_null = value.as_literal() == Some(&Literal::Null);
        // The header may take a reference where the declaration has a value.
        let keeps_category = !self.is_on_standard_class(cx);
        let mut by_reference = by_reference;
        let value = match &declared {
            _ if by_reference && is_lvalue(&value) && !value.ty.is_object() => value,
            Some(declared) if !is_null => {
                let converted = as_parameter(cx, value.clone(), &declared.ty)?;
                let is_word =
                    matches!(converted.ty, Type::Int(_) | Type::Float(_) | Type::Pointer { .. });
                let is_itself = is_lvalue(&value) && value.ty == converted.ty;
                by_reference |= keeps_category && is_word && (is_itself || is_kept(&value));
                if by_reference && is_itself && is_word { value } else { converted }
            }
            _ => as_itself(cx, value)?,
        };
        let spelled = match &declared {
            Some(declared) if declared.ty == value.ty && !value.ty.holds_class() => {
                spell(cx, declared)?
            }
            _ => spell_type(cx, &value.ty)?,
        };
        let mode = match (&value.ty, value.repr) {
            _ if is_null => Mode::Null,
            (_, Repr::Class(Category::Const)) => Mode::Const,
            (_, Repr::Class(_)) if takes_lvalue => Mode::Expiring,
            (_, Repr::Class(_)) => Mode::Temporary,
            (Type::Object { .. }, _) => Mode::Pointer,
            (ty, _) if by_reference || ty.is_aggregate() => Mode::Lvalue,
            (ty, _) => ty.machine_name().map_or(Mode::Pointer, Mode::Number),
        };
        let is_cast =
            |it: &&Argument| it.ty.scalar().is_some() && it.ty.is_real() == value.ty.is_real();
        let declared =
            declared.as_ref().filter(is_cast).and_then(|it| spell_argument(cx.declarations, it));
        self.operands.push(Operand { spelled, mode, declared });
        // A memoryview is put in memory when the call is emitted.
        let is_direct = matches!(mode, Mode::Number(_) | Mode::Pointer | Mode::Null)
            || matches!(value.ty, Type::View(_));
        self.values.push(if is_direct { value } else { address_of(cx, value) });
        Ok(())
    }

    /// Whether it is a method of a standard string or container. Those neither change nor keep a
    /// number that they are declared to take by value, so it can stay in a register.
    fn is_on_standard_class(&self, cx: &Context) -> bool {
        let class = self.values.first().and_then(|it| it.ty.pointee()?.as_class());
        matches!(self.form, Form::Method { .. } | Form::Index)
            && class.is_some_and(|it| standard_class(cx.declarations, it).is_some())
    }

    /// The type that is assigned to it.
    pub fn ty(&self) -> Type {
        self.result.ty.referent().clone()
    }

    pub fn pin(&mut self, steps: &mut Steps) {
        self.values.iter_mut().for_each(|value| steps.pin(value));
    }

    /// `None` until the compiler has answered.
    fn evaluation(&self, cx: &Context) -> Result<Option<Evaluation>> {
        let expression = Expression { form: self.form.clone(), operands: self.operands.clone() };
        let question = Question::Result(expression, spell(cx, &referent(&self.result))?);
        match ask_cpp(cx.declarations, &question, cx.span)? {
            Reply::Known(fact) => Ok(Some(Evaluation::read(fact))),
            Reply::Pending => Ok(None),
            Reply::Rejected(reason) => {
                let message = format!(
                    "cannot use `{}`: its header does not define it as it is declared",
                    self.form.subject()
                );
                let mut error = Diagnostic::new(message, cx.span);
                error.notes.push(format!("the C++ compiler says: {reason}"));
                Err(error)
            }
        }
    }

    /// What it denotes. The header decides whether that is an object which is already there.
    pub fn place(self, cx: &Context) -> Result<Place> {
        let (declared, is_reference) =
            (referent(&self.result), matches!(self.result.ty, Type::Reference { .. }));
        let is_new = matches!(self.form, Form::Construct(_)) || self.conduct.is_checked;
        let may_exist = is_reference || declared.ty.holds_class() && !is_new;
        let (is_lvalue, is_expiring) = match may_exist {
            true => self
                .evaluation(cx)?
                .map_or((is_reference, false), |it| (it.is_lvalue, it.is_expiring)),
            false => (false, false),
        };
        if !is_lvalue && !is_expiring {
            return Ok(Place::Cpp(self.into()));
        }
        let (outcome, ty) = (Outcome::Address(spell(cx, &declared)?), declared.ty);
        let address = self.node(cx, outcome, ty.clone().pointer());
        Ok(match is_expiring {
            true => Place::Value(categorised(cx.load(&ty, address), Category::Expiring)),
            false => Place::Memory { ty, address, is_const: declared.is_const && is_reference },
        })
    }

    pub fn value(self, cx: &Context) -> Result<Expr> {
        peek_place(cx, self.place(cx)?)
    }

    /// Its value, where that is a new one.
    pub fn read(self, cx: &Context) -> Result<Expr> {
        let declared = referent(&self.result);
        let (ty, spelled) = (declared.ty.decayed(), spell(cx, &declared)?);
        Ok(match &ty {
            Type::Void => self.node(cx, Outcome::Nothing, ty),
            Type::View(_) => return Err(cx.error("a C++ function cannot return a memoryview")),
            Type::Pointer { .. } | Type::Object { .. } => {
                let spelled = if ty == declared.ty { spelled } else { spell_type(cx, &ty)? };
                self.node(cx, Outcome::Pointer(spelled), ty)
            }
            _ if ty.machine_name().is_some() => return self.number(cx, ty, spelled),
            _ => {
                let is_exact = matches!(self.form, Form::Construct(_))
                    || self.evaluation(cx)?.is_none_or(|it| it.has_declared_type);
                cx.size_of(&ty)?;
                let outcome =
                    if is_exact { Outcome::Object(spelled) } else { Outcome::Converted(spelled) };
                categorised(self.node(cx, outcome, ty), Category::Temporary)
            }
        })
    }

    /// Cython's C++ computes with a number as the header gives it, unless it is put in a variable.
    fn number(self, cx: &Context, declared: Type, spelled: String) -> Result<Expr> {
        let is_cast = matches!(self.form, Form::Cast(_));
        let fact = if is_cast { None } else { self.evaluation(cx)?.map(|it| it.fact) };
        let is_quantity = !matches!(declared, Type::Enum(..)) && !declared.boxes_specially();
        let found = fact.and_then(|fact| fact.scalar()).and_then(Type::of_scalar).filter(|found| {
            is_quantity && !self.conduct.is_checked && found.is_integer() == declared.is_integer()
        });
        let computed =
            found.filter(|it| it.scalar() != declared.scalar()).map(|it| it.widest(&Type::INT));
        let ty = computed.clone().unwrap_or_else(|| declared.clone());
        let machine = ty.machine_name().unwrap_or("int");
        let spelled = match fact.map(|fact| fact.class) {
            // One that returns nothing can be called as a statement, whatever is declared.
            Some(Class::Void) => return Ok(self.node(cx, Outcome::Nothing, Type::Void)),
            Some(Class::Pointer | Class::Record) if declared == Type::BINT => "bool".into(),
            _ if computed.is_some() => machine.into(),
            _ => spelled,
        };
        let value = self.node(cx, Outcome::Number { spelled, machine }, ty.clone());
        Ok(match ty.dtype().filter(|_| computed.is_some()) {
            Some(dtype) => cx.convert(value, &declared, dtype),
            None => value,
        })
    }

    /// Evaluates it for its effects.
    pub fn perform(self, cx: &Context) -> Expr {
        self.node(cx, Outcome::Nothing, Type::Void)
    }

    /// Assigns to what it gives, such as the proxy for an element of a `vector[bool]`.
    pub fn write(self, cx: &Context, value: Expr) -> Result<Expr> {
        let (mut steps, declared) = (Steps::default(), referent(&self.result));
        let value = steps.bind(as_parameter(cx, value, &declared.ty)?);
        let assignment = Self { form: Form::Assign(self.form.clone().into()), ..self };
        Ok(assignment.given(cx, value, &declared)?.perform(cx).after(steps.0))
    }

    fn node(self, cx: &Context, outcome: Outcome, result: Type) -> Expr {
        let Conduct { handler, handler_operand, mut exceptions, is_checked, nogil } = self.conduct;
        if matches!(outcome, Outcome::Nothing | Outcome::Address(_))
            && exceptions != Exceptions::Never
        {
            exceptions = Exceptions::Check;
        }
        let values: Vec<_> = self.values.into_iter().chain(handler_operand).collect();
        let expression = Expression { form: self.form, operands: self.operands };
        let invocation = Invocation {
            expression,
            outcome,
            handler,
            result_name: self.result_name,
            span: cx.span,
        };
        let signature = Signature {
            result: result.clone(),
            exceptions: if is_checked { Exceptions::Check } else { Exceptions::Never },
            nogil,
            ..Signature::plain(values.iter().map(|value| value.ty.clone()).collect())
        };
        let callee = Callee::Cpp(Arc::new(CppCall { invocation, exceptions }));
        cx.apply(
            Call { callee, signature: signature.into(), skips_override: false },
            result,
            values,
        )
    }
}

/// Whether Cython keeps an argument in a variable of its own, to test for an exception after it.
fn is_kept(value: &Expr) -> bool {
    match &value.kind {
        Kind::Literal(_) => false,
        Kind::Sequence(steps) => steps.last().is_some_and(is_kept),
        _ if value.ty.is_object() => value.is_concrete(),
        Kind::Apply(Op::Call(call), _) => call.signature.exceptions != Exceptions::Never,
        _ => false,
    }
}

/// A value with the type that it has in Cython's C++ where nothing says what is wanted.
fn as_itself(cx: &Context, value: Expr) -> Result<Expr> {
    let value = cx.hardened(in_c(cx, value));
    let text = Type::Pointer { target: Type::Int(Integer::Char).into(), is_const: true };
    let ty = match (&value.kind, value.repr) {
        (_, Repr::Class(_)) => return Ok(value),
        _ if matches!(value.ty, Type::Cpp(_)) => return Ok(value),
        (Kind::Literal(Literal::Int(number)), _) if i32::try_from(*number).is_ok() => Type::INT,
        (Kind::Literal(Literal::Bytes(_) | Literal::Str(_)), _) => text,
        (Kind::Functions(functions), _) => {
            let ty = functions.candidates.first().map(|it| pointer_type(cx, it));
            return cast(cx, value.clone(), &ty.unwrap_or_else(|| value.ty.clone()));
        }
        (_, Repr::Promoted(dtype) | Repr::Suffixed(dtype))
            if value.ty.is_real()
                && !value.ty.boxes_specially()
                && value.ty.dtype() != Some(dtype) =>
        {
            Type::of_scalar(dtype.part()).unwrap_or_else(|| value.ty.clone())
        }
        _ => value.ty.decayed(),
    };
    if ty.is_real() { cast(cx, value, &ty) } else { coerce(cx, value, &ty) }
}

/// An argument for a parameter of type `declared`, which it has been found to suit.
pub(super) fn as_parameter(cx: &Context, value: Expr, declared: &Type) -> Result<Expr> {
    let is_function = |ty: &Type| matches!(ty.pointee(), Some(Type::Function(_)));
    let keeps_type = match (&value.kind, declared) {
        (Kind::Functions(_), _) => !is_function(declared),
        (Kind::Literal(Literal::Int(_)), Type::Int(_)) => !declared.boxes_specially(),
        (Kind::Literal(Literal::Float(_)), Type::Float(_)) => true,
        (Kind::Literal(Literal::Int(_)), Type::Float(_)) => {
            return coerce(cx, value, &Type::DOUBLE);
        }
        (Kind::Literal(_), Type::Cpp(_)) => {
            !cpp_converts(cx.declarations, declared) && !value.is_none()
        }
        _ if value.ty.is_object() || value.is_run() || !value.is_concrete() => false,
        (_, Type::Cpp(_)) => {
            !(value.ty.decayed().is_string() && is_text_class(cx.declarations, declared))
        }
        (_, Type::Pointer { .. }) if value.is_address() => {
            let are_classes =
                [&value.ty, declared].iter().all(|it| it.pointee().is_some_and(Type::holds_class));
            are_classes
                || !value.ty.decayed().is_string() && coerce(cx, value.clone(), declared).is_ok()
        }
        _ => {
            let is_number =
                value.ty.is_real() && declared.is_real() && !matches!(declared, Type::Enum(..));
            is_number && coerce(cx, value.clone(), declared).is_ok() && !declared.boxes_specially()
        }
    };
    if keeps_type { as_itself(cx, value) } else { coerce(cx, value, declared) }
}

/// An expression that stands alone as a statement. If that is a call, its result is not kept.
pub fn discarded(value: Expr) -> Expr {
    fn discard(value: &mut Expr) -> bool {
        let is_done = match &mut value.kind {
            Kind::Sequence(steps) => steps.last_mut().is_some_and(discard),
            Kind::Apply(Op::Memory(MemoryOp::Load) | Op::Coerce(Coercion::Convert), operands) => {
                let is_done = discard(&mut operands[0]);
                if is_done {
                    value.kind = Kind::Sequence(std::mem::take(operands));
                }
                is_done
            }
            Kind::Apply(Op::Call(Call { callee: Callee::Cpp(call), signature, .. }), _)
                if matches!(call.exceptions, Exceptions::Never | Exceptions::Check)
                    && !signature.result.is_object() =>
            {
                Arc::make_mut(call).invocation.outcome = Outcome::Nothing;
                Arc::make_mut(signature).result = Type::Void;
                true
            }
            _ => false,
        };
        if is_done {
            (value.ty, value.repr) = (Type::Void, Repr::Plain);
        }
        is_done
    }
    let mut value = value;
    discard(&mut value);
    value
}

/// Calls through a pointer, if C++ must: to pass a class by value, or to catch what is thrown.
pub fn call_through_pointer(
    cx: &Context,
    address: &Expr,
    signature: &Signature,
    values: &[Expr],
) -> Result<Option<Expr>> {
    let mut types = signature.parameters.iter().chain([&signature.result]);
    let needs_wrapper = types.any(Type::holds_class) || signature.exceptions == Exceptions::Check;
    if !cx.declarations.is_cpp()
        || !needs_wrapper
        || matches!(signature.result, Type::View(_))
        || spell_cpp(cx.declarations, &address.ty).is_none()
    {
        return Ok(None);
    }
    let invoke = Invoke::new(Form::Apply, signature.result.clone()).on(cx, [address.clone()])?;
    invoke.called_as(cx, signature, values)?.value(cx).map(Some)
}

/// Calls a `cpdef` or a fused function of a C++ header. `None` for any other function.
pub fn call_header_function(
    cx: &Context,
    function: &Function,
    values: &[Expr],
) -> Result<Option<Expr>> {
    let Some(overload) = cx.declarations.cpp.header_functions.get(&function.span) else {
        return Ok(None);
    };
    let signature = &function.signature;
    let invoke = Invoke::new(Form::call(overload.c_name()), signature.result.clone());
    let mut invoke = invoke.with_arguments(cx, signature, values)?;
    invoke.conduct = conduct(cx, overload, function.environment(), &signature.result)?;
    invoke.value(cx).map(Some)
}
