//! Expands `Expr::Math` into plain arithmetic, so that it inlines, vectorises and gives the same
//! bits in both tiers. The IR defines these functions only to within an error, which `docs/math.md`
//! states, and each formula keeps within it.
//!
//! ```text
//! y = math exp x    =>    n = round(x / ln 2); r = x - n * ln 2
//!                         y = polynomial(r) * 2^n
//!                         if x is far from zero { rare; y = the careful result }
//! ```
//!
//! Each family of functions has a file of formulas, written in [`hotloop_ir::formula`] for both precisions at once.
//! The common path of a formula is straight-line code. Special cases sit in a branch that vector
//! code skips when no lane takes it, and only arguments that real data seldom holds go on to the
//! scalar library. To add a function, write its formula and give it a row in [`expansion`].

mod bessel;
mod coefficients;
mod contract;
mod error;
mod exact;
mod exponential;
mod gamma;
mod hyperbolic;
mod inverse_trigonometric;
mod logarithm;
mod pin;
mod power;
mod running;
mod trigonometric;

use hotloop_ir::{Block, Builder, Expr, Function, MathFn, Module, Stmt, Value};
use rustc_hash::FxHashSet;

use contract::Contraction;
pub use hotloop_ir::formula::Options;
use hotloop_ir::formula::{Emitter, Real};
pub use pin::pin_formulas;

enum Expansion {
    Unary(fn(Real) -> Real),
    Binary(for<'a> fn(Real<'a>, Real<'a>) -> Real<'a>),
    /// A call of [`MathFn::routine`] for each lane.
    Library,
}

fn expansion(function: MathFn) -> Expansion {
    use Expansion::{Binary, Library, Unary};
    use MathFn::*;
    match function {
        Acos => Unary(inverse_trigonometric::acos),
        Acosh => Unary(hyperbolic::acosh),
        Asin => Unary(inverse_trigonometric::asin),
        Asinh => Unary(hyperbolic::asinh),
        Atan => Unary(inverse_trigonometric::atan),
        Atan2 => Binary(inverse_trigonometric::atan2),
        Atanh => Unary(hyperbolic::atanh),
        BesselI0 => Unary(bessel::i0),
        BesselI1 => Unary(bessel::i1),
        BesselJ0 | BesselJ1 | BesselJn | BesselY0 | BesselY1 | BesselYn => Library,
        Cbrt => Unary(power::cbrt),
        Cos => Unary(trigonometric::cos),
        Cosh => Unary(hyperbolic::cosh),
        CosPi => Unary(trigonometric::cospi),
        Erf => Unary(error::erf),
        Erfc => Unary(error::erfc),
        ErfcInv => Unary(error::erfcinv),
        Erfcx => Unary(error::erfcx),
        ErfInv => Unary(error::erfinv),
        Exp => Unary(exponential::exp),
        Exp10 => Unary(exponential::exp10),
        Exp2 => Unary(exponential::exp2),
        Expm1 => Unary(exponential::expm1),
        Fmax => Binary(exact::fmax),
        Fmin => Binary(exact::fmin),
        Fmod => Binary(exact::fmod),
        Hypot => Binary(power::hypot),
        Ldexp => Binary(exact::ldexp),
        Lgamma => Unary(gamma::lgamma),
        Log => Unary(logarithm::log),
        Log10 => Unary(logarithm::log10),
        Log1p => Unary(logarithm::log1p),
        Log2 => Unary(logarithm::log2),
        Logb => Unary(exact::logb),
        NextAfter => Binary(exact::nextafter),
        NormCdf => Unary(error::normcdf),
        NormCdfInv => Unary(error::normcdfinv),
        Pow => Binary(power::pow),
        Remainder => Binary(exact::remainder),
        Round => Unary(exact::round),
        Rsqrt => Unary(power::rsqrt),
        Sin => Unary(trigonometric::sin),
        Sinh => Unary(hyperbolic::sinh),
        SinPi => Unary(trigonometric::sinpi),
        Tan => Unary(trigonometric::tan),
        Tanh => Unary(hyperbolic::tanh),
        Tgamma => Unary(gamma::tgamma),
    }
}

/// Whether vector code computes `function` one lane at a time.
pub(crate) fn is_library(function: MathFn) -> bool {
    matches!(expansion(function), Expansion::Library)
}

/// Replaces every `Expr::Math` of a scalar module.
pub fn expand(module: &mut Module, options: Options) {
    if options.fast {
        module.functions.iter_mut().for_each(Function::make_fast);
    }
    module.rewrite_functions(|_, function| expand_in(function, options.fma));
}

/// Each operation gets a fast formula if it is marked as fast.
pub(crate) fn expand_in(function: Function, fma: bool) -> Function {
    let (mut builder, body) = Builder::resume(function);
    let has_fast_values = builder.function.has_fast_values();
    let contraction = has_fast_values.then(|| Contraction::new(&builder.function, &body, fma));
    let numbers = running::extremes(&builder.function, &body);
    Pass { fma, contraction, numbers }.rewrite(&mut builder, body);
    builder.finish()
}

struct Pass {
    fma: bool,
    contraction: Option<Contraction>,
    /// Values that are never NaN.
    numbers: FxHashSet<Value>,
}

impl Pass {
    fn rewrite(&self, builder: &mut Builder, block: Block) {
        for mut stmt in block {
            builder.function.follow_statement(&stmt);
            if let Stmt::Let(value, expr) = &mut stmt {
                let options = Options { fma: self.fma, fast: builder.function.is_fast(*value) };
                if let Expr::Math(function, arguments) = expr {
                    *expr = Expr::Bitcast(self.call(builder, *function, arguments, options));
                } else if let Some(contraction) = &self.contraction
                    && options.fast
                    && let Some(quicker) = contraction.rewrite(builder, expr)
                {
                    *expr = quicker;
                }
            }
            for inner in stmt.blocks_mut() {
                *inner = builder.block(|builder| self.rewrite(builder, std::mem::take(inner)));
            }
            builder.push(stmt);
        }
    }

    /// The verifier has checked the number of arguments.
    fn call(
        &self,
        builder: &mut Builder,
        function: MathFn,
        arguments: &[Value],
        options: Options,
    ) -> Value {
        if let Some(operand) = pin::hidden_operand(builder, function, arguments) {
            return operand;
        }
        let emitter = Emitter::new(builder, options);
        let [first, last] = [0, arguments.len() - 1].map(|index| emitter.real(arguments[index]));
        let is_number = self.numbers.contains(&arguments[0]) && last.known().is_none();
        match expansion(function) {
            _ if is_number && function == MathFn::Fmin => exact::fmin_of_number(first, last),
            _ if is_number && function == MathFn::Fmax => exact::fmax_of_number(first, last),
            Expansion::Unary(formula) => formula(first),
            Expansion::Binary(formula) => formula(first, last),
            Expansion::Library => first.library(function, last),
        }
        .value()
    }
}
