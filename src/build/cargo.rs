//! Builds a crate's library and tests with Cargo, set up for one variant.
//!
//! The core is the crate that is shipped as a native library. A variant is one combination of axis values, such as
//! `backend = gpu` and `cuda = 12.9`, and each value may add features and rustflags.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result};
use cargo_metadata::{Artifact, Message};

use super::copy::{Place, SourceCopy, Step};
use super::job::Job;
use super::output::{BuildOutput, BuiltLibrary};
use super::probe::{RUSTFLAGS_SEPARATOR, RustSetup};
use super::remap::Remap;
use super::toolchain::Toolchain;
use super::unsealed::Unsealed;
use super::{cargo_clean, cargo_home, cargo_messages, faults, ingredients, recipe, side_effects, variables};
use crate::net::http::Url;
use crate::plan::axis_value::AxisValue;
use crate::project::cargo::{self, Crate};
use crate::stage::Profile;
use crate::sys::digest::Sha256;
use crate::sys::error::ConfigError;
use crate::sys::{files, jobs, process, progress, text};

/// Cargo, with the features and flags of one variant.
#[derive(Debug)]
pub struct Cargo<'a> {
    job: &'a Job<'a>,
    toolchain: &'a Toolchain,
    krate: &'a Crate,
    /// The place of the variant's copy of the sources, in which Cargo runs.
    place: Place,
    /// The id of the core's package in that copy.
    package_id: String,
    /// The version and sysroot of rustc, and the project's own rustflags.
    rust: Arc<RustSetup>,
    features: Vec<String>,
    /// All the flags for rustc, the project's own included.
    rustflags: Vec<String>,
}

