//! Records the link line that rustc has for a crate's `cdylib`, and reads it back.
//!
//! rustc is given a script as its linker. That writes the line where the library would be, so Cargo's own rules say
//! when the record is out of date.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use serde::Serialize;

use super::line::{Arg, LinkLine};
use crate::binary::BinaryFormat;
use crate::sys::error::Help;
use crate::sys::{files, process, template};

/// The directory of the script, in the variant's work directory.
const SCRIPT_DIR: &str = "record-link";
/// The link argument by which the script knows the shipped library.
pub const MARK: &str = "--xtask-dist-record";
/// What rustc has asked of its linker.
#[derive(Debug)]
pub struct Recorded {
    pub line: LinkLine,
    /// The symbols that Cargo's own library would export.
    pub cargo_exports: BTreeSet<String>,
}

/// The values of the template `c/record-link.sh`.
#[derive(Debug, Serialize)]
struct ScriptValues {
    mark: &'static str,
    linker: String,
}

/// Writes the script that stands in for `linker`, and returns its path.
///
/// It gets the file name of `named_after`, as rustc chooses its arguments by that.
pub fn write_script(work: &Path, linker: &str, named_after: &str) -> Result<PathBuf> {
    let name = files::name(Path::new(named_after));
    if name == "ld" || name.starts_with("ld.") || name.ends_with("-ld") || name.ends_with("lld") {
        let error = anyhow!("the crate's linker is `{named_after}`, which cannot be given a sysroot as a compiler can");
        return Err(error.help("make a C compiler the linker, and choose yours with `-Clink-arg=-fuse-ld=NAME`"));
    }
    let path = work.join(SCRIPT_DIR).join(name);
    files::write(
        &path,
        template::render("c/record-link.sh", &ScriptValues { mark: MARK, linker: process::quote([linker]) })?,
    )?;
    files::make_executable(&path)?;
    Ok(path)
}

/// Reads the `record` that the script has written in place of a library. `linker` is what the script stood in for.
pub fn read(record: &Path, linker: &str, format: BinaryFormat) -> Result<Recorded> {
    let Ok(text) = String::from_utf8(fs_err::read(record)?) else {
        let error = anyhow!("rustc has linked the library itself, and its link line was not recorded");
        return Err(error
            .help("if a wrapper of rustc sets the linker, remove that; if the line is very long, raise `ulimit -s`"));
    };
    let mut words = text.split_terminator('\0').map(str::to_owned);
    let (Some(dir), Some(search_path), Some(list)) = (words.next(), words.next(), words.next()) else {
        bail!("rustc's link line is empty")
    };
    let mut words: Vec<String> = words.filter(|word| word != MARK).collect();

    let position = words.iter().position(|word| word == "-o").context("rustc's link line has no output")?;
    let output = words.get(position + 1).context("rustc's link line has no output")?;
    let kept = format!("{output}.inputs");
    words.drain(position..position + 2);
    let (temporary, list_name) = list.rsplit_once('/').context("rustc's link line has no list of exports")?;
    let words: Vec<String> = words.iter().flat_map(|word| with_kept_files(word, temporary, &kept)).collect();

    let mut line = LinkLine::parse(vec![linker.to_owned()], dir.into(), search_path, &words)?;
    let list = format!("{kept}/{list_name}");
    line.args.retain(|arg| !arg.words().iter().any(|word| word.ends_with(&list)));
    Ok(Recorded { line, cargo_exports: listed_globals(&fs_err::read_to_string(&list)?, format) })
}

/// Returns the words for `word` once its files, which rustc has deleted with its `temporary` directory, are in `kept`.
fn with_kept_files(word: &str, temporary: &str, kept: &str) -> Vec<String> {
    if word.ends_with(".rcgu.o") {
        return vec![format!("{kept}/{}", files::name(Path::new(word)))];
    }
    let Some(list) = word.strip_prefix("-Wl,").filter(|list| list.contains(temporary)) else {
        return vec![word.replace(temporary, kept)];
    };
    // It is split first, as `kept` may have a comma.
    Arg::Linker(list.split(',').map(|part| part.replace(temporary, kept)).collect()).words()
}

/// Returns the names in rustc's list of exports for a linker of this `format`, which has one on each line.
fn listed_globals(list: &str, format: BinaryFormat) -> BTreeSet<String> {
    let lines = list.lines().map(str::trim);
    let names: Vec<&str> = match format {
        BinaryFormat::Elf => {
            lines.take_while(|line| *line != "local:").filter_map(|line| line.strip_suffix(';')).collect()
        }
        BinaryFormat::Pe => {
            lines.skip_while(|line| *line != "EXPORTS").skip(1).map(|line| line.trim_end_matches(" DATA")).collect()
        }
        BinaryFormat::MachO => lines.filter_map(|line| line.strip_prefix('_')).collect(),
    };
    names.into_iter().map(|name| name.trim_matches('"').to_owned()).collect()
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn the_line_is_read_back_after_rustc_has_deleted_its_files() {
        let dir = tempfile::tempdir().unwrap();
        let at = |name: &str| format!("{}/my deps/{name}", dir.path().display());
        let output = at("a,b.so");
        files::write(at("rustc123456/list").as_ref(), "{\n  global:\n    add;\n\n  local:\n    *;\n};\n").unwrap();
        files::write(at("rustc123456/symbols.o").as_ref(), "symbols").unwrap();
        files::write(at("a.rcgu.o").as_ref(), "code").unwrap();
        let script = write_script(dir.path(), "false", "/opt/bin/clang").unwrap();
        assert!(script.ends_with("clang"));
        let mut rustc = Command::new("sh");
        rustc.arg(script).arg(format!("-Wl,--version-script={}", at("rustc123456/list")));
        process::run(rustc.args([&at("rustc123456/symbols.o"), &at("a.rcgu.o"), "-o", &output, "-shared", MARK]))
            .unwrap();
        files::remove(at("rustc123456").as_ref()).unwrap();
        files::remove(at("a.rcgu.o").as_ref()).unwrap();

        let recorded = read(output.as_ref(), "/opt/bin/clang", BinaryFormat::Elf).unwrap();
        assert_eq!(Vec::from_iter(recorded.cargo_exports), ["add"]);
        let contents = recorded.line.files().into_iter().map(|path| fs_err::read_to_string(path).unwrap());
        assert_eq!(contents.collect::<Vec<_>>(), ["symbols", "code"]);
        assert_eq!(recorded.line.args[2..], [Arg::Driver(vec!["-shared".to_owned()])]);
    }

    #[test]
    fn a_line_without_a_list_of_exports_is_an_error_and_nothing_is_written() {
        let dir = tempfile::tempdir().unwrap();
        let script = write_script(dir.path(), "false", "cc").unwrap();
        let mut rustc = Command::new("sh");
        let error = process::run(rustc.current_dir(dir.path()).arg(script).args(["-o", "a.so", MARK])).unwrap_err();
        assert!(error.to_string().contains("no list of exports"));
        assert_eq!(files::children(dir.path()).unwrap(), [dir.path().join(SCRIPT_DIR)]);
    }

    #[test]
    fn a_linker_that_is_not_a_compiler_is_refused() {
        for linker in ["rust-lld", "/usr/bin/ld.gold", "aarch64-linux-gnu-ld"] {
            assert!(write_script(Path::new("/nonexistent"), linker, linker).unwrap_err().to_string().contains(linker));
        }
    }
}
