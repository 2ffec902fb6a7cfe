//! Runs the builds of the project's own frontends, and copies the packages that they make into the release.
//!
//! A frontend is a package, such as a Python or Java API, that the project builds with a command of its own.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};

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

/// Runs one frontend's command, and copies the files that its `artifacts` match, except those of earlier releases.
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

    let mut paths = Vec::new();
    for pattern in &frontend.artifacts {
        let mut found = matching_files(plan, out, pattern)?;
        found.retain(|path| is_of_this_release(plan, path, &earlier));
        if found.is_empty() {
            let error = anyhow!("its command made no file that matches `{pattern}`");
            return Err(error.help("globs are relative to matrix.toml, or start with {out}/"));
        }
        paths.extend(found);
    }
    copy_into_release(packer, &text::unique(paths))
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

/// Returns whether a file belongs to this release: the command wrote it, or its name says so.
///
/// A name says so if it contains the release's version, or is `pom.xml`.
fn is_of_this_release(plan: &Plan, path: &Path, earlier: &EarlierFiles) -> bool {
    let is_unchanged = earlier.get(path) == Some(&Stat::of(path));
    let file_name = files::name(path);
    !is_unchanged || Format::all().any(|format| formats::of(format).is_named_for_release(plan, &file_name))
}

/// Copies a frontend's files into the release, in the order given. Fails if no format recognises one of them.
fn copy_into_release(packer: &Packer<'_>, paths: &[PathBuf]) -> Result<Vec<Artifact>> {
    let mut packages = BTreeMap::new();
    for format in Format::all() {
        for package in formats::of(format).frontend_packages(paths)? {
            packages.insert(package.path.clone(), package);
        }
    }
    let mut artifacts = Vec::new();
    for path in paths {
        let Some(package) = packages.remove(path) else {
            let error = anyhow!("{} is not a wheel, a jar or a POM", files::name(path));
            return Err(error.help("narrow the glob in `artifacts`"));
        };
        let content = Blob::file(path)?.into();
        artifacts.push(packer.create(package.kind, None, package.coordinates, &package.file_name, &content)?);
    }
    Ok(artifacts)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::test_util::plan;

    #[test]
    fn a_file_that_the_command_left_alone_counts_only_if_its_name_is_of_this_release() {
        let plan = plan("");
        let dir = files::private_temp_dir().unwrap();
        let counts_untouched = |file_name: &str| {
            let path = dir.path().join(file_name);
            files::write(&path, "").unwrap();
            is_of_this_release(&plan, &path, &EarlierFiles::from([(path.clone(), Stat::of(&path))]))
        };
        assert!(counts_untouched("front-1.5.0.jar"));
        assert!(counts_untouched("pom.xml"));
        assert!(!counts_untouched("front-1.4.0.jar"));
        assert!(is_of_this_release(&plan, &dir.path().join("front-1.4.0.jar"), &EarlierFiles::new()));
    }
}
