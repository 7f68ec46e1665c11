//! The attributes, methods and operators of nominal structs. The host has all but the fields.
//!
//! Each question to the host is a library name, `struct.ROLE.NAME`. Its answer is a function to call,
//! and never one of the prelude's.

use hotloop_ir::CompareOp;
use hotloop_syntax::ast::{Operator, UnaryOp};

use crate::infer::context::Context;
use crate::infer::error::{Result, refuse};
use crate::infer::literals::{call_implementation, find_implementation};
use crate::infer::operations::calls::{Arguments, call, call_function};
use crate::infer::operations::convert::{present, truth};
use crate::infer::operations::iteration::as_iterable;
use crate::infer::operations::library::call_library;
use crate::infer::operations::structs::{read_field, write_field};
use crate::typed::{Operand, Pure, Word};
use crate::{Static, StructKind, Type};

/// What the host is asked for. `hotloop._functions.classes.members` has the same names.
#[derive(Clone, Copy, Debug)]
enum Role {
    Attribute,
    Setter,
    Method,
    /// A method that does not take the instance.
    Static,
    /// A method of `super()`. The question has the class as its second argument.
    Inherited,
    /// A call of a struct's type. The question has that type as its first argument.
    Constructor,
    /// An overload of a library's function, such as `operator.add`.
    Overload,
}

impl Role {
    fn question(self, name: &str) -> Static {
        Static::Library(format!("struct.{self:?}.{name}").into())
    }
}

/// The builtins that ask special methods, in this order. What the first one returns is the result,
/// and the builtin is applied again to that of any other.
const BUILTINS: &[(&str, &[&str])] = &[
    ("builtins.abs", &["__abs__"]),
    ("builtins.complex", &["__complex__", "__float__", "__index__"]),
    ("builtins.float", &["__float__", "__index__"]),
    ("builtins.hash", &["__hash__"]),
    ("builtins.int", &["__int__", "__index__"]),
    ("builtins.iter", &["__iter__"]),
    ("builtins.len", &["__len__"]),
    ("builtins.next", &["__next__"]),
    ("builtins.repr", &["__repr__"]),
    ("builtins.round", &["__round__"]),
    ("builtins.str", &["__str__", "__repr__"]),
    ("operator.index", &["__index__"]),
];

/// The modules whose functions a user may overload for a struct, even if the compiler has them.
const OVERLOADABLE: [&str; 5] = ["builtins", "cmath", "math", "numpy", "operator"];

fn ask(cx: &mut Context, role: Role, name: &str, given: Arguments) -> Result<Option<Operand>> {
    let question = role.question(name);
    let Some(function) = find_implementation(cx, &question, &given)? else { return Ok(None) };
    let mut arguments = given;
    match role {
        Role::Static | Role::Constructor => _ = arguments.positional.remove(0),
        Role::Inherited => _ = arguments.positional.remove(1),
        _ => return call_implementation(cx, &question, function, arguments).map(Some),
    }
    call_function(cx, function, arguments).map(Some)
}

/// In a class's methods, Python puts the class's name before a name such as `__size`.
fn mangled(cx: &mut Context, name: &str) -> Result<String> {
    if !name.starts_with("__") || name.ends_with("__") {
        return Ok(name.into());
    }
    let function = cx.source().handle;
    cx.ask(|host| host.mangled(function, name))
}

/// The position of the field that an attribute of this name is.
pub fn field_named(whole: &Operand, name: &str) -> Option<usize> {
    let ty = whole.ty.as_struct().filter(|ty| ty.is_mutable())?;
    ty.names().iter().position(|known| known == name)
}

pub fn attribute(cx: &mut Context, whole: Operand, name: &str) -> Result<Operand> {
    let name = mangled(cx, name)?;
    match find_attribute(cx, &whole, &name)? {
        Some(value) => Ok(value),
        None if has_method(cx, &whole, &name) => refuse!(
            cx, "'{name}' is a method of {}", whole.ty;
            "call it, as in .{name}(), or wrap the call in a lambda"
        ),
        None => refuse!(cx, "{} has no attribute '{name}'", whole.ty),
    }
}

