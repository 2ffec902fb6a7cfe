//! A link line: the compiler that drives a link, and its arguments, with the libraries among them found.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use serde::Serialize;

use crate::binary::policy;
use crate::sys::process;

/// The linker's options that take their value as a second word, without their leading dashes.
const LINKER_OPTIONS_WITH_VALUE: [&str; 32] = [
    "compatibility_version",
    "current_version",
    "exported_symbols_list",
    "framework",
    "install_name",
    "out-implib",
    "weak_framework",
    "L",
    "Map",
    "R",
    "T",
    "defsym",
    "dynamic-list",
    "e",
    "exclude-libs",
    "export-dynamic-symbol",
    "fini",
    "h",
    "init",
    "l",
    "m",
    "mllvm",
    "plugin",
    "require-defined",
    "rpath",
    "rpath-link",
    "script",
    "soname",
    "u",
    "undefined",
    "version-script",
    "wrap",
];
/// The compiler's options that take their value as a second word, and that it does not hand to the linker as they are.
const DRIVER_OPTIONS_WITH_VALUE: [&str; 11] = [
    "-o",
    "-B",
    "-target",
    "--sysroot",
    "-specs",
    "-arch",
    "-framework",
    "-install_name",
    "-isysroot",
    "-undefined",
    "-weak_framework",
];

/// How the names of the files end through which linkers take a shared library.
const SHARED_ENDINGS: [&str; 5] = ["so", "dll.a", "dll", "dylib", "tbd"];

/// A link of a shared library, without its output and its list of exports.
#[derive(Clone, Debug, Serialize)]
pub struct LinkLine {
    /// The compiler that drives the link, with any words that come before the arguments.
    pub driver: Vec<String>,
    /// The directory that the link runs in.
    pub dir: PathBuf,
    /// The value of `PATH`. It does not count as a change, so that a new shell does not cause a new link.
    #[serde(skip)]
    pub search_path: String,
    pub args: Vec<Arg>,
}

/// One argument of a link, together with its value if it has one.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum Arg {
    Object(PathBuf),
    /// A static library. If it is `whole`, all of its members are linked, and not only those that are referred to.
    Archive {
        path: PathBuf,
        whole: bool,
    },
    /// What follows the `-l` of a library that is left to the linker to find, and that is usually a shared one.
    Library(String),
    SearchDir(PathBuf),
    /// An option of the linker, such as `-z nodelete`.
    Linker(Vec<String>),
    /// Anything else, such as `-fuse-ld=lld` or the path of a shared library.
    Driver(Vec<String>),
}

/// The name and the value of a linker's option.
#[derive(Debug, PartialEq)]
pub struct LinkerOption<'a> {
    /// The name without dashes, since the linker takes most options with either one or two.
    pub name: &'a str,
    pub value: &'a str,
}

impl Arg {
    /// Returns a linker's option that is made of these words.
    pub fn linker<const N: usize>(words: [&str; N]) -> Self {
        Self::Linker(words.map(str::to_owned).to_vec())
    }

    /// Returns the words for a linker that is run without a compiler.
    pub fn words_for_linker(&self) -> Vec<String> {
        if let Self::Linker(words) = self { words.clone() } else { self.words() }
    }

    /// Returns the linker's option that this argument is, however it is spelt.
    pub fn as_option(&self) -> Option<LinkerOption<'_>> {
        let Self::Linker(words) = self else { return None };
        let first = words[0].trim_start_matches('-');
        let (name, value) = match words.get(1) {
            Some(value) => (first, value.as_str()),
            None => first.split_once('=').unwrap_or((first, "")),
        };
        Some(LinkerOption { name, value })
    }

    /// Returns the words with which a compiler is given this argument.
    pub fn words(&self) -> Vec<String> {
        match self {
            Self::Object(path) | Self::Archive { path, .. } => vec![path.display().to_string()],
            Self::Library(name) => vec![format!("-l{name}")],
            Self::SearchDir(dir) => vec![format!("-L{}", dir.display())],
            Self::Linker(words) if words.iter().any(|word| word.contains(',')) => {
                words.iter().flat_map(|word| unsplit_for_linker(word)).collect()
            }
            Self::Linker(words) => vec![format!("-Wl,{}", words.join(","))],
            Self::Driver(words) => words.clone(),
        }
    }
}

/// Returns the words with which a compiler hands `word` to the linker whole, where `-Wl,` would split it at a comma.
fn unsplit_for_linker(word: &str) -> Vec<String> {
    if word.starts_with('@') {
        // After `-Xlinker`, the compiler would read this file of options itself.
        return vec![format!("--for-linker={word}")];
    }
    vec!["-Xlinker".to_owned(), word.to_owned()]
}

