//! What a module and the `.pxd` files that it reads declare: scopes, and the things named in them.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::Index;
use std::sync::Arc;

use crate::model::cpp::layout::traits_of;
use crate::model::cpp::members::{class_name, nested_symbol};
use crate::model::cpp::{self, CppClass, Generics, Overload};
use hotloop_ir::{Diagnostic, Scalar, Span};
use hotloop_lower::c::{RecordLayout, TypeLayout};

use crate::directives::Directives;
use crate::headers::wrappers::Wrapper;
use crate::library;
use crate::model::cython_abi::{Interface, VtableSlot};
use crate::model::cython_c::CName;
use crate::model::header::{Accessors, Headers, Storage};
use crate::model::lookup::{SHADOW_FUSED, shadow_type};
use crate::model::types::{ObjectClass, Signature, Type, view};
use hotloop_syntax::ast::{Expr, ExprKind, FunctionDef, Keyword, ParameterKind, Stmt, Visibility};

macro_rules! declarations {
    ($($id:ident $field:ident $item:ident,)*) => {
        $(
            #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
            pub struct $id(pub u32);

            impl Index<$id> for Declarations {
                type Output = $item;

                fn index(&self, id: $id) -> &$item {
                    &self.$field[id.0 as usize]
                }
            }

            impl std::ops::IndexMut<$id> for Declarations {
                fn index_mut(&mut self, id: $id) -> &mut $item {
                    &mut self.$field[id.0 as usize]
                }
            }

            impl Declared for $item {
                type Id = $id;

                fn add_to(self, declarations: &mut Declarations) -> $id {
                    declarations.$field.push(self);
                    $id(declarations.$field.len() as u32 - 1)
                }
            }
        )*

        #[derive(Clone, Debug, Default)]
        pub struct Declarations {
            $(pub $field: Vec<$item>,)*
            /// See [`crate::BuildContext::object_header`].
            pub(crate) object_header: u32,
            /// What the interpreted code must know about the statement or definition at each place.
            pub(crate) constructs: HashMap<Span, Construct>,
            /// What the module's own `.pxd` names, and what is `api`.
            pub(crate) exported: BTreeMap<String, Symbol>,
            /// The signatures of the first functions, as that file gave them.
            pub(crate) declared_signatures: Vec<Arc<Signature>>,
            /// The extern types that have another name in C, by that name.
            pub(crate) renamed_types: Vec<(String, Type)>,
            pub(crate) interface: Interface,
            /// The names of globals, fields and functions: see [`crate::model::typedefs`].
            pub(crate) renamed_floats: HashSet<String>,
            /// The docstring of each attribute that has one, by the names of its class and of itself.
            pub(crate) attribute_docs: HashMap<(String, String), String>,
            /// What `__cythonbufferdefaults__` says in a class.
            pub(crate) buffer_defaults: HashMap<ClassId, Vec<Keyword>>,
            /// The name of every typedef, in any file.
            pub(crate) typedefs: HashSet<String>,
            /// Extern functions that stand for one of our library's.
            pub(crate) aliases: HashMap<FunctionId, FunctionId>,
            pub(crate) headers: Headers,
            pub(crate) cpp: cpp::Tables,
            /// The cimported modules, each after those that it cimports.
            pub(crate) cimported: Vec<ScopeId>,
        }
    };
}

pub(crate) trait Declared {
    type Id;

    fn add_to(self, declarations: &mut Declarations) -> Self::Id;
}

declarations! {
    ScopeId scopes Scope,
    FunctionId functions Function,
    VariableId variables Variable,
    StructId structs Struct,
    EnumId enums Enum,
    FusedId fused Fused,
    ClassId classes Class,
    CppClassId cpp_classes CppClass,
}

impl ScopeId {
    /// The module being compiled, with its own `.pxd`.
    pub const MAIN: Self = Self(0);
}

/// The C names of one module.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// Its dotted name.
    pub name: String,
    pub symbols: HashMap<String, Symbol>,
    /// The names that Python code binds among its globals, and which so may hide builtins.
    pub python_names: HashSet<String>,
    /// How a shim spells its typedefs, and the variables and constants of headers.
    pub names_in_c: HashMap<String, String>,
    pub names_in_cython_c: HashMap<String, CName>,
    pub directives: Directives,
}

