//! Runs the builds of the project's own frontends, and copies the packages that they make into the release.
//!
//! A frontend is a package, such as a Python or Java API, that the project builds with a command of its own.

mod leftovers;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};

use self::leftovers::Candidate;
use crate::archive::Blob;
use crate::formats;
use crate::formats::packer::Packer;
use crate::manifest::Artifact;
use crate::model::format::Format;
use crate::ownership::state;
use crate::plan::Plan;
use crate::plan::settings::Frontend;
use crate::project::sources;
use crate::sys::error::Help;
use crate::sys::file_digest::Stat;
use crate::sys::supervise::Supervisor;
use crate::sys::{files, log_file, process, progress, text, timings};

/// The state of each file that matched a frontend's `artifacts` before its command ran.
type EarlierFiles = BTreeMap<PathBuf, Option<Stat>>;

/// The files that one glob of `artifacts` matches after the command has run.
#[derive(Debug)]
struct GlobMatches<'a> {
    pattern: &'a str,
    paths: Vec<PathBuf>,
}

/// Builds every frontend, and returns their artifacts.
///
/// `natives` are the packages that this tool generated. It is an error for a frontend to reuse their coordinates.
pub fn build_all(packer: &Packer<'_>, natives: &[Artifact]) -> Result<Vec<Artifact>> {
    let mut artifacts = Vec::new();
    for frontend in &packer.plan.settings.frontends {
        let name = &frontend.name;
        progress::status("Building", format!("the frontend {name}"));
        let built = timings::step("frontend", name, || build(packer, frontend));
        for artifact in built.with_context(|| format!("cannot build the frontend {name}"))? {
            let coordinates = &artifact.coordinates;
            if natives.iter().any(|native| native.coordinates == *coordinates) {
                let error = anyhow!("the frontend {name} makes {coordinates}, which is a native package's name");
                return Err(error.help("rename it"));
            }
            artifacts.push(Artifact { frontend: Some(name.clone()), ..artifact });
        }
    }
    Ok(artifacts)
}

/// Runs one frontend's command, and copies the files that its `artifacts` match, except those of other versions.
fn build(packer: &Packer<'_>, frontend: &Frontend) -> Result<Vec<Artifact>> {
    let plan = packer.plan;
    let temp_dir = files::private_temp_dir()?;
    let out = temp_dir.path();
    let mut earlier = EarlierFiles::new();
    for pattern in &frontend.artifacts {
        for path in matching_files(plan, out, pattern)? {
            let stat = Stat::of(&path);
            earlier.insert(path, stat);
        }
    }

    run_command(packer, frontend, out)?;

    let mut matches = Vec::new();
    for pattern in &frontend.artifacts {
        matches.push(GlobMatches { pattern, paths: matching_files(plan, out, pattern)? });
    }
    let matched = text::unique(matches.iter().flat_map(|glob| &glob.paths).cloned());
    let mut paths = matched.clone();
    paths.retain(|path| is_written(path, &earlier) || is_named_for_release(plan, path));
    check_every_glob_has_one(&matches, &paths)?;

    let packages = leftovers::remove(identify(&paths, &earlier)?, &plan.versions)?;
    let kept: Vec<PathBuf> = packages.iter().map(|package| package.path.clone()).collect();
    check_every_glob_has_one(&matches, &kept)?;
    leftovers::check_jars_have_poms(&packages)?;
    let skipped = names_of(matched.iter().filter(|path| !kept.contains(path)));
    if !skipped.is_empty() {
        progress::status("Skipping", format!("what is left of other versions: {skipped}"));
    }

    let mut artifacts = Vec::new();
    for package in packages {
        let content = Blob::file(&package.path)?.into();
        artifacts.push(packer.create(package.kind, None, package.coordinates, &package.file_name, &content)?);
    }
    Ok(artifacts)
}

