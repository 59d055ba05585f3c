//! Evaluates the arithmetic in a launch, following each name back to its definition.

use std::cell::Cell;

use super::tokens::{is_name, items, length_until, offset_in};

/// Limits on the work for one launch, since definitions can be circular.
const MAX_DEPTH: u32 = 64;
const MAX_LOOKUPS: u32 = 512;
/// From the loosest binding to the tightest.
const OPERATORS: [&[&str]; 4] =
    [&["==", "!=", "<", ">", "<=", ">="], &["<<", ">>"], &["+", "-"], &["*", "/", "%"]];
const SIZES: [(&str, f64); 9] = [
    ("float4", 16.0),
    ("double", 8.0),
    ("float2", 8.0),
    ("float", 4.0),
    ("int", 4.0),
    ("unsigned", 4.0),
    ("half", 2.0),
    ("__half", 2.0),
    ("__nv_bfloat16", 2.0),
];
const TYPES: [&str; 12] = [
    "int", "unsigned", "long", "short", "size_t", "uint", "uint32_t", "int64_t", "const", "std",
    "float", "double",
];

/// What is known of an expression.
#[derive(Debug, Clone, Default)]
pub struct Value {
    pub number: Option<f64>,
    is_float: bool,
    /// For the likes of `(n + 15) / 16`, the 16. For a size that is not divided, 1.
    pub divisor: Option<f64>,
    /// The kernel's parameters whose arguments it mentions, outside any divisor.
    pub parameters: Vec<usize>,
    /// Whether one of them is a variable. A literal may only happen to equal an argument.
    pub follows_an_argument: bool,
    /// Whether it is one of the arguments, as it stands.
    is_argument: bool,
    /// Whether it is the likes of `n / 16`, which leaves out a partial tile.
    pub rounds_down: bool,
}

impl Value {
    pub fn of(number: f64) -> Self {
        Self { number: Some(number), ..Self::default() }
    }

    fn combine(self, operator: &str, right: Self) -> Self {
        let is_float = self.is_float || right.is_float;
        let number = self.number.zip(right.number).and_then(|(a, b)| match operator {
            "+" => Some(a + b),
            "-" => Some(a - b),
            "*" => Some(a * b),
            "/" => Some(if is_float { a / b } else { (a / b).trunc() }),
            "%" => Some(a % b),
            "<<" => Some(a * b.exp2()),
            ">>" => Some((a / b.exp2()).trunc()),
            "min" => Some(a.min(b)),
            "max" => Some(a.max(b)),
            _ => None,
        });
        let so_far = self.divisor.unwrap_or(1.0);
        let divisor = match operator {
            "/" => right.number.map(|by| so_far * by),
            ">>" => right.number.map(|bits| so_far * bits.exp2()),
            "+" | "max" if self.number == Some(1.0) && self.divisor.is_none() => right.divisor,
            "+" | "-" | "max" => self.divisor,
            _ => None,
        };
        let divides = matches!(operator, "/" | ">>" | "%");
        let parameters =
            [self.parameters, if divides { Vec::new() } else { right.parameters }].concat();
        let follows_an_argument = self.follows_an_argument || right.follows_an_argument;
        let rounds_down = divides && (self.is_argument || self.rounds_down) && !is_float;
        let is_argument = operator == "*" && self.is_argument && right.is_argument;
        Self {
            number,
            is_float,
            divisor,
            parameters,
            follows_an_argument,
            is_argument,
            rounds_down,
        }
    }
}

pub struct Evaluator<'t, 'a> {
    tokens: &'t [&'a str],
    /// The launch's arguments.
    arguments: Vec<&'t [&'a str]>,
    /// Template parameters whose values are known from the kernel's name.
    pub bindings: Vec<(&'a str, f64)>,
    depth: Cell<u32>,
    lookups: Cell<u32>,
}

