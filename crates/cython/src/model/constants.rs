//! Constant expressions: array sizes, enum members, exception values, `DEF` and `IF`.

use std::cmp::Ordering;

use hotloop_ir::limits::MAX_SOURCE_BYTES;
use hotloop_ir::{Diagnostic, Span};

use crate::model::lookup::{as_type, resolve_type, used_at};
use crate::model::symbols::{Declarations, Environment, Symbol, Value};
use crate::model::types::Type;
use hotloop_syntax::ast::{BoolOp, CmpOp, Constant, Expr, ExprKind, Operator, UnaryOp};
use hotloop_syntax::folding;

/// Local variables are not known here: the caller sees to names that they hide.
pub fn evaluate_constant(
    declarations: &Declarations,
    environment: Environment,
    expression: &Expr,
) -> Result<Value, Diagnostic> {
    let value = |inner: &Expr| evaluate_constant(declarations, environment, inner);
    let result = match &expression.kind {
        ExprKind::Constant(constant) => match constant {
            Constant::None => Some(Value::None),
            Constant::Bool(flag) => Some(Value::Bool(*flag)),
            Constant::Int(number) => Some(Value::Int(*number)),
            Constant::Float(number) => Some(Value::Float(*number)),
            Constant::Str(text) => Some(Value::Str(text.clone())),
            Constant::Bytes(bytes) => Some(Value::Bytes(bytes.clone())),
            _ => None,
        },
        ExprKind::Null => Some(Value::Null),
        ExprKind::CInteger { value, .. } => Some(Value::Int((*value).into())),
        ExprKind::CCharacter(character) => Some(Value::Int((*character).into())),
        ExprKind::Name(_) | ExprKind::Attribute { .. } => {
            let path = expression.as_path().unwrap_or_default();
            match (declarations.lookup_path(environment.scope, &path), path.as_slice()) {
                (Some(Symbol::Constant(value, _)), _) => Some(value),
                (Some(Symbol::Variable(id)), _) => {
                    declarations[id].accessors.as_ref().and_then(|it| it.constant.clone())
                }
                (Some(Symbol::Broken(error)), _) => {
                    return Err(used_at(&error, expression.span));
                }
                // For our `cpython.pxd`.
                (None, ["_PyObject_WORDS"]) => {
                    Some(Value::Int((declarations.object_header / 8).into()))
                }
                (None, ["UNAME_SYSNAME"]) => Some(Value::Str("Linux".into())),
                (None, ["UNAME_MACHINE"]) => Some(Value::Str(std::env::consts::ARCH.into())),
                _ => None,
            }
        }
        ExprKind::Tuple(items) | ExprKind::List(items) => {
            Some(Value::Tuple(items.iter().map(value).collect::<Result<_, _>>()?))
        }
        ExprKind::Subscript { value: whole, slice }
            if let ExprKind::Slice { lower, upper, step } = &slice.kind =>
        {
            let bound = |it: &Option<Box<Expr>>| it.as_deref().map_or(Ok(Value::None), value);
            sliced(value(whole)?, [bound(lower)?, bound(upper)?, bound(step)?])
        }
        ExprKind::Subscript { value: whole, slice } => item(value(whole)?, &value(slice)?),
        ExprKind::UnaryOp { op, operand } => unary(*op, &value(operand)?),
        ExprKind::BinOp { left, op, right } => match (value(left)?, op, value(right)?) {
            (a @ Value::Int(_), Operator::Div, b @ Value::Int(_))
                if declarations[environment.scope].directives.has_classic_division() =>
            {
                binary(Operator::FloorDiv, &a, &b)
            }
            (a, _, b) => binary(*op, &a, &b),
        },
        ExprKind::BoolOp { op, values } => {
            let mut last = Value::None;
            for operand in values {
                last = value(operand)?;
                if last.is_true() == (*op == BoolOp::Or) {
                    break;
                }
            }
            Some(last)
        }
        ExprKind::Compare { left, ops, comparators } => {
            let operands = [&**left].into_iter().chain(comparators).map(value);
            let operands: Vec<_> = operands.collect::<Result<_, _>>()?;
            let mut links = ops.iter().zip(operands.windows(2));
            links
                .try_fold(true, |all, (op, pair)| Some(all & compare(*op, &pair[0], &pair[1])?))
                .map(Value::Bool)
        }
        ExprKind::IfExp { test, body, orelse } => {
            Some(value(if value(test)?.is_true() { body } else { orelse })?)
        }
        ExprKind::SizeOf(operand) => {
            let ty = as_type(declarations, environment, operand).or_else(|| {
                match declarations.lookup_path(environment.scope, &operand.as_path()?)? {
                    Symbol::Variable(id) => Some(declarations[id].ty.clone()),
                    _ => None,
                }
            });
            ty.map(|ty| Value::Int(declarations.size_of(&ty).into()))
        }
        ExprKind::Cast { target, operand, .. } => {
            value(operand)?.converted(&resolve_type(declarations, environment, target)?)
        }
        ExprKind::Call { func, args, keywords } if keywords.is_empty() => {
            let arguments: Vec<_> = args.iter().map(value).collect::<Result<_, _>>()?;
            match &func.kind {
                ExprKind::Attribute { value: text, attr } => {
                    recoded(value(text)?, attr, &arguments)
                }
                _ => func.as_name().and_then(|name| builtin(name, &arguments)),
            }
        }
        _ => None,
    };
    result.ok_or_else(|| Diagnostic::new("this is not a constant expression", expression.span))
}

