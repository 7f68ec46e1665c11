//! The C++ definitions of the types that no header has: the module's structs, C tuples and classes.
//!
//! Each probe and wrapper starts with the definitions that it needs, within include guards, so that
//! it stands alone. A method of such a class calls machine code through a pointer, which the module
//! sets when it starts.
//!
//! ```text
//! cdef cppclass Square(Shape):        struct hotloop_type_Square : Shape {
//!     double side                         double side;
//!     double area() const: ...            virtual double area() const { return address<0>(this); }
//!                                     };
//! ```

use std::collections::BTreeSet;
use std::fmt::Write;
use std::sync::Arc;

use hotloop_syntax::ast::FunctionDef;

use super::spelling::COMPLEX;
use super::{CONSTRUCTOR, CppType, DESTRUCTOR, Generics, MAX_OWN_TYPES, Overload};
use crate::headers::words;
use crate::model::cpp::members::{bases_of, class_field, resolve_argument};
use crate::model::cpp::spelling::{spell_argument, spell_as_written, spell_cpp};
use crate::model::lookup::parameter_type;
use crate::model::symbols::Declarations;
use crate::model::types::Type;

/// Words of C++ that Cython allows as the names of fields.
const RESERVED: &[&str] = &[
    "auto",
    "bool",
    "case",
    "catch",
    "default",
    "delete",
    "do",
    "explicit",
    "export",
    "false",
    "friend",
    "mutable",
    "namespace",
    "new",
    "operator",
    "private",
    "protected",
    "public",
    "register",
    "static",
    "switch",
    "template",
    "this",
    "throw",
    "true",
    "typename",
    "using",
    "virtual",
];

/// What must precede `text` in a shim.
pub fn definitions_for(declarations: &Declarations, text: &str) -> String {
    let (mut seen, mut definitions) = (BTreeSet::new(), String::new());
    define_all(declarations, text, &mut seen, &mut definitions);
    let keyword = |name: &String| match declarations.cpp.generated.borrow().get(name)? {
        Type::Struct(id) if declarations[*id].is_union => Some(format!("union {name};\n")),
        _ => Some(format!("struct {name};\n")),
    };
    seen.iter().filter_map(keyword).chain([definitions]).collect()
}

/// The name that a field has in such a definition.
pub fn own_field_name(name: &str) -> String {
    let is_usable = name.is_ascii() && !RESERVED.contains(&name);
    if is_usable { name.into() } else { crate::headers::stable_name("field", name) }
}

fn define_all(
    declarations: &Declarations,
    text: &str,
    seen: &mut BTreeSet<String>,
    definitions: &mut String,
) {
    for name in words(text).filter(|word| word.starts_with("hotloop_")) {
        let ty = declarations.cpp.generated.borrow().get(name).cloned();
        if ty.is_none() && name != COMPLEX
            || seen.len() > MAX_OWN_TYPES
            || !seen.insert(name.into())
        {
            continue;
        }
        let definition = match ty {
            Some(ty) => type_definition(declarations, name, &ty).unwrap_or_default(),
            None => {
                format!("#include <complex>\ntemplate <class T> using {name} = std::complex<T>;")
            }
        };
        define_all(declarations, &definition, seen, definitions);
        _ = writeln!(definitions, "#ifndef has_{name}\n#define has_{name}\n{definition}\n#endif");
    }
}

/// Pointers lose their targets, so that types can refer to each other in any order.
fn field_definition(declarations: &Declarations, name: &str, ty: &Type) -> Option<String> {
    let spelled = match ty {
        Type::Pointer { .. } => "void *".into(),
        Type::Object { .. } => "hotloop::Object".into(),
        Type::View(_) => return None,
        _ => spell_cpp(declarations, ty)?,
    };
    Some(format!("{spelled} {}; ", own_field_name(name)))
}

