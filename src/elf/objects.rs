//! The members of a static library.

use anyhow::{Context, Result};
use object::read::archive::ArchiveFile;
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSection, ObjectSymbol, elf};

pub struct Member<'a> {
    pub name: String,
    pub bytes: &'a [u8],
}

pub struct Global {
    pub name: String,
    /// A shared library could export it.
    pub visible: bool,
}

pub fn members(archive: &[u8]) -> Result<Vec<Member<'_>>> {
    let file = ArchiveFile::parse(archive).context("it is no static library")?;
    let members = file.members().collect::<object::Result<Vec<_>>>()?;
    members.iter().map(|member| Ok(Member { name: super::text(member.name()), bytes: member.data(archive)? })).collect()
}

impl Member<'_> {
    fn elf(&self) -> Option<ElfFile64<'_, Endianness>> {
        ElfFile64::parse(self.bytes).ok()
    }

    /// Whether it has code that runs at load or exit, which no symbol would make a linker fetch.
    pub fn has_constructors(&self) -> bool {
        let runs =
            |name: &str| [".init_array", ".ctors", ".fini_array", ".dtors"].iter().any(|it| name.starts_with(it));
        self.elf().is_some_and(|file| file.sections().any(|section| section.name().is_ok_and(runs)))
    }

    /// The symbols that it defines for other objects. C++'s unique symbols are left out: they are one per
    /// process by design, and cannot be made local.
    pub fn globals(&self) -> Vec<Global> {
        let Some(file) = self.elf() else { return Vec::new() };
        let defined = file.symbols().filter(|symbol| symbol.is_global() && !symbol.is_undefined());
        defined
            .filter(|symbol| symbol.elf_symbol().st_bind() != elf::STB_GNU_UNIQUE)
            .map(|symbol| Global {
                name: super::text(symbol.name_bytes().unwrap_or_default()),
                visible: matches!(symbol.elf_symbol().st_visibility(), elf::STV_DEFAULT | elf::STV_PROTECTED),
            })
            .collect()
    }
}
