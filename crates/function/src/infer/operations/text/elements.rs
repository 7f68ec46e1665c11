//! The elements of arrays of strings, whose dtypes are `U` and `S`.
//!
//! An array can change and a text cannot, so reading an element copies it. That is put off, as
//! computing an array expression is: a comparison, `len` and a store use the element where it lies.

use hotloop_ir::Routine;

use crate::infer::context::Context;
use crate::infer::error::Result;
use crate::infer::operations::convert::force;
use crate::infer::operations::library::call_library;
use crate::typed::{Op, Operand, Origin, Word};
use crate::{CharsType, Internal, Type};

/// The element in a view with no dimensions as an [`Internal::Stored`].
pub fn stored_text(cx: &mut Context, view: &Operand, chars: CharsType) -> Operand {
    let sizes = [chars.length, chars.width()].map(|size| Word::int(size as i64));
    let mut text = Operand::new(chars.text_type(), [&view.words[..], &sizes].concat()).within(view);
    let length = cx.op(Op::CallRoutine(Routine::UnpaddedLength), [text.clone()], Type::INT);
    text.words[2] = length.words[0];
    Operand::internal(Internal::Stored, &[text])
}

/// The text that an [`Internal::Stored`] stands for.
pub fn copy_stored(cx: &mut Context, stored: &Operand) -> Operand {
    let operands = [stored.members(), vec![Operand::from(1)]].concat();
    let copy = cx.op(Op::CallRoutine(Routine::EveryNth), operands, stored.computed_type());
    Operand { origin: Origin::Fresh, ..copy }
}

/// As `force`, for a use that ends before anything else is written.
pub fn borrow(cx: &mut Context, operand: Operand) -> Result<Operand> {
    match operand.ty {
        Type::Internal(Internal::Stored, _) => Ok(operand.members().swap_remove(0)),
        _ => force(cx, operand),
    }
}

/// Stores a value in a view with no dimensions. It is cut short if it is too long, as in NumPy.
pub fn store_text(
    cx: &mut Context,
    view: &Operand,
    chars: CharsType,
    value: Operand,
) -> Result<()> {
    let text = match value.computed_type() == chars.text_type() {
        true => borrow(cx, value)?,
        false => {
            call_library(cx, "str._as_element", [value, Operand::class(chars.text_type())].into())?
        }
    };
    let [length, width] = [chars.length, chars.width()].map(|size| Operand::from(size as i64));
    cx.run(Op::CallRoutine(Routine::StorePadded), [view.clone(), text, length, width]);
    Ok(())
}
