//! Operands: what an expression gives, and what an operation takes.

use std::sync::Arc;

use hotloop_ir::{DType, Scalar};

use super::Value;
use crate::rules::is_integral;
use crate::{ArrayType, Constant, Internal, Layout, RecordType, Static, Type, literals};

/// One word of an operand. [`Type`] says which words each type has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Word {
    Constant(u64),
    /// That word of a value.
    Of(Value, u32),
}

/// A typed value, which names each of its words. So no operation is needed to build a tuple, to
/// take its items or to read a shape, and a constant stays known on its way through those.
///
/// It borrows its owners from a variable, a temporary or the caller.
#[derive(Clone, Debug)]
pub struct Operand {
    pub ty: Type,
    pub words: Vec<Word>,
    pub strength: Strength,
    pub origin: Origin,
    /// Whether its owners stay alive to the end of the function, or of the parallel iteration.
    pub is_stable: bool,
}

/// An operand that is a real or a complex number.
#[derive(Clone, Copy)]
pub struct Number {
    pub dtype: DType,
    pub real: Word,
    pub imaginary: Option<Word>,
}

/// How a number bears on the type and the value of an operation, beyond what its dtype says.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Strength {
    #[default]
    Plain,
    /// A Python number that is written in the code, or frozen. It takes the float type of an array
    /// beside it, and in the prelude that of any operand.
    Literal,
    /// A `uint64` that came of arithmetic on narrower unsigned integers. Its top bit is set if a
    /// difference went below zero, so beside a signed integer it is read as negative, as in Numba.
    Widened,
    /// That of each member of a tuple or the like, if one of them is or holds a widened number.
    Members(Arc<[Strength]>),
    /// A `uint64` that is a signed constant on some path, where Numba would make a float of it.
    /// Arithmetic on it is exact, and so may turn negative.
    Exact,
    /// A range whose bounds are all unsigned, and whose items are therefore `uint64`.
    UnsignedRange,
}

/// Who else can reach a value's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// It came from outside the function or the parallel loop.
    Shared,
    /// It was allocated inside.
    Fresh,
    Unknown,
}

impl Word {
    /// Also `False`.
    pub const ZERO: Self = Self::Constant(0);
    /// Also `True`.
    pub const ONE: Self = Self::Constant(1);

    pub fn int(value: i64) -> Self {
        Self::Constant(value as u64)
    }

    pub fn bits(self) -> Option<u64> {
        if let Self::Constant(bits) = self { Some(bits) } else { None }
    }
}

impl From<bool> for Word {
    fn from(truth: bool) -> Self {
        Self::Constant(truth.into())
    }
}

impl Strength {
    /// That of a variable, a parameter or a result that is given such a value.
    pub fn stored(&self) -> Self {
        if *self == Self::Literal { Self::Plain } else { self.clone() }
    }

    /// What is left of it after a conversion, or inside another value.
    pub fn widening(&self) -> Self {
        if let Self::Widened | Self::Members(_) = self { self.clone() } else { Self::Plain }
    }

    /// That of a value which has either strength, according to the path that was taken.
    pub fn join(&self, other: &Self) -> Self {
        match (self, other) {
            (Self::Exact, _) | (_, Self::Exact) => Self::Exact,
            (Self::Members(a), Self::Members(b)) => {
                Self::Members(a.iter().zip(&**b).map(|(a, b)| a.join(b)).collect())
            }
            (kept @ (Self::Widened | Self::Members(_)), _)
            | (_, kept @ (Self::Widened | Self::Members(_))) => kept.clone(),
            _ if self == other => self.clone(),
            _ => Self::Plain,
        }
    }
}

impl Origin {
    pub fn join(self, other: Self) -> Self {
        if self == other { self } else { Self::Unknown }
    }
}

impl Number {
    pub fn real(dtype: DType, real: Word) -> Self {
        Self { dtype, real, imaginary: None }
    }

    /// Zero or one, or any integer that `dtype` holds. Not for 16-bit floats.
    pub fn constant(dtype: DType, value: i64) -> Self {
        let part = dtype.part();
        let bits = if part.is_float() {
            part.float_bits(value as f64)
        } else {
            part.truncate(value as u64)
        };
        let imaginary = (dtype.part_count() == 2).then_some(Word::ZERO);
        Self { dtype, real: Word::Constant(bits), imaginary }
    }

    pub fn float(value: f64) -> Self {
        Self::real(DType::Float64, Word::Constant(value.to_bits()))
    }
}

