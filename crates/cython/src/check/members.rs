//! Names, attributes and subscripts, each resolved to the [`Target`] that it denotes.

use super::cpp;
use hotloop_ir::{DType, ErrorKind, Scalar};
use hotloop_lower::Arithmetic;
use hotloop_syntax::ast::{self, Constant, ExprKind};

use super::rules::{
    Place, axis_entry, axis_index, built, c_methods, cast, checks_view, choose, coerce,
    compare_as_truth, displaced, element_place, field_place, function_value, held, in_c, length_of,
    named_functions, read_place, to_object, to_pointer, view_attribute, view_element, view_slice,
    with_attribute,
};
use super::targets::{Target, c_global, fetch, global_target};
use super::{Context, ExprChecker, Locals, Result, Steps};
use crate::model::containers::item_type;
use crate::model::convertible::is_convertible;
use crate::model::lookup::as_type;
use crate::model::magic::Magic;
use crate::model::symbols::{ClassId, Function, FunctionKind, ScopeId, Symbol, Value as Literal};
use crate::model::types::{ObjectClass, Type, View};
use crate::resolve::{Origin, VariableId};
use crate::typed::{
    Axis, Candidate, Expr, Functions, Kind, MemoryOp, NO_SLICE, NumberOp, Repr, Test, Text,
};
use crate::used_at;

/// The value whose member or item is wanted, and where it came from.
pub struct Base {
    pub value: Expr,
    variable: Option<VariableId>,
    /// `Some` if it was read from memory, with whether that is `const`.
    memory: Option<bool>,
}

impl From<Expr> for Base {
    fn from(value: Expr) -> Self {
        Self { value, variable: None, memory: None }
    }
}

pub fn target_of(cx: &ExprChecker, written: &ast::Expr) -> Result<Target> {
    let this = cx.at(written.span);
    if let Some(symbol) = cx.names.symbol(written)
        && let Some(target) = declared_target(&this, symbol, written)?
    {
        return Ok(target);
    }
    match &written.kind {
        _ if let Some(id) = cx.names.variable(written) => {
            Ok(cx.cpp_place(id).map_or(Target::Variable(id), Target::Place))
        }
        ExprKind::Name(name)
            if name == "__class__"
                && let Some(class) = own_class(&this)? =>
        {
            Ok(class.into())
        }
        ExprKind::Name(name) => Ok(global_target(&this, name)),
        ExprKind::Attribute { value, attr } => attribute(&this, value, attr),
        ExprKind::Subscript { value, slice } => subscript(&this, value, slice).map(Target::Place),
        ExprKind::Call { .. } => Ok(Target::Place(cpp::as_place(cx, cx.expression(written)?))),
        _ => cx.expression(written).map(Target::from),
    }
}

/// `None` if Python must look the name up.
fn declared_target(cx: &Context, symbol: &Symbol, written: &ast::Expr) -> Result<Option<Target>> {
    let value = match symbol.clone() {
        Symbol::Variable(id) => return Ok(Some(Target::Place(c_global(cx, id)))),
        Symbol::Broken(error) => return Err(used_at(&error, cx.span)),
        // In C, a member of an enum is an `int` if that holds it.
        Symbol::Constant(Literal::Int(number), Some(ty @ Type::Enum(..)))
            if i32::try_from(number).is_ok() =>
        {
            cx.compute(NumberOp::Constant(number as u64), ty, DType::Int32, [])
        }
        Symbol::Constant(value, Some(ty)) => cast(cx, cx.literal(value), &ty)?,
        Symbol::Constant(value, None) => cx.written(value),
        Symbol::Function(functions) => named_functions(cx, &functions),
        Symbol::Overloads(all) => cpp::function_value(cx, &all)?,
        Symbol::Type(ty) => match ty.specialise(&cx.function.specialisation) {
            Type::Object { class, .. } => cx.class_object(class),
            Type::Enum(id, _) if cx.declarations[id].is_visible => return Ok(None),
            _ if is_python_name(cx, written) => return Ok(None),
            ty => {
                let name = cx.declarations.type_name(&ty);
                return Err(cx.error(format!("`{name}` is a C type, and not a value")));
            }
        },
        Symbol::Module(_) if is_python_name(cx, written) => return Ok(None),
        Symbol::Module(scope) => {
            let name = &cx.declarations[scope].name;
            let error = cx.error(format!("`{name}` is only cimported, so it is no object"));
            return Err(error.with_help("to use its Python names, `import` it too"));
        }
        Symbol::Special(name) if Magic::named(&name) == Some(Magic::Null) => {
            cx.literal(Literal::Null)
        }
        Symbol::Special(name) => {
            return Err(cx.error(format!("`cython.{name}` cannot be used as a value")));
        }
    };
    Ok(Some(value.into()))
}

