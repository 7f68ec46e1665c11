//! The rows for what a module defines and others use: its classes, enums and exports.

use hotloop_ir::Diagnostic;
use hotloop_syntax::ast::Visibility;

use crate::directives::SignatureFormat;
use crate::model::cpp::layout::{constructor_of, destructor_of};
use crate::model::cython_abi::{Prototype, Public, VtableSlot};
use crate::model::symbols::{
    Class, ClassId, Construct, Declarations, Field, FunctionId, FunctionKind, Origin, ScopeId,
    Symbol, mangle,
};
use crate::model::types::{ObjectClass, Type};
use crate::unit::convention::suits_c;
use crate::unit::entries::Entries;
use crate::unit::signatures::{exported_signature, signature_text};
use crate::unit::tables::{self, Access, Address, ClassDefinition, ClassSource, Export, Slot};
use crate::unit::{Unit, export_name};

type Result<T> = std::result::Result<T, Diagnostic>;

/// The rows of [`tables::Tables::exports`] and [`tables::Tables::publics`].
pub struct Offered {
    pub exports: Vec<Export>,
    pub publics: Vec<(String, Address)>,
}

/// Completes the rows of the module's classes and enums, and returns the others.
pub fn describe(unit: &mut Unit, entries: &mut Entries) -> Result<Offered> {
    let declarations = unit.declarations;
    for (class, id) in declarations.classes.iter().zip((0..).map(ClassId)) {
        if class.scope != ScopeId::MAIN || class.extern_module.is_some() {
            continue;
        }
        if !class.is_complete {
            return Err(Diagnostic::new(
                format!("`{}` is declared and not defined", class.name),
                class.span,
            ));
        }
        let row = unit.types.class_row(declarations, id) as usize;
        unit.types.classes[row].source = ClassSource::Defined(class_definition(unit, entries, id)?);
    }
    let mut enums: Vec<_> = declarations
        .constructs
        .values()
        .filter_map(|place| match place {
            Construct::Enum(id) if declarations[*id].scope == ScopeId::MAIN => Some(*id),
            _ => None,
        })
        .collect();
    enums.sort();
    enums.into_iter().for_each(|id| _ = unit.types.enum_row(declarations, id));
    let mut exports = Vec::new();
    declarations
        .exported
        .iter()
        .for_each(|(name, symbol)| export(unit, name, symbol, &mut exports));
    let publics = declarations.interface.publics.iter();
    let publics = publics.filter_map(|(symbol, it)| Some((symbol.clone(), public(unit, *it)?)));
    Ok(Offered { exports, publics: publics.collect() })
}

fn export(unit: &mut Unit, name: &str, symbol: &Symbol, exports: &mut Vec<Export>) {
    let declarations = unit.declarations;
    let capsule_of = |name: &str| declarations.interface.capsules.get(name).cloned();
    let (ty, address) = match symbol {
        Symbol::Function(ids) => {
            let is_own = |id: &&FunctionId| {
                let function = &declarations[**id];
                function.scope == ScopeId::MAIN && matches!(function.origin, Origin::Defined(_))
            };
            return exports.extend(ids.iter().filter(is_own).map(|&id| {
                let (name, prototype) =
                    (export_name(&declarations[id]), prototype(declarations, id));
                Export {
                    signature: exported_signature(declarations, id),
                    capsule: capsule_of(&name)
                        .filter(|_| suits_c(declarations, &prototype.signature)),
                    address: unit.shared_address(id, &prototype),
                    name,
                }
            }));
        }
        Symbol::Variable(id)
            if declarations[*id].scope == ScopeId::MAIN
                && declarations[*id].accessors.is_none()
                && declarations[*id].name == name =>
        {
            (&declarations[*id].ty, unit.variable(*id))
        }
        // Our own modules take its value from the `.pxd` file.
        Symbol::Constant(value, Some(ty))
            if let Some(bits) = ty.bits(value).filter(|_| capsule_of(name).is_some()) =>
        {
            (ty, Address::State(unit.state.slot(Slot::Bits(bits))))
        }
        _ => return,
    };
    let (signature, capsule) = (signature_text(declarations, ty), capsule_of(name));
    exports.push(Export { name: name.into(), signature, capsule, address });
}

/// What others know of a function of this module. Its definition may have further parameters.
fn prototype(declarations: &Declarations, id: FunctionId) -> Prototype {
    let declared = declarations.declared_signatures.get(id.0 as usize);
    Prototype::of_function(&declarations[id], declared.unwrap_or(&declarations[id].signature))
}

/// What the shim's word for a `public` function or class must hold. A variable has a slot instead.
fn public(unit: &mut Unit, public: Public) -> Option<Address> {
    let declarations = unit.declarations;
    match public {
        Public::Function(id) => Some(unit.shared_address(id, &prototype(declarations, id))),
        Public::Class(id) => {
            let row = unit.types.class_row(declarations, id);
            Some(Address::Indirect(unit.state.slot(Slot::Class(row))))
        }
        Public::Variable(id) => {
            unit.variable(id);
            None
        }
    }
}