impl Value {
    fn as_float(&self) -> Option<f64> {
        match self {
            Self::Float(number) => Some(*number),
            _ => Some(self.as_integer()? as f64),
        }
    }

    /// The literal that has this value.
    pub(crate) fn written(&self, span: Span) -> Expr {
        let constant = match self {
            Self::Null => return Expr::new(ExprKind::Null, span),
            Self::Tuple(items) => {
                let items = items.iter().map(|item| item.written(span)).collect();
                return Expr::new(ExprKind::Tuple(items), span);
            }
            Self::None => Constant::None,
            Self::Bool(flag) => Constant::Bool(*flag),
            Self::Int(number) => Constant::Int(*number),
            Self::Float(number) => Constant::Float(*number),
            Self::Str(text) => Constant::Str(text.clone()),
            Self::Bytes(bytes) => Constant::Bytes(bytes.clone()),
        };
        Expr::constant(constant, span)
    }

    /// The code of a string of one character, and any other value as it is.
    pub(crate) fn as_code(&self) -> Self {
        match self {
            Self::Bytes(bytes) if let [only] = bytes[..] => Self::Int(only.into()),
            Self::Str(text) if let Ok(only) = text.parse::<char>() => {
                Self::Int(u32::from(only).into())
            }
            other => other.clone(),
        }
    }

    /// This number after a C cast.
    pub(crate) fn converted(&self, ty: &Type) -> Option<Self> {
        if let Type::Int128 { is_signed } = ty {
            return self.as_integer().filter(|number| *is_signed || *number >= 0).map(Self::Int);
        } else if ty.is_long_double() {
            return self.as_float().map(Self::Float);
        }
        let scalar = ty.scalar()?;
        match self {
            _ if scalar.is_float() => {
                Some(Self::Float(scalar.to_float(scalar.float_bits(self.as_float()?))))
            }
            _ if ty.is_object() => None,
            _ if !scalar.is_integer() && !self.is_true() => Some(Self::Null),
            Self::Float(number) => Self::Int(*number as i128).converted(ty),
            _ => Some(Self::Int(scalar.to_integer(ty.bits(self)?))),
        }
    }
}

pub(crate) fn unary(op: UnaryOp, operand: &Value) -> Option<Value> {
    Some(match (op, operand) {
        (UnaryOp::Not, _) => Value::Bool(!operand.is_true()),
        (UnaryOp::UAdd, _) => operand.clone(),
        (UnaryOp::USub, Value::Float(number)) => Value::Float(-number),
        (UnaryOp::USub, _) => Value::Int(operand.as_integer()?.checked_neg()?),
        (UnaryOp::Invert, _) => Value::Int(!operand.as_integer()?),
    })
}

pub(crate) fn binary(op: Operator, left: &Value, right: &Value) -> Option<Value> {
    if let (Value::Str(a), Operator::Add, Value::Str(b)) = (left, op, right) {
        return (a.len() + b.len() <= MAX_SOURCE_BYTES).then(|| Value::Str(format!("{a}{b}")));
    }
    if let (Some(a), Some(b)) = (left.as_integer(), right.as_integer())
        && !folding::gives_float(op, b as f64)
    {
        return folding::on_integers(op, a, b).map(Value::Int);
    }
    folding::on_floats(op, left.as_float()?, right.as_float()?).map(Value::Float)
}

fn order(left: &Value, right: &Value) -> Option<Ordering> {
    match (left, right) {
        (Value::Str(a), Value::Str(b)) => Some(a.cmp(b)),
        (Value::Int(a), Value::Int(b)) => Some(a.cmp(b)),
        _ => left.as_float()?.partial_cmp(&right.as_float()?),
    }
}

