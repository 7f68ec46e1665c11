//! The start and the end of a function: its parameters, its result and its failure.

use hotloop_ir::{self as ir, BinaryOp, Builder, CompareOp, Routine, Scalar, Stmt, Value};
use hotloop_lower::scopes::Scope;

use super::exits::Target;
use super::generators::{self, Suspensions};
use super::parallel::Threads;
use super::value::{Operand, Val};
use super::variables::{Home, Storage, Variables};
use super::{Code, Emitter, events};
use crate::model::object_layout;
use crate::model::symbols::{Function, FunctionId};
use crate::model::types::view;
use crate::model::types::{Exceptions, Passed, Type, mode};
use crate::typed::{Body, ContextOp, Expr, Gil};
use crate::unit::Unit;

/// The parameters of the machine code.
#[derive(Default)]
pub struct Incoming {
    pub arguments: Vec<Value>,
    pub mode: Option<Value>,
    pub result: Option<Value>,
    /// Set if the function has taken the GIL.
    pub gil_token: Option<Value>,
}

/// The function of the IR, which is named `name`.
pub fn emit(unit: &mut Unit, id: FunctionId, name: &str, body: &Body) -> ir::Function {
    let function = &unit.declarations[id];
    if function.is_generator() {
        return generators::emit(unit, function, name, body);
    }
    let (signature, abi) = (&function.signature, function.signature.abi());
    let (mut builder, mut call) = (Builder::new(name), Incoming::default());
    for (passed, scalar) in abi.parameters {
        let value = builder.parameter(scalar);
        match passed {
            Passed::Result => call.result = Some(value),
            Passed::Mode => call.mode = Some(value),
            Passed::Parameter(_) => call.arguments.push(value),
        }
    }
    builder.function.results.extend(abi.result);
    let mut code = Code::new(unit, builder, function.span);
    call.gil_token = signature.with_gil.then(|| code.take_gil());
    code.gil = Gil::on_entry(signature);
    code.framed(|code| emit_body(code, function, body, call, None));
    let inner = code.builder.finish();
    events::observed(unit, function, inner)
}

/// Everything within the function's frame. It ends by returning.
pub(super) fn emit_body(
    code: &mut Code,
    function: &Function,
    body: &Body,
    call: Incoming,
    suspensions: Option<&mut Suspensions>,
) {
    let (signature, address, token) = (&function.signature, call.result, call.gil_token);
    let finish = |code: &mut Code, result: Option<Value>| {
        if let Some(token) = token {
            code.builder.call_routine(Routine::GiveGil, &[token]);
        }
        code.builder.push(Stmt::Return(result.into_iter().collect()));
    };
    let result = declare_result(code, &signature.result, address, body);
    let mut emitter = Emitter {
        variables: Variables::new(body),
        temporaries: Default::default(),
        call,
        result,
        threads: Threads::One,
        lines: events::Lines::new(code, function),
        suspensions,
        search: None,
    };
    code.labelled(|code, label| {
        let attempt = code.attempt(|code| {
            _ = code.within(Scope::Function(Target::End(label)), |code| {
                events::start(code, function);
                for step in &body.prologue {
                    emitter.expression(code, step);
                    code.keep_slots();
                }
                if let Some(generator) = &mut emitter.suspensions {
                    generator.suspend(code);
                }
                emitter.statements(code, &body.statements);
            })
        });
        code.handle(attempt, |code, _| {
            let result = failed_result(code, function, address);
            finish(code, result);
        });
    });
    let result = successful_result(code, emitter.result, address);
    finish(code, result);
}

/// An object or a memoryview that is to be returned takes the frame's first slot.
fn declare_result(code: &mut Code, ty: &Type, address: Option<Value>, body: &Body) -> Option<Home> {
    let storage = match (ty, address) {
        (Type::Void, _) => return None,
        (Type::Object { .. }, _) => {
            Storage::Object { slot: code.frame.reserve(1), is_result: true }
        }
        (_, Some(address)) if !matches!(ty, Type::View(_)) => {
            super::cpp::start_result(code, ty, address);
            Storage::Memory(address)
        }
        // The threads of a parallel loop cannot set the function's registers.
        (_, None) if body.has_parallel_code => {
            let address = code.memory(8);
            code.zero(address, 8);
            Storage::Memory(address)
        }
        _ => Home::new(code, ty, false).storage,
    };
    Some(Home::with(ty, storage))
}

