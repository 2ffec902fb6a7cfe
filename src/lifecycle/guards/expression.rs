//! Evaluates a preprocessor condition in which some macros are known and all others are not.

/// What is known of a macro.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Macro {
    Unknown,
    Undefined,
    Is(i64),
}

#[derive(Clone, Copy)]
struct Number {
    bits: i64,
    unsigned: bool,
}

/// `None` is a value that is not known.
type Value = Option<Number>;

/// Deeper expressions count as unknown, which keeps the stack small.
const DEPTH: usize = 100;

/// The binary operators, the loosest first.
const LEVELS: [&[&str]; 10] = [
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

pub fn tokens(text: &str) -> Vec<&str> {
    let (mut tokens, mut rest) = (Vec::new(), text.trim_start());
    while let Some(first) = rest.chars().next() {
        let is_word = |c: char| c.is_alphanumeric() || c == '_' || c == '$' || (c == '\'' && first.is_ascii_digit());
        let pair = ["||", "&&", "==", "!=", "<=", ">=", "<<", ">>"].iter().any(|it| rest.starts_with(it));
        let length = if is_word(first) {
            rest.find(|c| !is_word(c)).unwrap_or(rest.len())
        } else {
            first.len_utf8() + usize::from(pair)
        };
        tokens.push(&rest[..length]);
        rest = rest[length..].trim_start();
    }
    tokens
}

/// The value, if the known macros decide it. An unknown macro is taken to stand for one value.
pub fn evaluate(tokens: &[&str], macros: &dyn Fn(&str) -> Macro) -> Option<i64> {
    let mut parser = Parser { tokens, macros };
    let value = parser.conditional(0)?;
    value.filter(|_| parser.tokens.is_empty()).map(|number| number.bits)
}

fn truth(value: bool) -> Value {
    Some(Number { bits: value.into(), unsigned: false })
}

/// Each method gives `None` for text that is no expression.
struct Parser<'a> {
    tokens: &'a [&'a str],
    macros: &'a dyn Fn(&str) -> Macro,
}

impl<'a> Parser<'a> {
    fn next(&mut self) -> Option<&'a str> {
        self.tokens.split_off_first().copied()
    }

    fn take(&mut self, wanted: &[&str]) -> Option<&'a str> {
        self.tokens.first().filter(|token| wanted.contains(token)).and_then(|_| self.next())
    }

    fn conditional(&mut self, depth: usize) -> Option<Value> {
        let condition = self.binary(0, depth)?;
        if self.take(&["?"]).is_none() {
            return Some(condition);
        }
        let yes = self.conditional(depth + 1)?;
        self.take(&[":"])?;
        // The branch that is not taken still decides whether the result is unsigned.
        let all = condition.zip(yes).zip(self.conditional(depth + 1)?);
        Some(all.map(|((condition, yes), no)| Number {
            bits: if condition.bits != 0 { yes.bits } else { no.bits },
            unsigned: yes.unsigned || no.unsigned,
        }))
    }

    fn binary(&mut self, level: usize, depth: usize) -> Option<Value> {
        let Some(operators) = LEVELS.get(level) else { return self.unary(depth) };
        let mut left = self.binary(level + 1, depth)?;
        while let Some(operator) = self.take(operators) {
            left = apply(operator, left, self.binary(level + 1, depth)?);
        }
        Some(left)
    }

    fn unary(&mut self, depth: usize) -> Option<Value> {
        Some(match self.next().filter(|_| depth < DEPTH)? {
            "(" => self.conditional(depth + 1).filter(|_| self.take(&[")"]).is_some())?,
            "+" => self.unary(depth + 1)?,
            "-" => self.unary(depth + 1)?.map(|it| Number { bits: it.bits.wrapping_neg(), ..it }),
            "~" => self.unary(depth + 1)?.map(|it| Number { bits: !it.bits, ..it }),
            "!" => self.unary(depth + 1)?.and_then(|it| truth(it.bits == 0)),
            "defined" => {
                let bracket = self.take(&["("]);
                let state = (self.macros)(self.next()?);
                bracket.map_or(Some(")"), |_| self.take(&[")"]))?;
                truth(state != Macro::Undefined).filter(|_| state != Macro::Unknown)
            }
            number if number.starts_with(|c: char| c.is_ascii_digit()) => literal(number),
            name if name.starts_with(|c: char| c.is_alphabetic() || c == '_') => self.name(name)?,
            _ => return None,
        })
    }

    fn name(&mut self, name: &str) -> Option<Value> {
        if self.take(&["("]).is_some() {
            let mut open = 1;
            while open > 0 {
                open += [("(", 1), (")", -1)]
                    .iter()
                    .find(|(bracket, _)| self.tokens.first() == Some(bracket))
                    .map_or(0, |(_, step)| *step);
                self.next()?;
            }
            return Some(None);
        }
        Some(match (self.macros)(name) {
            Macro::Unknown => None,
            Macro::Undefined => truth(false),
            Macro::Is(bits) => Some(Number { bits, unsigned: false }),
        })
    }
}

fn literal(text: &str) -> Value {
    let text = text.to_lowercase().replace('\'', "");
    let digits = text.trim_end_matches(['u', 'l', 'z']);
    let prefixed =
        [("0x", 16), ("0b", 2)].into_iter().find_map(|(prefix, radix)| Some((digits.strip_prefix(prefix)?, radix)));
    let (body, radix) = prefixed.unwrap_or((digits, if digits.starts_with('0') { 8 } else { 10 }));
    let bits = u64::from_str_radix(body, radix).ok()? as i64;
    Some(Number { bits, unsigned: bits < 0 || text[digits.len()..].contains('u') })
}

fn apply(operator: &str, left: Value, right: Value) -> Value {
    if let Some(decides) = [("||", true), ("&&", false)].iter().find(|(it, _)| *it == operator).map(|(_, value)| *value)
    {
        let sides = [left, right].map(|side| side.map(|it| it.bits != 0));
        return if sides.contains(&Some(decides)) {
            truth(decides)
        } else {
            truth(!decides).filter(|_| !sides.contains(&None))
        };
    }
    let (left, right) = (left?, right?);
    let unsigned = left.unsigned || (right.unsigned && !["<<", ">>"].contains(&operator));
    let [a, b] = [left, right].map(|it| if unsigned { i128::from(it.bits as u64) } else { i128::from(it.bits) });
    let exact = match operator {
        "==" => return truth(a == b),
        "!=" => return truth(a != b),
        "<" => return truth(a < b),
        ">" => return truth(a > b),
        "<=" => return truth(a <= b),
        ">=" => return truth(a >= b),
        "|" => a | b,
        "^" => a ^ b,
        "&" => a & b,
        "+" => a + b,
        "-" => a - b,
        "*" => a.wrapping_mul(b),
        "/" => a.checked_div(b)?,
        "%" => a.checked_rem(b)?,
        "<<" if (0..64).contains(&b) => a.wrapping_shl(b as u32),
        ">>" if (0..64).contains(&b) => a >> b,
        _ => return None,
    };
    Some(Number { bits: exact as i64, unsigned })
}