/// Fails if one of the globs matches none of the `kept` files.
fn check_every_glob_has_one(matches: &[GlobMatches<'_>], kept: &[PathBuf]) -> Result<()> {
    let Some(glob) = matches.iter().find(|glob| !glob.paths.iter().any(|path| kept.contains(path))) else {
        return Ok(());
    };
    let problem = format!("its command made no file that matches `{}`", glob.pattern);
    if glob.paths.is_empty() {
        return Err(anyhow!(problem).help("globs are relative to matrix.toml, or start with {out}/"));
    }
    let error = anyhow!("{problem}, and these are left from other versions: {}", names_of(&glob.paths));
    Err(error.help("build the version in XTASK_DIST_VERSION, or have the command write its own version to {out}"))
}

fn names_of<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> String {
    text::short_list(paths.into_iter().map(|path| files::display(path)))
}

/// Expands a glob of `artifacts`: below `out` if it starts with `{out}/`, and otherwise in the project's directory.
fn matching_files(plan: &Plan, out: &Path, pattern: &str) -> Result<Vec<PathBuf>> {
    match pattern.strip_prefix("{out}/") {
        Some(below_out) => files::glob(out, below_out),
        None => sources::matching_files(&plan.settings.root, pattern),
    }
}

/// Runs a frontend's command in the project's directory, and tells it about the release in environment variables.
///
/// `out` is an empty directory for its packages, which `{out}` stands for.
fn run_command(packer: &Packer<'_>, frontend: &Frontend, out: &Path) -> Result<()> {
    let plan = packer.plan;
    let words = frontend.command.iter().map(|word| word.replace("{out}", &out.to_string_lossy()));
    let mut command = process::command(words)?;
    command
        .current_dir(&plan.settings.root)
        .env("XTASK_DIST_VERSION", plan.versions.semver.to_string())
        .env("XTASK_DIST_PACKAGES", packer.dir)
        .env("XTASK_DIST_OUT", out)
        .env("SOURCE_DATE_EPOCH", packer.time.0.as_second().to_string());
    for format in Format::all() {
        command.envs(formats::of(format).frontend_environment(plan));
    }
    let log = state::path(packer.previous_dir.parent().unwrap_or(out), &log_file::name(&frontend.name));
    Supervisor::for_build(format!("the build of the frontend {}", frontend.name), &log)
        .run_build(&mut command, &str::to_owned)
}

/// Returns whether the command created or changed a file.
fn is_written(path: &Path, earlier: &EarlierFiles) -> bool {
    earlier.get(path) != Some(&Stat::of(path))
}

/// Returns whether a file's name allows it to be of this release, although the command left it alone.
fn is_named_for_release(plan: &Plan, path: &Path) -> bool {
    Format::all().any(|format| formats::of(format).is_named_for_release(plan, &files::name(path)))
}

/// Identifies a frontend's files, in the order given. Fails if no format recognises one of them.
fn identify(paths: &[PathBuf], earlier: &EarlierFiles) -> Result<Vec<Candidate>> {
    let mut packages = BTreeMap::new();
    for format in Format::all() {
        for package in formats::of(format).frontend_packages(paths)? {
            packages.insert(package.path.clone(), package);
        }
    }
    let mut candidates = Vec::new();
    for path in paths {
        let Some(package) = packages.remove(path) else {
            let error = anyhow!("{} is not a wheel, a jar or a POM", files::name(path));
            return Err(error.help("narrow the glob in `artifacts`"));
        };
        candidates.push(Candidate { package, is_written: is_written(path, earlier) });
    }
    Ok(candidates)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::test_util::plan;

    #[test]
    fn a_name_is_of_this_release_only_with_exactly_its_version() {
        let plan = plan("");
        for name in ["a-1.5.0.jar", "a-1.5.0-sources.jar", "a-1.5.0.pom", "pom.xml", "a-1.5.0-7-py3-none-any.whl"] {
            assert!(is_named_for_release(&plan, Path::new(name)), "{name}");
        }
        for version in ["1.4.0", "11.5.0", "1.5.01", "1.5.0.1", "1.5.0-2", "1.5.0-M1", "1.5.0-SNAPSHOT", "1.5.0-rc.1"] {
            for name in [format!("a-{version}.jar"), format!("a-{version}-sources.jar"), format!("a-{version}.pom")] {
                assert!(!is_named_for_release(&plan, Path::new(&name)), "{name}");
            }
        }
        for version in ["1.5.0.dev1", "1.5.0.post1", "1.5.0rc1", "1.5.0+g01ab", "1.4.0-1.5.0"] {
            assert!(!is_named_for_release(&plan, Path::new(&format!("a-{version}-py3-none-any.whl"))), "{version}");
        }
    }
}
