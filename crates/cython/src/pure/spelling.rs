//! The text that Cython gives an annotation or a default: with Python's usual spaces and quotes.

use hotloop_ir::{Sources, Span};

use hotloop_syntax::ast::{Constant, Expr, ExprKind, Operator};
use hotloop_syntax::deeper;

/// A string as `repr` writes it.
fn quoted(text: &str) -> String {
    let quote = if text.contains('\'') && !text.contains('"') { '"' } else { '\'' };
    let escape = |letter: char| match letter {
        '\n' | '\r' | '\t' | '\\' => letter.escape_default().to_string(),
        _ if letter == quote => format!("\\{quote}"),
        _ if letter.is_control() => format!("\\x{:02x}", u32::from(letter)),
        _ => letter.to_string(),
    };
    format!("{quote}{}{quote}", text.chars().map(escape).collect::<String>())
}

pub(crate) fn expression(sources: &Sources, written: &Expr) -> String {
    let inner = |part| deeper(|| expression(sources, part));
    match &written.kind {
        ExprKind::Constant(Constant::Str(text)) => quoted(text),
        ExprKind::Constant(Constant::Bytes(bytes)) => {
            format!("b'{}'", bytes.escape_ascii().to_string().replace("\\\"", "\""))
        }
        ExprKind::List(items) => format!("[{}]", list(sources, items)),
        ExprKind::Tuple(items) if items.len() != 1 => format!("({})", list(sources, items)),
        ExprKind::Subscript { value, slice } if !slice.as_elements().is_empty() => {
            format!("{}[{}]", inner(value), list(sources, slice.as_elements()))
        }
        ExprKind::Call { func, args, keywords } if keywords.is_empty() => {
            format!("{}({})", inner(func), list(sources, args))
        }
        ExprKind::BinOp { left, op: Operator::BitOr, right } => {
            format!("{} | {}", inner(left), inner(right))
        }
        _ => text(sources, written.span),
    }
}

pub(crate) fn list(sources: &Sources, items: &[Expr]) -> String {
    let items = items.iter().map(|item| deeper(|| expression(sources, item)));
    items.collect::<Vec<_>>().join(", ")
}

/// What the source has there.
pub(crate) fn source(sources: &Sources, span: Span) -> &str {
    sources.text(span.source).get(span.start as usize..span.end as usize).unwrap_or_default()
}

/// As [`source`], on one line.
pub(crate) fn text(sources: &Sources, span: Span) -> String {
    source(sources, span).split_whitespace().collect::<Vec<_>>().join(" ")
}