fn type_definition(declarations: &Declarations, name: &str, ty: &Type) -> Option<String> {
    match ty {
        Type::Struct(id) if declarations[*id].is_complete => {
            let record = &declarations[*id];
            let fields =
                record.fields.iter().map(|it| field_definition(declarations, &it.name, &it.ty));
            let keyword = if record.is_union { "union" } else { "struct" };
            let packing = if record.layout.align == 1 { "__attribute__((packed))" } else { "" };
            Some(format!(
                "{keyword} {packing} {name} {{ {} }};",
                fields.collect::<Option<String>>()?
            ))
        }
        Type::Tuple(items) => {
            let field = |(at, ty)| field_definition(declarations, &format!("f{at}"), ty);
            let fields = items.iter().enumerate().map(field).collect::<Option<String>>()?;
            Some(format!("struct {name} {{ {fields} }};"))
        }
        Type::Cpp(class) => class_definition(declarations, name, class),
        _ => None,
    }
}

fn class_definition(declarations: &Declarations, name: &str, ty: &Arc<CppType>) -> Option<String> {
    let class = &declarations[ty.class];
    let bases = bases_of(declarations, ty)
        .ok()?
        .into_iter()
        .map(|base| spell_cpp(declarations, &Type::Cpp(base)));
    let bases = bases.collect::<Option<Vec<_>>>()?.join(", ");
    let mut body = String::new();
    for field in &class.fields {
        let (_, declared) = class_field(declarations, ty, field).ok()??;
        body += &field_definition(declarations, field, &declared.ty)?;
    }
    for (position, method) in class.methods.iter().enumerate() {
        body += &method_definition(declarations, name, ty, position, method)?;
    }
    let has = |holds: fn(&FunctionDef) -> bool| class.methods.iter().any(|it| holds(it));
    if !has(|it| it.name == DESTRUCTOR) && has(|it| it.name != CONSTRUCTOR) {
        body += &format!("virtual ~{name}() {{}} ");
    }
    Some(format!("struct {name} {}{bases} {{ {body}}};", if bases.is_empty() { "" } else { ": " }))
}

fn method_definition(
    declarations: &Declarations,
    name: &str,
    ty: &Arc<CppType>,
    position: usize,
    definition: &Arc<FunctionDef>,
) -> Option<String> {
    let (generics, scope) = (Generics::of(ty), declarations[ty.class].scope);
    let overload = Overload { definition: definition.clone(), scope, class: Some(ty.clone()) };
    let environment = generics.environment(scope);
    let signature = &definition.c.as_ref()?.signature;
    let (mut parameters, mut types, mut arguments) = (Vec::new(), Vec::new(), Vec::new());
    if !overload.is_static() {
        types.push("const void *".to_owned());
        arguments.push("this".to_owned());
    }
    for (at, parameter) in definition.parameters.iter().enumerate() {
        let ty = parameter_type(declarations, environment, parameter, false).ok()?;
        let spelled = spell_as_written(declarations, environment, parameter.c_type.as_ref(), &ty)?;
        parameters.push(format!("{spelled} hotloop_{at}"));
        arguments.push(format!("std::forward<{spelled}>(hotloop_{at})"));
        types.push(spelled);
    }
    let result = match (&*definition.name, &signature.result) {
        (CONSTRUCTOR | DESTRUCTOR, _) => "void".into(),
        (_, None) => "PyObject *".into(),
        (_, Some(written)) => spell_argument(
            declarations,
            &resolve_argument(declarations, environment, written).ok()?,
        )?,
    };
    let [parameters, types, arguments] = [parameters, types, arguments].map(|it| it.join(", "));
    let address = format!("hotloop::method<{name}, {position}>()");
    let call = format!("((hotloop::type<{result} ({types})> *){address})({arguments})");
    let qualifier = if signature.is_const { "const" } else { "" };
    let keyword = if overload.is_static() { "static" } else { "virtual" };
    Some(match &*definition.name {
        // The program may call it as a method too.
        CONSTRUCTOR => format!(
            "{name}({parameters}) {{ {call}; }} void {CONSTRUCTOR}({parameters}) {{ {call}; }} "
        ),
        DESTRUCTOR => format!("virtual ~{name}() {{ {call}; }} "),
        _ => {
            let own = overload.c_name();
            format!("{keyword} {result} {own}({parameters}) {qualifier} {{ return {call}; }} ")
        }
    })
}
