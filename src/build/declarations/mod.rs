//! Finds the symbols that the shipped headers declare.

mod scan;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use self::scan::{Language, Names};
use super::job::Job;
use super::toolchain::Toolchain;
use crate::sys::{files, process};

const C_EXTENSIONS: [&str; 1] = ["h"];
const CXX_EXTENSIONS: [&str; 5] = ["hpp", "hh", "hxx", "h++", "cuh"];

/// What the headers declare.
#[derive(Debug, Default)]
pub struct Declared {
    /// The functions that a program sees if it includes the headers, and defines no macro.
    pub functions: BTreeSet<String>,
    /// Those, the variables, and whatever looks like a declaration in any branch of an `#if`.
    pub in_any_branch: BTreeSet<String>,
    /// The namespaces and classes of C++.
    pub cxx_scopes: BTreeSet<String>,
}

/// Reads the headers in `include_dir`. The preprocessor's files go into the directory `scratch`.
pub fn read(job: &Job<'_>, toolchain: &Toolchain, include_dir: &Path, scratch: &Path) -> Result<Declared> {
    let all = files::walk(include_dir)?;
    let with = |extensions: &[&str]| -> Vec<PathBuf> {
        let found = all.iter().filter(|path| extensions.iter().any(|own| path.extension() == Some(own.as_ref())));
        found.map(|path| include_dir.join(path)).collect()
    };
    let preprocessor = Preprocessor { job, toolchain, include_dir, scratch };
    let (mut seen, mut written) = (Names::default(), Names::default());
    for (headers, language) in [(with(&C_EXTENSIONS), Language::C), (with(&CXX_EXTENSIONS), Language::Cxx)] {
        for header in &headers {
            scan::scan(&String::from_utf8_lossy(&fs_err::read(header)?), language, &mut written);
        }
        if headers.is_empty() || preprocessor.scan(&headers, language, &mut seen)? {
            continue;
        }
        // They may exclude each other, or be C++ despite their names. One that no compiler reads counts as it is
        // written.
        for header in headers.chunks(1) {
            if !preprocessor.scan(header, language, &mut seen)? && language == Language::C {
                preprocessor.scan(header, Language::Cxx, &mut seen)?;
            }
        }
    }
    let in_any_branch = [&seen.functions, &seen.variables, &written.functions, &written.variables];
    let in_any_branch = in_any_branch.into_iter().flatten().cloned().collect();
    Ok(Declared { in_any_branch, cxx_scopes: &seen.scopes | &written.scopes, functions: seen.functions })
}

/// What it takes to expand the macros of the shipped headers.
#[derive(Debug)]
struct Preprocessor<'a> {
    job: &'a Job<'a>,
    toolchain: &'a Toolchain,
    include_dir: &'a Path,
    scratch: &'a Path,
}

impl Preprocessor<'_> {
    /// Adds what `headers` declare to `names`, and returns whether they could be read together.
    fn scan(&self, headers: &[PathBuf], language: Language, names: &mut Names) -> Result<bool> {
        let (compiler, name) = match language {
            Language::C => (&self.toolchain.cc, "headers.c"),
            Language::Cxx => (&self.toolchain.cxx, "headers.cpp"),
        };
        if process::find(&compiler.program).is_none() {
            return Ok(false);
        }
        let below = headers.iter().filter_map(|header| header.strip_prefix(self.include_dir).ok());
        let source = self.scratch.join(name);
        files::write(&source, below.map(|name| format!("#include <{}>\n", name.display())).collect::<String>())?;
        // With `.` as the directory, the shipped headers are those that the output calls `./NAME`.
        let mut command = process::command(compiler.words())?;
        command.current_dir(self.include_dir).args(["-E", "-w", "-I."]).args(&self.toolchain.header_flags);
        command.args(self.job.sdk.include_dirs().iter().map(|dir| format!("-I{}", dir.display())));
        let finished = process::capture(command.arg(source))?;
        if finished.status.success() {
            scan::scan(&shipped_lines(&finished.stdout), language, names);
        }
        Ok(finished.status.success())
    }
}

/// Returns the lines of the preprocessor's output that are from shipped headers, going by its marks `# LINE "FILE"`.
fn shipped_lines(output: &str) -> String {
    let mut kept = String::new();
    let mut is_shipped = false;
    for line in output.split_inclusive('\n') {
        match line.strip_prefix("# ").and_then(|mark| mark.split_once('"')) {
            Some((_, file)) => is_shipped = file.starts_with("./"),
            None if is_shipped => kept += line,
            None => {}
        }
    }
    kept
}
