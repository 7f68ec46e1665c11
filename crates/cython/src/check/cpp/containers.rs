//! The operations of `vector`, `string` and the smart pointers that are a few loads, and so need no
//! call. A loop over them can then run in lanes.
//!
//! They rely on the layouts of libstdc++, which its ABI fixes. A probe confirms the library, its mode
//! and the size of the class, and under any other they go through wrappers as all else does.

use hotloop_ir::CompareOp;
use hotloop_lower::Arithmetic;

use super::invoke::Invoke;
use super::values::address_of;
use crate::check::rules::{Place, coerce, displaced, number_as};
use crate::check::{Context, Result, Steps};
use crate::headers::cpp::Form;
use crate::model::cpp::layout::traits_of;
use crate::model::cpp::standard::standard_class;
use crate::model::cpp::{Argument, Standard};
use crate::model::types::{Integer, Type};
use crate::typed::{Coercion, Expr, MemoryOp, StmtKind};

/// A container whose elements lie side by side.
pub(super) struct Contiguous {
    pub element: Argument,
    /// The offset of the pointer to its first element.
    data: u32,
    extent: Extent,
}

#[derive(Clone, Copy, PartialEq)]
enum Extent {
    /// The number of elements is at this offset.
    Count(u32),
    /// The second word points past the elements, and the third past the room for them.
    End,
}

fn has_size(cx: &Context, ty: &Type, bytes: u32) -> bool {
    traits_of(cx.declarations, ty)
        .is_ok_and(|it| it.is_library_known && it.layout.size == bytes || it.is_guess)
}

impl Contiguous {
    pub fn of(cx: &Context, ty: &Type) -> Option<Self> {
        let (class, character) = (ty.as_class()?, Argument::from(Type::Int(Integer::Char)));
        let (element, data, extent, bytes) = match standard_class(cx.declarations, class)? {
            Standard::String => (character, 0, Extent::Count(8), 32),
            Standard::StringView => (character, 8, Extent::Count(0), 16),
            Standard::Vector(element) if class.arguments.len() == 1 => {
                (element.clone(), 0, Extent::End, 24)
            }
            _ => return None,
        };
        (has_size(cx, ty, bytes) && cx.size_of(&element.ty).is_ok_and(|it| it > 0))
            .then_some(Self { element, data, extent })
    }

    fn pointer_at(&self, cx: &Context, container: &Expr, offset: u32) -> Expr {
        let pointer = self.element.ty.clone().pointer();
        cx.load(&pointer, cx.field(container.clone(), &pointer, offset))
    }

    pub fn data(&self, cx: &Context, container: &Expr) -> Expr {
        self.pointer_at(cx, container, self.data)
    }

    /// As a `Py_ssize_t`. It uses `container` twice.
    pub fn size(&self, cx: &Context, container: &Expr) -> Result<Expr> {
        if let Extent::Count(offset) = self.extent {
            return Ok(cx.load(&Type::SSIZE_T, cx.field(container.clone(), &Type::SSIZE_T, offset)));
        }
        let ends = [8, 0].map(|at| {
            cx.apply(Coercion::Convert, Type::SSIZE_T, [self.pointer_at(cx, container, at)])
        });
        let (bytes, stride) =
            (cx.on_indices(Arithmetic::Subtract, ends), cx.size_of(&self.element.ty)?);
        Ok(match stride.is_power_of_two() {
            true => cx.on_indices(Arithmetic::ShiftRight, [bytes, cx.index(stride.ilog2().into())]),
            false => cx.on_indices(Arithmetic::Divide, [bytes, cx.index(stride.into())]),
        })
    }

    fn at(&self, cx: &Context, container: &Expr, index: Expr, steps: Steps) -> Result<Place> {
        let address = displaced(cx, self.data(cx, container), index, false)?;
        Ok(Place::memory(&self.element.ty, address.after(steps.0)))
    }

