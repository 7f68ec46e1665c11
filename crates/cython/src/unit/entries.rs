//! The ways from Python into machine code: rows for callables and accessors.
//!
//! Shared code converts a call's arguments into a frame. A *thunk* moves them from there into
//! registers. All functions that take the same registers have the same thunk.

use std::collections::{HashMap, HashSet};

use hotloop_ir::{self as ir, Builder, Callee, Diagnostic, Scalar, Span, Stmt};

use super::tables::Slot;
use crate::model::convertible::unconvertible_error;
use crate::model::symbols::{
    self, Declarations, Function, FunctionId, FunctionKind, Fused, Origin, VariableId,
};
use crate::model::types::{Exceptions, Integer, Passed, Signature, Type};
use crate::unit::Unit;
use crate::unit::tables::{Accessor, Callable, Dispatch, Location, Parameter, Variant};

type Result<T> = std::result::Result<T, Diagnostic>;

/// Something of C's that the interpreted code needs.
#[derive(Clone, Copy, Debug)]
pub enum Access<'a> {
    /// The specialisations of one function.
    Call(&'a [FunctionId]),
    Get(VariableId),
    Set(VariableId),
    /// To this type and back to an object.
    Convert(&'a Type),
}

/// All that a thunk's code depends on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Thunk {
    /// Offsets in the frame, each with what to load there, or nothing to pass the address.
    arguments: Vec<(u32, Option<Scalar>)>,
    result: Option<(u32, Scalar)>,
    exceptions: Exceptions,
}

impl Thunk {
    /// `int thunk(char *frame, void *function)`.
    fn build(&self, name: String) -> ir::Function {
        let mut builder = Builder::new(name);
        builder.function.results = vec![Scalar::I32];
        builder.function.linkage = ir::Linkage::C;
        let (frame, function) = (builder.parameter(Scalar::Ptr), builder.parameter(Scalar::Ptr));
        let argument = |&(offset, scalar): &(u32, Option<Scalar>)| {
            let address = builder.offset_by(frame, offset.into());
            scalar.map_or(address, |scalar| builder.load(scalar, address))
        };
        let arguments = self.arguments.iter().map(argument).collect();
        let scalars: Vec<_> = self.result.iter().map(|(_, scalar)| *scalar).collect();
        let results = builder.call(Callee::Indirect(function), arguments, &scalars);
        let mut suspect = builder.bool(self.exceptions != Exceptions::Never);
        if let (Some((offset, scalar)), Some(&result)) = (self.result, results.first()) {
            let address = builder.offset_by(frame, offset.into());
            builder.store(address, result);
            let sentinel = match self.exceptions {
                Exceptions::Value(bits) | Exceptions::MaybeValue(bits) => Some(bits),
                Exceptions::Implied => Some(0),
                Exceptions::Never | Exceptions::Check => None,
            };
            if let Some(bits) = sentinel {
                // Bits are compared, since the value may be a NaN.
                let stored = builder.load(scalar.unsigned(), address);
                let sentinel = builder.constant(scalar.unsigned(), bits);
                suspect = builder.eq(stored, sentinel);
            }
        }
        let status = builder.convert(suspect, Scalar::I32);
        builder.push(Stmt::Return(vec![status]));
        builder.finish()
    }
}

#[derive(Default)]
pub struct Entries {
    pub callables: Vec<Callable>,
    pub accessors: Vec<Accessor>,
    /// Their symbols.
    pub thunks: Vec<String>,
    callable_rows: HashMap<FunctionId, u32>,
    accessor_rows: HashMap<Accessor, u32>,
    thunk_rows: HashMap<Thunk, u32>,
    exposed_methods: HashSet<String>,
}

impl Entries {
    pub fn is_exposed(&self, method: &str) -> bool {
        self.exposed_methods.contains(method)
    }

    /// The callable of the definition or top-level statement at `span`, if it is machine code.
    pub fn native_at(&mut self, unit: &mut Unit, span: Span) -> Result<Option<u32>> {
        match unit.declarations.constructs.get(&span) {
            Some(symbols::Construct::Native(ids)) => self.callable(unit, ids, span).map(Some),
            _ => Ok(None),
        }
    }

