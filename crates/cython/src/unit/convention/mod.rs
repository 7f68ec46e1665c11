//! How C passes structs and complex numbers by value.
//!
//! Our own functions pass each aggregate by its address, and the IR has only scalar arguments. A
//! [`Convention`] lists the scalars that end up where C expects an aggregate's parts. Each
//! architecture has a module that chooses them.

mod aarch64;
mod members;
mod x86_64;

use hotloop_ir::{BinaryOp, Builder, Callee, Routine, Scalar, Value};

use crate::model::cython_abi::Prototype;
use crate::model::symbols::Declarations;
use crate::model::types::{Signature, Type};

/// What one of C's registers, or one word of its stack, carries.
#[derive(Clone, Copy, Debug)]
enum Word {
    /// The whole of this parameter.
    Scalar(usize),
    /// The bytes of this aggregate parameter from this offset.
    Part(usize, u32),
    /// The address of a copy of this aggregate parameter.
    Copy(usize),
    /// Where to store the result.
    Result,
    Unused,
}

/// One signature as C calls it.
#[derive(Clone, Debug)]
pub struct Convention {
    words: Vec<(Word, Scalar)>,
    /// Of each parameter.
    sizes: Vec<u32>,
    result: Returned,
}

#[derive(Clone, Debug)]
enum Returned {
    Scalar(Option<Scalar>),
    /// An aggregate of this size.
    Registers(Vec<Scalar>, u32),
    /// This many `long double`s, on the stack of the x87 unit.
    Extended(u32),
    /// The function also returns the address that it is given.
    Memory,
}

/// How C calls a function of this prototype. `None` if too little is known of one of its types.
pub(crate) fn convention_of(
    declarations: &Declarations,
    prototype: &Prototype,
) -> Option<Convention> {
    let (parameters, signature) = (prototype.c_parameters(), &prototype.signature);
    convention(declarations, &parameters, &signature.result.as_stored())
        .filter(|_| !signature.variadic)
}

/// How to call through a pointer of this type, unless that is as we call our own functions.
/// Any pointer may reach C or come from there, so it has C's convention wherever it can.
pub(crate) fn convention_of_pointer(
    declarations: &Declarations,
    signature: &Signature,
) -> Option<Convention> {
    let differs = !signature.is_plain() && signature.optional == 0;
    differs.then(|| convention_of(declarations, &Prototype::of_pointee(signature))).flatten()
}

/// Whether we can call a function of this signature that a C compiler built.
pub fn suits_c(declarations: &Declarations, signature: &Signature) -> bool {
    signature.is_plain() || convention_of(declarations, &Prototype::of_pointee(signature)).is_some()
}

/// `None` if C cannot pass one of the types, or if too little is known of it.
fn convention(
    declarations: &Declarations,
    parameters: &[Type],
    result: &Type,
) -> Option<Convention> {
    let of_host =
        if cfg!(target_arch = "aarch64") { aarch64::convention } else { x86_64::convention };
    of_host(declarations, parameters, result)
}

impl Convention {
    fn result_scalars(&self) -> Vec<Scalar> {
        match &self.result {
            Returned::Scalar(scalar) => Vec::from_iter(*scalar),
            Returned::Registers(scalars, _) => scalars.clone(),
            Returned::Extended(_) => Vec::new(),
            Returned::Memory => vec![Scalar::Ptr],
        }
    }

    /// Calls a C function. `arguments`, `place` for an aggregate result, and what it gives are as in
    /// our own convention.
    pub fn call(
        &self,
        builder: &mut Builder,
        callee: Callee,
        arguments: &[Value],
        place: Option<Value>,
    ) -> Vec<Value> {
        let load = |&(word, scalar): &(Word, Scalar)| match (word, place) {
            (Word::Scalar(at), _) => arguments[at],
            (Word::Part(at, offset), _) => {
                load_word(builder, arguments[at], offset..self.sizes[at], scalar)
            }
            (Word::Copy(at), _) => {
                let (copy, bytes) =
                    (builder.slot(self.sizes[at]), builder.int(Scalar::U64, self.sizes[at].into()));
                builder.call_routine(Routine::Memmove, &[copy, arguments[at], bytes]);
                copy
            }
            (Word::Result, Some(place)) => place,
            _ => builder.constant(scalar, 0),
        };
        let words = self.words.iter().map(load).collect();
        let results = builder.call(callee, words, &self.result_scalars());
        match (&self.result, place) {
            (Returned::Scalar(_), _) => return results,
            (&Returned::Extended(count), Some(place)) => {
                move_extended(builder, Routine::TakeExtended, place, 0..count)
            }
            (Returned::Registers(scalars, size), Some(place)) => {
                for (offset, word) in offsets(scalars).zip(results) {
                    store_word(builder, place, offset..*size, word);
                }
            }
            _ => {}
        }
        Vec::new()
    }