impl<'t, 'a> Evaluator<'t, 'a> {
    pub fn new(tokens: &'t [&'a str], arguments: Vec<&'t [&'a str]>) -> Self {
        Self { tokens, arguments, bindings: Vec::new(), depth: Cell::new(0), lookups: Cell::new(0) }
    }

    pub fn value(&self, expression: &'t [&'a str]) -> Value {
        self.component(expression, 0)
    }

    /// The x, y or z of a `dim3`, or of a number that stands for one.
    pub fn component(&self, expression: &'t [&'a str], axis: usize) -> Value {
        if self.depth.replace(self.depth.get() + 1) > MAX_DEPTH {
            self.depth.set(self.depth.get() - 1);
            return Value::default();
        }
        let mut value = match expression {
            ["dim3", "(" | "{", list @ ..] | ["{", list @ ..] => self.in_list(list, axis),
            [name] if is_name(name) => self.variable(expression, axis),
            _ if axis > 0 => Value::of(1.0),
            _ => self.arithmetic(expression),
        };
        self.depth.set(self.depth.get() - 1);
        // However a size was computed, it is not yet divided among blocks.
        let parameters: Vec<_> =
            (0..self.arguments.len()).filter(|&at| self.arguments[at] == expression).collect();
        if !parameters.is_empty() && axis == 0 && value.number != Some(1.0) {
            (value.is_argument, value.rounds_down) = (true, false);
            value.follows_an_argument = expression.iter().any(|token| is_name(token));
            (value.parameters, value.divisor) =
                (parameters, value.follows_an_argument.then_some(1.0));
        }
        value
    }

    fn in_list(&self, list: &'t [&'a str], axis: usize) -> Value {
        match items(list)[..] {
            [only] => self.component(only, axis),
            ref several => several.get(axis).map_or(Value::of(1.0), |item| self.value(item)),
        }
    }

    fn arithmetic(&self, expression: &'t [&'a str]) -> Value {
        let condition = length_until(expression, |token| token == "?");
        if let Some(branches) = expression.get(condition + 1..) {
            return Value {
                number: None,
                rounds_down: false,
                ..self.value(&branches[..length_until(branches, |token| token == ":")])
            };
        }
        if let ["static_cast", "<", rest @ ..] = expression
            && let Some(end) = rest.iter().position(|&token| token == ">")
            && let Some(inner) = in_brackets(&rest[end + 1..])
        {
            return self.cast(&rest[..end], inner);
        }
        if let Some(at) =
            OPERATORS.iter().find_map(|operators| last_operator(expression, operators))
        {
            return self
                .value(&expression[..at])
                .combine(expression[at], self.value(&expression[at + 1..]));
        }
        match expression {
            _ if let Some(inner) = in_brackets(expression) => self.value(inner),
            ["(", rest @ ..]
                if let Some((ty, [_, operand @ ..])) =
                    rest.split_at_checked(length_until(rest, |_| false)) =>
            {
                self.cast(ty, operand)
            }
            [_, "::", rest @ ..] => self.value(rest),
            [_, ".", member]
                if let Some(axis) = ["x", "y", "z"].iter().position(|own| own == member) =>
            {
                self.variable(expression, axis)
            }
            [name, rest @ ..] if let Some(list) = in_brackets(rest) => self.call(name, list),
            [literal] => number_in(literal),
            _ => Value::default(),
        }
    }

    fn cast(&self, ty: &[&str], operand: &'t [&'a str]) -> Value {
        let (value, is_float) =
            (self.value(operand), ty.contains(&"float") || ty.contains(&"double"));
        Value {
            is_float,
            number: value.number.map(|number| if is_float { number } else { number.trunc() }),
            ..value
        }
    }

    fn call(&self, name: &str, list: &'t [&'a str]) -> Value {
        let lower = name.to_lowercase();
        match (name, &items(list)[..]) {
            ("sizeof", [[ty]]) => Value {
                number: SIZES.iter().find(|(known, _)| known == ty).map(|&(_, bytes)| bytes),
                ..Value::default()
            },
            ("ceil" | "ceilf", [operand]) => {
                let value = self.value(operand);
                Value { number: value.number.map(f64::ceil), ..value }
            }
            (_, [operand]) if TYPES.contains(&name) => self.cast(&[name], operand),
            ("min" | "max", [a, b]) => self.value(a).combine(name, self.value(b)),
            (_, [a, b]) if lower.contains("div") || lower.contains("ceil") => {
                let quotient = self.value(a).combine("/", self.value(b));
                Value { number: None, rounds_down: false, ..quotient }
            }
            _ => Value::default(),
        }
    }

    /// The value that the variable `at[0]` has there.
    fn variable(&self, at: &'t [&'a str], axis: usize) -> Value {
        let (name, member) = (at[0], ["x", "y", "z"][axis]);
        if let Some(&(_, number)) = self.bindings.iter().find(|(bound, _)| *bound == name) {
            return Value::of(if axis == 0 { number } else { 1.0 });
        }
        if self.lookups.replace(self.lookups.get() + 1) > MAX_LOOKUPS {
            return Value::default();
        }
        let (mut depth, mut in_closed_scopes, mut is_adjusted) = (0, Vec::new(), false);
        for index in (1..offset_in(self.tokens, at)).rev() {
            let (before, token, after) =
                (self.tokens[index - 1], self.tokens[index], &self.tokens[index + 1..]);
            depth = (depth + i32::from(token == "}") - i32::from(token == "{")).max(0);
            if token != name || matches!(before, "." | "->") {
                continue;
            }
            // As in `if (n % 16) grid.x++;`
            let operator = if after.first() == Some(&".") { after.get(2) } else { after.first() };
            is_adjusted |= before == "++" || matches!(operator, Some(&("++" | "+=")));
            let statement = self.tokens[..index]
                .rsplit(|token| matches!(*token, ";" | "{" | "}" | ")"))
                .next()
                .unwrap_or_default();
            let is_declared = is_name(before) && !matches!(before, "return" | "else")
                || before == "," && self.declares_several(index);
            let assigned = |rest: &'t [&'a str]| &rest[..length_until(rest, |token| token == ",")];
            let value = match after {
                ["=", rest @ ..] if depth > 0 => {
                    let is_constant = statement.iter().any(|token| token.starts_with("const"))
                        || !is_declared && before != ";" && before != ")";
                    in_closed_scopes.extend(is_constant.then(|| assigned(rest)));
                    continue;
                }
                _ if depth > 0 => continue,
                ["=", rest @ ..] => self.component(assigned(rest), axis),
                [".", own, "=", rest @ ..] if *own == member => self.value(assigned(rest)),
                ["(" | "{", list @ ..] if is_declared => self.in_list(list, axis),
                ["*=" | "/=" | "+=" | "-=", ..] => return Value::default(),
                [";" | ",", ..]
                    if is_declared
                        && statement.first() == Some(&"dim3")
                        && self.declares_several(index) =>
                {
                    Value::of(1.0)
                }
                [";" | "," | ")" | ">", ..] if is_declared && axis > 0 && before != "dim3" => {
                    Value::of(1.0)
                }
                [";" | "," | ")" | ">", ..] if is_declared => return Value::default(),
                _ => continue,
            };
            // After `if (argc > 1) n = atoi(argv[1]);`, the default value will do.
            if is_adjusted {
                return Value { number: None, rounds_down: false, ..value };
            } else if value.number.is_some() || before != ")" {
                return value;
            }
        }
        // A constant of a namespace, a struct or an enum.
        match in_closed_scopes[..] {
            [only] => self.component(only, axis),
            _ => Value::default(),
        }
    }

    /// Whether the token at `index` is directly in a statement such as `dim3 a(1), b(2);`.
    fn declares_several(&self, index: usize) -> bool {
        let start =
            self.tokens[..index].iter().rposition(|&token| token == ";").map_or(0, |at| at + 1);
        let mut open = Vec::new();
        let mut statement = start;
        for (at, &token) in self.tokens.iter().enumerate().take(index).skip(start) {
            match token {
                "(" | "[" | "{" => open.push((token, std::mem::replace(&mut statement, at + 1))),
                ")" | "]" | "}" => statement = open.pop().map_or(at + 1, |(_, outer)| outer),
                _ => {}
            }
        }
        let starts_with_type = self.tokens[statement..].iter().take(2).all(|token| is_name(token));
        starts_with_type && open.last().is_none_or(|&(bracket, _)| bracket == "{")
    }
}