fn successful_result(
    code: &mut Code,
    result: Option<Home>,
    address: Option<Value>,
) -> Option<Value> {
    let high = code.top();
    let Some(result) = result else {
        code.clear_slots(0, high);
        return None;
    };
    let value = result.read(code);
    if result.ty.is_object() {
        let arguments = [code.slot_address(code.frame.slot(0)), code.builder.index(high.into())];
        if high > 1 {
            return Some(code.builder.routine_result(Routine::Leave, &arguments));
        }
        // With no variable to release, the routine would only put `None` for a missing result.
        let (object, is_none) = (code.builder.var(value.word()), code.is_null(value.word()));
        code.when(is_none, |code| {
            let none = code.symbol_address(view::NONE);
            code.add_reference(none);
            code.builder.set(object, none);
        });
        return Some(code.builder.get(object));
    }
    let view = address.filter(|_| matches!(value, Val::View(_)));
    view.into_iter().for_each(|address| value.store_bits(code, &result.ty, address));
    code.clear_slots(view.is_some().into(), high);
    address.is_none().then(|| value.word())
}

fn failed_result(code: &mut Code, function: &Function, address: Option<Value>) -> Option<Value> {
    let signature = &function.signature;
    code.make_exception();
    code.clear_slots(0, code.frame.stack.high());
    if let (Type::View(_), Some(address)) = (&signature.result, address) {
        code.zero(address, code.size_of(&signature.result));
    }
    let bits = match signature.exceptions {
        Exceptions::Value(bits) | Exceptions::MaybeValue(bits) => bits,
        Exceptions::Implied | Exceptions::Check => 0,
        Exceptions::Never => {
            let module = &code.unit.declarations[function.scope].name;
            let name = code.string_object(&format!("{module}.{}", function.qualified_name()));
            let prints = function.directives.unraisable_tracebacks;
            let prints = code.builder.int(Scalar::I32, prints.into());
            code.builder.call_routine(Routine::WriteUnraisable, &[name, prints]);
            0
        }
    };
    signature.result.scalar().map(|scalar| code.builder.constant(scalar, bits))
}

impl Emitter<'_> {
    pub(super) fn context(
        &mut self,
        code: &mut Code,
        op: ContextOp,
        node: &Expr,
        operands: &[Operand],
        mark: u32,
    ) -> Val {
        let generator = self.suspensions.as_deref_mut();
        let generator = move || generator.expect("the checker lets only a generator yield");
        let word = || self.call.mode.expect("the checker has found that the function takes a mode");
        Val::Word(match op {
            ContextOp::Argument(position) if node.ty.is_aggregate() => {
                return Val::load(code, &node.ty, self.call.arguments[position]);
            }
            ContextOp::Argument(position) => self.call.arguments[position],
            ContextOp::IsGiven(rank) => {
                let count =
                    code.builder.binary_with(BinaryOp::Shr, word(), mode::GIVEN_SHIFT.into());
                code.builder.compare_with(CompareOp::Gt, count, rank as i64)
            }
            ContextOp::MayBeOverridden => {
                let class = object_layout::TYPE.load(code, Scalar::Ptr, operands[0].word());
                let flags = object_layout::TYPE_FLAGS.load(code, Scalar::U32, class);
                let dictionary = object_layout::DICT_OFFSET.load(code, Scalar::I64, class);
                let builder = &mut code.builder;
                let immutable =
                    builder.binary_with(BinaryOp::And, flags, object_layout::IMMUTABLE_TYPE);
                let is_in_python = builder.compare_with(CompareOp::Eq, immutable, 0);
                let has_dictionary = builder.compare_with(CompareOp::Ne, dictionary, 0);
                let is_open = builder.or(is_in_python, has_dictionary);
                let skip = builder.binary_with(BinaryOp::And, word(), mode::SKIP_OVERRIDE.into());
                let is_asked = builder.compare_with(CompareOp::Eq, skip, 0);
                builder.and(is_open, is_asked)
            }
            ContextOp::Offer { delegates } => {
                generator().offer(code, &operands[0].value, delegates, mark);
                return Val::Void;
            }
            ContextOp::Suspend => generator().suspend(code),
            ContextOp::ThreadNumber => self.threads.number(code),
            ContextOp::ThreadCount => self.threads.count(code),
        })
    }
}
