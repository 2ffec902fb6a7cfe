//! `[core]` with its gaps filled from Cargo and its files found.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use anyhow::Result;
use cargo_metadata::{Metadata, Package, Target, TargetKind};
use toml::Spanned;

use super::matrix::{CoreTable, Text};
use crate::sys::error::{ConfigError, Location, Source};
use crate::sys::license;
use crate::sys::{files, process, text};

pub struct Core {
    pub builder: Builder,
    pub name: String,
    pub lib_name: String,
    pub version: semver::Version,
    pub license: Option<String>,
    pub license_files: Vec<PathBuf>,
    pub description: String,
    pub authors: Vec<String>,
    pub repository: Option<String>,
    /// Each header's place below `include/`, and its source.
    pub headers: Vec<(PathBuf, PathBuf)>,
    pub exports: Option<Vec<glob::Pattern>>,
    pub smoke: Option<PathBuf>,
    pub test_files: Vec<PathBuf>,
    pub gdb_script: Option<PathBuf>,
    pub abi: PathBuf,
}

pub enum Builder {
    Cargo(Crate),
    Command { words: Vec<String>, inputs: Vec<PathBuf> },
}

pub struct Crate {
    pub dir: PathBuf,
    pub id: String,
    pub name: String,
    /// The library target's name, which `lib-name` may differ from.
    pub target: String,
    pub features: BTreeSet<String>,
    pub has_doctests: bool,
    pub workspace: PathBuf,
    pub target_dir: PathBuf,
}

/// The Cargo that runs this tool, if one does.
pub fn cargo() -> Command {
    Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()))
}

impl Core {
    pub(super) fn resolve(table: &Spanned<CoreTable>, root: &Path, source: &Arc<Source>) -> Result<Self> {
        let (at, table) = (source.at(table.span()), table.get_ref());
        let finder = Finder { root, source };
        let (builder, package) = match (&table.krate, &table.command) {
            (Some(path), None) => {
                let (krate, package) = read_crate(root, path.get_ref(), &source.at(path.span()))?;
                (Builder::Cargo(krate), Some(package))
            }
            (None, Some(words)) => {
                (Builder::Command { words: words.clone(), inputs: finder.files(&table.inputs)? }, None)
            }
            _ => {
                let error = ConfigError::new("[core] needs either `crate` or `command`").at(&at);
                return Err(error.help("for the crate in this folder, write `crate = \".\"`").into());
            }
        };
        let package = package.as_ref();
        let missing = |key: &str| ConfigError::new(format!("a core with `command` needs `{key}`")).at(&at);
        let name = match (&table.name, package) {
            (Some(name), _) => finder.name(name)?,
            (None, Some(package)) => package.name.to_string(),
            (None, None) => return Err(missing("name").into()),
        };
        let lib_name = match (&table.lib_name, &builder) {
            (Some(name), _) => finder.name(name)?,
            (None, Builder::Cargo(krate)) => krate.target.clone(),
            (None, Builder::Command { .. }) => name.replace(['-', '.'], "_"),
        };
        let version = match (&table.version, package) {
            (Some(version), _) => {
                parse_version(version.get_ref()).map_err(|error| error.at(&source.at(version.span())))?
            }
            (None, Some(package)) => package.version.clone(),
            (None, None) => return Err(missing("version").into()),
        };
        let license_files = match (&table.license_files[..], &builder) {
            ([], Builder::Cargo(krate)) => {
                let declared = package.and_then(Package::license_file).map(PathBuf::from).filter(|path| path.is_file());
                let found = license::nearest_files(&[&krate.dir, &krate.workspace, root])?;
                text::unique(declared.into_iter().chain(found))
            }
            ([], Builder::Command { .. }) => license::nearest_files(&[root])?,
            (patterns, _) => finder.files(patterns)?,
        };
        let description = table.description.clone().or_else(|| package?.description.clone());
        let exports = table.exports.as_ref().map(|names| names.iter().map(|name| finder.pattern(name)).collect());
        Ok(Self {
            description: description.unwrap_or_else(|| format!("The {name} native library")),
            license: table.license.clone().or_else(|| package?.license.clone()),
            authors: table.authors.clone().or_else(|| Some(package?.authors.clone())).unwrap_or_default(),
            repository: table.repository.clone().or_else(|| package?.repository.clone()),
            headers: finder.headers(&table.headers)?,
            exports: exports.transpose()?,
            smoke: table.smoke.as_ref().map(|path| finder.file(path)).transpose()?,
            test_files: finder.files(&table.test_files)?,
            gdb_script: table.gdb_script.as_ref().map(|path| finder.file(path)).transpose()?,
            abi: root.join(table.abi.as_deref().unwrap_or("abi.toml")),
            builder,
            name,
            lib_name,
            version,
            license_files,
        })
    }
}

pub fn parse_version(text: &str) -> Result<semver::Version, ConfigError> {
    let version = text.trim().trim_start_matches('v').parse();
    version.map_err(|error| {
        ConfigError::new(format!("`{text}` is no version: {error}")).help("write it as 1.5.0 or 1.5.0-rc.1")
    })
}

pub fn metadata(dir: &Path) -> Result<Metadata> {
    // Cargo finds its config from the working folder, not from --manifest-path.
    let json =
        process::run(cargo().args(["metadata", "--format-version=1", "--no-deps", "--offline"]).current_dir(dir))?;
    Ok(serde_json::from_str(&json)?)
}

