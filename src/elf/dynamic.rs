//! Reads what a shared library or a program tells the dynamic loader.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result};
use object::read::elf::{ElfFile64, FileHeader, ProgramHeader, Rela, SectionHeader, Sym};
use object::{Endianness, Object, ObjectSection, ObjectSymbol, elf};

use crate::sys::files;

/// A shared library or a program, as the dynamic loader sees it.
#[derive(Debug, Default, PartialEq)]
pub struct Dynamic {
    /// The CPU architecture, as one of ELF's `EM_` numbers.
    pub machine: u16,
    pub soname: Option<String>,
    /// The libraries that it links to directly.
    pub needed: Vec<String>,
    /// The directories of `DT_RPATH` and `DT_RUNPATH`.
    pub search_paths: Vec<String>,
    /// Whether they are those of `DT_RPATH`, which are searched before `LD_LIBRARY_PATH`.
    pub has_rpath: bool,
    pub executable_stack: bool,
    /// The global symbols that it defines.
    pub exports: BTreeSet<String>,
    /// Those of the `exports` that another file may define too, such as C++'s inline functions and templates.
    pub weak_exports: BTreeSet<String>,
    /// Whether it has more symbols than the dynamic loader needs, as it does until it is stripped.
    pub has_symbol_table: bool,
    /// The symbols that another library must define for it. Weak ones may be missing, and are left out.
    pub imports: BTreeSet<String>,
    /// The names of the versions of each export that has any.
    pub export_versions: BTreeMap<String, Vec<String>>,
    /// The symbol versions that it defines.
    pub defined_versions: BTreeSet<String>,
    /// The bytes of thread-local storage that the dynamic loader must place at a fixed offset in every thread.
    pub static_tls: u64,
    /// Whether it has the table by which a panic or a C++ exception finds its way through its functions.
    pub has_unwind_table: bool,
    /// The symbol versions that it needs from other libraries.
    pub versions: Vec<VersionNeed>,
    /// The GNU build ID in hex, which links the file to its debug information.
    pub build_id: Option<String>,
}

/// A symbol version that a file needs from a library.
#[derive(Debug, PartialEq)]
pub struct VersionNeed {
    /// The library that must provide it, such as `libc.so.6`.
    pub library: String,
    /// The version, such as `GLIBC_2.17`.
    pub name: String,
    /// The imported symbols that ask for this version.
    pub symbols: Vec<String>,
}

impl Dynamic {
    /// Reads a 64-bit ELF file.
    pub fn read(path: &Path) -> Result<Self> {
        let bytes = files::map(path)?;
        Self::parse(&bytes).with_context(|| format!("{} is not a valid 64-bit ELF file", files::display(path)))
    }

    /// Returns whether the file at `path` starts as an ELF file does.
    pub fn is_elf(path: &Path) -> Result<bool> {
        Ok(files::map(path)?.starts_with(&elf::ELFMAG))
    }

    fn parse(bytes: &[u8]) -> Result<Self> {
        let file = ElfFile64::<Endianness>::parse(bytes)?;
        let mut dynamic = Self {
            machine: file.elf_header().e_machine(file.endian()).0,
            executable_stack: has_executable_stack(&file),
            build_id: file.build_id()?.map(hex::encode),
            versions: version_needs(&file)?,
            defined_versions: defined_versions(&file)?,
            static_tls: static_tls(&file)?,
            has_unwind_table: has_unwind_table(&file),
            has_symbol_table: file.symbol_table().is_some(),
            ..Self::default()
        };
        dynamic.read_dynamic_section(&file)?;
        dynamic.read_symbols(&file)?;
        Ok(dynamic)
    }

