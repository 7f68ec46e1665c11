//! Puts the body of an elementwise loop in the form that makes the best vector code.
//!
//! - A comparison of widened integers is made before they are widened, so that its mask is narrow.
//! - The two loads or stores of a complex number become neighbours, which the vectoriser pairs.

use hotloop_ir::visit::walk_mut;
use hotloop_ir::{Block, Builder, Expr, Stmt, Value};

use super::streams::Definitions;

/// The constants that it needs go to `builder`, which is before the loop.
pub(super) fn run(builder: &mut Builder, definitions: &Definitions, body: &mut Block) {
    pair_accesses(body);
    walk_mut(body, &mut |stmt| {
        stmt.blocks_mut().for_each(pair_accesses);
        if let Stmt::Let(_, Expr::Compare(_, a, b)) = stmt {
            if let Some(narrow) = narrowed(builder, definitions, [*a, *b]) {
                [*a, *b] = narrow;
            } else if let Some(narrow) = narrowed(builder, definitions, [*b, *a]) {
                [*b, *a] = narrow;
            }
        }
    });
}

/// Computes the address of a second part before the access to the first.
fn pair_accesses(block: &mut Block) {
    for position in 1..block.len() {
        if let [
            Stmt::Let(_, Expr::Load { address, .. }) | Stmt::Store { address, .. },
            Stmt::Let(_, Expr::Offset(first, bytes)),
        ] = block[position - 1..=position]
            && address == first
            && !matches!(block[position - 1], Stmt::Let(loaded, _) if loaded == bytes)
        {
            block.swap(position - 1, position);
        }
    }
}

/// The same two integers in the type that the first was widened from, if that holds the second.
fn narrowed(
    builder: &mut Builder,
    definitions: &Definitions,
    [a, b]: [Value; 2],
) -> Option<[Value; 2]> {
    let &Expr::Convert(first) = definitions.get(&a)? else { return None };
    let (narrow, wide) = (builder.scalar_of(first), builder.scalar_of(a));
    if !narrow.is_integer() || !wide.is_integer() {
        return None;
    }
    let ((least, most), outer) = (narrow.range(), wide.range());
    let second = match *definitions.get(&b)? {
        _ if least < outer.0 || outer.1 < most => return None,
        Expr::Convert(second) if builder.scalar_of(second) == narrow => second,
        Expr::Const(bits) if (least..=most).contains(&wide.to_integer(bits)) => {
            builder.constant(narrow, narrow.truncate(bits))
        }
        _ => return None,
    };
    Some([first, second])
}
