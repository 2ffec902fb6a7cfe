//! Reads the object files in a static library, of any format. Symbols have their names in C.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use object::read::archive::{ArchiveFile, ArchiveKind};
use object::{BinaryFormat, Object, ObjectSection, ObjectSymbol, SectionFlags, SymbolFlags, SymbolScope, elf};

use super::kind::lossy;
use super::{coff, macho};
use crate::sys::digest::Sha256;

/// Sections whose names start with one of these list the functions that run at load or at exit.
const CONSTRUCTOR_SECTIONS: [&str; 9] = [
    ".init_array",
    ".ctors",
    ".fini_array",
    ".dtors",
    ".CRT$XC",
    ".CRT$XI",
    "__mod_init_func",
    "__mod_term_func",
    "__init_offsets",
];

/// One file in a static library, which is usually an object file.
#[derive(Debug)]
pub struct ObjectFile<'a> {
    pub name: String,
    pub bytes: &'a [u8],
}

/// A symbol that an object file defines for other object files.
#[derive(Debug, PartialEq)]
pub struct GlobalSymbol {
    pub name: String,
    /// Whether its visibility lets a shared library export it.
    pub visible: bool,
    /// Whether a second definition of it is an error.
    pub strong: bool,
}

/// A compiler whose link-time optimisation leaves its own form of a program in an object file, in place of machine
/// code.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lto {
    Gcc,
    Llvm,
}

/// Lists the members of a static library, in order.
pub fn members(archive: &[u8]) -> Result<Vec<ObjectFile<'_>>> {
    let file = ArchiveFile::parse(archive).context("it is not a valid static library")?;
    let mut members = Vec::new();
    for member in file.members() {
        let member = member?;
        let name = String::from_utf8_lossy(member.name()).into_owned();
        members.push(ObjectFile { name, bytes: member.data(archive)? });
    }
    Ok(members)
}

/// Lists the symbols in the index of a static library, which also covers members that are not machine code.
pub fn indexed_symbols(archive: &[u8]) -> Result<Vec<String>> {
    let file = ArchiveFile::parse(archive)?;
    let is_apples = matches!(file.kind(), ArchiveKind::Bsd | ArchiveKind::Bsd64);
    let mut names = Vec::new();
    for symbol in file.symbols()?.into_iter().flatten() {
        names.push(if is_apples { macho::c_name(symbol?.name()) } else { lossy(symbol?.name()) });
    }
    Ok(names)
}

