//! Builds a crate's library and tests with Cargo, set up for one variant.
//!
//! The core is the crate that is shipped as a native library. A variant is one combination of axis values, such as
//! `backend = gpu` and `cuda = 12.9`, and each value may add features and rustflags.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result};
use cargo_metadata::{Artifact, Message};

use super::job::{Freshness, Job};
use super::output::{BuildOutput, BuiltLibrary};
use super::probe::{RUSTFLAGS_SEPARATOR, RustSetup};
use super::remap::Remap;
use super::toolchain::Toolchain;
use super::unsealed::Unsealed;
use super::{cargo_home, cargo_messages, faults, ingredients};
use crate::plan::axis_value::AxisValue;
use crate::project::cargo::{self, Crate};
use crate::stage::Profile;
use crate::sys::error::ConfigError;
use crate::sys::{files, jobs, process, progress, text};

/// Cargo, with the features and flags of one variant.
#[derive(Debug)]
pub struct Cargo<'a> {
    job: &'a Job<'a>,
    toolchain: &'a Toolchain,
    krate: &'a Crate,
    /// The version and sysroot of rustc, and the project's own rustflags.
    rust: Arc<RustSetup>,
    features: Vec<String>,
    /// All the flags for rustc, the project's own included.
    rustflags: Vec<String>,
}

/// Returns the Cargo features that `value` turns on. Fails if the crate lacks any of them.
pub fn features<'a>(value: &'a AxisValue, krate: &Crate) -> Result<&'a [String], ConfigError> {
    // A name with a slash is a dependency's feature, which only Cargo can check.
    let unknown = value.features.iter().find(|feature| !feature.contains('/') && !krate.features.contains(*feature));
    let Some(feature) = unknown else { return Ok(&value.features) };
    let table = value.table();
    let help = if krate.features.is_empty() {
        format!("add it to Cargo.toml, or set `features = []` in {table}")
    } else {
        format!("set `features` in {table} to those of yours that it needs: [{}]", text::join(&krate.features, ", "))
    };
    let message = format!("{} turns on the feature `{feature}`, which the crate lacks", value.title());
    Err(ConfigError::new(message).help(help))
}

impl<'a> Cargo<'a> {
    /// Works out the variant's features and rustflags. Fails on an unknown feature, or on `target-cpu=native`.
    pub fn new(job: &'a Job<'a>, toolchain: &'a Toolchain, krate: &'a Crate) -> Result<Self> {
        let mut all_features = job.plan.settings.core.features.clone();
        for value in &job.variant.values {
            all_features.extend_from_slice(features(value, krate)?);
        }
        let rust = job.probes.rust_setup(krate, job.variant.platform, &toolchain.env, &toolchain.work)?;
        let mut rustflags = codegen_flags(job, &rust.flags)?;
        faults::refuse_native_cpu(&rustflags)?;
        // These `--remap-path-prefix` flags keep this machine's directories out of the library.
        rustflags.extend(toolchain.remaps.iter().map(Remap::rust_flag));
        rustflags.extend(link_flags(job, toolchain));
        Ok(Self { job, toolchain, krate, rust, features: all_features, rustflags })
    }

    /// Returns the variant's own target directory.
    fn target_dir(&self) -> PathBuf {
        self.toolchain.work.join("cargo")
    }

    /// Returns `cargo <subcommand>` for the variant's platform and profile, with no package or features chosen.
    fn base_command(&self, subcommand: &str) -> Command {
        let options = self.job.options;
        let mut command = cargo::command();
        command.current_dir(&self.krate.dir).envs(&self.toolchain.env).arg(subcommand);
        command.args(["--target", self.job.triple(), "--target-dir"]).arg(self.target_dir());
        // A build directory from the project's config would be shared by the variants.
        command.env("CARGO_BUILD_BUILD_DIR", self.target_dir());
        command.env("CARGO_ENCODED_RUSTFLAGS", self.rustflags.join(RUSTFLAGS_SEPARATOR));
        match options.profile {
            Profile::Release => {
                command.arg("--release");
                command.env("CARGO_INCREMENTAL", "0");
                command.env("CARGO_PROFILE_RELEASE_STRIP", "none");
                command.env("CARGO_PROFILE_RELEASE_SPLIT_DEBUGINFO", "off");
            }
            Profile::Debug => {
                command.env("CARGO_PROFILE_DEV_OPT_LEVEL", "0");
                command.env("CARGO_PROFILE_DEV_DEBUG", "full");
                command.env("CARGO_PROFILE_DEV_STRIP", "none");
            }
        }
        let offline_and_locked = cargo_home::flags(self.krate, options);
        command.args(offline_and_locked);
        if let Some(count) = options.jobs {
            command.env("CARGO_BUILD_JOBS", count.to_string());
        }
        // Cargo joins this run's job server, so that parallel builds share one limit on jobs.
        jobs::share_with(&mut command);
        command
    }

    /// Returns `cargo <subcommand>` for the core's crate, with the variant's features.
    fn crate_command(&self, subcommand: &str) -> Command {
        let mut command = self.base_command(subcommand);
        command.args(["--package", &self.krate.id]);
        for feature in &self.features {
            command.args(["--features", feature]);
        }
        if !self.job.variant.settings.default_features {
            command.arg("--no-default-features");
        }
        command
    }

    /// Returns `cargo test` for the core's crate. Doctests get rustc's flags too, except for the path remapping.
    pub fn test_command(&self) -> Command {
        let rustdoc_flags = self.rustflags.iter().filter(|flag| !flag.starts_with("--remap"));
        let mut command = self.crate_command("test");
        command.env("CARGO_ENCODED_RUSTDOCFLAGS", text::join(rustdoc_flags, RUSTFLAGS_SEPARATOR));
        command
    }