    /// Has the loader put the object of a lifted function at this offset in the state.
    pub fn bind_lifted(&mut self, unit: &mut Unit, id: FunctionId, offset: u32) -> Result<()> {
        let row = self.callable(unit, &[id], unit.declarations[id].span)?;
        unit.state.fill(offset, Slot::Function(row));
        Ok(())
    }

    /// Lets the interpreted code call the `cdef` methods of this name.
    pub fn expose_method(&mut self, name: &str) {
        self.exposed_methods.insert(name.into());
    }

    pub fn accessor(&mut self, unit: &mut Unit, access: Access, span: Span) -> Result<u32> {
        let declarations = unit.declarations;
        let accessor = match access {
            Access::Call(ids) => Accessor::Call(self.callable(unit, ids, span)?),
            Access::Get(id) if let Some(accessors) = &declarations[id].accessors => {
                Accessor::Call(self.callable(unit, &[accessors.read], span)?)
            }
            Access::Set(id) if let Some(accessors) = &declarations[id].accessors => {
                Accessor::Call(self.callable(unit, &[accessors.write], span)?)
            }
            Access::Get(id) => {
                Accessor::Get(unit.variable(id), stored(unit, &declarations[id].ty, span)?)
            }
            Access::Set(id) => {
                Accessor::Set(unit.variable(id), stored(unit, &declarations[id].ty, span)?)
            }
            Access::Convert(ty) => Accessor::Convert(convertible(unit, ty, span)?),
        };
        let accessors = &mut self.accessors;
        Ok(*self.accessor_rows.entry(accessor).or_insert_with_key(|accessor| {
            accessors.push(accessor.clone());
            accessors.len() as u32 - 1
        }))
    }

    pub fn callable(&mut self, unit: &mut Unit, ids: &[FunctionId], span: Span) -> Result<u32> {
        let declarations = unit.declarations;
        let &first =
            ids.first().ok_or_else(|| Diagnostic::new("a fused type here has no members", span))?;
        if let Some(&row) = self.callable_rows.get(&first) {
            return Ok(row);
        }
        let function = &declarations[first];
        let is_annotated = |name: &str| matches!(&function.origin, Origin::Defined(definition) if definition.parameters.iter().any(|it| it.name == name && it.annotation.is_some()));
        let parameters = function.parameters.iter().map(|parameter| Parameter {
            is_annotated: is_annotated(&parameter.name),
            name: function.mangled(&parameter.name),
            kind: parameter.kind,
            accepts_none: parameter.accepts_none || function.kind == FunctionKind::Cdef,
            is_optional: function.kind != FunctionKind::Def && parameter.default.is_some(),
        });
        let site = unit.module.add_site(ir::Site {
            kind: ir::ErrorKind::Raised,
            message: String::new(),
            span: Some(function.span),
        });
        unit.sites.claim(&unit.module, first);
        let callable = Callable {
            name: function.name.clone(),
            parameters: parameters.collect(),
            variants: ids.iter().map(|id| self.variant(unit, *id, span)).collect::<Result<_>>()?,
            dispatch: dispatch(declarations, ids),
            is_c: function.kind != FunctionKind::Def,
            is_method: function.enclosure.is_some()
                || function.class.is_some_and(|class| {
                    function.signature.parameters.first() == Some(&Type::instance(class))
                }),
            site: site.index() as u32,
        };
        self.callables.push(callable);
        let row = self.callables.len() as u32 - 1;
        self.callable_rows.insert(first, row);
        Ok(row)
    }