impl Operand {
    pub fn new(ty: Type, words: Vec<Word>) -> Self {
        Self { ty, words, strength: Strength::Plain, origin: Origin::Unknown, is_stable: false }
    }

    pub fn none() -> Self {
        Self::new(Type::None, Vec::new())
    }

    pub fn int(word: Word) -> Self {
        Self::new(Type::INT, vec![word])
    }

    pub fn bool(word: impl Into<Word>) -> Self {
        Self::new(Type::BOOL, vec![word.into()])
    }

    pub fn range(start: Word, stop: Word, step: Word) -> Self {
        Self::new(Type::Range, vec![start, stop, step])
    }

    /// The value whose words are all zero.
    pub fn zero(ty: &Type) -> Self {
        Self { is_stable: true, ..Self::new(ty.clone(), vec![Word::ZERO; ty.word_count()]) }
    }

    pub fn library(name: &str) -> Self {
        Static::Library(name.into()).into()
    }

    /// A type as a value.
    pub fn class(ty: Type) -> Self {
        Static::Type(Arc::new(ty)).into()
    }

    /// Lays `members` end to end, in the type that `make` makes of theirs.
    pub fn compose(members: &[Self], make: impl FnOnce(Arc<[Type]>) -> Type) -> Self {
        let owning = || members.iter().filter(|member| member.ty.has_owners());
        let strengths = members.iter().map(|member| member.strength.widening());
        Self {
            ty: make(members.iter().map(|member| member.ty.clone()).collect()),
            words: members.iter().flat_map(|member| &member.words).copied().collect(),
            strength: match strengths.clone().all(|strength| strength == Strength::Plain) {
                true => Strength::Plain,
                false => Strength::Members(strengths.collect()),
            },
            origin: owning().map(|it| it.origin).reduce(Origin::join).unwrap_or(Origin::Unknown),
            is_stable: owning().all(|member| member.is_stable),
        }
    }

    pub fn tuple(items: &[Self]) -> Self {
        Self::compose(items, |types| Type::Tuple(None, types))
    }

    /// A tuple of `items`, or a global list of them if this is one.
    pub fn with_items(&self, items: &[Self]) -> Self {
        let class = match &self.ty {
            Type::Tuple(class, _) if self.ty.is_frozen_list() => class.clone(),
            _ => None,
        };
        Self::compose(items, |types| Type::Tuple(class, types))
    }

    pub fn ints(words: &[Word]) -> Self {
        Self {
            is_stable: true,
            ..Self::new(Type::tuple(vec![Type::INT; words.len()]), words.into())
        }
    }

    pub fn internal(kind: Internal, members: &[Self]) -> Self {
        Self::compose(members, |types| Type::Internal(kind, types))
    }

    /// Says that it lies in the memory of `base`, as a view does.
    pub fn within(self, base: &Self) -> Self {
        Self { origin: base.origin, is_stable: base.is_stable, ..self }
    }

    /// The same value in another type.
    pub fn converted(&self, ty: Type, words: Vec<Word>) -> Self {
        Self { strength: self.strength.widening(), ..Self::new(ty, words).within(self) }
    }

    /// The value in an optional, which means something only if the first word is true.
    pub fn payload(&self) -> Self {
        self.converted(self.ty.inner()[0].clone(), self.words[1..].into())
    }

    pub fn members(&self) -> Vec<Self> {
        let mut rest = &self.words[..];
        let member = |(position, ty): (usize, &Type)| {
            let words = rest.split_off(..ty.word_count()).unwrap_or_default();
            let strength = match &self.strength {
                Strength::Members(all) => all.get(position).cloned().unwrap_or_default(),
                _ => Strength::Plain,
            };
            Self { strength, ..Self::new(ty.clone(), words.into()).within(self) }
        };
        self.ty.members().iter().enumerate().map(member).collect()
    }

    /// Each of [`Type::alternatives`]. Only the words of the one that it is mean anything.
    pub fn alternatives(&self) -> Vec<Self> {
        match self.ty {
            Type::Internal(Internal::Choice, _) => self.members().split_off(1),
            _ => vec![self.clone(); self.ty.alternatives().len()],
        }
    }

    /// The items of a tuple, or else the value alone.
    pub fn one_or_many(self) -> Vec<Self> {
        if let Type::Tuple(..) = self.ty { self.members() } else { vec![self] }
    }

    pub fn dtype(&self) -> Option<DType> {
        self.ty.dtype()
    }

    /// The dtype of a number, or of an array's elements.
    pub fn element_dtype(&self) -> Option<DType> {
        self.dtype().or_else(|| self.array()?.element.dtype())
    }

