//! Asks the C++ compiler about classes, and makes the wrappers that begin and end their values.

use hotloop_ir::{Diagnostic, Span};

use super::Result;
use crate::headers::cpp::{
    Expression, Form, Handler, Invocation, Mode, Operand, Outcome, Question, Traits,
};
use crate::headers::{Asker, Reply, probes};
use crate::model::cpp::definitions::definitions_for;
use crate::model::cpp::spelling::spell_cpp;
use crate::model::symbols::Declarations;
use crate::model::types::Type;

/// The strictest alignment of a variable or a field.
const MAX_ALIGNMENT: u32 = 16;

pub(crate) fn ask_cpp(
    declarations: &Declarations,
    question: &Question,
    span: Span,
) -> Result<Reply> {
    ask_cpp_for(declarations, Asker { name: None, span }, question)
}

pub(crate) fn ask_cpp_for(
    declarations: &Declarations,
    asker: Asker,
    question: &Question,
) -> Result<Reply> {
    let probes = question.probes();
    let definitions = definitions_for(declarations, &probes.concat().concat());
    let question = probes::Question::Cpp { definitions, probes };
    declarations.headers.inquiry.ask(asker, question)
}

/// Those of a class, or of the elements of an array of one. The error has no place of its own.
pub fn traits_of(declarations: &Declarations, ty: &Type) -> Result<Traits> {
    let class = match ty {
        Type::Array(element, _) => return traits_of(declarations, element),
        Type::Cpp(class) => &declarations[class.class],
        _ => return Err(Diagnostic::new("this is not a C++ class", None)),
    };
    let Some(spelled) = spell_cpp(declarations, ty) else {
        return Err(Diagnostic::new(
            format!("the template `{}` needs its arguments", class.name),
            None,
        ));
    };
    if let Some(known) = declarations.cpp.traits.borrow().get(&spelled) {
        return known.clone();
    }
    let name = declarations.type_name(ty);
    let found =
        ask_cpp(declarations, &Question::Class(spelled.clone()), class.span).and_then(|reply| {
            match reply {
                Reply::Known(fact) => Ok(Traits::read(&fact)),
                Reply::Pending => Ok(Traits::GUESS),
                Reply::Rejected(reason) => {
                    let mut error =
                        Diagnostic::new(format!("the headers do not define `{name}`"), None);
                    error.notes.push(format!("the C++ compiler says: {reason}"));
                    Err(error)
                }
            }
        });
    declarations.cpp.traits.borrow_mut().insert(spelled, found.clone());
    found
}

/// Fails unless variables, fields and temporaries can have this type.
pub fn check_class(declarations: &Declarations, ty: &Type, span: Span) -> Result<Traits> {
    let traits =
        traits_of(declarations, ty).map_err(|error| crate::model::lookup::used_at(&error, span))?;
    if traits.layout.align > MAX_ALIGNMENT {
        let message =
            format!("a variable cannot have the alignment of `{}`", declarations.type_name(ty));
        return Err(Diagnostic::new(message, span).with_help("use a pointer to it, from `new`"));
    }
    crate::model::limits::check_bytes("this class", traits.layout.size, span)?;
    Ok(traits)
}

/// As [`traits`], for a type that has been checked.
pub fn known_traits(declarations: &Declarations, ty: &Type) -> Traits {
    traits_of(declarations, ty).unwrap_or(Traits::GUESS)
}

/// The spelling of a class, or of a class that holds an array of one.
fn spell_value(declarations: &Declarations, ty: &Type) -> String {
    let spelled = spell_cpp(declarations, ty).unwrap_or_default();
    if matches!(ty, Type::Array(..)) { format!("hotloop::Box<{spelled}>") } else { spelled }
}

/// The wrapper that makes a value where its result goes. With a `source`, it copies or moves one.
pub fn constructor_of(
    declarations: &Declarations,
    ty: &Type,
    source: Option<Mode>,
    span: Span,
) -> Invocation {
    let spelled = spell_value(declarations, ty);
    let operands = Vec::from_iter(source.map(|mode| Operand::new(&spelled, mode)));
    invocation(Form::Construct(spelled.clone()), operands, Outcome::Object(spelled), span)
}

/// The wrapper that destroys the value where its result would go.
pub fn destructor_of(declarations: &Declarations, ty: &Type, span: Span) -> Invocation {
    let spelled = spell_value(declarations, ty);
    invocation(Form::Name(format!("~{spelled}")), Vec::new(), Outcome::Destroyed(spelled), span)
}

/// The wrapper that assigns its second operand to its first.
pub fn assigner_of(declarations: &Declarations, ty: &Type, source: Mode, span: Span) -> Invocation {
    let operands =
        [Mode::Lvalue, source].map(|mode| Operand::new(spell_value(declarations, ty), mode));
    invocation(Form::Infix("=".into()), operands.into(), Outcome::Nothing, span)
}

/// The wrapper that gives a new capsule, which owns a new value.
pub fn cell_maker(declarations: &Declarations, ty: &Type, span: Span) -> Invocation {
    let form = Form::call(format!("hotloop::new_cell<{}>", spell_value(declarations, ty)));
    invocation(form, Vec::new(), Outcome::Pointer("void *".into()), span)
}

/// The wrapper that gives the address of the value in such a capsule.
pub fn cell_opener(span: Span) -> Invocation {
    let operands = vec![Operand::new("PyObject *", Mode::Pointer), Operand::new("", Mode::Null)];
    invocation(
        Form::call("PyCapsule_GetPointer"),
        operands,
        Outcome::Pointer("void *".into()),
        span,
    )
}

fn invocation(form: Form, operands: Vec<Operand>, outcome: Outcome, span: Span) -> Invocation {
    Invocation {
        expression: Expression { form, operands },
        outcome,
        handler: Handler::Standard,
        result_name: None,
        span,
    }
}