    fn variant(&mut self, unit: &mut Unit, id: FunctionId, span: Span) -> Result<Variant> {
        let declarations = unit.declarations;
        let function = &declarations[id];
        let signature = &function.signature;
        let (mut offsets, mut frame_size) = (Vec::new(), 8u32);
        for ty in signature.parameters.iter().chain([&signature.result]) {
            offsets.push(frame_size);
            frame_size = frame_size.saturating_add(declarations.size_of(ty).next_multiple_of(8));
        }
        let (mut arguments, mut buffers) = (Vec::new(), Vec::new());
        for (position, (ty, parameter)) in
            signature.parameters.iter().zip(&function.parameters).enumerate()
        {
            let place = if matches!(function.origin, Origin::Defined(_))
                && function.kind != FunctionKind::Cdef
            {
                parameter.span
            } else {
                span
            };
            let shape = convertible(unit, passed_as(function, ty), place)?;
            arguments.push(Location { offset: offsets[position], shape });
            if let Type::Object { buffer: Some(view), .. } = ty {
                buffers
                    .push((position as u32, convertible(unit, &Type::View(view.clone()), place)?));
            }
        }
        let result = Location {
            offset: offsets[arguments.len()],
            shape: convertible(unit, &signature.result, span)?,
        };
        let names = function
            .specialisation
            .iter()
            .map(|bound| &*declarations[bound.fused].members[bound.choice].0);
        Ok(Variant {
            key: names.collect::<Vec<_>>().join("|"),
            thunk: self.thunk(unit, signature, &offsets),
            function: unit.address(id),
            arguments,
            buffers,
            result,
            frame_size,
        })
    }

    fn thunk(&mut self, unit: &mut Unit, signature: &Signature, offsets: &[u32]) -> u32 {
        let (abi, result_offset) = (signature.abi(), offsets[signature.parameters.len()]);
        let argument = |&(passed, _): &(Passed, Scalar)| match passed {
            Passed::Result => (result_offset, None),
            Passed::Mode => (0, Some(Scalar::U32)),
            Passed::Parameter(at) => (offsets[at], signature.parameters[at].scalar()),
        };
        let thunk = Thunk {
            arguments: abi.parameters.iter().map(argument).collect(),
            result: abi.result.map(|scalar| (result_offset, scalar)),
            exceptions: signature.exceptions.clone(),
        };
        *self.thunk_rows.entry(thunk).or_insert_with_key(|thunk| {
            let name = format!("thunk.{}", self.thunks.len());
            unit.module.add_function(thunk.build(name.clone()));
            self.thunks.push(name);
            self.thunks.len() as u32 - 1
        })
    }
}

/// The row of the `cdef class` defined at `span`.
pub fn class_at(unit: &mut Unit, span: Span) -> Option<u32> {
    match unit.declarations.constructs.get(&span)? {
        symbols::Construct::Class(id) => Some(unit.types.class_row(unit.declarations, *id)),
        _ => None,
    }
}

/// The row of the `cpdef enum` at `span`.
pub fn enum_at(unit: &mut Unit, span: Span) -> Option<u32> {
    match unit.declarations.constructs.get(&span)? {
        symbols::Construct::Enum(id) => Some(unit.types.enum_row(unit.declarations, *id)),
        _ => None,
    }
}

fn stored(unit: &mut Unit, ty: &Type, span: Span) -> Result<u32> {
    let row = unit.types.stored_shape_row(unit.declarations, ty);
    row.ok_or_else(|| unconvertible_error(unit.declarations, ty, span))
}

fn convertible(unit: &mut Unit, ty: &Type, span: Span) -> Result<u32> {
    unit.types
        .shape_row(unit.declarations, ty)
        .ok_or_else(|| unconvertible_error(unit.declarations, ty, span))
}

/// The buffer protocol's methods get their `Py_buffer *` from the runtime as a number.
fn passed_as<'a>(function: &Function, ty: &'a Type) -> &'a Type {
    match (&*function.name, ty) {
        ("__getbuffer__" | "__releasebuffer__", Type::Pointer { .. }) => &Type::Int(Integer::SizeT),
        _ => ty,
    }
}

fn dispatch(declarations: &Declarations, variants: &[FunctionId]) -> Vec<Dispatch> {
    let parameters = declarations[variants[0]].parameters.iter().zip(0..);
    let decided = parameters
        .flat_map(|(parameter, position)| parameter.decides.iter().map(move |id| (*id, position)));
    let row = |(id, position)| {
        let fused: &Fused = &declarations[id];
        let order = fused.dispatch_order();
        let turn = |variant: &FunctionId| {
            let binding = declarations[*variant].specialisation.iter().find(|it| it.fused == id);
            binding.and_then(|own| order.iter().position(|at| *at == own.choice)).unwrap_or(0)
                as u32
        };
        Dispatch { position, turns: variants.iter().map(turn).collect() }
    };
    decided.map(row).collect()
}
