//! How a module makes sure that what it cimports still has the type that it was built for.
//!
//! Two modules of ours compare a text. A module that Cython built names each capsule by the C
//! declaration of what it holds, such as `int (__pyx_t_3lib_real *, long)`. Cython compares those
//! letter by letter. We see through typedefs, so we record the names that each part may have.

use serde::{Deserialize, Serialize};

use crate::model::cpp::spelling::spell_cpp;
use crate::model::cython_c::{SCOPED_ENUM, TUPLE_PREFIX, VIEW, mangled};
use crate::model::header::layout_digest;
use crate::model::lookup::fundamental;
use crate::model::symbols::{Declarations, FunctionId, Symbol};
use crate::model::types::{Integer, ObjectClass, Signature, Type};
use crate::unit::convention::suits_c;

/// The ways in which Cython's C may write a type. Parts are rows of the same table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spelling {
    /// Its own names, and those of its typedefs.
    names: Vec<String>,
    structure: Structure,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Structure {
    OnlyNamed,
    Pointer(u32),
    /// Of C++, to an lvalue or an rvalue. Both are passed as addresses.
    Reference(u32),
    /// An instance of the C++ template of this name.
    Instance(String, Vec<u32>),
    Array(u32, u32),
    /// Its name may end in a hash, and is not checked further.
    Tuple,
    /// With the name of its struct, if it is an instance of a `cdef class`.
    Object(Option<String>),
    /// `parameters` are the required ones. `trailing` has the last word of each further one.
    Function {
        result: u32,
        parameters: Vec<u32>,
        trailing: Vec<String>,
    },
}

/// Words that do not change how a value is passed.
const QUALIFIERS: &[&str] =
    &[SCOPED_ENUM, "CYTHON_RESTRICT", "const", "enum", "restrict", "struct", "union", "volatile"];

/// Names of integers in Cython's C, besides those of [`Integer::ALL`].
const OTHER_INTEGERS: &[&str] = &["Py_UNICODE", "ssize_t"];

const OBJECT_PREFIX: &str = "__pyx_obj_";

fn tokens(text: &str) -> Vec<&str> {
    let is_punctuation = |letter| "()[]<>*&, ".contains(letter);
    let pieces = text.split_inclusive(is_punctuation).flat_map(|piece| {
        <[_; 2]>::from(piece.split_at(piece.trim_end_matches(is_punctuation).len()))
    });
    pieces.filter(|token| !token.trim().is_empty() && !QUALIFIERS.contains(token)).collect()
}

/// What precedes the pair of `brackets` at the end, and the items of the list in them.
fn split_list<'t>(
    tokens: &'t [&'t str],
    [opening, closing]: [&str; 2],
) -> Option<(&'t [&'t str], Vec<&'t [&'t str]>)> {
    let (last, inner) = tokens.split_last()?;
    let (mut depth, mut end, mut items) = (0, inner.len(), Vec::new());
    for (at, token) in inner.iter().enumerate().rev() {
        match (*token, depth) {
            ("," | "(" | "<", 0) => {
                items.insert(0, &inner[at + 1..end]);
                end = at;
                if *token != "," {
                    return ([*token, *last] == [opening, closing])
                        .then_some((&inner[..at], items));
                }
            }
            (")" | ">", _) => depth += 1,
            ("(" | "<", _) => depth -= 1,
            _ => {}
        }
    }
    None
}

impl Spelling {
    /// Whether the C declaration `text` is of the type in this row of `table`.
    pub fn accepts(table: &[Self], row: u32, text: &str) -> bool {
        Self::matches(table, row, &tokens(text))
    }

