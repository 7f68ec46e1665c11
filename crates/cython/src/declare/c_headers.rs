//! The text of `NAME.h` and `NAME_api.h`, through which C code uses a module.
//!
//! C that is linked with the module calls its `public` names directly. Any other extension module
//! reaches its `api` names through pointers, which `import_NAME()` takes from `__pyx_capi__`.

use std::collections::HashSet;
use std::fmt::Write;

use hotloop_syntax::ast::{
    CEnum, CStruct, CType, CVariable, ClassDef, FunctionDef, Stmt, StmtKind,
};

use crate::model::cython_abi::CHeader;
use crate::model::cython_c::{CName, Meaning, SCOPED_ENUM, Speller, VIEW};
use crate::model::symbols::{ClassId, Declarations, Function, ScopeId, Symbol};
use crate::model::types::ObjectClass;

/// The types that Cython's C always has, for a header that mentions one.
const BUILT_IN_TYPES: [(&str, &str); 4] = [
    (VIEW, "struct { void *memview; char *data; Py_ssize_t shape[8], strides[8], suboffsets[8]; }"),
    ("__pyx_t_float_complex", "float _Complex"),
    ("__pyx_t_double_complex", "double _Complex"),
    ("__pyx_t_long_double_complex", "long double _Complex"),
];

const LINKAGE: &str = "\
#undef HOTLOOP_PUBLIC
#ifdef __cplusplus
#define HOTLOOP_PUBLIC extern \"C\"
#else
#define HOTLOOP_PUBLIC extern
#endif
";

const IMPORTERS: &str = include_str!("importers.h");

/// Something that a header declares under a name.
#[derive(Clone, Copy)]
pub(super) enum Entity<'a> {
    Function(&'a Function, &'a FunctionDef),
    Variable(&'a CType),
}

/// The parts of both headers so far.
pub(super) struct Headers<'a> {
    speller: Speller<'a>,
    /// The module's name as part of an identifier.
    module: String,
    /// Declarations of the structs without their fields, so that any may point to any other.
    announcements: String,
    types: String,
    /// The structs of classes, which come after the types of their attributes.
    instances: String,
    classes: HashSet<ClassId>,
    publics: String,
    /// The pointers of the `api` names, and the conditions that fill them.
    pointers: String,
    imports: Vec<String>,
}

impl<'a> Headers<'a> {
    pub fn new(declarations: &'a Declarations) -> Self {
        let environment = ScopeId::MAIN.into();
        let (announcements, types, instances, classes, publics, pointers, imports) =
            Default::default();
        Self {
            speller: Speller { declarations, environment, names_lengths: false },
            module: declarations[ScopeId::MAIN].name.replace('.', "__"),
            announcements,
            types,
            instances,
            classes,
            publics,
            pointers,
            imports,
        }
    }

