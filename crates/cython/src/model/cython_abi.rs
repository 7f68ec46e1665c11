//! What a module can share with those that Cython built, and the names that Cython's C has for it.
//!
//! Cython checks a cimported function by the text of its C declaration, typedefs and all, such as
//! `int (__pyx_t_3lib_real *, long)`. Our types see through typedefs, so that text is made from the
//! declaration as it is written.

use hotloop_syntax::ast::{CType, CTypeKind, FunctionDef};

use crate::model::symbols::{ClassId, Declarations, Environment, Function, FunctionKind, ScopeId};
use crate::model::types::{ObjectClass, Type};

/// A typedef, a struct or an enum that Cython's C declares by itself, and not through a header.
#[derive(Clone, Debug)]
pub struct GeneratedType {
    pub name: String,
    pub ty: Type,
    /// Such as `struct __pyx_t_3lib_Point`.
    pub in_c: String,
}

impl Declarations {
    /// The name that Cython's C gives to something that a module declares.
    pub(crate) fn mangled(&self, prefix: &str, scope: ScopeId, name: &str) -> String {
        let parts = self[scope].name.split('.').map(|part| format!("{}{part}_", part.len()));
        format!("{prefix}{}{name}", parts.collect::<String>())
    }

    /// The name of the capsule for a function with this prototype, if Cython calls it as we do.
    pub(crate) fn function_capsule(
        &self,
        function: &Function,
        written: &FunctionDef,
    ) -> Option<String> {
        let (environment, signature) = (function.environment(), &function.signature);
        let parameter =
            |(parameter, ty): (&hotloop_syntax::ast::Parameter, _)| match &parameter.c_type {
                Some(written) => self.in_cython_c(environment, written),
                // A prototype may give only the type, which then reads as a name.
                None => self.named_in_cython_c(environment, &parameter.name, ty),
            };
        let parameters = written.parameters.iter().zip(&signature.parameters).map(parameter);
        let mut parameters: Vec<_> = parameters.collect::<Option<_>>()?;
        if function.kind == FunctionKind::Cpdef {
            parameters.push("int __pyx_skip_dispatch".into());
        } else if parameters.is_empty() {
            parameters.push("void".into());
        }
        let result = match &written.c.as_ref()?.signature.result {
            Some(result) => self.in_cython_c(environment, result)?,
            None => "PyObject *".into(),
        };
        signature.is_plain().then(|| declarator(result, &format!("({})", parameters.join(", "))))
    }

    /// How Cython's C writes a type, if that is a name or a pointer to one.
    pub(crate) fn in_cython_c(&self, environment: Environment, written: &CType) -> Option<String> {
        match &written.kind {
            CTypeKind::Named(path) => {
                let ty = self.generic_type(environment, written).ok()?;
                self.named_in_cython_c(environment, path.last()?, &ty)
            }
            CTypeKind::Const(inner) => {
                Some(declarator(self.in_cython_c(environment, inner)?, "const "))
            }
            CTypeKind::Pointer(inner) => {
                Some(declarator(self.in_cython_c(environment, inner)?, "*"))
            }
            _ => None,
        }
    }

    fn named_in_cython_c(&self, environment: Environment, name: &str, ty: &Type) -> Option<String> {
        let is_it = |it: &&GeneratedType| it.name == name && it.ty == *ty;
        let bound = environment.specialisation.iter().find(|it| self[it.fused].name == name);
        Some(match ty {
            _ if let Some(bound) = bound => {
                let member = &self[bound.fused].members[bound.choice].0;
                let member = member.rsplit('.').next()?;
                return self.named_in_cython_c(environment.scope.into(), member, &bound.ty);
            }
            _ if let Some(generated) = self.generated_types.iter().rfind(is_it) => {
                generated.in_c.clone()
            }
            Type::Object { class: ObjectClass::Class(id), .. } => match &self[*id] {
                class if class.extern_module.is_some() => format!("{} *", class.c_name.as_ref()?),
                class => {
                    format!("struct {} *", self.mangled("__pyx_obj_", class.scope, &class.name))
                }
            },
            &Type::TYPE => "PyTypeObject *".into(),
            Type::Object { .. } => "PyObject *".into(),
            Type::Struct(id) => self[*id].c_name.clone()?,
            _ if name == "bint" => "int".into(),
            _ => name.replace("long long", "PY_LONG_LONG"),
        })
    }

    /// Whether Cython lays out the class's instances and its virtual table as we do, and calls its
    /// methods alike.
    pub(crate) fn has_cython_layout(&self, id: ClassId) -> bool {
        let class = &self[id];
        let base = if let ObjectClass::Class(base) = class.base { Some(base) } else { None };
        let methods = |id: ClassId| self[id].methods.iter().map(|it| &self[it.function]);
        // Cython gives an override a further entry unless it is of the same kind and type.
        let keeps_entry = |(old, new): (&Function, &Function)| {
            old.kind == new.kind && old.signature.result == new.signature.result
        };
        class.fields.iter().all(|field| !matches!(field.ty, Type::View(_)))
            && methods(id).all(|it| it.signature.is_plain() && it.specialisation.is_empty())
            && base.is_none_or(|base| {
                self.has_cython_layout(base) && methods(base).zip(methods(id)).all(keeps_entry)
            })
    }
}

/// `rest` after a type, with a space between them unless the type ends in a star.
fn declarator(ty: String, rest: &str) -> String {
    if ty.ends_with('*') { ty + rest } else { format!("{} {rest}", ty.trim_end()) }
}
