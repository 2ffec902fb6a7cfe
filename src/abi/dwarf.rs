//! Spells the types in the probe's debug information.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use anyhow::{Context, Result};
use gimli::{AttributeValue, DwAt, DwTag, EndianSlice, LittleEndian, UnitOffset};
use object::{Object, ObjectSection};

use super::{Layout, POINTER};
use crate::sys::text;

type Reader<'a> = EndianSlice<'a, LittleEndian>;

/// A debugging entry, with the attributes that matter to an ABI.
struct Node {
    tag: DwTag,
    name: Option<String>,
    /// The type that it has, points at or returns.
    target: Option<UnitOffset>,
    numbers: HashMap<DwAt, i128>,
    in_headers: bool,
    children: Vec<UnitOffset>,
}

struct Types {
    nodes: HashMap<UnitOffset, Node>,
    /// The names that typedefs give to types that have none.
    aliases: HashMap<UnitOffset, String>,
    layouts: BTreeMap<String, Layout>,
}

/// The type of each probed symbol, and the layout of each type that the headers in `include` define or use.
pub fn read(bytes: &[u8], include: &Path) -> Result<(BTreeMap<String, String>, BTreeMap<String, Layout>)> {
    let file = object::read::elf::ElfFile64::<object::Endianness>::parse(bytes)?;
    let section = |id: gimli::SectionId| file.section_by_name(id.name()).map_or(Ok(&[][..]), |section| section.data());
    let dwarf = gimli::Dwarf::load(|id| section(id).map(|bytes| Reader::new(bytes, LittleEndian)))?;
    let unit = dwarf.unit(dwarf.units().next()?.context("the C compiler wrote no debug information")?)?;
    let mut types = Types { nodes: HashMap::new(), aliases: HashMap::new(), layouts: BTreeMap::new() };
    let root = collect(unit.unit_ref(&dwarf), unit.entries_tree(None)?.root()?, include, &mut types.nodes)?;

    let top = types.nodes[&root].children.clone();
    for node in top.iter().map(|offset| &types.nodes[offset]).filter(|node| node.tag == gimli::DW_TAG_typedef) {
        if let Some((target, name)) = node.target.zip(node.name.clone()) {
            types.aliases.entry(target).or_insert(name);
        }
    }
    let mut symbols = BTreeMap::new();
    for offset in top {
        let node = &types.nodes[&offset];
        if let Some(name) = node.name.as_deref().and_then(|name| name.strip_prefix(POINTER)).map(str::to_owned) {
            let pointee = node.target.and_then(|pointer| types.nodes.get(&pointer)?.target);
            symbols.insert(name, types.spell(pointee));
        } else if node.in_headers && keyword(node.tag).is_some() {
            types.spell(Some(offset));
        }
    }
    Ok((symbols, types.layouts))
}

fn collect<'a>(
    unit: gimli::UnitRef<'_, Reader<'a>>,
    tree: gimli::EntriesTreeNode<'_, '_, Reader<'a>>,
    include: &Path,
    nodes: &mut HashMap<UnitOffset, Node>,
) -> Result<UnitOffset> {
    let (entry, string) =
        (tree.entry(), |value| unit.attr_string(value).ok().map(|it| it.to_string_lossy().into_owned()));
    let (offset, tag) = (entry.offset(), entry.tag());
    let mut node =
        Node { tag, name: None, target: None, numbers: HashMap::new(), in_headers: false, children: Vec::new() };
    for attribute in entry.attrs() {
        match (attribute.name(), attribute.value()) {
            (gimli::DW_AT_name, value) => node.name = string(value),
            (gimli::DW_AT_type, AttributeValue::UnitRef(target)) => node.target = Some(target),
            (gimli::DW_AT_decl_file, AttributeValue::FileIndex(index)) => {
                let header = unit.line_program.as_ref().map(gimli::IncompleteLineProgram::header);
                let dir = header.and_then(|header| string(header.file(index)?.directory(header)?));
                let compiled_in = unit.comp_dir.map(|dir| dir.to_string_lossy().into_owned()).unwrap_or_default();
                node.in_headers = dir.is_some_and(|dir| Path::new(&compiled_in).join(dir).starts_with(include));
            }
            (name, AttributeValue::Sdata(number)) => drop(node.numbers.insert(name, number.into())),
            (name, value) => node.numbers.extend(value.udata_value().map(|number| (name, number.into()))),
        }
    }
    let mut children = tree.children();
    while let Some(child) = children.next()? {
        node.children.push(collect(unit, child, include, nodes)?);
    }
    nodes.insert(offset, node);
    Ok(offset)
}

