//! Decides which environment variables a build depends on.
//!
//! Compilers and build tools read some variables by themselves, and those always count. Any other variable counts for
//! the files that mention its name, since a script or a Makefile does not declare what it reads.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::sys::digest::Sha256;
use crate::sys::process::Env;
use crate::sys::{secrets, text};

/// The variables that compilers, linkers and build tools read, besides the flags and those of [`TOOL_PREFIXES`].
const TOOL_VARIABLES: [&str; 17] = [
    "AS",
    "COMPILER_PATH",
    "CPATH",
    "CPLUS_INCLUDE_PATH",
    "CPP",
    "CUDACXX",
    "CUDAHOSTCXX",
    "C_INCLUDE_PATH",
    "FC",
    "GCC_EXEC_PREFIX",
    "LD",
    "LDLIBS",
    "LD_RUN_PATH",
    "LIBRARY_PATH",
    "LIBS",
    "RANLIB",
    "SDKROOT",
];
const TOOL_PREFIXES: [&str; 8] = ["AR_", "BINDGEN_", "CC_", "CMAKE_", "CXX_", "LIBCLANG_", "NVCC_", "PKG_CONFIG"];
const MAKEFLAGS: &str = "MAKEFLAGS";
/// The variables that describe the shell or the job server, and never what is built.
const IGNORED: [&str; 13] = [
    "_",
    "CARGO_MAKEFLAGS",
    "CMAKE_BUILD_PARALLEL_LEVEL",
    "COLUMNS",
    "LINES",
    MAKEFLAGS,
    "MAKELEVEL",
    "MFLAGS",
    "OLDPWD",
    "PWD",
    "SHLVL",
    "TERM",
    "TMPDIR",
];
/// The variable that compilers and CMake use in place of the clock, and the names by which sources ask for the time.
const EPOCH: &str = "SOURCE_DATE_EPOCH";
const EPOCH_NAMES: [&str; 5] = [EPOCH, "__DATE__", "__TIME__", "__TIMESTAMP__", "TIMESTAMP"];
/// The largest file that is searched for names. A larger one is data, and not a script.
const LARGEST_SEARCHED: u64 = 16 << 20;

/// The environment of a build. Values are kept as digests, because they may be secret.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Variables(BTreeMap<String, Sha256>);

/// The names by which a file would refer to some variables.
#[derive(Debug, Default)]
pub struct Names(Vec<String>);

/// Returns the variables that a child sees if it is given `env`, without those that never matter.
pub fn seen_with(env: &Env) -> Env {
    let mut seen = Env::new();
    for (name, value) in std::env::vars_os() {
        seen.insert(name.to_string_lossy().into_owned(), value.to_string_lossy().into_owned());
    }
    seen.extend(env.clone());
    let make_flags = seen.get(MAKEFLAGS).cloned().unwrap_or_default();
    seen.retain(|name, _| !IGNORED.contains(&name.as_str()) && !secrets::is_withheld(name));
    // Of make's flags, only assignments change what is built.
    let assignments =
        text::join(make_flags.split(' ').filter(|word| word.contains('=') && !word.starts_with('-')), " ");
    if !assignments.is_empty() {
        seen.insert(MAKEFLAGS.to_owned(), assignments);
    }
    seen
}

/// Returns whether a compiler or a build tool reads the variable by itself. Cargo keeps track of Rust's own.
pub fn is_read_by_tools(name: &str) -> bool {
    let is_flags = name.contains("FLAGS") && !name.contains("RUST");
    is_flags || TOOL_VARIABLES.contains(&name) || TOOL_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

impl Variables {
    pub fn of(env: &Env) -> Self {
        Self(env.iter().map(|(name, value)| (name.clone(), Sha256::of(value))).collect())
    }

    /// Returns the names of the variables that were set, removed or changed since `earlier`.
    pub fn changed_since(&self, earlier: &Self) -> Names {
        let mut names = Vec::new();
        for name in self.0.keys().chain(earlier.0.keys()) {
            if self.0.get(name) == earlier.0.get(name) || names.contains(name) {
                continue;
            }
            if name == EPOCH {
                names.extend(EPOCH_NAMES.map(str::to_owned));
            } else {
                names.push(name.clone());
            }
        }
        Names(names)
    }
}

impl Names {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns the names as a Rust program spells them, in quotes, and the macros by which C asks for the time.
    pub fn as_in_code(&self) -> Self {
        let spell = |name: &String| if name.starts_with("__") { name.clone() } else { format!("\"{name}\"") };
        Self(self.0.iter().map(spell).collect())
    }

    /// Returns whether `text` has any of the names as a whole word.
    pub fn are_in(&self, text: &[u8]) -> bool {
        let is_word_byte = |byte: Option<&u8>| byte.is_some_and(|byte| byte.is_ascii_alphanumeric() || *byte == b'_');
        for name in &self.0 {
            for start in memchr::memmem::find_iter(text, name) {
                if !is_word_byte(text[..start].last()) && !is_word_byte(text.get(start + name.len())) {
                    return true;
                }
            }
        }
        false
    }

    /// Returns whether the file at `path` has any of the names as a whole word.
    pub fn are_in_file(&self, path: &Path) -> bool {
        let is_searched =
            !self.is_empty() && path.metadata().is_ok_and(|it| it.is_file() && it.len() <= LARGEST_SEARCHED);
        is_searched && fs_err::read(path).is_ok_and(|text| self.are_in(&text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn changed(before: &[(&str, &str)], after: &[(&str, &str)]) -> Names {
        let variables = |pairs: &[(&str, &str)]| {
            Variables::of(&pairs.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned())).collect())
        };
        variables(after).changed_since(&variables(before))
    }

    #[test]
    fn a_variable_changes_by_being_set_edited_or_removed() {
        let names =
            changed(&[("SAME", "1"), ("EDITED", "1"), ("GONE", "")], &[("SAME", "1"), ("EDITED", "2"), ("NEW", "")]);
        assert_eq!(names.0, ["EDITED", "NEW", "GONE"]);
    }

    #[test]
    fn only_a_whole_word_mentions_a_variable() {
        let names = changed(&[], &[("OPT", "1")]);
        assert!(names.are_in(b"cc $(OPT) a.c") && names.are_in(b"OPT"));
        assert!(!names.are_in(b"OPTIONS MY_OPT"));
        assert!(names.as_in_code().are_in(b"env::var(\"OPT\")") && !names.as_in_code().are_in(b"// OPT"));
    }

    #[test]
    fn a_new_epoch_concerns_the_files_that_ask_for_the_time() {
        let names = changed(&[(EPOCH, "1")], &[(EPOCH, "2")]);
        assert!(names.are_in(b"puts(__DATE__);") && names.as_in_code().are_in(b"puts(__DATE__);"));
        assert!(!names.are_in(b"int main(void);"));
    }

    #[test]
    fn the_flags_and_search_paths_of_c_tools_always_count() {
        assert!(
            ["CPPFLAGS", "CFLAGS_x86_64_unknown_linux_gnu", "CPATH", "PKG_CONFIG_PATH"]
                .into_iter()
                .all(is_read_by_tools)
        );
        assert!(!["RUSTFLAGS", "HOME", "GITHUB_RUN_ID"].into_iter().any(is_read_by_tools));
    }
}
