//! The settings of `[core]`, which describes the native library that is released.
//!
//! They are checked as far as that is possible without the sources. `project` does the rest.

use std::path::PathBuf;
use std::time::Duration;

use super::page::PageSettings;
use super::selection::Located;
use super::version;
use crate::config::Config;
use crate::config::spanned::Spanned;
use crate::model::check::Check;
use crate::sys::error::{ConfigError, Location};
use crate::sys::text;

/// What `[core]` says. A value that is `None` is taken from the crate, if there is one.
#[derive(Debug)]
pub struct CoreSettings {
    /// Where the table starts.
    pub at: Location,
    /// How the core is built. It may be `None` in a project that only downloads existing builds or publishes.
    pub builder: Option<BuilderSettings>,
    /// The Cargo profile of a release build, if it is not `release`.
    pub profile: Option<String>,
    pub name: Option<String>,
    pub lib_name: Option<String>,
    pub version: Option<semver::Version>,
    pub license: Option<String>,
    pub description: Option<String>,
    pub authors: Option<Vec<String>>,
    pub repository: Option<String>,
    pub page: PageSettings,
    /// Globs of the C API's symbols. Without them, the builder decides what is exported.
    pub exports: Option<Vec<glob::Pattern>>,
    /// Cargo features for every variant.
    pub features: Vec<String>,
    /// The crate's binaries that are shipped.
    pub programs: Vec<Located>,
    /// Arguments for CMake in every variant, with `${VARIABLE}`s still in them.
    pub cmake_args: Vec<String>,
    /// Whether the core has a main library, if the matrix says so.
    pub has_library: Option<bool>,
    /// Globs of the installed files that are not shipped.
    pub excluded: Vec<glob::Pattern>,
    /// Globs of the SDK's run-time libraries that the core opens by name.
    pub opens: Vec<glob::Pattern>,
    /// The SONAMEs of libraries that users install themselves.
    pub host_libs: Vec<String>,
    /// The checks of the audit that are waived for every variant.
    pub waived: Vec<Check>,
    pub tests: TestSettings,
    /// The path of the ABI baseline, which may not exist.
    pub abi_baseline: PathBuf,
    pub files: FileGlobs,
}

/// How the core is built.
#[derive(Debug)]
pub enum BuilderSettings {
    /// By Cargo. The text is the crate's directory or manifest, or its name in the workspace.
    Crate(Located),
    /// By CMake. The text is the project's directory.
    Cmake(Located),
    /// By a custom command: a program and its arguments.
    Command(Vec<String>),
}

impl BuilderSettings {
    /// Reads the one key of `[core]` that names a builder.
    fn new(config: &Config) -> Result<Option<Self>, ConfigError> {
        let table = &config.file.core.value;
        let mut named = Vec::new();
        named.extend(table.krate.as_ref().map(|krate| Self::Crate(located(config, krate))));
        named.extend(table.cmake.as_ref().map(|dir| Self::Cmake(located(config, dir))));
        named.extend(table.command.clone().map(Self::Command));
        if let [first, second, ..] = &named[..] {
            let error = ConfigError::new(format!("[core] has both `{}` and `{}`", first.key(), second.key()));
            return Err(error.at(&config.at(&config.file.core)).help("remove one of them"));
        }
        Ok(named.pop())
    }

    /// Returns the key of `[core]` that chooses it.
    pub fn key(&self) -> &'static str {
        match self {
            Self::Crate(_) => "crate",
            Self::Cmake(_) => "cmake",
            Self::Command(_) => "command",
        }
    }

    pub fn is_cargo(&self) -> bool {
        matches!(self, Self::Crate(_))
    }

    pub fn is_cmake(&self) -> bool {
        matches!(self, Self::Cmake(_))
    }

    /// Says that this builds the core, and that the `other` builder does not.
    pub(super) fn instead_of(&self, other: &str) -> String {
        let title = match self {
            Self::Crate(_) => "Cargo",
            Self::Cmake(_) => "CMake",
            Self::Command(_) => "a `command`",
        };
        format!("{title} builds the core, and not {other}")
    }
}

/// How the core is tested.
#[derive(Debug)]
pub struct TestSettings {
    /// A test whose name contains this text needs a GPU.
    pub device_filter: Option<String>,
    /// The command that runs the tests, in place of `cargo test`.
    pub command: Option<Vec<String>>,
    /// The command that runs the tests that need a GPU.
    pub device_command: Option<Vec<String>>,
    /// How long one test may run.
    pub timeout: Option<Duration>,
}

/// The globs that name the core's files, relative to `matrix.toml`. Each is valid, and none has been expanded.
#[derive(Debug)]
pub struct FileGlobs {
    pub inputs: Vec<Located>,
    pub license_files: Vec<Located>,
    /// `None` if the key is left out, which ships the headers that cbindgen writes.
    pub headers: Option<Vec<Located>>,
    pub data: Vec<Located>,
    pub smoke: Option<Located>,
    pub test_files: Vec<Located>,
    pub gdb_script: Option<Located>,
}

