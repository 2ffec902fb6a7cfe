//! A serde deserializer over parsed TOML. It differs from the `toml` crate's own in three ways:
//!
//! - a number or a date is passed on as the text that was typed, so that `10.10` is never read as 10.1;
//! - a struct is read only from a table, and never from a list of its fields' values;
//! - its errors are data, such as "unknown key, and these are the known ones", from which suggestions can be made.

use std::fmt;
use std::ops::Range;

use serde::de::value::StrDeserializer;
use serde::de::{DeserializeSeed, Deserializer, IntoDeserializer, MapAccess, SeqAccess, Visitor};
use serde_spanned::de::SpannedDeserializer;
use toml::de::DeValue;

use super::spanned::ONE_OR_MANY;

/// A TOML value, and its range of bytes in the file.
#[derive(Debug)]
pub struct Node {
    content: NodeContent,
    span: Range<usize>,
}

#[derive(Debug)]
enum NodeContent {
    /// A string, or a number or a date as it was typed.
    Text(String),
    Boolean(bool),
    List(Vec<Node>),
    Table(Vec<TableEntry>),
}

#[derive(Debug)]
struct TableEntry {
    key: Node,
    value: Node,
}

impl Node {
    /// Converts a parsed value. `file` is the text that it was parsed from.
    pub fn new(parsed: toml::Spanned<DeValue<'_>>, file: &str) -> Self {
        let span = parsed.span();
        let content = match parsed.into_inner() {
            DeValue::String(text) => NodeContent::Text(text.into_owned()),
            DeValue::Integer(_) | DeValue::Float(_) | DeValue::Datetime(_) => {
                NodeContent::Text(file.get(span.clone()).unwrap_or_default().to_owned())
            }
            DeValue::Boolean(value) => NodeContent::Boolean(value),
            DeValue::Array(items) => NodeContent::List(items.into_iter().map(|item| Self::new(item, file)).collect()),
            DeValue::Table(table) => {
                let mut entries = Vec::new();
                for (key, value) in table {
                    let key = Self { span: key.span(), content: NodeContent::Text(key.into_inner().into_owned()) };
                    entries.push(TableEntry { key, value: Self::new(value, file) });
                }
                NodeContent::Table(entries)
            }
        };
        Self { content, span }
    }
}

/// Why a TOML value does not fit the type that it is read into.
#[derive(Debug)]
pub struct Mismatch {
    pub kind: MismatchKind,
    /// The innermost key or value that was being read. It is filled in as the error travels outwards.
    pub span: Option<Range<usize>>,
    /// The keys that lead from the top of the file to the value. They are filled in the same way.
    pub path: Vec<String>,
}

#[derive(Debug)]
pub enum MismatchKind {
    UnknownKey { typed: String, expected: &'static [&'static str] },
    UnknownValue { typed: String, expected: &'static [&'static str] },
    MissingKey(&'static str),
    NotAList,
    TableInsteadOfList,
    NotATable,
    QuotedBoolean,
    Other(String),
}

impl Mismatch {
    fn new(kind: MismatchKind) -> Self {
        Self { kind, span: None, path: Vec::new() }
    }

    /// Sets the span, unless a more exact one is known already.
    fn or_at(mut self, span: &Range<usize>) -> Self {
        self.span.get_or_insert_with(|| span.clone());
        self
    }

    /// Records that the error is in the value of `key`.
    fn under(mut self, key: &str) -> Self {
        self.path.insert(0, key.to_owned());
        self
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.kind {
            MismatchKind::UnknownKey { typed, .. } => write!(f, "unknown key `{typed}`"),
            MismatchKind::UnknownValue { typed, .. } => write!(f, "unknown value `{typed}`"),
            MismatchKind::MissingKey(key) => write!(f, "`{key}` is missing"),
            MismatchKind::NotAList => f.write_str("expected a list"),
            MismatchKind::TableInsteadOfList => f.write_str("expected a list, not a table"),
            MismatchKind::NotATable => f.write_str("expected a table"),
            MismatchKind::QuotedBoolean => f.write_str("expected true or false, not a string"),
            MismatchKind::Other(message) => f.write_str(message),
        }
    }
}

impl std::error::Error for Mismatch {}

impl serde::de::Error for Mismatch {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::new(MismatchKind::Other(message.to_string()))
    }

    fn unknown_field(typed: &str, expected: &'static [&'static str]) -> Self {
        Self::new(MismatchKind::UnknownKey { typed: typed.to_owned(), expected })
    }

    fn unknown_variant(typed: &str, expected: &'static [&'static str]) -> Self {
        Self::new(MismatchKind::UnknownValue { typed: typed.to_owned(), expected })
    }

    fn missing_field(key: &'static str) -> Self {
        Self::new(MismatchKind::MissingKey(key))
    }
}