/// A word of a link line, by the program that it is meant for.
#[derive(Debug)]
enum Word<'a> {
    ForDriver(&'a str),
    ForLinker(&'a str),
}

/// The settings that a linker applies to the libraries that follow them.
#[derive(Clone, Copy, Debug, Default)]
struct Mode {
    is_static: bool,
    is_whole: bool,
}

impl LinkLine {
    /// Reads the arguments `words` of a link that `driver` runs in `dir`, and finds its static libraries.
    pub fn parse(driver: Vec<String>, dir: PathBuf, search_path: String, words: &[String]) -> Result<Self> {
        let args = group(split(words), &dir);
        let mut line = Self { driver, dir, search_path, args };
        line.find_archives()?;
        Ok(line)
    }

    /// Returns a command that starts the driver, with no arguments yet.
    pub fn command(&self) -> Result<Command> {
        let mut command = process::command(&self.driver)?;
        process::run_in(&mut command, &self.dir).env("PATH", &self.search_path).env("LC_ALL", "C");
        Ok(command)
    }

    /// Returns the driver's program, if it can be found.
    pub fn driver_path(&self) -> Option<PathBuf> {
        which::which_in(self.driver.first()?, Some(&self.search_path), &self.dir).ok()
    }

    pub fn search_dirs(&self) -> Vec<&Path> {
        let dirs = self.args.iter().filter_map(|arg| if let Arg::SearchDir(dir) = arg { Some(dir) } else { None });
        dirs.map(PathBuf::as_path).collect()
    }

    /// Returns the files that the arguments name: objects, static libraries, and others such as linker scripts.
    pub fn files(&self) -> Vec<PathBuf> {
        let mut files = Vec::new();
        for arg in &self.args {
            let named = match arg {
                Arg::Object(path) | Arg::Archive { path, .. } => Some(path.clone()),
                Arg::Linker(_) => arg.as_option().map(|option| self.dir.join(option.value)),
                Arg::Driver(words) => Some(self.dir.join(&words[0])),
                Arg::Library(_) | Arg::SearchDir(_) => None,
            };
            files.extend(named.filter(|path| path.is_file()));
        }
        files
    }

    /// Replaces each `-l` that stands for a static library with that file, and notes which ones are linked whole.
    fn find_archives(&mut self) -> Result<()> {
        let mut mode = Mode::default();
        let mut saved_modes = Vec::new();
        let mut found = Vec::new();
        for arg in &self.args {
            match arg.as_option().map(|option| option.name) {
                Some("Bstatic" | "static" | "dn") => mode.is_static = true,
                Some("Bdynamic" | "dy") => mode.is_static = false,
                Some("whole-archive") => mode.is_whole = true,
                Some("no-whole-archive") => mode.is_whole = false,
                Some("push-state") => saved_modes.push(mode),
                Some("pop-state") => mode = saved_modes.pop().unwrap_or_default(),
                _ => {}
            }
            let archive = match arg {
                Arg::Archive { path, .. } => Some(path.clone()),
                Arg::Library(name) => self.archive_of(name, mode)?,
                _ => None,
            };
            // Apple's linkers have an option for the one library after it.
            let whole = mode.is_whole || found.last() == Some(&Arg::linker(["-force_load"]));
            found.push(archive.map_or_else(|| arg.clone(), |path| Arg::Archive { path, whole }));
        }
        self.args = found;
        Ok(())
    }

    /// Returns the static library that `-lNAME` stands for, or `None` if it is a shared one or cannot be found.
    fn archive_of(&self, name: &str, mode: Mode) -> Result<Option<PathBuf>> {
        let (archive, shared) = match name.strip_prefix(':') {
            Some(file) if file.ends_with(".a") => (file.to_owned(), None),
            Some(_) => return Ok(None),
            None => (format!("lib{name}.a"), (!mode.is_static).then(|| format!("lib{name}.so"))),
        };
        // A new glibc has empty static libraries in place of those that it has merged into libc.
        if shared.as_ref().is_some_and(|shared| policy::GLIBC.iter().any(|soname| soname.starts_with(shared))) {
            return Ok(None);
        }
        for dir in self.search_dirs() {
            if shared.is_some() && SHARED_ENDINGS.iter().any(|ending| dir.join(format!("lib{name}.{ending}")).is_file())
            {
                return Ok(None);
            }
            if dir.join(&archive).is_file() {
                return Ok(Some(dir.join(&archive)));
            }
        }
        if shared.is_some() {
            return Ok(None);
        }
        // The compiler has directories of its own. It prints the bare name of a file that is in none of them.
        let printed = process::run(self.command()?.arg(format!("-print-file-name={archive}")))?;
        Ok(Some(PathBuf::from(printed.trim_end())).filter(|path| path.is_absolute()))
    }
}

/// Unwraps the words that `-Wl,` and `-Xlinker` hand to the linker, and those that the compiler hands on unasked.
fn split(words: &[String]) -> Vec<Word<'_>> {
    let mut split = Vec::new();
    let mut words = words.iter().map(String::as_str);
    while let Some(word) = words.next() {
        if let Some(list) = word.strip_prefix("-Wl,") {
            split.extend(list.split(',').filter(|word| !word.is_empty()).map(Word::ForLinker));
        } else if word == "-Xlinker" {
            split.extend(words.next().map(Word::ForLinker));
        } else if ["-L", "-l", "-u", "-z", "-T"].contains(&word) {
            split.extend([word].into_iter().chain(words.next()).map(Word::ForLinker));
        } else {
            split.push(Word::ForDriver(word));
        }
    }
    split
}

