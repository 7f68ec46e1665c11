//! Where the value of an expression is, and how C values lie in memory.

use hotloop_ir::{Routine, Scalar, Value};
use hotloop_lower::{self as lower, Number};

use super::{Code, cpp};
use crate::headers::cpp::Mode;
use crate::model::types::view::{self, Form};
use crate::model::types::{Layout, Type, View};
use crate::typed::Expr;

/// A larger struct is copied by a call.
const INLINE_COPY_BYTES: u32 = 64;

/// It owns nothing. An object or a buffer in it is kept alive by a variable, or by a slot of the
/// frame until the end of the statement.
#[derive(Clone, Debug)]
pub enum Val {
    Void,
    /// A real number, a pointer, an object, or the address of a struct, an array or a C tuple.
    Word(Value),
    Complex([Value; 2]),
    /// Two words for a 128-bit integer, or for each part of a `long double`.
    Extended(Vec<Value>),
    View(ViewValue),
    Run {
        address: Value,
        count: Value,
    },
}

#[derive(Clone, Debug)]
pub struct ViewValue {
    /// Null if the view is `None`.
    pub owner: Value,
    pub axes: lower::View,
    /// Where this very view already lies in memory.
    pub home: Option<Value>,
}

/// An operand of an operation, with its value.
pub struct Operand<'a> {
    pub expr: &'a Expr,
    pub value: Val,
}

impl From<Value> for Val {
    fn from(word: Value) -> Self {
        Self::Word(word)
    }
}

impl From<Number> for Val {
    fn from(number: Number) -> Self {
        number.imaginary.map_or(Self::Word(number.real), |part| Self::Complex([number.real, part]))
    }
}

impl From<Layout> for lower::Layout {
    fn from(layout: Layout) -> Self {
        match layout {
            Layout::Strided => Self::Any,
            Layout::C => Self::C,
            Layout::Fortran => Self::F,
        }
    }
}

impl Val {
    /// Its first word, which of a memoryview is the owner.
    pub fn word(&self) -> Value {
        match *self {
            Self::Word(word)
            | Self::Complex([word, _])
            | Self::Run { address: word, .. }
            | Self::View(ViewValue { owner: word, .. }) => word,
            Self::Extended(ref words) => words[0],
            Self::Void => unreachable!("the checker lets nothing use a `void` value"),
        }
    }

    pub fn parts(&self) -> Vec<Value> {
        match self {
            Self::Complex(parts) => parts.into(),
            Self::Extended(words) => words.clone(),
            Self::View(view) => [vec![view.owner], view.axes.parts()].concat(),
            Self::Run { address, count } => vec![*address, *count],
            _ => vec![self.word()],
        }
    }

    /// The reverse of [`Self::parts`].
    pub fn from_parts(code: &mut Code, ty: &Type, parts: &[Value]) -> Self {
        match (ty, parts) {
            (Type::View(view), [owner, axes @ ..]) => {
                Self::View(ViewValue { owner: *owner, axes: axes_of(code, view, axes), home: None })
            }
            _ if ty.is_extended() => Self::Extended(parts.into()),
            (_, &[real, imaginary]) => Self::Complex([real, imaginary]),
            _ => Self::Word(parts[0]),
        }
    }

    /// The value at an address. A struct or an array stays where it is.
    pub fn load(code: &mut Code, ty: &Type, address: Value) -> Self {
        Self::load_in(Form::Compact, code, ty, address)
    }

    /// As [`Self::load`], where a memoryview has this form.
    pub fn load_in(form: Form, code: &mut Code, ty: &Type, address: Value) -> Self {
        if let Type::View(view) = ty {
            let words = registers(ty).into_iter().zip(form.offsets(view.ndim));
            let parts: Vec<_> =
                words.map(|(it, offset)| code.load_at(it, address, offset)).collect();
            let (none, null) = (code.symbol_address(view::NONE), code.null());
            let is_none = code.builder.eq(parts[0], none);
            let owner = code.builder.select(is_none, null, parts[0]);
            let home = (form == Form::Compact).then_some(address);
            return Self::View(ViewValue { owner, axes: axes_of(code, view, &parts[1..]), home });
        }
        let mut parts = Vec::new();
        for scalar in registers(ty) {
            parts.push(code.load_at(scalar, address, parts.len() as u32 * scalar.bytes()));
        }
        if parts.is_empty() { Self::Word(address) } else { Self::from_parts(code, ty, &parts) }
    }

    /// Assigns it to memory that owns what it holds.
    pub fn store(&self, code: &mut Code, ty: &Type, address: Value) {
        self.store_in(Form::Compact, code, ty, address)
    }

    /// As [`Self::store`], where a memoryview has this form.
    pub fn store_in(&self, form: Form, code: &mut Code, ty: &Type, address: Value) {
        match ty {
            Type::Object { .. } => code.api_void(Routine::Assign, &[address, self.word()]),
            Type::View(view) => {
                let old = code.builder.load(Scalar::Ptr, address);
                code.builder.call_routine(Routine::ViewRetain, &[self.word()]);
                self.store_view(form, code, view, address);
                code.builder.call_routine(Routine::ViewRelease, &[old]);
            }
            _ if cpp::assign(code, ty, [address, self.word()], Mode::Lvalue) => {}
            _ => self.store_bits(code, ty, address),
        }
    }

