//! What a macro needs of each argument, as its expansion shows.
//!
//! Cython writes a macro's arguments into its C as they stand, whereas a wrapper has only their
//! values. Most macros cannot tell. The others get an argument in the form that they need.
//!
//! ```text
//! #define RESET(x) ((x) = 0)      ((hotloop_0) = 0)       a place, which is passed by address
//! #define NAME(x)  #x             "hotloop_0"             text, which goes into the wrapper
//! ```
//!
//! This looks only at neighbouring tokens, and may be wrong either way. A form that is not needed
//! changes no value, and a place or a constant that is missing makes the compiler reject the wrapper.

/// How the parameters of a probe or a wrapper begin. Their positions follow.
pub(super) const PARAMETER: &str = "hotloop_";

const ASSIGNMENTS: &[&str] =
    &["=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>=", "++", "--"];
const OTHER_OPERATORS: &[&str] = &["->", "==", "!=", "<=", ">=", "&&", "||", "<<", ">>"];
const MEASURES: &[&str] =
    &["sizeof", "typeof", "__typeof", "__typeof__", "decltype", "_Alignof", "__alignof__"];
/// Words after which C may ask for a constant expression, besides most of the builtins.
const CONSTANT_CONTEXTS: &[&str] =
    &["case", "enum", "static", "_Static_assert", "static_assert", "asm", "__asm", "__asm__"];

const FATAL_FUNCTIONS: &[&str] =
    &["__assert_fail", "abort", "exit", "_exit", "Py_FatalError", "_Py_FatalErrorFunc"];

#[derive(Clone, Debug, Default)]
pub struct Macro {
    /// The last also serves any further arguments.
    needs: Vec<Needs>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Needs {
    /// It may be assigned to, or have its address taken.
    pub place: bool,
    /// An array must not have become a pointer.
    pub whole_type: bool,
    pub text: Text,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Text {
    #[default]
    Unused,
    /// It may have to be a constant, or is quoted by an assertion that ends the process.
    Preferred,
    /// It is quoted as well as evaluated, and the program can go on to use that text.
    Quoted,
    /// It is pasted into another token, names a field, or is only quoted.
    Required,
}

impl Macro {
    /// Reads the expansion of a call with `count` arguments. `None` if it is a function's call.
    pub(super) fn of(expansion: &str, count: usize) -> Option<Self> {
        let (tokens, names): (_, Vec<_>) =
            (tokens(expansion), (0..count).map(|at| format!("{PARAMETER}{at}")).collect());
        let is_call = |function: &str, rest: &[&str]| {
            is_word(function)
                && !is_builtin(function)
                && rest.concat() == format!("({})", names.join(","))
        };
        if tokens.split_first().is_none_or(|(first, rest)| is_call(first, rest)) {
            return None;
        }
        Some(Self { needs: names.iter().map(|name| needs_of(name, &tokens)).collect() })
    }

    pub fn needs(&self, position: usize) -> Needs {
        self.needs.get(position).or(self.needs.last()).copied().unwrap_or_default()
    }
}

/// Whether it is one of the compiler's own operations, which take any type as a macro does.
pub(super) fn is_builtin(name: &str) -> bool {
    MEASURES.contains(&name)
        || ["__builtin_", "__sync_", "__atomic_"].iter().any(|family| name.starts_with(family))
}

fn needs_of(name: &str, tokens: &[&str]) -> Needs {
    let uses: Vec<_> = (0..tokens.len()).filter(|at| tokens[*at] == name).collect();
    // Pasting `hotloop_1` and `0` cannot be told from a parameter, if there are over ten.
    let holds = |token: &&str| *token != name && token.contains(name) && !is_parameter(token);
    let (quoted, pasted): (Vec<_>, Vec<_>) =
        tokens.iter().copied().filter(holds).partition(|token| token.starts_with('"'));
    let names_field = uses.iter().any(|at| matches!(tokens[..*at].last(), Some(&("." | "->"))));
    let may_be_constant = tokens.iter().any(|token| {
        CONSTANT_CONTEXTS.contains(token)
            || token.starts_with("__builtin_ia32")
            || ["constant_p", "choose_expr", "offsetof", "prefetch", "shuffle", "object_size"]
                .iter()
                .any(|name| token.strip_prefix("__builtin_").is_some_and(|it| it.starts_with(name)))
    });
    let text = match (quoted.is_empty(), uses.is_empty()) {
        _ if names_field || !pasted.is_empty() => Text::Required,
        (false, true) => Text::Required,
        (false, false) if !tokens.iter().any(|token| FATAL_FUNCTIONS.contains(token)) => {
            Text::Quoted
        }
        (true, _) if !may_be_constant => Text::Unused,
        _ => Text::Preferred,
    };
    let place = uses.iter().any(|at| is_place(&tokens[..*at], &tokens[at + 1..]));
    Needs { place, whole_type: place || tokens.iter().any(|it| MEASURES.contains(it)), text }
}

/// Whether the operand between these tokens may be used as an lvalue.
fn is_place(mut before: &[&str], mut after: &[&str]) -> bool {
    while let ([outer @ .., "("], [")", rest @ ..]) = (before, after) {
        match outer {
            // An output of assembly follows its constraint.
            [.., constraint] if constraint.starts_with('"') => return true,
            _ => (before, after) = (outer, rest),
        }
    }
    match (before, after.first().copied().unwrap_or_default()) {
        (_, "++" | "--") => true,
        (_, "->" | "[" | "(") | ([.., "*" | "." | "->"], _) => false,
        // The real part of a complex number is a place too.
        (_, ".") | ([.., "++" | "--"], _) => true,
        ([left @ .., "&"], _) => !ends_with_operand(left),
        (_, operator) => ASSIGNMENTS.contains(&operator),
    }
}

/// Whether an `&` after these tokens is surely the binary one, as it is not after a cast.
fn ends_with_operand(tokens: &[&str]) -> bool {
    match tokens {
        [inside @ .., ")"] => {
            let mut back = inside.iter().rev().take_while(|token| **token != "(");
            let starts_type = |token: &str| !token.starts_with(|it: char| it.is_ascii_digit());
            !back.all(|it| *it == "*" || is_word(it) && starts_type(it) && !is_parameter(it))
        }
        [.., last] => *last == "]" || is_word(last) && *last != "return",
        [] => false,
    }
}

fn is_word(token: &str) -> bool {
    token.starts_with(is_letter)
}

fn is_letter(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

fn is_parameter(token: &str) -> bool {
    token.strip_prefix(PARAMETER).is_some_and(|it| {
        it.parse::<u8>().is_ok_and(|at| at < 32) && (it == "0" || !it.starts_with('0'))
    })
}

fn tokens(text: &str) -> Vec<&str> {
    let (mut rest, mut tokens) = (text.trim_start(), Vec::new());
    while let Some(first) = rest.chars().next() {
        let length = match first {
            '"' | '\'' => {
                let mut is_escaped = true;
                let closes = |letter| {
                    !std::mem::replace(&mut is_escaped, false) && {
                        is_escaped = letter == '\\';
                        letter == first
                    }
                };
                rest.find(closes).map_or(rest.len(), |end| end + 1)
            }
            _ if is_letter(first) => rest.find(|it| !is_letter(it)).unwrap_or(rest.len()),
            _ => {
                let operators = ASSIGNMENTS.iter().chain(OTHER_OPERATORS);
                let lengths = operators.filter(|it| rest.starts_with(**it)).map(|it| it.len());
                lengths.max().unwrap_or(first.len_utf8())
            }
        };
        tokens.push(&rest[..length]);
        rest = rest[length..].trim_start();
    }
    tokens
}