fn has_method(cx: &mut Context, whole: &Operand, name: &str) -> bool {
    [Role::Method, Role::Static].into_iter().any(|role| {
        let found = find_implementation(cx, &role.question(name), &[whole.clone()].into());
        found.is_ok_and(|it| it.is_some())
    })
}

fn find_attribute(cx: &mut Context, whole: &Operand, name: &str) -> Result<Option<Operand>> {
    match field_named(whole, name) {
        Some(field) => read_field(cx, whole, field).map(Some),
        None => ask(cx, Role::Attribute, name, [whole.clone()].into()),
    }
}

pub fn assign_attribute(cx: &mut Context, whole: Operand, name: &str, new: Operand) -> Result<()> {
    let (name, ty) = (mangled(cx, name)?, whole.ty.clone());
    if let Some(field) = field_named(&whole, &name) {
        if ty.as_struct().is_some_and(|ty| ty.kind == StructKind::Reflected { is_frozen: true }) {
            refuse!(cx, "'{name}' cannot be assigned to, since {ty} is frozen"; "make a new one");
        }
        return write_field(cx, &whole, field, new);
    }
    match ask(cx, Role::Setter, &name, [whole, new].into())? {
        Some(_) => Ok(()),
        None => refuse!(cx, "{ty} has no field '{name}' to assign to"),
    }
}

pub fn call_method(
    cx: &mut Context,
    whole: Operand,
    name: &str,
    arguments: Arguments,
) -> Result<Operand> {
    let (name, mut all) = (mangled(cx, name)?, arguments.clone());
    all.positional.insert(0, whole.clone());
    if field_named(&whole, &name).is_none() {
        for role in [Role::Method, Role::Static] {
            if let Some(result) = ask(cx, role, &name, all.clone())? {
                return Ok(result);
            }
        }
    }
    match find_attribute(cx, &whole, &name)? {
        Some(function) => call(cx, function, arguments),
        None => refuse!(cx, "{} has no method '{name}' for ({})", whole.ty, arguments.describe()),
    }
}

/// A call of a struct's type, as in `type(self)(x)`.
pub fn construct(cx: &mut Context, ty: &Type, mut arguments: Arguments) -> Result<Operand> {
    arguments.positional.insert(0, Operand::class(ty.clone()));
    match ask(cx, Role::Constructor, "__new__", arguments)? {
        Some(made) => Ok(made),
        None => refuse!(cx, "the type {ty} cannot be called"; "call the class by its name"),
    }
}

/// `arguments` start with the instance, and the class after which the search for the method starts.
pub fn call_inherited(cx: &mut Context, name: &str, arguments: Arguments) -> Result<Operand> {
    match ask(cx, Role::Inherited, name, arguments)? {
        Some(result) => Ok(result),
        None => refuse!(cx, "no base class has a method '{name}'"),
    }
}

/// Calls a special method of the first operand. `None` if it has none, or if that returns
/// `NotImplemented`.
fn special(cx: &mut Context, name: &str, arguments: Arguments) -> Result<Option<Operand>> {
    if !arguments.positional.first().is_some_and(|first| first.ty.is_nominal()) {
        return Ok(None);
    }
    let result = ask(cx, Role::Method, name, arguments)?;
    Ok(result.filter(|result| !matches!(result.ty, Type::Static(Static::Opaque(_)))))
}

/// The overload of `operator.NAME`, or else the first operand's `__NAME__`.
fn operator(cx: &mut Context, name: &str, operands: &[Operand]) -> Result<Option<Operand>> {
    let arguments = Arguments::from(operands.to_vec());
    match ask(cx, Role::Overload, &format!("operator.{name}"), arguments.clone())? {
        None => special(cx, &format!("__{}__", name.trim_end_matches('_')), arguments),
        found => Ok(found),
    }
}

