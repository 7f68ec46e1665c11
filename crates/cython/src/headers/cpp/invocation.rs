//! The wrappers of C++. Each takes the address for its result and then its operands, and gives a
//! negative status if it has set a Python exception.

use hotloop_ir::Span;

use super::{Expression, Form};
use crate::headers::{Piece, stable_name};

#[derive(Clone, Debug)]
pub struct Invocation {
    pub expression: Expression,
    pub outcome: Outcome,
    pub handler: Handler,
    /// The type of its result as it is declared, for `cython.typeof`.
    pub result_name: Option<String>,
    /// Where it is used.
    pub span: Span,
}

/// What a wrapper leaves at the address for its result. Types are spelled in C++.
#[derive(Clone, Debug)]
pub enum Outcome {
    Nothing,
    /// The value, cast to `spelled`, as the type `machine` of C's own.
    Number {
        spelled: String,
        machine: &'static str,
    },
    Pointer(String),
    /// The address of the object of this type that the expression denotes.
    Address(String),
    /// A new object of the expression's own type.
    Object(String),
    /// A new object of another type.
    Converted(String),
    /// The expression is not evaluated, and the object of this type that is there is destroyed.
    Destroyed(String),
}

/// What becomes of a C++ exception.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Handler {
    /// It is raised as the Python exception that Cython maps its class to.
    Standard,
    /// The header's function of this name sets the Python exception.
    Extern(String),
    /// The function that a further parameter points to sets it.
    Pointer,
    /// It is raised as the class of this name in the globals, which are a further parameter.
    Class(String),
    /// It ends the process, as it does where C++ itself allows none.
    Terminate,
}

impl Invocation {
    pub fn subject(&self) -> String {
        self.expression.form.subject()
    }

    /// The wrapper, after the `definitions` that its text needs.
    pub fn piece(&self, definitions: impl Fn(&str) -> String) -> Piece {
        let further = matches!(self.handler, Handler::Pointer | Handler::Class(_));
        let parameters = ["void *hotloop_out".to_owned()].into_iter();
        let parameters = parameters
            .chain(self.expression.parameters())
            .chain(further.then(|| "void *hotloop_handler".into()));
        let parameters = parameters.collect::<Vec<_>>().join(", ");
        let raise = match &self.handler {
            Handler::Standard => "hotloop::raise()".into(),
            Handler::Extern(name) => format!("hotloop::raise_by([] {{ {name}(); }})"),
            Handler::Pointer => "hotloop::raise_by((void (*)())hotloop_handler)".into(),
            Handler::Class(name) => format!("hotloop::raise_as(hotloop_handler, \"{name}\")"),
            Handler::Terminate => "std::terminate(), -1".to_owned(),
        };
        let rest = |body: &String| {
            format!(
                "({parameters}) {{ try {{ {body} return 0; }} catch (...) {{ return {raise}; }} }}"
            )
        };
        let rests: Vec<_> = self.bodies().iter().map(rest).collect();
        let description = rests.concat();
        let definitions = definitions(&description);
        let name = stable_name(&self.subject(), &format!("{definitions}{description}"));
        let whole = |rest| format!("{definitions}HOTLOOP_EXPORT int {name}{rest}");
        Piece { alternatives: rests.iter().map(whole).collect(), name }
    }

    fn bodies(&self) -> Vec<String> {
        let new = |ty: &str, arguments: &str| {
            format!("::new (hotloop_out) hotloop::type<{ty}>({arguments});")
        };
        let store = |value: String| vec![format!("*(void **)hotloop_out = {value};")];
        if let (Form::Construct(_), Outcome::Object(ty)) = (&self.expression.form, &self.outcome) {
            return self.expression.argument_lists().iter().map(|list| new(ty, list)).collect();
        }
        let bodies = |value: &String| match &self.outcome {
            Outcome::Nothing => vec![format!("(void){value};")],
            Outcome::Number { spelled, machine } => {
                vec![format!("*({machine} *)hotloop_out = ({machine})({spelled}){value};")]
            }
            Outcome::Pointer(ty) => store(format!("hotloop::pointer<{ty}>({value})")),
            Outcome::Address(ty) => store(format!("hotloop::address<{ty}>({value})")),
            Outcome::Object(ty) => vec![new(ty, value)],
            // Cython's C++ may pass the value on, which converts it, or assign it to a variable.
            // The second way is for what no template can take, such as a bit field.
            Outcome::Converted(ty) => vec![
                new(ty, &format!("hotloop::converted<{ty}>({value})")),
                new(ty, &format!("[&]() -> {ty} {{ return {value}; }}()")),
            ],
            Outcome::Destroyed(ty) => vec![format!("hotloop::destroy<{ty}>(hotloop_out);")],
        };
        let mut variants: Vec<_> = self.expression.texts().iter().map(bodies).collect();
        // Each way to give the result is tried with all texts, before the next way is.
        let ways = variants.first().map_or(0, Vec::len);
        let mut all = Vec::new();
        for way in 0..ways {
            all.extend(variants.iter_mut().map(|bodies| std::mem::take(&mut bodies[way])));
        }
        all
    }
}
