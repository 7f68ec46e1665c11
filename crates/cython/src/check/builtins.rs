//! The builtins that work on C values, give C values or need the function's variables, and the
//! functions of the `cython` module.

use hotloop_ir::{ErrorKind, Routine, UnaryOp};
use hotloop_syntax::ast::{self, BoolOp, CTypeKind, CmpOp, Constant, ExprKind, NodeId, Operator};

use super::assignments::update_target;
use super::calls::{Arguments, python_arguments};
use super::displays::comprehension;
use super::expressions::size_expression;
use super::folds;
use super::members::{own_class, subscript, target_of};
use super::rules::{
    Division, Place, after_steps, call_object, cast, coerce, common_type, compare_as_truth,
    conditional, division, divmod, in_c, in_c_without_gil, length_of, number_as, read_place,
    results, short_circuit, to_object, truth_of, typed_result, unboxed, unboxed_extreme, widened,
    write_place,
};
use super::targets::{named_target, read_target};
use super::{Context, ExprChecker, Locals, Result, Steps};
use crate::model::builtins::Builtin;
use crate::model::containers::describe_type;
use crate::model::convertible::is_convertible;
use crate::model::magic::Magic;
use crate::model::query::any_expression;
use crate::model::symbols::{Symbol, Value as Literal};
use crate::model::types::{Float, Integer, ObjectClass, Type};
use crate::resolve::{VariableId, builtin_consumes};
use crate::typed::{
    Bounds, ContextOp, Expr, Kind, NumberOp, ObjectOp, Op, StmtKind, Test, Text, VariableOp,
};

/// These take the values of their arguments as they are, unboxed.
const ON_C_VALUES: &[&str] =
    &["abs", "bool", "divmod", "float", "hash", "int", "len", "max", "min", "ord"];

/// `None` if it is an ordinary call.
pub fn builtin_call(
    cx: &ExprChecker,
    name: &str,
    arguments: Arguments,
    wanted: Option<&Type>,
) -> Result<Option<Expr>> {
    let Arguments { node, positional, keywords } = arguments;
    let first = positional.first().map(|first| &first.kind);
    let on_objects = |is_consumed| {
        let (values, names) = python_arguments(cx, arguments, is_consumed)?;
        call_builtin(cx, name, values, names)
    };
    Ok(Some(match (name, positional, keywords) {
        _ if arguments.are_unpacked() => return Ok(None),
        ("any" | "all", [_], [])
            if let Some(ExprKind::GeneratorExp { elt, generators }) = first =>
        {
            let sought = |truth| if name == "any" { truth } else { cx.not(truth) };
            let body = comprehension(cx, generators, &|| {
                Ok(vec![cx.statement(StmtKind::Found(sought(cx.condition(elt)?)))])
            })?;
            cx.bint(sought(Expr {
                kind: Kind::Search { body, stops_early: true },
                ..cx.flag(false)
            }))
        }
        ("max" | "min" | "sum", [_], [])
            if let Some(ExprKind::GeneratorExp { elt, generators }) = first =>
        {
            match name {
                "sum" => folds::sum(cx, elt, generators)?,
                _ => folds::extreme(cx, name, elt, generators)?,
            }
        }
        _ if builtin_consumes(name) => on_objects(true)?,
        ("isinstance", [object, classes], []) => {
            let mut steps = Steps::default();
            let object = steps.bind(cx.object_of(object)?);
            cx.bint(is_instance(cx, &object, classes, false)?.after(steps.0))
        }
        ("globals", [], []) => cx.globals(),
        ("locals" | "vars", [], []) => locals_dict(cx, node)?,
        ("dir", [], []) => call_builtin(cx, "sorted", vec![locals_dict(cx, node)?], Vec::new())?,
        ("eval" | "exec", [code], []) => {
            let values = vec![cx.expression(code)?, cx.globals(), locals_dict(cx, node)?];
            call_builtin(cx, name, values, Vec::new())?
        }
        ("super", [], []) => {
            let (Some(first), Some(class)) = (cx.function.parameters.first(), own_class(cx)?)
            else {
                return Err(cx.error("`super()` without arguments must be in a method"));
            };
            let receiver = read_target(cx, named_target(cx, node, &first.name))?;
            call_builtin(cx, name, vec![class, receiver], Vec::new())?
        }
        (_, _, []) if ON_C_VALUES.contains(&name) => {
            let is_real = matches!(name, "divmod" | "float" | "int" | "max" | "min");
            let value =
                |one| cx.expression(one).map(|it| if is_real { cx.hardened(it) } else { it });
            let mut values: Vec<_> = positional.iter().map(value).collect::<Result<_>>()?;
            // `min((a, b))` is `min(a, b)`.
            if let ("max" | "min", [Expr { kind: Kind::Display(items), .. }]) =
                (name, &mut values[..])
                && items.len() > 1
            {
                values = std::mem::take(items);
            }
            on_values(cx, name, values, wanted)?
        }
        _ if results::of_builtin(name, positional.len()).is_some() => on_objects(false)?,
        _ => return Ok(None),
    }))
}