/// What is inside, if `expression` is one pair of parentheses.
fn in_brackets<'t, 'a>(expression: &'t [&'a str]) -> Option<&'t [&'a str]> {
    let ["(", inner @ .., ")"] = expression else { return None };
    (length_until(inner, |_| false) == inner.len()).then_some(inner)
}

/// The last of `operators` that is outside any brackets, and is not a sign or a cast's `<` or `>`.
fn last_operator(expression: &[&str], operators: &[&str]) -> Option<usize> {
    let (mut last, mut start) = (None, 0);
    while let Some(rest) = expression.get(start..).filter(|rest| !rest.is_empty()) {
        let at = start + length_until(rest, |token| operators.contains(&token));
        let before = at.checked_sub(1).map(|at| expression[at]);
        let is_binary = before.is_some_and(|token| {
            token != "static_cast"
                && !TYPES.contains(&token)
                && token.ends_with(|c: char| c.is_alphanumeric() || "_.)]".contains(c))
        });
        if expression.get(at).is_some_and(|token| operators.contains(token)) && is_binary {
            last = Some(at);
        }
        start = at + 1;
    }
    last
}

fn number_in(literal: &str) -> Value {
    let digits = literal.replace('\'', "").to_lowercase();
    let number = match digits.strip_prefix("0x") {
        Some(hex) => u64::from_str_radix(hex.trim_end_matches(['u', 'l']), 16)
            .ok()
            .map(|number| number as f64),
        None => digits.trim_end_matches(['u', 'l', 'f']).parse().ok(),
    };
    Value { number, is_float: digits.contains('.'), ..Value::default() }
}