/// Joins each option with its value, and tells the kinds of argument apart. Relative paths start from `dir`.
fn group(words: Vec<Word<'_>>, dir: &Path) -> Vec<Arg> {
    let mut args = Vec::new();
    let mut words = words.into_iter();
    while let Some(word) = words.next() {
        let (text, has_value) = match word {
            Word::ForDriver(text) => (text, DRIVER_OPTIONS_WITH_VALUE.contains(&text)),
            Word::ForLinker(text) => {
                let name = text.trim_start_matches('-');
                (text, name != text && (name == "z" || LINKER_OPTIONS_WITH_VALUE.contains(&name)))
            }
        };
        let value = if has_value { words.next() } else { None };
        let value = value.map(|(Word::ForDriver(text) | Word::ForLinker(text))| text);
        let all = [text].into_iter().chain(value).map(str::to_owned).collect();
        args.push(if let Some(joined) = text.strip_prefix("-L") {
            Arg::SearchDir(dir.join(value.unwrap_or(joined)))
        } else if let Some(joined) = text.strip_prefix("-l") {
            Arg::Library(value.unwrap_or(joined).to_owned())
        } else if !text.starts_with('-') && (text.ends_with(".o") || text.ends_with(".obj")) {
            Arg::Object(dir.join(text))
        } else if !text.starts_with('-')
            && !text.ends_with(".dll.a")
            && [".a", ".rlib", "_imports.lib", "_imports_indirect.lib"].iter().any(|ending| text.ends_with(ending))
        {
            Arg::Archive { path: dir.join(text), whole: false }
        } else if matches!(word, Word::ForLinker(_)) {
            Arg::Linker(all)
        } else {
            Arg::Driver(all)
        });
    }
    args
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::files;

    /// Parses `words` in a directory whose `lib` has `libboth` in both kinds, and `libfixed` only as a static library.
    fn parse(words: &str) -> LinkLine {
        let dir = tempfile::tempdir().unwrap();
        for name in ["libboth.a", "libboth.so", "libfixed.a", "libdl.a"] {
            files::write(&dir.path().join("lib").join(name), "").unwrap();
        }
        let words: Vec<String> = words.split(' ').map(str::to_owned).collect();
        LinkLine::parse(vec!["cc".to_owned()], dir.path().to_owned(), std::env::var("PATH").unwrap(), &words).unwrap()
    }

    /// Shows the static libraries by their names, with a `+` if they are whole, and the others by their flags.
    fn libraries(words: &str) -> String {
        let shown = parse(words).args.into_iter().filter_map(|arg| match arg {
            Arg::Archive { path, whole } => Some(format!("{}{}", if whole { "+" } else { "" }, files::name(&path))),
            Arg::Library(name) => Some(format!("-l{name}")),
            _ => None,
        });
        shown.collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_shared_library_is_preferred_unless_the_line_asks_for_a_static_one() {
        assert_eq!(libraries("-lboth -lfixed -lm -ldl -L lib"), "-lboth libfixed.a -lm -ldl");
        assert_eq!(libraries("-Llib -Wl,-Bstatic -lboth -Wl,-Bdynamic,-lboth"), "libboth.a -lboth");
        assert_eq!(libraries("-Llib -l:libboth.a -l:libboth.so -l:libno.a"), "libboth.a -l:libboth.so -l:libno.a");
    }

    #[test]
    fn a_static_library_is_also_found_in_the_compilers_own_directories() {
        assert_eq!(libraries("-Wl,-Bstatic -lgcc"), "libgcc.a");
    }

    #[test]
    fn whole_archives_are_marked_until_the_state_is_restored() {
        let line = "-Llib -Wl,--push-state,--whole-archive -lfixed a.rlib -Wl,--pop-state b.a";
        assert_eq!(libraries(line), "+libfixed.a +a.rlib b.a");
    }

    #[test]
    fn an_option_has_one_name_and_value_however_it_is_spelt() {
        for spelling in ["-Wl,-rpath,/a", "-Wl,--rpath=/a", "-Wl,-rpath -Wl,/a", "-Xlinker -rpath -Xlinker /a"] {
            let args = parse(spelling).args;
            assert_eq!(args.len(), 1, "{spelling}");
            assert_eq!(args[0].as_option(), Some(LinkerOption { name: "rpath", value: "/a" }));
        }
    }

    #[test]
    fn a_comma_in_a_value_survives() {
        let words = parse("-Xlinker -rpath -Xlinker /a,b -Wl,-z,relro,-z,now -o x.o").args;
        let words: Vec<String> = words.iter().flat_map(Arg::words).collect();
        assert_eq!(words.join(" "), "-Xlinker -rpath -Xlinker /a,b -Wl,-z,relro -Wl,-z,now -o x.o");
    }
}