    pub fn number(&self) -> Option<Number> {
        let dtype = self.dtype()?;
        Some(Number { dtype, real: self.words[0], imaginary: self.words.get(1).copied() })
    }

    /// The type of an array, or of the one that an array expression would give.
    pub fn array(&self) -> Option<&ArrayType> {
        match &self.ty {
            Type::Array(array) => Some(array),
            Type::Internal(Internal::Fused(formula), _) => Some(&formula.array),
            _ => None,
        }
    }

    /// The dtype of a record or of a structured array.
    pub fn record_type(&self) -> Option<&Arc<RecordType>> {
        match &self.ty {
            Type::Record(record, _)
            | Type::Array(ArrayType { element: crate::Element::Record(record), .. }) => {
                Some(record)
            }
            _ => None,
        }
    }

    /// The type that it has once it has been computed.
    pub fn computed_type(&self) -> Type {
        match (self.array(), &self.ty) {
            (Some(array), _) => Type::Array(array.clone()),
            (_, Type::Text(..)) => Type::Str,
            (_, Type::Internal(Internal::Stored, members)) => members[0].clone(),
            (_, ty) => started(ty),
        }
    }

    /// The extents of an array or an array expression. Anything else has none.
    pub fn shape(&self) -> &[Word] {
        match &self.ty {
            Type::Array(array) => &self.words[2..2 + array.ndim],
            Type::Internal(Internal::Fused(formula), _) => &self.words[..formula.array.ndim],
            _ => &[],
        }
    }

    /// Says that an array's extents are these, which keeps their constants and identities.
    pub fn with_shape(mut self, shape: &[Word]) -> Self {
        self.words[2..2 + shape.len()].copy_from_slice(shape);
        self
    }

    /// The strides of an array in bytes. The one that its layout fixes is a constant.
    pub fn strides(&self) -> Vec<Word> {
        let Type::Array(array) = &self.ty else { return Vec::new() };
        let mut strides = self.words[2 + array.ndim..].to_vec();
        if let Some(axis) = array.layout.axes(array.ndim).next()
            && array.layout != Layout::Any
        {
            strides[axis] = Word::int(array.element.bytes() as i64);
        }
        strides
    }

    pub fn is_literal(&self) -> bool {
        self.strength == Strength::Literal
    }

    pub fn literal_if(self, is_literal: bool) -> Self {
        if is_literal { Self { strength: Strength::Literal, ..self } } else { self }
    }

    pub fn constant_int(&self) -> Option<i128> {
        let dtype = self.dtype().filter(|dtype| is_integral(*dtype))?;
        Some(dtype.part().to_integer(self.words.first()?.bits()?))
    }

    /// `None` unless all its words are known, and it refers to no memory but that of constants.
    pub fn as_constant(&self) -> Option<Constant> {
        let words: Vec<_> = self.words.iter().map(|word| word.bits()).collect::<Option<_>>()?;
        let is_address = |(scalar, word): (Scalar, &u64)| {
            scalar == Scalar::Ptr && *word != 0 && literals::bytes_from(*word).is_none()
        };
        (!self.ty.scalars().into_iter().zip(&words).any(is_address)).then(|| Constant {
            ty: self.ty.clone(),
            words,
            is_literal: self.is_literal(),
        })
    }
}

/// A type once the generator that leads it has a frame.
fn started(ty: &Type) -> Type {
    match ty {
        Type::Internal(Internal::Unstarted(id), arguments) => {
            Type::Generator(*id, arguments.clone())
        }
        Type::Internal(kind @ (Internal::Enumerate | Internal::Zip), members) => {
            Type::Internal(kind.clone(), members.iter().map(started).collect())
        }
        other => other.clone(),
    }
}

impl From<&Constant> for Operand {
    fn from(constant: &Constant) -> Self {
        let words = constant.ty.scalars().into_iter().zip(&constant.words);
        let words = words.map(|(scalar, word)| Word::Constant(scalar.truncate(*word))).collect();
        Self { origin: Origin::Shared, is_stable: true, ..Self::new(constant.ty.clone(), words) }
            .literal_if(constant.is_literal)
    }
}

impl From<i64> for Operand {
    fn from(value: i64) -> Self {
        Self::int(Word::int(value))
    }
}

impl From<Number> for Operand {
    fn from(Number { dtype, real, imaginary }: Number) -> Self {
        Self::new(Type::Number(dtype), [real].into_iter().chain(imaginary).collect())
    }
}

impl From<Static> for Operand {
    fn from(value: Static) -> Self {
        Self::new(Type::Static(value), Vec::new())
    }
}
