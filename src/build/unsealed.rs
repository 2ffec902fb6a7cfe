//! A static library as Cargo or the build command produced it, and the libraries that it must be linked with.
//!
//! It is not sealed yet. Sealing links it into one object file in which only the exported symbols are global.

use std::path::PathBuf;

use serde::Serialize;

use crate::sys::text;

/// A static library in which every symbol is still global.
#[derive(Debug, Serialize)]
pub struct Unsealed {
    pub archive: PathBuf,
    /// The crate whose symbols are exported if `exports` is not set. It is `None` if Cargo did not build the library.
    pub core_crate: Option<String>,
    /// The static libraries that it needs, which are sealed in with it.
    pub companions: Vec<PathBuf>,
    /// The `-l` flags of the shared libraries that it needs.
    pub link_flags: Vec<String>,
    /// The directories in which those shared libraries may be.
    pub search_dirs: Vec<PathBuf>,
}

/// The native libraries that a builder says its static library needs.
#[derive(Debug, Default, PartialEq)]
pub struct NativeLibraries {
    /// Flags such as `-lm` or `-l:libz.so.1`, in link order.
    pub flags: Vec<String>,
    pub search_dirs: Vec<PathBuf>,
    /// The names of the libraries that a build script asked to link statically.
    pub declared_static: Vec<String>,
}

impl Unsealed {
    /// Splits the `native` libraries into static ones (`companions`) and shared ones (`link_flags`), as a linker would.
    pub fn new(archive: PathBuf, core_crate: Option<String>, native: NativeLibraries) -> Self {
        let mut companions = Vec::new();
        let mut link_flags = Vec::new();
        for flag in text::unique(&native.flags) {
            match native.static_library(flag) {
                Some(path) => companions.push(path),
                None => link_flags.push(flag.clone()),
            }
        }
        Self { archive, core_crate, companions, link_flags, search_dirs: native.search_dirs }
    }
}

impl NativeLibraries {
    /// Returns the static library in the search directories that `flag` links, if there is one.
    ///
    /// For `-lNAME`, a shared library of that name takes precedence, unless a build script asked for the static one.
    fn static_library(&self, flag: &str) -> Option<PathBuf> {
        let name = flag.strip_prefix("-l")?;
        if let Some(file_name) = name.strip_prefix(':') {
            return if file_name.ends_with(".a") { self.find(file_name) } else { None };
        }
        let is_declared_static = self.declared_static.iter().any(|declared| declared == name);
        if !is_declared_static && self.find(&format!("lib{name}.so")).is_some() {
            return None;
        }
        self.find(&format!("lib{name}.a"))
    }

    fn find(&self, file_name: &str) -> Option<PathBuf> {
        self.search_dirs.iter().map(|dir| dir.join(file_name)).find(|path| path.is_file())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::files;

    /// Sorts `flags` with a search directory that has `libboth` in both kinds, and `libfixed` only as a static library.
    fn sort(flags: &str, declared_static: &str) -> Unsealed {
        let dir = tempfile::tempdir().unwrap();
        for name in ["libboth.a", "libboth.so", "libfixed.a"] {
            files::write(&dir.path().join(name), "").unwrap();
        }
        let native = NativeLibraries {
            flags: flags.split_whitespace().map(str::to_owned).collect(),
            search_dirs: vec![dir.path().to_owned()],
            declared_static: vec![declared_static.to_owned()],
        };
        Unsealed::new("libcore.a".into(), None, native)
    }

    fn companions(unsealed: &Unsealed) -> Vec<String> {
        unsealed.companions.iter().map(|path| files::name(path)).collect()
    }

    #[test]
    fn a_shared_library_is_preferred_and_each_flag_counts_once() {
        let unsealed = sort("-lboth -lfixed -lm -lfixed -pthread -lboth", "");
        assert_eq!(companions(&unsealed), ["libfixed.a"]);
        assert_eq!(unsealed.link_flags, ["-lboth", "-lm", "-pthread"]);
    }

    #[test]
    fn a_library_that_is_declared_static_is_sealed_in() {
        assert_eq!(companions(&sort("-lboth", "both")), ["libboth.a"]);
    }

    #[test]
    fn an_exact_file_name_decides_by_its_extension() {
        let unsealed = sort("-l:libboth.a -l:libboth.so -l:libmissing.a", "");
        assert_eq!(companions(&unsealed), ["libboth.a"]);
        assert_eq!(unsealed.link_flags, ["-l:libboth.so", "-l:libmissing.a"]);
    }
}