impl CoreSettings {
    pub(super) fn new(config: &Config) -> Result<Self, ConfigError> {
        let table = &config.file.core.value;
        let at = config.at(&config.file.core);
        let version = match &table.version {
            Some(typed) => Some(version::parse(&typed.value).map_err(|error| error.at(&config.at(typed)))?),
            None => None,
        };
        let exports = table.exports.as_ref().map(|globs| parse_globs(config, globs)).transpose()?;
        Ok(Self {
            at,
            builder: BuilderSettings::new(config)?,
            profile: profile_name(config, table.profile.as_ref())?,
            name: package_name(config, table.name.as_ref())?,
            lib_name: package_name(config, table.lib_name.as_ref())?,
            version,
            license: table.license.clone(),
            description: table.description.clone(),
            authors: table.authors.clone(),
            repository: table.repository.clone(),
            page: PageSettings::new(config)?,
            exports,
            features: table.features.clone().unwrap_or_default(),
            programs: table.programs.iter().map(|name| located(config, name)).collect(),
            cmake_args: table.cmake_args.clone(),
            has_library: table.library,
            excluded: parse_globs(config, &table.exclude)?,
            opens: parse_globs(config, &table.opens)?,
            host_libs: table.host_libs.iter().map(|name| name.0.clone()).collect(),
            waived: table.waive.clone(),
            tests: TestSettings {
                device_filter: table.device_tests.clone(),
                command: table.test_command.clone(),
                device_command: table.device_test_command.clone(),
                timeout: table.test_timeout.map(|timeout| timeout.0),
            },
            abi_baseline: config.root.join(table.abi.as_deref().unwrap_or("abi.toml")),
            files: FileGlobs {
                inputs: file_globs(config, &table.inputs)?,
                license_files: file_globs(config, &table.license_files)?,
                headers: table.headers.as_ref().map(|globs| file_globs(config, globs)).transpose()?,
                data: file_globs(config, &table.data)?,
                smoke: file_globs(config, table.smoke.as_slice())?.pop(),
                test_files: file_globs(config, &table.test_files)?,
                gdb_script: file_globs(config, table.gdb_script.as_slice())?.pop(),
            },
        })
    }

    /// Returns a warning for each key that only another builder reads.
    pub fn unused_key_warnings(&self) -> Vec<String> {
        let Some(builder) = &self.builder else { return Vec::new() };
        let keys = [
            ("features", !self.features.is_empty() && !builder.is_cargo(), "Cargo"),
            ("profile", self.profile.is_some() && !builder.is_cargo(), "Cargo"),
            ("programs", !self.programs.is_empty() && !builder.is_cargo(), "Cargo; all of its bin/ is shipped"),
            ("cmake-args", !self.cmake_args.is_empty() && !builder.is_cmake(), "`cmake`"),
            ("exclude", !self.excluded.is_empty() && builder.is_cargo(), "`cmake` or a `command`"),
        ];
        let mut warnings = Vec::new();
        for (key, is_unused, reader) in keys {
            if is_unused {
                warnings.push(format!("`{key}` in [core] has no effect, because {}", builder.instead_of(reader)));
            }
        }
        warnings
    }
}

/// Pairs a string from `matrix.toml` with its location, for later errors.
pub(super) fn located(config: &Config, text: &Spanned<String>) -> Located {
    Located { text: text.value.clone(), at: config.at(text) }
}

/// Checks a name that goes into the names of files and packages.
fn package_name(config: &Config, name: Option<&Spanned<String>>) -> Result<Option<String>, ConfigError> {
    let Some(name) = name else { return Ok(None) };
    if text::is_plain_name(&name.value) && name.value.contains(|c: char| c.is_ascii_alphanumeric()) {
        return Ok(Some(name.value.clone()));
    }
    let error = ConfigError::new(format!("`{}` is not a valid package name", name.value));
    Err(error.at(&config.at(name)).help(text::PLAIN_NAME_HELP))
}

/// Checks the name of a Cargo profile, which becomes part of variables' names and of a path.
fn profile_name(config: &Config, name: Option<&Spanned<String>>) -> Result<Option<String>, ConfigError> {
    let Some(name) = name else { return Ok(None) };
    if !name.value.is_empty() && name.value.chars().all(|c| c.is_alphanumeric() || c == '-' || c == '_') {
        return Ok(Some(name.value.clone()));
    }
    let error = ConfigError::new(format!("`{}` is not the name of a Cargo profile", name.value));
    Err(error.at(&config.at(name)).help("for [profile.dist] of Cargo.toml, write `profile = \"dist\"`"))
}

fn parse_globs(config: &Config, globs: &[Spanned<String>]) -> Result<Vec<glob::Pattern>, ConfigError> {
    globs.iter().map(|typed| parse_glob(config, typed)).collect()
}

fn parse_glob(config: &Config, typed: &Spanned<String>) -> Result<glob::Pattern, ConfigError> {
    glob::Pattern::new(&typed.value).map_err(|error| {
        ConfigError::new(format!("`{}` is not a valid glob: {}", typed.value, error.msg)).at(&config.at(typed))
    })
}

/// Checks the syntax of the globs, and returns them with their locations. No file is read.
fn file_globs(config: &Config, globs: &[Spanned<String>]) -> Result<Vec<Located>, ConfigError> {
    let mut checked = Vec::new();
    for typed in globs {
        parse_glob(config, typed)?;
        checked.push(located(config, typed));
    }
    Ok(checked)
}
