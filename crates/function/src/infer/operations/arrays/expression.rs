//! Array expressions. An operation on arrays only checks shapes and extends a [`Formula`].
//!
//! Each step has the dtype that NumPy's rules give it. But Numba computes a tree of the user's
//! operators and ufuncs in one loop by the rules for scalars, and converts only the final result.
//! So in `(a + b) / 2` of `uint8`, the sum is a `uint64` and does not wrap.

use std::sync::Arc;

use hotloop_ir::DType;
use hotloop_syntax::ast::Operator;

use crate::formula::{Application, Formula, Node, Operation};
use crate::infer::context::Context;
use crate::infer::error::{Result, refuse};
use crate::infer::operations::arrays::views::{flat_element, load, load_lazily, part_type};
use crate::infer::operations::convert::{as_scalar, convert, force, weaken_literals, without_enum};
use crate::infer::operations::library::call_library;
use crate::infer::operations::mixed_signs::{as_either_sign, require_unsigned};
use crate::infer::operations::numbers::{Rules, operate};
use crate::rules::is_integral;
use crate::typed::{Number, Op, Operand, Word};
use crate::{ArrayType, Internal, Layout, Type};

/// A longer expression is computed in pieces, lest the work of compiling it grow as its square.
const MAX_NODES: usize = 200;

/// Applies a ufunc. With arrays among its operands the result is an array expression.
pub fn elementwise(
    cx: &mut Context,
    operation: Operation,
    operands: Vec<Operand>,
) -> Result<Operand> {
    let operand = |operand: Operand| match operand.ty.is_either_sign() {
        true => Ok(operand),
        false => array_like(cx, without_enum(operand)),
    };
    let mut operands = operands.into_iter().map(operand).collect::<Result<Vec<_>>>()?;
    adapt_scalars(cx, operation, &mut operands)?;
    let arrays: Vec<_> = operands.iter().filter_map(Operand::array).cloned().collect();
    if arrays.is_empty() {
        return operate(cx, operation, operands, Rules::NumPy);
    }
    let (mut nodes, mut leaves) = (Vec::new(), Vec::new());
    for operand in &operands {
        let real = operand.number().filter(|number| number.imaginary.is_none());
        match real.and_then(|number| Some((number.dtype, number.real.bits()?))) {
            Some((dtype, bits)) => nodes.push(Node::Constant(dtype, bits)),
            None => {
                let Expression { root: node, leaves: its_leaves } = Expression::of(operand);
                nodes.push(node);
                leaves.extend(its_leaves);
            }
        }
    }
    let sample = |operand: &Operand| match operand.array() {
        Some(array) => cx.builder.placeholder(&array.element.ty().of_values()),
        None => Operand::new(operand.ty.clone(), operand.words.clone()),
    };
    let samples = operands.iter().map(sample).collect();
    let (_, sample) = cx.block(|cx| operate(cx, operation, samples, Rules::NumPy))?;
    let (Type::Number(_) | Type::Time(_), Some(element)) =
        (sample.ty.without_enum(), sample.ty.as_element())
    else {
        refuse!(cx, "a function of each element must return a number, not {}", sample.ty);
    };
    let shapes: Vec<_> = operands.iter().map(Operand::shape).collect();
    let shape = broadcast(cx, &shapes);
    let mut matrices = arrays.iter().filter(|array| array.ndim > 1);
    let layout =
        if matrices.all(|array| array.layout == Layout::F) { Layout::F } else { Layout::C };
    let array = ArrayType::new(element.clone(), shape.len(), layout);
    // Beside a signed integer, Numba would read a large `uint64` as negative.
    let has_mixed_signs = matches!(operation, Operation::Binary(op) if op != Operator::Div)
        && !element.dtype().is_some_and(is_integral)
        && operands.iter().filter_map(Operand::element_dtype).all(is_integral);
    let are_numbers =
        operands.iter().all(|it| it.element_dtype().is_some() || it.ty.is_either_sign());
    let is_fused = are_numbers
        && !cx.is_library()
        && !has_mixed_signs
        && !matches!(operation, Operation::Cast(_));
    let formula = Formula {
        root: Node::Apply(Application { operation, operands: nodes, element, is_fused }),
        array,
    };
    leaves.insert(0, Operand::ints(&shape));
    Ok(Operand::internal(Internal::Fused(Arc::new(formula)), &leaves))
}

