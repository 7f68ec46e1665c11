//! What the C++ compiler is asked, beyond what a C compiler is. Types are spelled in C++.

use hotloop_lower::c::TypeLayout;

use super::Expression;
use crate::headers::probes::Fact;

#[derive(Clone, Debug)]
pub enum Question {
    /// The [`Traits`] of a class.
    Class(String),
    /// The [`Evaluation`] of an expression whose result has this declared type.
    Result(Expression, String),
    /// One more than the offset of a field, as [`Fact::number`]. It is zero if the field is a
    /// reference, or does not have the declared type.
    Field { class: String, name: String, declared: Option<String> },
    /// Whether a cast between pointers to these classes keeps the address, as [`Fact::number`].
    KeepsAddress(String, String),
    /// Whether a class converts to and from `long`, as [`Fact::number`].
    IsInteger(String),
}

/// What machine code must know of a class to hold its values.
#[derive(Clone, Copy, Debug)]
pub struct Traits {
    pub layout: TypeLayout,
    pub has_destructor: bool,
    /// Its default constructor does nothing.
    pub starts_plainly: bool,
    /// Its copy constructor copies the bytes.
    pub copies_plainly: bool,
    /// Its assignment does too.
    pub assigns_plainly: bool,
    /// A call passes it as it would a C struct, and not by a hidden pointer.
    pub passes_plainly: bool,
    /// The standard library is libstdc++, with the layouts of its release builds since C++11.
    pub is_library_known: bool,
    /// The compiler has not answered yet.
    pub is_guess: bool,
}

/// What an expression gives.
#[derive(Clone, Copy, Debug)]
pub struct Evaluation {
    /// The class and the size of a scalar.
    pub fact: Fact,
    /// It denotes an object that can be used as the declared type.
    pub is_lvalue: bool,
    /// The same, and the object may be moved from.
    pub is_expiring: bool,
    pub has_declared_type: bool,
}

impl Question {
    /// The parameters and the statements of each text of its probe, and the words of its record.
    pub(crate) fn probes(&self) -> Vec<[String; 3]> {
        let describe = |ty: &str, number: &str| format!("HOTLOOP_DESCRIBE({ty}), 0, 0, {number}");
        let plain = |statements: String, words: String| vec![[String::new(), statements, words]];
        match self {
            Self::Class(class) => plain(
                format!("typedef {class} hotloop_type;"),
                describe("hotloop_type", "hotloop::traits<hotloop_type>()"),
            ),
            Self::Result(expression, declared) => {
                let parameters = expression.parameters().collect::<Vec<_>>().join(", ");
                let words = describe(
                    "hotloop::outline<hotloop::bare<hotloop_type>>",
                    &format!("hotloop::category<{declared}, hotloop_type>()"),
                );
                let probe = |text| {
                    let statements = format!("typedef decltype({text}) hotloop_type;");
                    [parameters.clone(), statements, words.clone()]
                };
                expression.texts().iter().map(probe).collect()
            }
            Self::Field { class, name, declared } => {
                let found = "typename std::remove_cv<decltype(hotloop_type::";
                let found = format!("{found}{name})>::type");
                let is_alike = match declared {
                    Some(declared) => format!("hotloop::IsAlike<{declared}, {found}>::value"),
                    None => "1".into(),
                };
                let offset =
                    format!("{is_alike} ? 1 + __builtin_offsetof(hotloop_type, {name}) : 0");
                plain(format!("typedef {class} hotloop_type;"), describe("char", &offset))
            }
            Self::IsInteger(class) => plain(
                format!("typedef {class} hotloop_type;"),
                describe(
                    "char",
                    "std::is_constructible<hotloop_type, long>::value \
                     && std::is_constructible<long, hotloop_type>::value",
                ),
            ),
            Self::KeepsAddress(from, to) => plain(
                format!(
                    "typedef {from} hotloop_from; typedef hotloop::IsVirtual<{from}, {to}> hotloop_virtual; \
                     typedef hotloop::choose<hotloop_virtual::value, {from}, {to}> hotloop_to;"
                ),
                describe(
                    "char",
                    "!hotloop_virtual::value && (char *)(hotloop_to *)(hotloop_from *)4096 == (char *)4096",
                ),
            ),
        }
    }
}

fn bits<const N: usize>(fact: &Fact) -> [bool; N] {
    std::array::from_fn(|bit| fact.number >> bit & 1 == 1)
}

impl Traits {
    /// What is assumed until the compiler has answered.
    pub const GUESS: Self = Self {
        layout: TypeLayout::POINTER,
        has_destructor: true,
        starts_plainly: false,
        copies_plainly: false,
        assigns_plainly: false,
        passes_plainly: false,
        is_library_known: false,
        is_guess: true,
    };

    pub fn read(fact: &Fact) -> Self {
        let [
            has_destructor,
            starts_plainly,
            copies_plainly,
            assigns_plainly,
            moves_plainly,
            is_library_known,
        ] = bits(fact);
        Self {
            layout: fact.layout,
            has_destructor,
            starts_plainly,
            copies_plainly,
            assigns_plainly: assigns_plainly && copies_plainly,
            passes_plainly: moves_plainly,
            is_library_known,
            is_guess: false,
        }
    }
}

impl Evaluation {
    pub fn read(fact: Fact) -> Self {
        let [is_lvalue, is_expiring, has_declared_type] = bits(&fact);
        Self { fact, is_lvalue, is_expiring, has_declared_type }
    }
}