#[derive(Clone, Debug)]
pub enum Symbol {
    Type(Type),
    /// One function, or every specialisation of a fused one.
    Function(Arc<[FunctionId]>),
    /// The declarations of a function of a C++ header.
    Overloads(Arc<[Overload]>),
    Variable(VariableId),
    /// A `DEF`, a member of an enum or a header's constant. Without a type it acts as a literal.
    Constant(Value, Option<Type>),
    /// A cimported module, or a package on the way to one.
    Module(ScopeId),
    /// A name in the `cython` module that is no type, such as `boundscheck` or `parallel.prange`.
    /// The module itself is the empty name.
    Special(Arc<str>),
    /// A declaration that cannot be compiled, which matters only if it is used. An error without a
    /// place of its own is reported there.
    Broken(Arc<Diagnostic>),
}

/// The value of a constant expression.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    None,
    Null,
    Bool(bool),
    Int(i128),
    Float(f64),
    Str(String),
    Bytes(Vec<u8>),
    Tuple(Vec<Value>),
}

impl Value {
    pub fn as_integer(&self) -> Option<i128> {
        match *self {
            Self::Bool(flag) => Some(flag.into()),
            Self::Int(number) => Some(number),
            _ => None,
        }
    }

    pub fn is_true(&self) -> bool {
        match self {
            Self::None | Self::Null => false,
            Self::Bool(flag) => *flag,
            Self::Int(number) => *number != 0,
            Self::Float(number) => *number != 0.0,
            Self::Str(text) => !text.is_empty(),
            Self::Bytes(bytes) => !bytes.is_empty(),
            Self::Tuple(items) => !items.is_empty(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FunctionKind {
    Def,
    Cdef,
    Cpdef,
}

/// A function with a C signature: a `cdef` or `cpdef`, a `def` that becomes machine code, or one
/// specialisation of either.
#[derive(Clone, Debug)]
pub struct Function {
    pub name: String,
    pub span: Span,
    pub kind: FunctionKind,
    pub scope: ScopeId,
    /// The `cdef class` whose method it is.
    pub class: Option<ClassId>,
    /// The classes, of either kind, around it, outermost first: for `__qualname__`, `super()`
    /// and private names.
    pub enclosing: Vec<String>,
    /// Set for an inner function that has been lifted out of another.
    pub enclosure: Option<Arc<Enclosure>>,
    pub signature: Arc<Signature>,
    /// One for each of the signature's.
    pub parameters: Vec<Parameter>,
    pub origin: Origin,
    /// What each fused type of the signature stands for, in order of first appearance.
    pub specialisation: Vec<Binding>,
    pub directives: Directives,
}

#[derive(Clone, Debug)]
pub struct Parameter {
    pub name: String,
    pub kind: ParameterKind,
    pub default: Option<Expr>,
    pub accepts_none: bool,
    /// The fused types that no earlier parameter has, and that its argument therefore chooses.
    pub decides: Vec<FusedId>,
    pub span: Span,
}

/// What an inner function has of the function around it.
#[derive(Clone, Debug)]
pub struct Enclosure {
    /// The start of its qualified name, such as `outer.<locals>.`, without any class.
    pub prefix: String,
    /// The items of its environment.
    pub captures: Vec<Capture>,
}

/// A variable of a typed function that a closure uses.
#[derive(Clone, Debug)]
pub struct Capture {
    pub name: String,
    pub ty: Type,
    pub passing: Passing,
}

/// What a closure gets for a variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Passing {
    Value,
    /// The Python cell in which it lives.
    Cell,
    /// The `bytearray` in which it lives.
    Memory,
}

/// Where a function's code is.
#[derive(Clone, Debug)]
pub enum Origin {
    Defined(Arc<FunctionDef>),
    /// Statements of the module's top level. Every name in them is a global.
    Statements(Vec<Stmt>),
    /// In a C library, under this name.
    Extern(String),
    /// In a C header. The wrapper takes the declared types.
    Header(Arc<Wrapper>),
    /// In the module of its scope. A method is found through its class.
    Imported,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Binding {
    pub fused: FusedId,
    /// The position of `ty` among the fused type's members.
    pub choice: usize,
    pub ty: Type,
    /// The name of that member, if it is a typedef.
    pub typedef: Option<Arc<str>>,
}

/// Where names in a type or a constant expression are looked up.
#[derive(Clone, Copy, Debug)]
pub struct Environment<'a> {
    pub scope: ScopeId,
    pub specialisation: &'a [Binding],
    /// Set within the declaration of a C++ class or function.
    pub generics: Option<&'a Generics>,
}

impl From<ScopeId> for Environment<'_> {
    fn from(scope: ScopeId) -> Self {
        Self { scope, specialisation: &[], generics: None }
    }
}

impl Function {
    pub fn environment(&self) -> Environment<'_> {
        Environment { specialisation: &self.specialisation, ..self.scope.into() }
    }

    /// What Python makes of a private name such as `__x` in this function.
    pub fn mangled(&self, name: &str) -> String {
        mangle(self.enclosing.last().map_or("", String::as_str), name)
    }

    pub fn qualified_name(&self) -> String {
        self.enclosing.iter().cloned().chain([self.name_in_class()]).collect::<Vec<_>>().join(".")
    }

    /// Its qualified name, without the classes.
    pub fn name_in_class(&self) -> String {
        format!("{}{}", self.enclosure.as_ref().map_or("", |it| &it.prefix), self.name)
    }

    /// The [`Enclosure::prefix`] of the functions in it.
    pub fn prefix_of_locals(&self) -> String {
        match self.origin {
            Origin::Statements(_) => String::new(),
            _ => format!("{}.<locals>.", self.name_in_class()),
        }
    }

    pub fn is_generator(&self) -> bool {
        self.kind == FunctionKind::Def && matches!(&self.origin, Origin::Defined(it) if it.yields())
    }
}

/// What Python makes of a private name such as `__x` in the class `class`.
pub(crate) fn mangle(class: &str, name: &str) -> String {
    match class.trim_start_matches('_') {
        class if name.starts_with("__") && !name.ends_with("__") && !class.is_empty() => {
            format!("_{class}{name}")
        }
        _ => name.into(),
    }
}

/// A C global.
#[derive(Clone, Debug)]
pub struct Variable {
    pub name: String,
    pub ty: Type,
    pub scope: ScopeId,
    /// Its name in a C library, if it is `extern`.
    pub symbol: Option<String>,
    /// How it is reached, if it is a header's.
    pub accessors: Option<Accessors>,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct Field {
    pub name: String,
    pub ty: Type,
    /// From the start of the struct or the object.
    pub offset: u32,
    pub storage: Storage,
    pub visibility: Visibility,
}

#[derive(Clone, Debug, Default)]
pub struct Struct {
    pub name: String,
    pub is_union: bool,
    /// Its type in C, if a header has it.
    pub c_name: Option<String>,
    /// Whether its layout is known.
    pub is_complete: bool,
    /// The error for needing its layout, if it was declared with one.
    pub why_incomplete: Option<Arc<Diagnostic>>,
    /// It may have more fields than those that are declared.
    pub is_partial: bool,
    pub fields: Vec<Field>,
    pub layout: TypeLayout,
    pub extent: crate::model::limits::Extent,
}

#[derive(Clone, Debug)]
pub struct Enum {
    /// Empty if it has none.
    pub name: String,
    pub scope: ScopeId,
    pub members: Vec<(String, i64)>,
    /// `cpdef`.
    pub is_visible: bool,
    /// `enum class`.
    pub is_scoped: bool,
    pub doc: Option<String>,
    /// Its name in C++, if a header has it.
    pub c_name: Option<String>,
}

impl Enum {
    /// One without members.
    pub fn new(name: &str, scope: ScopeId) -> Self {
        Self {
            name: name.into(),
            scope,
            members: Vec::new(),
            is_visible: false,
            is_scoped: false,
            doc: None,
            c_name: None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Fused {
    pub name: String,
    /// Each type with its name as written.
    pub members: Vec<(String, Type)>,
}

/// A `cdef class`, or an extension type that a header describes.
#[derive(Clone, Debug)]
pub struct Class {
    pub name: String,
    pub span: Span,
    pub scope: ScopeId,
    /// The Python module that holds an extern class.
    pub extern_module: Option<String>,
    /// The struct of such a class's instances, in C.
    pub c_name: Option<String>,
    pub base: ObjectClass,
    /// Those of its bases come first.
    pub fields: Vec<Field>,
    /// Its C methods, inherited ones too.
    pub methods: Vec<Method>,
    /// Its virtual table.
    pub slots: Vec<VtableSlot>,
    /// The getters and the setters of its C properties, which are used like fields.
    pub properties: Vec<FunctionId>,
    /// Where an instance holds the address of its class's table, if there are methods.
    pub vtable_offset: Option<u32>,
    pub size: u32,
    /// Its instances vary in size, as those of `int` do.
    pub has_items: bool,
    /// Whether its fields are known yet.
    pub is_complete: bool,
    pub directives: Directives,
}

/// A C method, or one specialisation of a fused one.
#[derive(Clone, Debug)]
pub struct Method {
    pub name: String,
    /// Its position in [`Class::methods`].
    pub index: u32,
    /// The implementation that this class has or inherits.
    pub function: FunctionId,
    /// Nothing overrides it, so it may be called directly.
    pub is_final: bool,
    pub is_static: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum Construct {
    /// The specialisations of a function that Python calls, or one run of statements.
    Native(Arc<[FunctionId]>),
    Class(ClassId),
    Enum(EnumId),
}

impl Class {
    pub fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.name == name)
    }

    pub fn methods_named<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Method> {
        self.methods.iter().filter(move |method| method.name == name)
    }
}

impl Declarations {
    pub fn bind(&mut self, scope: ScopeId, name: &str, symbol: Symbol) {
        self[scope].symbols.insert(name.into(), symbol);
    }

    /// `parent.name`, where `parent` is a module or an enum.
    pub fn member(&self, parent: &Symbol, name: &str) -> Option<Symbol> {
        match parent {
            // One of our files may stand for a package and the modules in it, as `cpython` does.
            Symbol::Module(scope) => self.lookup(*scope, name).or_else(|| {
                let package = &self[*scope].name;
                let (file, _) = library::find(&format!("{package}.{name}"))?;
                (file == package).then(|| parent.clone())
            }),
            Symbol::Special(path) if path.is_empty() => {
                let fused = SHADOW_FUSED.iter().position(|(fused, _)| *fused == name);
                let ty =
                    fused.map(|at| Type::Fused(FusedId(at as u32))).or_else(|| shadow_type(name));
                Some(match name {
                    "compiled" => Symbol::Constant(Value::Bool(true), None),
                    _ => ty.map_or_else(|| Symbol::Special(name.into()), Symbol::Type),
                })
            }
            Symbol::Special(path) if &**path == "view" && name == "array" => self
                .scopes
                .iter()
                .find(|scope| scope.name == "cython.view")?
                .symbols
                .get(name)
                .cloned(),
            Symbol::Special(path) => Some(Symbol::Special(format!("{path}.{name}").into())),
            Symbol::Type(ty @ Type::Enum(id, _)) => {
                let (_, value) = self[*id].members.iter().find(|(member, _)| member == name)?;
                Some(Symbol::Constant(Value::Int((*value).into()), Some(ty.clone())))
            }
            Symbol::Type(Type::Cpp(class)) => nested_symbol(self, class, name).ok()?,
            Symbol::Broken(_) => Some(parent.clone()),
            _ => None,
        }
    }

    /// What a module declares or cimports under this name. C's own types are not among them.
    pub fn lookup(&self, scope: ScopeId, name: &str) -> Option<Symbol> {
        self[scope].symbols.get(name).cloned()
    }

    /// The symbol with this dotted name.
    pub fn lookup_path(&self, scope: ScopeId, path: &[impl AsRef<str>]) -> Option<Symbol> {
        let (first, rest) = path.split_first()?;
        let first = self.lookup(scope, first.as_ref())?;
        rest.iter().try_fold(first, |parent, name| self.member(&parent, name.as_ref()))
    }

    /// The name within the `cython` module that `expression` is, or calls.
    pub fn special(&self, scope: ScopeId, expression: &Expr) -> Option<Arc<str>> {
        let named = match &expression.kind {
            ExprKind::Call { func, .. } => func,
            _ => expression,
        };
        match self.lookup_path(scope, &named.as_path()?)? {
            Symbol::Special(name) => Some(name),
            _ => None,
        }
    }

    pub fn is_free_threaded(&self) -> bool {
        self.object_header > 16
    }

    /// Whether the module is compiled as C++.
    pub fn is_cpp(&self) -> bool {
        self.headers.inquiry.is_cpp
    }

    /// Whether `class` is `ancestor` or derives from it.
    pub fn is_subclass(&self, class: ClassId, ancestor: ClassId) -> bool {
        class == ancestor
            || matches!(self[class].base, ObjectClass::Class(base) if self.is_subclass(base, ancestor))
    }

    /// The name that `class` or a base declares a member by, if `name` is its mangled form.
    pub fn as_declared<'a>(&self, class: ClassId, name: &'a str) -> &'a str {
        let own = name.strip_prefix('_').and_then(|rest| {
            let rest = rest.strip_prefix(self[class].name.trim_start_matches('_'))?;
            rest.starts_with("__").then_some(rest)
        });
        let is_member = |it: &&str| {
            self[class].field(it).is_some() || self[class].methods_named(it).next().is_some()
        };
        own.filter(is_member).unwrap_or_else(|| match self[class].base {
            ObjectClass::Class(base) => self.as_declared(base, name),
            _ => name,
        })
    }