/// Gives the scalar operands of a ufunc the dtypes in which it takes them.
fn adapt_scalars(cx: &mut Context, operation: Operation, operands: &mut [Operand]) -> Result<()> {
    let has_array = operands.iter().any(|operand| operand.array().is_some());
    let (is_users, has_signatures) = match operation {
        Operation::Call(function) => {
            let definition = &cx.load(function)?.definition;
            (!definition.options.is_library, !definition.signatures.is_empty())
        }
        _ => (false, false),
    };
    // As in Numba, a number does not widen an array, unless a function is compiled for it.
    let floats_are_weak = has_array || cx.is_library();
    let may_weaken = !is_users || has_signatures;
    weaken_literals(cx, operands, |dtype| may_weaken && (is_integral(dtype) || floats_are_weak));
    let dtypes: Vec<_> = operands.iter().filter_map(Operand::element_dtype).collect();
    let is_unsigned = |operand: &Operand| {
        operand.element_dtype() == Some(DType::UInt64) && operand.array().is_some() == has_array
    };
    let is_beside_unsigned = operands.iter().any(is_unsigned) && !is_users;
    let is_arithmetic = matches!(operation, Operation::Binary(op) if op !=  Operator::Div);
    for operand in operands.iter_mut().filter(|_| !matches!(operation, Operation::Compare(_))) {
        let is_either_sign = operand.ty.is_either_sign();
        let is_natural = operand.is_literal() && operand.constant_int() >= Some(0);
        // NumPy takes a Python integer beside a `uint64` as unsigned, and the result stays one.
        if (is_beside_unsigned && (operand.ty == Type::INT || is_either_sign))
            && (is_natural || (is_arithmetic && has_array))
            && let Some(integer) = as_either_sign(cx, operand)
        {
            *operand = require_unsigned(cx, integer);
        } else if is_either_sign && has_array {
            let are_integers = dtypes.iter().copied().all(is_integral) && !is_beside_unsigned;
            let ty = if are_integers { Type::INT } else { Type::FLOAT };
            *operand = convert(cx, operand.clone(), &ty)?;
        }
    }
    Ok(())
}

/// A sequence as an array, and a 0-d array as its element.
pub fn array_like(cx: &mut Context, operand: Operand) -> Result<Operand> {
    let operand = as_scalar(cx, operand);
    match operand.ty {
        Type::Tuple(..) | Type::Container(..) | Type::Range => {
            let array = call_library(cx, "numpy.asarray", vec![operand].into())?;
            force(cx, array)
        }
        Type::Internal(Internal::Fused(ref formula), _) if formula.root.size() > MAX_NODES => {
            force(cx, operand)
        }
        Type::Text(..) | Type::Internal(Internal::Stored, _) => force(cx, operand),
        _ => Ok(operand),
    }
}

/// Fails unless an axis of `extent` elements can be broadcast to `wanted`.
pub fn check_stretch(cx: &mut Context, extent: Word, wanted: Word, message: &'static str) {
    if extent != wanted && extent != Word::ONE {
        cx.run(Op::CheckStretch(message), [extent, wanted].map(Operand::int));
    }
}

fn broadcast(cx: &mut Context, shapes: &[&[Word]]) -> Vec<Word> {
    let mut reversed: Vec<Word> = Vec::new();
    for (rank, &extent) in shapes.iter().flat_map(|shape| shape.iter().rev().enumerate()) {
        match reversed.get_mut(rank) {
            None => reversed.push(extent),
            Some(so_far) if *so_far == extent || extent == Word::ONE => {}
            Some(so_far) if *so_far == Word::ONE => *so_far = extent,
            Some(so_far) => {
                let wider = cx.op(Op::Broadcast, [*so_far, extent].map(Operand::int), Type::INT);
                if so_far.bits().is_none() {
                    *so_far = wider.words[0];
                }
            }
        }
    }
    reversed.into_iter().rev().collect()
}

/// Says that the last step of an array expression is one that Numba does not fuse, as in `a += b`.
pub fn unfused(mut operand: Operand) -> Operand {
    if let Type::Internal(Internal::Fused(formula), _) = &mut operand.ty
        && let Node::Apply(step) = &mut Arc::make_mut(formula).root
    {
        step.is_fused = false;
    }
    operand
}

/// Any value as a formula and its operands.
pub struct Expression {
    pub root: Node,
    pub leaves: Vec<Operand>,
}

impl Expression {
    pub fn of(operand: &Operand) -> Self {
        match &operand.ty {
            Type::Internal(Internal::Fused(formula), _) => {
                Self { root: formula.root.clone(), leaves: operand.members().split_off(1) }
            }
            _ => Self { root: Node::Operand, leaves: vec![operand.clone()] },
        }
    }

    pub fn arrays(&self) -> Vec<Operand> {
        self.leaves.iter().filter(|leaf| leaf.array().is_some()).cloned().collect()
    }