fn call_builtin(cx: &Context, name: &str, values: Vec<Expr>, names: Vec<String>) -> Result<Expr> {
    let ty = results::of_builtin(name, values.len());
    typed_result(cx, call_object(cx, cx.builtin(name), values, names)?, ty)
}

fn on_values(cx: &Context, name: &str, values: Vec<Expr>, wanted: Option<&Type>) -> Result<Expr> {
    let value = match <[Expr; 1]>::try_from(values) {
        Ok([value]) => value,
        Err(values) => return on_several(cx, name, values),
    };
    let ty = value.ty.clone();
    let is_plain_number = ty.is_number() && ty != Type::Int(Integer::Ucs4);
    match name {
        "len" => length_of(cx, value),
        "hash" => Ok(cx.apply(ObjectOp::Hash, Type::Int(Integer::HashT), [to_object(cx, value)?])),
        // A C string counts by its text here, and not by its address.
        "bool" if ty.decayed().is_string() && cx.has_gil() => {
            Ok(cx.bint(truth_of(cx, to_object(cx, value)?)?))
        }
        "bool" => Ok(cx.bint(truth_of(cx, value)?)),
        // Cython has a C function only for these types, and else leaves it to Python.
        "abs"
            if !matches!(ty.rank(), 3 | 5 | 8 if ty != Type::BINT)
                && cx.has_gil()
                && let Some(Bounds { least, most }) = value.bounds() =>
        {
            let number = widened(cx, value, None);
            let size = cx.apply(NumberOp::Abs, number.ty.clone(), [number]);
            Ok(unboxed(cx, size, (0, most.max(-least)).into()))
        }
        // Cython leaves out the call for what it takes to be unsigned.
        "abs"
            if let (Type::Int(integer), Some(dtype)) = (&ty, value.dtype())
                && integer.as_declared().scalar().is_unsigned()
                && matches!(ty.rank(), 3 | 5 | 8) =>
        {
            Ok(cx.convert(value, &Type::Int(integer.as_declared()), dtype))
        }
        "abs" if is_plain_number => {
            let ty = match ty.widest(&Type::INT) {
                // Cython chooses among C's functions by the declaration of a typedef.
                Type::Int(integer) if matches!(ty.rank(), 3 | 5 | 8) => {
                    Type::Int(integer.as_declared())
                }
                other => other,
            };
            let result = match &ty {
                Type::Complex(part) => Type::Float(*part),
                Type::SoftComplex => Type::DOUBLE,
                real => real.clone(),
            };
            let size = cx.apply(NumberOp::Abs, result, [number_as(cx, value, &ty)?]);
            if !cx.directives.overflowcheck || !ty.is_integer() || ty.is_extended() {
                return Ok(size);
            }
            Ok(cx.check(size, Test::IS_NEGATIVE, ErrorKind::Overflow, "value too large"))
        }
        "float" if is_plain_number && ty.is_real() => cast(cx, value, &Type::DOUBLE),
        "float" => {
            let float = cx.apply(Routine::PyNumberFloat, Type::OBJECT, [to_object(cx, value)?]);
            Ok(cx.apply(ObjectOp::FloatValue, Type::DOUBLE, [float]))
        }
        "int"
            if is_plain_number
                && ty.is_real()
                && (!cx.has_gil() || wanted.is_some_and(Type::is_integer)) =>
        {
            let ty = [Some(&ty), wanted]
                .into_iter()
                .flatten()
                .find(|ty| ty.is_integer())
                .unwrap_or(&Type::LONG);
            cast(cx, value, &ty.widest(&Type::INT))
        }
        // As a `double`, it could round up to the next integer.
        "int" if ty == Type::Float(Float::Extended) => {
            let whole = cx.apply(NumberOp::Unary(UnaryOp::Trunc), ty, [value]);
            call_builtin(cx, name, vec![whole], Vec::new())
        }
        "ord" if let Some(code) = value.as_character() => Ok(cx.literal(Literal::Int(code))),
        "ord" if ty == Type::Int(Integer::Ucs4) => cast(cx, value, &Type::LONG),
        "ord" if ty.rank() == 1 => cast(cx, value, &Type::Int(Integer::UnsignedChar)),
        "ord" if value.is_reference() => code_of(cx, value),
        _ => call_builtin(cx, name, vec![value], Vec::new()),
    }
}