    /// The names of fields and methods that Python cannot freely use.
    pub fn private_members(&self) -> BTreeSet<&str> {
        let ours = self.classes.iter().filter(|class| class.extern_module.is_none());
        ours.flat_map(|class| {
            let fields = class.fields.iter().filter(|field| field.visibility != Visibility::Public);
            let methods = class
                .methods
                .iter()
                .filter(|method| self[method.function].kind == FunctionKind::Cdef);
            fields.map(|field| &*field.name).chain(methods.map(|method| &*method.name))
        })
        .collect()
    }

    /// Zero for `void`, functions and incomplete structs.
    pub fn size_of(&self, ty: &Type) -> u32 {
        self.layout_of(ty).size
    }

    pub fn layout_of(&self, ty: &Type) -> TypeLayout {
        match ty {
            Type::Int128 { .. } => TypeLayout { size: 16, align: 16 },
            Type::Float(float) => TypeLayout { size: float.bytes(), align: float.bytes() },
            Type::Complex(part) => self.layout_of(&Type::Float(*part)).array(2),
            Type::SoftComplex => TypeLayout::scalar(Scalar::F64).array(2),
            Type::Array(element, length) => self.layout_of(element).array(*length),
            Type::Struct(id) => self[*id].layout,
            Type::Cpp(_) => traits_of(self, ty).map(|traits| traits.layout).unwrap_or_default(),
            Type::Tuple(items) => {
                let mut record = RecordLayout::STRUCT;
                items.iter().for_each(|item| _ = record.add(self.layout_of(item)));
                record.finish()
            }
            Type::View(shape) => {
                TypeLayout { size: view::Form::Compact.size(shape.ndim), ..TypeLayout::POINTER }
            }
            _ => ty.scalar().map(TypeLayout::scalar).unwrap_or_default(),
        }
    }

