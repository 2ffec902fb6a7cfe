//! The integer arithmetic of the C preprocessor. Throughout this file, `None` is a value that is not known.

/// A 64-bit integer, which is either signed or unsigned.
#[derive(Clone, Copy, Debug)]
pub struct Number {
    pub bits: i64,
    pub is_unsigned: bool,
}

impl Number {
    pub fn signed(bits: i64) -> Self {
        Self { bits, is_unsigned: false }
    }

    /// Parses an integer literal, such as `0x1F`, `010` or `1'000UL`.
    pub fn parse(literal: &str) -> Option<Self> {
        let literal = literal.to_lowercase().replace('\'', "");
        let digits = literal.trim_end_matches(['u', 'l', 'z']);
        let suffix = &literal[digits.len()..];
        let value = if let Some(hexadecimal) = digits.strip_prefix("0x") {
            u64::from_str_radix(hexadecimal, 16)
        } else if let Some(binary) = digits.strip_prefix("0b") {
            u64::from_str_radix(binary, 2)
        } else if digits.starts_with('0') {
            u64::from_str_radix(digits, 8)
        } else {
            digits.parse()
        };
        let bits = value.ok()? as i64;
        // A literal that is too large for a signed integer is unsigned.
        Some(Self { bits, is_unsigned: bits < 0 || suffix.contains('u') })
    }

    pub fn is_true(self) -> bool {
        self.bits != 0
    }

    /// The value in a type that holds both the signed and the unsigned range.
    fn widen(self) -> i128 {
        if self.is_unsigned { i128::from(self.bits as u64) } else { i128::from(self.bits) }
    }
}

impl From<bool> for Number {
    fn from(value: bool) -> Self {
        Self::signed(value.into())
    }
}

/// Applies `+`, `-`, `~` or `!`.
pub fn unary(operator: &str, operand: Option<Number>) -> Option<Number> {
    let operand = operand?;
    match operator {
        "+" => Some(operand),
        "-" => Some(Number { bits: operand.bits.wrapping_neg(), ..operand }),
        "~" => Some(Number { bits: !operand.bits, ..operand }),
        "!" => Some(Number::from(!operand.is_true())),
        _ => None,
    }
}

/// Applies a binary operator. One known operand can decide `||` and `&&`, and every other operator needs both.
pub fn binary(operator: &str, left: Option<Number>, right: Option<Number>) -> Option<Number> {
    match (operator, left.map(Number::is_true), right.map(Number::is_true)) {
        ("||", Some(true), _) | ("||", _, Some(true)) | ("&&", Some(true), Some(true)) => Some(Number::from(true)),
        ("&&", Some(false), _) | ("&&", _, Some(false)) | ("||", Some(false), Some(false)) => Some(Number::from(false)),
        ("||" | "&&", _, _) => None,
        _ => arithmetic(operator, left?, right?),
    }
}

/// Applies `condition ? if_true : if_false`.
pub fn conditional(condition: Option<Number>, if_true: Option<Number>, if_false: Option<Number>) -> Option<Number> {
    let if_true = if_true?;
    let if_false = if_false?;
    let taken = if condition?.is_true() { if_true } else { if_false };
    // The branch that is not taken still decides whether the result is unsigned, so it must be known too.
    Some(Number { bits: taken.bits, is_unsigned: if_true.is_unsigned || if_false.is_unsigned })
}

/// Compares or combines two numbers. Overflow wraps, and division by zero or too wide a shift has no known result.
fn arithmetic(operator: &str, left: Number, right: Number) -> Option<Number> {
    // One unsigned operand makes both unsigned, except that a shift has the type of its left operand.
    let is_shift = matches!(operator, "<<" | ">>");
    let is_unsigned = left.is_unsigned || (right.is_unsigned && !is_shift);
    let left = Number { is_unsigned, ..left }.widen();
    let right = Number { is_unsigned, ..right }.widen();
    if is_shift && !(0..i128::from(i64::BITS)).contains(&right) {
        return None;
    }
    let result = match operator {
        "==" => return Some(Number::from(left == right)),
        "!=" => return Some(Number::from(left != right)),
        "<" => return Some(Number::from(left < right)),
        ">" => return Some(Number::from(left > right)),
        "<=" => return Some(Number::from(left <= right)),
        ">=" => return Some(Number::from(left >= right)),
        "|" => left | right,
        "^" => left ^ right,
        "&" => left & right,
        "+" => left + right,
        "-" => left - right,
        "*" => left.wrapping_mul(right),
        "/" => left.checked_div(right)?,
        "%" => left.checked_rem(right)?,
        "<<" => left.wrapping_shl(right as u32),
        ">>" => left >> right,
        _ => return None,
    };
    Some(Number { bits: result as i64, is_unsigned })
}
