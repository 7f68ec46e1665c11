//! Questions about C's types and expressions, and the probes that make the compiler answer them.
//!
//! A probe is a function that holds one constant record, and is never run. The record has a label
//! of 40 bytes, `=` and the probe's name, and then the 64 bytes that are the answer.
//! A macro's expansion is a string instead, which starts with `=`, the probe's name and `=`.

use hotloop_ir::Scalar;
use hotloop_lower::c::TypeLayout;

use super::macros::{PARAMETER, is_builtin};
use super::wrappers::Wrapper;
use super::{Piece, stable_name};
use crate::model::symbols::Value;
use crate::typed::Width;

/// Types are spelled in C.
#[derive(Clone, Debug)]
pub enum Question {
    /// The class and the layout of a complete type.
    Type(String),
    /// Whether two types are one, as [`Fact::number`].
    Same(String, String),
    /// Where a field is, as [`Fact::number`]. The compiler rejects this for a bit field.
    Offset { record: String, field: String },
    /// The type of what a wrapper would evaluate, and its value if that is a constant.
    Value(Wrapper),
    /// See [`super::cpp::Question::probes`].
    Cpp { definitions: String, probes: Vec<[String; 3]> },
    /// The type of what that points to, through `depth` pointers. With an `expected` type, only
    /// whether it is that one, as [`Fact::number`].
    Pointee { wrapper: Wrapper, depth: usize, expected: Option<String> },
    /// What a call with this many arguments expands to. It is empty unless the name is a macro.
    Expansion { name: String, count: usize },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Void,
    Bool,
    Integer {
        is_signed: bool,
    },
    Real,
    Complex,
    Pointer,
    Array,
    /// A struct, a union or a vector.
    Record,
}

#[derive(Clone, Copy, Debug)]
pub struct Fact {
    pub class: Class,
    pub layout: TypeLayout,
    /// Set for the type that gcc gives to a bit field which is wider than an `int`.
    pub width: Option<Width>,
    is_constant: bool,
    /// The bits of an integer.
    pub number: u64,
    real: f64,
}

impl Question {
    pub fn name(&self) -> String {
        let description = match self {
            Self::Cpp { definitions, probes } => {
                format!("C++ {definitions}{}", probes.concat().concat())
            }
            Self::Type(ty) => format!("type {ty}"),
            Self::Same(first, second) => format!("same {first}; {second}"),
            Self::Offset { record, field } => format!("offset {record}; {field}"),
            Self::Value(wrapper) => format!("value {}", wrapper.describe_expression()),
            Self::Pointee { wrapper, depth, expected } => {
                let expected = expected.as_deref().unwrap_or_default();
                format!("pointee {depth}; {}; {expected}", wrapper.describe_expression())
            }
            Self::Expansion { name, count } => format!("expansion {name}; {count}"),
        };
        stable_name("probe", &description)
    }

    pub fn probe(&self) -> Piece {
        let name = self.name();
        let record =
            |real: &str, words: &str| format!("HOTLOOP_RECORD(\"={name}\", {real}, {words})");
        let number = |value: String| record("0", &format!("0, 0, 1, 0, 0, 0, {value}"));
        let plain = |body: String| vec![format!("void {name}(void) {{ {body} }}")];
        let alternatives = match self {
            Self::Cpp { definitions, probes } => {
let probe = |[parameters, statements, words]: &[String; 3]| {
format!("{definitions}void {name}({parameters}) {{ {statements} {} }}", record("0", words))
};
probes.iter().map(probe).collect()
}
Self::Type(ty) => {
                let record = record("0", "HOTLOOP_DESCRIBE(hotloop_type)");
                plain(format!("typedef {ty} hotloop_type; {record}"))
            }
            Self::Same(first, second) => {
                plain(number(format!("__builtin_types_compatible_p({first}, {second})")))
            }
            Self::Offset { record, field } => {
                plain(number(format!("__builtin_offsetof({record}, {field})")))
            }
            Self::Value(wrapper) => wrapper.spellings(|wrapper| {
                let (parameters, value) = (wrapper.parameter_list(), wrapper.expression());
                // Only a name is taken for a constant, though a compiler can fold some calls.
                let subject = if wrapper.parameters.is_empty() && !wrapper.is_call() { &value } else { "0" };
                let is_constant = format!("{} && __builtin_constant_p({subject})", u8::from(subject == value));
                let part = |kind| format!("__builtin_constant_p({subject}) ? HOTLOOP_{kind}({subject}) : 0");
                let words = format!("HOTLOOP_DESCRIBE(hotloop_type), 0, {is_constant}, {}", part("INTEGER"));
                format!(
                    "void {name}({parameters}) {{ {}\ntypedef HOTLOOP_TYPE_OF({value}) hotloop_type; {} }}",
                    wrapper.prototype,
                    record(&part("REAL"), &words),
                )
            }),
            Self::Pointee { wrapper, depth, expected } => wrapper.spellings(|wrapper| {
                let pointee = format!("__typeof__({}({}))", "*".repeat(*depth), wrapper.expression());
                let answer = match expected {
                    Some(ty) => number(format!("__builtin_types_compatible_p(hotloop_type, {ty})")),
                    None => record("0", "HOTLOOP_DESCRIBE(hotloop_type)"),
                };
                let (parameters, prototype) = (wrapper.parameter_list(), &wrapper.prototype);
                format!("void {name}({parameters}) {{ {prototype} typedef {pointee} hotloop_type; {answer} }}")
            }),
            Self::Expansion { name: subject, count } => expansion_probes(&name, subject, *count),
        };
        Piece { name, alternatives }
    }
}

