//! C++ expressions over the parameters of a probe or a wrapper. All types here are spelled in C++.

#[derive(Clone, Debug)]
pub struct Expression {
    pub form: Form,
    pub operands: Vec<Operand>,
}

/// What is done with the operands.
#[derive(Clone, Debug)]
pub enum Form {
    /// `name<arguments>(operands)`.
    Call {
        name: String,
        template: Template,
    },
    /// `first.name<arguments>(rest)`.
    Method {
        name: String,
        template: Template,
    },
    /// `first.name`.
    Field(String),
    /// A variable, or any other text without operands.
    Name(String),
    Prefix(&'static str),
    Postfix(&'static str),
    Infix(String),
    /// `first[second]`.
    Index,
    /// `first(rest)`.
    Apply,
    /// `Type(operands)`.
    Construct(String),
    /// `new Type(operands)`.
    New(String),
    /// `(Type)first`.
    Cast(String),
    /// The only operand itself.
    Identity,
    /// Assigns the last operand to what this form makes of the others.
    Assign(Box<Form>),
}

/// The template arguments of a call.
#[derive(Clone, Debug, Default)]
pub struct Template {
    pub arguments: Vec<String>,
    /// The program has not written them, so the compiler may deduce its own if it rejects these.
    pub is_deduced: bool,
}

#[derive(Clone, Debug)]
pub struct Operand {
    pub spelled: String,
    pub mode: Mode,
    /// The type of its parameter, to which a number or a pointer is cast as a second choice.
    pub declared: Option<String>,
}

/// How machine code passes an operand, and its value category.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// As this type of C's own.
    Number(&'static str),
    Pointer,
    /// The literal `nullptr`.
    Null,
    // The rest are passed by address.
    Lvalue,
    Const,
    /// It may be moved from. As a second choice it is an lvalue, as Cython's own temporaries are.
    Expiring,
    /// It may be moved from, and its parameter takes no lvalue.
    Temporary,
}

impl Form {
    pub fn call(name: impl Into<String>) -> Self {
        Self::Call { name: name.into(), template: Template::default() }
    }

    pub fn method(name: impl Into<String>) -> Self {
        Self::Method { name: name.into(), template: Template::default() }
    }

    fn text(&self, operands: &[String], is_loose: bool) -> String {
        let (first, rest) = operands.split_first().map_or(("", &[][..]), |(it, rest)| (it, rest));
        let (all, rest) = (operands.join(", "), rest.join(", "));
        match self {
            Self::Call { name, template } => format!("{name}{}({all})", template.text(is_loose)),
            Self::Method { name, template } => {
                format!("{first}.{name}{}({rest})", template.text(is_loose))
            }
            Self::Field(name) => format!("{first}.{name}"),
            Self::Name(text) => text.clone(),
            Self::Prefix(operator) => format!("{operator}{first}"),
            Self::Postfix(operator) => format!("{first}{operator}"),
            Self::Infix(operator) => format!("{first} {operator} {rest}"),
            Self::Index => format!("{first}[{rest}]"),
            Self::Apply => format!("{first}({rest})"),
            Self::Construct(ty) => format!("hotloop::type<{ty}>({all})"),
            Self::New(ty) => format!("new hotloop::type<{ty}>({all})"),
            Self::Cast(ty) => format!("({ty}){first}"),
            Self::Identity => first.into(),
            Self::Assign(target) => match operands.split_last() {
                Some((value, others)) => format!("({}) = {value}", target.text(others, is_loose)),
                None => String::new(),
            },
        }
    }

    /// What a message calls it.
    pub fn subject(&self) -> String {
        match self {
            Self::Call { name, .. }
            | Self::Method { name, .. }
            | Self::Field(name)
            | Self::Name(name)
            | Self::Construct(name)
            | Self::New(name)
            | Self::Cast(name) => name.trim().into(),
            Self::Prefix(operator) | Self::Postfix(operator) => format!("operator{operator}"),
            Self::Infix(operator) => format!("operator{operator}"),
            Self::Index => "operator[]".into(),
            Self::Apply => "operator()".into(),
            Self::Identity => "this conversion".into(),
            Self::Assign(_) => "operator=".into(),
        }
    }
}

impl Template {
    fn text(&self, is_loose: bool) -> String {
        match self.arguments.is_empty() || is_loose && self.is_deduced {
            true => String::new(),
            false => format!("<{} >", self.arguments.join(", ")),
        }
    }
}

impl Operand {
    pub fn new(spelled: impl Into<String>, mode: Mode) -> Self {
        Self { spelled: spelled.into(), mode, declared: None }
    }

    fn text(&self, at: usize, is_loose: bool) -> String {
        let Self { spelled, mode, declared } = self;
        match mode {
            Mode::Number(_) | Mode::Pointer | Mode::Null
                if is_loose && let Some(declared) = declared =>
            {
                format!("(({declared})hotloop_{at})")
            }
            Mode::Lvalue if is_loose && let Some(declared) = declared => {
                format!("(({declared})*({spelled} *)hotloop_{at})")
            }
            Mode::Number(_) | Mode::Pointer => format!("(({spelled})hotloop_{at})"),
            Mode::Null => "nullptr".into(),
            Mode::Const if !is_loose => format!("(*({spelled} const *)hotloop_{at})"),
            Mode::Expiring if !is_loose => format!("(({spelled} &&)*({spelled} *)hotloop_{at})"),
            Mode::Temporary => format!("(({spelled} &&)*({spelled} *)hotloop_{at})"),
            Mode::Const | Mode::Expiring | Mode::Lvalue => format!("(*({spelled} *)hotloop_{at})"),
        }
    }
}

impl Expression {
    /// The text of each operand, as Cython would have it and then with the benefit of the doubt:
    /// without `const`, and with the declared types.
    fn operand_texts(&self, is_loose: bool) -> Vec<String> {
        self.operands.iter().enumerate().map(|(at, it)| it.text(at, is_loose)).collect()
    }

    /// Its texts, in order of preference.
    pub(super) fn texts(&self) -> Vec<String> {
        self.variants(|operands, is_loose| format!("({})", self.form.text(operands, is_loose)))
    }

    /// The texts of its operands as a list of arguments.
    pub(super) fn argument_lists(&self) -> Vec<String> {
        self.variants(|operands, _| operands.join(", "))
    }

    fn variants(&self, text: impl Fn(&[String], bool) -> String) -> Vec<String> {
        let mut texts = Vec::from([false, true].map(|it| text(&self.operand_texts(it), it)));
        texts.dedup();
        texts
    }

    /// The declaration of each operand's parameter.
    pub(super) fn parameters(&self) -> impl Iterator<Item = String> {
        self.operands.iter().enumerate().map(|(at, operand)| match operand.mode {
            Mode::Number(machine) => format!("{machine} hotloop_{at}"),
            _ => format!("void *hotloop_{at}"),
        })
    }
}