/// Whether the module also binds, in Python, the first part of this dotted name. An inline function
/// of a `.pxd` file has the globals of the module that uses it.
pub fn is_python_name(cx: &Context, written: &ast::Expr) -> bool {
    written
        .as_path()
        .is_some_and(|path| cx.declarations[ScopeId::MAIN].python_names.contains(path[0]))
}

/// The type that `written` names, unless a variable hides it.
pub fn named_type(cx: &Locals, written: &ast::Expr) -> Option<Type> {
    let mut root = written;
    while let ExprKind::Attribute { value, .. } | ExprKind::Subscript { value, .. } = &root.kind {
        root = value;
    }
    as_type(cx.declarations, cx.function.environment(), written)
        .filter(|_| cx.names.variable(root).is_none())
}

/// The class that the function is defined in.
pub fn own_class(cx: &Context) -> Result<Option<Expr>> {
    let [outermost, inner @ ..] = &cx.function.enclosing[..] else { return Ok(None) };
    if let Some(class) = cx.function.class {
        return Ok(Some(Expr { ty: Type::OBJECT, ..cx.class_object(ObjectClass::Class(class)) }));
    }
    let member =
        |outer, name: &String| read_place(cx, Place::Attribute(outer, cx.function.mangled(name)));
    inner.iter().try_fold(read_place(cx, Place::Global(outermost.clone()))?, member).map(Some)
}

pub fn base_of(cx: &ExprChecker, written: &ast::Expr) -> Result<Base> {
    base_at(cx, written, target_of(cx, written)?)
}

fn base_at(cx: &Locals, written: &ast::Expr, target: Target) -> Result<Base> {
    let (variable, memory) = match target {
        Target::Variable(id) => (Some(id), None),
        Target::Place(Place::Memory { is_const, .. }) => (None, Some(is_const)),
        _ => (None, None),
    };
    Ok(Base { value: fetch(&cx.at(written.span), written, target, false)?, variable, memory })
}

/// The base as an object that stays alive while other code runs.
pub fn kept(cx: &Context, base: Base) -> Result<Expr> {
    if base.value.ty.is_object() && base.memory.is_some() {
        Ok(held(cx, base.value))
    } else {
        to_object(cx, base.value)
    }
}

/// The value of `base`, or a failure if that is `None`.
fn present(cx: &Locals, base: &Base, kind: ErrorKind, message: impl Into<String>) -> Expr {
    // Callers check `cx`, and the `not None` parameters of a `def`.
    let is_checked = |id: VariableId| {
        let (variable, function) = (&cx.names[id], cx.function);
        matches!(variable.origin, Origin::Parameter(at) if !function.parameters[at].accepts_none && (function.kind == FunctionKind::Def || at == 0 && function.class.is_some()))
            && variable.usage.assignments == 0
            && !variable.usage.is_volatile
    };
    let value = base.value.clone();
    if base.variable.is_some_and(is_checked) {
        value
    } else {
        cx.check(value, Test::IsNone, kind, message)
    }
}

fn attribute(cx: &ExprChecker, owner: &ast::Expr, name: &str) -> Result<Target> {
    match cx.names.symbol(owner) {
        Some(Symbol::Type(Type::Object { class: ObjectClass::Class(class), .. }))
            if let Some(methods) = c_methods(cx, *class, name, None) =>
        {
            return Ok(methods.into());
        }
        Some(Symbol::Module(scope)) if !is_python_name(cx, owner) => {
            let error =
                cx.error(format!("`{}` does not declare `{name}`", cx.declarations[*scope].name));
            return Err(
                error.with_help("it is only cimported: to use its Python names, `import` it too")
            );
        }
        _ => {}
    }
    let whole = target_of(cx, owner)?;
    let part = ["real", "imag"]
        .iter()
        .position(|part| *part == name)
        .map(|part| Target::Part(whole.clone().into(), part));
    let base = base_at(cx, owner, whole)?;
    Ok(match part.filter(|_| matches!(base.value.ty, Type::Complex(_))) {
        Some(part) => part,
        None if let Some(member) = c_member(cx, &base, name)? => Target::Place(member),
        None => Target::Place(Place::Attribute(kept(cx, base)?, cx.function.mangled(name))),
    })
}

