//! The C API as the headers declare it, and its baseline.

pub mod compare;
mod dwarf;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::build::toolchain::Toolchain;
use crate::stage::Stage;
use crate::sys::{files, process, text};

const FORMAT: u32 = 1;
const HEADER: &str = "# The C API that releases must keep. Written by `xtask-dist abi update`; review its changes.\n";
/// Stands for the type of a symbol that no header declares.
const UNDECLARED: &str = "undeclared";
/// Starts the name of the variable that points at an export.
const POINTER: &str = "xtask_dist_probe_";

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Api {
    format: u32,
    pub version: semver::Version,
    /// Each export's type, with typedefs resolved.
    pub symbols: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub types: BTreeMap<String, Layout>,
}

/// A struct, union or enum.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Layout {
    pub size: u64,
    /// `name @ offset: type`, or `NAME = value`.
    pub members: Vec<String>,
}

impl Api {
    /// Lets the C compiler parse the stage's headers, and reads its debug information.
    pub fn of(stage: &Stage, toolchain: &Toolchain) -> Result<Self> {
        let (scratch, include) = (files::temp_dir_beside(&toolchain.work.join("abi"))?, stage.dir.join("include"));
        let (source, library) = (scratch.path().join("probe.c"), scratch.path().join("probe.so"));
        let compile = |code: &str, flags: &[&str]| {
            files::write(&source, code)?;
            let mut cc = toolchain.linker()?;
            cc.arg("-I").arg(&include).args(toolchain.cflags.iter().filter(|flag| flag.starts_with("--sysroot")));
            process::run(cc.arg("-w").args(flags).arg(&source)).context("the headers do not compile together as C")
        };
        let headers = files::walk(&include)?.into_iter().filter(|path| path.extension().is_some_and(|it| it == "h"));
        let includes = text::join(headers.map(|path| format!("#include <{}>\n", path.display())), "");
        let expanded = compile(&includes, &["-E", "-P"])?;
        let words: BTreeSet<&str> = expanded.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
        let exports = &stage.info.audit.exports;
        let declared = exports.iter().filter(|name| words.contains(name.as_str()));
        let pointers =
            text::join(declared.map(|name| format!("#undef {name}\n__typeof__({name}) *{POINTER}{name};\n")), "");
        let flags = [
            "-gdwarf-4",
            "-fno-eliminate-unused-debug-types",
            "-fPIC",
            "-shared",
            "-nostdlib",
            "-o",
            &library.to_string_lossy(),
        ];
        compile(&format!("{includes}{pointers}int xtask_dist_unit;\n"), &flags)?;

        let (mut symbols, types) = dwarf::read(&files::map(&library)?, &include)?;
        for name in exports {
            symbols.entry(name.clone()).or_insert(UNDECLARED.to_owned());
        }
        Ok(Self { format: FORMAT, version: stage.info.version.clone(), symbols, types })
    }

    pub fn read(path: &Path) -> Result<Self> {
        crate::sys::toml_file::TomlFormat {
            version_key: "format",
            version: FORMAT,
            repair_help: "restore it from version control",
        }
        .read(path)
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        files::write(path, format!("{HEADER}{}", toml::to_string_pretty(self)?))
    }
}
