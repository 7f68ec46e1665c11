//! Reads a constant template of `%` or of `str.format` as an f-string.
//!
//! Each function gives `None` for a template that is wrong or unusual. The interpreter then formats
//! it, and raises whatever Python would.

use std::iter::Peekable;
use std::str::Chars;

use hotloop_ir::{DType, DTypeKind};

use crate::Type;
use crate::infer::context::Context;
use crate::infer::error::Result;
use crate::infer::operations::calls::Arguments;
use crate::infer::operations::text::formatting::Format;
use crate::typed::Operand;

/// A stretch of text, and the field that follows it, if any.
type Segment = (String, Option<Field>);

struct Field {
    value: Operand,
    conversion: Option<char>,
    spec: String,
}

fn take_while(letters: &mut Peekable<Chars>, test: impl Fn(&char) -> bool) -> String {
    std::iter::from_fn(|| letters.next_if(&test)).collect()
}

fn assemble(cx: &mut Context, segments: Option<Vec<Segment>>) -> Result<Option<Operand>> {
    let Some(segments) = segments else { return Ok(None) };
    let mut format = Format::default();
    for (text, field) in segments {
        format.push_literal(&text);
        if let Some(Field { value, conversion, spec }) = field {
            format.push(cx, value, conversion, Format::literal(&spec))?;
        }
    }
    Ok(Some(format.finish()))
}

/// `template % values`.
pub fn percent(cx: &mut Context, template: &Operand, values: &Operand) -> Result<Option<Operand>> {
    let is_tuple = matches!(values.ty, Type::Tuple(..)) && !values.ty.is_frozen_list();
    let segments = template.constant_text().and_then(|text| match values.ty {
        // It is a tuple or not, as it turns out.
        Type::Optional(_) => None,
        _ => {
            percent_segments(&text, if is_tuple { values.members() } else { vec![values.clone()] })
        }
    });
    assemble(cx, segments)
}

fn percent_segments(template: &str, values: Vec<Operand>) -> Option<Vec<Segment>> {
    let (letters, mut values) = (&mut template.chars().peekable(), values.into_iter());
    let mut segments = Vec::new();
    while letters.peek().is_some() {
        let text = take_while(letters, |letter| *letter != '%');
        segments.push(match letters.next() {
            None => (text, None),
            Some(_) if letters.next_if_eq(&'%').is_some() => (text + "%", None),
            Some(_) => (text, Some(percent_field(letters, values.next()?)?)),
        });
    }
    values.next().is_none().then_some(segments)
}

/// What follows a `%`: `[flags][width][.precision]type`.
fn percent_field(letters: &mut Peekable<Chars>, value: Operand) -> Option<Field> {
    let flags = take_while(letters, |letter| "-+ #0".contains(*letter));
    let width = take_while(letters, char::is_ascii_digit);
    let precision = letters.next_if_eq(&'.').map(|_| take_while(letters, char::is_ascii_digit));
    let precision = precision.map_or(String::new(), |digits| format!(".0{digits}"));
    let first_of = |wanted: &str| String::from_iter(wanted.chars().find(|it| flags.contains(*it)));
    let align = if flags.contains('-') { "<" } else { ">" };
    let kind = value.ty.as_element().and_then(|element| element.dtype()).map(DType::kind);
    let presentation = match (letters.next()?, kind) {
        (letter @ ('s' | 'r' | 'a'), _) => {
            let align = if width.is_empty() { "" } else { align };
            return Some(Field {
                value,
                conversion: Some(letter),
                spec: [align, &width, &precision].concat(),
            });
        }
        (_, None | Some(DTypeKind::Complex)) => return None,
        (letter @ ('e' | 'E' | 'f' | 'F' | 'g' | 'G'), _) => letter,
        _ if kind == Some(DTypeKind::Float) || !precision.is_empty() => return None,
        ('d' | 'i' | 'u', _) => 'd',
        (letter @ ('o' | 'x' | 'X'), _) => letter,
        _ => return None,
    };
    let (align, zero) =
        if flags.contains('-') { (align, String::new()) } else { ("", first_of("0")) };
    let (sign, alternate) = (first_of("+ "), first_of("#"));
    let spec = format!("{align}{sign}{alternate}{zero}{width}{precision}{presentation}");
    Some(Field { value, conversion: None, spec })
}

/// `template.format(arguments...)`.
pub fn braces(
    cx: &mut Context,
    template: &Operand,
    arguments: &Arguments,
) -> Result<Option<Operand>> {
    assemble(cx, template.constant_text().and_then(|text| brace_segments(&text, arguments)))
}

fn brace_segments(template: &str, arguments: &Arguments) -> Option<Vec<Segment>> {
    let (letters, mut segments) = (&mut template.chars().peekable(), Vec::new());
    let (mut unnumbered, mut has_numbered) = (0, false);
    while letters.peek().is_some() {
        let mut text = take_while(letters, |letter| !"{}".contains(*letter));
        let brace = letters.next();
        if brace.is_none() || letters.next_if(|letter| Some(*letter) == brace).is_some() {
            text.extend(brace);
            segments.push((text, None));
            continue;
        }
        let name = take_while(letters, |letter| letter.is_ascii_alphanumeric() || *letter == '_');
        let conversion = match letters.next_if_eq(&'!') {
            Some(_) => Some(letters.next_if(|letter| "sra".contains(*letter))?),
            None => None,
        };
        let spec = letters.next_if_eq(&':').map(|_| take_while(letters, |it| !"{}".contains(*it)));
        letters.next_if_eq(&'}').filter(|_| brace == Some('{'))?;
        let value = match name.parse::<usize>() {
            Ok(position) => arguments.positional.get(position).inspect(|_| has_numbered = true),
            _ if name.is_empty() => {
                arguments.positional.get(unnumbered).inspect(|_| unnumbered += 1)
            }
            _ => arguments.keywords.iter().find(|it| it.0 == name).map(|it| &it.1),
        };
        let (value, spec) = (value?.clone(), spec.unwrap_or_default());
        segments.push((text, Some(Field { value, conversion, spec })));
    }
    (unnumbered == 0 || !has_numbered).then_some(segments)
}