    /// Makes the builder's function one that C can call, and that runs `body`. Gives what it must return.
    /// `body` gets the arguments and the place for an aggregate result, as in our own convention.
    pub fn receive(
        &self,
        builder: &mut Builder,
        body: impl FnOnce(&mut Builder, &[Value], Option<Value>) -> Vec<Value>,
    ) -> Vec<Value> {
        builder.function.results = self.result_scalars();
        let words: Vec<_> =
            self.words.iter().map(|&(word, scalar)| (word, builder.parameter(scalar))).collect();
        let (mut arguments, mut place) = (vec![None; self.sizes.len()], None);
        for (word, value) in words {
            match word {
                Word::Scalar(at) | Word::Copy(at) => arguments[at] = Some(value),
                Word::Part(at, offset) => {
                    let copy = *arguments[at]
                        .get_or_insert_with(|| builder.slot(self.sizes[at].next_multiple_of(8)));
                    store_word(builder, copy, offset..self.sizes[at], value);
                }
                Word::Result => place = Some(value),
                Word::Unused => {}
            }
        }
        let place = match self.result {
            Returned::Registers(_, size) => Some(builder.slot(size.max(16))),
            Returned::Extended(count) => Some(builder.slot(16 * count)),
            _ => place,
        };
        let arguments: Vec<_> = arguments.into_iter().flatten().collect();
        let results = body(builder, &arguments, place);
        match (&self.result, place) {
            (Returned::Registers(scalars, size), Some(place)) => {
                let load = |(offset, scalar): (u32, &Scalar)| {
                    load_word(builder, place, offset..*size, *scalar)
                };
                offsets(scalars).zip(scalars).map(load).collect()
            }
            (&Returned::Extended(count), Some(place)) => {
                move_extended(builder, Routine::GiveExtended, place, (0..count).rev());
                Vec::new()
            }
            (_, Some(place)) => vec![place],
            (_, None) => results,
        }
    }
}

/// Moves these `long double`s of a result between the x87 stack and `place`.
fn move_extended(
    builder: &mut Builder,
    routine: Routine,
    place: Value,
    positions: impl Iterator<Item = u32>,
) {
    for position in positions {
        let address = builder.offset_by(place, (16 * position).into());
        builder.call_routine(routine, &[address]);
    }
}

/// Where the parts of an aggregate lie that these registers hold.
fn offsets(registers: &[Scalar]) -> impl Iterator<Item = u32> {
    (0..).step_by(registers.first().map_or(8, |first| first.bytes() as usize))
}

/// The offsets and the types of the accesses that cover what `register` holds of `bytes`, and no more.
fn pieces(bytes: std::ops::Range<u32>, register: Scalar) -> Vec<(u32, Scalar)> {
    let (mut offset, end) = (bytes.start, bytes.end.min(bytes.start + register.bytes()));
    let take = |scalar: Scalar| {
        (offset + scalar.bytes() <= end).then(|| {
            offset += scalar.bytes();
            (offset - scalar.bytes(), scalar)
        })
    };
    [Scalar::U64, Scalar::U32, Scalar::U16, Scalar::U8].into_iter().filter_map(take).collect()
}

fn load_word(
    builder: &mut Builder,
    base: Value,
    bytes: std::ops::Range<u32>,
    scalar: Scalar,
) -> Value {
    let mut word = builder.constant(Scalar::U64, 0);
    for (offset, piece) in pieces(bytes.clone(), scalar) {
        let address = builder.offset_by(base, offset.into());
        let piece = builder.load(piece, address);
        let piece = builder.convert(piece, Scalar::U64);
        let piece = builder.binary_with(BinaryOp::Shl, piece, (8 * (offset - bytes.start)).into());
        word = builder.binary(BinaryOp::Or, word, piece);
    }
    let word = builder.convert(word, scalar.unsigned());
    if scalar.is_float() { builder.bitcast(word, scalar) } else { word }
}

fn store_word(builder: &mut Builder, base: Value, bytes: std::ops::Range<u32>, word: Value) {
    let register = builder.scalar_of(word);
    let word = if register.is_float() { builder.bitcast(word, register.unsigned()) } else { word };
    for (offset, scalar) in pieces(bytes.clone(), register) {
        let piece = builder.binary_with(BinaryOp::Shr, word, (8 * (offset - bytes.start)).into());
        let (piece, address) =
            (builder.convert(piece, scalar), builder.offset_by(base, offset.into()));
        builder.store(address, piece);
    }
}