fn keyword(tag: DwTag) -> Option<&'static str> {
    let keywords = [
        (gimli::DW_TAG_structure_type, "struct"),
        (gimli::DW_TAG_union_type, "union"),
        (gimli::DW_TAG_enumeration_type, "enum"),
    ];
    keywords.into_iter().find(|(known, _)| *known == tag).map(|(_, keyword)| keyword)
}

/// gcc writes `long unsigned int` where clang writes `unsigned long`.
fn base_name(name: &str) -> String {
    let mut words: Vec<&str> = name.split(' ').collect();
    if words.contains(&"long") || words.contains(&"short") {
        words.retain(|word| *word != "int");
    }
    words.sort_by_key(|word| *word != "unsigned");
    words.join(" ")
}

impl Types {
    /// Reads left to right: `*const char`, `[4]float`, `fn(int) -> void`.
    fn spell(&mut self, offset: Option<UnitOffset>) -> String {
        let Some((offset, node)) = offset.and_then(|offset| Some((offset, self.nodes.get(&offset)?))) else {
            return "void".to_owned();
        };
        let (target, children) = (node.target, node.children.clone());
        match node.tag {
            gimli::DW_TAG_base_type => base_name(node.name.as_deref().unwrap_or_default()),
            gimli::DW_TAG_pointer_type => format!("*{}", self.spell(target)),
            gimli::DW_TAG_const_type => format!("const {}", self.spell(target).trim_start_matches("const ")),
            gimli::DW_TAG_array_type => {
                let length = |child: &UnitOffset| {
                    let numbers = &self.nodes[child].numbers;
                    let count = numbers
                        .get(&gimli::DW_AT_count)
                        .copied()
                        .or(numbers.get(&gimli::DW_AT_upper_bound).map(|last| last + 1));
                    format!("[{}]", text::join(count, ""))
                };
                text::join(children.iter().map(length), "") + &self.spell(target)
            }
            gimli::DW_TAG_subroutine_type => {
                let parameters = text::join(children.iter().map(|child| self.spell(Some(*child))), ", ");
                format!("fn({parameters}) -> {}", self.spell(target))
            }
            gimli::DW_TAG_unspecified_parameters => "...".to_owned(),
            tag => match keyword(tag) {
                Some(keyword) => self.composite(keyword, offset),
                None => self.spell(target),
            },
        }
    }

    /// Records the layout of a named type, and returns its name. One with no name is spelled in full.
    fn composite(&mut self, keyword: &str, offset: UnitOffset) -> String {
        let node = &self.nodes[&offset];
        // An enum with no name still gives constants to its users.
        let first =
            node.children.first().filter(|_| keyword == "enum").and_then(|child| self.nodes[child].name.as_ref());
        let name = node.name.as_ref().or(self.aliases.get(&offset)).or(first).map(|name| format!("{keyword} {name}"));
        let size = node.numbers.get(&gimli::DW_AT_byte_size).map(|size| *size as u64);
        let children = node.children.clone();
        match (name, size) {
            (None, _) => {
                format!("{keyword} {{ {} }}", text::join(children.iter().map(|child| self.member(*child)), "; "))
            }
            (Some(name), Some(size)) if !self.layouts.contains_key(&name) => {
                // Entered first, as its members may point back at it.
                self.layouts.insert(name.clone(), Layout { size, members: Vec::new() });
                let members =
                    children.iter().filter(|child| keyword_free(&self.nodes[child])).copied().collect::<Vec<_>>();
                let members = members.into_iter().map(|child| self.member(child)).collect();
                self.layouts.insert(name.clone(), Layout { size, members });
                name
            }
            (Some(name), _) => name,
        }
    }

    fn member(&mut self, offset: UnitOffset) -> String {
        let node = &self.nodes[&offset];
        let (name, number) = (node.name.clone().unwrap_or("_".to_owned()), |key: DwAt| node.numbers.get(&key).copied());
        if let Some(value) = number(gimli::DW_AT_const_value) {
            return format!("{name} = {value}");
        }
        let start = number(gimli::DW_AT_data_member_location).unwrap_or(0);
        let place = match number(gimli::DW_AT_bit_size) {
            None => start.to_string(),
            Some(bits) => {
                // DWARF 4 may count from the top of the storage unit.
                let from_top =
                    || Some((start + number(gimli::DW_AT_byte_size)?) * 8 - number(gimli::DW_AT_bit_offset)? - bits);
                format!("bits {}+{bits}", number(gimli::DW_AT_data_bit_offset).or_else(from_top).unwrap_or(start * 8))
            }
        };
        format!("{name} @ {place}: {}", self.spell(node.target))
    }
}

/// clang nests the definitions of inner types among the members.
fn keyword_free(node: &Node) -> bool {
    keyword(node.tag).is_none()
}