/// `ord(object)`. Cython converts a `str` as it would to `Py_UCS4`, so one of another length raises
/// `ValueError`, which callers catch.
fn code_of(cx: &Context, object: Expr) -> Result<Expr> {
    let mut steps = Steps::default();
    let object = steps.bind(cx.retype(object, &Type::OBJECT));
    let class = cx.class_object(ObjectClass::Builtin(Builtin::Str));
    let is_text = cx.scoped(cx.test(Routine::IsInstance, [object.clone(), class]));
    let character = coerce(cx, object.clone(), &Type::Int(Integer::Ucs4))?;
    let sides =
        [cast(cx, character, &Type::LONG)?, call_builtin(cx, "ord", vec![object], Vec::new())?];
    Ok(conditional(cx, is_text, sides, &Type::LONG)?.after(steps.0))
}

fn on_several(cx: &Context, name: &str, mut values: Vec<Expr>) -> Result<Expr> {
    let mut steps = Steps::default();
    match name {
        "divmod"
            if values.len() == 2
                && values.iter().all(|side| side.ty.is_real() && !side.ty.boxes_specially()) =>
        {
            divmod(cx, values.remove(0), values.remove(0))
        }
        "min" | "max"
            if !values.is_empty()
                && values.iter().all(|value| value.ty.is_real() || value.bounds().is_some()) =>
        {
            values.iter_mut().for_each(|value| steps.pin(value));
            let first = values.remove(0);
            let best = values
                .into_iter()
                .try_fold(first, |best, next| better(cx, name == "min", best, next, &mut steps))?;
            Ok(best.after(steps.0))
        }
        _ => call_builtin(cx, name, values, Vec::new()),
    }
}

/// `next` if it is less than `best`, or greater, and else `best`.
fn better(cx: &Context, is_least: bool, best: Expr, next: Expr, steps: &mut Steps) -> Result<Expr> {
    let sides = [next, best].map(|side| match side.as_literal() {
        // Cython keeps each operand in a C variable, so a literal counts as a `long`.
        Some(Literal::Int(number)) if !side.ty.is_object() => {
            cx.constant(side.ty.clone(), *number as i64)
        }
        _ => steps.bind(cx.stored(in_c_without_gil(cx, side))),
    });
    let [next, best] = sides.clone();
    let ty = common_type(cx, &next, &best, None);
    let order = if is_least { CmpOp::Lt } else { CmpOp::Gt };
    let wins = compare_as_truth(cx, order, next.clone(), best.clone())?;
    if ty == Type::BIG_INTEGER
        && let Some(winner) = unboxed_extreme(cx, &wins, is_least, &sides)
    {
        return Ok(winner);
    }
    let operand = |side| if ty.is_real() { number_as(cx, side, &ty) } else { to_object(cx, side) };
    Ok(cx.apply(NumberOp::Select, ty.clone(), [wins, operand(next)?, operand(best)?]))
}

/// For a class that is known to be a type, only the object's own type counts, and neither its
/// `__class__` nor `__instancecheck__`. C code may therefore rely on the answer.
fn is_instance(
    cx: &ExprChecker,
    object: &Expr,
    classes: &ast::Expr,
    in_union: bool,
) -> Result<Expr> {
    let (members, in_union): (Vec<&ast::Expr>, _) = match &classes.kind {
        ExprKind::Constant(Constant::None) if in_union => {
            return Ok(cx.test(ObjectOp::IsNone, [object.clone()]));
        }
        ExprKind::BinOp { left, op: Operator::BitOr, right } => (vec![left, right], true),
        ExprKind::Tuple(items)
            if !items.iter().any(|item| matches!(item.kind, ExprKind::Starred(_))) =>
        {
            (items.iter().collect(), false)
        }
        _ => {
            let is_builtin =
                |name: &str| Builtin::named(name).is_some() || ErrorKind::from_name(name).is_some();
            let class = cx.expression(classes)?;
            let is_type =
                class.ty == Type::TYPE || cx.names.builtin(classes).is_some_and(is_builtin);
            let routine = if is_type { Routine::IsInstance } else { Routine::PyObjectIsInstance };
            return Ok(cx.scoped(cx.test(routine, [object.clone(), to_object(cx, class)?])));
        }
    };
    members.into_iter().try_fold(cx.flag(false), |found, member| {
        short_circuit(cx, BoolOp::Or, found, || is_instance(cx, object, member, in_union))
    })
}

