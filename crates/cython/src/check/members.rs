//! Names, attributes and subscripts, each resolved to the [`Target`] that it denotes.

use hotloop_ir::{DType, ErrorKind, Scalar};
use hotloop_lower::Arithmetic;
use hotloop_syntax::ast::{self, Constant, ExprKind};

use super::rules::{Place, Steps};
use super::targets::Target;
use super::{Checker, Result};
use crate::model::magic::Magic;
use crate::model::symbols::{ClassId, FunctionKind, Symbol, Value as Literal};
use crate::model::types::{ObjectClass, Type, View};
use crate::resolve::{Origin, VariableId};
use crate::typed::{Axis, Candidate, Expr, Functions, Kind, MemoryOp, NumberOp, Repr, Test, Text};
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

impl Checker<'_> {
    pub(super) fn target(&self, written: &ast::Expr) -> Result<Target> {
        let this = self.at(written.span);
        if let Some(symbol) = self.names.symbol(written)
            && let Some(target) = this.declared(symbol, written)?
        {
            return Ok(target);
        }
        match &written.kind {
            _ if let Some(id) = self.names.variable(written) => Ok(Target::Variable(id)),
            ExprKind::Name(name)
                if name == "__class__"
                    && let Some(class) = this.own_class()? =>
            {
                Ok(class.into())
            }
            ExprKind::Name(name) => Ok(this.global(name)),
            ExprKind::Attribute { value, attr } => this.attribute(value, attr),
            ExprKind::Subscript { value, slice } => this.subscript(value, slice).map(Target::Place),
            _ => self.expression(written).map(Target::from),
        }
    }

    /// `None` if Python must look the name up.
    fn declared(&self, symbol: &Symbol, written: &ast::Expr) -> Result<Option<Target>> {
        let value = match symbol.clone() {
            Symbol::Variable(id) => return Ok(Some(Target::Place(self.c_global(id)))),
            Symbol::Broken(error) => return Err(used_at(&error, self.span)),
            // In C, a member of an enum is an `int` if that holds it.
            Symbol::Constant(Literal::Int(number), Some(ty @ Type::Enum(..)))
                if i32::try_from(number).is_ok() =>
            {
                self.compute(NumberOp::Constant(number as u64), ty, DType::Int32, [])
            }
            Symbol::Constant(value, Some(ty)) => self.cast(self.literal(value), &ty, false)?,
            Symbol::Constant(value, None) => self.written(value),
            Symbol::Function(functions) => self.named_functions(&functions),
            Symbol::Type(ty) => match ty.specialise(&self.function.specialisation) {
                Type::Object { class, .. } => self.class_object(class),
                Type::Enum(id, _) if self.declarations[id].is_visible => return Ok(None),
                _ if self.is_python_name(written) => return Ok(None),
                ty => {
                    return Err(self.error(format!(
                        "`{}` is a C type, and not a value",
                        self.declarations.type_name(&ty)
                    )));
                }
            },
            Symbol::Module(_) if self.is_python_name(written) => return Ok(None),
            Symbol::Module(scope) => {
                let error = self.error(format!(
                    "`{}` is only cimported, so it is no object",
                    self.declarations[scope].name
                ));
                return Err(error.with_help("to use its Python names, `import` it too"));
            }
            Symbol::Special(name) if Magic::named(&name) == Some(Magic::Null) => {
                self.literal(Literal::Null)
            }
            Symbol::Special(name) => {
                return Err(self.error(format!("`cython.{name}` cannot be used as a value")));
            }
        };
        Ok(Some(value.into()))
    }

    /// Whether the module also binds, in Python, the first part of this dotted name.
    pub(super) fn is_python_name(&self, written: &ast::Expr) -> bool {
        written.as_path().is_some_and(|path| {
            self.declarations[self.function.scope].python_names.contains(path[0])
        })
    }

    /// The type that `written` names, unless a variable hides it.
    pub(super) fn named_type(&self, written: &ast::Expr) -> Option<Type> {
        let mut root = written;
        while let ExprKind::Attribute { value, .. } | ExprKind::Subscript { value, .. } = &root.kind
        {
            root = value;
        }
        self.declarations
            .as_type(self.function.environment(), written)
            .filter(|_| self.names.variable(root).is_none())
    }

    /// The class that the function is defined in.
    pub(super) fn own_class(&self) -> Result<Option<Expr>> {
        let [outermost, inner @ ..] = &self.function.enclosing[..] else { return Ok(None) };
        if let Some(class) = self.function.class {
            return Ok(Some(Expr {
                ty: Type::OBJECT,
                ..self.class_object(ObjectClass::Class(class))
            }));
        }
        let member =
            |outer, name: &String| self.read(Place::Attribute(outer, self.function.mangled(name)));
        inner.iter().try_fold(self.read(Place::Global(outermost.clone()))?, member).map(Some)
    }

    pub(super) fn base(&self, written: &ast::Expr) -> Result<Base> {
        self.base_at(written, self.target(written)?)
    }

    fn base_at(&self, written: &ast::Expr, target: Target) -> Result<Base> {
        let (variable, memory) = match target {
            Target::Variable(id) => (Some(id), None),
            Target::Place(Place::Memory { is_const, .. }) => (None, Some(is_const)),
            _ => (None, None),
        };
        Ok(Base { value: self.at(written.span).fetch(written, target, false)?, variable, memory })
    }

    /// The base as an object that stays alive while other code runs.
    pub(super) fn kept(&self, base: Base) -> Result<Expr> {
        if base.value.ty.is_object() && base.memory.is_some() {
            Ok(self.held(base.value))
        } else {
            self.object(base.value)
        }
    }

    /// The value of `base`, or a failure if that is `None`.
    fn present(&self, base: &Base, kind: ErrorKind, message: impl Into<String>) -> Expr {
        // Callers check `self`, and the `not None` parameters of a `def`.
        let is_checked = |id: VariableId| {
            let (variable, function) = (&self.names[id], self.function);
            matches!(variable.origin, Origin::Parameter(at) if !function.parameters[at].accepts_none && (function.kind == FunctionKind::Def || at == 0 && function.class.is_some()))
                && variable.usage.assignments == 0
                && !variable.usage.is_volatile
        };
        let value = base.value.clone();
        if base.variable.is_some_and(is_checked) {
            value
        } else {
            self.check(value, Test::IsNone, kind, message)
        }
    }

    fn attribute(&self, owner: &ast::Expr, name: &str) -> Result<Target> {
        match self.names.symbol(owner) {
            Some(Symbol::Type(Type::Object { class: ObjectClass::Class(class), .. }))
                if let Some(methods) = self.methods(*class, name, None) =>
            {
                return Ok(methods.into());
            }
            Some(Symbol::Module(scope)) if !self.is_python_name(owner) => {
                let error = self.error(format!(
                    "`{}` does not declare `{name}`",
                    self.declarations[*scope].name
                ));
                return Err(error
                    .with_help("it is only cimported: to use its Python names, `import` it too"));
            }
            _ => {}
        }
        let whole = self.target(owner)?;
        let part = ["real", "imag"]
            .iter()
            .position(|part| *part == name)
            .map(|part| Target::Part(whole.clone().into(), part));
        let base = self.base_at(owner, whole)?;
        Ok(match part.filter(|_| matches!(base.value.ty, Type::Complex(_))) {
            Some(part) => part,
            None if let Some(member) = self.c_member(&base, name)? => Target::Place(member),
            None => Target::Place(Place::Attribute(self.kept(base)?, self.function.mangled(name))),
        })
    }

    /// `None` if Python must look the attribute up.
    pub(super) fn c_member(&self, base: &Base, name: &str) -> Result<Option<Place>> {
        let (value, part) = (&base.value, ["real", "imag"].iter().position(|part| *part == name));
        Ok(Some(match &value.ty {
            Type::SoftComplex if let Some(part) = part => {
                Place::Value(self.apply(NumberOp::Part(part), Type::DOUBLE, [value.clone()]))
            }
            ty if ty.is_real()
                && let Some(part) = part =>
            {
                let ty = ty.widest(&Type::INT);
                Place::Value(if part == 0 {
                    self.cast(value.clone(), &ty, false)?
                } else {
                    self.constant(ty, 0).after(vec![value.clone()])
                })
            }
            Type::View(view) => {
                return Ok(self
                    .view_attribute(&self.with_attribute(value.clone(), name), view, name)?
                    .map(Place::Value));
            }
            Type::Object { class: ObjectClass::Class(class), .. } => {
                return self.instance_member(*class, base, name);
            }
            ty if !value.is_run()
                && let Type::Struct(id) = ty.pointee().unwrap_or(ty) =>
            {
                let record = &self.declarations[*id];
                if !record.is_complete {
                    return Err(self
                        .error(format!(
                            "only a C header knows where the fields of `{}` are",
                            record.name
                        ))
                        .with_help("declare it in full, outside the `cdef extern` block"));
                }
                let Some(field) = record.fields.iter().find(|field| field.name == name) else {
                    return Err(self.error(format!("`{}` has no field `{name}`", record.name)));
                };
                Place::Memory {
                    ty: field.ty.clone(),
                    address: self.field(value.clone(), &field.ty, field.offset),
                    is_const: base.has_const_items(),
                }
            }
            _ => return Ok(None),
        }))
    }

    fn instance_member(&self, class: ClassId, base: &Base, name: &str) -> Result<Option<Place>> {
        let declared = &self.declarations[class];
        let property =
            declared.properties.iter().find(|getter| self.declarations[**getter].name == name);
        // Only `nonecheck=False` in so many words turns the test off.
        let object = || match self.directives.nonecheck {
            Some(false) => base.value.clone(),
            _ => self.present(
                base,
                ErrorKind::Attribute,
                format!("'NoneType' object has no attribute '{name}'"),
            ),
        };
        Ok(Some(match (declared.field(name), property) {
            (Some(field), _) => {
                Place::memory(&field.ty, self.field(object(), &field.ty, field.offset))
            }
            (_, Some(&function)) => Place::Value(self.call_function(
                Candidate { function, dispatch: None },
                vec![object()],
                false,
            )?),
            _ if declared.methods_named(name).next().is_none() => return Ok(None),
            _ => {
                return Ok(self
                    .methods(class, name, Some(self.kept(Base { value: object(), ..*base })?))
                    .map(Place::Value));
            }
        }))
    }

    pub(super) fn subscript(&self, owner: &ast::Expr, index: &ast::Expr) -> Result<Place> {
        let (base, is_slice) = (self.base(owner)?, matches!(index.kind, ExprKind::Slice { .. }));
        match (&base.value.ty, &base.value.kind) {
            (Type::View(view), _) => return self.view_subscript(&base, view, index.as_elements()),
            (_, Kind::Functions(functions)) => {
                return self.specialisation(functions, index).map(Place::Value);
            }
            (Type::Pointer { .. } | Type::Array(..), _) if is_slice => {
                return self.run(base.value, index, false).map(Place::Slice);
            }
            (Type::Pointer { target: ty, .. } | Type::Array(ty, _), _) => {
                let (ty, is_const) = ((**ty).clone(), base.has_const_items());
                self.size_of(&ty)?;
                let address = self.displaced(
                    base.value,
                    self.expression_for(index, Some(&Type::SSIZE_T))?,
                    false,
                )?;
                return Ok(Place::Memory { ty, address, is_const });
            }
            _ => {}
        }
        let key = self.expression(index)?;
        if let Some(element) = self.buffer_element(&base, &key)? {
            return Ok(element);
        }
        let (ty, position) =
            (base.value.ty.clone(), key.as_literal().and_then(Literal::as_integer));
        if let (Type::Tuple(types), Some(&Literal::Int(position))) = (&ty, key.as_literal()) {
            let position = usize::try_from(if position < 0 {
                position + types.len() as i128
            } else {
                position
            });
            let offsets = self.declarations.lay_out(types.iter(), 0).0;
            let item = position.ok().and_then(|position| types.iter().zip(offsets).nth(position));
            let (ty, offset) =
                item.ok_or_else(|| self.error("this index is outside the C tuple"))?;
            return Ok(Place::memory(ty, self.field(base.value, ty, offset)));
        }
        let object = self.kept(base)?;
        if let Some(text) = Text::of(&ty)
            && key.ty.is_integer()
            && (key.ty.scalar() != Some(Scalar::U64) || key.as_literal().is_none())
        {
            return Ok(Place::Character { text, object, index: self.coerce(key, &Type::SSIZE_T)? });
        }
        let ty = if is_slice { ty.sliced() } else { self.declarations.item_type(&ty, position) };
        Ok(Place::Item { object, key: self.built(key)?, ty })
    }

    /// The element of an `ndarray[...]` variable, if `key` is one C integer for each axis.
    fn buffer_element(&self, base: &Base, key: &Expr) -> Result<Option<Place>> {
        let Some(buffer) = base.variable.and_then(|id| self.variables.borrow().get(id).buffer)
        else {
            return Ok(None);
        };
        let Type::View(view) = self.variable_type(buffer) else { return Ok(None) };
        let indices = match &key.kind {
            Kind::Display(items) if key.ty == Type::TUPLE => items,
            _ => std::slice::from_ref(key),
        };
        let indices: Vec<_> = indices.iter().map(|index| self.in_c(index.clone())).collect();
        if indices.len() != view.ndim.into() || !indices.iter().all(|index| index.ty.is_integer()) {
            return Ok(None);
        }
        let value = self.read_variable(buffer)?.after(vec![base.value.clone()]);
        let value = if self.checks_view(true) {
            self.present(
                &Base { value, ..*base },
                ErrorKind::Type,
                "'NoneType' object is not subscriptable",
            )
        } else {
            value
        };
        // Its address may be taken for writing, though the buffer was asked for as read-only.
        self.element(value, &View { is_const: false, ..(*view).clone() }, indices).map(Some)
    }

    fn view_subscript(&self, base: &Base, view: &View, indices: &[ast::Expr]) -> Result<Place> {
        let count = |holds: fn(&ExprKind) -> bool| {
            indices.iter().filter(|index| holds(&index.kind)).count()
        };
        let consumed = indices.len()
            - count(|it| matches!(it, ExprKind::Constant(Constant::None | Constant::Ellipsis)));
        let Some(mut skipped) = usize::from(view.ndim).checked_sub(consumed) else {
            return Err(self.error(format!(
                "there are too many indices for `{}`",
                self.declarations.type_name(&base.value.ty)
            )));
        };
        let gives_element = skipped == 0
            && count(|it| {
                matches!(it, ExprKind::Slice { .. } | ExprKind::Constant(Constant::None))
            }) == 0;
        let value = match self.checks_view(gives_element) {
            true => self.present(base, ErrorKind::Type, "Cannot index None memoryview slice"),
            false => base.value.clone(),
        };
        let index = |written| self.expression_for(written, Some(&Type::SSIZE_T));
        if gives_element && consumed == indices.len() {
            return self.element(value, view, indices.iter().map(index).collect::<Result<_>>()?);
        }
        let (mut axes, mut operands) = (Vec::new(), vec![value]);
        for written in indices {
            axes.push(match &written.kind {
                ExprKind::Constant(Constant::Ellipsis) => Axis::Skip(std::mem::take(&mut skipped)),
                ExprKind::Constant(Constant::None) => Axis::New,
                ExprKind::Slice { lower, upper, step } => {
                    let parts = [
                        self.slice_bound(lower)?,
                        self.slice_bound(upper)?,
                        self.slice_bound(step)?,
                    ];
                    let axis = Axis::Slice(parts.each_ref().map(Option::is_some));
                    operands.extend(parts.into_iter().flatten());
                    axis
                }
                _ => {
                    let (indexing, position) = self.position(index(written)?)?;
                    operands.push(position);
                    Axis::Index(indexing)
                }
            });
        }
        self.view_slice(view, axes, operands)
    }

    /// `view.shape[k]` or `view.strides[k]` for a literal `k`, which needs no array.
    pub(super) fn shape_entry(&self, owner: &ast::Expr, index: &ast::Expr) -> Result<Option<Expr>> {
        let (ExprKind::Attribute { value, attr }, ExprKind::Constant(Constant::Int(axis))) =
            (&owner.kind, &index.kind)
        else {
            return Ok(None);
        };
        if attr != "shape" && attr != "strides"
            || value.as_path().is_none()
            || self.names.symbol(value).is_some()
        {
            return Ok(None);
        }
        let value = self.base(value)?.value;
        let Type::View(view) = value.ty.clone() else { return Ok(None) };
        Ok(Some(self.axis_entry(
            self.with_attribute(value, attr),
            &view,
            attr,
            usize::try_from(*axis).unwrap_or(usize::MAX),
        )))
    }

    /// One part of a slice, as an index. `None` counts as left out.
    pub(super) fn slice_bound(&self, bound: &Option<Box<ast::Expr>>) -> Result<Option<Expr>> {
        let value = bound
            .as_ref()
            .map(|bound| self.expression_for(bound, Some(&Type::SSIZE_T)))
            .transpose()?;
        value
            .filter(|value| !value.is_none())
            .map(|value| self.coerce(value, &Type::SSIZE_T))
            .transpose()
    }

    /// `pointer[start:stop]`. With `is_text`, a negative bound counts from the terminating zero.
    pub(super) fn run(&self, base: Expr, slice: &ast::Expr, is_text: bool) -> Result<Expr> {
        let ExprKind::Slice { lower, upper, step: None } = &slice.kind else {
            return Err(
                self.error("only a loop can take a slice with a step of a pointer or a C array")
            );
        };
        let mut steps = Steps::default();
        let (base, start) = (
            steps.bind(base),
            steps.bind(self.slice_bound(lower)?.unwrap_or_else(|| self.index(0))),
        );
        let at_least_zero =
            |number| self.apply(NumberOp::Max, Type::SSIZE_T, [number, self.index(0)]);
        let text_length = || self.length(self.pointer(base.clone())?);
        let stop = steps.bind(match (self.slice_bound(upper)?, &base.ty) {
            (Some(stop), _) => stop,
            (None, Type::Array(_, length)) => self.index((*length).into()),
            (None, ty) if ty.is_string() => text_length()?,
            (None, _) => return Err(self.error("a slice of a pointer needs an end")),
        });
        let mut in_text = |bound: Expr| -> Result<Expr> {
            let is_negative = if is_text {
                self.holds(ast::CmpOp::Lt, bound.clone(), self.index(0))?
            } else {
                self.flag(false)
            };
            let from_end = || {
                Ok(at_least_zero(self.on_indices(Arithmetic::Add, [bound.clone(), text_length()?])))
            };
            Ok(steps.bind(self.choose(is_negative, None, from_end, || Ok(bound.clone()))?))
        };
        let (start, stop) = (in_text(start)?, in_text(stop)?);
        let (count, first) = (
            at_least_zero(self.on_indices(Arithmetic::Subtract, [stop, start.clone()])),
            self.displaced(base, start, false)?,
        );
        Ok(Expr {
            repr: Repr::Run(count.constant()),
            ..self.apply(MemoryOp::Run, first.ty.clone(), [first, count])
        }
        .after(steps.0))
    }

    /// `function[types]`.
    fn specialisation(&self, functions: &Functions, index: &ast::Expr) -> Result<Expr> {
        let types: Option<Vec<_>> =
            index.as_elements().iter().map(|written| self.named_type(written)).collect();
        let types = types.ok_or_else(|| self.error("a fused function is indexed with types"))?;
        let has_types = |it: &&Candidate| {
            self.declarations[it.function].specialisation.iter().map(|bound| &bound.ty).eq(&types)
        };
        let chosen = functions
            .candidates
            .iter()
            .find(has_types)
            .ok_or_else(|| self.error("the function has no specialisation for these types"))?;
        Ok(self.functions(Functions { candidates: vec![*chosen], ..functions.clone() }))
    }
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
