//! The piece of a shim that defines the module's `public` names, for the C that is linked with it.
//!
//! It needs none of their types, and so suits any prototype that C has for them. A function is a
//! jump through a word that the loader fills, and a variable is its bytes.

use std::fmt::Write;

use super::Piece;
use crate::model::cython_abi::Public;
use crate::model::symbols::Declarations;
use crate::unit::tables::PUBLIC_SYMBOLS;

/// `None` if nothing is `public`.
pub(crate) fn piece(declarations: &Declarations) -> Option<Piece> {
    let (mut definitions, mut cases) = (String::new(), String::new());
    for (at, (symbol, public)) in declarations.interface.publics.iter().enumerate() {
        let own = format!("hotloop_public_{at}");
        let variable = |bytes: u32| {
            format!(
                "HOTLOOP_EXPORT char {own}[{bytes}] __asm__(\"{symbol}\") __attribute__((aligned));"
            )
        };
        let jump = if cfg!(target_arch = "aarch64") {
            format!("adrp x16, {own}; ldr x16, [x16, :lo12:{own}]; br x16")
        } else {
            format!("jmp *{own}(%rip)")
        };
        definitions += &match public {
            Public::Function(_) => format!(
                "static void *{own} __asm__(\"{own}\") __attribute__((used)); \
                 __asm__(\".pushsection .text; .balign 4; .globl {symbol}; .type {symbol}, @function; \
                 {symbol}: {jump}; .size {symbol}, . - {symbol}; .popsection\");"
            ),
            Public::Variable(id) => {
                variable(declarations.size_of(&declarations[*id].ty.as_stored()).max(1))
            }
            Public::Class(_) => variable(8),
        };
        _ = write!(cases, "if (!strcmp(symbol, \"{symbol}\")) return &{own}; ");
    }
    let text = format!(
        "{definitions} HOTLOOP_EXPORT void *{PUBLIC_SYMBOLS}(const char *symbol) {{ {cases}return 0; }}"
    );
    (!cases.is_empty()).then(|| Piece { name: PUBLIC_SYMBOLS.into(), alternatives: vec![text] })
}
