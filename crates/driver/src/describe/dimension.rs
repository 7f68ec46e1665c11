//! The length of a core dimension: a name, a number, or arithmetic on those, as in `T(n+1) out`.

/// Longer text is refused, which bounds the depth of the recursion here.
const MAX_BYTES: usize = 200;

/// Operators, from the loosest to the tightest. `/` and `//` both round down.
const PRECEDENCE: [&[&str]; 2] = [&["+", "-"], &["*", "//", "/"]];

#[derive(Clone, Debug)]
pub(crate) enum Dimension {
    /// By its number among the kernel's names.
    Named(usize),
    Constant(i64),
    Operation(&'static str, Box<[Dimension; 2]>),
}

impl Dimension {
    pub(super) const FORM: &str =
        "a core dimension is made of names, integers, + - * // and parentheses";

    /// New names are added to `names`.
    pub fn parse(mut text: &str, names: &mut Vec<String>) -> Option<Self> {
        let is_short = text.len() <= MAX_BYTES;
        is_short.then(|| Self::expression(&mut text, names, 0))?.filter(|_| text.trim().is_empty())
    }

    fn expression(text: &mut &str, names: &mut Vec<String>, level: usize) -> Option<Self> {
        let Some(operators) = PRECEDENCE.get(level) else { return Self::atom(text, names) };
        let mut left = Self::expression(text, names, level + 1)?;
        while let Some(operator) = operators.iter().find(|operator| eat(text, operator)) {
            left = Self::Operation(
                operator,
                Box::new([left, Self::expression(text, names, level + 1)?]),
            );
        }
        Some(left)
    }

    fn atom(text: &mut &str, names: &mut Vec<String>) -> Option<Self> {
        if eat(text, "(") {
            return Self::expression(text, names, 0).filter(|_| eat(text, ")"));
        }
        let end = text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len());
        let word;
        (word, *text) = text.split_at(end);
        if !super::parameter::is_identifier(word) {
            return word.parse().ok().map(Self::Constant);
        }
        Some(Self::Named(names.iter().position(|name| name == word).unwrap_or_else(|| {
            names.push(word.into());
            names.len() - 1
        })))
    }

    /// As an expression that Python would give the same value.
    pub(super) fn text(&self, names: &[String]) -> String {
        match self {
            Self::Named(name) => names[*name].clone(),
            Self::Constant(length) => length.to_string(),
            Self::Operation(operator, operands) => {
                let [a, b] = operands.each_ref().map(|operand| match operand {
                    Self::Operation(..) => format!("({})", operand.text(names)),
                    _ => operand.text(names),
                });
                format!("{a}{}{b}", if *operator == "/" { "//" } else { operator })
            }
        }
    }

    /// `None` if a name has no length yet, or the arithmetic fails.
    pub fn evaluate(&self, lengths: &[Option<usize>]) -> Option<i64> {
        match self {
            Self::Named(name) => lengths[*name].map(|length| length as i64),
            Self::Constant(length) => Some(*length),
            Self::Operation(operator, operands) => {
                let (a, b) = (operands[0].evaluate(lengths)?, operands[1].evaluate(lengths)?);
                match *operator {
                    "+" => a.checked_add(b),
                    "-" => a.checked_sub(b),
                    "*" => a.checked_mul(b),
                    _ => a.checked_div_euclid(b),
                }
            }
        }
    }
}

/// Skips spaces, and then `token` if it comes next.
fn eat(text: &mut &str, token: &str) -> bool {
    *text = text.trim_start();
    text.strip_prefix(token).map(|rest| *text = rest).is_some()
}