    fn name_in_c(&self, name: &str) -> &'a str {
        match self.speller.declarations[ScopeId::MAIN].names_in_cython_c.get(name) {
            Some(CName { meaning: Meaning::Text(text) | Meaning::Class(text), .. }) => text,
            _ => "",
        }
    }

    fn declare(&self, entity: Entity<'a>, name: &str) -> String {
        let text = match entity {
            Entity::Function(function, written) => self.speller.function(function, written, name),
            Entity::Variable(written) => self.speller.declare(written, name),
        };
        text.unwrap_or_else(|| format!("/* C has no name for the type of {name} */"))
    }

    /// Adds the statement if it declares a `public` or `api` type.
    pub fn add_type(&mut self, statement: &'a Stmt) {
        match &statement.kind {
            StmtKind::CTypedef { name, target, is_public: true, .. } => {
                let declaration = self.declare(Entity::Variable(target), self.name_in_c(name));
                _ = writeln!(self.types, "typedef {declaration};");
            }
            StmtKind::CStruct(record @ CStruct { is_public: true, fields: Some(fields), .. }) => {
                let keyword = if record.is_union { "union" } else { "struct" };
                let (tag, fields) = (self.announce(keyword, &record.name), self.fields(fields));
                let packing = if record.packed { " __attribute__((packed))" } else { "" };
                _ = writeln!(self.types, "{tag} {{\n{fields}}}{packing};");
            }
            StmtKind::CEnum(written) if written.is_public && !written.items.is_empty() => {
                self.add_enum(written)
            }
            _ => {}
        }
    }

    /// Announces the struct or the union of this name, and gives its tag.
    fn announce(&mut self, keyword: &str, name: &str) -> String {
        let in_c = self.name_in_c(name);
        if in_c.contains(' ') {
            _ = writeln!(self.announcements, "{in_c};");
            return in_c.into();
        }
        _ = writeln!(self.announcements, "typedef {keyword} {in_c} {in_c};");
        format!("{keyword} {in_c}")
    }

    fn fields(&self, fields: impl IntoIterator<Item = &'a CVariable>) -> String {
        let line = |CVariable { name, c_name, c_type, .. }: &'a CVariable| {
            let declaration =
                self.declare(Entity::Variable(c_type), c_name.as_ref().unwrap_or(name));
            format!("    {declaration};\n")
        };
        fields.into_iter().map(line).collect()
    }

    fn add_enum(&mut self, written: &CEnum) {
        let member = |name: &String| match self.speller.declarations.lookup(ScopeId::MAIN, name)? {
            Symbol::Constant(value, _) => {
                Some(format!("    {} = {}", self.name_in_c(name), value.as_integer()?))
            }
            _ => None,
        };
        let members: Vec<_> = written.items.iter().filter_map(|it| member(&it.name)).collect();
        let members = members.join(",\n");
        _ = match written.name.as_deref().map_or("enum", |name| self.name_in_c(name)) {
            name if written.is_typedef && written.name.is_some() => {
                writeln!(self.types, "typedef enum {{\n{members}\n}} {name};")
            }
            tag => writeln!(self.types, "{tag} {{\n{members}\n}};"),
        };
    }

    /// Adds the struct of the instances of a class, from the statement that has its attributes.
    pub fn add_class(&mut self, id: ClassId, written: &'a ClassDef) {
        if !self.classes.insert(id) {
            return;
        }
        let declarations = self.speller.declarations;
        let class = &declarations[id];
        let attributes = written.body.iter().flat_map(|statement| match &statement.kind {
            StmtKind::CVariables(variables) => &variables[..],
            _ => &[],
        });
        let base = if let ObjectClass::Class(base) = class.base { Some(base) } else { None };
        let table = class.vtable_offset;
        let table =
            table.filter(|_| base.is_none_or(|it| declarations[it].vtable_offset.is_none()));
        let first = attributes.clone().next().and_then(|it| Some(class.field(&it.name)?.offset));
        let start = match base {
            _ if class.base == ObjectClass::Any => "PyObject_HEAD".into(),
            Some(base) if self.classes.contains(&base) => {
                format!("{} __pyx_base;", self.name_in_c(&declarations[base].name))
            }
            _ => format!("void *__pyx_base[{}];", table.or(first).unwrap_or(class.size) / 8),
        };
        let table = if table.is_some() { "    void *__pyx_vtab;\n" } else { "" };
        let (tag, attributes) = (self.announce("struct", &class.name), self.fields(attributes));
        _ = writeln!(self.instances, "{tag} {{\n    {start}\n{table}{attributes}}};");
    }

    pub fn add_public(&mut self, symbol: &str, entity: Entity<'a>) {
        let declaration = self.declare(entity, symbol);
        _ = writeln!(self.publics, "HOTLOOP_PUBLIC {declaration};");
    }

    /// Our type objects are not static, so the symbol is that of a pointer. Gives that symbol.
    pub fn add_public_class(&mut self, type_object: &str) -> String {
        let symbol = format!("hotloop_type_{type_object}");
        _ = writeln!(self.publics, "HOTLOOP_PUBLIC PyTypeObject *{symbol};");
        _ = writeln!(self.publics, "#define {type_object} (*{symbol})");
        symbol
    }

    /// Adds a function or a variable that is exported in a capsule of this name.
    pub fn add_api(&mut self, name: &str, entity: Entity<'a>, capsule: &str) {
        let pointer = format!("hotloop_api_{}_{name}", self.module);
        let declaration = self.declare(entity, &format!("*{pointer}"));
        let star = if matches!(entity, Entity::Variable(_)) { "*" } else { "" };
        _ = writeln!(self.pointers, "static {declaration};\n#define {name} ({star}{pointer})");
        self.imports.push(format!("hotloop_import(module, \"{name}\", \"{capsule}\", &{pointer})"));
    }

    pub fn add_api_class(&mut self, name: &str, type_object: &str) {
        let (pointer, record) =
            (format!("hotloop_api_{}_{name}", self.module), self.name_in_c(name));
        _ = writeln!(self.pointers, "static PyTypeObject *{pointer};");
        _ = writeln!(self.pointers, "#define {type_object} (*{pointer})");
        let import =
            format!("hotloop_import_class(module, \"{name}\", sizeof({record}), &{pointer})");
        self.imports.push(import);
    }

    /// The headers that have anything to declare.
    pub fn finish(self) -> Vec<CHeader> {
        let Self { module, announcements, types, instances, publics, pointers, .. } = &self;
        let dotted = &self.speller.declarations[ScopeId::MAIN].name;
        let stem = dotted.rsplit('.').next().unwrap_or_default();
        let types = [&**announcements, types, instances].join("\n");
        let has_main = !(types.trim().is_empty() && publics.is_empty());
        // A module that includes the other header has pointers under the same names.
        let main = format!(
            "{types}\n#ifndef __PYX_HAVE_API__{module}\n{LINKAGE}\n{publics}#endif\n\n\
             PyMODINIT_FUNC PyInit_{stem}(void);\n"
        );
        let conditions = self.imports.join("\n        && ");
        let api = format!(
            "{pointers}\n{IMPORTERS}\n\
             static inline int import_{module}(void) {{\n    \
                 PyObject *module = PyImport_ImportModule(\"{dotted}\");\n    \
                 int is_imported = module\n        && {conditions};\n    \
                 Py_XDECREF(module);\n    \
                 return is_imported ? 0 : -1;\n\
             }}\n"
        );
        let main = CHeader::new("", &format!("__PYX_HAVE__{module}"), with_built_in_types(&main));
        let api =
            CHeader::new("_api", &format!("__PYX_HAVE_API__{module}"), with_built_in_types(&api));
        let api = CHeader { includes_main: has_main, ..api };
        has_main.then_some(main).into_iter().chain((!pointers.is_empty()).then_some(api)).collect()
    }
}

fn with_built_in_types(text: &str) -> String {
    let mentioned = BUILT_IN_TYPES.iter().filter(|(name, _)| text.contains(name));
    // In a file that Cython writes they are there already.
    let definition = |(name, ty): &(&str, &str)| {
        format!(
            "#if !defined HOTLOOP_HAS_{name} && !defined __PYX_MARK_ERR_POS\n\
             #define HOTLOOP_HAS_{name}\ntypedef {ty} {name};\n#endif\n\n"
        )
    };
    let keyword = text
        .contains(SCOPED_ENUM)
        .then(|| format!("#ifndef {SCOPED_ENUM}\n#define {SCOPED_ENUM} enum\n#endif\n\n"));
    mentioned.map(definition).chain(keyword).chain([text.into()]).collect()
}
