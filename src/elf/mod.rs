//! What ELF files say of themselves. Nothing here knows a matrix.

pub mod gpu;
pub mod objects;
pub mod policy;

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result};
use object::elf;
use object::read::elf::{ElfFile64, FileHeader, ProgramHeader, Sym};
use object::{Endianness, Object, ObjectSymbol};

use crate::sys::files;

/// A shared library or a program, as the dynamic loader sees it.
#[derive(Default)]
pub struct Dynamic {
    pub machine: u16,
    pub soname: Option<String>,
    pub needed: Vec<String>,
    /// The folders of DT_RPATH and DT_RUNPATH.
    pub search_paths: Vec<String>,
    pub executable_stack: bool,
    pub exports: BTreeSet<String>,
    pub versions: Vec<VersionNeed>,
    pub build_id: Option<String>,
}

/// A symbol version, such as `GLIBC_2.17`, and the imports that ask for it.
pub struct VersionNeed {
    pub library: String,
    pub name: String,
    pub symbols: Vec<String>,
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

impl Dynamic {
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(&files::map(path)?).with_context(|| format!("{} is no 64-bit ELF file", files::display(path)))
    }

    fn parse(data: &[u8]) -> Result<Self> {
        let file = ElfFile64::<Endianness>::parse(data)?;
        let (endian, sections) = (file.endian(), file.elf_section_table());
        let stack = file.elf_program_headers().iter().find(|header| header.p_type(endian) == elf::PT_GNU_STACK);
        let mut found = Self {
            machine: file.elf_header().e_machine(endian).0,
            // Without the header, x86-64 makes the stack executable.
            executable_stack: stack.is_none_or(|header| header.p_flags(endian).0 & elf::PF_X.0 != 0),
            build_id: file.build_id()?.map(hex::encode),
            ..Self::default()
        };
        let table = file.elf_dynamic_table()?;
        for entry in table.iter() {
            let value = || table.string(entry).map(text);
            match entry.tag {
                elf::DT_NEEDED => found.needed.push(value()?),
                elf::DT_SONAME => found.soname = Some(value()?),
                elf::DT_RPATH | elf::DT_RUNPATH => found.search_paths.extend(value()?.split(':').map(str::to_owned)),
                _ => {}
            }
        }
        if let Some((needs, link)) = sections.gnu_verneed(endian, data)? {
            let strings = sections.strings(endian, data, link)?;
            for need in needs {
                let (need, versions) = need?;
                for version in versions {
                    let (library, name) = (text(need.file(endian, strings)?), text(version?.name(endian, strings)?));
                    found.versions.push(VersionNeed { library, name, symbols: Vec::new() });
                }
            }
        }
        let versions = sections.versions(endian, data)?.unwrap_or_default();
        for symbol in file.dynamic_symbols().filter(ObjectSymbol::is_global) {
            let name = text(symbol.name_bytes()?);
            if !symbol.is_undefined() {
                // An absolute symbol only names a version.
                found.exports.extend((!symbol.elf_symbol().is_absolute(endian)).then_some(name));
            } else if let Some(version) = versions.version(versions.version_index(endian, symbol.index()).index())? {
                let need = found.versions.iter_mut().find(|need| need.name.as_bytes() == version.name());
                need.into_iter().for_each(|need| need.symbols.push(name.clone()));
            }
        }
        Ok(found)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::process;
    use crate::sys::test_util;

    #[test]
    fn damaged_libraries_are_read_or_refused() {
        let dir = files::private_temp_dir().unwrap();
        let code = "#include <stdio.h>\n__attribute__((constructor)) void hello(void) { puts(\".version 6.4 .target sm_30\"); }\n\
                    const char fat[] = \"\\x50\\xED\\x55\\xBA\\1\\0\\20\\0\\100\\0\\0\\0\\0\\0\\0\\0\\2\\0\\1\\1\\100\\0\\0\\0\"\n\
                    \"\\0\\0\\0\\0\\0\\0\\0\\0\\0\\0\\0\\0\\0\\0\\0\\0\\0\\0\\0\\0\\120\\0\\0\\0\" \"                                \";";
        files::write(&dir.path().join("a.c"), code).unwrap();
        let script = "cc -fPIC -c a.c && ar rcs a.a a.o && cc -shared a.o -o a.so";
        process::run(std::process::Command::new("sh").args(["-c", script]).current_dir(dir.path())).unwrap();
        let [shared, archive] = ["a.so", "a.a"].map(|name| fs_err::read(dir.path().join(name)).unwrap());
        let code = gpu::GpuCode::scan(&shared);
        assert_eq!((code.native, code.ptx), ([80].into(), [30].into()));

        let glibc = "2.17".parse().unwrap();
        let read = test_util::mutate(&shared, 3000)
            .filter_map(|bytes| Dynamic::parse(&bytes).ok())
            .map(|file| policy::floor(&[&file], &glibc));
        assert!((1..3000).contains(&read.count()));
        let has_hello = |bytes: &Vec<u8>| {
            gpu::GpuCode::scan(bytes);
            objects::members(bytes)
                .is_ok_and(|all| all.iter().any(|it| it.has_constructors() && it.globals().len() == 2))
        };
        assert!((1..3000).contains(&test_util::mutate(&archive, 3000).filter(has_hello).count()));
    }
}