    /// Stores a value that is plain bytes, unless the vector must grow.
    fn push_back(
        &self,
        cx: &Context,
        vector: &Expr,
        value: Expr,
        mut steps: Steps,
    ) -> Result<Expr> {
        let value = steps.bind(coerce(cx, value, &self.element.ty)?);
        let end = steps.bind(self.pointer_at(cx, vector, 8));
        let next = displaced(cx, end.clone(), cx.index(1), false)?;
        let stores = [[value.clone(), end.clone()], [next, cx.field(vector.clone(), &end.ty, 8)]];
        let then = stores.map(|operands| cx.evaluate(cx.perform(MemoryOp::Store, operands))).into();
        let grow = Invoke::new(Form::method("push_back"), Type::Void).on(cx, [vector.clone()])?;
        let grow = grow.given(cx, value, &self.element)?.perform(cx);
        let otherwise = vec![cx.statement(StmtKind::Rare(vec![cx.evaluate(grow)]))];
        let test = cx.test(CompareOp::Ne, [end, self.pointer_at(cx, vector, 16)]);
        Ok(cx.block(vec![cx.statement(StmtKind::If { test, then, otherwise })]).after(steps.0))
    }
}

/// `container[index]`, which C++ does not check.
pub(super) fn element(cx: &Context, container: &Expr, index: &Expr) -> Result<Option<Place>> {
    let Some(layout) = Contiguous::of(cx, &container.ty) else { return Ok(None) };
    let mut steps = Steps::default();
    let container = steps.bind(container.clone());
    let index = if index.ty.is_object() {
        coerce(cx, index.clone(), &Type::SIZE_T)?
    } else {
        index.clone()
    };
    // Computing the index may make the container grow.
    let index = steps.bind(coerce(cx, index, &Type::SSIZE_T)?);
    layout.at(cx, &container, index, steps).map(Some)
}

/// The pointer in a `unique_ptr` or a `shared_ptr`.
fn held_pointer(cx: &Context, owner: &Expr) -> Option<Expr> {
    let class = owner.ty.as_class()?;
    let bytes = match (&*cx.declarations[class.class].c_name, &class.arguments[..]) {
        ("std::unique_ptr", [_]) => 8,
        ("std::shared_ptr", [_]) => 16,
        _ => return None,
    };
    let Argument { ty: target, is_const, .. } = &class.arguments[0];
    let pointer = Type::Pointer { target: target.clone().into(), is_const: *is_const };
    has_size(cx, &owner.ty, bytes).then(|| cx.load(&pointer, address_of(cx, owner.clone())))
}

/// `*owner`.
pub(super) fn pointee(cx: &Context, owner: &Expr) -> Result<Option<Place>> {
    Ok(held_pointer(cx, owner).and_then(|address| match address.ty.clone() {
        Type::Pointer { target, is_const } => {
            Some(Place::Memory { ty: (*target).clone(), address, is_const })
        }
        _ => None,
    }))
}

/// A call of the method with this name in C++.
pub(super) fn method(
    cx: &Context,
    object: &Expr,
    name: &str,
    values: &[Expr],
) -> Result<Option<Place>> {
    const NAMES: &[&str] =
        &["back", "c_str", "data", "empty", "front", "length", "push_back", "size"];
    if let ("get", []) = (name, values) {
        return Ok(held_pointer(cx, object)
            .map(|pointer| Place::Value(cx.apply(Coercion::Same, pointer.ty.clone(), [pointer]))));
    }
    let Some(layout) = NAMES.contains(&name).then(|| Contiguous::of(cx, &object.ty)).flatten()
    else {
        return Ok(None);
    };
    let mut steps = Steps::default();
    let object = steps.bind(object.clone());
    let value = match (name, values) {
        ("size" | "length", []) => number_as(cx, layout.size(cx, &object)?, &Type::SIZE_T)?,
        ("empty", []) => cx.bint(cx.test(CompareOp::Eq, [layout.size(cx, &object)?, cx.index(0)])),
        ("data" | "c_str", []) => {
            let data = layout.data(cx, &object);
            cx.apply(Coercion::Same, data.ty.clone(), [data])
        }
        ("front", []) => return layout.at(cx, &object, cx.index(0), steps).map(Some),
        ("back", []) => {
            let last =
                cx.on_indices(Arithmetic::Subtract, [layout.size(cx, &object)?, cx.index(1)]);
            return layout.at(cx, &object, last, steps).map(Some);
        }
        ("push_back", [value])
            if layout.extent == Extent::End && !layout.element.ty.holds_class() =>
        {
            return Ok(Some(Place::Value(layout.push_back(cx, &object, value.clone(), steps)?)));
        }
        _ => return Ok(None),
    };
    Ok(Some(Place::Value(value.after(steps.0))))
}
