//! Reads CuPy's parameter lists: `[raw] TYPE[(CORE, ...)] NAME`, separated by commas.

use hotloop_ir::DType;

use super::Dimension;
use crate::Result;
use crate::error::bail;

/// NumPy's other names for dtypes, which CuPy accepts because it asks NumPy.
const ALIASES: &[(&str, DType)] = &[
    ("bool_", DType::Bool),
    ("b1", DType::Bool),
    ("byte", DType::Int8),
    ("i1", DType::Int8),
    ("short", DType::Int16),
    ("i2", DType::Int16),
    ("intc", DType::Int32),
    ("i4", DType::Int32),
    ("int", DType::Int64),
    ("int_", DType::Int64),
    ("intp", DType::Int64),
    ("long", DType::Int64),
    ("longlong", DType::Int64),
    ("i8", DType::Int64),
    ("ubyte", DType::UInt8),
    ("u1", DType::UInt8),
    ("ushort", DType::UInt16),
    ("u2", DType::UInt16),
    ("uintc", DType::UInt32),
    ("u4", DType::UInt32),
    ("uint", DType::UInt64),
    ("uintp", DType::UInt64),
    ("ulong", DType::UInt64),
    ("ulonglong", DType::UInt64),
    ("u8", DType::UInt64),
    ("half", DType::Float16),
    ("f2", DType::Float16),
    ("single", DType::Float32),
    ("f4", DType::Float32),
    ("float", DType::Float64),
    ("double", DType::Float64),
    ("f8", DType::Float64),
    ("csingle", DType::Complex64),
    ("c8", DType::Complex64),
    ("complex", DType::Complex128),
    ("cdouble", DType::Complex128),
    ("c16", DType::Complex128),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TypeName {
    Fixed(DType),
    Placeholder(char),
}

#[derive(Clone, Debug)]
pub struct Parameter {
    pub(crate) name: String,
    pub(crate) type_name: TypeName,
    pub(crate) is_output: bool,
    /// Left out of broadcasting, and indexed by the code.
    pub(crate) is_raw: bool,
    pub(crate) core: Vec<Dimension>,
    /// Whether the code gets its address, even if it has no core dimensions.
    pub(crate) is_view: bool,
}

impl Parameter {
    /// One element of a broadcast array, of any type.
    pub(crate) fn new(name: &str, is_output: bool) -> Self {
        let type_name = TypeName::Placeholder('T');
        Self {
            name: name.into(),
            type_name,
            is_output,
            is_raw: false,
            core: Vec::new(),
            is_view: false,
        }
    }

    pub(super) fn with_dtype(&self, dtype: DType) -> Self {
        Self { type_name: TypeName::Fixed(dtype), ..self.clone() }
    }

    /// Whether the code sees an array, not one element.
    #[inline]
    pub(crate) fn is_array(&self) -> bool {
        self.is_raw || self.is_view || !self.core.is_empty()
    }
}

pub(super) fn is_identifier(text: &str) -> bool {
    text.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && text.chars().all(|c| c.is_alphanumeric() || c == '_')
}

/// Returns the parameters of both lists, and the names of their core dimensions.
pub(super) fn parse_lists(kernel: &str, lists: [&str; 2]) -> Result<(Vec<Parameter>, Vec<String>)> {
    let (mut parameters, mut dimensions) = (Vec::<Parameter>::new(), Vec::new());
    for (list, is_output) in lists.into_iter().zip([false, true]) {
        for text in split_outside_parentheses(list.trim_start_matches('\u{feff}')) {
            let parameter = match parse(text, is_output, &mut dimensions) {
                Ok(parameter) => parameter,
                Err(Fault::Syntax(reason)) => {
                    bail!(Value, "{kernel}: bad parameter {text:?}: {reason}")
                }
                Err(Fault::UnknownType(name)) => bail!(
                    Type,
                    "{kernel}: data type {name:?} not understood in parameter {text:?}; \
                     write a NumPy name such as float32, or a one-letter placeholder such as T"
                ),
            };
            if parameters.iter().any(|earlier| earlier.name == parameter.name) {
                bail!(Value, "{kernel}: two parameters are called '{}'", parameter.name);
            }
            parameters.push(parameter);
        }
    }
    Ok((parameters, dimensions))
}

/// The trimmed items of a list. A blank list has none.
fn split_outside_parentheses(list: &str) -> Vec<&str> {
    let mut depth = 0;
    let items = list.split(|c| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        c == ',' && depth == 0
    });
    let mut items: Vec<_> = items.map(str::trim).collect();
    items.pop_if(|last| last.is_empty());
    items
}

enum Fault<'a> {
    Syntax(&'static str),
    UnknownType(&'a str),
}

fn parse<'a>(
    text: &'a str,
    is_output: bool,
    dimensions: &mut Vec<String>,
) -> std::result::Result<Parameter, Fault<'a>> {
    const FORM: &str = "write a type and a name, as in \"T x\", \"raw float32 x\" or \"T(n) x\"";
    let (head, core, name) = match text.find('(').zip(text.rfind(')')) {
        Some((open, close)) if open < close => {
            (&text[..open], &text[open + 1..close], &text[close + 1..])
        }
        _ => text
            .rsplit_once(char::is_whitespace)
            .map(|(head, name)| (head, "", name))
            .ok_or(Fault::Syntax(FORM))?,
    };
    let (name, mut keywords) = (name.trim(), head.split_whitespace().collect::<Vec<_>>());
    let type_name = keywords.pop().ok_or(Fault::Syntax(FORM))?;
    if !is_identifier(name) {
        return Err(Fault::Syntax("its name is not an identifier"));
    }
    if keywords.iter().any(|keyword| !["raw", "_non_const"].contains(keyword)) {
        return Err(Fault::Syntax("only \"raw\" may come before the type; is a comma missing?"));
    }
    let aliased = || ALIASES.iter().find(|alias| alias.0 == type_name).map(|alias| alias.1);
    let type_name = match type_name.chars().collect::<Vec<_>>()[..] {
        [letter] if is_identifier(type_name) => TypeName::Placeholder(letter),
        _ => TypeName::Fixed(
            DType::from_name(type_name).or_else(aliased).ok_or(Fault::UnknownType(type_name))?,
        ),
    };
    let core =
        split_outside_parentheses(core).into_iter().map(|text| Dimension::parse(text, dimensions));
    let core = core.collect::<Option<Vec<_>>>().ok_or(Fault::Syntax(Dimension::FORM))?;
    let is_raw = keywords.contains(&"raw");
    if is_raw && !core.is_empty() {
        return Err(Fault::Syntax("it cannot both be raw and have core dimensions"));
    }
    Ok(Parameter { name: name.into(), type_name, is_output, is_raw, core, is_view: false })
}
