//! The functions, variables and constants of `cdef extern` blocks, as their headers have them.
//!
//! A constant becomes its value. All else is reached through wrappers, so that a name may be
//! whatever C allows: a variable can be a macro that calls a function, as `errno` is.

use std::sync::Arc;

use hotloop_ir::{Diagnostic, Span};
use hotloop_syntax::ast::{CType, FunctionDef, ParameterKind};

use super::{Result, unsupported};
use crate::headers::probes::{Fact, Question};
use crate::headers::wrappers::{Operand, Operation, Passing, Wrapper};
use crate::headers::{Asker, Reply};
use crate::model::header::{Accessors, pointee_question, shim_operand, spell_in_c};
use crate::model::symbols::{
    Declarations, Declared, Function, FunctionId, FunctionKind, Origin, Parameter, ScopeId, Symbol,
    Value, Variable,
};
use crate::model::types::{Exceptions, Signature, Type};

/// A variable, a member of an enum or a bit field.
pub(super) struct Subject<'a> {
    pub scope: ScopeId,
    pub name: &'a str,
    pub c_name: &'a str,
    /// What C calls the struct of a bit field.
    pub record: Option<&'a str>,
    pub written: Option<&'a CType>,
    pub ty: &'a Type,
    /// See [`Wrapper::prototype`].
    pub prototype: String,
    pub span: Span,
}

impl Subject<'_> {
    pub fn reader(&self, declarations: &Declarations) -> Result<Wrapper> {
        let operation = if self.record.is_some() { Operation::ReadField } else { Operation::Read };
        Ok(Wrapper {
            operation,
            subject: self.c_name.into(),
            parameters: Vec::from_iter(self.record.map(|record| Operand {
                spelled: format!("{record} *"),
                passing: Passing::Pointer,
            })),
            result: operand(declarations, self.scope, self.written, self.ty, self.span)?,
            prototype: self.prototype.clone(),
            expansion: None,
            span: self.span,
        })
    }

    /// Its value, if it is a number that the header makes a constant, and what else is known of it.
    /// Until the compiler has answered, every number is a constant.
    pub fn constant(&self, declarations: &Declarations) -> Result<(Option<Value>, Option<Fact>)> {
        let (inquiry, asker) =
            (&declarations.headers.inquiry, Asker { name: Some(self.name), span: self.span });
        if !self.ty.is_real() {
            return Ok((None, None));
        }
        let fact = match inquiry.ask(asker, Question::Value(self.reader(declarations)?))? {
            Reply::Known(fact) => fact,
            Reply::Pending => return Ok((Some(Value::Int(1)), None)),
            Reply::Rejected(reason) => {
                let mut error = Diagnostic::new(
                    format!("the header does not define `{}`", self.c_name),
                    self.span,
                );
                error.notes.push(format!("the C compiler says: {reason}"));
                return Err(inquiry.blame(error));
            }
        };
        Ok((fact.constant(), Some(fact)))
    }

    /// What the name of a variable stands for.
    pub fn symbol(&self, declarations: &mut Declarations) -> Result<Symbol> {
        let (constant, fact) = self.constant(declarations)?;
        let computed = fact.and_then(|fact| self.ty.as_computed(&fact));
        let constant =
            constant.and_then(|value| value.converted(computed.as_ref().unwrap_or(self.ty)));
        // As in C, a member of an enum is an `int` whatever holds the enum.
        let is_member = matches!(self.ty, Type::Enum(..)) && computed == Some(Type::INT);
        if let Some(value) = constant.clone().filter(|_| computed.is_none() || is_member) {
            return Ok(Symbol::Constant(value, Some(self.ty.clone())));
        }
        let variable = Variable {
            name: self.name.into(),
            ty: self.ty.clone(),
            scope: self.scope,
            symbol: None,
            span: self.span,
            accessors: Some(accessors(declarations, self, constant)?),
        };
        Ok(Symbol::Variable(variable.add_to(declarations)))
    }
}

pub(super) fn accessors(
    declarations: &mut Declarations,
    subject: &Subject,
    constant: Option<Value>,
) -> Result<Accessors> {
    let reader = subject.reader(declarations)?;
    let base = Vec::from_iter(subject.record.map(|_| Type::Void.pointer()));
    let writer = Wrapper {
        operation: if base.is_empty() { Operation::Write } else { Operation::WriteField },
        parameters: [&reader.parameters[..], std::slice::from_ref(&reader.result)].concat(),
        result: Operand::void(),
        ..reader.clone()
    };
    let address = Wrapper { operation: Operation::Address, ..reader.entry() };
    let ty = subject.ty;
    let mut add =
        |wrapper, parameters, result| accessor(declarations, subject, wrapper, parameters, result);
    Ok(Accessors {
        address: base.is_empty().then(|| add(address, Vec::new(), ty.clone().pointer())),
        write: add(writer, [&base[..], std::slice::from_ref(ty)].concat(), Type::Void),
        read: add(reader, base, ty.clone()),
        constant,
    })
}

