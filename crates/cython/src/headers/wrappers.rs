//! Wrappers: C functions with our calling convention, each of which does one thing with a name of
//! a header.
//!
//! The C compiler so converts the arguments as it would in Cython's C, whether the name is a macro,
//! an inline or a variadic function, or a function whose prototype differs from its declaration.

use std::sync::Arc;

use hotloop_ir::Span;

use super::macros::Macro;
use super::{Piece, stable_name};

#[derive(Clone, Debug)]
pub struct Wrapper {
    pub operation: Operation,
    /// The name in C of the function, the variable or the field.
    pub subject: String,
    pub parameters: Vec<Operand>,
    pub result: Operand,
    /// C's declaration of the subject, if it is `extern` outside any block and so has no header.
    pub prototype: String,
    /// What it needs of its arguments, if it calls a macro.
    pub expansion: Option<Arc<Macro>>,
    /// The declaration in Cython.
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Call,
    /// Calls with only this many parameters. The others initialise the variables that its
    /// prototype declares.
    CallWithVariables(usize),
    /// Calls the first parameter, as a pointer of the type that the subject spells.
    CallThrough,
    Read,
    Write,
    /// Gives the address of a variable, or of a copy if it is a struct that has none.
    Address,
    /// Gives the address of a function.
    Entry,
    /// The first parameter points to the struct.
    ReadField,
    WriteField,
}

/// A parameter or a result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Operand {
    /// Its declared type, in C and with the names of typedefs.
    pub spelled: String,
    pub passing: Passing,
}

/// How machine code holds an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Passing {
    Void,
    /// As this type of C's own.
    Number(&'static str),
    Pointer,
    Object,
    /// By its address.
    Memory,
    /// Not at all, since what is spelled is the argument itself.
    Text,
}

/// The function that the runtime calls before any other. It gives -1 if it has raised.
pub const START: &str = "hotloop_shim_start";

/// NumPy and `datetime` keep their tables of functions in a variable of each C file.
pub fn start() -> Piece {
    let text = format!(
        "HOTLOOP_EXPORT int {START}(void) {{
#ifdef import_array
    if (_import_array() < 0) return -1;
#endif
#if defined import_umath && !defined NO_IMPORT && !defined NO_IMPORT_UFUNC
    if (_import_umath() < 0) return -1;
#endif
#ifdef PyDateTime_IMPORT
    if (!(PyDateTime_IMPORT)) return -1;
#endif
    return 0;
}}"
    );
    Piece { name: START.into(), alternatives: vec![text] }
}

impl Operand {
    pub fn void() -> Self {
        Self::plain(Passing::Void)
    }

    /// One whose declared type is the one that holds it.
    pub fn plain(passing: Passing) -> Self {
        Self { spelled: passing.machine_type().into(), passing }
    }

    /// Without the declared names. A header need not have those that only prototypes use, since
    /// Cython's C never spells them.
    fn erased(&self) -> Self {
        match self.passing {
            Passing::Memory | Passing::Text => self.clone(),
            passing => Self::plain(passing),
        }
    }

    fn describe(&self) -> String {
        format!("{} as {}", self.spelled, self.passing.machine_type())
    }
}

impl Passing {
    fn machine_type(self) -> &'static str {
        match self {
            Self::Void => "void",
            Self::Number(name) => name,
            Self::Object => "PyObject *",
            Self::Pointer => "void *",
            Self::Memory => "char *",
            Self::Text => "text",
        }
    }
}

impl Operation {
    fn word(self) -> &'static str {
        match self {
            Self::Call => "call",
            Self::CallWithVariables(_) => "call with variables",
            Self::CallThrough => "call through",
            Self::Read => "read",
            Self::Write => "write",
            Self::Address => "address",
            Self::Entry => "entry",
            Self::ReadField => "read field",
            Self::WriteField => "write field",
        }
    }
}

impl Wrapper {
    pub fn symbol(&self) -> String {
        let description =
            format!("{} giving {}", self.describe_expression(), self.result.describe());
        stable_name(&self.subject, &description)
    }

    pub fn is_call(&self) -> bool {
        matches!(
            self.operation,
            Operation::Call | Operation::CallWithVariables(_) | Operation::CallThrough
        )
    }

    /// Adds a parameter that a textual argument can use by this name. All the arguments come first.
    pub fn add_variable(&mut self, name: &str, operand: Operand) {
        if self.operation == Operation::Call {
            self.operation = Operation::CallWithVariables(self.parameters.len());
        }
        self.parameters.push(operand);
        let value = self.argument(self.parameters.len() - 1);
        self.prototype += &format!("__typeof__({value}) {name} = {value};");
    }

    /// The wrapper that gives the address of this one's function.
    pub fn entry(&self) -> Self {
        let (operation, result) = (Operation::Entry, Operand::plain(Passing::Pointer));
        Self { operation, parameters: Vec::new(), result, ..self.clone() }
    }

