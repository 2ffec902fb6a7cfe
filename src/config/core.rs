//! The `[core]` table. The doc comments of its fields are their descriptions in the JSON Schema.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::spanned::Spanned;
use crate::model::check::Check;
use crate::model::library::LibraryName;
use crate::model::timeout::Timeout;

/// The native library, and how it is built and tested.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(inline)]
pub struct CoreTable {
    /// The crate's directory, or its name in the workspace.
    #[serde(rename = "crate")]
    pub krate: Option<Spanned<String>>,
    /// The Cargo profile of a release build. Default: `release`.
    pub profile: Option<Spanned<String>>,
    /// The binaries of the crate, or of its workspace, that are shipped.
    pub programs: Vec<Spanned<String>>,
    /// The directory of a CMake project.
    pub cmake: Option<Spanned<String>>,
    /// Arguments for configuring it, in every variant.
    pub cmake_args: Vec<String>,
    /// `false` if the core is programs alone, although it has a library or installs some.
    pub library: Option<bool>,
    /// Globs of data files, which are shipped below `share/<name>/`.
    pub data: Vec<Spanned<String>>,
    /// Globs of the files that a `cmake` or `command` core installs, and that are not shipped.
    pub exclude: Vec<Spanned<String>>,
    /// Globs of the SDK's run-time libraries that the core opens by name.
    pub opens: Vec<Spanned<String>>,
    /// The command that builds a non-Cargo project.
    pub command: Option<Vec<String>>,
    /// Globs of files that the build reads. With them, a `command` runs only after a change.
    pub inputs: Vec<Spanned<String>>,
    /// The name of the packages. Default: the crate's.
    pub name: Option<Spanned<String>>,
    /// The library's name, without `lib` and the extension. Default: that of the crate's library.
    pub lib_name: Option<Spanned<String>>,
    /// The version of the release. Default: the crate's.
    pub version: Option<Spanned<String>>,
    /// An SPDX licence expression. Default: the crate's.
    pub license: Option<String>,
    /// Globs of the licence files. Default: those nearest to the crate.
    pub license_files: Vec<Spanned<String>>,
    /// The description of the packages. Default: the crate's.
    pub description: Option<String>,
    /// The authors of the packages. Default: the crate's.
    pub authors: Option<Vec<String>>,
    /// The URL of the source repository. Default: the crate's.
    pub repository: Option<String>,
    /// The URL of the project's home page. Default: the crate's.
    pub homepage: Option<Spanned<String>>,
    /// The URL of the documentation. Default: the crate's.
    pub documentation: Option<Spanned<String>>,
    /// More links for the packages' pages, by label.
    pub urls: BTreeMap<Spanned<String>, Spanned<String>>,
    /// The file that the loader's wheel shows, or false. Default: the crate's README, or the one beside this file.
    pub readme: Option<Spanned<ReadmeValue>>,
    /// Words by which an index finds the packages. Default: the crate's.
    pub keywords: Option<Vec<String>>,
    /// Globs of the public headers, which the build may write. `{out-dir}/` starts one in a build script's OUT_DIR.
    pub headers: Option<Vec<Spanned<String>>>,
    /// The symbols of the C API, or globs of them.
    pub exports: Option<Vec<Spanned<String>>>,
    /// Cargo features for every variant. Default: none or, for an extension module, maturin's.
    pub features: Option<Vec<String>>,
    /// The SONAMEs of libraries that users install themselves.
    pub host_libs: Vec<LibraryName>,
    /// The checks of the audit that no variant has to pass.
    pub waive: Vec<Check>,
    /// A C program that is linked to each shipped library and run.
    pub smoke: Option<Spanned<String>>,
    /// A test whose name contains this text needs a GPU.
    pub device_tests: Option<String>,
    /// A command that runs the tests, in place of `cargo test`.
    pub test_command: Option<Vec<String>>,
    /// A command that runs the tests that need a GPU.
    pub device_test_command: Option<Vec<String>>,
    /// Globs of the files that the tests read.
    pub test_files: Vec<Spanned<String>>,
    /// How long one test may run, such as `10m`. Default: no limit.
    pub test_timeout: Option<Timeout>,
    /// The path of the ABI baseline. Default: `abi.toml`.
    pub abi: Option<String>,
    /// A script that `xtask-dist debug` loads into gdb.
    pub gdb_script: Option<Spanned<String>>,
}

/// The value of `readme`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a path, or false")]
#[schemars(inline)]
pub enum ReadmeValue {
    Enabled(bool),
    Path(String),
}
