//! Evaluates a preprocessor condition in which only some macros are known.

use super::number::{self, Number};

/// The deepest nesting that is evaluated. A deeper expression counts as unknown, which keeps the stack small.
const MAX_DEPTH: usize = 100;

/// The binary operators by precedence, the lowest first.
const PRECEDENCE_LEVELS: [&[&str]; 10] = [
    &["||"],
    &["&&"],
    &["|"],
    &["^"],
    &["&"],
    &["==", "!="],
    &["<", ">", "<=", ">="],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
];

const TWO_CHAR_OPERATORS: [&str; 8] = ["||", "&&", "==", "!=", "<=", ">=", "<<", ">>"];

/// What is known of a macro.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum MacroValue {
    /// It may or may not be defined.
    Unknown,
    Undefined,
    Defined(i64),
}

/// A function that says what is known of the macro with a given name.
pub type MacroLookup<'a> = &'a dyn Fn(&str) -> MacroValue;

/// Splits an expression into names, numbers and operators.
pub fn tokenize(text: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    let mut rest = text.trim_start();
    while let Some(first) = rest.chars().next() {
        let (token, after) = rest.split_at(token_length(rest, first));
        tokens.push(token);
        rest = after.trim_start();
    }
    tokens
}

/// Returns the length of the token at the start of `text`, whose first character is `first`.
fn token_length(text: &str, first: char) -> usize {
    // A number may contain `'` as a digit separator.
    let is_in_word = |c: char| c.is_alphanumeric() || c == '_' || c == '$' || (c == '\'' && first.is_ascii_digit());
    if is_in_word(first) {
        return text.find(|c| !is_in_word(c)).unwrap_or(text.len());
    }
    match TWO_CHAR_OPERATORS.iter().find(|&operator| text.starts_with(operator)) {
        Some(operator) => operator.len(),
        None => first.len_utf8(),
    }
}

/// Returns the value of an expression, or `None` if it is invalid or depends on an unknown macro.
///
/// An unknown macro is assumed to expand to a single operand.
pub fn evaluate(tokens: &[&str], lookup: MacroLookup<'_>) -> Option<i64> {
    let mut evaluator = Evaluator { tokens, lookup };
    match evaluator.conditional(0) {
        Ok(Some(number)) if evaluator.tokens.is_empty() => Some(number.bits),
        _ => None,
    }
}

/// The tokens are not a valid expression, or they nest too deeply.
#[derive(Debug)]
struct Malformed;

/// The result of evaluating part of an expression. `Ok(None)` is a valid part whose value is not known.
type Evaluated = Result<Option<Number>, Malformed>;

/// A recursive descent parser that computes as it goes. In its methods, `depth` is the nesting so far.
struct Evaluator<'a> {
    /// The tokens that have not been consumed yet.
    tokens: &'a [&'a str],
    lookup: MacroLookup<'a>,
}