/// `None` if Python must look the attribute up.
pub fn c_member(cx: &Locals, base: &Base, name: &str) -> Result<Option<Place>> {
    let (value, part) = (&base.value, ["real", "imag"].iter().position(|part| *part == name));
    Ok(Some(match &value.ty {
        Type::SoftComplex if let Some(part) = part => {
            Place::Value(cx.apply(NumberOp::Part(part), Type::DOUBLE, [value.clone()]))
        }
        ty if ty.is_real()
            && let Some(part) = part =>
        {
            let ty = ty.widest(&Type::INT);
            Place::Value(if part == 0 {
                cast(cx, value.clone(), &ty)?
            } else {
                cx.constant(ty, 0).after(vec![value.clone()])
            })
        }
        Type::View(view) => {
            return Ok(view_attribute(cx, &with_attribute(cx, value.clone(), name), view, name)?
                .map(Place::Value));
        }
        Type::Object { class: ObjectClass::Class(class), .. } => {
            return instance_member(cx, *class, base, name);
        }
        ty if ty.pointee().unwrap_or(ty).as_class().is_some() => {
            return cpp::field(cx, value, name);
        }
        ty if !value.is_run()
            && let Type::Struct(id) = ty.pointee().unwrap_or(ty) =>
        {
            let record = &cx.declarations[*id];
            let Some(field) = record.fields.iter().find(|field| field.name == name) else {
                // Such a struct is a dict to Python.
                if matches!(name, "get" | "items" | "keys" | "values")
                    && is_convertible(cx.declarations, &value.ty)
                {
                    return Ok(None);
                } else if !record.is_complete {
                    cx.size_of(&Type::Struct(*id))?;
                }
                return Err(cx.error(format!("`{}` has no field `{name}`", record.name)));
            };
            field_place(cx, value.clone(), field, base.has_const_items())?
        }
        _ => return Ok(None),
    }))
}

fn instance_member(cx: &Locals, class: ClassId, base: &Base, name: &str) -> Result<Option<Place>> {
    let declared = &cx.declarations[class];
    let name = cx.declarations.as_declared(class, name);
    let accessor = |parameters: usize| {
        let is_it = |it: &Function| it.name == name && it.parameters.len() == parameters;
        declared.properties.iter().copied().find(|id| is_it(&cx.declarations[*id]))
    };
    // Only `nonecheck=False` in so many words turns the test off.
    let object = || match cx.directives.nonecheck {
        Some(false) => base.value.clone(),
        _ => {
            let message = format!("'NoneType' object has no attribute '{name}'");
            present(cx, base, ErrorKind::Attribute, message)
        }
    };
    Ok(Some(match (declared.field(name), accessor(1)) {
        (Some(field), _) => cpp::unwrapped(
            cx,
            field_place(cx, object(), field, false)?,
            cpp::Holder::Attribute,
            name,
        ),
        (_, Some(getter)) => Place::Property { object: object(), getter, setter: accessor(2) },
        _ if declared.methods_named(name).next().is_none() => return Ok(None),
        _ => {
            let receiver = kept(cx, Base { value: object(), ..*base })?;
            return Ok(c_methods(cx, class, name, Some(receiver)).map(Place::Value));
        }
    }))
}

pub fn subscript(cx: &ExprChecker, owner: &ast::Expr, index: &ast::Expr) -> Result<Place> {
    let (base, is_slice) = (base_of(cx, owner)?, matches!(index.kind, ExprKind::Slice { .. }));
    match (&base.value.ty, &base.value.kind) {
        (Type::View(view), _) => return view_subscript(cx, &base, view, index.as_elements()),
        (_, Kind::Functions(functions)) => {
            return specialisation(cx, functions, index).map(Place::Value);
        }
        (Type::Cpp(_), _) if !is_slice && cpp::has_index(cx, &base.value)? => {
            return cpp::index(cx, &base.value, cx.expression(index)?);
        }
        (Type::Pointer { .. } | Type::Array(..), _) if is_slice => {
            return pointer_slice(cx, base.value, index, false).map(Place::Slice);
        }
        (Type::Pointer { target: ty, .. } | Type::Array(ty, _), _) => {
            let (ty, is_const) = ((**ty).clone(), base.has_const_items());
            // The first element of a class needs no size, which an abstract one may lack.
            if ty.holds_class() && matches!(index.kind, ExprKind::Constant(Constant::Int(0))) {
                return Ok(Place::Memory { address: to_pointer(cx, base.value)?, ty, is_const });
            }
            cx.size_of(&ty)?;
            let address =
                displaced(cx, base.value, cx.expression_for(index, Some(&Type::SSIZE_T))?, false)?;
            return element_place(cx, ty, address, is_const);
        }
        _ => {}
    }
    let key = cx.expression(index)?;
    if let Some(element) = buffer_element(cx, &base, &key)? {
        return Ok(element);
    }
    let (ty, position) = (base.value.ty.clone(), key.as_literal().and_then(Literal::as_integer));
    if let (Type::Tuple(types), Some(&Literal::Int(position))) = (&ty, key.as_literal()) {
        let position =
            usize::try_from(if position < 0 { position + types.len() as i128 } else { position });
        let offsets = cx.declarations.lay_out(types.iter(), 0).0;
        let item = position.ok().and_then(|position| types.iter().zip(offsets).nth(position));
        let (ty, offset) = item.ok_or_else(|| cx.error("this index is outside the C tuple"))?;
        return Ok(Place::memory(ty, cx.field(base.value, ty, offset)));
    }
    let object = kept(cx, base)?;
    if let Some(text) = Text::of(&ty)
        && key.ty.is_integer()
        && key.ty.scalar().is_some_and(|it| it != Scalar::U64 || key.as_literal().is_none())
    {
        return Ok(Place::Character { text, object, index: coerce(cx, key, &Type::SSIZE_T)? });
    }
    let ty = if is_slice { ty.sliced() } else { item_type(cx.declarations, &ty, position) };
    Ok(Place::Item { object, key: built(cx, key)?, ty })
}

