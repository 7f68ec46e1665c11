//! The builtins that work on C values, give C values or need the function's variables, and the
//! functions of the `cython` module.

use hotloop_ir::{CompareOp, ErrorKind, Routine};
use hotloop_syntax::ast::{self, BoolOp, CTypeKind, CmpOp, Constant, ExprKind, NodeId, Operator};

use super::calls::Arguments;
use super::rules::{Division, Place, Steps, results};
use super::{Checker, Result};
use crate::model::builtins::Builtin;
use crate::model::magic::Magic;
use crate::model::symbols::{Symbol, Value as Literal};
use crate::model::types::{Integer, Type};
use crate::resolve::{VariableId, builtin_consumes};
use crate::typed::{Bounds, ContextOp, Expr, Kind, NumberOp, ObjectOp, StmtKind, Test, VariableOp};

/// These take the values of their arguments as they are, unboxed.
const ON_C_VALUES: &[&str] =
    &["abs", "bool", "divmod", "float", "hash", "int", "len", "max", "min", "ord"];

impl Checker<'_> {
    /// `None` if it is an ordinary call.
    pub(super) fn builtin_call(
        &self,
        name: &str,
        arguments: Arguments,
        wanted: Option<&Type>,
    ) -> Result<Option<Expr>> {
        let Arguments { node, positional, keywords } = arguments;
        let first = positional.first().map(|first| &first.kind);
        let on_objects = |is_consumed| {
            let (values, names) = self.python_arguments(arguments, is_consumed)?;
            self.call_builtin(name, values, names)
        };
        Ok(Some(match (name, positional, keywords) {
            _ if arguments.are_unpacked() => return Ok(None),
            ("any" | "all", [_], [])
                if let Some(ExprKind::GeneratorExp { elt, generators }) = first =>
            {
                let sought = |truth| if name == "any" { truth } else { self.not(truth) };
                let body = self.comprehension(generators, &|| {
                    Ok(vec![self.statement(StmtKind::Found(sought(self.condition(elt)?)))])
                })?;
                self.bint(sought(Expr {
                    kind: Kind::Search { body, stops_early: true },
                    ..self.flag(false)
                }))
            }
            _ if builtin_consumes(name)
                && (matches!(first, Some(ExprKind::GeneratorExp { .. }))
                    || !ON_C_VALUES.contains(&name)) =>
            {
                on_objects(true)?
            }
            ("isinstance", [object, classes], []) => {
                let mut steps = Steps::default();
                let object = steps.bind(self.object_of(object)?);
                self.bint(self.is_instance(&object, classes, false)?.after(steps.0))
            }
            ("globals", [], []) => self.globals(),
            ("locals" | "vars", [], []) => self.locals(node)?,
            ("dir", [], []) => self.call_builtin("sorted", vec![self.locals(node)?], Vec::new())?,
            ("eval" | "exec", [code], []) => self.call_builtin(
                name,
                vec![self.expression(code)?, self.globals(), self.locals(node)?],
                Vec::new(),
            )?,
            ("super", [], []) => {
                let (Some(first), Some(class)) =
                    (self.function.parameters.first(), self.own_class()?)
                else {
                    return Err(self.error("`super()` without arguments must be in a method"));
                };
                self.call_builtin(
                    name,
                    vec![class, self.read_target(self.named_target(node, &first.name))?],
                    Vec::new(),
                )?
            }
            (_, _, []) if ON_C_VALUES.contains(&name) => {
                let is_real = matches!(name, "divmod" | "float" | "int" | "max" | "min");
                let value = |one| {
                    self.expression(one).map(|it| if is_real { self.hardened(it) } else { it })
                };
                let mut values: Vec<_> = positional.iter().map(value).collect::<Result<_>>()?;
                // `min((a, b))` is `min(a, b)`.
                if let ("max" | "min", [Expr { kind: Kind::Display(items), .. }]) =
                    (name, &mut values[..])
                    && items.len() > 1
                {
                    values = std::mem::take(items);
                }
                self.on_values(name, values, wanted)?
            }
            _ if results::of_builtin(name, positional.len()).is_some() => on_objects(false)?,
            _ => return Ok(None),
        }))
    }

    fn call_builtin(&self, name: &str, values: Vec<Expr>, names: Vec<String>) -> Result<Expr> {
        let ty = results::of_builtin(name, values.len());
        self.typed_result(self.call_object(self.builtin(name), values, names)?, ty)
    }

    fn on_values(&self, name: &str, values: Vec<Expr>, wanted: Option<&Type>) -> Result<Expr> {
        let value = match <[Expr; 1]>::try_from(values) {
            Ok([value]) => value,
            Err(values) => return self.on_several(name, values),
        };
        let ty = value.ty.clone();
        let is_plain_number = ty.is_number() && ty != Type::Int(Integer::Ucs4);
        match name {
            "len" => self.length(value),
            "hash" => Ok(self.apply(ObjectOp::Hash, Type::SSIZE_T, [self.object(value)?])),
            "bool" => Ok(self.bint(self.truth(value)?)),
            // Cython has a C function only for these types, and else leaves it to Python.
            "abs"
                if !matches!(ty.rank(), 3 | 5 | 7 if ty != Type::BINT)
                    && self.has_gil()
                    && let Some(Bounds { least, most }) = value.bounds() =>
            {
                let number = self.widened(value, None);
                Ok(self.unboxed(
                    self.apply(NumberOp::Abs, number.ty.clone(), [number]),
                    (0, most.max(-least)).into(),
                ))
            }
            "abs" if is_plain_number => {
                let ty = ty.widest(&Type::INT);
                let result = match &ty {
                    Type::Complex(part) => Type::Float(*part),
                    Type::SoftComplex => Type::DOUBLE,
                    real => real.clone(),
                };
                let size = self.apply(NumberOp::Abs, result, [self.number_as(value, &ty)?]);
                if !self.directives.overflowcheck || !ty.is_integer() {
                    return Ok(size);
                }
                Ok(self.check(
                    size,
                    Test::Compares(CompareOp::Lt, 0),
                    ErrorKind::Overflow,
                    "value too large",
                ))
            }
            "float" if is_plain_number && ty.is_real() => self.cast(value, &Type::DOUBLE, false),
            "float" => Ok(self.apply(
                ObjectOp::FloatValue,
                Type::DOUBLE,
                [self.apply(Routine::PyNumberFloat, Type::OBJECT, [self.object(value)?])],
            )),
            "int"
                if is_plain_number
                    && ty.is_real()
                    && (!self.has_gil() || wanted.is_some_and(Type::is_integer)) =>
            {
                let ty = [Some(&ty), wanted]
                    .into_iter()
                    .flatten()
                    .find(|ty| ty.is_integer())
                    .unwrap_or(&Type::LONG);
                self.cast(value, &ty.widest(&Type::INT), false)
            }
            "ord" if let Some(code) = value.as_character() => Ok(self.literal(Literal::Int(code))),
            "ord" if ty == Type::Int(Integer::Ucs4) => self.cast(value, &Type::LONG, false),
            "ord" if ty.rank() == 1 => self.cast(value, &Type::Int(Integer::UnsignedChar), false),
            _ => self.call_builtin(name, vec![value], Vec::new()),
        }
    }

    fn on_several(&self, name: &str, mut values: Vec<Expr>) -> Result<Expr> {
        let mut steps = Steps::default();
        match name {
            "divmod"
                if values.len() == 2
                    && values
                        .iter()
                        .all(|side| side.ty.is_real() && !side.ty.boxes_specially()) =>
            {
                self.divmod(values.remove(0), values.remove(0))
            }
            "min" | "max"
                if !values.is_empty()
                    && values
                        .iter()
                        .all(|value| value.ty.is_real() || value.bounds().is_some()) =>
            {
                values.iter_mut().for_each(|value| steps.pin(value));
                let first = values.remove(0);
                let best = values.into_iter().try_fold(first, |best, next| {
                    self.better(name == "min", best, next, &mut steps)
                })?;
                Ok(best.after(steps.0))
            }
            _ => self.call_builtin(name, values, Vec::new()),
        }
    }

    /// `next` if it is less than `best`, or greater, and else `best`.
    fn better(&self, is_least: bool, best: Expr, next: Expr, steps: &mut Steps) -> Result<Expr> {
        let sides = [next, best].map(|side| match side.as_literal() {
            // Cython keeps each operand in a C variable, so a literal counts as a `long`.
            Some(Literal::Int(number)) if !side.ty.is_object() => {
                self.constant(side.ty.clone(), *number as i64)
            }
            _ => steps.bind(self.stored(self.in_c_without_gil(side))),
        });
        let [next, best] = sides.clone();
        let ty = self.common_type(&next, &best, None);
        let wins =
            self.holds(if is_least { CmpOp::Lt } else { CmpOp::Gt }, next.clone(), best.clone())?;
        if ty == Type::BIG_INTEGER
            && let Some(winner) = self.unboxed_extreme(&wins, is_least, &sides)
        {
            return Ok(winner);
        }
        let operand =
            |side| if ty.is_real() { self.number_as(side, &ty) } else { self.object(side) };
        Ok(self.apply(NumberOp::Select, ty.clone(), [wins, operand(next)?, operand(best)?]))
    }

    /// For a class that is known to be a type, only the object's own type counts, and neither its
    /// `__class__` nor `__instancecheck__`. C code may therefore rely on the answer.
    fn is_instance(&self, object: &Expr, classes: &ast::Expr, in_union: bool) -> Result<Expr> {
        let (members, in_union): (Vec<&ast::Expr>, _) = match &classes.kind {
            ExprKind::Constant(Constant::None) if in_union => {
                return Ok(self.test(ObjectOp::IsNone, [object.clone()]));
            }
            ExprKind::BinOp { left, op: Operator::BitOr, right } => (vec![left, right], true),
            ExprKind::Tuple(items)
                if !items.iter().any(|item| matches!(item.kind, ExprKind::Starred(_))) =>
            {
                (items.iter().collect(), false)
            }
            _ => {
                let is_builtin = |name: &str| {
                    Builtin::named(name).is_some() || ErrorKind::from_name(name).is_some()
                };
                let class = self.expression(classes)?;
                let is_type =
                    class.ty == Type::TYPE || self.names.builtin(classes).is_some_and(is_builtin);
                let routine =
                    if is_type { Routine::IsInstance } else { Routine::PyObjectIsInstance };
                return Ok(self.scoped(self.test(routine, [object.clone(), self.object(class)?])));
            }
        };
        members.into_iter().try_fold(self.flag(false), |found, member| {
            self.short_circuit(BoolOp::Or, found, || self.is_instance(object, member, in_union))
        })
    }

    /// A dict of the variables that have a value which Python can hold.
    fn locals(&self, call: NodeId) -> Result<Expr> {
        let (mut steps, mut entries) = (Steps::default(), Vec::new());
        let dict = steps.bind(Expr { ty: Type::OBJECT, ..self.new_dict() });
        let is_visible = |id: VariableId, name| {
            self.names.variable_at(call, name) == Some(id) && !self.is_reduction(id)
        };
        for (id, variable) in self.names.iter().filter(|(id, it)| is_visible(*id, it.name)) {
            if self
                .known_type(id)
                .is_some_and(|ty| ty == Type::SoftComplex || self.declarations.is_convertible(&ty))
            {
                let entry = self.write(
                    Place::Item { object: dict.clone(), key: self.string(variable.name), ty: None },
                    self.read_variable(id)?,
                )?;
                entries.push(self.when(
                    self.test(crate::typed::Op::Variable(VariableOp::IsBound, id), []),
                    vec![self.evaluate(entry)],
                ));
            }
        }
        steps.push(self.block(entries));
        Ok(dict.after(steps.0))
    }

    /// The name that a variable's declaration gives its type, which may be that of a typedef.
    fn written_name(&self, variable: &ast::Expr) -> Option<String> {
        let CTypeKind::Named(path) = &self.names[self.names.variable(variable)?].written?.kind
        else {
            return None;
        };
        match self.declarations.lookup_path(self.function.scope, path)? {
            Symbol::Type(Type::Fused(id)) => {
                let bound = self.function.specialisation.iter().find(|bound| bound.fused == id)?;
                Some(self.declarations[id].members[bound.choice].0.clone())
            }
            _ => path.last().cloned(),
        }
    }

    /// A call of a name of the `cython` module.
    pub(super) fn special_call(&self, name: &str, arguments: Arguments) -> Result<Expr> {
        let misused = || self.error(format!("`cython.{name}` cannot be called like this"));
        match (Magic::named(name).ok_or_else(misused)?, arguments.positional, arguments.keywords) {
            (Magic::Divide(op), [left, right], []) => {
                let (left, right) = (self.expression(left)?, self.expression(right)?);
                self.division(op, self.in_c(left), self.in_c(right), Division::C)
            }
            (Magic::TypeOf, [operand], []) => {
                let ty = self.type_of(operand)?;
                let name = self.written_name(operand).filter(|_| ty.is_number());
                let name = name.unwrap_or_else(|| self.declarations.described(&ty));
                Ok(self.literal(Literal::Str(name)))
            }
            (Magic::Abs, [_], []) => self.builtin_call(name, arguments, None)?.ok_or_else(misused),
            (Magic::SizeOf, [operand], []) => self.size_expression(operand),
            (Magic::Hint, [operand], []) => self.expression(operand),
            (Magic::Dereference, [pointer], []) => {
                self.read(self.subscript(pointer, &ast::Expr::integer(0, self.span))?)
            }
            (magic @ (Magic::PrefixStep(op) | Magic::PostfixStep(op)), [operand], []) => {
                let (mut target, mut steps) = (self.target(operand)?, Steps::default());
                target.pin(&mut steps);
                let before = steps.bind(self.read_target(target.clone())?);
                let one = self.literal(Literal::Int(1));
                steps.push(self.update(target.clone(), op, before.clone(), one)?);
                let is_prefix = magic == Magic::PrefixStep(op);
                self.then(steps, if is_prefix { self.read_target(target)? } else { before })
            }
            (Magic::ThreadId, [], []) => Ok(self.apply(ContextOp::ThreadNumber, Type::INT, [])),
            (Magic::Prange, ..) => {
                Err(self.error("`prange` can only be what a `for` loop iterates over"))
            }
            _ => Err(misused()),
        }
    }
}
