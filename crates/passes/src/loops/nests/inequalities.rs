//! Decides whether linear inequalities can have an integer solution, by Fourier-Motzkin elimination.
//!
//! Each product of values is one unknown. Eliminating an unknown combines each of its lower bounds
//! with each upper one. Every inequality is divided by the common factor of its coefficients and
//! rounded, which keeps its integer solutions. The answer errs only towards "yes".

use hotloop_ir::Value;

use crate::polynomial::Polynomial;

/// Elimination can square the number of inequalities. Past this many it gives up.
const MAX_ROWS: usize = 200;

/// A constant, and then a coefficient for each unknown. Their sum is at least zero.
type Row = Vec<i64>;

/// Whether all these polynomials may be at least zero at once.
pub(super) fn may_hold(polynomials: &[Polynomial]) -> bool {
    let mut unknowns: Vec<&[Value]> = vec![&[]];
    for (factors, _) in polynomials.iter().flat_map(Polynomial::terms) {
        if !unknowns.contains(&factors) {
            unknowns.push(factors);
        }
    }
    let row = |polynomial: &Polynomial| {
        let coefficient = |unknown: &&[Value]| {
            polynomial.terms().find(|term| term.0 == *unknown).map_or(0, |term| term.1)
        };
        unknowns.iter().map(coefficient).collect()
    };
    is_contradictory(polynomials.iter().map(row).collect(), unknowns.len()) != Some(true)
}

/// `None` means that the numbers grew too large to tell.
fn is_contradictory(mut rows: Vec<Row>, width: usize) -> Option<bool> {
    loop {
        rows.iter_mut().try_for_each(tighten)?;
        let is_constant = |row: &Row| row[1..].iter().all(|coefficient| *coefficient == 0);
        if rows.iter().any(|row| is_constant(row) && row[0] < 0) {
            return Some(true);
        }
        rows.retain(|row| !is_constant(row));
        // Of two rows with the same coefficients, that with the smaller constant says more.
        rows.sort_unstable_by(|a, b| (&a[1..], a[0]).cmp(&(&b[1..], b[0])));
        rows.dedup_by(|a, b| a[1..] == b[1..]);
        let count =
            |column: usize, sign| rows.iter().filter(|it| it[column].signum() == sign).count();
        let present = (1..width).filter(|column| count(*column, 0) < rows.len());
        let Some(column) = present.min_by_key(|column| count(*column, 1) * count(*column, -1))
        else {
            return Some(false);
        };
        let (bounds, mut rest): (Vec<_>, Vec<_>) = rows.into_iter().partition(|it| it[column] != 0);
        for lower in bounds.iter().filter(|row| row[column] > 0) {
            for upper in bounds.iter().filter(|row| row[column] < 0) {
                let combine = |(a, b): (&i64, &i64)| {
                    b.checked_mul(lower[column])?.checked_sub(a.checked_mul(upper[column])?)
                };
                rest.push(lower.iter().zip(upper).map(combine).collect::<Option<_>>()?);
            }
        }
        rows = (rest.len() <= MAX_ROWS).then_some(rest)?;
    }
}

fn tighten(row: &mut Row) -> Option<()> {
    let factor = row[1..].iter().try_fold(0, |factor, it| Some(gcd(factor, it.checked_abs()?)))?;
    row.iter_mut().for_each(|number| *number = number.div_euclid(factor.max(1)));
    Some(())
}

pub(super) fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(0), ..Default::default() })]

        #[test]
        fn no_solution_is_missed(
            rows in prop::collection::vec(prop::collection::vec(-4..5i64, 4), 1..8),
        ) {
            let mut points = (0..9 * 9 * 9).map(|n| [1, n % 9 - 4, n / 9 % 9 - 4, n / 81 - 4]);
            let solves = |point: [i64; 4]| {
                rows.iter().all(|row| row.iter().zip(point).map(|(a, b)| a * b).sum::<i64>() >= 0)
            };
            prop_assert!(!points.any(solves) || is_contradictory(rows, 4) != Some(true));
        }
    }

    #[test]
    fn an_even_number_is_not_odd() {
        assert_eq!(is_contradictory(vec![vec![-1, 2, -2], vec![1, -2, 2]], 3), Some(true));
    }
}