    /// The offsets of `types` as members of a struct after `header` bytes, and that struct's size.
    pub fn lay_out<'a>(
        &self,
        types: impl Iterator<Item = &'a Type>,
        header: u32,
    ) -> (Vec<u32>, u32) {
        let mut record = RecordLayout::after(header);
        let offsets = types.map(|ty| record.add(self.layout_of(ty))).collect();
        (offsets, record.finish().size)
    }

    /// The type as Cython's messages spell it.
    pub fn type_name(&self, ty: &Type) -> String {
        let list = |types: &[Type]| {
            types.iter().map(|ty| self.type_name(ty)).collect::<Vec<_>>().join(", ")
        };
        let qualifier = |is_const| if is_const { "const " } else { "" };
        match ty {
            Type::Void => "void".into(),
            Type::Int(integer) => integer.name().into(),
            Type::Int128 { is_signed } => Type::int128_name(*is_signed).into(),
            Type::Float(float) => float.name().into(),
            Type::Complex(part) => format!("{} complex", part.name()),
            Type::SoftComplex => "soft double complex".into(),
            Type::Enum(id, _) => self[*id].name.clone(),
            Type::Pointer { target, is_const } => {
                let gap = if matches!(**target, Type::Pointer { .. }) { "" } else { " " };
                format!("{}{}{gap}*", qualifier(*is_const), self.type_name(target))
            }
            Type::Array(element, length) => format!("{}[{length}]", self.type_name(element)),
            Type::Struct(id) => self[*id].name.clone(),
            Type::Cpp(class) => class_name(self, class),
            Type::Reference { target, is_const, is_rvalue } => {
                let sign = if *is_rvalue { "&&" } else { "&" };
                format!("{}{} {sign}", qualifier(*is_const), self.type_name(target))
            }
            Type::Tuple(items) => format!("({})", list(items)),
            Type::Function(signature) => {
                format!("{} ({})", self.type_name(&signature.result), list(&signature.parameters))
            }
            Type::View(shape) => {
                let mut axes = vec![":"; shape.ndim.into()];
                match shape.layout {
                    crate::model::types::Layout::Strided => {}
                    crate::model::types::Layout::C => axes[usize::from(shape.ndim) - 1] = "::1",
                    crate::model::types::Layout::Fortran => axes[0] = "::1",
                }
                let element = self.type_name(&shape.element);
                format!("{}{element}[{}]", qualifier(shape.is_const), axes.join(", "))
            }
            Type::Object { class: ObjectClass::Any, .. } => "object".into(),
            Type::Object { class: ObjectClass::Builtin(class), .. } => class.name().into(),
            Type::Object { class: ObjectClass::Class(id), .. } => self[*id].name.clone(),
            Type::Fused(id) => self[*id].name.clone(),
        }
    }
}
