//! The text that Cython gives an annotation or a default: with Python's usual spaces and quotes.

use hotloop_ir::{Sources, Span};

use hotloop_syntax::ast::{BoolOp, Constant, Expr, ExprKind, Keyword, Operator, UnaryOp};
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

/// How tightly an expression's outermost operator binds.
fn rank(written: &Expr) -> u8 {
    use Operator::*;
    match &written.kind {
        ExprKind::IfExp { .. } | ExprKind::Lambda(_) => 1,
        ExprKind::BoolOp { op, .. } => 2 + u8::from(*op == BoolOp::And),
        ExprKind::UnaryOp { op: UnaryOp::Not, .. } => 4,
        ExprKind::Compare { .. } => 5,
        ExprKind::BinOp { op, .. } => match op {
            BitOr => 6,
            BitXor => 7,
            BitAnd => 8,
            LShift | RShift => 9,
            Add | Sub => 10,
            Mult | MatMult | Div | FloorDiv | Mod => 11,
            Pow => 13,
        },
        ExprKind::UnaryOp { .. } => 12,
        ExprKind::NamedExpr { .. } | ExprKind::Yield(_) | ExprKind::YieldFrom(_) => 0,
        _ => ATOM,
    }
}

const ATOM: u8 = 14;

pub(crate) fn expression(sources: &Sources, written: &Expr) -> String {
    let operand = |part: &Expr, least: u8| match deeper(|| expression(sources, part)) {
        text if rank(part) < least => format!("({text})"),
        text => text,
    };
    let own = rank(written);
    match &written.kind {
        ExprKind::Constant(Constant::Str(text)) => quoted(text),
        ExprKind::Constant(Constant::Bytes(bytes)) => {
            format!("b'{}'", bytes.escape_ascii().to_string().replace("\\\"", "\""))
        }
        ExprKind::List(items) => format!("[{}]", list(sources, items)),
        ExprKind::Set(items) => format!("{{{}}}", list(sources, items)),
        ExprKind::Tuple(items) if items.len() != 1 => format!("({})", list(sources, items)),
        ExprKind::Subscript { value, slice } if !slice.as_elements().is_empty() => {
            format!("{}[{}]", operand(value, ATOM), list(sources, slice.as_elements()))
        }
        ExprKind::Call { func, args, keywords } => {
            let keyword = |Keyword { arg, value, .. }: &Keyword| match (arg, &value.kind) {
                (Some(name), _) => Some(format!("{name}={}", operand(value, 1))),
                (None, ExprKind::Dict(items)) if items.is_empty() => None,
                (None, _) => Some(format!("**{}", operand(value, 1))),
            };
            let args = args.iter().map(|it| operand(it, 1));
            let all: Vec<_> = args.chain(keywords.iter().filter_map(keyword)).collect();
            format!("{}({})", operand(func, ATOM), all.join(", "))
        }
        ExprKind::BinOp { left, op, right } => {
            let (before, after) =
                if *op == Operator::Pow { (ATOM, own - 1) } else { (own, own + 1) };
            format!("{} {} {}", operand(left, before), op.symbol(), operand(right, after))
        }
        ExprKind::UnaryOp { op, operand: inner } => {
            let gap = if *op == UnaryOp::Not { " " } else { "" };
            format!("{}{gap}{}", op.symbol(), operand(inner, own))
        }
        ExprKind::BoolOp { op, values } => {
            let values: Vec<_> = values.iter().map(|it| operand(it, own + 1)).collect();
            values.join(&format!(" {} ", op.symbol()))
        }
        ExprKind::Compare { left, ops, comparators } => {
            ops.iter().zip(comparators).fold(operand(left, own + 1), |text, (op, right)| {
                format!("{text} {} {}", op.symbol(), operand(right, own + 1))
            })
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