impl ObjectFile<'_> {
    /// Returns the compiler that must turn the file into machine code, unless it has that already.
    pub fn lto(&self) -> Option<Lto> {
        // Apple's targets wrap the bitcode in a header.
        if self.bytes.starts_with(b"BC\xC0\xDE") || self.bytes.starts_with(b"\xDE\xC0\x17\x0B") {
            return Some(Lto::Llvm);
        }
        let file = self.parsed()?;
        let is_gccs = file.sections().any(|section| section.name().is_ok_and(|name| name.starts_with(".gnu.lto_")));
        (is_gccs && file.symbol_by_name("__gnu_lto_slim").is_some()).then_some(Lto::Gcc)
    }

    /// Returns a digest of the code and data that it adds to a program. Debug information does not count.
    pub fn code_digest(&self) -> Sha256 {
        let Some(file) = self.parsed() else { return Sha256::of(self.bytes) };
        let mut code = Vec::new();
        for section in file.sections() {
            let is_loaded = match section.flags() {
                SectionFlags::Elf { sh_flags, .. } => sh_flags.0 & elf::SHF_ALLOC.0 != 0,
                _ => !section.name().is_ok_and(|name| name.contains("debug_")),
            };
            if is_loaded {
                code.extend_from_slice(section.data().unwrap_or_default());
            }
        }
        for symbol in file.symbols().filter(ObjectSymbol::is_global) {
            code.extend_from_slice(symbol.name_bytes().unwrap_or_default());
        }
        Sha256::of(code)
    }

    /// Lists the symbols that the file takes from others, or returns `None` if it is not machine code.
    pub fn imports(&self) -> Option<Vec<String>> {
        let file = self.parsed()?;
        let undefined = file.symbols().filter(ObjectSymbol::is_undefined);
        Some(undefined.map(|symbol| lossy(symbol.name_bytes().unwrap_or_default())).collect())
    }

    /// Lists the sections that the file reads as tables, through the symbols `__start_NAME` and `__stop_NAME`.
    pub fn table_sections(&self) -> BTreeSet<String> {
        let Some(file) = self.parsed() else { return BTreeSet::new() };
        let undefined = file.symbols().filter(ObjectSymbol::is_undefined).filter_map(|symbol| symbol.name().ok());
        let tables = undefined.filter_map(|name| name.strip_prefix("__start_").or(name.strip_prefix("__stop_")));
        tables.map(str::to_owned).collect()
    }

    /// Returns whether the file has code that runs at load or at exit, which a linker could drop as unreferenced.
    pub fn has_constructors(&self) -> bool {
        let Some(file) = self.parsed() else { return false };
        file.sections().any(|section| section.name().is_ok_and(is_constructor_section))
    }

    /// Lists the symbols that the file defines for other object files. A member that is not an object file has none.
    ///
    /// C++'s unique symbols are left out: they belong to inline functions, and are no part of an API.
    pub fn globals(&self) -> Vec<GlobalSymbol> {
        let Some(file) = self.parsed() else { return Vec::new() };
        let hidden: BTreeSet<String> =
            self.directives().into_iter().filter(|it| !it.is_export).map(|it| it.symbol).collect();
        let coff = coff::CoffObject::parse(self.bytes).ok().flatten();
        let mut globals = Vec::new();
        for symbol in file.symbols().filter(|symbol| symbol.is_global() && !symbol.is_undefined()) {
            let raw_name = symbol.name_bytes().unwrap_or_default();
            let name = if file.format() == BinaryFormat::MachO { macho::c_name(raw_name) } else { lossy(raw_name) };
            // A weak reference of COFF looks like a definition.
            if coff.as_ref().is_some_and(|object| !object.defined.contains(&name)) {
                continue;
            }
            let visible = match symbol.flags() {
                SymbolFlags::Elf { st_info, .. } if st_info.st_bind() == elf::STB_GNU_UNIQUE => continue,
                SymbolFlags::Elf { st_other, .. } => {
                    matches!(st_other.visibility(), elf::STV_DEFAULT | elf::STV_PROTECTED)
                }
                _ if file.format() == BinaryFormat::Coff => !hidden.contains(&name),
                _ => symbol.scope() == SymbolScope::Dynamic,
            };
            let section = symbol.section_index().and_then(|index| file.section_by_index(index).ok());

            // COFF has no weak definitions to speak of, and lets a whole section be one of several copies.
            let is_comdat = match section.map(|section| section.flags()) {
                Some(SectionFlags::Coff { characteristics }) => {
                    characteristics.0 & object::pe::IMAGE_SCN_LNK_COMDAT.0 != 0
                }
                _ => false,
            };
            globals.push(GlobalSymbol {
                name,
                visible,
                strong: !symbol.is_weak() && !symbol.is_common() && !is_comdat,
            });
        }
        globals
    }

    /// Lists what a Windows object file tells the linker about exports.
    pub fn directives(&self) -> Vec<coff::Directive> {
        coff::export_directives(self.bytes)
    }

    fn parsed(&self) -> Option<object::File<'_>> {
        object::File::parse(self.bytes).ok()
    }
}

fn is_constructor_section(name: &str) -> bool {
    CONSTRUCTOR_SECTIONS.iter().any(|prefix| name.starts_with(prefix))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::binary::sample::SAMPLE;
    use crate::sys::test_util;

    #[test]
    fn a_member_lists_its_constructors_and_the_symbols_that_it_defines() {
        let members = members(&SAMPLE.archive).unwrap();
        let [member] = members.as_slice() else { panic!("{} members", members.len()) };
        assert_eq!(member.name, "sample.o");
        assert!(member.has_constructors());
        let mut globals: Vec<_> = member.globals().into_iter().map(|global| (global.name, global.visible)).collect();
        globals.sort();
        assert_eq!(globals, [("fat".into(), true), ("hello".into(), true), ("hidden".into(), false)]);
    }

    #[test]
    fn a_shared_library_is_not_a_static_one() {
        assert_eq!(members(&SAMPLE.shared).unwrap_err().to_string(), "it is not a valid static library");
    }

    #[test]
    fn a_damaged_archive_never_gives_a_truncated_member_or_symbols_of_a_member_that_is_not_elf() {
        let original_size = members(&SAMPLE.archive).unwrap()[0].bytes.len();
        let cut = &SAMPLE.archive[..SAMPLE.archive.len() - original_size / 2];
        assert!(members(cut).is_err());

        let mut not_elf = 0;
        for damaged in test_util::mutate(&SAMPLE.archive, 3000) {
            let Ok(members) = members(&damaged) else { continue };
            assert!(damaged.starts_with(b"!<arch>\n"));
            for member in members {
                let has_constructors = member.has_constructors();
                let globals = member.globals();
                assert!(member.bytes.len() <= original_size);
                if !member.bytes.starts_with(b"\x7fELF\x02") {
                    assert!(!has_constructors && globals.is_empty());
                    not_elf += 1;
                }
            }
        }
        assert!(not_elf > 0);
    }
}
