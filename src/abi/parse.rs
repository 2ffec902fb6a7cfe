//! Parses the notation for C types in the baseline, `abi.toml`, which records the API of an earlier version.
//!
//! ```text
//! type     = "*" type | "const " type | "[" number? "]" type | "fn(" (type, ...) ") -> " type
//!          | kind " { " (member; ...) " }" | kind " " name | name
//! kind     = "struct" | "union" | "enum"
//! member   = name " = " number | name " @ " position ": " type
//! position = number | "bits " number "+" number
//! ```

use std::str::FromStr;

use super::ctype::{CType, FieldPosition, SymbolType, TypeKind, TypeMember, TypeName, UNDECLARED};
use crate::sys::text::serde_as_text;

/// Types may nest this deeply. The limit keeps a damaged file from overflowing the stack.
const MAX_DEPTH: usize = 128;

// Serde reads these types with the `FromStr` implementations below, and writes them with `Display`.
serde_as_text!(SymbolType);
serde_as_text!(TypeName);
serde_as_text!(TypeMember);

impl FromStr for SymbolType {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text == UNDECLARED {
            return Ok(Self::Undeclared);
        }
        parse_all(text, "type", NotationParser::ctype).map(Self::Declared)
    }
}

impl FromStr for TypeName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        parse_all(text, "name of a struct, union or enum", NotationParser::named_type)
    }
}

impl FromStr for TypeMember {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        parse_all(text, "member", NotationParser::member)
    }
}

/// Parses all of `text` with one rule of the grammar. Leftover text is an error, in which `what` names the rule.
fn parse_all<'a, T>(text: &'a str, what: &str, rule: fn(&mut NotationParser<'a>) -> Option<T>) -> Result<T, String> {
    let mut parser = NotationParser { rest: text, depth: 0 };
    match rule(&mut parser) {
        Some(value) if parser.rest.is_empty() => Ok(value),
        _ => Err(format!("`{text}` is not a valid {what}")),
    }
}

/// A recursive descent parser. Each rule consumes what it recognizes, and returns `None` if the text does not match.
#[derive(Debug)]
struct NotationParser<'a> {
    /// The text that has not been consumed yet.
    rest: &'a str,
    /// The number of types that enclose the current position.
    depth: usize,
}

impl<'a> NotationParser<'a> {
    /// Parses the grammar's `type` rule. Fails if types are nested more than [`MAX_DEPTH`] deep.
    fn ctype(&mut self) -> Option<CType> {
        if self.depth == MAX_DEPTH {
            return None;
        }
        self.depth += 1;
        let ctype = if self.accept("*") {
            CType::Pointer(Box::new(self.ctype()?))
        } else if self.accept("const ") {
            CType::Const(Box::new(self.ctype()?))
        } else if self.accept("[") {
            let length = if self.accept("]") { None } else { Some(self.number_before("]")?) };
            CType::Array { length, element: Box::new(self.ctype()?) }
        } else if self.accept("fn(") {
            let parameters = self.list(Self::ctype, ", ", ") -> ")?;
            CType::Function { parameters, result: Box::new(self.ctype()?) }
        } else if let Some(kind) = self.kind() {
            self.after_kind(kind)?
        } else {
            CType::Builtin(self.type_name()?)
        };
        self.depth -= 1;
        Some(ctype)
    }

    /// Parses what follows `struct`, `union` or `enum`: a name, or members in braces.
    fn after_kind(&mut self, kind: TypeKind) -> Option<CType> {
        if self.accept("{ ") {
            Some(CType::Anonymous { kind, members: self.list(Self::member, "; ", " }")? })
        } else {
            Some(CType::Named(TypeName { kind, name: self.type_name()? }))
        }
    }

    /// Parses a kind followed by a name, such as `struct view`.
    fn named_type(&mut self) -> Option<TypeName> {
        Some(TypeName { kind: self.kind()?, name: self.type_name()? })
    }

    /// Consumes `struct`, `union` or `enum` and the space after it, if the text starts with one.
    fn kind(&mut self) -> Option<TypeKind> {
        let kinds = [TypeKind::Struct, TypeKind::Union, TypeKind::Enum];
        let kind = kinds.into_iter().find(|kind| self.rest.starts_with(&format!("{kind} ")))?;
        self.text_before(" ")?;
        Some(kind)
    }