    fn matches(table: &[Self], row: u32, text: &[&str]) -> bool {
        let Self { names, structure } = &table[row as usize];
        if names.iter().any(|name| tokens(name) == text) {
            return true;
        }
        let part = |row: &u32, text: &[&str]| Self::matches(table, *row, text);
        match (structure, text) {
            (Structure::Pointer(target), [pointee @ .., "*"]) => part(target, pointee),
            // A pointer to a function or an array has its star in the middle.
            (Structure::Pointer(target), _) => {
                let star = text.windows(3).position(|three| three == ["(", "*", ")"]);
                star.is_some_and(|at| part(target, &[&text[..at], &text[at + 3..]].concat()))
            }
            (Structure::Reference(target), [referent @ .., "&", "&"] | [referent @ .., "&"]) => {
                part(target, referent)
            }
            (Structure::Instance(name, arguments), _) => {
                split_list(text, ["<", ">"]).is_some_and(|(head, given)| {
                    head == tokens(name)
                        && given.len() == arguments.len()
                        && arguments.iter().zip(given).all(|(row, text)| part(row, text))
                })
            }
            (Structure::Array(element, length), _) => {
                let start = text.iter().position(|token| *token == "[").unwrap_or(text.len());
                let ["[", size @ .., "]"] =
                    text[start..].split_inclusive(|it| *it == "]").next().unwrap_or_default()
                else {
                    return false;
                };
                // A size that is a name cannot be checked.
                size.concat().parse::<u32>().ok().is_none_or(|size| size == *length)
                    && part(element, &[&text[..start], &text[start + size.len() + 2..]].concat())
            }
            (Structure::Tuple, [name]) => name.starts_with(TUPLE_PREFIX),
            (Structure::Object(Some(own)), [name, "*"]) if name.starts_with(OBJECT_PREFIX) => {
                name == own
            }
            // The struct of a public class, or of a type that is written in C, can have any name.
            (Structure::Object(own), [name, "*"]) => {
                let is_c_type = name.starts_with("__pyx_") || fundamental(name).is_some();
                !is_c_type && (own.is_none() || *name != "PyObject")
            }
            (Structure::Function { result, parameters, trailing }, _) => {
                split_list(text, ["(", ")"]).is_some_and(|(head, mut given)| {
                    given.retain(|parameter| *parameter != ["void"]);
                    let further = given.iter().skip(parameters.len()).filter_map(|it| it.last());
                    given.len() == parameters.len() + trailing.len()
                        && part(result, head)
                        && parameters.iter().zip(&given).all(|(row, text)| part(row, text))
                        && further.eq(trailing)
                })
            }
            _ => false,
        }
    }
}

/// What two modules of ours compare.
pub(crate) fn signature_text(declarations: &Declarations, ty: &Type) -> String {
    match ty {
        Type::Function(signature) => {
            let parameters = signature.parameters.iter().enumerate().map(|(at, ty)| {
                let default = if at < signature.required() { "" } else { "=*" };
                signature_text(declarations, ty) + default
            });
            let parameters = parameters.collect::<Vec<_>>().join(", ");
            let kind = if signature.has_mode && signature.optional == 0 { "cpdef " } else { "" };
            format!("{kind}{} ({parameters})", signature_text(declarations, &signature.result))
        }
        Type::Struct(_) => {
            let (name, size) = (declarations.type_name(ty), declarations.size_of(ty));
            format!("{name} of {size} bytes, layout {:04x}", layout_digest(declarations, ty) as u16)
        }
        _ => declarations.type_name(ty),
    }
}

/// Other modules know only the `.pxd` file, whose types a definition may narrow.
pub(crate) fn exported_signature(declarations: &Declarations, id: FunctionId) -> String {
    let defined = &declarations[id].signature;
    let declared = declarations.declared_signatures.get(id.0 as usize);
    let declared = declared.filter(|it| it.abi().parameters == defined.abi().parameters);
    signature_text(declarations, &Type::Function(declared.unwrap_or(defined).clone()))
}

