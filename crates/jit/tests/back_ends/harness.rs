//! Runs a kernel in the interpreter and in every back end, and compares the memory that it leaves.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Once;
use std::time::Duration;

use hotloop_ir::interpret::Interpreter;
use hotloop_ir::{Builder, FunctionId, Module, Scalar, Target, Value, verify};
use hotloop_jit::{Code, Symbols, baseline, host_targets, loader};
use hotloop_rt::optimiser::{self, OptimiserCommand, Output};

/// Those of this architecture. Every CPU of it can run the first.
#[cfg(target_arch = "x86_64")]
pub const TARGETS: &[Target] = hotloop_ir::target::x86_64::ALL;
#[cfg(target_arch = "aarch64")]
pub const TARGETS: &[Target] = &[hotloop_ir::target::aarch64::NEON];

fn configure() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let from = |name, default| std::env::var_os(name).map_or(root.join(default), PathBuf::from);
    let program = from("HOTLOOP_TEST_PYTHON", ".venv/bin/python");
    let script = from("HOTLOOP_TEST_OPTIMIZER", "python/hotloop/_optimizer.py");
    let path =
        Command::new(&program).args(["-c", "import sys; print(*sys.path, sep='\\n')"]).output();
    let path = String::from_utf8(path.expect("the test interpreter runs").stdout).unwrap();
    let mut arguments = vec!["-I".into(), "-S".into(), script.into()];
    arguments.extend(path.lines().map(Into::into));
    optimiser::configure(OptimiserCommand { program, arguments });
}

pub fn legalised(module: &Module, target: &Target) -> Module {
    verify(module).unwrap();
    let mut module = module.clone();
    hotloop_passes::legalise::run(&mut module, target);
    verify(&module).unwrap();
    module
}

pub fn optimise(legal: &Module, target: &Target, output: Output) -> Vec<u8> {
    static CONFIGURE: Once = Once::new();
    CONFIGURE.call_once(configure);
    let text = hotloop_emit::llvm::emit(legal, target).unwrap();
    let outcome = optimiser::submit(text, target.name, output).wait(Duration::from_secs(120));
    outcome.expect("the optimiser answers").unwrap_or_else(|error| panic!("{error}"))
}

/// The module's code from each back end that can run it here. The others only compile it.
pub fn compile_everywhere(module: &Module, symbols: Symbols) -> Vec<(String, Code)> {
    let is_scalar = module.functions.iter().all(|function| {
        (0..function.value_count()).all(|value| !function.type_of(Value::new(value)).is_vector())
    });
    let mut codes = Vec::new();
    for target in TARGETS {
        let legal = legalised(module, target);
        let optimised = loader::load(&optimise(&legal, target, Output::Object), symbols).unwrap();
        if host_targets().unwrap().contains(target) {
            codes.push((format!("LLVM for {}", target.name), optimised));
            if is_scalar {
                let code = baseline::compile(&legal, target, symbols).unwrap();
                codes.push((format!("Cranelift for {}", target.name), code));
            }
        }
    }
    codes
}

/// Calls a kernel whose frame holds the address of its data.
pub fn call(code: &Code, context: usize, data: *mut u8) {
    // SAFETY: every test's entry has this signature, and keeps to its data.
    let entry: extern "C" fn(usize, &*mut u8) = unsafe { std::mem::transmute(code.entry()) };
    entry(context, &data);
}

pub fn interpret(module: &Module, data: &[u8]) -> Vec<u8> {
    let mut interpreter = Interpreter::new(module);
    let address = interpreter.memory.allocate(data.into());
    let frame = interpreter.memory.allocate(address.to_le_bytes().into());
    interpreter.call(FunctionId::new(0), &[frame]).unwrap();
    interpreter.memory.bytes(address, data.len()).unwrap().into()
}

/// A kernel under construction, with arrays of one length laid end to end in its data.
pub struct Kernel {
    pub module: Module,
    pub builder: Builder,
    pub length: usize,
    base: Value,
    data: Vec<u8>,
    arrays: Vec<(String, Scalar, usize)>,
}

impl Kernel {
    pub fn new(length: usize) -> Self {
        let mut builder = Builder::new("kernel");
        let frame = builder.parameter(Scalar::Ptr);
        let base = builder.load(Scalar::Ptr, frame);
        // One spare byte leaves every array misaligned.
        Self { module: Module::default(), builder, length, base, data: vec![0], arrays: Vec::new() }
    }

    /// Adds an array, and returns the address of its element at `index`, a scalar or a vector.
    pub fn array(
        &mut self,
        name: &str,
        scalar: Scalar,
        index: Value,
        item: impl Fn(usize) -> u64,
    ) -> Value {
        let (start, size) = (self.data.len(), scalar.bytes() as usize);
        self.arrays.push((name.into(), scalar, start));
        self.data
            .extend((0..self.length).flat_map(|at| item(at).to_le_bytes().into_iter().take(size)));
        let b = &mut self.builder;
        let mut first = b.offset_by(self.base, start as i64);
        if b.type_of(index).is_vector() {
            first =
                b.emit(b.type_of(index).with_scalar(Scalar::Ptr), hotloop_ir::Expr::Splat(first));
        }
        let bytes = b.binary_with(hotloop_ir::BinaryOp::Mul, index, size as i64);
        b.offset(first, bytes)
    }

    pub fn output(&mut self, name: &str, index: Value, value: Value) {
        let address = self.array(name, self.builder.scalar_of(value), index, |_| u64::MAX / 3);
        self.builder.store(address, value);
    }

    /// Builds a loop over the arrays, `lanes` elements at a time, and checks it everywhere.
    pub fn check(mut self, lanes: u32, body: impl FnOnce(&mut Self, Value)) {
        let (start, end) = (self.builder.index(0), self.builder.index(self.length as i64));
        let (label, index) = (self.builder.label(), self.builder.function.new_value(Scalar::I64));
        self.builder.open();
        body(&mut self, index);
        let (body, schedule) = (self.builder.close(), hotloop_ir::Schedule::Serial);
        let counted = hotloop_ir::For { label, index, start, end, step: lanes, schedule, body };
        self.builder.push(hotloop_ir::Stmt::For(counted));
        self.module.add_function(self.builder.finish());

        let expected = interpret(&self.module, &self.data);
        for (tier, code) in compile_everywhere(&self.module, &|_| None) {
            let mut actual = self.data.clone();
            call(&code, 0, actual.as_mut_ptr());
            for (name, scalar, start) in &self.arrays {
                let size = scalar.bytes() as usize;
                for at in 0..self.length {
                    let [actual, expected] = [&actual, &expected].map(|data| {
                        let bytes = data[start + at * size..][..size].iter();
                        bytes.rev().fold(0, |bits, byte| bits << 8 | u64::from(*byte))
                    });
                    let is_nan = |bits| scalar.is_float() && scalar.to_float(bits).is_nan();
                    assert!(
                        actual == expected || (is_nan(actual) && is_nan(expected)),
                        "{tier}, {lanes} lanes: `{name}`[{at}] is {actual:#x}, not {expected:#x}"
                    );
                }
            }
        }
    }
}