/// A dict of the variables that have a value which Python can hold.
fn locals_dict(cx: &Locals, call: NodeId) -> Result<Expr> {
    let (mut steps, mut entries) = (Steps::default(), Vec::new());
    let dict = steps.bind(Expr { ty: Type::OBJECT, ..cx.new_dict() });
    let is_visible =
        |id: VariableId, name| cx.names.variable_at(call, name) == Some(id) && !cx.is_reduction(id);
    for (id, variable) in cx.names.iter().filter(|(id, it)| is_visible(*id, it.name)) {
        if cx
            .known_type(id)
            .is_some_and(|ty| ty == Type::SoftComplex || is_convertible(cx.declarations, &ty))
        {
            let item =
                Place::Item { object: dict.clone(), key: cx.string(variable.name), ty: None };
            let entry = write_place(cx, item, cx.read_variable(id)?)?;
            let is_bound = cx.test(Op::Variable(VariableOp::IsBound, id), []);
            entries.push(cx.when(is_bound, vec![cx.evaluate(entry)]));
        }
    }
    if any_expression(cx.names.body, |it| it.as_name() == Some("__class__"))
        && let Some(class) = own_class(cx)?
    {
        let item = Place::Item { object: dict.clone(), key: cx.string("__class__"), ty: None };
        entries.push(cx.evaluate(write_place(cx, item, class)?));
    }
    steps.push(cx.block(entries));
    Ok(dict.after(steps.0))
}

/// The name that a variable's declaration gives its type, which may be that of a typedef.
fn written_name(cx: &Locals, variable: &ast::Expr) -> Option<String> {
    let CTypeKind::Named(path) = &cx.names[cx.names.variable(variable)?].written?.kind else {
        return None;
    };
    match cx.declarations.lookup_path(cx.function.scope, path)? {
        Symbol::Type(Type::Fused(id)) => {
            let bound = cx.function.specialisation.iter().find(|bound| bound.fused == id)?;
            Some(cx.declarations[id].members[bound.choice].0.clone())
        }
        _ => path.last().filter(|name| cx.declarations.typedefs.contains(*name)).cloned(),
    }
}

/// A call of a name of the `cython` module.
pub fn special_call(cx: &ExprChecker, name: &str, arguments: Arguments) -> Result<Expr> {
    let misused = || cx.error(format!("`cython.{name}` cannot be called like this"));
    let magic = Magic::named(name).ok_or_else(misused)?;
    if let Some(value) = super::cpp::special_call(cx, magic, arguments.positional)? {
        return Ok(value);
    }
    match (magic, arguments.positional, arguments.keywords) {
        (Magic::Divide(op), [left, right], []) => {
            let (left, right) = (cx.expression(left)?, cx.expression(right)?);
            division(cx, op, in_c(cx, left), in_c(cx, right), Division::C)
        }
        (Magic::TypeOf, [operand], []) => {
            let value = cx.unevaluated(operand)?;
            let ty = match value.kind {
                // Cython reads it as an `int`, though it infers a byte for it.
                Kind::Apply(Op::Object(ObjectOp::Character(Text::ByteArray)), _) => Type::INT,
                _ => value.ty,
            };
            let name = written_name(cx, operand).filter(|_| ty.is_number());
            let name = name.or_else(|| super::cpp::result_name(cx, operand));
            let name = name.unwrap_or_else(|| describe_type(cx.declarations, &ty));
            Ok(cx.literal(Literal::Str(name)))
        }
        (Magic::Abs, [_], []) => builtin_call(cx, name, arguments, None)?.ok_or_else(misused),
        (Magic::SizeOf, [operand], []) => size_expression(cx, operand),
        (Magic::Hint, [operand], []) => cx.expression(operand),
        (Magic::Dereference, [pointer], []) => {
            read_place(cx, subscript(cx, pointer, &ast::Expr::integer(0, cx.span))?)
        }
        (magic @ (Magic::PrefixStep(op) | Magic::PostfixStep(op)), [operand], []) => {
            let (mut target, mut steps) = (target_of(cx, operand)?, Steps::default());
            target.pin(&mut steps);
            let before = steps.bind(read_target(cx, target.clone())?);
            let one = cx.literal(Literal::Int(1));
            steps.push(update_target(cx, target.clone(), op, before.clone(), one)?);
            let is_prefix = magic == Magic::PrefixStep(op);
            after_steps(cx, steps, if is_prefix { read_target(cx, target)? } else { before })
        }
        (Magic::ThreadId, [], []) => Ok(cx.apply(ContextOp::ThreadNumber, Type::INT, [])),
        (Magic::Prange, ..) => {
            Err(cx.error("`prange` can only be what a `for` loop iterates over"))
        }
        _ => Err(misused()),
    }
}
