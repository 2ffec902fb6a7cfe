//! Tracks where a project's sources define or undefine a toolkit's macro, after which its value is no longer known.
//!
//! A toolkit macro is one that CUDA or cuDNN defines, such as `CUDA_VERSION`. [`MacroEnvs`] knows their names.

use std::collections::{BTreeMap, BTreeSet};

use super::directives::Directive;
use super::expression::tokenize;
use super::macro_env::MacroEnvs;
use super::source_files::ScannedFile;
use crate::sys::files;

/// The toolkit macros that including each of the project's files may change.
#[derive(Debug)]
pub struct Redefinitions<'a> {
    envs: &'a MacroEnvs,
    /// The include path is not known, so files with the same name share an entry.
    by_file_name: BTreeMap<String, BTreeSet<&'a str>>,
}

impl<'a> Redefinitions<'a> {
    /// Follows the includes among `sources` to any depth. Only the macros that `envs` knows are tracked.
    pub fn new(sources: &'a [ScannedFile], envs: &'a MacroEnvs) -> Self {
        let mut redefinitions = Self { envs, by_file_name: BTreeMap::new() };
        // Each round follows one more level of includes, until nothing new is found.
        loop {
            let next = redefinitions.next_round(sources);
            if next == redefinitions.by_file_name {
                return redefinitions;
            }
            redefinitions.by_file_name = next;
        }
    }

    /// Recomputes the macros that each file may change, using the previous round's results for the files it includes.
    fn next_round(&self, sources: &'a [ScannedFile]) -> BTreeMap<String, BTreeSet<&'a str>> {
        let mut by_file_name: BTreeMap<String, BTreeSet<&str>> = BTreeMap::new();
        for file in sources {
            let macros = by_file_name.entry(files::name(&file.path)).or_default();
            for directive in &file.directives {
                macros.extend(self.made_by(directive));
            }
        }
        by_file_name
    }

    /// Returns the toolkit macros that a directive defines or undefines, itself or through the file that it includes.
    pub fn made_by(&self, directive: &'a Directive) -> Vec<&'a str> {
        match directive.name.as_str() {
            "define" | "undef" => match tokenize(&directive.arguments).first() {
                Some(&name) if self.envs.knows(name) => vec![name],
                _ => Vec::new(),
            },
            "include" => {
                let path = directive.arguments.trim_matches(['"', '<', '>']);
                let file_name = path.rsplit('/').next().unwrap_or_default();
                self.by_file_name.get(file_name).into_iter().flatten().copied().collect()
            }
            _ => Vec::new(),
        }
    }
}
