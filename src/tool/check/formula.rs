//! The sizes of an exercise, and the numbers in a course file that depend on them.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::tool::user_kernel::tokens_of;

/// This also bounds the depth of recursion.
const MAX_TOKENS: usize = 200;

/// A value for each named size, as in `{ rows = 33, cols = 70 }`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Size(pub BTreeMap<String, u32>);

impl Size {
    pub fn volume(&self) -> u64 {
        self.0.values().fold(1, |volume, &side| volume.saturating_mul(side.into()))
    }

    /// Replaces each `{name}`.
    pub fn fill_in(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, (name, value)| {
            text.replace(&format!("{{{name}}}"), &value.to_string())
        })
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts: Vec<_> =
            self.0.iter().map(|(name, value)| format!("{name} = {value}")).collect();
        f.write_str(&parts.join(", "))
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a whole number, or a formula in quotes")]
pub enum Formula {
    Number(u64),
    /// In the integer arithmetic of C.
    Text(String),
}

impl Formula {
    pub fn at(&self, size: &Size) -> Result<u64, String> {
        let text = match self {
            Self::Number(number) => return Ok(*number),
            Self::Text(text) => text,
        };
        let value = match &tokens_of(text)[..] {
            tokens if tokens.len() > MAX_TOKENS => Err("it is too long".to_owned()),
            tokens => evaluate(tokens, size),
        };
        value
            .and_then(|value| u64::try_from(value).map_err(|_| "it is negative".to_owned()))
            .map_err(|why| format!("`{text}` has no value at {size}: {why}"))
    }
}

fn evaluate(tokens: &[&str], size: &Size) -> Result<i64, String> {
    // The last of the loosest operators is applied last.
    let last_of = |operators: &[&str]| {
        let mut depth = 0;
        tokens.iter().rposition(|token| {
            depth += i32::from(*token == ")") - i32::from(*token == "(");
            depth == 0 && operators.contains(token)
        })
    };
    if let Some(at) = last_of(&["+", "-"]).or_else(|| last_of(&["*", "/", "%"])) {
        let (left, right) = (evaluate(&tokens[..at], size)?, evaluate(&tokens[at + 1..], size)?);
        let value = match tokens[at] {
            "+" => left.checked_add(right),
            "-" => left.checked_sub(right),
            "*" => left.checked_mul(right),
            "/" => left.checked_div(right),
            _ => left.checked_rem(right),
        };
        return value.ok_or_else(|| "it overflows, or divides by zero".to_owned());
    }
    match tokens {
        ["(", inner @ .., ")"] => evaluate(inner, size),
        [word] => (word.parse().ok())
            .or(size.0.get(*word).map(|&value| value.into()))
            .ok_or_else(|| format!("`{word}` is neither a whole number nor a size")),
        _ => Err("a formula has only sizes, whole numbers, + - * / % and brackets".to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn value(text: &str, n: u32) -> Result<u64, String> {
        Formula::Text(text.to_owned()).at(&Size([("n".to_owned(), n)].into()))
    }

    #[test]
    fn a_formula_with_no_value_says_why() {
        for (text, why) in [
            ("n / (n - 5)", "divides by zero"),
            ("1 - n", "negative"),
            ("m + 1", "`m` is neither"),
            ("ceil(n)", "has only sizes"),
            ("", "has only sizes"),
            (&"(".repeat(100_000), "too long"),
        ] {
            assert!(value(text, 5).unwrap_err().contains(why), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn arithmetic_is_that_of_c(n in 0..100_000_u64, a in 1..999_u64, b in 1..999_u64, noise in "[n0-9()+*/% -]{0,12}") {
            let text = format!("(n + {a}) / {b} * {a} + n - n % {b} - n / {b} / {a}");
            prop_assert_eq!(value(&text, n as u32), Ok((n + a) / b * a + n - n % b - n / b / a));
            prop_assert_eq!(value(&format!("({noise})"), 7).ok().filter(|_| value(&noise, 7).is_ok()), value(&noise, 7).ok());
        }
    }
}
