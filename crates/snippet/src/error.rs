//! How the front end fails: boxed diagnostics, which keep its recursive frames small.

use std::ops::{Deref, DerefMut};

use hotloop_ir::{Diagnostic, Span};

pub type Failure = Box<Fault>;
pub type Fallible<T> = Result<T, Failure>;

/// A diagnostic, with what the front end must know of its cause.
#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    pub diagnostic: Diagnostic,
    /// Whether a name has no declaration in scope, which no other choice of overload can mend.
    pub is_unknown_name: bool,
}

impl From<Diagnostic> for Failure {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::new(Fault { diagnostic, is_unknown_name: false })
    }
}

impl Deref for Fault {
    type Target = Diagnostic;

    fn deref(&self) -> &Diagnostic {
        &self.diagnostic
    }
}

impl DerefMut for Fault {
    fn deref_mut(&mut self) -> &mut Diagnostic {
        &mut self.diagnostic
    }
}

pub fn error(message: impl Into<String>, span: Span) -> Failure {
    Diagnostic::new(message, span).into()
}

/// An error that says what to write instead.
pub fn advise(message: impl Into<String>, help: impl Into<String>, span: Span) -> Failure {
    Diagnostic::new(message, span).with_help(help).into()
}

/// Names a construct of C++ that snippets cannot use.
pub fn unsupported(construct: &str, help: &str, span: Span) -> Failure {
    advise(format!("{construct} cannot be used in a snippet"), help, span)
}

pub fn not_constant(span: Span) -> Failure {
    advise(
        "this must be a constant, but is known only when the kernel runs",
        "write the number into the snippet's text, or pass it with `options=('-DN=...',)`",
        span,
    )
}

/// An error about a misspelt `name`, with the closest of the `known` ones if any is close.
pub fn unknown<'k>(
    message: String,
    name: &str,
    known: impl IntoIterator<Item = &'k str>,
    span: Span,
) -> Failure {
    let tolerance = name.len().div_ceil(3).min(3).min(name.len().saturating_sub(1));
    let similar = |other: &&str| other.len().abs_diff(name.len()) <= tolerance && other.len() < 64;
    let scored = known.into_iter().filter(similar).map(|other| (distance(name, other), other));
    match scored.min_by_key(|(distance, _)| *distance) {
        Some((distance, nearest)) if (1..=tolerance).contains(&distance) => {
            advise(message, format!("did you mean `{nearest}`?"), span)
        }
        _ => error(message, span),
    }
}

/// The number of insertions, deletions, changes and swaps of neighbours between two words.
fn distance(a: &str, b: &str) -> usize {
    let (a, b) = (a.as_bytes(), b.as_bytes());
    let mut table = vec![vec![0; b.len() + 1]; a.len() + 1];
    for i in 0..=a.len() {
        for j in 0..=b.len() {
            if i == 0 || j == 0 {
                table[i][j] = i + j;
                continue;
            }
            let changed = table[i - 1][j - 1] + usize::from(a[i - 1] != b[j - 1]);
            table[i][j] = changed.min(table[i - 1][j] + 1).min(table[i][j - 1] + 1);
            if i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1] {
                table[i][j] = table[i][j].min(table[i - 2][j - 2] + 1);
            }
        }
    }
    table[a.len()][b.len()]
}