/// If the call cannot be expanded, the answer still shows that it is one of a macro. A renamed
/// declaration can have any text as its name in C, which then counts as a macro.
fn expansion_probes(probe: &str, name: &str, count: usize) -> Vec<String> {
    let answer = |text: &str| {
        format!("static const char {probe}[] __attribute__((used)) = \"={probe}=\" {text};")
    };
    let arguments: Vec<_> = (0..count).map(|at| format!("{PARAMETER}{at}")).collect();
    let is_identifier =
        super::words(name).eq([name]) && !name.starts_with(|first: char| first.is_ascii_digit());
    let texts = [format!("HOTLOOP_EXPANSION({name}({}))", arguments.join(", ")), "\"?\"".into()];
    let probe = |text: String| match is_identifier && !is_builtin(name) {
        true => format!("#ifdef {name}\n{}\n#else\n{}\n#endif", answer(&text), answer("")),
        false => answer(&text),
    };
    texts.map(probe).into()
}

impl Fact {
    /// `None` if the record is damaged.
    pub fn read(record: &[u8]) -> Option<Self> {
        let words: [[u8; 8]; 8] = record.as_chunks().0.try_into().ok()?;
        let [class, size, align, flags, _, is_constant, number, real] =
            words.map(u64::from_le_bytes);
        let [is_signed, is_bool, is_void, decays] = [0, 1, 2, 3].map(|bit| flags >> bit & 1 == 1);
        // The numbers are those of `__builtin_classify_type`.
        let class = match class {
            _ if is_void => Class::Void,
            _ if is_bool => Class::Bool,
            _ if decays => Class::Array,
            1..=4 => Class::Integer { is_signed },
            5 => Class::Pointer,
            8 => Class::Real,
            9 => Class::Complex,
            _ => Class::Record,
        };
        let align = u32::try_from(align).ok().filter(|align| align.is_power_of_two())?;
        Some(Self {
            class,
            layout: TypeLayout { size: u32::try_from(size).unwrap_or(u32::MAX), align },
            width: (matches!(class, Class::Integer { .. }) && size == 8 && flags >> 32 != 0).then(
                || Width {
                    bits: 32 + (flags >> 32).trailing_zeros() as u8,
                    is_unsigned: !is_signed,
                },
            ),
            is_constant: is_constant != 0,
            number,
            real: f64::from_bits(real),
        })
    }

    /// The register that holds it, if it is an integer or a real number of a size that we have.
    pub fn scalar(&self) -> Option<Scalar> {
        let integer =
            |is_signed, [signed, unsigned]: [Scalar; 2]| if is_signed { signed } else { unsigned };
        Some(match (self.class, self.layout.size) {
            (Class::Bool, 1) => Scalar::U8,
            (Class::Integer { is_signed }, 1) => integer(is_signed, [Scalar::I8, Scalar::U8]),
            (Class::Integer { is_signed }, 2) => integer(is_signed, [Scalar::I16, Scalar::U16]),
            (Class::Integer { is_signed }, 4) => integer(is_signed, [Scalar::I32, Scalar::U32]),
            (Class::Integer { is_signed }, 8) => integer(is_signed, [Scalar::I64, Scalar::U64]),
            (Class::Real, 4) => Scalar::F32,
            (Class::Real, 8) => Scalar::F64,
            _ => return None,
        })
    }

    /// The number, if the compiler knows it.
    pub fn constant(&self) -> Option<Value> {
        self.scalar().filter(|_| self.is_constant).map(|scalar| match scalar.is_float() {
            true => Value::Float(self.real),
            false => Value::Int(scalar.to_integer(scalar.truncate(self.number))),
        })
    }

    /// What it is, for a message.
    pub fn noun(&self) -> String {
        let size = self.layout.size;
        match self.class {
            Class::Void => "`void`".into(),
            Class::Bool => "a `_Bool`".into(),
            Class::Integer { .. } => format!("an integer of {} bits", 8 * size),
            Class::Real if size > 8 => "a `long double`".into(),
            Class::Real => "a floating-point number".into(),
            Class::Complex => format!("a complex number of {size} bytes"),
            Class::Pointer => "a pointer".into(),
            Class::Array => "an array".into(),
            Class::Record => "a struct or a union".into(),
        }
    }
}