pub(crate) fn compare(op: CmpOp, left: &Value, right: &Value) -> Option<bool> {
    let equal = |other: &Value| left == other || order(left, other) == Some(Ordering::Equal);
    Some(match (op, right) {
        (CmpOp::Eq | CmpOp::Is, _) => equal(right),
        (CmpOp::NotEq | CmpOp::IsNot, _) => !equal(right),
        (CmpOp::Lt, _) => order(left, right)?.is_lt(),
        (CmpOp::LtE, _) => order(left, right)?.is_le(),
        (CmpOp::Gt, _) => order(left, right)?.is_gt(),
        (CmpOp::GtE, _) => order(left, right)?.is_ge(),
        (_, Value::Tuple(items)) => items.iter().any(equal) == (op == CmpOp::In),
        _ => return None,
    })
}

fn item(whole: Value, index: &Value) -> Option<Value> {
    let Value::Tuple(mut items) = whole else { return None };
    let index = index.as_integer()?;
    let position =
        usize::try_from(if index < 0 { index + items.len() as i128 } else { index }).ok()?;
    (position < items.len()).then(|| items.swap_remove(position))
}

/// `whole[start:stop:step]`, if the step is positive.
fn sliced(whole: Value, bounds: [Value; 3]) -> Option<Value> {
    fn part<T: Clone>(items: &[T], [start, stop, step]: &[Value; 3]) -> Option<Vec<T>> {
        let length = items.len() as i128;
        let number =
            |it: &Value, default| if *it == Value::None { Some(default) } else { it.as_integer() };
        let position = |at: i128| if at < 0 { at + length } else { at }.clamp(0, length) as usize;
        let (start, stop) = (position(number(start, 0)?), position(number(stop, length)?));
        let step = usize::try_from(number(step, 1)?).ok().filter(|step| *step > 0)?;
        Some(items.get(start..stop).unwrap_or_default().iter().step_by(step).cloned().collect())
    }
    Some(match whole {
        Value::Tuple(items) => Value::Tuple(part(&items, &bounds)?),
        Value::Bytes(bytes) => Value::Bytes(part(&bytes, &bounds)?),
        Value::Str(text) => {
            Value::Str(part(&Vec::from_iter(text.chars()), &bounds)?.into_iter().collect())
        }
        _ => return None,
    })
}

/// `text.encode(codec)` or `text.decode(codec)`, where that is UTF-8 or does as UTF-8 does.
fn recoded(text: Value, method: &str, arguments: &[Value]) -> Option<Value> {
    let codec = match arguments {
        [] => "utf8".into(),
        [Value::Str(codec)] => codec.to_ascii_lowercase().replace(['-', '_'], ""),
        _ => return None,
    };
    let agrees = |is_ascii| codec == "utf8" || is_ascii && matches!(&*codec, "ascii" | "latin1");
    match (text, method) {
        (Value::Str(text), "encode") if agrees(text.is_ascii()) => Some(Value::Bytes(text.into())),
        (Value::Bytes(bytes), "decode") if agrees(bytes.is_ascii()) => {
            String::from_utf8(bytes).ok().map(Value::Str)
        }
        _ => None,
    }
}

fn builtin(name: &str, arguments: &[Value]) -> Option<Value> {
    let pick = |a: &Value, b: &Value, wanted| {
        Some(if order(b, a)? == wanted { b.clone() } else { a.clone() })
    };
    Some(match (name, arguments) {
        ("len", [Value::Str(text)]) => Value::Int(text.chars().count() as i128),
        ("len", [Value::Tuple(items)]) => Value::Int(items.len() as i128),
        ("ord", [Value::Str(text)]) => Value::Int(u32::from(text.chars().next()?).into()),
        ("float", [Value::Str(text)]) => Value::Float(text.trim().parse().ok()?),
        ("float", [number]) => Value::Float(number.as_float()?),
        ("int", [Value::Float(number)]) => Value::Int(*number as i128),
        ("int", [Value::Str(text)]) => Value::Int(text.trim().parse().ok()?),
        ("int", [number]) => Value::Int(number.as_integer()?),
        ("bool", [value]) => Value::Bool(value.is_true()),
        ("abs", [number]) => pick(number, &unary(UnaryOp::USub, number)?, Ordering::Greater)?,
        ("min" | "max", [Value::Tuple(items)]) if items.len() > 1 => builtin(name, items)?,
        ("min" | "max", [first, rest @ ..]) if !rest.is_empty() => {
            let wanted = if name == "min" { Ordering::Less } else { Ordering::Greater };
            rest.iter().try_fold(first.clone(), |best, next| pick(&best, next, wanted))?
        }
        ("sum", [Value::Tuple(items)]) => {
            items.iter().try_fold(Value::Int(0), |sum, next| binary(Operator::Add, &sum, next))?
        }
        ("str" | "unicode", [text @ Value::Str(_)]) => text.clone(),
        ("str" | "unicode", [Value::Int(number)]) => Value::Str(number.to_string()),
        _ => return None,
    })
}
