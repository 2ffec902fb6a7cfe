//! Links the shared library: the builder's own line, with the exports, the SONAME and the search path added.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::line::{Arg, LinkLine};
use crate::build::advice;
use crate::build::job::Job;
use crate::build::toolchain::Toolchain;
use crate::model::check::Check;
use crate::sys::{files, process, progress};

/// Removes the options of the builder that do not suit a shipped library, and warns if one of them may be missed.
///
/// It is stripped later, after its debug information has been set aside. A search path outside `$ORIGIN` names a
/// directory of this machine, and is usually there for the tests.
pub fn remove_local_options(job: &Job<'_>, toolchain: &Toolchain, line: &mut LinkLine) {
    line.args.retain(|arg| match arg.as_option() {
        Some(option) if ["s", "S", "strip-all", "strip-debug", "soname", "h"].contains(&option.name) => false,
        Some(option) if ["rpath", "R"].contains(&option.name) && !job.waives(Check::SearchPath) => {
            let is_relative = option.value.split(':').all(crate::build::audit::starts_at_origin);
            if !is_relative && !toolchain.remaps.iter().any(|remap| Path::new(option.value).starts_with(&remap.dir)) {
                progress::warn(format!(
                    "the search path (RPATH) {} is left out of the shared library; to keep it, add `search-path` to \
                     `waive` in [core]",
                    option.value
                ));
            }
            is_relative
        }
        _ => *arg != Arg::Driver(vec!["-s".to_owned()]),
    });
}

/// Links the shared library into the directory `dir`, and returns its path.
///
/// It exports `listed`. `roots` is the option that makes the linker take each export from its static library.
pub fn link(job: &Job<'_>, line: &LinkLine, listed: &BTreeSet<String>, roots: &Arg, dir: &Path) -> Result<PathBuf> {
    const FAILED: &str = "cannot link the shared library";
    let (script, library) = (dir.join("exports.map"), dir.join("shared.so"));
    files::write(&script, version_script(listed))?;
    let mut args = vec![
        // Like rustc's own, it comes before any version script of the project.
        Arg::linker([&format!("--version-script={}", script.display())]),
        roots.clone(),
        Arg::linker(["-rpath", "$ORIGIN"]),
    ];
    args.extend_from_slice(&line.args);
    args.extend(search_again(line));
    args.push(Arg::linker(["-soname", &job.core.soname]));
    args.push(Arg::linker(["--build-id=sha1"]));
    // Unlike DT_RUNPATH, DT_RPATH also covers what bundled libraries need, and overrides LD_LIBRARY_PATH.
    args.push(Arg::linker(["--disable-new-dtags"]));
    if !line.args.contains(&Arg::Driver(vec!["-fuse-ld=gold".to_owned()])) {
        args.push(Arg::linker(["-z", "start-stop-visibility=hidden"]));
    }

    let mut cc = line.command()?;
    let finished = process::capture(cc.args(args.iter().flat_map(Arg::words)).arg("-o").arg(&library));
    let finished = finished.context(FAILED)?;
    if finished.status.success() {
        return Ok(library);
    }
    let program = files::name(Path::new(cc.get_program()));
    let error = finished.failure(format!("{FAILED}: `{program}` failed ({}):\n{}", finished.status, finished.output()));
    Err(advice::for_output(job, error, finished.stderr.lines().map(str::to_owned)))
}

/// Returns arguments that search the libraries of `line` once more, in any order.
///
/// GNU ld reads each only once, and an export or a constructor that the builder did not link may need an earlier one.
fn search_again(line: &LinkLine) -> Vec<Arg> {
    let mut args = vec![Arg::linker(["--no-whole-archive"]), Arg::linker(["--start-group"])];
    let mut linkage = Arg::linker(["-Bdynamic"]);
    for arg in &line.args {
        match arg {
            Arg::Archive { whole: false, .. } => args.push(arg.clone()),
            Arg::Library(_) => args.extend([linkage.clone(), arg.clone()]),
            _ if arg.as_option().is_some_and(|option| ["Bstatic", "Bdynamic"].contains(&option.name)) => {
                linkage = arg.clone();
            }
            _ => {}
        }
    }
    args.extend([Arg::linker(["--end-group"]), Arg::linker(["-Bdynamic"])]);
    args
}

/// Returns the linker script that makes a shared library export `exports` and nothing else.
fn version_script(exports: &BTreeSet<String>) -> String {
    if exports.is_empty() {
        return "{ local: *; };\n".to_owned();
    }
    let globals: String = exports.iter().map(|name| format!("\"{name}\"; ")).collect();
    format!("{{ global: {globals} local: *; }};\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_version_script_quotes_each_export_and_hides_the_rest() {
        let exports = ["b", "a"].map(str::to_owned).into();
        assert_eq!(version_script(&exports), "{ global: \"a\"; \"b\";  local: *; };\n");
    }
}