    pub(super) fn describe_expression(&self) -> String {
        let parameters: Vec<_> = self.parameters.iter().map(Operand::describe).collect();
        format!("{} {}({})", self.operation.word(), self.subject, parameters.join("; "))
    }

    /// The text for this wrapper, and then for the same without the names of its types.
    pub(super) fn spellings(&self, text: impl Fn(&Self) -> String) -> Vec<String> {
        let parameters = self.parameters.iter().map(Operand::erased).collect();
        let erased = Self { parameters, result: self.result.erased(), ..self.clone() };
        let mut texts = vec![text(self), text(&erased)];
        texts.dedup();
        texts
    }

    pub(super) fn parameter_list(&self) -> String {
        let declare =
            |(at, it): (_, &Operand)| format!("{} hotloop_{at}", it.passing.machine_type());
        let passed = self.parameters.iter().enumerate().filter(|it| it.1.passing != Passing::Text);
        let list: Vec<_> = passed.map(declare).collect();
        if list.is_empty() { "void".into() } else { list.join(", ") }
    }

    /// A cast is no lvalue, so the compiler rejects a macro that would assign to the wrapper's copy
    /// of its argument.
    fn argument(&self, at: usize) -> String {
        let Operand { spelled, passing } = &self.parameters[at];
        match passing {
            Passing::Memory => format!("(*({spelled} *)hotloop_{at})"),
            Passing::Text => spelled.clone(),
            _ if spelled == passing.machine_type() => format!("(({spelled})hotloop_{at})"),
            _ => format!("((HOTLOOP_DECAYED({spelled}))hotloop_{at})"),
        }
    }

    /// What it evaluates.
    pub(super) fn expression(&self) -> String {
        let subject = &self.subject;
        let arguments = |first| {
            Vec::from_iter((first..self.parameters.len()).map(|at| self.argument(at))).join(", ")
        };
        match self.operation {
            Operation::Call => format!("{subject}({})", arguments(0)),
            Operation::CallWithVariables(count) => {
                format!(
                    "{subject}({})",
                    Vec::from_iter((0..count).map(|at| self.argument(at))).join(", ")
                )
            }
            Operation::CallThrough => {
                format!("((HOTLOOP_DECAYED({subject}))hotloop_0)({})", arguments(1))
            }
            Operation::Read | Operation::Address | Operation::Entry => format!("({subject})"),
            Operation::Write => format!("({subject}) = {}", self.argument(0)),
            // The sum has the type that C promotes a bit field to.
            Operation::ReadField => format!("({}->{subject} + 0)", self.argument(0)),
            Operation::WriteField => {
                format!("{}->{subject} = {}", self.argument(0), self.argument(1))
            }
        }
    }

    pub fn piece(&self) -> Piece {
        let name = self.symbol();
        let function = |wrapper: &Self, body: String| {
            let (result, parameters) = match (wrapper.result.passing, wrapper.parameter_list()) {
                (Passing::Memory, list) if list == "void" => ("void", "void *hotloop_out".into()),
                (Passing::Memory, list) => ("void", format!("void *hotloop_out, {list}")),
                (passing, list) => (passing.machine_type(), list),
            };
            format!("HOTLOOP_WRAPPER {result} {name}({parameters}) {{ {} {body} }}", self.prototype)
        };
        let mut alternatives = self.spellings(|wrapper| function(wrapper, wrapper.body()));
        if self.result.passing == Passing::Pointer && self.operation == Operation::Read {
            // C++ lets no conversion drop the `const` that a declaration may have left out.
            let value = self.expression();
            let body =
                format!("const void *hotloop_result = {value}; return (void *)hotloop_result;");
            alternatives.push(function(self, body));
        }
        if self.operation == Operation::Address {
            let value = self.expression();
            alternatives.push(function(self, format!(
                "_Static_assert(__builtin_classify_type({value}) >= 12, \"it has no address\"); \
                 static __thread char hotloop_copy[sizeof {value}] __attribute__((aligned)); \
                 __typeof__{value} hotloop_result = {value}; \
                 return __builtin_memcpy(hotloop_copy, &hotloop_result, sizeof hotloop_result);"
            )));
        }
        Piece { name, alternatives }
    }

    fn body(&self) -> String {
        let (value, Operand { spelled, passing }) = (self.expression(), &self.result);
        let machine = passing.machine_type();
        match (self.operation, passing) {
            (Operation::Address, _) => format!("return (void *)&{value};"),
            (Operation::Entry, _) => format!("return (void *){value};"),
            (_, Passing::Void) => format!("{value};"),
            (_, Passing::Memory) => format!(
                "{spelled} hotloop_result = ({value}); __builtin_memcpy(hotloop_out, &hotloop_result, sizeof hotloop_result);"
            ),
            _ => format!(
                "HOTLOOP_DECAYED({spelled}) hotloop_result = ({value}); return ({machine})hotloop_result;"
            ),
        }
    }
}