    /// Parses an enum constant, such as `RED = 1`, or a field, such as `len @ 8: int`.
    fn member(&mut self) -> Option<TypeMember> {
        let name = self.text_before(" ")?.to_owned();
        if self.accept("= ") {
            Some(TypeMember::Constant { name, value: self.item_text().parse().ok()? })
        } else if self.accept("@ ") {
            Some(TypeMember::Field { name, position: self.position()?, ctype: self.ctype()? })
        } else {
            None
        }
    }

    /// Parses a field's position and the colon after it.
    fn position(&mut self) -> Option<FieldPosition> {
        if self.accept("bits ") {
            Some(FieldPosition::Bits { start: self.number_before("+")?, width: self.number_before(": ")? })
        } else {
            Some(FieldPosition::Byte(self.number_before(": ")?))
        }
    }

    /// Parses any number of items with `separator` between them, and the `end` that follows them.
    fn list<T>(&mut self, item: fn(&mut Self) -> Option<T>, separator: &str, end: &str) -> Option<Vec<T>> {
        let mut items = Vec::new();
        while !self.accept(end) {
            if !items.is_empty() && !self.accept(separator) {
                return None;
            }
            items.push(item(self)?);
        }
        Some(items)
    }

    /// Parses the name of a type, which may have several words.
    fn type_name(&mut self) -> Option<String> {
        let name = self.item_text();
        if name.is_empty() { None } else { Some(name.to_owned()) }
    }

    /// Consumes the text up to the end of the current list item. It may hold parentheses, as `_BitInt(7)` does.
    fn item_text(&mut self) -> &'a str {
        let mut length = self.rest.len();
        let mut open_parentheses = 0;
        for (index, character) in self.rest.char_indices() {
            match character {
                '(' => open_parentheses += 1,
                ')' if open_parentheses > 0 => open_parentheses -= 1,
                ')' | ',' | ';' | '}' => {
                    length = index;
                    break;
                }
                _ => {}
            }
        }
        // The space before a closing brace belongs to the brace.
        let text = self.rest[..length].trim_end();
        self.rest = &self.rest[text.len()..];
        text
    }

    /// Consumes a number and the `end` that follows it.
    fn number_before(&mut self, end: &str) -> Option<i128> {
        self.text_before(end)?.parse().ok()
    }

    /// Consumes the text up to and including the first `end`, and returns what came before it.
    fn text_before(&mut self, end: &str) -> Option<&'a str> {
        let (text, rest) = self.rest.split_once(end)?;
        self.rest = rest;
        Some(text)
    }

    /// Consumes `prefix` if the text starts with it, and returns whether it did.
    fn accept(&mut self, prefix: &str) -> bool {
        let Some(rest) = self.rest.strip_prefix(prefix) else { return false };
        self.rest = rest;
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_member_is_parsed_into_its_parts() {
        let pointer = CType::Pointer(Box::new(CType::Named(TypeName { kind: TypeKind::Union, name: "any".into() })));
        let ctype = CType::Array { length: Some(4), element: Box::new(pointer) };
        let expected = TypeMember::Field { name: "items".into(), position: FieldPosition::Byte(16), ctype };
        assert_eq!("items @ 16: [4]*union any".parse(), Ok(expected));
    }

    #[test]
    fn every_form_of_type_prints_as_it_was_written() {
        for text in [
            "undeclared",
            "unsigned long long",
            "[][2]const *const float",
            "fn() -> void",
            "fn(*fn(int, enum mode) -> *struct view, unsigned _BitInt(7), ...) -> *fn() -> int",
            "struct {  }",
            "fn(struct { a @ 0: int; _ @ 8: union { b @ bits 3+2: unsigned int; c @ 0: struct view } }) -> int",
            "enum { LOW = -1; HIGH = 18446744073709551615 }",
        ] {
            assert_eq!(text.parse::<SymbolType>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn malformed_text_is_an_error() {
        for text in ["", "*", "fn(int", "fn(int) int", "[x]int", "int, int", "struct { a }", &"*".repeat(100_000)] {
            assert!(text.parse::<SymbolType>().is_err(), "{text}");
        }
        assert!("A = one".parse::<TypeMember>().is_err());
        assert!("structure view".parse::<TypeName>().is_err());
    }
}
