//! Reads the arguments with which Cargo calls rustc. A call with any that is not known here is never shared.

use std::path::{Path, PathBuf};

use crate::sys::files;

/// The options whose whole effect shows in their text.
const PLAIN_OPTIONS: &str = "--allow --cap-lints --cfg --check-cfg --color --deny --diagnostic-width --edition \
                             --error-format --forbid --force-warn --json --warn -A -D -F -W";
/// The same for the options of `-C`.
const PLAIN_CODEGEN: &str = "code-model codegen-units collapse-macro-debuginfo control-flow-guard debug-assertions \
                             debuginfo dwarf-version embed-bitcode force-frame-pointers force-unwind-tables \
                             link-dead-code linker-plugin-lto lto metadata no-redzone no-vectorize-loops \
                             no-vectorize-slp opt-level overflow-checks panic prefer-dynamic relocation-model \
                             relro-level rpath strip symbol-mangling-version target-feature";
/// The options of `-C` that only matter to a link.
const LINK_CODEGEN: &str = "default-linker-libraries dlltool link-arg link-args link-self-contained linker-flavor";

/// What a call makes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Kind {
    /// An rlib.
    #[default]
    Library,
    ProcMacro,
    BuildScript,
}

/// A crate that a call is given.
#[derive(Debug)]
pub struct Extern {
    pub name: String,
    pub path: PathBuf,
}

/// The arguments of one call.
#[derive(Debug, Default)]
pub struct Call {
    /// It is `None` for anything else, such as a test or a `cdylib`.
    pub kind: Option<Kind>,
    pub crate_name: String,
    /// What Cargo adds to the names of the files, such as `-0123456789abcdef`.
    pub suffix: String,
    pub source: String,
    pub out_dir: PathBuf,
    /// It is `None` for a crate that runs during the build.
    pub target: Option<String>,
    pub externs: Vec<Extern>,
    /// The `FROM=TO` of each `--remap-path-prefix`.
    pub remaps: Vec<String>,
    /// The arguments that count as they are written.
    pub plain: Vec<String>,
    pub linker: Option<String>,
    /// The other arguments for the linker.
    pub for_linker: Vec<String>,
    /// Whether it names native libraries, or directories of them.
    has_native_libraries: bool,
    /// Whether it has an argument that is not known, or whose effect depends on a file or on this machine.
    is_opaque: bool,
    crate_types: Vec<String>,
    emit: String,
}

impl Call {
    /// Reads the arguments after the name of rustc.
    pub fn parse(arguments: &[String]) -> Self {
        let mut call = Self::default();
        let mut words = arguments.iter().map(String::as_str);
        while let Some(word) = words.next() {
            if !word.starts_with('-') {
                call.is_opaque |= word.starts_with('@') || !call.source.is_empty();
                call.source = word.to_owned();
            } else if ["-g", "-O", "--verbose"].contains(&word) {
                call.plain.push(word.to_owned());
            } else if word == "--test" {
                call.is_opaque = true;
            } else {
                let (option, attached) = split_option(word);
                call.add(option, attached.or_else(|| words.next()).unwrap_or_default());
            }
        }
        let is_complete = call.emit.starts_with("dep-info,") && call.emit.ends_with(",link") && !call.suffix.is_empty();
        call.kind = match &call.crate_types[..] {
            [only] if is_complete => call.kind_of(only),
            _ => None,
        };
        call
    }

    fn add(&mut self, option: &str, value: &str) {
        match option {
            "--crate-name" => self.crate_name = value.to_owned(),
            "--crate-type" => self.crate_types.push(value.to_owned()),
            "--emit" => {
                self.is_opaque |= !["dep-info,link", "dep-info,metadata,link"].contains(&value);
                self.emit = value.to_owned();
            }
            "--out-dir" => self.out_dir = value.into(),
            "--target" => self.target = Some(value.to_owned()),
            "--remap-path-prefix" => self.remaps.push(value.to_owned()),
            "--extern" => match value.split_once('=') {
                Some((name, path)) => self.externs.push(Extern { name: name.to_owned(), path: path.into() }),
                None => self.plain.push(format!("{option}={value}")),
            },
            // rustc takes from these directories only the very crates that its `--extern`s were compiled with.
            "-L" if value.starts_with("dependency=") => {}
            "-L" => {
                self.has_native_libraries = true;
                self.is_opaque |= !value.starts_with("native=") && has_compiled_crates(value);
            }
            "-l" => {
                self.has_native_libraries = true;
                // Such a library is copied into the rlib.
                self.is_opaque |= value.starts_with("static") && !value.contains("-bundle");
                self.plain.push(format!("{option}={value}"));
            }
            "-C" | "--codegen" => self.add_codegen(value),
            _ if is_among(option, PLAIN_OPTIONS) => self.plain.push(format!("{option}={value}")),
            _ => self.is_opaque = true,
        }
    }

    fn add_codegen(&mut self, setting: &str) {
        let (name, value) = setting.split_once('=').unwrap_or((setting, ""));
        let is_plain = match name {
            "extra-filename" => return self.suffix = value.to_owned(),
            "linker" => return self.linker = Some(value.to_owned()),
            _ if is_among(name, LINK_CODEGEN) => return self.for_linker.push(setting.to_owned()),
            "target-cpu" => value != "native",
            // On other systems it leaves the debug information in files of their own.
            "split-debuginfo" => value == "off" || self.target.as_ref().is_some_and(|target| target.contains("apple")),
            _ => is_among(name, PLAIN_CODEGEN),
        };
        self.is_opaque |= !is_plain;
        self.plain.push(format!("-C={setting}"));
    }