impl<'de> Deserializer<'de> for Node {
    type Error = Mismatch;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        match self.content {
            NodeContent::Text(text) => visitor.visit_string(text),
            NodeContent::Boolean(value) => visitor.visit_bool(value),
            NodeContent::List(items) => visitor.visit_seq(ListReader(items.into_iter())),
            NodeContent::Table(entries) => TableReader::visit(entries, visitor),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        match self.content {
            NodeContent::Boolean(value) => visitor.visit_bool(value),
            NodeContent::Text(text) if text == "true" || text == "false" => {
                Err(Mismatch::new(MismatchKind::QuotedBoolean))
            }
            _ => Err(serde::de::Error::custom("expected true or false")),
        }
    }

    /// Numbers are kept as text, so they are parsed here.
    fn deserialize_u32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        let NodeContent::Text(text) = &self.content else { return self.deserialize_any(visitor) };
        match text.parse() {
            Ok(number) => visitor.visit_u32(number),
            Err(_) => Err(serde::de::Error::custom(format!("`{text}` is not a whole number of 0 or more"))),
        }
    }

    /// TOML has no null, so a value that is there is always `Some`.
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        visitor.visit_some(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        match self.content {
            NodeContent::List(_) => self.deserialize_any(visitor),
            NodeContent::Table(_) => Err(Mismatch::new(MismatchKind::TableInsteadOfList)),
            _ => Err(Mismatch::new(MismatchKind::NotAList)),
        }
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        match self.content {
            NodeContent::Table(entries) => TableReader::visit(entries, visitor),
            _ => Err(Mismatch::new(MismatchKind::NotATable)),
        }
    }

    /// Wraps a single value in a list if the target type is `OneOrMany`.
    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &'static str, visitor: V) -> Result<V::Value, Mismatch> {
        if name == ONE_OR_MANY && !matches!(self.content, NodeContent::List(_)) {
            let span = self.span.clone();
            return visitor.visit_newtype_struct(Self { content: NodeContent::List(vec![self]), span });
        }
        visitor.visit_newtype_struct(self)
    }

    /// `Spanned<T>` identifies itself by a special struct name, and is given the node's span along with its value.
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        _fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        if serde_spanned::de::is_spanned(name) {
            let span = self.span.clone();
            return visitor.visit_map(SpannedDeserializer::new(self, span));
        }
        self.deserialize_map(visitor)
    }

    /// Reads an enum from a string, as no enum of the configuration has fields.
    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _name: &'static str,
        _variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        match &self.content {
            NodeContent::Text(text) => visitor.visit_enum(StrDeserializer::new(text)),
            _ => Err(serde::de::Error::custom("expected a string")),
        }
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u16 u64 f32 f64 char str string bytes byte_buf
        unit unit_struct tuple tuple_struct identifier ignored_any
    }
}

impl IntoDeserializer<'_, Mismatch> for Node {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

/// Deserializes `node`. An error that has no span yet gets the span of `node`.
fn read<'de, S: DeserializeSeed<'de>>(seed: S, node: Node) -> Result<S::Value, Mismatch> {
    let span = node.span.clone();
    seed.deserialize(node).map_err(|error| error.or_at(&span))
}

/// Hands the items of a list to a visitor.
#[derive(Debug)]
struct ListReader(std::vec::IntoIter<Node>);

impl<'de> SeqAccess<'de> for ListReader {
    type Error = Mismatch;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Mismatch> {
        self.0.next().map(|item| read(seed, item)).transpose()
    }
}

/// Hands the keys and values of a table to a visitor.
#[derive(Debug)]
struct TableReader {
    entries: std::vec::IntoIter<TableEntry>,
    /// The key that was read last.
    key: String,
    key_span: Range<usize>,
    /// That key's value, until it is read too.
    value: Option<Node>,
}

impl TableReader {
    fn visit<'de, V: Visitor<'de>>(entries: Vec<TableEntry>, visitor: V) -> Result<V::Value, Mismatch> {
        let mut reader = Self { entries: entries.into_iter(), key: String::new(), key_span: 0..0, value: None };
        visitor.visit_map(&mut reader).map_err(|error| match error.kind {
            // A hand-written visitor rejects a key after `read` has returned it, so the error has no span yet.
            MismatchKind::UnknownKey { .. } => error.or_at(&reader.key_span),
            _ => error,
        })
    }
}

impl<'de> MapAccess<'de> for TableReader {
    type Error = Mismatch;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Mismatch> {
        let Some(entry) = self.entries.next() else { return Ok(None) };
        if let NodeContent::Text(key) = &entry.key.content {
            self.key.clone_from(key);
        }
        self.key_span = entry.key.span.clone();
        self.value = Some(entry.value);
        read(seed, entry.key).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Mismatch> {
        match self.value.take() {
            Some(value) => read(seed, value).map_err(|error| error.under(&self.key)),
            None => Err(serde::de::Error::custom("a value was read before its key")),
        }
    }
}