/// The element of an `ndarray[...]` variable, if `key` is one C integer for each axis.
fn buffer_element(cx: &Locals, base: &Base, key: &Expr) -> Result<Option<Place>> {
    let Some(buffer) = base.variable.and_then(|id| cx.variables.borrow().get(id).buffer) else {
        return Ok(None);
    };
    let Type::View(view) = cx.variable_type(buffer) else { return Ok(None) };
    let indices = match &key.kind {
        Kind::Display(items) if key.ty == Type::TUPLE => items,
        _ => std::slice::from_ref(key),
    };
    let indices: Vec<_> = indices.iter().map(|index| in_c(cx, index.clone())).collect();
    if indices.len() != view.ndim.into() || !indices.iter().all(|index| index.ty.is_integer()) {
        return Ok(None);
    }
    let value = cx.read_variable(buffer)?.after(vec![base.value.clone()]);
    let value = if checks_view(cx, true) {
        let message = "'NoneType' object is not subscriptable";
        present(cx, &Base { value, ..*base }, ErrorKind::Type, message)
    } else {
        value
    };
    // Its address may be taken for writing, though the buffer was asked for as read-only.
    view_element(cx, value, &View { is_const: false, ..(*view).clone() }, indices).map(Some)
}

fn view_subscript(
    cx: &ExprChecker,
    base: &Base,
    view: &View,
    indices: &[ast::Expr],
) -> Result<Place> {
    let count =
        |holds: fn(&ExprKind) -> bool| indices.iter().filter(|index| holds(&index.kind)).count();
    let consumed = indices.len()
        - count(|it| matches!(it, ExprKind::Constant(Constant::None | Constant::Ellipsis)));
    let Some(mut skipped) = usize::from(view.ndim).checked_sub(consumed) else {
        let name = cx.declarations.type_name(&base.value.ty);
        return Err(cx.error(format!("there are too many indices for `{name}`")));
    };
    let gives_element = skipped == 0
        && count(|it| matches!(it, ExprKind::Slice { .. } | ExprKind::Constant(Constant::None)))
            == 0;
    let value = match checks_view(cx, gives_element) {
        true if gives_element => {
            present(cx, base, ErrorKind::Type, "Cannot index None memoryview slice")
        }
        true => present(cx, base, ErrorKind::Type, NO_SLICE),
        false => base.value.clone(),
    };
    let index = |written| cx.expression_for(written, Some(&Type::SSIZE_T));
    if gives_element && consumed == indices.len() {
        return view_element(cx, value, view, indices.iter().map(index).collect::<Result<_>>()?);
    }
    let (mut axes, mut operands) = (Vec::new(), vec![value]);
    for written in indices {
        axes.push(match &written.kind {
            ExprKind::Constant(Constant::Ellipsis) => Axis::Skip(std::mem::take(&mut skipped)),
            ExprKind::Constant(Constant::None) => Axis::New,
            ExprKind::Slice { lower, upper, step } => {
                let parts =
                    [slice_bound(cx, lower)?, slice_bound(cx, upper)?, slice_bound(cx, step)?];
                let axis = Axis::Slice(parts.each_ref().map(Option::is_some));
                operands.extend(parts.into_iter().flatten());
                axis
            }
            _ => {
                let (indexing, position) = axis_index(cx, index(written)?)?;
                operands.push(position);
                Axis::Index(indexing)
            }
        });
    }
    view_slice(cx, view, axes, operands)
}