impl<'a> Evaluator<'a> {
    /// Consumes the next token, which must exist.
    fn next_token(&mut self) -> Result<&'a str, Malformed> {
        self.tokens.split_off_first().copied().ok_or(Malformed)
    }

    /// Consumes the next token if it is one of `choices`.
    fn accept(&mut self, choices: &[&str]) -> Option<&'a str> {
        if choices.contains(self.tokens.first()?) { self.next_token().ok() } else { None }
    }

    /// Consumes the next token, which must be `wanted`.
    fn expect(&mut self, wanted: &str) -> Result<(), Malformed> {
        if self.next_token()? == wanted { Ok(()) } else { Err(Malformed) }
    }

    /// Evaluates a complete expression, which may have the form `a ? b : c`.
    fn conditional(&mut self, depth: usize) -> Evaluated {
        let condition = self.binary(0, depth)?;
        if self.accept(&["?"]).is_none() {
            return Ok(condition);
        }
        let if_true = self.conditional(depth + 1)?;
        self.expect(":")?;
        let if_false = self.conditional(depth + 1)?;
        Ok(number::conditional(condition, if_true, if_false))
    }

    /// Evaluates operands that are joined by the operators of `PRECEDENCE_LEVELS[level]` or higher, from the left.
    fn binary(&mut self, level: usize, depth: usize) -> Evaluated {
        let Some(operators) = PRECEDENCE_LEVELS.get(level) else { return self.operand(depth) };
        let mut left = self.binary(level + 1, depth)?;
        while let Some(operator) = self.accept(operators) {
            let right = self.binary(level + 1, depth)?;
            left = number::binary(operator, left, right);
        }
        Ok(left)
    }

    /// Evaluates a literal, a macro or an expression in parentheses, with any unary operators before it.
    fn operand(&mut self, depth: usize) -> Evaluated {
        if depth >= MAX_DEPTH {
            return Err(Malformed);
        }
        match self.next_token()? {
            "(" => {
                let value = self.conditional(depth + 1)?;
                self.expect(")")?;
                Ok(value)
            }
            operator @ ("+" | "-" | "~" | "!") => Ok(number::unary(operator, self.operand(depth + 1)?)),
            "defined" => self.defined(),
            literal if literal.starts_with(|c: char| c.is_ascii_digit()) => Ok(Number::parse(literal)),
            name if name.starts_with(|c: char| c.is_alphabetic() || c == '_') => self.macro_use(name),
            _ => Err(Malformed),
        }
    }

    /// Evaluates the `NAME` or `(NAME)` that follows `defined`.
    fn defined(&mut self) -> Evaluated {
        let has_parentheses = self.accept(&["("]).is_some();
        let name = self.next_token()?;
        if has_parentheses {
            self.expect(")")?;
        }
        Ok(match (self.lookup)(name) {
            MacroValue::Unknown => None,
            MacroValue::Undefined => Some(Number::from(false)),
            MacroValue::Defined(_) => Some(Number::from(true)),
        })
    }

    /// Evaluates the macro `name`. If arguments follow it, its value is unknown.
    fn macro_use(&mut self, name: &str) -> Evaluated {
        if self.accept(&["("]).is_some() {
            self.skip_arguments()?;
            return Ok(None);
        }
        Ok(match (self.lookup)(name) {
            MacroValue::Unknown => None,
            MacroValue::Undefined => Some(Number::signed(0)),
            MacroValue::Defined(value) => Some(Number::signed(value)),
        })
    }

    /// Consumes tokens up to and including the `)` that matches a `(` that was just consumed.
    fn skip_arguments(&mut self) -> Result<(), Malformed> {
        let mut open_parentheses = 1;
        while open_parentheses > 0 {
            match self.next_token()? {
                "(" => open_parentheses += 1,
                ")" => open_parentheses -= 1,
                _ => {}
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lookup(name: &str) -> MacroValue {
        match name {
            "SEVEN" => MacroValue::Defined(7),
            "ABSENT" => MacroValue::Undefined,
            _ => MacroValue::Unknown,
        }
    }

    fn value(text: &str) -> Option<i64> {
        evaluate(&tokenize(text), &lookup)
    }

    #[test]
    fn operators_and_literals_mean_what_they_do_in_c() {
        let cases = [
            ("1+2*SEVEN", 15),
            ("10 - 3 - 2", 5),
            ("1 << 2 + 1 | 1", 9),
            ("-SEVEN / 2 * 10 + -SEVEN % 2", -31),
            ("~0 ^ 5 & 4", -5),
            ("0 ? 1 : 0 ? 2 : 3", 3),
            ("0x1F + 0b11 + 010 + 1'000UL", 1042),
            ("ABSENT + !ABSENT + defined SEVEN + defined(ABSENT)", 2),
        ];
        for (text, expected) in cases {
            assert_eq!(value(text), Some(expected), "{text}");
        }
    }

    #[test]
    fn one_unsigned_operand_makes_a_comparison_unsigned() {
        for text in ["-1 < 0", "-1 > 0u", "(1 ? -1 : 0u) > 0", "-2 >> 1u < 0", "0xFFFFFFFFFFFFFFFF > 0"] {
            assert_eq!(value(text), Some(1), "{text}");
        }
    }

    #[test]
    fn only_logical_operators_can_do_without_an_unknown_operand() {
        assert_eq!(value("OTHER || SEVEN"), Some(1));
        assert_eq!(value("OTHER(1, (2)) && ABSENT"), Some(0));
        for text in ["OTHER || 0", "1 && OTHER", "OTHER * 0", "defined OTHER", "1 ? 1 : OTHER", "1 / 0", "1 << 64"] {
            assert_eq!(value(text), None, "{text}");
        }
    }

    #[test]
    fn a_malformed_or_very_deep_expression_has_no_value() {
        let deep = format!("{}1{}", "(".repeat(100_000), ")".repeat(100_000));
        for text in ["", "1 ||", "(1", "1 1", "1 ? 2", "defined(SEVEN", "1 || F(", "1 || 'a'", &deep] {
            assert_eq!(value(text), None, "{text:.20}");
        }
    }
}
