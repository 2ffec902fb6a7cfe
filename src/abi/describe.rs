//! Turns DWARF debugging entries into C types and layouts, in a form that is the same for gcc and clang.
//!
//! A layout is the size and members of a struct, union or enum. Layouts are stored in the baseline, the file that later
//! versions of the API are compared with.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use gimli::{DwTag, UnitOffset};

use super::ctype::{CType, FieldPosition, Layout, TypeKind, TypeMember, TypeName, UNNAMED};
use super::debug_info::{DebugEntry, DebugInfo};

/// Describes types, and collects the layout of every named struct, union and enum that it meets on the way.
#[derive(Debug)]
pub struct TypeDescriber<'a> {
    info: &'a DebugInfo,
    /// The name of the first typedef of each type, which is used for a type without a name of its own.
    typedef_names: HashMap<UnitOffset, &'a str>,
    layouts: BTreeMap<TypeName, Layout>,
}

impl<'a> TypeDescriber<'a> {
    /// Creates a describer with no layouts yet, and indexes the typedefs in `info`.
    pub fn new(info: &'a DebugInfo) -> Self {
        let mut typedef_names = HashMap::new();
        for entry in info.top_level() {
            if entry.tag == gimli::DW_TAG_typedef
                && let Some(target) = entry.target
                && let Some(name) = &entry.name
            {
                typedef_names.entry(target).or_insert(name.as_str());
            }
        }
        Self { info, typedef_names, layouts: BTreeMap::new() }
    }

    /// Returns the layouts that were collected.
    pub fn into_layouts(self) -> BTreeMap<TypeName, Layout> {
        self.layouts
    }

    /// Collects the layout of `entry` if it is a struct, union or enum that a file below `dir` declares.
    pub fn collect_if_declared_below(&mut self, entry: &DebugEntry, dir: &Path) {
        if let Some(kind) = kind_of(entry.tag)
            && entry.declared_in.as_ref().is_some_and(|declared_in| declared_in.starts_with(dir))
        {
            self.describe_composite(entry, kind);
        }
    }

    /// Describes the type that `entry` has, points at or returns.
    pub fn describe_target(&mut self, entry: &DebugEntry) -> CType {
        match self.info.target(entry) {
            Some(target) => self.describe(target),
            None => CType::Builtin("void".to_owned()),
        }
    }

    /// Describes the type `entry`, with its typedefs resolved. `const` is the only qualifier that is kept.
    fn describe(&mut self, entry: &DebugEntry) -> CType {
        if let Some(kind) = kind_of(entry.tag) {
            return self.describe_composite(entry, kind);
        }
        match entry.tag {
            gimli::DW_TAG_base_type => CType::Builtin(builtin_name(entry.name.as_deref().unwrap_or_default())),
            gimli::DW_TAG_unspecified_parameters => CType::Builtin("...".to_owned()),
            gimli::DW_TAG_pointer_type => CType::Pointer(Box::new(self.describe_target(entry))),
            gimli::DW_TAG_const_type => match self.describe_target(entry) {
                already_const @ CType::Const(_) => already_const,
                inner => CType::Const(Box::new(inner)),
            },
            gimli::DW_TAG_array_type => self.describe_array(entry),
            gimli::DW_TAG_subroutine_type => {
                let parameters = self.info.children(entry).map(|parameter| self.describe(parameter)).collect();
                CType::Function { parameters, result: Box::new(self.describe_target(entry)) }
            }
            // Typedefs, parameters and qualifiers such as `volatile` stand for the type behind them.
            _ => self.describe_target(entry),
        }
    }

    /// Describes an array, whose entry has one child for each dimension, the outermost first.
    fn describe_array(&mut self, entry: &DebugEntry) -> CType {
        let lengths: Vec<Option<i128>> = self.info.children(entry).map(dimension_length).collect();
        let mut ctype = self.describe_target(entry);
        for length in lengths.into_iter().rev() {
            ctype = CType::Array { length, element: Box::new(ctype) };
        }
        ctype
    }