fn accessor(
    declarations: &mut Declarations,
    subject: &Subject,
    wrapper: Wrapper,
    types: Vec<Type>,
    result: Type,
) -> FunctionId {
    let parameter = Parameter {
        name: "value".into(),
        kind: ParameterKind::PositionalOnly,
        default: None,
        accepts_none: true,
        decides: Vec::new(),
        span: subject.span,
    };
    let (exceptions, nogil) = (Exceptions::Never, true);
    let signature = Signature { result, exceptions, nogil, ..Signature::plain(types) };
    if wrapper.operation == Operation::Read {
        let asker = Asker { name: Some(subject.name), span: subject.span };
        anticipate_call(declarations, asker, &wrapper, &signature);
    }
    let function = Function {
        name: subject.name.into(),
        span: subject.span,
        kind: FunctionKind::Cdef,
        scope: subject.scope,
        class: None,
        enclosing: Vec::new(),
        enclosure: None,
        parameters: vec![parameter; signature.parameters.len()],
        signature: Arc::new(signature),
        origin: Origin::Header(wrapper.into()),
        specialisation: Vec::new(),
        directives: declarations[subject.scope].directives,
    };
    function.add_to(declarations)
}

/// The wrapper that calls a function with the declared types. A function that `is_bare` is `extern`
/// outside any block.
pub(super) fn caller(
    declarations: &Declarations,
    function: &Function,
    definition: &FunctionDef,
    is_bare: bool,
) -> Result<Wrapper> {
    let (signature, scope, span) = (&function.signature, function.scope, function.span);
    let inquiry = &declarations.headers.inquiry;
    if signature.optional > 0 {
        return Err(inquiry.blame(unsupported("an optional parameter of a C function", span)));
    }
    let parameters =
        definition.parameters.iter().zip(&signature.parameters).map(|(written, ty)| {
            let word = CType::named(&written.name, written.span);
            operand(declarations, scope, Some(written.c_type.as_ref().unwrap_or(&word)), ty, span)
        });
    let c = definition.c.as_ref();
    let subject = c.and_then(|c| c.c_name.as_ref()).unwrap_or(&definition.name);
    let ty = Type::Function(Signature { has_mode: false, ..(**signature).clone() }.into());
    let asker = Asker { name: Some(&function.name), span };
    let count = signature.parameters.len() + usize::from(signature.variadic);
    let wrapper = Wrapper {
        operation: Operation::Call,
        // A call of a C++ function is written as any other in C++, whether or not it is a macro.
        expansion: match declarations.cpp.header_functions.contains_key(&span) {
            true => None,
            false => inquiry.as_macro(asker, subject, count).map(Arc::new),
        },
        subject: subject.clone(),
        parameters: parameters.collect::<Result<_>>()?,
        result: operand(
            declarations,
            scope,
            c.and_then(|c| c.signature.result.as_ref()),
            &signature.result,
            span,
        )?,
        prototype: if is_bare {
            prototype(declarations, scope, subject, &ty)
        } else {
            String::new()
        },
        span,
    };
    anticipate_call(declarations, asker, &wrapper, signature);
    Ok(wrapper)
}

/// Asks what a call will want to know, which saves a round. The call has its own errors.
fn anticipate_call(
    declarations: &Declarations,
    asker: Asker,
    wrapper: &Wrapper,
    signature: &Signature,
) {
    let value = signature.has_inline_result().then(|| Question::Value(wrapper.clone()));
    if let Some(question) = value.or_else(|| pointee_question(declarations, wrapper, signature)) {
        _ = declarations.headers.inquiry.ask(asker, question);
    }
}

/// C's declaration of something that has no header.
pub(super) fn prototype(
    declarations: &Declarations,
    scope: ScopeId,
    c_name: &str,
    ty: &Type,
) -> String {
    spell_in_c(declarations, scope, None, ty)
        .map(|ty| format!("extern {ty} {c_name};"))
        .unwrap_or_default()
}

fn operand(
    declarations: &Declarations,
    scope: ScopeId,
    written: Option<&CType>,
    ty: &Type,
    span: Span,
) -> Result<Operand> {
    shim_operand(declarations, scope, written, ty).ok_or_else(|| {
        let message = format!("a C header cannot know the type `{}`", declarations.type_name(ty));
        let help = "declare the struct in a `cdef extern` block, or pass a pointer";
        declarations.headers.inquiry.blame(Diagnostic::new(message, span).with_help(help))
    })
}