pub fn library(package: &Package) -> Option<&Target> {
    let kinds = [TargetKind::Lib, TargetKind::RLib, TargetKind::CDyLib, TargetKind::StaticLib, TargetKind::DyLib];
    package.targets.iter().find(|target| target.kind.iter().any(|kind| kinds.contains(kind)))
}

/// `given` is a crate's folder or manifest, or the name of a member of the workspace at `root`.
fn read_crate(root: &Path, given: &str, at: &Location) -> Result<(Crate, Package)> {
    let folder = root.join(given.trim_end_matches("Cargo.toml"));
    let by_path = folder.join("Cargo.toml").is_file();
    let dir = fs_err::canonicalize(if by_path { &folder } else { root })?;
    let no_crate = || ConfigError::new(format!("there is no crate at `{given}`")).at(at);
    if !dir.join("Cargo.toml").is_file() {
        return Err(no_crate().help("give the folder that holds its Cargo.toml, relative to this file").into());
    }
    let metadata = metadata(&dir)
        .map_err(|error| ConfigError::new("Cargo cannot read this crate").at(at).help(format!("{error:#}")))?;
    let meant = |package: &&Package| {
        if by_path { package.manifest_path == dir.join("Cargo.toml") } else { package.name == given }
    };
    let members = || metadata.packages.iter().map(|package| package.name.as_str());
    let package = metadata.packages.iter().find(meant).ok_or_else(|| no_crate().suggest(given, members()))?;
    let library = library(package).ok_or_else(|| {
        ConfigError::new(format!("the crate `{}` has no library", package.name)).at(at).help("add src/lib.rs to it")
    })?;
    let krate = Crate {
        dir: package.manifest_path.parent().map_or(dir, PathBuf::from),
        id: package.id.repr.clone(),
        name: package.name.to_string(),
        target: library.name.replace('-', "_"),
        features: package.features.keys().cloned().collect(),
        has_doctests: library.doctest && (library.is_lib() || library.is_rlib()),
        workspace: metadata.workspace_root.clone().into(),
        target_dir: metadata.target_directory.clone().into(),
    };
    Ok((krate, package.clone()))
}

/// Finds what `[core]` names, with errors at the line that names it.
struct Finder<'a> {
    root: &'a Path,
    source: &'a Arc<Source>,
}

impl Finder<'_> {
    fn error(&self, text: &Text, message: String) -> ConfigError {
        ConfigError::new(message).at(&self.source.at(text.span()))
    }

    fn name(&self, name: &Text) -> Result<String, ConfigError> {
        let text = name.get_ref();
        let plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
        if plain && text.chars().any(|c| c.is_ascii_alphanumeric()) && !text.starts_with(['.', '-']) {
            return Ok(text.clone());
        }
        Err(self.error(name, format!("`{text}` cannot name a package")).help("use letters, digits, `.`, `_` and `-`"))
    }

    fn pattern(&self, pattern: &Text) -> Result<glob::Pattern, ConfigError> {
        let text = pattern.get_ref();
        glob::Pattern::new(text).map_err(|error| self.error(pattern, format!("`{text}` is no glob: {}", error.msg)))
    }

    fn matches(&self, pattern: &Text) -> Result<Vec<PathBuf>> {
        self.pattern(pattern)?;
        let text = pattern.get_ref();
        let whole_folder = self.root.join(text).is_dir() || text.ends_with("**");
        let found = files::glob(self.root, &if whole_folder { format!("{text}/**/*") } else { text.clone() })?;
        if found.is_empty() {
            let error = self.error(pattern, format!("no file matches `{text}`"));
            return Err(error.help("paths are relative to this file, and use `/`").into());
        }
        Ok(found)
    }

    fn file(&self, path: &Text) -> Result<PathBuf> {
        Ok(self.matches(path)?.swap_remove(0))
    }

    fn files(&self, patterns: &[Text]) -> Result<Vec<PathBuf>> {
        Ok(patterns.iter().map(|pattern| self.matches(pattern)).collect::<Result<Vec<_>>>()?.concat())
    }

    /// A header keeps its path below the last folder named `include`, or else below the fixed part of its glob.
    fn headers(&self, patterns: &[Text]) -> Result<Vec<(PathBuf, PathBuf)>> {
        let mut headers: Vec<(PathBuf, PathBuf)> = Vec::new();
        for pattern in patterns {
            let fixed = Path::new(pattern.get_ref())
                .iter()
                .take_while(|part| !part.to_string_lossy().contains(['*', '?', '[']));
            let fixed: PathBuf = fixed.collect();
            let include = fixed.ancestors().find(|dir| dir.ends_with("include"));
            let base = self.root.join(include.unwrap_or(&fixed));
            for source in self.matches(pattern)? {
                let below = source.strip_prefix(&base).ok().filter(|below| below.file_name().is_some());
                let place = below.map_or_else(|| files::name(&source).into(), Path::to_owned);
                match headers.iter().find(|(taken, _)| *taken == place) {
                    None => headers.push((place, source)),
                    Some((_, other)) if *other == source => {}
                    Some(_) => {
                        let error =
                            self.error(pattern, format!("two headers would both be include/{}", place.display()));
                        return Err(error.help("rename one, or match them by a glob from their shared folder").into());
                    }
                }
            }
        }
        Ok(headers)
    }
}