fn class_definition(
    unit: &mut Unit,
    entries: &mut Entries,
    id: ClassId,
) -> Result<ClassDefinition> {
    let declarations = unit.declarations;
    let class = &declarations[id];
    let base =
        if let ObjectClass::Class(base) = class.base { Some(&declarations[base]) } else { None };
    let (inherited, own) = class.fields.split_at(base.map_or(0, |base| base.fields.len()));
    let fields: Vec<_> = own.iter().map(|field| field_row(unit, class, field)).collect();
    if let Some(field) = fields.iter().find(|it| it.shape.is_none() && it.access != Access::Private)
    {
        let message =
            format!("Python cannot see the attribute `{}`: its type does not convert", field.name);
        return Err(Diagnostic::new(message, class.span));
    }
    let imported = base.filter(|base| base.scope != ScopeId::MAIN && base.extern_module.is_none());
    let inherited = inherited.iter().filter(|field| field.visibility != Visibility::Extern);
    let imported_fields =
        inherited.filter_map(|field| Some(field_row(unit, imported?, field))).collect();
    let is_own = |function: FunctionId| declarations[function].class == Some(id);
    let entry = |slot: &VtableSlot| {
        let function = class.methods[slot.method as usize].function;
        is_own(function).then(|| match slot.is_shared {
            true => unit.shared_address(function, &slot.prototype),
            false => unit.address(function),
        })
    };
    let vtable = class.slots.iter().map(entry).collect();
    let mut private_methods = Vec::new();
    for variants in class.methods.chunk_by(|a, b| a.name == b.name) {
        let (first, ids): (_, Vec<_>) =
            (&variants[0], variants.iter().map(|method| method.function).collect());
        let is_wanted = declarations[first.function].kind == FunctionKind::Cdef
            && entries.is_exposed(&first.name);
        // One whose types do not convert is simply not there, as for any other Python code.
        if is_wanted
            && is_own(first.function)
            && let Ok(row) = entries.callable(unit, &ids, class.span)
        {
            private_methods.push(row);
        }
    }
    let directives = &class.directives;
    Ok(ClassDefinition {
        base: unit.types.instance_of(declarations, class.base),
        size: class.size,
        fields,
        imported_fields,
        vtable_offset: class.vtable_offset,
        vtable,
        private_methods,
        is_final: directives.is_final,
        is_internal: directives.internal,
        no_gc: directives.no_gc,
        has_version_tag: directives.type_version_tag,
        no_gc_clear: directives.no_gc_clear,
        total_ordering: directives.total_ordering,
        auto_pickle: directives.auto_pickle,
        c_api_binop_methods: directives.c_api_binop_methods,
        collection: directives.collection_type,
    })
}

fn field_row(unit: &mut Unit, class: &Class, field: &Field) -> tables::Field {
    let (declarations, ty, span) = (unit.declarations, &field.ty, class.span);
    let lifetime = (ty.holds_class() && class.scope == ScopeId::MAIN).then(|| {
        [constructor_of(declarations, ty, None, span), destructor_of(declarations, ty, span)]
            .map(|it| unit.cpp_wrapper(&it))
    });
    tables::Field {
        lifetime,
        name: field.name.clone(),
        python_name: mangle(&class.name, &field.name),
        doc: [
            field_doc(unit.declarations, class, field),
            unit.declarations
                .attribute_docs
                .get(&(class.name.clone(), field.name.clone()))
                .cloned(),
        ]
        .into_iter()
        .flatten()
        .reduce(|signature, doc| format!("{signature}\n\n{doc}")),
        offset: field.offset,
        shape: unit.types.stored_shape_row(unit.declarations, &field.ty),
        access: match field.visibility {
            Visibility::Public => Access::Public,
            Visibility::Readonly => Access::Readonly,
            Visibility::Private | Visibility::Extern => Access::Private,
        },
    }
}

/// The docstring that `embedsignature` gives a public attribute.
fn field_doc(declarations: &Declarations, class: &Class, field: &Field) -> Option<String> {
    let directives = &class.directives;
    if !directives.embedsignature || field.visibility != Visibility::Public {
        return None;
    }
    let name = declarations.type_name(&field.ty);
    let shown = match (directives.embedsignature_format, &field.ty) {
        (SignatureFormat::Clinic, _) | (SignatureFormat::Python, &Type::OBJECT) => return None,
        (SignatureFormat::Python, ty) => ty.python_name(directives).map_or(name, str::to_owned),
        (_, Type::Object { class: ObjectClass::Class(id), .. }) => {
            format!("{}.{name}", declarations[declarations[*id].scope].name)
        }
        (_, Type::Object { .. }) => name,
        _ => format!("'{name}'"),
    };
    Some(format!("{}: {shown}", field.name))
}
