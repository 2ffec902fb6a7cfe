//! Finds the files that the globs of `[core]` name. The core is the native library that is released.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::core::{Builder, Core};
use super::page::Page;
use super::python::PythonSources;
use super::scan;
use crate::os;
use crate::plan::Plan;
use crate::plan::selection::Located;
use crate::plan::settings::Settings;
use crate::sys::error::ConfigError;
use crate::sys::{files, license, text};

/// How a glob of `headers` starts if it is relative to the `OUT_DIR` of the crate's build script.
const OUT_DIR: &str = "{out-dir}/";

/// The files that `[core]` names and that must exist before a build. The [`headers`] and [`test_files`] need not.
#[derive(Debug)]
pub struct Sources {
    /// The files that the build is said to read. If there are none, a `command` runs every time.
    pub inputs: Vec<PathBuf>,
    pub license_files: Vec<PathBuf>,
    /// The C program that is linked to each shipped library and run.
    pub smoke: Option<PathBuf>,
    /// The script that `debug` loads into gdb.
    pub gdb_script: Option<PathBuf>,
    /// The README, with the rest of what an index shows about the packages.
    pub page: Page,
    /// The files and the tests of the project's own Python package, if it has one.
    pub python: Option<PythonSources>,
}

/// A public header.
#[derive(Clone, Debug, PartialEq)]
pub struct Header {
    /// Its path below a package's `include/` directory.
    pub name: PathBuf,
    /// Where it is on this machine.
    pub path: PathBuf,
}

impl Sources {
    /// Expands every glob. A glob that matches no file is an error.
    pub fn find(plan: &Plan, core: &Core) -> Result<Self> {
        let settings = &plan.settings;
        let root = &settings.root;
        let globs = &settings.core.files;
        if !may_write_files(&core.builder) {
            // Nothing can make up for a missing file, so it is reported before the build.
            headers(root, None, globs.headers.as_deref().unwrap_or_default())?;
            test_files(root, &globs.test_files)?;
        }
        let license_files = if globs.license_files.is_empty() {
            let declared = core.pyproject.license_files()?;
            if declared.is_empty() { default_license_files(root, &core.builder)? } else { declared }
        } else {
            expand_all(root, &globs.license_files)?
        };
        Ok(Self {
            inputs: expand_all(root, &globs.inputs)?,
            license_files,
            smoke: expand_all(root, globs.smoke.as_slice())?.into_iter().next(),
            gdb_script: expand_all(root, globs.gdb_script.as_slice())?.into_iter().next(),
            page: Page::read(settings, core)?,
            python: PythonSources::find(plan, core)?,
        })
    }

    /// Returns the licence files by their names in a package. If several have one file name, each keeps its directory.
    pub fn named_licenses(&self) -> BTreeMap<String, PathBuf> {
        let mut named = BTreeMap::new();
        for path in &self.license_files {
            let namesakes: Vec<_> = self.license_files.iter().filter(|it| it.file_name() == path.file_name()).collect();
            let path = files::without_dots(path);
            let is_common = |dir: &&Path| namesakes.iter().all(|other| files::without_dots(other).starts_with(dir));
            let common = path.ancestors().skip(1).find(is_common).unwrap_or(Path::new("/"));
            named.insert(name_below(common, &path).display().to_string(), path.clone());
        }
        named
    }
}

/// Returns whether a build runs any code of the project: a command, a build script or a local procedural macro.
fn may_write_files(builder: &Builder) -> bool {
    match builder {
        Builder::Cmake(_) | Builder::Command(_) => true,
        Builder::Cargo(krate) => {
            krate.package.targets.iter().any(|target| target.is_custom_build()) || krate.local_manifests.len() > 1
        }
    }
}

/// Returns the globs of `headers` and `test-files` that match nothing in the checkout, so that the build must write it.
pub fn unmatched_globs(settings: &Settings) -> Vec<&Located> {
    let globs = settings.core.files.headers.iter().flatten().chain(&settings.core.files.test_files);
    globs.filter(|glob| !glob.text.starts_with(OUT_DIR) && expand(&settings.root, glob).is_err()).collect()
}

/// Returns the existing directories that the globs of `headers` reach through `..`, unless they contain the project.
pub fn header_dirs_outside(settings: &Settings) -> Vec<PathBuf> {
    let mut dirs = Vec::new();
    for glob in settings.core.files.headers.iter().flatten().filter(|glob| glob.text.starts_with("..")) {
        let fixed = settings.root.join(before_wildcard(&glob.text));
        let nearest = fixed.ancestors().find(|dir| dir.is_dir()).and_then(|dir| os::canonicalize(dir).ok());
        dirs.extend(nearest.filter(|dir| !settings.root.starts_with(dir)));
    }
    dirs
}

/// Finds the data files below `root`. Each keeps its path below the part of its glob before the first wildcard.
pub fn data_files(root: &Path, globs: &[Located]) -> Result<BTreeMap<PathBuf, PathBuf>> {
    let mut paths_by_name = BTreeMap::new();
    for glob in globs {
        let base = root.join(before_wildcard(&glob.text));
        for path in expand(root, glob)? {
            let name = name_below(&base, &path);
            if paths_by_name.insert(name.clone(), path.clone()).is_some_and(|other| other != path) {
                let error = ConfigError::new(format!("two data files would both be {}", name.display()));
                return Err(error.at(&glob.at).help("match them by a glob from the directory that holds both").into());
            }
        }
    }
    Ok(paths_by_name)
}