/// The names in Cython's C of all the types that are passed as `ty` is.
fn c_names(declarations: &Declarations, ty: &Type) -> Vec<String> {
    let is_same = |other: &Type| other == ty || !ty.is_object() && other.is_like(ty);
    let integers = Integer::ALL.iter().map(|it| it.name()).chain(OTHER_INTEGERS.iter().copied());
    let mut names: Vec<_> = (integers.chain(["float", "double", "long double", "void"]))
        .filter(|name| fundamental(name).is_some_and(|other| is_same(&other)))
        .map(|name| name.replace("long long", "PY_LONG_LONG"))
        .collect();
    names.extend(matches!(ty, Type::View(_)).then(|| VIEW.into()));
    for scope in &declarations.scopes {
        for (name, symbol) in &scope.symbols {
            if matches!(symbol, Symbol::Type(other) if is_same(other) && !other.is_object()) {
                names.extend([name.clone(), mangled("__pyx_t_", &scope.name, name)]);
            }
        }
    }
    let renamed = declarations.renamed_types.iter().filter(|(_, other)| is_same(other));
    names.extend(renamed.map(|(name, _)| name.clone()));
    names.extend(ty.as_class().and_then(|_| spell_cpp(declarations, ty)));
    if let Type::Complex(part) = ty {
        let parts = c_names(declarations, &Type::Float(*part));
        names
            .extend(parts.iter().map(|part| format!("__pyx_t_{}_complex", part.replace(' ', "_"))));
    }
    names.sort();
    names.dedup();
    names
}

/// The table of spellings.
#[derive(Default)]
pub struct Spellings(pub Vec<Spelling>);

impl Spellings {
    /// The row for a function or a variable of this type, if one that Cython built can be used.
    pub fn of_import(
        &mut self,
        declarations: &Declarations,
        ty: &Type,
        is_cpdef: bool,
    ) -> Option<u32> {
        match ty {
            Type::Function(signature) => suits_c(declarations, signature).then(|| {
                let structure = self.function_structure(declarations, signature, is_cpdef);
                self.spelling_row(Spelling { names: Vec::new(), structure })
            }),
            _ => Some(self.spelling(declarations, ty)),
        }
    }

    fn spelling(&mut self, declarations: &Declarations, ty: &Type) -> u32 {
        let structure = match ty {
            Type::Pointer { target, .. } => Structure::Pointer(self.spelling(declarations, target)),
            Type::Reference { target, .. } => {
                Structure::Reference(self.spelling(declarations, target))
            }
            Type::Cpp(class) if !class.arguments.is_empty() => Structure::Instance(
                declarations[class.class].c_name.clone(),
                class.arguments.iter().map(|it| self.spelling(declarations, &it.ty)).collect(),
            ),
            Type::Array(element, length) => {
                Structure::Array(self.spelling(declarations, element), *length)
            }
            Type::Function(signature) => self.function_structure(declarations, signature, false),
            Type::Object { class: ObjectClass::Class(id), .. }
                if let class = &declarations[*id]
                    && class.extern_module.is_none() =>
            {
                Structure::Object(Some(mangled(
                    OBJECT_PREFIX,
                    &declarations[class.scope].name,
                    &class.name,
                )))
            }
            Type::Object { .. } => Structure::Object(None),
            Type::Tuple(_) => Structure::Tuple,
            _ => Structure::OnlyNamed,
        };
        self.spelling_row(Spelling { names: c_names(declarations, ty), structure })
    }

    fn function_structure(
        &mut self,
        declarations: &Declarations,
        signature: &Signature,
        is_cpdef: bool,
    ) -> Structure {
        let required = &signature.parameters[..signature.required()];
        let trailing = [
            (is_cpdef, "__pyx_skip_dispatch"),
            (signature.optional > 0, "__pyx_optional_args"),
            (signature.variadic, "..."),
        ];
        Structure::Function {
            result: self.spelling(declarations, &signature.result),
            parameters: required.iter().map(|ty| self.spelling(declarations, ty)).collect(),
            trailing: trailing.iter().filter(|it| it.0).map(|it| it.1.into()).collect(),
        }
    }

    fn spelling_row(&mut self, spelling: Spelling) -> u32 {
        let table = &mut self.0;
        let known = table.iter().position(|row| *row == spelling);
        known.unwrap_or_else(|| {
            table.push(spelling);
            table.len() - 1
        }) as u32
    }
}