/// What Cargo reports about a build of the tests.
#[derive(Debug)]
pub struct BuiltTests {
    /// The artifacts of the core's own crate.
    pub artifacts: Vec<Artifact>,
    /// The digest of the environment variables and the directories that build scripts have given Cargo.
    pub script_settings: Sha256,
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
        let place = Place::in_work_dir(&toolchain.work);
        let url = Url::from_file_path(place.of(&krate.dir)).ok().context("the crate's path is not absolute")?;
        let package_id = format!("path+{url}#{}@{}", krate.name, krate.package.version);
        Ok(Self { job, toolchain, krate, place, package_id, rust, features: all_features, rustflags })
    }

    /// Returns the variant's own target directory.
    fn target_dir(&self) -> PathBuf {
        self.toolchain.work.join("cargo")
    }

    /// Returns the directory in which Cargo puts the crate's binaries.
    pub fn profile_dir(&self) -> PathBuf {
        let name = match self.job.options.profile {
            Profile::Release => "release",
            Profile::Debug => "debug",
        };
        self.target_dir().join(self.job.triple()).join(name)
    }

    /// Returns `cargo <subcommand>` for the variant's platform and profile, with no package or features chosen.
    fn base_command(&self, subcommand: &str) -> Command {
        let options = self.job.options;
        let mut command = cargo::command();
        process::run_in(&mut command, &self.place.of(&self.krate.dir)).envs(&self.toolchain.env).arg(subcommand);
        // rustup may have chosen the toolchain by the original's directory.
        if self.rust.sysroot.parent().is_some_and(|dir| dir.ends_with("toolchains"))
            && !variables::seen_with(&self.toolchain.env).contains_key("RUSTUP_TOOLCHAIN")
        {
            command.env("RUSTUP_TOOLCHAIN", files::name(&self.rust.sysroot));
        }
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
        command.args(offline_and_locked).args(cargo_home::local_registry_flags(&self.krate.dir));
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
        command.args(["--package", &self.package_id]);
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

    /// Compiles the tests without running them.
    pub fn build_tests(&self, copy: &mut SourceCopy<'_>) -> Result<BuiltTests> {
        let messages = self.run(self.test_command().args(["--no-run", "--message-format=json"]), copy, Step::Tests)?;
        let artifacts = cargo_messages::artifacts(&messages).filter(|artifact| self.is_core(artifact));
        Ok(BuiltTests {
            artifacts: artifacts.cloned().collect(),
            script_settings: cargo_messages::script_settings(&messages)?,
        })
    }

    /// Compiles the crate as a static library, whatever crate types it declares.
    ///
    /// The output also lists the native libraries to link with, and the crates and licences that went in (the
    /// ingredients, for the SBOM). It has no headers: the caller adds those.
    pub(super) fn build_library(&self, copy: &mut SourceCopy<'_>) -> Result<BuildOutput> {
        self.update_sources(copy)?;
        let mut command = self.crate_command("rustc");
        command.args(["--lib", "--crate-type=staticlib", "--message-format=json", "--", "--print=native-static-libs"]);
        let messages = self.run(&mut command, copy, Step::Library)?;
        cargo_clean::record_scripts(&messages, &self.toolchain.work)?;

        let platform_dir = self.target_dir().join(self.job.triple());
        let workspace = self.place.of(&self.krate.workspace);
        let native = cargo_messages::native_libraries(&messages, &platform_dir, &workspace, &self.rustflags);
        let unsealed = Unsealed::new(self.find_archive(&messages)?, Some(self.krate.target.clone()), native);
        let mut output = BuildOutput {
            library: BuiltLibrary::Static(unsealed),
            headers: Vec::new(),
            out_dir: self.out_dir(&messages),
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
        artifact.manifest_path == self.place.of(&self.krate.dir).join("Cargo.toml")
    }

    /// Returns the path of the core's static library.
    fn find_archive(&self, messages: &[Message]) -> Result<PathBuf> {
        let artifacts = cargo_messages::artifacts(messages).filter(|artifact| self.is_core(artifact));
        let archive = artifacts.flat_map(|artifact| &artifact.filenames).find(|path| path.extension() == Some("a"));
        Ok(archive.context("Cargo reported no static library")?.into())
    }

    /// Brings the copy of the sources up to date, and makes Cargo forget what it built from earlier ones.
    fn update_sources(&self, copy: &mut SourceCopy<'_>) -> Result<()> {
        let mut settings = variables::seen_with(&self.toolchain.env);
        settings.retain(|name, _| name.starts_with("CARGO_PROFILE_"));
        let default_features = self.job.variant.settings.default_features;
        let flags = (&self.features, default_features, &self.rustflags, &self.rust.version, &self.krate.dir, settings);
        let update = copy.update(&recipe::of(self.job, self.toolchain, &flags)?, cargo_clean::decide)?;
        let stale = cargo_clean::stale_packages(self.krate, &update, &self.toolchain.work);
        if !stale.is_empty() && self.target_dir().exists() {
            let mut clean = self.base_command("clean");
            for name in stale {
                clean.args(["--package", &name]);
            }
            if !process::capture(&mut clean)?.status.success() {
                files::remove(&self.target_dir())?;
            }
        }
        Ok(())
    }

    /// Runs one `step` of the build, records what it did to the copy of the sources, and returns Cargo's messages.
    fn run(&self, command: &mut Command, copy: &mut SourceCopy<'_>, step: Step) -> Result<Vec<Message>> {
        let name = &self.job.variant.name;
        let (title, log_name) = match step {
            Step::Library => (format!("the build of {name}"), "build.log"),
            Step::Tests => (format!("the build of the tests of {name}"), "build-tests.log"),
        };
        copy.begin()?;
        let result = cargo_messages::run(command, &self.place, title, &self.job.log_dir().join(log_name));
        if result.as_ref().is_ok_and(|messages| cargo_messages::are_fresh(messages)) {
            copy.record_nothing()?;
        } else {
            side_effects::check_shared_writes(self.job, &copy.record(step)?)?;
        }
        result
    }

    /// Returns the `OUT_DIR` of the core's build script, if it has one.
    fn out_dir(&self, messages: &[Message]) -> Option<PathBuf> {
        let core = cargo_messages::artifacts(messages).find(|artifact| self.is_core(artifact))?;
        messages.iter().find_map(|message| match message {
            Message::BuildScriptExecuted(script) if script.package_id == core.package_id => {
                Some(script.out_dir.clone().into())
            }
            _ => None,
        })
    }

    /// Records a crate that is linked into the library, with its licence files.
    ///
    /// Warns if the crate is a path dependency outside the workspace, which makes the build depend on its location.
    fn add_dependency(&self, artifact: &Artifact, output: &mut BuildOutput) -> Result<()> {
        let id = &artifact.package_id.repr;
        let manifest: &Path = artifact.manifest_path.as_std_path();
        let dependency = ingredients::dependency(manifest, id, &artifact.target.name)?;
        if id.starts_with("path+") && !self.place.original(manifest).starts_with(&self.krate.workspace) {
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