    /// Computes one element, given a view of that element in each of its arrays.
    pub fn evaluate(&self, cx: &mut Context, views: &[Operand]) -> Result<Operand> {
        let mut views = views.iter();
        let load = if self.root == Node::Operand { load } else { load_lazily };
        let value = |leaf: &Operand| {
            leaf.array().and_then(|_| views.next()).map_or_else(|| leaf.clone(), |it| load(cx, it))
        };
        let leaves: Vec<_> = self.leaves.iter().map(value).collect();
        evaluate_node(cx, &self.root, &mut leaves.into_iter(), own_dtype(&self.root))
    }
}

fn own_dtype(node: &Node) -> Option<DType> {
    if let Node::Apply(step) = node { step.element.dtype() } else { None }
}

/// With `wanted`, the result of a step is converted to that dtype. The step is then computed in a
/// narrow type where that gives the same bits, which keeps more elements in each vector.
fn evaluate_node(
    cx: &mut Context,
    node: &Node,
    leaves: &mut std::vec::IntoIter<Operand>,
    wanted: Option<DType>,
) -> Result<Operand> {
    use Operator::{Add, BitAnd, BitOr, BitXor, Mult, Sub};
    let Application { operation, operands, element, is_fused } = match node {
        Node::Operand => return Ok(leaves.next().unwrap_or_else(Operand::none)),
        Node::Constant(dtype, bits) => {
            return Ok(Number::real(*dtype, Word::Constant(*bits)).into());
        }
        Node::Apply(step) => step,
    };
    let Some(dtype) = &element.dtype() else {
        let values = operands.iter().map(|it| evaluate_node(cx, it, leaves, own_dtype(it)));
        let values = values.collect::<Result<_>>()?;
        return operate(cx, *operation, values, Rules::NumPy);
    };
    // The low bits of these depend only on the low bits of their operands.
    let modulus = wanted.filter(|wanted| {
        *is_fused
            && dtype.part().is_integer()
            && match operation {
                Operation::Binary(Add | Sub | Mult | BitAnd | BitOr | BitXor) => {
                    wanted.part().is_integer()
                }
                Operation::Unary(_) => wanted == dtype,
                _ => false,
            }
    });
    let (mut values, mut are_unwidened) = (Vec::new(), true);
    for operand in operands {
        let own = own_dtype(operand);
        let value = evaluate_node(cx, operand, leaves, if *is_fused { modulus } else { own })?;
        are_unwidened &= own.is_none() || own == value.dtype();
        values.push(match modulus {
            Some(modulus) => convert(cx, value, &Type::Number(modulus))?,
            None => value,
        });
    }
    // One step on its own gives the same by either rules, unless it mixes an integer and a float.
    let is_float = |value: &Operand| value.dtype().map(|dtype| !is_integral(dtype));
    let is_alone = wanted == Some(*dtype)
        && are_unwidened
        && values.iter().all(|it| is_float(it) == is_float(&values[0]));
    let is_operator = matches!(operation, Operation::Binary(_) | Operation::Unary(_));
    let widens = *is_fused && is_operator && modulus.is_none() && !is_alone;
    let mut result =
        operate(cx, *operation, values, if widens { Rules::Fused } else { Rules::NumPy })?;
    if !is_fused || (is_integral(*dtype) && is_float(&result) == Some(true)) {
        result = convert(cx, result, &Type::Number(*dtype))?;
    }
    wanted.map_or(Ok(result.clone()), |wanted| convert(cx, result, &Type::Number(wanted)))
}

/// `array` repeated to fill `shape`.
fn stretched(cx: &mut Context, array: &Operand, shape: &[Word]) -> Operand {
    if array.shape() == shape {
        return array.clone();
    }
    let ty = part_type(array, shape.len(), Layout::Any);
    cx.op(Op::Stretch, [array.clone(), Operand::ints(shape)], ty).with_shape(shape).within(array)
}

/// One element of an array or an array expression. `find` gives its view in each array.
fn element_by(
    cx: &mut Context,
    whole: &Operand,
    find: impl Fn(&mut Context, &Operand) -> Operand,
) -> Result<Operand> {
    let (expression, mut views) = (Expression::of(whole), Vec::new());
    for array in expression.arrays() {
        let array = stretched(cx, &array, whole.shape());
        views.push(find(cx, &array));
    }
    expression.evaluate(cx, &views)
}

/// The one at a position in C order.
pub fn element_at(cx: &mut Context, whole: &Operand, position: Word) -> Result<Operand> {
    element_by(cx, whole, |cx, array| flat_element(cx, array, position))
}
