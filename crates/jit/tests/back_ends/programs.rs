//! Control flow, calls and the stack, as programs in the IR's text form.

use hotloop_ir::Module;
use hotloop_jit::{Error, baseline};

use crate::harness::{TARGETS, call, compile_everywhere, interpret};

/// A module whose entry runs `body` with `%data` at hand.
pub fn kernel(declarations: &str, body: &str) -> Module {
    format!("func @kernel(%frame: ptr) -> () {{ %data: ptr = load %frame {body} }} {declarations}")
        .parse()
        .unwrap()
}

fn agrees(module: &Module, data: &[u8]) {
    let expected = interpret(module, data);
    assert_ne!(expected, data);
    for (tier, code) in compile_everywhere(module, &|_| None) {
        let mut actual = data.to_vec();
        call(&code, 0, actual.as_mut_ptr());
        assert_eq!(actual, expected, "{tier}");
    }
}

#[test]
fn exits_from_nested_loops() {
    let body = "
        %zero: i64 = const 0  %seven: i64 = const 7  %n: i64 = load %data
        var $total = %zero
        block 'all {
          for 'rows %i in %zero, %n step 3 serial {
            for 'never %k in %n, %i step 1 serial { return }
            loop 'inner {
              %before: i64 = get $total
              %grown: i64 = add %before, %i
              %after: i64 = add %grown, %n
              set $total, %after
              %rest: i64 = rem %after, %seven
              %round: bool = eq %rest, %zero
              if %round { continue 'rows  store %data, %zero }
              %large: i64 = const 4000
              %over: bool = gt %after, %large
              if %over { break 'all } else { continue 'inner }
            }
          }
        }
        %result: i64 = get $total
        store %data, %result";
    agrees(&kernel("", body), &100u64.to_le_bytes());
}

#[test]
fn recursion_with_more_results_than_registers() {
    let helper = "
        func @turn(%n: i8, %x: f64, %p: ptr) -> (i8, f64, bool, i8, f32, f64, ptr, f64) {
          %zero: i8 = const 0  %one: i8 = const 1
          %done: bool = eq %n, %zero
          %single: f32 = convert %x
          if %done { return %n, %x, %done, %one, %single, %x, %p, %x } else {
            %less: i8 = sub %n, %one
            %sine: f64 = library sin %x, %x
            %a: i8, %b: f64, %c: bool, %d: i8, %e: f32, %f: f64, %g: ptr, %h: f64 =
                call @turn(%less, %sine, %p)
            %sum: f64 = add %h, %x
            %flipped: bool = not %c
            return %d, %f, %flipped, %a, %e, %b, %g, %sum
          }
        }";
    let body = "
        %n: i8 = const 5  %x: f64 = load %data
        %a: i8, %b: f64, %c: bool, %d: i8, %e: f32, %f: f64, %g: ptr, %h: f64 =
            call @turn(%n, %x, %data)
        store %g, %h  store %g, %e  store %g, %a";
    agrees(&kernel(helper, body), &1.25f64.to_le_bytes());
}

#[test]
fn masks_carried_round_a_loop() {
    for lanes in [4, 32] {
        let body = "
            %start: f32xN = load %data
            %limit: f64xN = const 1000.0  %factor: f32xN = const 1.5
            %all: boolxN = const 1
            var $x = %start  var $active = %all
            loop 'grow {
              %x: f32xN = get $x  %was: boolxN = get $active
              %wide: f64xN = convert %x
              %big: boolxN = gt %wide, %limit
              %small: boolxN = not %big
              %active: boolxN = and %was, %small
              %some: bool = any %active
              if %some { } else { break 'grow }
              %grown: f32xN = mul %x, %factor
              %next: f32xN = select %active, %grown, %x
              set $x, %next  set $active, %active
            }
            %end: f32xN = get $x
            store %data, %end";
        let data: Vec<_> = (1..=lanes).flat_map(|n| (n as f32).powi(3).to_le_bytes()).collect();
        agrees(&kernel("", &body.replace('N', &lanes.to_string())), &data);
    }
}

#[test]
fn slots_are_aligned_and_apart() {
    let body = "
        %small: ptr = slot 3  %large: ptr = slot 300000
        %last: i64 = const 299999  %end: ptr = offset %large, %last
        %one: u8 = const 1  %two: u8 = const 2
        store %small, %one  store %end, %two
        block 'inner { %other: ptr = slot 64  store %other, %two }
        %at: i64 = load %data  %probe: ptr = offset %large, %at
        %a: u8 = load %small  %b: u8 = load %probe  %sum: u8 = add %a, %b
        %address: u64 = convert %large  %low: u64 = const 63  %slack: u64 = and %address, %low
        store %data, %slack  store %data, %sum";
    agrees(&kernel("", body), &299_999u64.to_le_bytes());
}

/// On Arm it is the callee that extends an argument.
#[test]
#[cfg(target_arch = "x86_64")]
fn c_functions_get_the_context_and_extended_arguments() {
    extern "C" fn mix(context: usize, signed: i32, unsigned: u32, x: f32) -> f64 {
        context as f64 + f64::from(signed) + f64::from(unsigned) + f64::from(x)
    }
    // The name of a function that LLVM knows, with another meaning.
    let module: Module = "
        extern @sqrt(ptr, i8, u16, f32) -> (f64)
        func @kernel(%frame: ptr) -> () { %data: ptr = load %frame  call @inner(%data) }
        func @inner(%data: ptr) -> () {
          %context: ptr = context  %target: ptr = load %data
          %a: i8 = const -3  %b: u16 = const 65535  %x: f32 = const 0.25
          %named: f64 = call @sqrt(%context, %a, %b, %x)
          %indirect: f64 = call %target(%context, %a, %b, %x)
          %sum: f64 = add %named, %indirect
          store %data, %sum
        }"
    .parse()
    .unwrap();
    let address = mix as *const () as usize;
    for (tier, code) in compile_everywhere(&module, &|name| (name == "sqrt").then_some(address)) {
        let mut data = address.to_le_bytes();
        call(&code, 100, data.as_mut_ptr());
        assert_eq!(f64::from_le_bytes(data), 2.0 * (100.0 - 3.0 + 65535.0 + 0.25), "{tier}");
    }
    let unresolved = baseline::compile(&module, &TARGETS[0], &|_| None);
    assert!(matches!(unresolved, Err(Error::UnknownSymbol(name)) if name == "sqrt"));
    assert!(baseline::assembly(&module, &TARGETS[0]).unwrap().contains("ret"));
}

#[test]
fn what_should_have_been_lowered_is_an_error() {
    for body in ["%x: f32 = load %data  %y: f32 = math exp %x", "try { } finally { }"] {
        let module = kernel("", body);
        assert!(hotloop_emit::llvm::emit(&module, &TARGETS[0]).is_err());
        assert!(baseline::compile(&module, &TARGETS[0], &|_| None).is_err());
    }
    assert!(baseline::compile(&kernel("", "%x: i8x4 = iota"), &TARGETS[0], &|_| None).is_err());
    assert!(baseline::compile(&Module::default(), &TARGETS[0], &|_| None).is_err());
}