    /// Compiles the tests without running them, and returns the artifacts of the core's own crate.
    pub fn build_tests(&self) -> Result<Vec<Artifact>> {
        let messages = cargo_messages::run(self.test_command().args(["--no-run", "--message-format=json"]))?;
        Ok(cargo_messages::artifacts(&messages).filter(|artifact| self.is_core(artifact)).cloned().collect())
    }

    /// Compiles the crate as a static library, whatever crate types it declares.
    ///
    /// The output also lists the native libraries to link with, and the crates and licences that went in (the
    /// ingredients, for the SBOM). It has no headers: the caller adds those.
    pub(super) fn build_library(&self) -> Result<BuildOutput> {
        self.clean_if_stale()?;
        let mut command = self.crate_command("rustc");
        command.args(["--lib", "--crate-type=staticlib", "--message-format=json", "--", "--print=native-static-libs"]);
        let messages = cargo_messages::run(&mut command)?;

        let platform_dir = self.target_dir().join(self.job.triple());
        let native = cargo_messages::native_libraries(&messages, &platform_dir, &self.krate.workspace, &self.rustflags);
        let unsealed = Unsealed::new(self.find_archive(&messages)?, Some(self.krate.target.clone()), native);
        let mut output = BuildOutput {
            library: BuiltLibrary::Static(unsealed),
            headers: Vec::new(),
            licenses: Vec::new(),
            ingredients: Vec::new(),
        };
        for artifact in cargo_messages::artifacts(&messages) {
            // Build scripts and procedural macros are built for the host, elsewhere, and are not linked in.
            if !self.is_core(artifact) && artifact.filenames.iter().any(|path| path.starts_with(&platform_dir)) {
                self.add_dependency(artifact, &mut output)?;
            }
        }
        output.licenses.sort();
        output.licenses.extend(ingredients::rust_std_licenses(&self.rust.sysroot));
        output.ingredients.push(ingredients::rustc(&self.rust.version));
        output.ingredients.sort();
        Ok(output)
    }

    fn is_core(&self, artifact: &Artifact) -> bool {
        artifact.package_id.repr == self.krate.id
    }

    /// Returns the path of the core's static library.
    fn find_archive(&self, messages: &[Message]) -> Result<PathBuf> {
        let artifacts = cargo_messages::artifacts(messages).filter(|artifact| self.is_core(artifact));
        let archive = artifacts.flat_map(|artifact| &artifact.filenames).find(|path| path.extension() == Some("a"));
        Ok(archive.context("Cargo reported no static library")?.into())
    }

    /// Runs `cargo clean` on the core's crate if the job asks for a rebuild, or if the version has changed.
    ///
    /// A build script may read the version from the environment without telling Cargo.
    fn clean_if_stale(&self) -> Result<()> {
        let stamp = self.toolchain.work.join("version");
        let version = self.job.plan.versions.semver.to_string();
        let version_changed = fs_err::read_to_string(&stamp).is_ok_and(|built| built != version);
        if self.job.freshness == Freshness::Rebuild || version_changed {
            process::run(self.base_command("clean").args(["--package", &self.krate.name]))?;
        }
        files::write(&stamp, version)
    }

    /// Records a crate that is linked into the library, with its licence files.
    ///
    /// Warns if the crate is a path dependency outside the workspace, which makes the build depend on its location.
    fn add_dependency(&self, artifact: &Artifact, output: &mut BuildOutput) -> Result<()> {
        let id = &artifact.package_id.repr;
        let manifest: &Path = artifact.manifest_path.as_std_path();
        let dependency = ingredients::dependency(manifest, id, &artifact.target.name)?;
        if id.starts_with("path+") && !manifest.starts_with(&self.krate.workspace) {
            progress::warn(format!(
                "this build is not reproducible in another directory: `{}` is a path dependency outside the \
                 workspace, and Cargo hashes its absolute path into every symbol",
                dependency.ingredient.name
            ));
        }
        output.licenses.extend(dependency.licenses);
        output.ingredients.push(dependency.ingredient);
        Ok(())
    }
}

/// Returns the code generation flags: xtask-dist's, then the project's, then the variant's. Later flags win.
fn codegen_flags(job: &Job<'_>, project_flags: &[String]) -> Result<Vec<String>> {
    let mut flags = Vec::new();
    if job.options.profile == Profile::Release {
        // This is not set through the profile: build scripts would see that, and the `cc` crate would then make nvcc
        // turn optimisation off.
        flags.push("-Cdebuginfo=limited".to_owned());
    }
    flags.extend_from_slice(project_flags);
    for value in &job.variant.values {
        for flag in &value.rustflags {
            flags.push(job.expand(value, flag)?);
        }
    }
    Ok(flags)
}

/// Returns the flags that make rustc link against the SDK and the sysroot, with the variant's `cc` if it sets one.
fn link_flags(job: &Job<'_>, toolchain: &Toolchain) -> Vec<String> {
    let mut flags = Vec::new();
    // Stubs are the SDK's link-time stand-ins for the GPU driver's libraries.
    for dir in job.sdk.lib_dirs().into_iter().chain(job.sdk.stub_dirs()) {
        flags.push(format!("-Lnative={}", dir.display()));
    }
    for flag in &toolchain.link {
        flags.push(format!("-Clink-arg={flag}"));
    }
    if job.variant.settings.cc.is_some() {
        flags.push(format!("-Clinker={}", toolchain.linker_program()));
    }
    flags
}