    /// Writes it to memory that owns nothing.
    pub fn store_bits(&self, code: &mut Code, ty: &Type, address: Value) {
        match ty {
            Type::Struct(_) | Type::Cpp(_) | Type::Array(..) | Type::Tuple(_) => {
                copy(code, address, self.word(), ty)
            }
            Type::View(view) => self.store_view(Form::Compact, code, view, address),
            _ => code.store_words(address, &self.parts()),
        }
    }

    /// In memory, only a view that was never assigned has a null owner.
    fn store_view(&self, form: Form, code: &mut Code, view: &View, address: Value) {
        let mut parts = self.parts();
        let (is_none, none) = (code.is_null(parts[0]), code.symbol_address(view::NONE));
        parts[0] = code.builder.select(is_none, none, parts[0]);
        parts.extend(form.suboffsets(view.ndim).map(|_| code.builder.index(view::DIRECT)));
        for (offset, part) in form.offsets(view.ndim).chain(form.suboffsets(view.ndim)).zip(parts) {
            let word = code.builder.offset_by(address, offset.into());
            code.builder.store(word, part);
        }
    }

    /// What a C++ wrapper takes for it. A memoryview is passed by the address of Cython's form of it.
    pub fn for_wrapper(&self, code: &mut Code, ty: &Type) -> Value {
        let Type::View(view) = ty else { return self.word() };
        let address = code.memory(Form::Stored.size(view.ndim));
        self.store_view(Form::Stored, code, view, address);
        address
    }

    /// An address at which it can be read.
    pub fn spill(&self, code: &mut Code, ty: &Type) -> Value {
        match (self, ty) {
            (_, Type::Struct(_) | Type::Cpp(_) | Type::Array(..) | Type::Tuple(_)) => self.word(),
            (Self::View(ViewValue { home: Some(home), .. }), _) => *home,
            _ => self.copied(code, ty),
        }
    }

    /// The address of a copy.
    pub fn copied(&self, code: &mut Code, ty: &Type) -> Value {
        let address = code.memory(code.size_of(ty));
        self.store_bits(code, ty, address);
        address
    }
}

impl Operand<'_> {
    pub fn word(&self) -> Value {
        self.value.word()
    }

    pub fn number(&self) -> Number {
        Number::new(
            self.expr.dtype().expect("the checker has made it a number"),
            &self.value.parts(),
        )
    }

    pub fn spill(&self, code: &mut Code) -> Value {
        self.value.spill(code, &self.expr.ty)
    }
}

fn axes_of(code: &mut Code, view: &View, parts: &[Value]) -> lower::View {
    let item_bytes = code.size_of(&view.element) as usize;
    lower::View::new(&mut code.builder, parts, view.layout.into(), item_bytes)
}

pub fn words(operands: &[Operand]) -> Vec<Value> {
    operands.iter().map(Operand::word).collect()
}

/// The registers that hold a value of this type. A struct, an array or a C tuple has none.
pub fn registers(ty: &Type) -> Vec<Scalar> {
    match (ty, ty.dtype()) {
        (Type::View(view), _) => {
            [vec![Scalar::Ptr; 2], vec![Scalar::I64; 2 * usize::from(view.ndim)]].concat()
        }
        _ if ty.is_extended() => vec![Scalar::U64; if ty.is_real() { 2 } else { 4 }],
        (_, Some(dtype)) => vec![dtype.part(); dtype.part_count()],
        _ => ty.scalar().into_iter().collect(),
    }
}

fn copy(code: &mut Code, to: Value, from: Value, ty: &Type) {
    let bytes = code.size_of(ty);
    if bytes > INLINE_COPY_BYTES {
        let count = code.builder.int(Scalar::U64, bytes.into());
        code.builder.call_routine(Routine::Memmove, &[to, from, count]);
        return;
    }
    let (mut offset, mut pieces) = (0, Vec::new());
    // Copied field by field, a struct can live in registers. Words that straddle the fields of
    // a packed one would stall the loads that follow.
    if let Type::Struct(id) = ty
        && let record = &code.unit.declarations[*id]
        && !record.is_union
        && !record.is_partial
        && record.fields.iter().all(|field| field.ty.scalar().is_some())
    {
        for field in &record.fields {
            pieces.extend(
                field.ty.scalar().map(|it| (field.offset, code.load_at(it, from, field.offset))),
            );
        }
        offset = bytes;
    }
    for scalar in [Scalar::U64, Scalar::U32, Scalar::U16, Scalar::U8] {
        while offset + scalar.bytes() <= bytes {
            pieces.push((offset, code.load_at(scalar, from, offset)));
            offset += scalar.bytes();
        }
    }
    for (offset, piece) in pieces {
        let address = code.builder.offset_by(to, offset.into());
        code.builder.store(address, piece);
    }
}
