//! f-strings, `str` and `+` of strings.
//!
//! These give a [`Type::Text`], which is formatted only when it has to be. So `a + ", " + str(n)`
//! makes one string, and the message of an exception that is caught makes none.

use std::vec::IntoIter;

use crate::infer::context::Context;
use crate::infer::error::{Error, Result, refuse};
use crate::infer::operations::branches::choose;
use crate::infer::operations::calls::call_method;
use crate::infer::operations::convert::force;
use crate::infer::operations::instances;
use crate::infer::operations::interpreter::for_python;
use crate::infer::operations::library::call_library;
use crate::template::{Piece, Template};
use crate::typed::{Operand, Word};
use crate::{Static, Type};

/// An f-string that is being put together.
#[derive(Clone, Default)]
pub struct Format {
    template: Template,
    values: Vec<Operand>,
}

/// What `str` gives for a value, if that is known now.
fn constant_format(operand: &Operand) -> Option<String> {
    match &operand.ty {
        Type::Str => Some(operand.constant_text()?.to_string()),
        Type::Static(Static::Type(ty)) => Some(ty.to_string()),
        _ if operand.ty == Type::BOOL => None,
        _ => Some(operand.constant_int()?.to_string()),
    }
}

/// Python shows a buffer by its class, which its type here does not have.
pub fn check_showable(cx: &Context, value: &Operand) -> Result<()> {
    if value.ty.contains(&|ty| matches!(ty, Type::Array(array) if array.is_buffer())) {
        refuse!(cx, "a bytearray, a memoryview or an array.array cannot be printed or formatted";
            "convert it with bytes or np.asarray"
        );
    }
    Ok(())
}

impl Format {
    pub fn literal(text: &str) -> Self {
        let mut format = Self::default();
        format.push_literal(text);
        format
    }

    pub fn push_literal(&mut self, text: &str) {
        self.template.push(Piece::Literal(text.into()));
    }

    /// Appends `{value!conversion:spec}`.
    pub fn push(
        &mut self,
        cx: &mut Context,
        value: Operand,
        conversion: Option<char>,
        spec: Self,
    ) -> Result<()> {
        check_showable(cx, &value)?;
        // The interpreter cannot be given a copy of its object, so that is formatted at once.
        if value.ty.is_reflected()
            && let Some(text) = instances::formatted(cx, &value, conversion, spec.clone().finish())?
        {
            if !matches!(text.ty, Type::Str | Type::Text(..)) {
                refuse!(cx, "the method that formats {} must return a string", value.ty);
            }
            let spec = if conversion.is_some() { spec } else { Self::default() };
            return self.push(cx, text, None, spec);
        }
        let is_plain = spec.template.0.is_empty() && conversion.is_none_or(|letter| letter == 's');
        match &value.ty {
            _ if is_plain && let Some(text) = constant_format(&value) => self.push_literal(&text),
            Type::Text(template, _) if is_plain => {
                template.0.iter().for_each(|piece| self.template.push(piece.clone()));
                self.values.extend(value.members());
            }
            _ => {
                self.template.push(Piece::Field { conversion, spec: spec.template });
                self.values.extend(for_python(cx, vec![value])?.into_iter().chain(spec.values));
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Operand {
        match (&self.template.0[..], &self.values[..]) {
            ([], _) => Operand::string(""),
            ([Piece::Literal(text)], _) => Operand::string(text),
            _ => self.into_text(),
        }
    }

    fn into_text(self) -> Operand {
        Operand::compose(&self.values, |types| Type::Text(self.template.into(), types))
    }
}

/// A constant string as an f-string with no fields.
pub fn unformatted(text: &str) -> Operand {
    Format::literal(text).into_text()
}

/// `str(value)`, or with the conversion `r` or `a`, its `repr` or its `ascii`.
pub fn converted(cx: &mut Context, value: Operand, conversion: char) -> Result<Operand> {
    let mut format = Format::default();
    format.push(cx, value, Some(conversion), Format::default())?;
    Ok(format.finish())
}

/// The string that an f-string stands for.
pub fn format_text(cx: &mut Context, template: &Template, text: &Operand) -> Result<Operand> {
    fill(cx, template, &mut text.members().into_iter())
}

fn fill(cx: &mut Context, template: &Template, values: &mut IntoIter<Operand>) -> Result<Operand> {
    let piece = |piece: &Piece| match piece {
        Piece::Literal(text) => Ok(Operand::string(text)),
        Piece::Field { conversion, spec } => {
            let value = force(cx, values.next().ok_or(Error::Consequent)?)?;
            let spec = fill(cx, spec, values)?;
            field(cx, value, *conversion, &spec)
        }
    };
    let mut pieces = template.0.iter().map(piece).collect::<Result<Vec<_>>>()?.into_iter();
    match (pieces.next(), pieces.len()) {
        (None, _) => Ok(Operand::string("")),
        (Some(only), 0) => Ok(only),
        (Some(first), _) => call_method(cx, first, "_followed_by", Vec::from_iter(pieces)),
    }
}

fn field(
    cx: &mut Context,
    value: Operand,
    conversion: Option<char>,
    spec: &Operand,
) -> Result<Operand> {
    if let Type::Optional(_) = value.ty {
        let format = |value| move |cx: &mut Context| field(cx, value, conversion, spec);
        return choose(cx, value.words[0], format(value.payload()), format(Operand::none()));
    }
    let value = match conversion {
        Some('r') => call_library(cx, "str._repr", [value].into())?,
        Some('a') => call_library(cx, "str._ascii", [value].into())?,
        Some(_) if value.ty != Type::Str => call_library(cx, "str._of", [value].into())?,
        _ => value,
    };
    if spec.text_length() == Word::ZERO && value.ty == Type::Str {
        return Ok(value);
    }
    call_library(cx, "builtins.format", [value, spec.clone()].into())
}