/// Returns the part of `path` below `base`, or its file name if the two are the same.
fn name_below(base: &Path, path: &Path) -> PathBuf {
    match path.strip_prefix(base) {
        Ok(below) if below.file_name().is_some() => below.to_owned(),
        _ => PathBuf::from(files::name(path)),
    }
}

/// Finds the files that the tests read, below `root`.
pub fn test_files(root: &Path, globs: &[Located]) -> Result<Vec<PathBuf>> {
    expand_all(root, globs)
}

/// Returns the crate's `license-file`, and the licence files nearest to the crate or else to `matrix.toml`.
fn default_license_files(root: &Path, builder: &Builder) -> Result<Vec<PathBuf>> {
    let krate = match builder {
        Builder::Cargo(krate) => krate,
        Builder::Cmake(project) => return license::nearest_files(&[&project.dir, root]),
        Builder::Command(_) => return license::nearest_files(&[root]),
    };
    let declared = krate.package.license_file().map(PathBuf::from).filter(|path| path.is_file());
    let nearest = license::nearest_files(&[&krate.dir, &krate.workspace, root])?;
    Ok(text::unique(declared.into_iter().chain(nearest)))
}

/// Returns the files that a glob matches below `root`, and fails if there are none. The name of a directory matches
/// every file in it, at any depth.
fn expand(root: &Path, glob: &Located) -> Result<Vec<PathBuf>> {
    let pattern = &glob.text;
    let found = if root.join(pattern).is_dir() || pattern.ends_with("**") {
        matching_files(root, &format!("{pattern}/**/*"))?
    } else {
        matching_files(root, pattern)?
    };
    if found.is_empty() {
        let error = ConfigError::new(format!("no file matches `{pattern}`")).at(&glob.at);
        return Err(error.help("paths are relative to this file, and use `/`").into());
    }
    Ok(found)
}

/// Returns the files that `pattern` matches below `root`, without the copies that `**` finds in the tool's directories.
pub fn matching_files(root: &Path, pattern: &str) -> Result<Vec<PathBuf>> {
    let mut found = files::glob(root, pattern)?;
    if pattern.contains("**") {
        let fixed = root.join(before_wildcard(pattern));
        found.retain(|path| !path.ancestors().skip(1).take_while(|dir| *dir != fixed).any(scan::holds_copies));
    }
    Ok(found)
}

fn expand_all(root: &Path, globs: &[Located]) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for glob in globs {
        found.extend(expand(root, glob)?);
    }
    Ok(found)
}

/// Finds the headers below `root`, and below the `out_dir` of the crate's build script if there is one.
///
/// Fails if two different files would have the same name in a package.
pub fn headers(root: &Path, out_dir: Option<&Path>, globs: &[Located]) -> Result<Vec<Header>> {
    let mut headers = Vec::new();
    let mut paths_by_name = BTreeMap::new();
    for glob in globs {
        let (root, glob) = match (glob.text.strip_prefix(OUT_DIR), out_dir) {
            (None, _) => (root, glob),
            (Some(below), Some(out_dir)) => (out_dir, &Located { text: below.to_owned(), at: glob.at.clone() }),
            (Some(_), None) => {
                let error = ConfigError::new("`{out-dir}` is the OUT_DIR of a crate's build script, and there is none");
                return Err(error.at(&glob.at).help("give a path that is relative to this file").into());
            }
        };
        let base = root.join(header_base(&glob.text));
        for path in expand(root, glob)? {
            let name = name_below(&base, &path);
            match paths_by_name.insert(name.clone(), path.clone()) {
                None => headers.push(Header { name, path }),
                Some(same) if same == path => {}
                Some(_) => {
                    let error = ConfigError::new(format!("two headers would both be include/{}", name.display()));
                    let help = "rename one, or match them by a glob from the directory that holds both";
                    return Err(error.at(&glob.at).help(help).into());
                }
            }
        }
    }
    Ok(headers)
}

/// Returns the directory that the names of a glob's headers are relative to: the last directory named `include` before
/// the first wildcard, or else everything before that wildcard.
///
/// For `src/include/demo/*.h` it is `src/include`, so the headers are packaged as `demo/*.h`.
fn header_base(glob: &str) -> PathBuf {
    let fixed = before_wildcard(glob);
    fixed.ancestors().find(|dir| dir.ends_with("include")).unwrap_or(&fixed).to_owned()
}

/// Returns the components of a glob before the first one that has a wildcard.
fn before_wildcard(glob: &str) -> PathBuf {
    Path::new(glob).iter().take_while(|part| !part.to_string_lossy().contains(['*', '?', '['])).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_keeps_its_path_below_include_or_below_the_wildcard() {
        assert_eq!(header_base("core/include/demo/*.h"), Path::new("core/include"));
        assert_eq!(header_base("api/**/include/*.h"), Path::new("api"));
        assert_eq!(header_base("api/demo.h"), Path::new("api/demo.h"));
    }
}
