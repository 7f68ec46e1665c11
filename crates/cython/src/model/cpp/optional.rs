//! Under `cpp_locals`, a variable or an attribute of a class has no value until it is assigned one.
//! Its storage is then the shim's `hotloop::Optional`, which is laid out as `std::optional` is.

use super::CppType;
use crate::directives::Directives;
use crate::model::symbols::Declarations;
use crate::model::types::Type;

/// The type of the storage for a variable or an attribute that is declared as `ty`.
pub fn storage_for(declarations: &Declarations, directives: &Directives, ty: Type) -> Type {
    match (&ty, declarations.cpp.optional) {
        (Type::Cpp(class), Some(optional)) if directives.cpp_locals && class.class != optional => {
            Type::Cpp(CppType { arguments: vec![ty.into()], ..CppType::named(optional) }.into())
        }
        _ => ty,
    }
}

/// The class that storage of this type may hold, if it is such optional storage.
pub fn held_by<'a>(declarations: &Declarations, storage: &'a Type) -> Option<&'a Type> {
    let class = storage.as_class().filter(|it| Some(it.class) == declarations.cpp.optional)?;
    Some(&class.arguments.first()?.ty)
}