/// An operator that has no other way to be done, such as `getitem`.
pub fn required_operator(cx: &mut Context, name: &str, operands: &[Operand]) -> Result<Operand> {
    match operator(cx, name, operands)? {
        Some(result) => Ok(result),
        None => refuse!(cx, "{} has no method '__{name}__'", operands[0].ty),
    }
}

/// A call of a library's function. `None` unless a struct among the arguments decides what it does.
pub fn library_call(cx: &mut Context, name: &str, given: &Arguments) -> Result<Option<Operand>> {
    let is_nominal = |it: &Operand| match &it.ty {
        Type::Optional(inner) => inner.is_nominal(),
        ty => ty.is_nominal(),
    };
    let is_overloadable = || name.split_once('.').is_some_and(|it| OVERLOADABLE.contains(&it.0));
    if !given.positional.iter().any(is_nominal) || !is_overloadable() {
        return Ok(None);
    }
    if let found @ Some(_) = ask(cx, Role::Overload, name, given.clone())? {
        return Ok(found);
    }
    let Some((_, methods)) = BUILTINS.iter().find(|known| known.0 == name) else { return Ok(None) };
    let mut arguments = given.clone();
    if name != "builtins.str" && name != "builtins.repr" {
        arguments.positional[0] = present(cx, arguments.positional[0].clone());
    }
    for (rank, method) in methods.iter().enumerate() {
        match special(cx, method, arguments.clone())? {
            Some(result) if rank > 0 => return call_library(cx, name, [result].into()).map(Some),
            None => {}
            found => return Ok(found),
        }
    }
    Ok(None)
}

/// The text that an instance's methods give in an f-string: with a conversion that alone, and
/// otherwise under `spec`. `None` if it has no such method.
pub fn formatted(
    cx: &mut Context,
    whole: &Operand,
    conversion: Option<char>,
    spec: Operand,
) -> Result<Option<Operand>> {
    let has_spec = spec.constant_text().is_none_or(|text| !text.is_empty());
    let builtin = match conversion {
        Some('r') => "builtins.repr",
        Some('s') => "builtins.str",
        Some(_) => return Ok(None),
        None => match special(cx, "__format__", [whole.clone(), spec].into())? {
            None if !has_spec => "builtins.str",
            found => return Ok(found),
        },
    };
    library_call(cx, builtin, &[whole.clone()].into())
}

/// What a loop over an instance runs over.
pub fn iterable(cx: &mut Context, whole: Operand) -> Result<Operand> {
    let arguments = Arguments::from([whole.clone()]);
    match library_call(cx, "builtins.iter", &arguments)? {
        Some(iterator) if iterator.ty.is_nominal() => {
            call_library(cx, "iterator._by_next", [iterator].into())
        }
        Some(iterator) => as_iterable(cx, iterator),
        None => {
            let position = cx.builder.placeholder(&Type::INT);
            if cx.block(|cx| operator(cx, "getitem", &[whole.clone(), position]))?.1.is_none() {
                refuse!(cx, "{} cannot be iterated over", whole.ty; "give it an __iter__ method");
            }
            call_library(cx, "iterator._by_index", arguments)
        }
    }
}

/// Whether a value is an instance of a class that the compiler does not know. `None` if the host
/// cannot say either.
pub fn is_instance(cx: &mut Context, ty: &Type, class: &Operand) -> Result<Option<bool>> {
    let value = cx.builder.placeholder(ty);
    let arguments = Arguments::from([value, class.clone()]);
    let (_, verdict) = cx.block(|cx| ask(cx, Role::Overload, "builtins.isinstance", arguments))?;
    Ok(verdict.and_then(|verdict| verdict.constant_int()).map(|truth| truth != 0))
}

