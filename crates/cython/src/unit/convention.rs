//! How C passes structs and complex numbers by value, under the System V convention of x86-64.
//!
//! Our own functions pass each aggregate by its address. C cuts one of up to 16 bytes into words,
//! which go in registers if all of them fit, and copies any other to the stack. The IR has only
//! scalar arguments, which a back end puts on the stack once the registers have run out. So a
//! [`Convention`] lists first all that goes in registers, then unused words up to the last integer
//! register, and then the words of the stack.
//!
//! ```text
//! f(Big b, double complex z, int n)       f(z.real, z.imag, n, _, _, _, _, _, b[0], b[1], b[2])
//! ```

use crate::model::cpp::Standard;
use hotloop_ir::{BinaryOp, Builder, Callee, Routine, Scalar, Value};

use crate::model::cython_abi::Prototype;
use crate::model::symbols::Declarations;
use crate::model::types::{Signature, Type};

const INTEGER_REGISTERS: usize = 6;
const FLOAT_REGISTERS: usize = 8;
/// Each word of a struct is an argument, so there must be a limit.
const MAX_BYTES: u32 = 1 << 10;

/// What one of C's registers, or one word of its stack, carries.
#[derive(Clone, Copy, Debug)]
enum Word {
    /// The whole of this parameter.
    Scalar(usize),
    /// The bytes of this aggregate parameter from this offset.
    Part(usize, u32),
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

enum Class {
    Registers(Vec<Scalar>),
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
pub(crate) fn convention(
    declarations: &Declarations,
    parameters: &[Type],
    result: &Type,
) -> Option<Convention> {
    let result = match result {
        ty if !ty.is_aggregate() => Returned::Scalar(ty.scalar()),
        ty if is_passed_by_address(declarations, ty) => Returned::Memory,
        ty if ty.is_extended()
            || declarations.size_of(ty) == 16 && is_extended(declarations, ty) =>
        {
            Returned::Extended(declarations.size_of(ty) / 16)
        }
        ty => match classify(declarations, ty)? {
            Class::Registers(scalars) => Returned::Registers(scalars, declarations.size_of(ty)),
            Class::Memory => Returned::Memory,
        },
    };
    let mut words =
        Vec::from_iter(matches!(result, Returned::Memory).then_some((Word::Result, Scalar::Ptr)));
    let count = |words: &[(Word, Scalar)], is_float| {
        words.iter().filter(|it| it.1.is_float() == is_float).count()
    };
    let mut stack = Vec::new();
    for (at, ty) in parameters.iter().enumerate() {
        let part = |(number, scalar): (u32, Scalar)| (Word::Part(at, 8 * number), scalar);
        let scalar = ty.scalar().or(is_passed_by_address(declarations, ty).then_some(Scalar::Ptr));
        let wanted = match scalar {
            Some(scalar) => Some(vec![(Word::Scalar(at), scalar)]),
            None => match classify(declarations, ty)? {
                Class::Registers(scalars) => Some((0..).zip(scalars).map(part).collect()),
                Class::Memory => None,
            },
        };
        let fits = |wanted: &Vec<_>| {
            count(&words, false) + count(wanted, false) <= INTEGER_REGISTERS
                && count(&words, true) + count(wanted, true) <= FLOAT_REGISTERS
        };
        match (wanted.filter(fits), scalar) {
            (Some(wanted), _) => words.extend(wanted),
            (None, Some(scalar)) => stack.push((Word::Scalar(at), scalar)),
            (None, None) => {
                if declarations.layout_of(ty).align > 8 && stack.len() % 2 == 1 {
                    stack.push((Word::Unused, Scalar::U64));
                }
                stack.extend(
                    (0..declarations.size_of(ty).div_ceil(8))
                        .map(|number| part((number, Scalar::U64))),
                );
            }
        }
    }
    // A float is on the stack only if its registers have run out by themselves.
    let unused = if stack.is_empty() { 0 } else { INTEGER_REGISTERS - count(&words, false) };
    words.extend(std::iter::repeat_n((Word::Unused, Scalar::U64), unused).chain(stack));
    Some(Convention {
        words,
        sizes: parameters.iter().map(|ty| declarations.size_of(ty)).collect(),
        result,
    })
}

/// C++ passes a class that is more than its bytes by the address of the caller's copy, as we do.
fn is_passed_by_address(declarations: &Declarations, ty: &Type) -> bool {
    ty.holds_class() && !declarations.known_traits(ty).passes_plainly
}

fn classify(declarations: &Declarations, ty: &Type) -> Option<Class> {
    let layout = declarations.layout_of(ty);
    if !(1..=MAX_BYTES).contains(&layout.size) || layout.align > 16 {
        return None;
    } else if layout.size > 16 || has_extended(declarations, ty) {
        return Some(Class::Memory);
    }
    let (mut leaves, mut is_partial) = (Vec::new(), false);
    collect_leaves(declarations, ty, 0, &mut leaves, &mut is_partial);
    if leaves.iter().any(|(offset, scalar)| offset % scalar.bytes() != 0) {
        return Some(Class::Memory);
    }
    // A word is a float's only if nothing else is in it, not even an undeclared field.
    let scalar = |start: u32| {
        let inside = || leaves.iter().filter(|(offset, _)| offset / 8 == start / 8);
        let is_covered =
            |byte| inside().any(|(offset, it)| (*offset..offset + it.bytes()).contains(&byte));
        match inside().all(|(_, scalar)| scalar.is_float()) {
            false => Some(Scalar::U64),
            true => (!is_partial || (start..layout.size.min(start + 8)).all(is_covered))
                .then_some(Scalar::F64),
        }
    };
    (0..layout.size).step_by(8).map(scalar).collect::<Option<_>>().map(Class::Registers)
}

/// Whether there is a `long double` in `ty`.
fn has_extended(declarations: &Declarations, ty: &Type) -> bool {
    ty.is_extended() || members(declarations, ty).iter().any(|it| has_extended(declarations, it.1))
}

/// Whether there is nothing else in it.
fn is_extended(declarations: &Declarations, ty: &Type) -> bool {
    has_extended(declarations, ty)
        && members(declarations, ty).iter().all(|it| is_extended(declarations, it.1))
}

/// Appends the offset and the type of each scalar that is known to lie in `ty`.
fn collect_leaves(
    declarations: &Declarations,
    ty: &Type,
    start: u32,
    leaves: &mut Vec<(u32, Scalar)>,
    is_partial: &mut bool,
) {
    if let Type::Complex(part) = ty {
        let parts = [start, start + part.bytes()];
        return leaves.extend(parts.into_iter().filter_map(|at| Some((at, part.scalar()?))));
    }
    *is_partial |= matches!(ty, Type::Struct(id) if declarations[*id].is_partial);
    *is_partial |= matches!(ty, Type::Cpp(_)) && members(declarations, ty).is_empty();
    leaves.extend(ty.scalar().map(|scalar| (start, scalar)));
    for (offset, member) in members(declarations, ty) {
        collect_leaves(declarations, member, start + offset, leaves, is_partial);
    }
}

/// The known members of a small array, tuple or struct, with their offsets.
fn members<'a>(declarations: &'a Declarations, ty: &'a Type) -> Vec<(u32, &'a Type)> {
    match ty {
        Type::Array(item, length) => {
            (0..(*length).min(16)).map(|at| (at * declarations.size_of(item), &**item)).collect()
        }
        Type::Tuple(items) => {
            declarations.lay_out(items.iter(), 0).0.into_iter().zip(&**items).collect()
        }
        Type::Cpp(class) => match declarations.standard(class) {
            Some(Standard::Pair(first, second)) => {
                let parts = [&first.ty, &second.ty];
                declarations.lay_out(parts.into_iter(), 0).0.into_iter().zip(parts).collect()
            }
            Some(Standard::StringView) => vec![(0, &Type::SIZE_T), (8, &Type::SIZE_T)],
            _ => Vec::new(),
        },
        Type::Struct(id) => {
            let record = &declarations[*id];
            // An undeclared member of a union may lie under any of the others.
            let is_telling = |ty: &&Type| {
                !(record.is_partial && record.is_union)
                    || ty.scalar().is_some_and(|it| !it.is_float())
            };
            record
                .fields
                .iter()
                .filter_map(|it| Some((it.offset, it.stored_type().filter(is_telling)?)))
                .collect()
        }
        _ => Vec::new(),
    }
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
            (Returned::Registers(_, size), Some(place)) => {
                (0..)
                    .step_by(8)
                    .zip(results)
                    .for_each(|(offset, word)| store_word(builder, place, offset..*size, word));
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
                Word::Scalar(at) => arguments[at] = Some(value),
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
            Returned::Registers(..) => Some(builder.slot(16)),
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
                (0..).step_by(8).zip(scalars).map(load).collect()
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

/// The offsets and the types of the accesses that cover the first word of `bytes`, and no more.
fn pieces(bytes: std::ops::Range<u32>) -> Vec<(u32, Scalar)> {
    let (mut offset, end) = (bytes.start, bytes.end.min(bytes.start + 8));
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
    for (offset, piece) in pieces(bytes.clone()) {
        let address = builder.offset_by(base, offset.into());
        let piece = builder.load(piece, address);
        let piece = builder.convert(piece, Scalar::U64);
        let piece = builder.binary_with(BinaryOp::Shl, piece, (8 * (offset - bytes.start)).into());
        word = builder.binary(BinaryOp::Or, word, piece);
    }
    if scalar.is_float() { builder.bitcast(word, scalar) } else { word }
}

fn store_word(builder: &mut Builder, base: Value, bytes: std::ops::Range<u32>, word: Value) {
    let word =
        if builder.scalar_of(word).is_float() { builder.bitcast(word, Scalar::U64) } else { word };
    for (offset, scalar) in pieces(bytes.clone()) {
        let piece = builder.binary_with(BinaryOp::Shr, word, (8 * (offset - bytes.start)).into());
        let (piece, address) =
            (builder.convert(piece, scalar), builder.offset_by(base, offset.into()));
        builder.store(address, piece);
    }
}