    /// Describes a struct, union or enum. If it has a name and a definition, its layout is collected.
    fn describe_composite(&mut self, entry: &DebugEntry, kind: TypeKind) -> CType {
        let Some(name) = self.name_of(entry, kind) else {
            // Unlike `describe_members`, this keeps the inner types that clang lists, as existing baselines have them.
            let members = self.info.children(entry).map(|child| self.describe_member(child)).collect();
            return CType::Anonymous { kind, members };
        };
        // A type that is only declared, and not defined, has no size.
        if let Some(size) = entry.number(gimli::DW_AT_byte_size)
            && !self.layouts.contains_key(&name)
        {
            // An empty layout goes in first, which ends the recursion if a member points back at this type.
            self.layouts.insert(name.clone(), Layout { size: size as u64, members: Vec::new() });
            let members = self.describe_members(entry);
            self.layouts.insert(name.clone(), Layout { size: size as u64, members });
        }
        CType::Named(name)
    }

    /// Returns the name under which a struct, union or enum is recorded: its own, or else that of its typedef.
    fn name_of(&self, entry: &DebugEntry, kind: TypeKind) -> Option<TypeName> {
        let mut name = entry.name.as_deref().or(self.typedef_names.get(&entry.offset).copied());
        if name.is_none() && kind == TypeKind::Enum {
            // The constants of an unnamed enum are still part of the API, so it is named after its first constant.
            name = self.info.children(entry).next()?.name.as_deref();
        }
        Some(TypeName { kind, name: name?.to_owned() })
    }

    /// Describes the fields or constants of a type that has a layout.
    fn describe_members(&mut self, entry: &DebugEntry) -> Vec<TypeMember> {
        let mut members = Vec::new();
        for child in self.info.children(entry) {
            // Clang lists the definitions of inner types among the members.
            if kind_of(child.tag).is_none() {
                members.push(self.describe_member(child));
            }
        }
        members
    }

    /// Describes an enum constant if `entry` has a value, and otherwise a field.
    fn describe_member(&mut self, entry: &DebugEntry) -> TypeMember {
        let name = entry.name.as_deref().unwrap_or(UNNAMED).to_owned();
        match entry.number(gimli::DW_AT_const_value) {
            Some(value) => TypeMember::Constant { name, value },
            None => TypeMember::Field { name, position: position_of(entry), ctype: self.describe_target(entry) },
        }
    }
}

/// Returns the kind of a struct, union or enum tag, and `None` for any other tag.
fn kind_of(tag: DwTag) -> Option<TypeKind> {
    match tag {
        gimli::DW_TAG_structure_type => Some(TypeKind::Struct),
        gimli::DW_TAG_union_type => Some(TypeKind::Union),
        gimli::DW_TAG_enumeration_type => Some(TypeKind::Enum),
        _ => None,
    }
}

/// Returns the length of one dimension of an array, which compilers give as a count or as the last index.
fn dimension_length(dimension: &DebugEntry) -> Option<i128> {
    let from_last_index = dimension.number(gimli::DW_AT_upper_bound).map(|last| last + 1);
    dimension.number(gimli::DW_AT_count).or(from_last_index)
}

/// Returns a field's byte offset in its struct or union or, for a bit field, its first bit and its width.
fn position_of(field: &DebugEntry) -> FieldPosition {
    let byte = field.number(gimli::DW_AT_data_member_location).unwrap_or(0);
    let Some(width) = field.number(gimli::DW_AT_bit_size) else { return FieldPosition::Byte(byte) };
    let start = if let Some(start) = field.number(gimli::DW_AT_data_bit_offset) {
        start
    } else if let Some(unit_size) = field.number(gimli::DW_AT_byte_size)
        && let Some(from_top) = field.number(gimli::DW_AT_bit_offset)
    {
        // DWARF 4 may count from the highest bit of the integer that holds the field.
        (byte + unit_size) * 8 - from_top - width
    } else {
        byte * 8
    };
    FieldPosition::Bits { start, width }
}

/// Normalizes the name of a built-in type: gcc writes `long unsigned int` where clang writes `unsigned long`.
fn builtin_name(name: &str) -> String {
    let mut words: Vec<&str> = name.split(' ').collect();
    if words.contains(&"long") || words.contains(&"short") {
        words.retain(|word| *word != "int");
    }
    // The sort is stable, so this only moves `unsigned` to the front.
    words.sort_by_key(|word| *word != "unsigned");
    words.join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gccs_names_of_integers_become_those_of_clang() {
        assert_eq!(builtin_name("long long unsigned int"), "unsigned long long");
        assert_eq!(builtin_name("short int"), "short");
        assert_eq!(builtin_name("unsigned int"), "unsigned int");
        assert_eq!(builtin_name("long double"), "long double");
    }
}