/// `view.shape[k]` or `view.strides[k]` for a literal `k`, which needs no array.
pub fn shape_entry(cx: &ExprChecker, owner: &ast::Expr, index: &ast::Expr) -> Result<Option<Expr>> {
    let (ExprKind::Attribute { value, attr }, ExprKind::Constant(Constant::Int(axis))) =
        (&owner.kind, &index.kind)
    else {
        return Ok(None);
    };
    if attr != "shape" && attr != "strides"
        || value.as_path().is_none()
        || cx.names.symbol(value).is_some()
    {
        return Ok(None);
    }
    let value = base_of(cx, value)?.value;
    let Type::View(view) = value.ty.clone() else { return Ok(None) };
    let axis = usize::try_from(*axis).unwrap_or(usize::MAX);
    Ok(Some(axis_entry(cx, with_attribute(cx, value, attr), &view, attr, axis)))
}

/// One part of a slice, as an index. `None` counts as left out.
pub fn slice_bound(cx: &ExprChecker, bound: &Option<Box<ast::Expr>>) -> Result<Option<Expr>> {
    let value =
        bound.as_ref().map(|bound| cx.expression_for(bound, Some(&Type::SSIZE_T))).transpose()?;
    value
        .filter(|value| !value.is_none())
        .map(|value| coerce(cx, value, &Type::SSIZE_T))
        .transpose()
}

/// `pointer[start:stop]`. With `is_text`, a negative bound counts from the terminating zero.
pub fn pointer_slice(
    cx: &ExprChecker,
    base: Expr,
    slice: &ast::Expr,
    is_text: bool,
) -> Result<Expr> {
    let ExprKind::Slice { lower, upper, step: None } = &slice.kind else {
        return Err(cx.error("only a loop can take a slice with a step of a pointer or a C array"));
    };
    let mut steps = Steps::default();
    let (base, start) =
        (steps.bind(base), steps.bind(slice_bound(cx, lower)?.unwrap_or_else(|| cx.index(0))));
    let at_least_zero = |number| cx.apply(NumberOp::Max, Type::SSIZE_T, [number, cx.index(0)]);
    let text_length = || length_of(cx, to_pointer(cx, base.clone())?);
    let stop = steps.bind(match (slice_bound(cx, upper)?, &base.ty) {
        (Some(stop), _) => stop,
        (None, Type::Array(_, length)) => cx.index((*length).into()),
        (None, ty) if ty.is_string() => text_length()?,
        (None, _) => return Err(cx.error("a slice of a pointer needs an end")),
    });
    let mut in_text = |bound: Expr| -> Result<Expr> {
        let is_negative = if is_text {
            compare_as_truth(cx, ast::CmpOp::Lt, bound.clone(), cx.index(0))?
        } else {
            cx.flag(false)
        };
        let from_end =
            || Ok(at_least_zero(cx.on_indices(Arithmetic::Add, [bound.clone(), text_length()?])));
        Ok(steps.bind(choose(cx, is_negative, None, from_end, || Ok(bound.clone()))?))
    };
    let (start, stop) = (in_text(start)?, in_text(stop)?);
    let count = at_least_zero(cx.on_indices(Arithmetic::Subtract, [stop, start.clone()]));
    let first = displaced(cx, base, start, false)?;
    Ok(Expr {
        repr: Repr::Run(count.constant()),
        ..cx.apply(MemoryOp::Run, first.ty.clone(), [first, count])
    }
    .after(steps.0))
}

/// `function[types]`.
fn specialisation(cx: &Locals, functions: &Functions, index: &ast::Expr) -> Result<Expr> {
    let types: Option<Vec<_>> =
        index.as_elements().iter().map(|written| named_type(cx, written)).collect();
    let types = types.ok_or_else(|| cx.error("a fused function is indexed with types"))?;
    let has_types = |it: &&Candidate| {
        cx.declarations[it.function].specialisation.iter().map(|bound| &bound.ty).eq(&types)
    };
    let chosen = functions
        .candidates
        .iter()
        .find(has_types)
        .ok_or_else(|| cx.error("the function has no specialisation for these types"))?;
    Ok(function_value(cx, Functions { candidates: vec![*chosen], ..functions.clone() }))
}

impl Base {
    fn has_const_items(&self) -> bool {
        if let Type::Pointer { is_const, .. } = self.value.ty {
            is_const
        } else {
            self.memory == Some(true)
        }
    }
}
