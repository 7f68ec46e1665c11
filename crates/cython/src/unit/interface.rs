//! The rows for what a module defines and others use: its classes, enums and exports.

use hotloop_ir::Diagnostic;
use hotloop_syntax::ast::Visibility;

use crate::directives::SignatureFormat;
use crate::model::symbols::{
    Class, ClassId, Construct, Declarations, Field, FunctionId, FunctionKind, Origin, ScopeId,
    Symbol, mangle,
};
use crate::model::types::{ObjectClass, Type};
use crate::unit::entries::Entries;
use crate::unit::signatures::{exported_signature, signature_text};
use crate::unit::tables::{self, Access, ClassDefinition, ClassSource, Export};
use crate::unit::{Unit, export_name};

type Result<T> = std::result::Result<T, Diagnostic>;

/// Completes the rows of the module's classes and enums, and returns those of its exports.
pub fn describe(unit: &mut Unit, entries: &mut Entries) -> Result<Vec<Export>> {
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
    declarations.exported.values().for_each(|symbol| export(unit, symbol, &mut exports));
    Ok(exports)
}

fn export(unit: &mut Unit, symbol: &Symbol, exports: &mut Vec<Export>) {
    let declarations = unit.declarations;
    match symbol {
        Symbol::Function(ids) => {
            for &id in ids.iter().filter(|id| declarations[**id].scope == ScopeId::MAIN) {
                let function = &declarations[id];
                if matches!(function.origin, Origin::Defined(_)) {
                    let signature = exported_signature(declarations, id);
                    let address = unit.address(id);
                    exports.push(Export { name: export_name(function), signature, address });
                }
            }
        }
        Symbol::Variable(id)
            if declarations[*id].scope == ScopeId::MAIN
                && declarations[*id].accessors.is_none() =>
        {
            let (variable, address) = (&declarations[*id], unit.variable(*id));
            let (name, signature) =
                (variable.name.clone(), signature_text(declarations, &variable.ty));
            exports.push(Export { name, signature, address });
        }
        _ => {}
    }
}

fn class_definition(
    unit: &mut Unit,
    entries: &mut Entries,
    id: ClassId,
) -> Result<ClassDefinition> {
    let declarations = unit.declarations;
    let class = &declarations[id];
    let inherited = match class.base {
        ObjectClass::Class(base) => declarations[base].fields.len(),
        _ => 0,
    };
    let mut fields = Vec::new();
    for field in &class.fields[inherited..] {
        let access = match field.visibility {
            Visibility::Public => Access::Public,
            Visibility::Readonly => Access::Readonly,
            Visibility::Private | Visibility::Extern => Access::Private,
        };
        let shape = unit.types.shape_row(declarations, &field.ty);
        if shape.is_none() && access != Access::Private {
            let message = format!(
                "Python cannot see the attribute `{}`: its type does not convert",
                field.name
            );
            return Err(Diagnostic::new(message, class.span));
        }
        fields.push(tables::Field {
            name: field.name.clone(),
            python_name: mangle(&class.name, &field.name),
            doc: field_doc(declarations, class, field),
            offset: field.offset,
            shape,
            access,
        });
    }
    let is_own = |function: FunctionId| declarations[function].class == Some(id);
    let vtable = class
        .methods
        .iter()
        .map(|method| is_own(method.function).then(|| unit.address(method.function)));
    let vtable = vtable.collect();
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
        vtable_offset: class.vtable_offset,
        vtable,
        private_methods,
        is_final: directives.is_final,
        // One that only the `.pxd` file has is of use to nobody.
        is_internal: directives.internal || !declarations.defined_classes.contains(&id),
        no_gc: directives.no_gc,
        no_gc_clear: directives.no_gc_clear,
        total_ordering: directives.total_ordering,
        auto_pickle: directives.auto_pickle,
        c_api_binop_methods: directives.c_api_binop_methods,
        collection: directives.collection_type,
    })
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
