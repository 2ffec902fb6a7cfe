//! C types, with their typedefs resolved, and the notation in which baselines and messages show them.
//!
//! The notation reads from left to right: `*const char`, `[4]float`, `fn(int, ...) -> void`.
//! A baseline is the file `abi.toml`, which records the C API that later releases must stay compatible with.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::sys::text;

/// The placeholder name of an unnamed field, such as an anonymous union inside a struct.
pub const UNNAMED: &str = "_";
/// The text that stands for [`SymbolType::Undeclared`].
pub const UNDECLARED: &str = "undeclared";

/// The type of an exported symbol.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum SymbolType {
    Declared(CType),
    /// No header declares the symbol, so its type is unknown.
    Undeclared,
}

/// The kinds of type that have members. They are in alphabetical order, which is the order of a baseline.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TypeKind {
    Enum,
    Struct,
    Union,
}

/// The name of a struct, union or enum, such as `struct view`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct TypeName {
    pub kind: TypeKind,
    pub name: String,
}

/// A C type.
#[derive(Clone, Debug, PartialEq)]
pub enum CType {
    /// A type that is built into the language, such as `void` or `unsigned long`, or the `...` of a parameter list.
    Builtin(String),
    /// A struct, union or enum with a name. Its layout is recorded separately.
    Named(TypeName),
    /// A struct or union without a name, which is written out where it is used.
    Anonymous {
        kind: TypeKind,
        members: Vec<TypeMember>,
    },
    Pointer(Box<CType>),
    Const(Box<CType>),
    /// An array, whose length may be unknown.
    Array {
        length: Option<i128>,
        element: Box<CType>,
    },
    Function {
        parameters: Vec<CType>,
        result: Box<CType>,
    },
}

/// The definition of a struct, union or enum.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Layout {
    /// The size in bytes.
    pub size: u64,
    pub members: Vec<TypeMember>,
}

/// One member of a struct, union or enum.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum TypeMember {
    /// A field of a struct or union, written as `name @ position: type`.
    Field { name: String, position: FieldPosition, ctype: CType },
    /// A constant of an enum, written as `NAME = value`.
    Constant { name: String, value: i128 },
}

/// Where a field lies, counted from the start of its struct or union.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FieldPosition {
    Byte(i128),
    /// A bit field, written as `bits start+width`.
    Bits {
        start: i128,
        width: i128,
    },
}

impl CType {
    /// Returns the type without `const` and the names of fields, which a compiled program does not depend on.
    pub fn binary_form(&self) -> Self {
        match self {
            Self::Builtin(_) | Self::Named(_) => self.clone(),
            Self::Const(inner) => inner.binary_form(),
            Self::Pointer(target) => Self::Pointer(Box::new(target.binary_form())),
            Self::Array { length, element } => {
                Self::Array { length: *length, element: Box::new(element.binary_form()) }
            }
            Self::Anonymous { kind, members } => {
                Self::Anonymous { kind: *kind, members: members.iter().map(TypeMember::binary_form).collect() }
            }
            Self::Function { parameters, result } => Self::Function {
                parameters: parameters.iter().map(Self::binary_form).collect(),
                result: Box::new(result.binary_form()),
            },
        }
    }
}

impl TypeMember {
    /// Returns the member's name, which is [`UNNAMED`] if it has none.
    pub fn name(&self) -> &str {
        match self {
            Self::Field { name, .. } | Self::Constant { name, .. } => name,
        }
    }

    /// Returns the member without `const` and the names of fields.
    ///
    /// An enum constant keeps its name, because the name is what gives the value its meaning.
    pub fn binary_form(&self) -> Self {
        match self {
            Self::Field { position, ctype, .. } => {
                Self::Field { name: UNNAMED.to_owned(), position: *position, ctype: ctype.binary_form() }
            }
            Self::Constant { .. } => self.clone(),
        }
    }
}

impl fmt::Display for SymbolType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Declared(ctype) => ctype.fmt(f),
            Self::Undeclared => f.write_str(UNDECLARED),
        }
    }
}

impl fmt::Display for TypeKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Enum => "enum",
            Self::Struct => "struct",
            Self::Union => "union",
        })
    }
}

impl fmt::Display for TypeName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.name)
    }
}

impl fmt::Display for CType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Builtin(name) => f.write_str(name),
            Self::Named(name) => name.fmt(f),
            Self::Anonymous { kind, members } => write!(f, "{kind} {{ {} }}", text::join(members, "; ")),
            Self::Pointer(target) => write!(f, "*{target}"),
            Self::Const(inner) => write!(f, "const {inner}"),
            Self::Array { length, element } => write!(f, "[{}]{element}", text::or_empty(*length)),
            Self::Function { parameters, result } => write!(f, "fn({}) -> {result}", text::join(parameters, ", ")),
        }
    }
}

impl fmt::Display for TypeMember {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Field { name, position, ctype } => write!(f, "{name} @ {position}: {ctype}"),
            Self::Constant { name, value } => write!(f, "{name} = {value}"),
        }
    }
}

impl fmt::Display for FieldPosition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Byte(offset) => offset.fmt(f),
            Self::Bits { start, width } => write!(f, "bits {start}+{width}"),
        }
    }
}