fn operator_name(op: Operator) -> &'static str {
    match op {
        Operator::Add => "add",
        Operator::Sub => "sub",
        Operator::Mult => "mul",
        Operator::MatMult => "matmul",
        Operator::Div => "truediv",
        Operator::FloorDiv => "floordiv",
        Operator::Mod => "mod",
        Operator::Pow => "pow",
        Operator::LShift => "lshift",
        Operator::RShift => "rshift",
        Operator::BitOr => "or_",
        Operator::BitAnd => "and_",
        Operator::BitXor => "xor",
    }
}

pub fn unary(cx: &mut Context, op: UnaryOp, operand: Operand) -> Result<Operand> {
    let name = match op {
        UnaryOp::USub => "neg",
        UnaryOp::UAdd => "pos",
        _ => "invert",
    };
    required_operator(cx, name, &[operand])
}

pub fn binary(cx: &mut Context, op: Operator, left: Operand, right: Operand) -> Result<Operand> {
    let name = operator_name(op);
    if let Some(result) = operator(cx, name, &[left.clone(), right.clone()])? {
        return Ok(result);
    }
    let reflected = format!("__r{}__", name.trim_end_matches('_'));
    match special(cx, &reflected, [right.clone(), left.clone()].into())? {
        Some(result) => Ok(result),
        None => refuse!(cx, "{} is not defined for {} and {}", op.symbol(), left.ty, right.ty),
    }
}

pub fn in_place(cx: &mut Context, op: Operator, left: Operand, right: Operand) -> Result<Operand> {
    let name = format!("i{}", operator_name(op).trim_end_matches('_'));
    let right = present(cx, right);
    match operator(cx, &name, &[left.clone(), right.clone()])? {
        Some(result) => Ok(result),
        None => binary(cx, op, left, right),
    }
}

pub fn compare(cx: &mut Context, op: CompareOp, left: Operand, right: Operand) -> Result<Operand> {
    let mirrored = match op {
        CompareOp::Lt => CompareOp::Gt,
        CompareOp::Le => CompareOp::Ge,
        CompareOp::Gt => CompareOp::Lt,
        CompareOp::Ge => CompareOp::Le,
        symmetric => symmetric,
    };
    if let Some(result) = operator(cx, &op.to_string(), &[left.clone(), right.clone()])? {
        return Ok(result);
    }
    let swapped = Arguments::from([right.clone(), left.clone()]);
    if let Some(result) = special(cx, &format!("__{mirrored}__"), swapped)? {
        return Ok(result);
    }
    let has_identity = |it: &Operand| it.ty.as_struct().is_none_or(|ty| ty.is_mutable());
    match op {
        CompareOp::Ne => {
            let is_equal = compare(cx, CompareOp::Eq, left, right)?;
            let is_equal = truth(cx, is_equal)?;
            Ok(Operand::bool(cx.builder.not(is_equal)))
        }
        CompareOp::Eq if has_identity(&left) && left.ty == right.ty => {
            Ok(cx.builder.pure(Pure::Identical, vec![left, right], Type::BOOL))
        }
        CompareOp::Eq
            if has_identity(&left) && has_identity(&right) && !may_be_equal(&left, &right) =>
        {
            Ok(Operand::bool(false))
        }
        _ => refuse!(cx, "{} cannot be compared with {}", left.ty, right.ty),
    }
}

/// An array is compared by its elements, which no struct's identity decides.
fn may_be_equal(left: &Operand, right: &Operand) -> bool {
    left.array().is_some() || right.array().is_some()
}

pub fn truth_of(cx: &mut Context, operand: Operand) -> Result<Word> {
    let arguments = Arguments::from([operand]);
    let mut verdict = ask(cx, Role::Overload, "builtins.bool", arguments.clone())?;
    for method in ["__bool__", "__len__"] {
        verdict =
            verdict.map_or_else(|| special(cx, method, arguments.clone()), |it| Ok(Some(it)))?;
    }
    verdict.map_or(Ok(Word::ONE), |verdict| truth(cx, verdict))
}