    /// Fills in the SONAME, the needed libraries and the search paths.
    fn read_dynamic_section(&mut self, file: &ElfFile64<'_>) -> Result<()> {
        let table = file.elf_dynamic_table()?;
        for entry in table.iter() {
            match entry.tag {
                elf::DT_NEEDED => self.needed.push(lossy(table.string(entry)?)),
                elf::DT_SONAME => self.soname = Some(lossy(table.string(entry)?)),
                elf::DT_RPATH | elf::DT_RUNPATH => {
                    self.has_rpath |= entry.tag == elf::DT_RPATH;
                    let paths = lossy(table.string(entry)?);
                    self.search_paths.extend(paths.split(':').map(str::to_owned));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Fills in the exports and imports, and adds each imported symbol to its existing entry in `self.versions`.
    fn read_symbols(&mut self, file: &ElfFile64<'_>) -> Result<()> {
        let endian = file.endian();
        let versions = file.elf_section_table().versions(endian, file.data())?.unwrap_or_default();
        for symbol in file.dynamic_symbols().filter(ObjectSymbol::is_global) {
            let name = lossy(symbol.name_bytes()?);
            let version = versions.version(versions.version_index(endian, symbol.index()).index())?;
            if symbol.is_undefined() {
                if !symbol.is_weak() {
                    self.imports.insert(name.clone());
                }
                if let Some(version) = version
                    && let Some(need) = self.versions.iter_mut().find(|need| {
                        need.name.as_bytes() == version.name() && Some(need.library.as_bytes()) == version.file()
                    })
                {
                    need.symbols.push(name);
                }
            } else if !symbol.elf_symbol().is_absolute(endian) {
                // Absolute symbols are skipped: they are the names of symbol versions, not real exports.
                if let Some(version) = version {
                    self.export_versions.entry(name.clone()).or_default().push(lossy(version.name()));
                }
                if symbol.is_weak() || symbol.elf_symbol().st_bind() == elf::STB_GNU_UNIQUE {
                    self.weak_exports.insert(name.clone());
                }
                self.exports.insert(name);
            }
        }
        Ok(())
    }
}

/// Returns whether loading the file makes the stack executable.
fn has_executable_stack(file: &ElfFile64<'_>) -> bool {
    let endian = file.endian();
    match segment(file, elf::PT_GNU_STACK) {
        Some(header) => header.p_flags(endian).0 & elf::PF_X.0 != 0,
        // Without the header, x86-64 makes the stack executable.
        None => true,
    }
}

/// Returns the size of the file's thread-local storage if any of it is reached by a fixed offset, and otherwise 0.
///
/// The relocations decide, because not every linker sets the flag `DF_STATIC_TLS`.
fn static_tls(file: &ElfFile64<'_>) -> Result<u64> {
    let endian = file.endian();
    let Some(storage) = segment(file, elf::PT_TLS) else { return Ok(0) };
    let symbols = file.elf_dynamic_symbol_table();
    for section in file.elf_section_table().iter() {
        let Some((relocations, _)) = section.rela(endian, file.data())? else { continue };
        for relocation in relocations {
            let is_fixed =
                [elf::R_X86_64_TPOFF64, elf::R_AARCH64_TLS_TPREL].contains(&relocation.r_type(endian, false));
            let is_imported = |index| symbols.symbol(index).is_ok_and(|symbol| symbol.is_undefined(endian));
            if is_fixed && !relocation.symbol(endian, false).is_some_and(is_imported) {
                return Ok(storage.p_memsz(endian));
            }
        }
    }
    Ok(0)
}

/// Returns whether the file has unwind information, and the index without which the unwinder does not find it.
fn has_unwind_table(file: &ElfFile64<'_>) -> bool {
    /// The size of the mark that ends the information.
    const END_MARK: u64 = 4;
    let has_index = segment(file, elf::PT_GNU_EH_FRAME).is_some_and(|index| index.p_memsz(file.endian()) > 0);
    has_index && file.section_by_name(".eh_frame").is_some_and(|frames| frames.size() > END_MARK)
}

fn segment<'a>(file: &ElfFile64<'a>, kind: elf::ProgramType) -> Option<&'a elf::ProgramHeader64<Endianness>> {
    file.elf_program_headers().iter().find(|header| header.p_type(file.endian()) == kind)
}

/// Lists the names of the symbol versions that the file defines.
fn defined_versions(file: &ElfFile64<'_>) -> Result<BTreeSet<String>> {
    let endian = file.endian();
    let sections = file.elf_section_table();
    let mut names = BTreeSet::new();
    let Some((definitions, strings_index)) = sections.gnu_verdef(endian, file.data())? else { return Ok(names) };
    let strings = sections.strings(endian, file.data(), strings_index)?;
    for definition in definitions {
        // The entries after the first name the version's parents.
        if let Some(own) = definition?.1.next()? {
            names.insert(lossy(own.name(endian, strings)?));
        }
    }
    Ok(names)
}

/// Lists the symbol versions that the file needs, each with its `symbols` still empty.
fn version_needs(file: &ElfFile64<'_>) -> Result<Vec<VersionNeed>> {
    let endian = file.endian();
    let sections = file.elf_section_table();
    let Some((libraries, strings_index)) = sections.gnu_verneed(endian, file.data())? else { return Ok(Vec::new()) };
    let strings = sections.strings(endian, file.data(), strings_index)?;
    let mut needs = Vec::new();
    for library in libraries {
        let (library, versions) = library?;
        for version in versions {
            needs.push(VersionNeed {
                library: lossy(library.file(endian, strings)?),
                name: lossy(version?.name(endian, strings)?),
                symbols: Vec::new(),
            });
        }
    }
    Ok(needs)
}

/// Converts a name to text. ELF does not promise that names are UTF-8.
fn lossy(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::elf::policy;
    use crate::elf::sample::SAMPLE;
    use crate::sys::test_util;

    #[test]
    fn a_library_is_read_as_it_was_linked() {
        let library = Dynamic::parse(&SAMPLE.shared).unwrap();
        assert_eq!(library.soname.as_deref(), Some("libsample.so.1"));
        assert_eq!(library.needed[0], "libc.so.6");
        assert_eq!(library.search_paths[..2], ["/first", "/second"]);
        assert_eq!(library.build_id.as_deref(), Some("0123abcd"));
        assert!(!library.executable_stack);
        assert!(library.exports.contains("hello") && library.exports.contains("fat"));
        assert!(!library.exports.contains("hidden") && !library.exports.contains("puts"));
        let need = library.versions.iter().find(|need| need.symbols.contains(&"puts".to_owned())).unwrap();
        assert_eq!(need.library, "libc.so.6");
        assert!(need.name.starts_with("GLIBC_2."));
    }

    #[test]
    fn a_truncated_library_is_refused_by_name() {
        for length in 0..SAMPLE.shared.len() {
            assert!(Dynamic::parse(&SAMPLE.shared[..length]).is_err(), "{length} bytes");
        }
        let dir = files::private_temp_dir().unwrap();
        let path = dir.path().join("cut.so");
        files::write(&path, &SAMPLE.shared[..100]).unwrap();
        assert!(Dynamic::read(&path).unwrap_err().to_string().ends_with("cut.so is not a valid 64-bit ELF file"));
    }

    /// The positions of the sample's bytes that mean nothing to the dynamic loader: code, constants and link symbols.
    fn irrelevant_positions() -> BTreeSet<usize> {
        let file = ElfFile64::<Endianness>::parse(&*SAMPLE.shared).unwrap();
        let mut positions = BTreeSet::new();
        for name in [".text", ".rodata", ".eh_frame", ".comment", ".symtab", ".strtab"] {
            let (start, size) = file.section_by_name(name).unwrap().file_range().unwrap();
            positions.extend(start as usize..(start + size) as usize);
        }
        positions
    }

    #[test]
    fn damage_is_refused_or_read_and_changes_nothing_outside_the_loaders_tables() {
        let original = Dynamic::parse(&SAMPLE.shared).unwrap();
        let irrelevant = irrelevant_positions();
        let promised = "2.28".parse().unwrap();
        let mut harmless = 0;
        let mut refused = 0;
        for damaged in test_util::mutate(&SAMPLE.shared, 3000) {
            let result = Dynamic::parse(&damaged);
            if damaged.len() < SAMPLE.shared.len() || !damaged.starts_with(b"\x7fELF\x02") {
                assert!(result.is_err());
                refused += 1;
            } else if (0..damaged.len()).all(|at| damaged[at] == SAMPLE.shared[at] || irrelevant.contains(&at)) {
                assert_eq!(result.unwrap(), original);
                harmless += 1;
            } else if let Ok(library) = result {
                assert!(policy::floor(&[&library], &promised) <= promised);
            }
        }
        assert!(harmless > 0 && refused > 0, "{harmless} harmless, {refused} refused");
    }
}