    fn kind_of(&self, crate_type: &str) -> Option<Kind> {
        match crate_type {
            "lib" | "rlib" if self.emit.contains("metadata") => Some(Kind::Library),
            "proc-macro" => Some(Kind::ProcMacro),
            "bin" if self.crate_name.starts_with("build_script_") && self.target.is_none() => Some(Kind::BuildScript),
            _ => None,
        }
    }

    /// Returns whether all that goes into the call's output can be compared with another variant's.
    pub fn can_be_shared(&self) -> bool {
        match self.kind {
            _ if self.is_opaque => false,
            Some(Kind::Library) => true,
            // A link may take anything from a directory of libraries, or from a file that an argument names.
            Some(Kind::ProcMacro | Kind::BuildScript) => !self.has_native_libraries && self.for_linker.is_empty(),
            None => false,
        }
    }

    /// Returns the name that rustc writes into its output for the file at `path`. The last remap that fits wins.
    pub fn remapped(&self, path: &Path) -> PathBuf {
        let apply = |remap: &String| {
            let (from, to) = remap.rsplit_once('=')?;
            Some(Path::new(to).join(path.strip_prefix(from).ok()?))
        };
        self.remaps.iter().rev().find_map(apply).unwrap_or_else(|| path.to_owned())
    }
}

/// Splits `--cfg=a` or `-Cb` into the option and its value. The value is `None` if it is the next word.
fn split_option(word: &str) -> (&str, Option<&str>) {
    let parts = if word.starts_with("--") { word.split_once('=') } else { word.split_at_checked(2) };
    match parts {
        Some((option, value)) if word != option => (option, Some(value)),
        _ => (word, None),
    }
}

/// Returns whether `extern crate` could find anything in the directory of a `-L [KIND=]DIR`, as it may in an SDK's.
fn has_compiled_crates(search_path: &str) -> bool {
    let dir = ["all=", "crate="].iter().find_map(|kind| search_path.strip_prefix(kind)).unwrap_or(search_path);
    let paths = files::children(Path::new(dir)).unwrap_or_default();
    paths.iter().any(|path| path.extension() == Some("rlib".as_ref()))
}

fn is_among(name: &str, list: &str) -> bool {
    list.split(' ').any(|listed| listed == name)
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIBRARY: &str =
        "--crate-name a src/lib.rs --crate-type lib --emit=dep-info,metadata,link -C extra-filename=-1";
    const SCRIPT: &str =
        "--crate-name build_script_build b.rs --crate-type bin --emit=dep-info,link -Cextra-filename=-1";

    fn parse(base: &str, more: &str) -> Call {
        Call::parse(&base.split(' ').chain(more.split_whitespace()).map(str::to_owned).collect::<Vec<_>>())
    }

    #[test]
    fn each_spelling_of_an_option_is_the_same() {
        let plain = |more| parse(LIBRARY, more).plain;
        assert_eq!(plain("-Copt-level=3 --cfg=a -Wunused"), plain("--codegen opt-level=3 --cfg a -W unused"));
        assert_ne!(plain("-Copt-level=3"), plain("-Copt-level=2"));
    }

    #[test]
    fn what_depends_on_a_file_or_on_the_machine_is_not_shared() {
        assert!(parse(LIBRARY, "-Lnative=/sdk -Clink-arg=-L/sdk -l dylib=z -Ctarget-cpu=haswell").can_be_shared());
        for more in [
            "-Ctarget-cpu=native",
            "-Cprofile-use=a.profdata",
            "-Cincremental=dir",
            "-Csplit-debuginfo=packed",
            "-Cnew-in-a-later-rust",
            "-Zbuild-std",
            "--sysroot /rust",
            "@arguments",
            "-l static=kernels",
            "--crate-type cdylib",
            "--test",
        ] {
            assert!(!parse(LIBRARY, more).can_be_shared(), "{more}");
        }
    }

    #[test]
    fn a_call_that_can_find_a_prebuilt_crate_is_not_shared() {
        let dir = tempfile::tempdir().unwrap();
        let is_shared = |kind| parse(LIBRARY, &format!("-L {kind}{}", dir.path().display())).can_be_shared();
        assert!(is_shared(""));
        files::write(&dir.path().join("libvendor.rlib"), "").unwrap();
        assert_eq!(["", "crate=", "native="].map(is_shared), [false, false, true]);
    }

    #[test]
    fn a_link_with_native_libraries_is_not_shared() {
        assert!(parse(SCRIPT, "-L dependency=/deps").can_be_shared());
        for more in ["-L native=/sdk", "-l cudart", "-Clink-arg=/sdk/a.o"] {
            assert!(!parse(SCRIPT, more).can_be_shared(), "{more}");
        }
    }

    #[test]
    fn the_last_remap_that_fits_whole_components_wins() {
        let call = parse(LIBRARY, "--remap-path-prefix=/w=/a --remap-path-prefix /w/x=/b");
        let remapped = ["/w/x/f", "/w/xy", "/v"].map(|path| call.remapped(Path::new(path)));
        assert_eq!(remapped, ["/b/f", "/a/xy", "/v"].map(PathBuf::from));
    }
}
